# RUN: %python -m harness %s
"""Quantised operators. Integer sums are exact, and a requantised result may be a step off."""

import subprocess
from pathlib import Path

import numpy as np
from harness import PROCESSOR, Artifact, check, codes, compare, cpu_flags, f32, model_of, noise
from onnx.reference import ReferenceEvaluator

U8, I8 = np.uint8, np.int8
# The peer's u8 x i8 kernel saturates on processors without VNNI, unless the weights are this small.
SAFE = 64
SCALES = {"sx": f32(0.02), "zx": U8(120), "sy": f32(0.05), "zy": U8(100)}


def test_integer_matmul_is_exact_at_the_extremes():
    for left, right, depth in [(U8, I8, 301), (I8, I8, 64), (U8, U8, 2050), (I8, U8, 3)]:
        w, zw = codes(right, depth, 37), codes(right, 37)
        w[:, 0], w[:, 1] = np.iinfo(right).min, np.iinfo(right).max
        name = np.dtype(left).name
        model = model_of(
            f"""({name}[m,{depth}] x, {name} zx)
                => (int32[m,37] y) {{ y = MatMulInteger(x, w, zx, zw) }}""",
            w=w,
            zw=zw,
        )
        inputs = [np.full((1, depth), np.iinfo(left).max, left), codes(left, 29, depth)]
        wanted = [[(x.astype(np.int32) - 3) @ (w.astype(np.int32) - zw)] for x in inputs]
        check(model, *({"x": x, "zx": np.array(3, left)} for x in inputs), expected=wanted)
        (y,) = Artifact(model, *with_every_dot()).run({"x": inputs[1], "zx": np.array(3, left)})
        compare("y", y, wanted[1][0], 0)


def test_weights_with_a_spare_bit_and_without():
    x = np.vstack([np.full((1, 96), 255, U8), codes(U8, 12, 96)])
    for right, middle, reach in (I8, 0, 64), (I8, 0, 65), (U8, 128, 64), (U8, 64, 63):
        w = codes(I8, 96, 40, limit=60).astype(np.int32)
        w[:, 0], w[:, 1] = reach, -reach
        model = model_of(
            "(uint8[m,96] x) => (int32[m,40] y) { y = MatMulInteger(x, w, zx, zw) }",
            w=(w + middle).astype(right),
            zx=U8(9),
            zw=right(middle),
        )
        check(model, {"x": x}, expected=[[(x.astype(np.int32) - 9) @ w]])


def test_integer_convolution_pads_with_the_zero_point():
    for attributes, shape in [
        ("pads=[1,2,0,1], strides=[1,2]", (20, 6, 3, 3)),
        ("group=6, pads=[1,1,1,1]", (6, 1, 3, 3)),
        ("group=2", (4, 3, 1, 1)),
    ]:
        model = model_of(
            f"""(uint8[n,6,h,9] x) => (int32[n,?,?,?] y) {{
            y = ConvInteger<{attributes}>(x, w, zx, zw) }}""",
            w=codes(U8, *shape),
            zx=U8(77),
            zw=U8(130),
        )
        check(model, {"x": codes(U8, 2, 6, 11, 9)})


def test_three_by_three_integer_convolution_is_exact_at_the_extremes():
    """Winograd's sums are four times as large, and so overflow from 918 channels on."""
    for channels, filters, pads in (
        (9, 5, "1,1,1,1"),
        (64, 40, "0,2,1,0"),
        (916, 3, "1,1,1,1"),
        (918, 3, "1,1,1,1"),
    ):
        w = codes(U8, filters, channels, 3, 3)
        w[0] = 0
        model = model_of(
            f"""(uint8[n,{channels},h,v] x) => (int32[n,?,?,?] y) {{
            y = ConvInteger<pads=[{pads}]>(x, w, zx, zw) }}""",
            w=w,
            zx=U8(0),
            zw=U8(255),
        )
        inputs = np.full((1, channels, 4, 5), 255, U8), codes(U8, 2, channels, 17, 14)
        check(model, *({"x": x} for x in inputs))


