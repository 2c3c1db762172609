# RUN: %python -m harness %s
"""If, Loop and the recurrent layers."""

import json

import numpy as np
from harness import Artifact, cairn, check, f32, model_of, noise


def test_arms_of_different_sizes_that_read_outer_values():
    model = model_of(
        """(bool c, float[n] x) => (float[?] y) {
        j = If(c) <then_branch = t () => (float[?] a) { a = Concat<axis=0>(x, k) },
                   else_branch = e () => (float[?] b) { b = Neg(k) }>
        y = Relu(j) }""",
        k=noise(3),
    )
    check(model, *({"c": np.array(c), "x": noise(5)} for c in (True, False)))


def test_a_loop_that_grows_swaps_and_stacks():
    model = model_of(
        """(int64 trips, float[2] x) => (float[?] all, float[2] p, float[2] q, float[?,2] seen) {
        z = Neg(x)
        all, p, q, seen = Loop(trips, go, x, x, z) <body = g (int64 i, bool c, float[?] list,
            float[2] a, float[2] b)
            => (bool more, float[?] longer, float[2] a2, float[2] b2, float[2] old) {
          more = Identity(c)  longer = Concat<axis=0>(list, a)
          a2 = Identity(b)  b2 = Add(a, b)  old = Identity(a) }> }""",
        go=np.True_,
    )
    check(model, *({"trips": np.array(n), "x": noise(2)} for n in (0, 1, 9)))


def test_a_long_loop_is_planned_once():
    model = model_of(
        """(int64 trips, float[4] x) => (float[4] y) {
        y = Loop(trips, go, x) <body = g (int64 i, bool c, float[4] a) => (bool more, float[4] b) {
          more = Identity(c)  m = MatMul(a, eye)  b = Add(m, one) }> }""",
        go=np.True_,
        one=f32(1),
        eye=f32(np.eye(4)),
    )
    artifact = Artifact(model, "--no-alloc")
    (y,) = artifact.run({"trips": np.array(10**6), "x": f32([0, 1, 2, 3])})
    assert list(y) == [10**6 + k for k in range(4)]
    assert json.loads(cairn("inspect", artifact.path, "--json"))["memory"]["arena_bytes"] < 4096


def test_recurrent_layers():
    for kind, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]:
        model = model_of(
            f"""(float[t,n,5] x, int32[n] lengths)
                => (float[t,2,n,24] y, float[2,n,24] h, float[t,2,n,24] z) {{
            y, h = {kind}<hidden_size=24, direction="bidirectional">(x, w, r, b, lengths)
            z = {kind}<hidden_size=24, direction="bidirectional">(x, w, r, b) }}""",
            w=noise(2, 24 * gates, 5) / 3,
            r=noise(2, 24 * gates, 24) / 5,
            b=noise(2, 48 * gates),
        )
        check(
            model,
            {"x": noise(7, 3, 5), "lengths": np.int32([7, 2, 5])},
            {"x": noise(1, 1, 5), "lengths": np.int32([1])},
        )


def test_a_dummy_for_the_arm_that_does_not_run():
    model = model_of(
        """(bool cached, float[n] cache, float[n] x) => (float[?] y) {
        y = If(cached) <then_branch = t () => (float[?] a) { a = Neg(cache) },
                        else_branch = e () => (float[?] b) { b = Abs(x) }> }"""
    )
    check(model, {"cached": np.array(False), "cache": noise(0), "x": noise(5)})
