# RUN: %python -m harness %s
"""ONNX Runtime's rarer operators give what it gives."""

import numpy as np
from harness import check, codes, f32, model_of, noise, peer


def outputs(names, kind="float"):
    return ", ".join(f"{kind}[] {name}" for name in names)


def test_every_fused_activation():
    names = "Relu Tanh Sigmoid Softsign Softplus LeakyRelu ThresholdedRelu Elu Celu Selu"
    names = [*names.split(), "ScaledTanh", "ParametricSoftplus", "HardSigmoid"]
    nodes = "".join(
        f"""{name} = com.microsoft.FusedGemm<activation="{name}", activation_alpha=0.3,
        activation_beta=0.6, activation_gamma=1.5>(x, w) """
        for name in names
    )
    model = model_of(
        f"""(float[n,4] x, float[n,4,3] image) => ({outputs([*names, "y"])}) {{ {nodes}
        y = com.microsoft.FusedConv<activation="HardSwish">(image, k) }}""",
        w=noise(4, 5),
        k=noise(2, 4, 1),
    )
    check(model, {"x": noise(3, 4), "image": noise(3, 4, 3)})


def test_gates():
    model = model_of(
        f"""(float[n,3,8] x, float[n,3,1] g) => ({outputs("acde")}) {{
        a = com.microsoft.GatedRMSNorm(x, u, x)  c = com.microsoft.GatedAdd(x, a, g)
        d = com.microsoft.ScaledSiLU<alpha=0.5>(x)
        e = com.microsoft.TransposeMatMul<transB=1>(x, a) }}""",
        u=noise(4),
    )
    check(model, {"x": noise(2, 3, 8) / 100, "g": noise(2, 3, 1)})


def test_fusions_for_a_gpu_give_what_they_stand_for():
    head = f"(float[n,3,3,4] x, float[n,4] skip) => ({outputs('acdefgs')})"
    fused = """a = com.microsoft.BiasSplitGelu(x, u)  c = com.microsoft.BiasAdd(x, u, x)
        d = com.microsoft.GemmFastGelu(x, w, u)  e = com.microsoft.NhwcConv(x, k, u)
        plain = Transpose<perm=[0,3,1,2]>(k)
        f = com.microsoft.NhwcFusedConv<activation="Relu">(x, plain, u, e)
        g, s = com.microsoft.SkipGroupNorm<groups=2, activation=1>(x, u, u, skip, u)"""
    spelled = """biased = Add(x, u)  l, r = Split<axis=3, num_outputs=2>(biased)  gate = Gelu(r)
        a = Mul(l, gate)  c = Add(biased, x)  p = MatMul(x, w)  d = com.microsoft.FastGelu(p, u)
        first = Transpose<perm=[0,3,1,2]>(x)  plain = Transpose<perm=[0,3,1,2]>(k)
        y = Conv(first, plain, u)  e = Transpose<perm=[0,2,3,1]>(y)  twice = Add(e, e)
        f = Relu(twice)  axes = Constant<value_ints=[1,2]>()  wide = Unsqueeze(skip, axes)
        s = Add(biased, wide)  t = Transpose<perm=[0,3,1,2]>(s)
        normal = GroupNormalization<num_groups=2>(t, u, u)  z = Transpose<perm=[0,2,3,1]>(normal)
        g = com.microsoft.QuickGelu<alpha=1.0>(z)"""
    constants = {"u": noise(4), "w": noise(4, 4), "k": noise(4, 2, 2, 4)}
    models = [model_of(f"{head} {{ {nodes} }}", 21, **constants) for nodes in (fused, spelled)]
    feed = {"x": noise(2, 3, 3, 4), "skip": noise(2, 4)}
    check(models[0], feed, expected=[peer(models[1]).run(None, feed)])


def test_relative_position_bias():
    table = noise(3, 8)  # heads and buckets
    model = model_of(
        """(int64 n) => (float[] y, float[] z) {
        y = com.microsoft.RelativePositionBias<max_distance=11, is_bidirectional=1>(table, n, n)
        z = com.microsoft.RelativePositionBias<max_distance=11>(table, n, n) }""",
        table=table.reshape(8, 3),
    )
    ahead = np.arange(13) - np.arange(13)[:, None]
    both_ways = np.searchsorted([1, 2, 5], np.abs(ahead), "right") + 4 * (ahead > 0)
    one_way = np.searchsorted([1, 2, 3, 4, 6, 7, 9], -ahead, "right")
    check(model, {"n": np.array(13)}, expected=[[table[None, :, k] for k in (both_ways, one_way)]])


def test_forerunners_of_standard_operators():
    model = model_of(
        f"""(float[n,2,4,4] x, float[k] list, int64[4] pads)
            => ({outputs("acdefghuv")}, {outputs("ij", "int64")}) {{
        a = com.microsoft.GatherND(x, at)  c = com.microsoft.Trilu<upper=0>(x)
        d = com.microsoft.Pad<mode="edge">(x, border)  e = com.microsoft.GridSample(x, grid)
        f = com.microsoft.Range(low, high)  g = com.microsoft.ExpandDims(x, axis)
        h = com.microsoft.ConvTransposeWithDynamicPads<strides=[2,2]>(x, w, pads, bias)
        u, i, j = com.microsoft.Unique(list)
        v = com.microsoft.UnfoldTensor<dim=2, size=2, step=2>(x) }}""",
        at=[[1, 0], [0, 1]],
        border=[[0, 0, 1, 0, 0, 0, 2, 1]],
        grid=noise(2, 3, 3, 2),
        low=f32(0.5),
        high=f32(4),
        axis=np.int32(-2),
        w=noise(2, 3, 3, 3),
        bias=noise(3),
    )
    feed = {"list": f32([2, 1, 1, 3, 4, 3]), "pads": np.array([1, 0, 2, 1])}
    check(model, {"x": noise(2, 2, 4, 4), **feed})