def test_residual_is_kept_as_codes():
    model = model_of(
        """(float[n,16,h,h] x) => (float[n,16,h,h] y) {
        k = DequantizeLinear(w, sw)
        q = QuantizeLinear(x, sx, zx)  d = DequantizeLinear(q, sx, zx)  c = Conv(d, k)
        p = QuantizeLinear(c, sy, zy)  e = DequantizeLinear(p, sy, zy)  f = Conv(e, k)
        y = Add(e, f) }""",
        w=codes(I8, 16, 16, 1, 1),
        sw=f32(1 / 256),
        **{**SCALES, "sx": f32(1 / 32), "sy": f32(1 / 16)},
    )
    check(model, {"x": noise(2, 16, 9, 9)}, error=0)


def test_layers_between_codes():
    """With scales that are powers of two nothing is rounded, so even the ties must agree."""

    def layer(name, node, zero):
        return f"""{name}_real = {node}  {name}_codes = QuantizeLinear({name}_real, sy, {zero})
            {name} = DequantizeLinear({name}_codes, sy, {zero})"""

    layers = [
        layer("a", "Conv<group=20, pads=[1,1,1,1]>(d, k, bias)", "odd"),
        layer("b", "Add(a, d)", "odd"),
        layer("c", "MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(b)", "odd"),
        layer("e", "Clip(d, low, high)", "even"),
        layer("f", "AveragePool<kernel_shape=[2,2], pads=[0,0,1,1]>(e)", "even"),
        layer("g", "Concat<axis=1>(c, f, d)", "odd"),
        layer("y", "Pad(g, ring)", "even"),
    ]
    for kind, shift in (U8, 0), (I8, -128):
        model = model_of(
            f"""({np.dtype(kind).name}[n,20,h,h] x) => (float[n,60,?,?] y) {{
            d = DequantizeLinear(x, sx, even)  k = DequantizeLinear<axis=0>(w, sw, zw)
            {" ".join(layers)} }}""",
            w=codes(I8, 20, 1, 3, 3),
            sw=f32(2.0 ** -(7 + np.arange(20) % 3)),
            zw=codes(I8, 20, limit=9),
            bias=f32(np.arange(20) / 8),
            sx=f32(1 / 32),
            sy=f32(1 / 16),
            even=kind(120 + shift),
            odd=kind(101 + shift),
            low=f32(-1),
            high=f32(2.5),
            ring=[0, 0, 1, 2, 0, 0, 2, 1],
        )
        check(model, {"x": codes(kind, 2, 20, 13, 13)}, error=0)


def test_dynamic_quantization():
    model = model_of(
        """(float[b,m,48] x) => (float[b,m,40] y, float[b,m,40] z, float[b,m,40] fused) {
        q, s, zero = DynamicQuantizeLinear(x)  p = MatMulInteger(q, w, zero)  f = Cast<to=1>(p)
        both = Mul(s, sw)  y = Mul(f, both)
        z = com.microsoft.MatMulIntegerToFloat(q, w, s, sw, zero, zw, bias)
        fused = com.microsoft.DynamicQuantizeMatMul(x, w, sw, zw, bias) }""",
        w=codes(I8, 48, 40, limit=SAFE),
        sw=np.abs(noise(40)),
        zw=np.zeros(40, I8),
        bias=noise(40),
    )
    check(model, {"x": noise(2, 19, 48)}, {"x": np.zeros((1, 1, 48), np.float32)})


