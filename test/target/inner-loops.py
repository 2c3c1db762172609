# RUN: %python -m harness %s
"""The fast paths stay fast: the expected fusions happen, and a tile's loop holds only the tile."""

import re
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import cairn, codes, f32, model_of, noise

GELU = "s = Mul(p, k)  e = Erf(s)  y = Mul(p, e)"
MODELS = [
    model_of(
        f"(float[n,197,384] x) => (float[] y) {{ p = MatMul(x, w)  {GELU} }}",
        w=noise(384, 1536),
        k=f32(0.7),
    ),
    model_of(
        f"(float[n,256,512] x) => (float[] y) {{ p = Conv(x, w)  {GELU} }}",
        w=noise(512, 256, 5),
        k=f32(0.7),
    ),
    model_of(
        "(float[n,3,224,224] x) => (float[] y) { y = Conv<strides=[2,2]>(x, w) }",
        w=noise(32, 3, 3, 3),
    ),
    model_of("(float[n,64,h,w] x) => (float[] y) { y = Conv(x, k) }", k=noise(64, 64, 3, 3)),
]
QUANTIZED = model_of(
    "(uint8[m,512] x) => (int32[] y) { y = MatMulInteger(x, w) }", w=codes(np.int8, 512, 256)
)


def emitted(model, kind, *flags):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder) / "model.onnx")
        return cairn("compile", Path(folder) / "model.onnx", f"--emit={kind}", "-o", "-", *flags)


def require_clean_tiles(model, product, *flags):
    assembly = emitted(model, "asm", "--target=x86_64-linux-gnu", *flags)
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", assembly, re.M)
    tiles = [
        body
        for _, body in loops
        if body.count(product) >= 8
        and "broadcast" in body
        and not re.search("v(add|mul|min)ps", body)
    ]
    assert tiles, flags
    for body in tiles:
        assert not re.search(r"mm\d+, -?\d*\(%rsp\)|call|imul|div|cmov", body), (flags, body)


def test_tiles_have_no_spills_or_calls():
    for cpu in ("x86-64-v3", "znver3", "skylake-avx512", "znver5"):
        for model in MODELS:
            require_clean_tiles(model, "vfmadd", f"--cpu={cpu}")


def test_narrow_products_use_their_instructions():
    for cpu, product in [
        ("x86-64-v3", "vpmaddwd"),
        ("alderlake", "vpdpbusd"),
        ("cascadelake", "vpdpbusd"),
    ]:
        require_clean_tiles(QUANTIZED, product, f"--cpu={cpu}")
    require_clean_tiles(MODELS[0], "vdpbf16ps", "--cpu=znver4", "--precision=bf16")


def test_a_block_of_a_transformer_is_three_kernels():
    model = model_of(
        """(float[b,4,s,32] x, float[b,1,1,s] mask) => (float[b,s,128] y) {
        t = Transpose<perm=[0,1,3,2]>(x)  scores = MatMul(x, t)  m = Add(scores, mask)
        p = Softmax(m)
        heads = MatMul(p, x)  u = Transpose<perm=[0,2,1,3]>(heads)  joined = Reshape(u, shape)
        d = MatMul(joined, w)  sum = Add(d, bias)  y = LayerNormalization(sum, bias) }""",
        shape=[0, 0, 128],
        w=noise(128, 128),
        bias=noise(128),
    )
    assert emitted(model, "kernel").count("graph.kernel") == 3


def test_masks_and_windows_stay_in_the_kernel_of_attention():
    for node in [
        "Attention<left_window_size=4, softcap=2.0>(x, x, x, seen)",
        'Attention<is_causal=1, left_window_size=4>(x, x, x, "", "", "", n)',
    ]:
        model = model_of(
            f"(float[b,4,s,32] x, bool[b,1,s,s] seen, int64[b] n) => (float[] y) {{ y = {node} }}",
            25,
        )
        stored = re.findall(r"graph.kernel.*", emitted(model, "kernel"))
        assert stored and not any("s, s]" in line for line in stored), stored


def test_narrow_weights_stay_narrow():
    model = model_of(
        """(float[m,512] x) => (float[m,512] y) {
        y = com.microsoft.MatMulNBits<K=512, N=512, block_size=32>(x, w, s) }""",
        w=codes(np.uint8, 512, 16, 16),
        s=noise(512, 16),
    )
    shapes = re.findall(
        r"graph.constant .* tensor<\[(.*)\], [a-z]+(\d+)>", emitted(model, "kernel")
    )
    stored = sum(
        np.prod([int(size) for size in shape.split(",")]) * int(bits) for shape, bits in shapes
    )
    assert 4 < stored / 512**2 < 5.2


def test_a_pool_takes_maxima_with_their_own_instruction():
    model = model_of("(float[n,4,h,w] x) => (float[] y) { y = MaxPool<kernel_shape=[3,3]>(x) }")
    text = emitted(model, "asm", "--target=x86_64-linux-gnu", "--cpu=x86-64-v4")
    assert "vmaxps" in text
    assert "vcmpltps" not in text
