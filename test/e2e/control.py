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


def test_a_sequence_that_grows_in_branches_and_inner_loops():
    model = model_of(
        """(int64 trips, float[n] x) => (float[?] y, float[?] lasts) {
        start = SequenceConstruct(x)
        all, lasts = Loop(trips, go, start) <body = g (int64 i, bool c, seq(float[]) a)
            => (bool more, seq(float[]) d, float sum) {
          more = Identity(c)  last = SequenceAt(a, end)  next = Sin(last)
          rest = Mod(i, three)  is_due = Cast<to=9>(rest)
          b = If(is_due) <then_branch = t () => (seq(float[]) p) { p = SequenceInsert(a, next) },
                          else_branch = e () => (seq(float[]) q) { q = Identity(a) }>
          m = Loop(rest, go, b) <body = h (int64 j, bool c2, seq(float[]) u)
              => (bool again, seq(float[]) v) {
            again = Identity(c2)  old = SequenceAt(a, end)  two = Concat<axis=0>(old, x)
            cut = Slice(two, from, to)  v = SequenceInsert(u, cut) }>
          d = SequenceInsert(m, last)  new = SequenceAt(d, before)
          sum = ReduceSum<keepdims=0>(new) }>
        y = ConcatFromSequence<axis=0>(all) }""",
        go=np.True_,
        three=np.int64(3),
        end=np.int64(-1),
        before=np.int64(-2),
        to=[40],
        **{"from": [1]},
    )
    check(model, {"trips": np.array(60), "x": noise(33)}, {"trips": np.array(1), "x": noise(2)})


def test_a_tensor_that_grows_while_its_old_values_are_in_use():
    model = model_of(
        """(int64 trips, float[1,1,3] x) => (float[1,?,3] y, float[1,?,3] z, float[1,?,3] w) {
        y, z, w = Loop(trips, go, x, x, x) <body = g (int64 i, bool c, float[1,?,3] a,
            float[1,?,3] p, float[1,?,3] q)
            => (bool more, float[1,?,3] b, float[1,?,3] old, float[1,?,3] other) {
          more = Identity(c)  n = Neg(a)  other = Concat<axis=1>(a, x)  b = Concat<axis=1>(a, a, n)
          old = Identity(a) }> }""",
        go=np.True_,
    )
    check(model, {"trips": np.array(7), "x": noise(1, 1, 3)})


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
