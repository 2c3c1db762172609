# RUN: %python -m harness %s
"""Sharing memory never changes a value, and no rewrite changes what the graph says."""

import numpy as np
from harness import check, f32, model_of, noise


def test_outputs_that_are_inputs_constants_or_each_other():
    model = model_of(
        """(float[n] x) => (float[n] a, float[3] b, float[n] c, float[n] d) {
        a = Identity(x)  b = Identity(k)  c = Exp(x)  d = Identity(c) }""",
        k=noise(3),
    )
    check(model, {"x": noise(9)})


def test_a_view_keeps_its_source_alive():
    model = model_of(
        """(float[n,8] x) => (float[?] y, float[n,8] z) {
        e = MatMul(x, w)  v = Reshape(e, flat)  p = MatMul(e, w)  z = MatMul(p, w)
        y = Softmax(v) }""",
        w=noise(8, 8),
        flat=[-1],
    )
    check(model, {"x": noise(5, 8)})


def test_scatter_leaves_its_input():
    model = model_of(
        """(float[n] x) => (float[n] y) {
        e = Neg(x)  s = ScatterElements(e, at, new)  y = Add(s, e) }""",
        at=[-1, 0],
        new=f32([7, 8]),
    )
    check(model, {"x": noise(6)})


def test_concat_of_one_value_twice():
    model = model_of(
        """(float[n,4] x) => (float[n,12] y, float[n,4] z) {
        m = MatMul(x, w)  c = Concat<axis=1>(m, x, m)  y = Relu(c)  z = Neg(m) }""",
        w=noise(4, 4),
    )
    check(model, {"x": noise(3, 4)})


def test_negative_indices():
    model = model_of(
        """(float[4,5] x, int64[4,2] i) => (float[4,2] y, float[4] z) {
        y = GatherElements<axis=1>(x, i)  z = GatherND(x, i) }"""
    )
    check(model, {"x": noise(4, 5), "i": np.array([[-1, -5], [0, 4], [-4, 2], [3, -3]])})


def test_casts_and_sums_are_not_shortened():
    model = model_of(
        """(float[n] x) => (float[n] y, float[n] z) {
        i = Cast<to=6>(x)  y = Cast<to=1>(i)  up = Add(x, big)  z = Sub(up, big) }""",
        big=f32(3e7),
    )
    check(model, {"x": f32([-0.7, 0.4, 1.9, 5.5])}, error=0)


def test_padding_with_zeros_is_seen_by_a_pool():
    model = model_of(
        """(float[1,1,h,h] x) => (float[1,1,?,?] y) {
        p = Pad(x, pads)  y = MaxPool<kernel_shape=[3,3]>(p) }""",
        pads=[0, 0, 1, 1, 0, 0, 1, 1],
    )
    check(model, {"x": -1 - np.abs(noise(1, 1, 4, 4))})


def test_a_negative_scale_stays_after_its_relu():
    model = model_of(
        "(float[n,2,5] x) => (float[n,3,5] y) { c = Conv(x, w)  r = Relu(c)  y = Mul(r, s) }",
        w=noise(3, 2, 1),
        s=f32([[-2], [1], [-1]]),
    )
    check(model, {"x": noise(2, 2, 5)})


def test_a_variance_far_from_zero():
    model = model_of(
        "(float[n,64] x) => (float[n,64] y) { y = LayerNormalization(x, s) }", s=noise(64)
    )
    x = noise(3, 64) + 1000
    centered = x - x.mean(1, np.float64, keepdims=True)
    wanted = centered / np.sqrt(centered.var(1, keepdims=True) + 1e-5) * noise(64)
    check(model, {"x": x}, expected=[[f32(wanted)]], error=1e-4)


def test_parts_of_an_empty_concatenation():
    model = model_of(
        "(float[2,3,0,n] a, float[2,3,0,31] b) => (float[] y) { y = Concat<axis=3>(b, a, b) }"
    )
    check(model, {"a": noise(2, 3, 0, 4), "b": noise(2, 3, 0, 31)})
