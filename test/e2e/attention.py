# RUN: %python -m harness %s
"""ONNX's own Attention gives what its reference implementation gives."""

import numpy as np
from harness import Artifact, check, model_of, noise, refused
from onnx.reference import ReferenceEvaluator


def check_by_reference(model, *feeds):
    check(model, *feeds, expected=[ReferenceEvaluator(model).run(None, feed) for feed in feeds])


def test_rows_that_see_no_key_are_zero():
    model = model_of(
        """(float[b,2,s,8] x, bool[b,1,s,s] seen, float[b,1,s,s] bias) => (float[] y, float[] p) {
        h = Attention(x, x, x, seen)
        y, "", "", p = Attention<qk_matmul_output_mode=3, softmax_precision=11>(h, h, h, bias) }""",
        23,
    )
    feeds = []
    for s in (3, 19):
        seen = np.tril(np.ones((2, 1, s, s), bool))
        seen[1, :, :, :2] = False  # padding on the left
        bias = np.where(seen, noise(2, 1, s, s), -np.inf)
        feeds.append({"x": noise(2, 2, s, 8), "seen": seen, "bias": bias})
    check_by_reference(model, *feeds)


def test_a_nan_is_not_taken_for_a_hidden_row():
    model = model_of(
        """(float[1,1,2,4] q, float[1,1,2,4] k) => (float[] y) {
        y = Attention<is_causal=1>(q, k, k) }""",
        23,
    )
    q = noise(1, 1, 2, 4)
    q[0, 0, 1] = np.nan
    check_by_reference(model, {"q": q, "k": noise(1, 1, 2, 4)})


def test_windows_follow_the_past_or_the_padded_cache():
    model = model_of(
        """(float[b,4,s,8] q, float[b,2,t,8] k, int64[b] n) => (float[] a, float[] c, float[] d) {
        a = Attention<is_causal=1>(q, k, k, "", "", "", n)
        c = Attention<left_window_size=2, right_window_size=1>(q, k, k, "", "", "", n)
        d = Attention<left_window_size=3, right_window_size=2>(q, k, k, "", k, k) }""",
        25,
    )
    sizes = [(1, 6, [6, 2]), (12, 20, [17, 5])]
    check_by_reference(
        model,
        *({"q": noise(2, 4, s, 8), "k": noise(2, 2, t, 8), "n": np.array(n)} for s, t, n in sizes),
    )


def test_contradictions_are_refused():
    for node, words in [
        ("Attention<left_window_size=-2>(x, x, x)", "left_window_size"),
        ("Attention<q_num_heads=3>(x, x, x)", "2 heads"),
        ('Attention(x, x, x, "", x)', "together"),
    ]:
        model = model_of(f"(float[1,2,3,4] x) => (float[] y) {{ y = {node} }}", 25)
        refused(lambda model=model: Artifact(model), words)


def test_linear_attention_with_shared_heads():
    model = model_of(
        """(float[b,s,8] q, float[b,s,12] v, float[b,s,4] g, float[b,4,4,3] past)
            => (float[] y, float[] present) {
        decay, beta = com.microsoft.LinearAttentionGate(g, u, minus, g)
        y, present = com.microsoft.LinearAttention<q_num_heads=2, kv_num_heads=4>(q, q, v, past,
            decay, beta) }""",
        u=noise(4),
        minus=-np.abs(noise(4)),
    )
    feed = {"q": noise(2, 5, 8) / 2, "v": noise(2, 5, 12), "g": noise(2, 5, 4)}
    check(model, {**feed, "past": noise(2, 4, 4, 3)})


def test_dilated_causal_convolution_with_its_channels_last():
    model = model_of(
        """(float[b,s,2,3] x, float[b,4,2,3] past) => (float[] y, float[] present) {
        y, present = com.microsoft.CausalConvWithState<dilation=2, channels_last=1,
            activation="silu">(x, w, u, past) }""",
        w=noise(6, 1, 3),
        u=noise(6),
    )
    check(model, {"x": noise(2, 5, 2, 3), "past": noise(2, 4, 2, 3)})


def test_gated_delta_net_in_each_layout():
    model = model_of(
        """(float[b,s,2,4] q, float[b,s,4,3] v, float[b,s,4] g, float[t,28] packed,
            float[t,4,4] wide, float[t,4] rate, float[b,4,3,4] past)
        => (float[] y, float[] z, float[] present) {
        y = com.microsoft.GatedDeltaNet<gate_activation="softplus", beta_activation="sigmoid",
            qk_l2_norm=1>(q, q, v, "", g, g, "", u, u)
        z, present = com.microsoft.GatedDeltaNet<gate_activation="kda", scale=0.3>(packed,
            "", "", "", wide, rate, past, u, bias) }""",
        u=noise(4),
        bias=noise(16),
    )
    feed = {"q": noise(2, 5, 2, 4) / 1e5, "v": noise(2, 5, 4, 3), "g": noise(2, 5, 4)}
    packed = {"packed": noise(10, 28) / 2, "wide": noise(10, 4, 4), "rate": noise(10, 4)}
    check(model, {**feed, **packed, "past": noise(2, 4, 3, 4)})
