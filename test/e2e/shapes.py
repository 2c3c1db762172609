# RUN: %python -m harness %s
"""Every kind of shape goes through the one pipeline, and one artifact serves all sizes."""

import numpy as np
from harness import Artifact, check, compare, f32, model_of, noise, refused
from machines import Linked

INT64_MAX = 2**63 - 1


def test_symbolic_and_empty_batch():
    model = model_of(
        "(float[n,6] x) => (float[n,5] y) { m = MatMul(x, w)  r = Relu(m)  y = Softmax(r) }",
        w=noise(6, 5),
    )
    check(model, *({"x": noise(n, 6)} for n in (0, 1, 37)))


def test_minus_one_means_any_size():
    model = model_of("(float[2,3] x) => (float[?,3] y) { y = Tanh(x) }")
    x = noise(7, 3)
    check(model, {"x": x}, flags=["--shape=x=-1x3"], expected=[[np.tanh(x)]])
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    check(model, {"x": x}, expected=[[np.tanh(x)]])


def test_placeholder_names_are_not_one_size():
    model = model_of("(float[None] a, float[None] b) => (float[?] y) { y = Concat<axis=0>(a, b) }")
    a, b = noise(2), noise(9)
    check(model, {"a": a, "b": b}, expected=[[np.concatenate([a, b])]])


def test_shape_arithmetic_in_each_type():
    for to in (1, 6, 7):
        model = model_of(
            f"""(float[n,c] x) => (float[?,?] y, int64[2] half) {{
            s = Shape(x)  t = Cast<to={to}>(s)  k = CastLike(factors, t)  m = Mul(t, k)
            two = CastLike(twos, t)  d = Div(m, two)  half = Cast<to=7>(d)
            y = Reshape(x, half) }}""",
            factors=[1, 4],
            twos=[2, 2],
        )
        check(model, {"x": noise(4, 3)}, {"x": noise(10, 1)})


def test_division_of_sizes_truncates():
    model = model_of(
        "(float[n] x) => (int64[1] y) { s = Shape(x)  d = Sub(s, ten)  y = Div(d, three) }",
        ten=[10],
        three=[3],
    )
    check(model, *({"x": noise(n)} for n in (0, 5, 14)))


def test_either_unknown_size_may_be_one():
    model = model_of("(float[a,3] x, float[b,3] z) => (float[?,3] y) { y = Sub(x, z) }")
    sizes = [(1, 5), (5, 1), (5, 5), (0, 1), (1, 0)]
    check(model, *({"x": noise(a, 3), "z": noise(b, 3, seed=1)} for a, b in sizes))


def test_shape_from_an_input():
    model = model_of(
        """(float[n] x, int64[2] s, int64[1] start) => (float[?,?] y, float[?] z) {
        y = Reshape(x, s)  z = Slice(x, start, end) }""",
        end=[INT64_MAX],
    )
    feeds = [([3, -1], -2), ([0, 1], 40), ([-1, 6], -40)]
    check(model, *({"x": noise(12), "s": np.array(s), "start": np.array([k])} for s, k in feeds))


def test_slice_to_either_end():
    model = model_of(
        """(float[n] x) => (float[?] y, float[?] z) {
        y = Slice(x, back, lowest, zero, back)  z = Slice(x, lowest, highest, zero, two) }""",
        back=[-1],
        lowest=[-(2**63)],
        highest=[INT64_MAX],
        zero=[0],
        two=[2],
    )
    check(model, *({"x": noise(n)} for n in (1, 8, 21)))


def test_sizes_from_data():
    model = model_of(
        """(float[n] x, int64[1] k) => (int64[1,?] at, float[?] kept, float top, float[?] best,
            float[?] u) {
        big = Greater(x, zero)  at = NonZero(big)  kept = Compress(x, big)
        top = ReduceSum<keepdims=0>(kept)  best, places = TopK(x, k)  r = Round(x)  a = Abs(r)
        u = Unique(a) }""",
        zero=f32(0),
    )
    check(model, {"x": noise(40), "k": np.array([7])}, {"x": -np.abs(noise(3)), "k": np.array([1])})