def test_inverse():
    model = model_of("(float[b,n,n] x) => (float[] y) { y = com.microsoft.Inverse(x) }")
    check(model, {"x": noise(3, 5, 5)}, {"x": f32([[[0, 2], [4, 0]]])}, {"x": f32([[[4]]])})


def test_crop_and_resize():
    model = model_of(
        """(float[2,3,h,w] x, float[n,4] boxes, int32[n] of, int32[2] size)
        => (float[] y, float[] z) {
        y = com.microsoft.CropAndResize<extrapolation_value=7.0>(x, boxes, of, size)
        z = com.microsoft.CropAndResize<mode="nearest">(x, boxes, of, size) }"""
    )
    boxes = f32([[0, 0, 1, 1], [0.2, 0.9, 0.7, 0.1], [-0.3, 0.4, 0.8, 1.4]])
    feed = {"x": noise(2, 3, 6, 8), "boxes": boxes, "of": np.int32([1, 0, 1])}
    check(model, *({**feed, "size": np.int32(size)} for size in ([3, 4], [1, 7])))


def test_quantized_lstm():
    # Without VNNI, ONNX Runtime's sums of larger signed weights saturate.
    for per_column, kind, limit in [((), np.uint8, None), ((24,), np.int8, 64)]:
        model = model_of(
            f"""(float[t,b,5] x, float[2,b,6] h) => ({outputs("yzc")}) {{
            y, z, c = com.microsoft.DynamicQuantizeLSTM<hidden_size=6, direction="bidirectional">(
                x, w, r, bias, "", h, h, "", scale, zero, scale, zero) }}""",
            w=codes(kind, 2, 5, 24, limit=limit),
            r=codes(kind, 2, 6, 24, limit=limit),
            bias=noise(2, 48),
            scale=0.005 + noise(2, *per_column) / 1000,
            zero=np.full((2, *per_column), 0 if per_column else 120, kind),
        )
        check(model, {"x": noise(4, 3, 5), "h": noise(2, 3, 6)}, error=1e-4)


def test_quantized_embeddings():
    model = model_of(
        """(int32[b,s] ids, int32[b,s] mask) => (float[] y, int32[] lengths) {
        y, lengths = com.microsoft.QEmbedLayerNormalization(ids, mask, words, places, kinds, u, u,
            mask, s1, s2, s1, s2, s1, z1, z2, z2, z1, z2) }""",
        words=codes(np.uint8, 20, 8),
        places=codes(np.uint8, 9, 8),
        kinds=codes(np.uint8, 2, 8),
        u=codes(np.uint8, 8),
        s1=f32(0.01),
        s2=f32(0.03),
        z1=np.uint8(100),
        z2=np.uint8(140),
    )
    ids, mask = np.int32([[3, 19, 0], [7, 7, 1]]), np.int32([[1, 1, 1], [1, 0, 0]])
    check(model, {"ids": ids, "mask": mask})


def test_quantized_images():
    pool = "com.microsoft.QLinearAveragePool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1"
    model = model_of(
        f"""(uint8[n,6,6,4] x) => ({outputs("acdefgh", "uint8")}) {{
        a = com.microsoft.QLinearConv<channels_last=1, pads=[1,0,1,0]>(x, s, z, w, s, z, wide, z, u)
        c = com.microsoft.NhwcMaxPool<kernel_shape=[2,3]>(x)
        d = {pool}, channels_last=1, count_include_pad=1, pads=[1,1,1,1]>(x, s, z, s, z)
        e = {pool}, pads=[1,0,1,0]>(x, s, z, s, z)
        f = com.microsoft.QLinearSoftmax<opset=11>(x, s, z, fine, zero)
        g = com.microsoft.QLinearSoftmax<opset=11, axis=2>(x, s, z, fine, zero)
        h = com.microsoft.QLinearSoftmax<opset=13, axis=1>(x, s, z, fine, zero) }}""",
        w=codes(np.uint8, 5, 4, 3, 3),
        u=codes(np.int32, 5, limit=999),
        s=f32(0.02),
        wide=f32(0.2),
        fine=f32(1 / 256),
        z=np.uint8(120),
        zero=np.uint8(0),
    )
    check(model, {"x": codes(np.uint8, 2, 6, 6, 4)}, steps=1)


def test_rarer_packed_weights():
    model = model_of(
        """(float[m,32] x, int64[k] at, int16[m,3] words) => (float[] y, float[] z, int32[] p) {
        y = com.microsoft.MatMulNBits<K=32, N=3, block_size=16>(x, w, s, "", groups)
        z = com.microsoft.GatherBlockQuantized<block_size=16>(table, at, s)
        p = com.microsoft.MatMulInteger16(words, factor) }""",
        w=codes(np.uint8, 3, 2, 8),
        s=noise(3, 2),
        groups=codes(np.uint8, 32, limit=2).astype(np.int32),
        table=codes(np.uint8, 3, 16),
        factor=codes(np.int16, 3, 2, limit=9999),
    )
    feed = {"x": noise(2, 32), "at": np.array([2, -3, 3, -4]), "words": codes(np.int16, 2, 3)}
    check(model, feed)
