"""Check the AVX-512 VNNI tiles against NumPy on an emulated CPU, under Bochs. `.ci/vnni` runs this.

Bochs emulates a whole PC, which is too slow for Python. So this compiles the kernel for that CPU,
and a boot sector calls it on arrays that lie in memory, and prints the result.
"""

import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numba import carray, from_dtype, int64, njit, types
from numba.extending import intrinsic

from scratchlm._support.jit import OPTIONS
from scratchlm.fused.kernels.integer_tile import multiply_panel, round_group
from scratchlm.fused.kernels.products import Int4, Int8
from scratchlm.nn.layers.quantized import QuantizedLinear

ROWS, INPUTS, OUTPUTS, GROUPS, PANELS = 13, 70, 37, 3, 3  # Every height of tile, and every edge.
DATA, APART = 0x200000, 0x4000
BOOT = """
.section .boot, "ax"
.code16
    cli; xor %ax, %ax; mov %ax, %ds; mov $2, %al; out %al, $0x92
    movl $0x2003, 0x1000; movl $0x3003, 0x2000; movl $0x83, 0x3000; movl $0x200083, 0x3008
    mov $0x1000, %eax; mov %eax, %cr3; mov $0x40620, %eax; mov %eax, %cr4
    mov $0xC0000080, %ecx; mov $0x100, %eax; xor %edx, %edx; wrmsr
    lgdt table; mov $0x80000013, %eax; mov %eax, %cr0; ljmp $8, $wide
.code64
wide:
    xor %ecx, %ecx; mov $0xE7, %eax; xsetbv
    mov $0x90000, %rsp; mov $0x90000, %edi; mov %edi, %esi; call {kernel}
    mov ${result}, %esi; mov ${size}, %ecx
next:
    lodsb; mov %al, %bl; shr $4, %al; add $'a', %al; out %al, $0xE9
    mov %bl, %al; and $15, %al; add $'a', %al; out %al, $0xE9; loop next
    mov $stop, %esi; mov $8, %ecx; mov $0x8900, %dx; rep outsb; hlt
stop: .ascii "Shutdown"
segments: .quad 0, 0x00209A0000000000
table: .word 15; .long segments
.org 510; .word 0xAA55
"""
MACHINE = f"""
cpu: model=corei7_icelake_u, reset_on_triple_fault=0
floppya: 1_44=boot, status=inserted
boot: floppy
optramimage1: file=code, address=0x100000
optramimage2: file=data, address={DATA:#x}
port_e9_hack: enabled=1
display_library: term
speaker: enabled=0
sound: driver=dummy
"""


def array_at(number, dtype, *shape):
    """A function that gives a kernel this array of the emulated memory."""

    @intrinsic
    def pointer(typing_context):
        kind = types.CPointer(from_dtype(np.dtype(dtype)))
        address = DATA + number * APART
        return kind(), lambda context, builder, *_: builder.inttoptr(
            context.get_constant(int64, address), context.get_value_type(kind)
        )

    return njit(lambda: carray(pointer(), shape))


def emulated(layer, x, folder):
    kind, arrays = Int8 if layer.bits == 8 else Int4, [layer.integers.value, layer.scales.stored, x]
    q, s, inputs = (array_at(i, array.dtype, *array.shape) for i, array in enumerate(arrays))
    p, t = array_at(3, np.int8, ROWS, GROUPS, 32), array_at(4, np.float32, ROWS, GROUPS)
    starts, y = array_at(5, np.int32, ROWS, GROUPS), array_at(6, np.float32, ROWS, OUTPUTS)

    @njit((), no_cpython_wrapper=True, **OPTIONS)
    def product():
        weights, rounded = kind(q(), s(), 0, INPUTS, OUTPUTS), (p(), t(), starts())
        for i in range(ROWS * GROUPS):
            round_group(weights, inputs(), rounded, i // GROUPS, i % GROUPS)
        for panel in range(PANELS):
            top = 0
            while top < ROWS:
                top += multiply_panel(weights, rounded, y(), top, panel)

    code, name = product.inspect_asm(()), product.overloads[()].fndesc.llvm_func_name
    assert re.search(r"vpdpbusd.*zmm", code)
    size = 4 * ROWS * OUTPUTS
    (folder / "kernel.s").write_text(
        re.sub(r"\.section\s+\.ltext.*", ".text", code)
        .replace(".lrodata", ".rodata")
        .replace('l",@', '",@')
    )
    (folder / "boot.s").write_text(BOOT.format(kernel=name, result=DATA + 6 * APART, size=size))
    (folder / "data").write_bytes(b"".join(a.tobytes().ljust(APART, b"\0") for a in arrays))
    (folder / "machine").write_text(MACHINE)
    steps = """
        gcc -nostdlib -static boot.s kernel.s -Wl,--unresolved-symbols=ignore-all,--build-id=none \
            -Wl,--section-start=.boot=0x7C00,-Ttext=0x100000,-e0,-N
        objcopy -O binary -j .boot a.out boot && truncate -s 1440K boot
        objcopy -O binary -R .boot a.out code
        echo c | timeout 300 bochs -q -f machine"""
    run = subprocess.run(steps, shell=True, cwd=folder, capture_output=True, text=True, check=False)
    printed = re.search(f"[a-p]{{{2 * size}}}", run.stdout)
    assert printed, run.stderr[-3000:]
    digits = printed[0].translate(str.maketrans("abcdefghijklmnop", "0123456789abcdef"))
    return np.frombuffer(bytes.fromhex(digits), np.float32).reshape(ROWS, OUTPUTS)


rng = np.random.default_rng(0)
for bits in (8, 4):
    layer, half = QuantizedLinear(INPUTS, OUTPUTS, bias=False, bits=bits), 2 ** (bits - 1)
    layer.store(
        rng.integers(-half, half, (OUTPUTS, GROUPS, 32)), rng.normal(size=(OUTPUTS, GROUPS))
    )
    x = rng.normal(size=(ROWS, INPUTS)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        found, expected = emulated(layer, x, Path(folder)), layer.forward(x)[0]
    np.testing.assert_allclose(found, expected, atol=1e-6 * np.abs(expected).max())
    print(f"The VNNI tile for {bits} bits agrees with NumPy.")