def test_three_products_of_narrow_weights():
    def dynamic(k):
        return f"""p{k} = MatMulInteger(q, w{k}, zero)  f{k} = Cast<to=1>(p{k})  c{k} = Mul(s, s{k})
            m{k} = Mul(f{k}, c{k})  y{k} = Add(m{k}, s{k})"""

    def widened(k):
        return f"d{k} = DequantizeLinear(w{k}, s{k}, z{k})  y{k} = MatMul(x, d{k})"

    constants = {}
    for k, columns in enumerate((40, 24, 7)):
        constants[f"w{k}"] = codes(I8, 48, columns, limit=SAFE)
        constants[f"z{k}"] = codes(I8, columns, limit=9)
        constants[f"s{k}"] = np.abs(noise(columns))
    for branch in dynamic, widened:
        model = model_of(
            f"""(float[b,m,48] x) => (float[b,m,40] y0, float[b,m,24] y1, float[b,m,7] y2) {{
            q, s, zero = DynamicQuantizeLinear(x)  {" ".join(map(branch, range(3)))} }}""",
            **constants,
        )
        check(model, {"x": noise(2, 9, 48)})


def test_two_quantised_activations():
    for left, right, turn in (U8, I8, "Identity"), (I8, U8, "Transpose<perm=[0,2,1]>"):
        model = model_of(
            f"""({np.dtype(left).name}[b,m,k] x, {np.dtype(right).name}[b,?,?] w)
            => (int32[b,m,?] y) {{ t = {turn}(w)  y = MatMulInteger(x, t, zx, zw) }}""",
            zx=left(3),
            zw=right(101),
        )
        feeds, wanted = [], []
        for m, k, n in (2, 5, 3), (31, 4203, 70):
            x, w = codes(left, 2, m, k), codes(right, 2, k, n)
            feeds.append({"x": x, "w": w if turn == "Identity" else w.swapaxes(1, 2).copy()})
            wanted.append([(x.astype(np.int32) - 3) @ (w.astype(np.int32) - 101)])
        check(model, *feeds, expected=wanted)


def test_weights_with_a_few_outliers():
    """Inputs of 255 saturate every pair that can, unless it is set apart."""
    has_avx2 = PROCESSOR == "x86_64" and "avx2" in Path("/proc/cpuinfo").read_text()
    (flags,) = cpu_flags(["haswell"]) if has_avx2 else [[]]
    for attributes, shape in [
        ("pads=[2,1,2,1], strides=[2,1]", (40, 64, 3, 3)),
        ("group=2", (38, 32, 1, 1)),
        ("pads=[2,2,2,2]", (9, 64, 9, 9)),
    ]:
        w = codes(I8, *shape, limit=60)
        for k, extreme in enumerate((127, -128, 65)):
            w[k::5, 6 * k : 6 * k + 2, -1, 0] = extreme
        model = model_of(
            f"""(uint8[n,64,h,h] x) => (int32[n,?,?,?] y) {{
            y = ConvInteger<{attributes}>(x, w) }}""",
            w=w,
        )
        inputs = np.full((1, 64, 5, 5), 255, U8), codes(U8, 2, 64, 13, 13)
        artifact, reference = Artifact(model, *flags), ReferenceEvaluator(model)
        for x in inputs:
            compare("y", artifact.run({"x": x})[0], reference.run(None, {"x": x})[0], 0)


def test_qdq_convolution_and_gemm():
    model = model_of(
        """(float[n,8,h,h] x) => (uint8[n,24,h,h] y, float[n,10] z) {
        q = QuantizeLinear(x, sx, zx)  d = DequantizeLinear(q, sx, zx)
        k = DequantizeLinear<axis=0>(w, sw, zw)  c = Conv<pads=[1,1,1,1]>(d, k, bias)
        y = QuantizeLinear(c, sy, zy)
        p = ReduceMax<keepdims=0>(q, space)  e = DequantizeLinear(p, sx, zx)
        g = DequantizeLinear(v, sx)  z = Gemm<transB=1>(e, g) }""",
        w=codes(I8, 24, 8, 3, 3),
        sw=np.abs(noise(24)) / 300,
        zw=np.zeros(24, I8),
        bias=noise(24),
        v=codes(I8, 10, 8),
        space=[2, 3],
        **SCALES,
    )
    for flags in [], with_every_dot():
        check(model, {"x": noise(2, 8, 13, 13)}, steps=1, flags=flags)


