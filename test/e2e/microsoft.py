# RUN: %python -m harness %s
"""The operators that ONNX Runtime's optimiser writes give what it gives."""

import numpy as np
from harness import check, codes, f32, model_of, noise


def test_activations_and_norms():
    model = model_of(
        """(float[b,s,12] x) => (float[] a, float[] c, float[] d, float[] e, float[] f,
            float[] sum, float[] g) {
        a = com.microsoft.Gelu(x)  c = com.microsoft.BiasGelu(x, u)
        d = com.microsoft.FastGelu(x, u)
        e = com.microsoft.QuickGelu(x)
        f, "", "", sum = com.microsoft.SkipLayerNormalization(x, a, u, v, u)
        g = com.microsoft.SkipSimplifiedLayerNormalization(x, a, u, v) }""",
        u=noise(12),
        v=noise(12, seed=1),
    )
    check(model, {"x": noise(2, 5, 12)})


def test_embeddings():
    model = model_of(
        """(int32[b,s] ids, int32[b,s] mask) => (float[b,s,8] y, int32[b] lengths) {
        y, lengths = com.microsoft.EmbedLayerNormalization(ids, mask, words, places, kinds, u, u,
            mask) }""",
        words=noise(20, 8),
        places=noise(9, 8),
        kinds=noise(2, 8),
        u=noise(8),
    )
    check(
        model, {"ids": np.int32([[3, 19, 0], [7, 7, 1]]), "mask": np.int32([[1, 1, 1], [1, 0, 0]])}
    )


def test_products():
    model = model_of(
        """(float[n,4,5,5] x) => (float[] a, float[] c, float[] d) {
        a = com.microsoft.FusedConv<activation="Clip", activation_params=[-1.0, 2.0]>(x, k, u, x)
        c = com.microsoft.FusedMatMul<alpha=0.5, transA=1, transBatchA=1, transBatchB=1>(x, x)
        rows = Flatten(x)
        d = com.microsoft.FusedGemm<activation="LeakyRelu", activation_alpha=0.1>(rows, w, u) }""",
        k=noise(4, 4, 1, 1),
        u=noise(4),
        w=noise(100, 4),
    )
    check(model, {"x": noise(3, 4, 5, 5)})


def test_attention_with_each_kind_of_mask():
    masks = [np.int32([7, 4]), np.int32([7, 6, 0, 2]), np.int32([[1] * 7, [1] * 4 + [0] * 3])]
    masks.append(np.int32([7, 5, 0, 4, 8, 0, 7, 14]))
    for causal, mask in enumerate(masks):
        model = model_of(
            f"""(float[b,s,10] x, int32[{",".join("?" * mask.ndim)}] mask,
                float[2,b,2,p,4] past) => (float[b,s,8] y, float[] present) {{
            y, present = com.microsoft.Attention<num_heads=2, unidirectional={causal % 2}>(x, w,
                u, mask, past) }}""",
            w=noise(10, 24) / 3,
            u=noise(24),
        )
        check(model, {"x": noise(2, 4, 10), "mask": mask, "past": noise(2, 2, 2, 3, 4)})


def test_quantized_attention():
    model = model_of(
        """(uint8[b,s,10] x) => (float[b,s,8] y) {
        y = com.microsoft.QAttention<num_heads=2>(x, w, u, scale, scale, "", zero, zero) }""",
        w=codes(np.uint8, 10, 24),
        u=noise(24),
        scale=f32(0.005),
        zero=np.uint8(128),
    )
    check(model, {"x": codes(np.uint8, 2, 5, 10)})


def test_multi_head_attention():
    model = model_of(
        """(float[b,s,8] q, float[b,s,8] k, int32[b,t] mask, float[b,2,p,4] past)
            => (float[b,s,8] y, float[] keys, float[] values, float[] cross, float[] qk) {
        y, keys, values = com.microsoft.MultiHeadAttention<num_heads=2, unidirectional=1>(q, k, q,
            u, mask, "", past, past)
        cross, "", "", qk = com.microsoft.MultiHeadAttention<num_heads=2, scale=0.3>(q,
            past, past) }""",
        u=noise(24),
    )
    mask = np.int32([[1] * 8, [0] * 2 + [1] * 6])
    check(
        model,
        {"q": noise(2, 3, 8), "k": noise(2, 3, 8, seed=1), "mask": mask, "past": noise(2, 2, 5, 4)},
    )


def test_rotary_embedding():
    model = model_of(
        """(float[b,s,24] x, int64[b,s] at, int64[1] first) => (float[] y, float[] z, float[] w) {
        w = com.microsoft.RotaryEmbedding<num_heads=3, rotary_embedding_dim=4>(x, at, cos, sin)
        y = com.microsoft.RotaryEmbedding(x, at, cos, sin)
        z = com.microsoft.RotaryEmbedding<interleaved=1, num_heads=2, rotary_embedding_dim=8>(x,
            first, cos, sin) }""",
        cos=np.cos(noise(9, 4)),
        sin=np.sin(noise(9, 4)),
    )
    check(
        model,
        {"x": noise(2, 3, 24), "at": np.array([[0, 1, 2], [8, 3, 3]]), "first": np.array([4])},
    )


def test_rotary_embedding_by_three_positions():
    model = model_of(
        """(float[b,s,32] x, int64[3,b,s] at) => (float[] y, float[] z) {
        y = com.microsoft.MRotaryEmbedding<mrope_section=[3,3,2], num_heads=2>(x, at, cos, sin)
        z = com.microsoft.MRotaryEmbedding<mrope_section=[5,2,1], mrope_layout=1, interleaved=1,
            num_heads=2>(x, at, cos, sin) }""",
        cos=np.cos(noise(9, 8)),
        sin=np.sin(noise(9, 8)),
    )
    check(model, {"x": noise(2, 3, 32), "at": np.abs(codes(np.int64, 3, 2, 3, limit=8))})
