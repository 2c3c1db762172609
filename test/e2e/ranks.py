# RUN: %python -m harness %s
"""Ranks that depend on a size or on data: each case is right, or else an error that says why."""

from functools import partial

import numpy as np
from harness import Artifact, cairn, check, compare, f32, model_of, noise, peer, refused
from onnx import parser


def agrees(model, *feeds):
    """At the default level alone, since cases are the importer's work."""
    artifact = Artifact(model, "--poison-memory", "--verify-each")
    for k, feed in enumerate(feeds):
        for got, wanted in zip(artifact.run(feed), peer(model).run(None, feed), strict=True):
            compare(f"feed {k}", got, wanted, 1e-4)
    return artifact


def graph_of(artifact, *flags):
    return cairn("compile", artifact.folder / "model.onnx", "--emit=graph", "-o", "-", *flags)


def squeeze_axis(out, x, axis):
    """What PyTorch writes for x.squeeze(axis)."""
    return f"""{out}_axis = Constant<value_ints=[{axis}]>()  {out}_one = Constant<value_ints=[1]>()
        {out}_shape = Shape({x})  {out}_size = Gather({out}_shape, {out}_axis)
        {out}_is = Equal({out}_size, {out}_one)
        {out} = If({out}_is) <
            then_branch = t () => (float[] {out}_a) {{ {out}_a = Squeeze({x}, {out}_axis) }},
            else_branch = e () => (float[] {out}_b) {{ {out}_b = Identity({x}) }}>"""


def batches(*shape):
    return [{"x": noise(n, *shape)} for n in (1, 3)]


def test_a_detector_that_keeps_one_box():
    model = model_of(
        """(float[n] score, float[n,4] box) => (float[?,4] y, float[?] best) {
        keep = Greater(score, half)  at = NonZero(keep)  index = Squeeze(at)
        twice = Add(box, box)  picked = Gather(twice, index)  y = Reshape(picked, rows)
        scores = Gather(score, index)  best = Reshape(scores, flat) }""",
        half=f32(0.5),
        rows=[-1, 4],
        flat=[-1],
    )
    scores = [1, 0, 1], [0, 0, 0], [0, 1, 0]
    check(model, *({"score": f32(score), "box": noise(3, 4)} for score in scores))


def test_sizes_keep_their_names_and_other_nodes_stay_outside():
    model = model_of(
        """(float[n,8,1,1] x) => (float[n,8] y) {
        s = Squeeze(x)  bias = Tanh(x)  flat = Flatten(bias)  m = MatMul(s, w)  a = Add(m, flat)
        y = Erf(a) }""",
        w=noise(8, 8),
    )
    graph = graph_of(agrees(model, *batches(8, 1, 1)))
    assert graph.count("tanh") == graph.count("erf") == 1, graph
    assert "%a = if" in graph and "index, tensor" not in graph, graph


def test_a_classifier_that_squeezes_its_batch_away():
    model = model_of(
        """(float[n,8,2,2] x) => (float[n,5] y) {
        p = GlobalAveragePool(x)  s = Squeeze(p)  y = Gemm<transB=1>(s, w, bias) }""",
        w=noise(5, 8),
        bias=noise(5),
    )
    agrees(model, *batches(8, 2, 2))


def test_every_axis_may_be_one():
    model = model_of(
        """(float[a,b,c] x) => (int64[?] shape, float[?] y) {
        s = Squeeze(x)  shape = Shape(s)  y = Reshape(s, flat) }""",
        flat=[-1],
    )
    agrees(model, *({"x": noise(*(1 + np.array(at) * [1, 2, 3]))} for at in np.ndindex(2, 2, 2)))


def test_a_shape_that_is_read_in_each_case():
    model = model_of(
        f"""(float[n,4] x) => (float[?,?] y) {{
        {squeeze_axis("s", "x", 0)}
        shape = Shape(s)  rank = Size(shape)  last = Sub(rank, one)
        ones = ConstantOfShape<value = float[1] {{1}}>(shape)
        sums = CumSum(ones, last)  y = Reshape(sums, rows) }}""",
        one=np.int64(1),
        rows=[-1, 4],
    )
    agrees(model, *batches(4))


