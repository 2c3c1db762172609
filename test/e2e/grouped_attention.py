# RUN: %python -m harness %s
"""GroupQueryAttention gives what ONNX Runtime gives."""

import numpy as np
from harness import Artifact, check, codes, f32, model_of, noise, peer, refused

INPUTS = """float[b,s,64] q, float[b,n,32] k, float[b,n,32] v, {cache}[b,2,p,16] past,
    int32[b] last, int32 total"""
OUTPUTS = "float[] y, {cache}[] keys, {cache}[] values"
TABLES = {"cos": np.cos(noise(40, 8)), "sin": np.sin(noise(40, 8))}


def attention(options, rest="", more="", before="", first="q, k, v", cache="float", **constants):
    """`rest` has the node's inputs after the total, and `more` declares those that are fed."""
    scores = "qk_output" in options
    return model_of(
        f"""({INPUTS.format(cache=cache)} {more})
        => ({OUTPUTS.format(cache=cache)} {", float[] qk" * scores}) {{ {before}
        y, keys, values {", qk" * scores} = com.microsoft.GroupQueryAttention<num_heads=4,
            kv_num_heads=2, {options}>({first}, past, past, last, total {rest}) }}""",
        **constants,
    )


def step(count, room, *ends, **others):
    """`count` tokens, after which the rows of the batch have `ends` of them."""
    b = len(ends)
    return {
        "q": noise(b, count, 64),
        "k": noise(b, count, 32),
        "v": noise(b, count, 32, seed=1),
        "past": noise(b, 2, room, 16),
        "last": np.int32(ends) - 1,
        "total": np.array(max(ends), np.int32),
        **others,
    }


STEPS = [step(6, 0, 6, 6), step(1, 6, 7, 3), step(3, 4, 7), step(1, 12, 5, 9)]


def test_options():
    check(attention("scale=0.2, smooth_softmax=1, causal=0"), *STEPS)
    check(attention("do_rotary=1, softcap=2.0, qk_output=2", ", cos, sin", **TABLES), *STEPS)
    packed = {"before": "all = Concat<axis=2>(q, k, v)", "first": 'all, "", ""'}
    options = "do_rotary=1, rotary_interleaved=1, local_window_size=3, qk_output=1"
    check(attention(options, ', cos, sin, "", "", sink', **packed, **TABLES, sink=noise(4)), *STEPS)


def test_given_positions():
    model = attention("do_rotary=1", ", cos, sin, at", ", int64[b,s] at", **TABLES)
    feeds = [
        step(3, 0, 3, 3, at=np.array([[4, 9, 2], [1, 1, 7]])),
        step(1, 6, 7, 3, at=np.array([[11], [5]])),
        step(3, 4, 7, at=np.array([[4, 9, 2]])),
    ]
    check(model, *feeds)


def test_spare_rows_are_never_read():
    model = attention("causal=1", ', "", "", "", bias', ", float[1,4,s,t] bias")
    feed = step(1, 12, 5, 9, bias=noise(1, 4, 1, 9))
    expected = peer(model).run(None, feed)
    feed["past"][0, :, 4:] = feed["past"][1, :, 8:] = np.nan
    check(model, feed, expected=[expected])


def test_keys_that_another_layer_cached():
    empty = {"k": noise(1, 0, 32), "v": noise(1, 0, 32)}
    model = attention("do_rotary=1", ", cos, sin", **TABLES)
    check(model, step(1, 7, 7, **empty), step(4, 4, 4, **empty), step(2, 7, 7, **empty))


def test_sliding_cache():
    options = "do_rotary=1, local_window_size=4, sliding_window_cache=1"
    model = attention(options, ', cos, sin, "", bias', ", float[b,1,s,t] bias", **TABLES)
    feeds = [step(1, 4, 10, 3), step(1, 6, 7, 9), step(9, 6, 9), step(8, 5, 21), step(2, 6, 6)]
    for feed in feeds:
        feed["bias"] = noise(len(feed["q"]), 1, feed["q"].shape[1], int(feed["total"]))
    # The rows of the cache that are not in use are unspecified.
    expected = [peer(model).run(None, feed) for feed in feeds]
    for feed, (_, *caches) in zip(feeds, expected, strict=True):
        room = feed["past"].shape[2]
        for row, end in enumerate(feed["last"] + 1):
            used = end - (room - 3) * -(-max(end - room, 0) // (room - 3))
            for cache in caches:
                cache[row, :, used:] = 0
    check(model, *feeds, expected=expected)


def test_padded_chunks():
    model = attention("do_rotary=1", ", cos, sin" + ', ""' * 7 + ", n", ", int32[b] n", **TABLES)
    feed = step(4, 12, 7, 4, 5, n=np.int32([2, 4, 0]), total=np.array(12, np.int32))
    wanted = peer(model).run(None, feed)
    got = Artifact(model).run(feed)
    for row, (count, end) in enumerate(zip(feed["n"], feed["last"] + 1, strict=True)):
        assert np.allclose(got[0][row, :count], wanted[0][row, :count], atol=1e-5)
        assert np.allclose(got[1][row, :, :end], wanted[1][row, :, :end], atol=1e-5)


def test_norms_come_before_the_rotation():
    """ONNX Runtime has them only on a GPU, so it gets them spelled out."""
    constants = {"qw": noise(16), "kw": noise(16, seed=1), **TABLES}
    before = "".join(
        f"""{x}4 = Reshape({x}, heads)
        {x}n = SimplifiedLayerNormalization<epsilon={epsilon}>({x}4, {x}w)
        {x}3 = Reshape({x}n, flat) """
        for x, epsilon in [("q", 0.5), ("k", 0.25)]
    )
    shapes = {"heads": [0, 0, -1, 16], "flat": [0, 0, -1]}
    spelled = attention("do_rotary=1", ", cos, sin", "", before, "q3, k3, v", **constants, **shapes)
    options = "do_rotary=1, qk_norm_epsilon=0.5, k_norm_epsilon=0.25"
    model = attention(options, ", cos, sin" + ', ""' * 5 + ", qw, kw", **constants)
    check(model, *STEPS[:2], expected=[peer(spelled).run(None, feed) for feed in STEPS[:2]])


def test_quantized_cache():
    for kind, scale in [
        ("PER_TENSOR", f32([0.02])),
        ("PER_CHANNEL", 0.03 + noise(1, 2, 1, 16) / 200),
    ]:
        options = f'k_quant_type="{kind}", v_quant_type="{kind}", kv_cache_bit_width=8'
        model = attention(options, ', ""' * 5 + ", scale, scale", cache="int8", scale=scale)
        feeds = [{**feed, "past": codes(np.int8, *feed["past"].shape)} for feed in STEPS[:2]]
        check(model, *feeds, error=1e-4)


def test_lengths_that_the_cache_lacks_are_refused():
    artifact = Artifact(attention("causal=1"))
    refused(lambda: artifact.run(step(1, 4, 9)), "seqlens_k", "4")
    refused(lambda: artifact.run(step(1, 8, 6, total=np.array(5, np.int32))), "seqlens_k", "5")