def test_detector_tail():
    model = model_of(
        """(float[1,n,4] boxes, float[1,2,n] scores) => (float[1,?,4] y) {
        picks = NonMaxSuppression(boxes, scores, most, overlap, least)
        at = Gather<axis=1>(picks, two)  y = Gather<axis=1>(boxes, at) }""",
        most=[9],
        overlap=f32([0.3]),
        least=f32([0.5]),
        two=2,
    )
    check(
        model,
        *({"boxes": noise(1, n, 4), "scores": noise(1, 2, n) - s} for n, s in [(50, 0), (4, 9)]),
    )


def test_same_padding_follows_the_size():
    model = model_of(
        """(float[1,2,h,w] x) => (float[1,3,?,?] y) {
        y = Conv<auto_pad="SAME_UPPER", strides=[2,3]>(x, k) }""",
        k=noise(3, 2, 3, 4),
    )
    check(model, *({"x": noise(1, 2, h, w)} for h, w in [(1, 1), (8, 9), (7, 11)]))


def test_a_question_mark_frees_an_axis_from_its_name():
    model = model_of(
        "(float[batch,n] a, float[batch,n] b) => (float[?,?] y) { y = Concat<axis=1>(a, b) }"
    )
    a, b = noise(2, 3), noise(2, 5)
    for flags in ["--shape=b=batch,?"], ["--shape=a=batch,3", "--shape=b=batch,?"]:
        compare("y", Artifact(model, *flags).run({"a": a, "b": b})[0], np.hstack([a, b]), 0)
    alone = Artifact(model, "--shape=a=?,?", "--shape=b=?,?", "--dim=n=3")
    compare("y", alone.run({"a": a, "b": b})[0], np.hstack([a, b]), 0)
    refused(lambda: alone.run({"a": b, "b": b}), "'a'", "3")


def test_inner_size_of_zero():
    model = model_of("(float[3,k] a, float[k,20] b) => (float[3,20] y) { y = MatMul(a, b) }")
    check(model, {"a": noise(3, 0), "b": noise(0, 20)}, expected=[[np.zeros((3, 20), np.float32)]])


def test_positions_past_32_bits():
    model = model_of(
        """(int64[1] n, int64[1] at) => (int64[?] y) {
        zero = Constant<value_int=0>()  one = Constant<value_int=1>()  count = Squeeze(n)
        all = Range(zero, count, one)  end = Add(at, three)  y = Slice(all, at, end) }""",
        three=[3],
    )
    far = 2**32 + 5
    check(
        model, {"n": np.array([2**33]), "at": np.array([far])}, expected=[[np.arange(far, far + 3)]]
    )


def test_wide_integers_stay_exact():
    model = model_of(
        "(int64[2] x) => (int64[2] y, int64[2] z) { y = Div(x, d)  z = Div(c, d) }",
        c=[2**60 + 3, -9],
        d=[1, 4],
    )
    wanted = np.array([2**60 + 3, -2])
    check(model, {"x": np.array([2**60 + 3, -9])}, expected=[[wanted, wanted]])


def test_failed_checks_name_the_node_and_the_values():
    model = model_of("(float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }")
    refused(
        lambda: Artifact(model).run({"x": noise(4), "i": np.array([1, 17])}), "Gather", "17", "4"
    )
    model = model_of("(float[n] x) => (float[?,5] y) { y = Reshape(x, s) }", s=[-1, 5])
    refused(lambda: Artifact(model).run({"x": noise(7)}), "Reshape", "7")
    model = model_of("(int64[2] s) => (float[?,?] y) { y = ConstantOfShape(s) }")
    refused(lambda: Artifact(model).run({"s": np.array([2**40, 2**40])}), "overflow")


def test_tiling_of_an_empty_axis_reads_nothing():
    model = model_of(
        "(float[n,0] x) => (float[n,?] y) { t = Tile(x, times)  y = Softplus(t) }", times=[1, 2]
    )
    check(model, {"x": noise(5, 0)}, machine=Linked)