def test_many_forks_that_are_open_in_the_order_of_the_file():
    count = range(10)
    model = model_of(
        f"""({", ".join(f"float[n{k},2] x{k}" for k in count)}) => (float[?,2] y) {{
        {" ".join(f"s{k} = Squeeze(x{k})" for k in count)}
        {" ".join(f"r{k} = Reshape(s{k}, rows)" for k in count)}
        y = Concat<axis=0>({", ".join(f"r{k}" for k in count)}) }}""",
        rows=[-1, 2],
    )
    agrees(model, *({f"x{k}": noise(1 + k % step, 2) for k in count} for step in (1, 3)))


def test_two_forks_that_meet():
    model = model_of(
        f"""(float[n,3] p, float[m,3] q) => (float[?,3] y) {{
        a = Squeeze(p)  {squeeze_axis("b", "q", 0)}  c = Sub(a, b)  y = Reshape(c, rows) }}""",
        rows=[-1, 3],
    )
    sizes = (1, 1), (1, 2), (2, 1), (2, 2)
    agrees(model, *({"p": noise(n, 3), "q": noise(m, 3, seed=1)} for n, m in sizes))


def test_ranks_that_leave_a_branch_and_a_function():
    model = parser.parse_model(
        """<ir_version: 10, opset_import: ["": 18, "own": 1]>
        test (bool c, float[n] x) => (float[?] y) {
          r = If(c) <then_branch = t () => (float[] a) { a = own.positives(x) },
                     else_branch = e () => (float[] b) { b = Squeeze(x) }>
          flat = Constant<value_ints=[-1]>()  y = Reshape(r, flat) }
        <domain: "own", opset_import: ["": 18]> positives (x) => (y) {
          zero = Constant<value_float=0.0>()  keep = Greater(x, zero)  kept = Compress(x, keep)
          y = Squeeze(kept) }"""
    )
    lists = [2], [1, -1, 3], [-1, 5]
    agrees(model, *({"c": np.array(c), "x": f32(x)} for c in (True, False) for x in lists))


def test_ranks_that_leave_a_loop():
    model = model_of(
        """(int64 trips, float[t,n,2] x) => (float[?,2] y) {
        rows = Loop(trips, go) <body = g (int64 i, bool c) => (bool more, float[] row) {
          more = Identity(c)  step = Gather(x, i)  s = Squeeze(step)  row = Neg(s) }>
        y = Reshape(rows, pairs) }""",
        pairs=[-1, 2],
        go=np.True_,
    )
    agrees(model, *({"trips": np.array(3), "x": noise(3, n, 2)} for n in (1, 4)))


def test_a_carried_value_keeps_its_rank():
    model = model_of(
        f"""(int64 trips, float[1,2] x) => (float[?,2] y) {{
        y = Loop(trips, go, x) <body = g (int64 i, bool c, float[?,2] a)
          => (bool more, float[] b) {{ more = Identity(c)  longer = Concat<axis=0>(a, a)
          {squeeze_axis("b", "longer", 0)} }}> }}""",
        go=np.True_,
    )
    agrees(model, {"trips": np.array(2), "x": noise(1, 2)})


def test_a_case_that_is_ill_shaped_fails_only_if_it_runs():
    model = model_of(
        f"""(float[n,3] x) => (float[?,3] y) {{
        {squeeze_axis("s", "x", 0)}  r = Relu(s)  y = Concat<axis=0>(r, x) }}"""
    )
    artifact = agrees(model, {"x": noise(2, 3)})
    refused(partial(artifact.run, {"x": noise(1, 3)}), "then_branch is to run", "Concat node 'y'")


def test_an_output_has_one_rank():
    model = model_of("(float[n,3] x) => (float[?] y) { s = Squeeze(x)  y = Neg(s) }")
    artifact = Artifact(model)
    compare("y", artifact.run({"x": noise(2, 3)})[0], -noise(2, 3), 0)
    refused(partial(artifact.run, {"x": noise(1, 3)}), "axis 0 has size 1", "'y' rank 1", "--shape")

    for declared, good, bad in ("?", 1, 2), ("?,?", 2, 1):
        model = model_of(
            f"(float[n,3] x) => (float[{declared}] y) {{ {squeeze_axis('y', 'x', 0)} }}"
        )
        artifact = agrees(model, {"x": noise(good, 3)})
        refused(partial(artifact.run, {"x": noise(bad, 3)}), "is to run", "compiled for rank")


def test_all_outputs_leaves_out_what_has_no_one_rank():
    model = model_of(
        """(float[n,4] x) => (float[n,4] y) {
        s = Squeeze(x)  sum = ReduceSum<keepdims=0>(s)  y = Reshape(s, rows) }""",
        rows=[-1, 4],
    )
    assert 'outputs = ["y", "sum"]' in graph_of(Artifact(model), "--all-outputs")


