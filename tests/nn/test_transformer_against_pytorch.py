"""The outputs and gradients of the transformer's layers, against PyTorch's."""

from hypothesis import given, settings

from scratchlm import nn
from tests.nn.strategies import rngs, shapes, sizes
from tests.nn.test_against_pytorch import compare, torch
from tests.nn.test_transformer_layers import few, heads_of


@settings(max_examples=10)
@given(shapes, sizes, rngs)
def test_layers_that_work_on_each_position(shape, half, rng):
    x, size = 2 * rng.normal(size=(*shape, 2 * half)), 2 * half
    compare(nn.Linear(size, 3, bias=False), torch.nn.Linear(size, 3, bias=False), x)
    compare(nn.ReLU(), torch.relu, x)
    compare(nn.GELU(), torch.nn.GELU("tanh"), x)
    compare(nn.SwiGLU(), lambda x: torch.nn.functional.silu(x[..., :half]) * x[..., half:], x)
    for kind, peer in [(nn.LayerNorm, torch.nn.LayerNorm), (nn.RMSNorm, torch.nn.RMSNorm)]:
        module = peer(size, eps=0.01)
        for parameter in module.parameters():
            parameter.data = torch.tensor(rng.normal(size=size))
        compare(kind(size, 0.01), module, x)


@settings(max_examples=10)
@given(few, few, sizes, sizes, sizes, rngs)
def test_attention_and_rotation(batch, kv_heads, group, steps, half, rng):
    def attend(*arrays):
        peer = torch.nn.functional.scaled_dot_product_attention
        return peer(*arrays, is_causal=True, enable_gqa=True)

    def rotate(x):
        angles = torch.tensor(
            [[t / 7 ** (i / half) for i in range(half)] for t in range(steps)], dtype=float
        )
        turned = torch.complex(x[..., :half], x[..., half:]) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], -1)

    arrays = heads_of(rng, batch, kv_heads, group, steps, 0, 2 * half)
    compare(nn.Attention(causal=True), attend, *arrays)
    compare(nn.RotaryPositions(7), rotate, arrays[0])
