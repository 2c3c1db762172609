# RUN: %python -m harness %s
"""A running softmax, over keys in blocks and in pieces, gives what the whole rows give."""

import numpy as np
from harness import PROCESSOR, Artifact, compare, model_of, noise, peer

CPUS = {"x86_64": ["native", "x86-64-v3"]}.get(PROCESSOR, ["native"])


def check_on_each_cpu(model, *feeds, expected=None):
    expected = expected or [peer(model).run(None, feed) for feed in feeds]
    for cpu in CPUS:
        artifact = Artifact(model, f"--cpu={cpu}", "--poison-memory", "--verify-each")
        for feed, results in zip(feeds, expected, strict=True):
            for got, wanted in zip(artifact.run(feed, "--threads=3"), results, strict=True):
                compare(f"a result for {cpu}", got, wanted, 2e-5)
    return artifact


def step(count, *ends):
    batch, past = len(ends), max(ends) - count
    return {
        "q": noise(batch, count, 6 * 32) * 2,
        "k": noise(batch, count, 64),
        "past": noise(batch, 2, past, 32),
        "last": np.int32(ends) - 1,
        "total": np.array(max(ends), np.int32),
    }


def grouped(options, rest=""):
    return model_of(
        f"""(float[b,s,192] q, float[b,s,64] k, float[b,2,p,32] past, int32[b] last, int32 total)
        => (float[] y) {{ y, keys, values = com.microsoft.GroupQueryAttention<num_heads=6,
            kv_num_heads=2, {options}>(q, k, k, past, past, last, total {rest}) }}""",
        sink=noise(6) * 4,
    )


def test_shared_heads_with_long_and_short_rows_in_a_batch():
    model, long = grouped("softcap=9.0"), step(1, 700, 9)
    artifact = check_on_each_cpu(model, long, step(3, 200), step(150, 150, 150), step(20, 333))
    assert np.array_equal(*(artifact.run(long, f"--threads={n}")[0] for n in (1, 4)))


def test_what_a_window_hides_is_never_read():
    model = grouped("local_window_size=70", ', "", "", "", "", sink')
    feeds = [step(1, 500), step(60, 400)]
    expected = [peer(model).run(None, feed) for feed in feeds]
    for feed in feeds:
        feed["past"][:, :, :270] = np.nan
    check_on_each_cpu(model, *feeds, expected=expected)


def test_spelled_out_with_heads_of_odd_sizes():
    model = model_of(
        """(float[2,s,20] q, float[2,20,t] k, float[2,t,7] v, float[t] m, float[s,t] bias)
        => (float[] y, float[] z) {
        a = MatMul(q, k)  b = Add(a, m)  w = Softmax(b)  y = MatMul(w, v)
        n = Neg(q)  c = MatMul(n, k)  d = Add(c, bias)  u = Softmax(d)  bad = IsNaN(u)
        x = Where(bad, zero, u)  z = MatMul(x, v) }""",
        zero=np.float32(0),
    )
    feeds = []
    for s, t in [(2, 300), (67, 131), (9, 1)]:
        bias, rising = noise(s, t), np.linspace(-100, 0, t, dtype=np.float32)
        bias[1] = rising[: t // 2] = -np.inf
        feeds.append(
            {
                "q": noise(2, s, 20),
                "k": noise(2, 20, t),
                "v": noise(2, t, 7),
                "m": rising,
                "bias": bias,
            }
        )
    check_on_each_cpu(model, *feeds)


def test_panels_of_each_width():
    for queries in 24, 192, 197, 283:
        model = model_of(
            f"""(float[2,{queries},16] q, float[2,16,t] k, float[2,t,24] v) => (float[] y) {{
            a = MatMul(q, k)  w = Softmax(a)  y = MatMul(w, v) }}"""
        )
        feed = {"q": noise(2, queries, 16), "k": noise(2, 16, 101), "v": noise(2, 101, 24)}
        check_on_each_cpu(model, feed)
        rounded = Artifact(model, "--precision=int16", "--poison-memory")
        compare(f"{queries} in int16", *rounded.run(feed), *peer(model).run(None, feed), 5e-3)
