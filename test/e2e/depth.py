# RUN: %python -m harness %s
"""In a chain of layers, no size and no position grows with the depth."""

import re
from functools import partial

import numpy as np
from harness import Artifact, cairn, check, compare, model_of, noise, peer, refused
from machines import Portable

AXES = {"zero": [0], "one": [1], "two": [2], "end": [2**62]}
CROPPED = "c$ = Conv(IN, w)  s$ = Slice(IN, two, end, two)  OUT = Add(c$, s$)"
HALVES_SWAPPED = """a$ = Slice(IN, k, end, two)  b$ = Slice(IN, zero, k, two)
    OUT = Concat<axis=2>(a$, b$)"""
PADDED_TO_SEVENS = """n$ = Shape<start=2>(IN)  m$ = Mod(n$, seven)  d$ = Sub(seven, m$)
    r$ = Mod(d$, seven)  p$ = Concat<axis=0>(zeros, r$)  q$ = Pad(IN, p$)
    OUT = Slice(q$, two, end, two)"""
SEVENS = {"seven": [7], "zeros": [0] * 5}


def layers(layer, depth, first="v0"):
    names = [first] + [f"v{k + 1}" for k in range(depth)]
    return " ".join(
        layer.replace("$", str(k)).replace("IN", names[k]).replace("OUT", names[k + 1])
        for k in range(depth)
    )


def chain(layer, depth, **constants):
    signature = f"(float[n,2,t] v0) => (float[?,?,?] v{depth})"
    return model_of(f"{signature} {{ {layers(layer, depth)} }}", **AXES, **constants)


def longest_expression(model):
    """In the IR of the loops, where all positions have been composed."""
    artifact = Artifact(model, "--emit=loop")
    return max(map(len, re.findall(r"\[[^][]*\]", artifact.path.read_text())))


def check_chain(layer, depth, lengths, **constants):
    model = chain(layer, depth, **constants)
    artifact = Artifact(model, "--poison-memory", "--verify-each")
    for length in lengths:
        feed = {"v0": noise(2, 2, length)}
        (wanted,) = peer(model).run(None, feed)
        compare(f"at {length}", *artifact.run(feed), wanted, 1e-5 * np.abs(wanted).max(initial=0))
    deep, deeper = (longest_expression(chain(layer, count, **constants)) for count in (45, 90))
    assert deeper < 1.3 * deep, (deep, deeper)
    return artifact


def test_a_checked_size_needs_no_clamp():
    artifact = check_chain(CROPPED, 4, (9, 30), w=noise(2, 2, 3))
    assert "t - 8" in cairn("inspect", artifact.path)
    refused(lambda: artifact.run({"v0": noise(1, 2, 4)}), "Conv node 'c2'", "does not fit")


def test_long_sizes_get_names():
    check_chain(HALVES_SWAPPED, 8, (0, 2, 11), k=[3])
    check_chain(PADDED_TO_SEVENS, 12, (1, 30), **SEVENS)


def test_named_sizes_are_planned_before_the_call():
    model = chain(HALVES_SWAPPED, 8, k=[3])
    for bounds in [], ["--dim=n=1..2", "--dim=t=1..20"]:
        artifact = Artifact(model, "--no-alloc", "--poison-memory", *bounds)
        x = noise(2, 2, 20)
        compare("y", *artifact.run({"v0": x}), np.roll(x, -24, 2), 0)


def test_a_loop_stacks_results_of_a_named_size():
    model = model_of(
        f"""(float[n,2,t] x) => (float[?,?,?,?] y) {{
        y = Loop<body = b(int64 i, bool go) => (bool on, float[?,?,?] v4) {{
            on = Identity(go)  {layers(HALVES_SWAPPED, 4, "x")} }}>(trips, true) }}""",
        trips=np.int64(2),
        true=True,
        k=[3],
        **AXES,
    )
    check(model, {"x": noise(1, 2, 7)})


def test_what_a_branch_checks_holds_only_there():
    model = model_of(
        """(float[n,2,t] x, bool c) => (float[?,?,?] y, float[?,?,?] z) {
        y = If<then_branch = a() => (float[?,?,?] p) { p = Conv(x, w) },
               else_branch = b() => (float[?,?,?] q) { q = Neg(x) }>(c)
        z = Slice(x, two, end, two) }""",
        w=noise(2, 2, 5),
        **AXES,
    )
    check(model, {"x": noise(1, 2, 1), "c": np.array(False)})


def test_views_stop_composing():
    ring = [0, 0, 1, 0, 0, 1]
    check_chain('OUT = Pad<mode="reflect">(IN, ring)', 9, (2, 7), ring=ring)
    check_chain('p$ = Pad<mode="reflect">(IN, ring)  OUT = Neg(p$)', 9, (2, 7), ring=ring)


def count_functions(model):
    artifact = Artifact(model, "--emit=buffer")
    return artifact.path.read_text().count("func @")


def test_equal_layers_share_code_at_any_size():
    for layer in CROPPED, "c$ = Conv<strides=[2], pads=[1,1]>(IN, w)  OUT = Tanh(c$)":
        few, many = (chain(layer, depth, w=noise(2, 2, 3)) for depth in (12, 16))
        assert count_functions(few) == count_functions(many)
        check(many, {"v0": noise(2, 2, 301)})


def test_shared_code_names_the_node_that_failed():
    model = model_of(
        """(float[n,4] x, int64[n] i, int64[n] j, int64[n] k) => (float[] a, float[] b, float[] c) {
        a = Gather(x, i)  b = Gather(x, j)  c = Gather(x, k) }"""
    )
    assert count_functions(model) <= 3
    for artifact in Artifact(model), Portable(model):
        for wrong, node in zip("ijk", "abc", strict=True):
            feed = {name: np.array([0, 7 if name == wrong else 1]) for name in "ijk"}
            run = partial(artifact.run, feed | {"x": noise(2, 4)})
            refused(run, f"Gather node '{node}'", "index 7", "size 2")


def test_a_message_cuts_a_long_size_short():
    model = model_of(
        f"""(float[n,2,t] v0) => (float[?,?,?] y) {{ {layers(HALVES_SWAPPED, 2)}
        y = Concat<axis=0>(v2, k) }}""",
        k=[3],
        **AXES,
    )
    refused(lambda: Artifact(model), "cannot be concatenated", " ...], f32>")