def test_qlinear_operators():
    both = "x, sx, zx, x, sy, zy, sy, zy"
    nodes = [
        f"com.microsoft.QLinearAdd({both})",
        f"com.microsoft.QLinearMul({both})",
        "com.microsoft.QLinearSigmoid(x, sx, zx, sy, zy)",
        "com.microsoft.QLinearLeakyRelu<alpha=0.2>(x, sx, zx, sy, zy)",
        "com.microsoft.QLinearSoftmax<axis=1, opset=13>(x, sx, zx, fine, none)",
        "com.microsoft.QLinearGlobalAveragePool<channels_last=1>(x, sx, zx, sy, zy)",
        "com.microsoft.QLinearAveragePool<kernel_shape=[2,2]>(x, sx, zx, sy, zy)",
        "com.microsoft.QLinearConcat<axis=1>(sy, zy, x, sx, zx, x, sy, zy)",
        "com.microsoft.QLinearWhere(flags, x, sx, zx, x, sy, zy, sx, zy)",
        "QLinearConv<pads=[1,1,1,1]>(x, sx, zx, w, fine, centre, sy, zy, bias)",
        "com.microsoft.QGemm<transB=1, alpha=0.5>(rows, sx, zx, m, fine, centre, bias, sy, zy)",
    ]
    outputs = ", ".join(f"uint8[] y{k}" for k in range(len(nodes)))
    body = "  ".join(f"y{k} = {node}" for k, node in enumerate(nodes))
    model = model_of(
        f"(uint8[n,4,5,6] x) => ({outputs}) {{ rows = Flatten(x)  {body} }}",
        fine=f32(1 / 256),
        none=U8(0),
        centre=I8(0),
        flags=noise(6) > 0,
        w=codes(I8, 7, 4, 3, 3, limit=SAFE),
        m=codes(I8, 7, 120, limit=SAFE),
        bias=codes(np.int32, 7, limit=999),
        **SCALES,
    )
    check(model, {"x": codes(U8, 3, 4, 5, 6)}, steps=1)


def test_weights_in_blocks():
    for bits, depth, zeros in [(4, 96, ""), (4, 100, ", z"), (8, 64, ", z"), (2, 64, "")]:
        blocks = -(-depth // 32)
        model = model_of(
            f"""(float[m,{depth}] x) => (float[m,50] y) {{
            y = com.microsoft.MatMulNBits<K={depth}, N=50, bits={bits}, block_size=32>(x, w,
                s{zeros}) }}""",
            w=codes(U8, 50, blocks, 4 * bits),
            s=noise(50, blocks),
            z=codes(U8, 50, -(-blocks * bits // 8)),
        )
        check(model, *({"x": noise(m, depth)} for m in (1, 23)))


def test_bitsandbytes_codes():
    for kind in (0, 1):
        model = model_of(
            f"""(float[m,48] x) => (float[m,20] y) {{
            y = com.microsoft.MatMulBnb4<K=48, N=20, block_size=64, quant_type={kind}>(x, w,
                s) }}""",
            w=codes(U8, 480),
            s=noise(15),
        )
        check(model, {"x": noise(5, 48)})


def test_gather_from_blocks():
    model = model_of(
        """(int64[n] i) => (float[n,64] y) {
        y = com.microsoft.GatherBlockQuantized<block_size=16, bits=4>(w, i, s, z) }""",
        w=codes(U8, 9, 32),
        s=noise(9, 4),
        z=codes(U8, 9, 2),
    )
    check(model, {"i": np.array([8, 0, -2])})


def with_every_dot():
    """Options for the forms that need VNNI or AVX-512 BF16, which then run on any processor."""
    pipeline = subprocess.check_output(["cairn-opt", "-O2", "--print-pipeline"], text=True).strip()
    return ["--pass-pipeline", pipeline.replace("narrow-products", "narrow-products{any-target}")]
