"""Rounding weights to 4 bits, so that a layer's outputs change little (GPTQ: Frantar et al., 2023).

Sixteen levels are too few for each weight to go to its nearest. But a layer's inputs are
correlated, so the error of one weight can be made up by those that are not rounded yet.
"""

import numpy as np

from scratchlm._support.arrays import Floats, rows
from scratchlm.errors import DivergedError
from scratchlm.nn import bfloat16
from scratchlm.nn.layers.quantized import GROUP, TINY, in_groups

DAMPING = 0.03
"""This share of its diagonal is added to H, since a sample shows correlations only roughly."""

_LEVELS_FOR_THE_EXTREME = (-7, -7.4, -7.8, -8.2, -8.6, -9)
_AT_ONCE = 64


def rounded_to_4_bits(weight: Floats, exact: Floats, actual: Floats) -> tuple[Floats, Floats]:
    """q and s of a matrix Ŵ ≈ s q, for which |X Wᵀ − X̂ Ŵᵀ|² is small.

    X has the layer's `exact` inputs on a sample, and X̂ its `actual` ones, now that the layers
    before it are rounded. With H = X̂ᵀ X̂, the best matrix of floats is Vᵀ = Wᵀ + H⁻¹ X̂ᵀ (X − X̂) Wᵀ,
    which undoes some of their errors. What remains is to make (v − ŵ) H (v − ŵ)ᵀ small in each row.

    Shapes: weight (out, in); exact and actual (..., in) -> q (out, G, 32), s (out, G).
    """
    exact, actual = rows(exact), rows(actual)
    hessian = (actual.T @ actual).astype(np.float64)
    importance = hessian.diagonal() + 1e-3 * np.median(hessian.diagonal()) + TINY
    if not (np.isfinite(importance).all() and np.isfinite(weight).all()):
        raise DivergedError("a weight is NaN or infinite, so it cannot be quantized")
    np.fill_diagonal(hessian, (1 + DAMPING) * importance)
    drift = np.linalg.solve(hessian, actual.T @ (exact - actual)).astype(np.float32)
    target = weight + weight @ drift.T
    starts, relative = range(0, len(weight), _AT_ONCE), importance / importance.max()
    scales = np.concatenate([_best_scales(target[i : i + _AT_ONCE], relative) for i in starts])
    order = np.argsort(-importance, kind="stable")  # The last columns take up the most error.
    q = np.empty_like(weight)
    q[:, order] = _in_turn(target.T[order], scales.T[order // GROUP], hessian[order][:, order]).T
    return in_groups(q), scales


def _best_scales(weight: Floats, importance: Floats) -> Floats:
    """For each group, the scale with the least Σⱼ Hⱼⱼ (wⱼ − s qⱼ)², of a few that are tried.

    Its sign puts the extreme weight on the side of −8, which has one level more.
    """
    groups, importance = in_groups(weight), in_groups(importance[None].astype(np.float32))[0]
    extreme = np.take_along_axis(groups, np.abs(groups).argmax(axis=-1, keepdims=True), axis=-1)
    extreme[np.abs(extreme) < TINY] = TINY
    tried = np.stack([bfloat16.rounded(extreme / level) for level in _LEVELS_FOR_THE_EXTREME])
    errors = [groups - s * np.rint(groups / s).clip(-8, 7) for s in tried]
    best = np.argmin([np.einsum("ngj,gj->ng", e * e, importance) for e in errors], axis=0)
    return np.take_along_axis(tried[..., 0], best[None], axis=0)[0]


def _in_turn(columns: Floats, scales: Floats, hessian: Floats) -> Floats:
    """With H = U D Uᵀ, for U upper triangular with ones on its diagonal, and D diagonal:

        qₖ = round((vₖ + Σⱼ Uⱼₖ (vⱼ − sⱼ qⱼ)) / sₖ), over the columns j before k

    Shapes: columns and scales (in, out); hessian (in, in) -> q (in, out).
    """
    factor = np.linalg.cholesky(hessian[::-1, ::-1])[::-1, ::-1]
    shares = (factor / factor.diagonal()).T.astype(np.float32, order="C")
    q, errors = np.empty_like(columns), np.empty_like(columns)
    for start in range(0, len(columns), _AT_ONCE):  # Earlier blocks' errors come in one product.
        block = slice(start, start + _AT_ONCE)
        for k, wanted in enumerate(columns[block] + shares[block, :start] @ errors[:start], start):
            q[k] = np.rint((wanted + shares[k, start:k] @ errors[start:k]) / scales[k]).clip(-8, 7)
            errors[k] = columns[k] - scales[k] * q[k]
    return q
