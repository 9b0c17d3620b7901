"""Activation functions in one pass. The equations are in `nn/layers/gelu.py` and `swiglu.py`."""

from scratchlm._support.arrays import Floats
from scratchlm._support.jit import kernel
from scratchlm.fused.kernels.scalar import ONE, sigmoid
from scratchlm.fused.kernels.thread_pool import shared
from scratchlm.nn.layers.gelu import A, B


@kernel
def gelu(x: Floats, y: Floats) -> None:
    """It uses (1 + tanh u) / 2 = σ(2u). Shapes: both (N,)."""
    linear, cubic = x.dtype.type(2 * A), x.dtype.type(2 * A * B)
    for i in range(len(x)):
        y[i] = x[i] * sigmoid(x[i] * (linear + cubic * x[i] * x[i]))


@shared
def shared_gelu(x: Floats, y: Floats, start: int, end: int) -> None:
    """`gelu`, for the team."""
    gelu(x[start:end], y[start:end])


@shared
def gelu_backward(dy: Floats, x: Floats, dx: Floats, start: int, end: int) -> None:
    """Shapes: all (N,)."""
    dy, x, dx = dy[start:end], x[start:end], dx[start:end]
    linear, cubic, three = x.dtype.type(2 * A), x.dtype.type(2 * A * B), x.dtype.type(3)
    for i in range(len(x)):
        square = cubic * x[i] * x[i]
        phi = sigmoid(x[i] * (linear + square))
        dx[i] = dy[i] * phi * (ONE + x[i] * (ONE - phi) * (linear + three * square))


@kernel
def swiglu(x: Floats, y: Floats) -> None:
    """Shapes: x (N, 2, F), y (N, F)."""
    for n in range(len(x)):
        for j in range(x.shape[2]):
            y[n, j] = x[n, 0, j] * sigmoid(x[n, 0, j]) * x[n, 1, j]


@shared
def shared_swiglu(x: Floats, y: Floats, start: int, end: int) -> None:
    """`swiglu`, for the team."""
    swiglu(x[start:end], y[start:end])


@shared
def swiglu_backward(dy: Floats, x: Floats, dx: Floats, start: int, end: int) -> None:
    """Shapes: dy (N, F), x and dx (N, 2, F)."""
    dy, x, dx = dy[start:end], x[start:end], dx[start:end]
    for n in range(len(x)):
        gate, up, d_gate, d_up = x[n, 0], x[n, 1], dx[n, 0], dx[n, 1]
        # As one loop this would not vectorise. Until the last of the three, d_up holds σ(gate).
        for j in range(len(gate)):
            d_up[j] = sigmoid(gate[j])
        for j in range(len(gate)):
            d_gate[j] = dy[n, j] * up[j] * d_up[j] * (ONE + gate[j] * (ONE - d_up[j]))
        for j in range(len(gate)):
            d_up[j] *= dy[n, j] * gate[j]
