"""Print the CPU, the versions, and the instructions that each side uses.

A variable such as OPENBLAS_CORETYPE can hold one side alone to AVX2, which this shows.
"""

import platform
from importlib.metadata import version

import torch
from llvmlite import binding
from threadpoolctl import threadpool_info

from scratchlm._support.machine import usable_cores
from scratchlm.fused.kernels.registers import HAS_BFLOAT16, LANES

blas = next(found for found in threadpool_info() if found["user_api"] == "blas")
packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "torch"))
print(
    f"CPU: {usable_cores()} cores of {binding.get_host_cpu_name()}, "
    f"which {'has' if HAS_BFLOAT16 else 'lacks'} AVX-512 BF16.\n"
    f"Versions: Python {platform.python_version()}, {packages}.\n"
    f"Instructions: our kernels use {32 * LANES} bits, NumPy uses {blas['internal_api']} for "
    f"{blas.get('architecture', 'this CPU')}, "
    f"and PyTorch {torch.backends.cpu.get_cpu_capability()}."
)
