# RUN: %python -m harness %s
"""Reductions, sorts and scatters that are long enough to be divided."""

import numpy as np
from harness import Artifact, check, codes, f32, model_of, noise


def test_long_rows_give_the_same_bits_on_any_number_of_threads():
    model = model_of(
        """(float[n,140001] x) => (float[] s, float[] p, int64[] a, float[] t) {
        s = ReduceSumSquare(x)  p = Softmax(x)  a = ArgMax<axis=1>(x)  t = ReduceMax(x) }"""
    )
    feeds = [{"x": noise(n, 140001)} for n in (1, 5)]
    check(model, *feeds, error=2e-3)  # -O0 sums in order
    artifact = Artifact(model)
    for one, more in zip(*(artifact.run(feeds[0], f"--threads={n}") for n in (1, 3)), strict=True):
        assert np.array_equal(one, more)


def test_long_rows_that_wait_in_their_output():
    model = model_of(
        """(float[n,20000] x) => (float[] y, float[] z) {
        p = Softmax(x)  m = Mul(p, x)  y = Softmax(m)
        c = CumSum(y, one)  q = Softmax(c)  z = Add(q, c) }""",
        one=np.int64(1),
    )
    check(model, {"x": noise(2, 20000)}, error=2e-3)  # -O0 sums in order


def test_along_leading_axes():
    model = model_of(
        "(float[n,m] x) => (float[] s, float[] c) { s = ReduceSum(x, a)  c = CumSum(x, b) }",
        a=[0],
        b=np.int64(0),
    )
    check(model, *({"x": noise(9, m)} for m in (3, 128, 471)))


def top(x, k, largest):
    """Equal keys keep their order, and a NaN is the largest."""
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, kind="stable")[:, :k]
    return [np.take_along_axis(x, order, 1), order]


def test_top_k_with_ties():
    for name, kind, largest in ("float", np.float32, 1), ("double", np.float64, 0):
        model = model_of(
            f"""({name}[2,n] x, int64[1] k) => ({name}[] y, int64[] i, {name}[] z, int64[] j) {{
            y, i = TopK<largest={largest}>(x, k)  z, j = TopK(x, two) }}""",
            two=[2],
        )
        feeds = []
        for n, k in (3, 0), (3, 3), (33, 33), (37, 1), (100, 9), (1025, 1025), (3001, 50):
            x = np.round(noise(2, n) * 4).astype(kind)  # with zeros of both signs
            x[0, n // 2], x[0, -1], x[1, n // 3 :] = -np.nan, np.inf, -np.inf
            feeds.append({"x": x, "k": np.array([k])})
        expected = [top(f["x"], f["k"][0], largest) + top(f["x"], 2, True) for f in feeds]
        check(model, *feeds, expected=expected)


def test_top_k_of_unsigned_keys():
    model = model_of("(uint32[2,90] x) => (uint32[] y, int64[] i) { y, i = TopK(x, k) }", k=[7])
    x = codes(np.uint32, 2, 90)
    check(model, {"x": x}, expected=[top(x, 7, True)])


def test_scatters_keep_the_order_of_repeated_indices():
    model = model_of(
        """(float[n,m] x, int64[k,1] i, int64[k,m] e, float[k,m] u) => (float[] y, float[] z) {
        y = ScatterND(x, i, u)  z = ScatterElements<reduction="add">(x, e, u) }"""
    )
    feeds = [
        {"x": noise(5, m), "u": noise(k, m)}
        | {"i": codes(np.int64, k, 1, limit=5), "e": codes(np.int64, k, m, limit=5)}
        for k, m in ((3, 2), (1500, 135))
    ]
    check(model, *feeds)


def test_suppression_lists_classes_in_order():
    model = model_of(
        "(float[2,n,4] b, float[2,c,n] s) => (int64[] y) { y = NonMaxSuppression(b, s, k, o, t) }",
        k=[6],
        o=f32([0.3]),
        t=f32([1.5]),
    )
    check(model, {"b": noise(2, 60, 4), "s": noise(2, 40, 60)})