def test_past_the_limit_on_cases():
    model = model_of(
        "(float[a,b,c,d,e,f,g,h] x) => (float y) { s = Squeeze(x)  y = ReduceSum<keepdims=0>(s) }"
    )
    artifact = agrees(model, {"x": noise(*[2] * 8)}, {"x": noise(*[1] * 8)})
    refused(partial(artifact.run, {"x": noise(2, *[1] * 7)}), "more than 64 cases", "--shape")


def test_axes_of_unknown_length():
    model = model_of(
        """(float[2,3,4] x, int64[k] axes) => (float[?,?,?] y, float[?] z) {
        y = ReduceSum(x, axes)  m = ReduceMax<keepdims=0>(x, axes)  z = Reshape(m, flat) }""",
        flat=[-1],
    )
    feeds = [{"x": noise(2, 3, 4), "axes": np.int64(a)} for a in ([], [1], [-1, 0], [0, 1, 2])]
    artifact = agrees(model, *feeds)
    refused(partial(artifact.run, {**feeds[0], "axes": np.arange(4)}), "axes is 4", "at most 3")


def test_other_lists_of_unknown_length():
    model = model_of(
        """(float[4,5] x, int64[?] starts, int64[?] ends, int64[?] pads, int64[2,?] at)
            => (float[?,?] y, float[?] z) {
        s = Slice(x, starts, ends)  y = Pad(s, pads)
        g = GatherND(x, at)  z = Reshape(g, flat) }""",
        flat=[-1],
    )
    lists = ([1], [3], [1, 0, 0, 2], [[3], [0]]), ([0, 2], [2, 9], [0, 1, 1, 0], [[1, 2], [3, 4]])
    names = "starts", "ends", "pads", "at"
    agrees(
        model,
        *({"x": noise(4, 5), **dict(zip(names, map(np.array, a), strict=True))} for a in lists),
    )


def test_a_shape_of_unknown_length():
    text = "(float[6] x, int64[k] shape) => (float[{}] y) {{ y = Reshape(x, shape) }}"
    refused(lambda: Artifact(model_of(text.format(""))), "rank of 'y'", "its shape", "--shape")
    artifact = agrees(model_of(text.format("?,?")), {"x": noise(6), "shape": np.array([3, -1])})
    refused(partial(artifact.run, {"x": noise(6), "shape": np.array([6])}), "'y' rank 1")


def test_repeat_interleave():
    model = model_of(
        """(int64[n] repeats, float[n,2] x) => (float[?,2] y) {
        n = Shape(repeats)  ones = ConstantOfShape<value = int64[1] {1}>(n)  trips = Squeeze(n)
        counts = SplitToSequence(repeats, ones)  rows = SplitToSequence(x, ones)
        none = SequenceEmpty()
        all = Loop(trips, go, none) <body = g (int64 i, bool c, seq(float[]) before)
            => (bool more, seq(float[]) after) {
          more = Identity(c)  count = SequenceAt(counts, i)  row = SequenceAt(rows, i)
          to = Concat<axis=0>(count, two)  e = Expand(row, to)  after = SequenceInsert(before, e) }>
        y = ConcatFromSequence<axis=0>(all) }""",
        go=np.True_,
        two=[2],
    )
    artifact = agrees(model, {"repeats": np.array([2, 0, 3]), "x": noise(3, 2)})
    assert " if " not in graph_of(artifact)


def test_a_shape_that_a_mask_selects():
    model = model_of(
        """(float[a,b,c] x) => (float[] y, float[] z) {
        shape = Shape(x)  kept = Compress(shape, mask)  to = Concat<axis=0>(kept, rest)
        y = Reshape(x, to)  at = NonZero(mask)  axes = Reshape(at, rest)
        z = ReduceSum<keepdims=0>(x, axes) }""",
        mask=np.array([True, False, True]),
        rest=[-1],
    )
    agrees(model, {"x": noise(2, 3, 4)})


def test_a_shape_that_a_loop_builds():
    model = model_of(
        """(float[n] x, int64[1] first) => (float[] y) {
        shape = Loop(trips, go, first) <body = g (int64 i, bool c, int64[?] a)
            => (bool more, int64[?] b) { more = Identity(c)  b = Concat<axis=0>(a, two) }>
        y = Reshape(x, shape) }""",
        trips=np.int64(2),
        go=np.True_,
        two=[2],
    )
    agrees(model, {"x": noise(12), "first": np.array([-1])})
