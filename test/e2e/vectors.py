# RUN: %python -m harness %s
"""Borders, strides and lookups in vectors, at sizes on either side of a vector's length."""

import numpy as np
from harness import Artifact, check, codes, f32, model_of, noise, refused

SIZES = [(1, 1), (3, 15), (2, 16), (5, 33), (4, 101)]


def several(inputs, *nodes, opset=19, **constants):
    """A model with one output for each node. A node may start with its output's type."""
    typed = [node if isinstance(node, tuple) else ("float", node) for node in nodes]
    outputs = ", ".join(f"{kind}[] y{k}" for k, (kind, _) in enumerate(typed))
    body = "  ".join(f"y{k} = {node}" for k, (_, node) in enumerate(typed))
    return model_of(f"({inputs}) => ({outputs}) {{ {body} }}", opset, **constants)


def images(channels):
    return [{"x": noise(2, channels, h, w)} for h, w in SIZES]


def test_pools():
    model = several(
        "float[n,9,h,w] x",
        "MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)",
        "MaxPool<kernel_shape=[7,9], pads=[3,4,3,4]>(x)",
        "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)",
        "AveragePool<kernel_shape=[5,5], strides=[1,3], pads=[2,2,2,2], ceil_mode=1>(x)",
    )
    check(model, *images(9))


def test_pools_with_channels_last():
    model = model_of(
        """(float[n,h,w,83] x) => (float[] y, float[] z) {
        t = Transpose<perm=[0,3,1,2]>(x)
        y = MaxPool<kernel_shape=[5,5], dilations=[1,2], pads=[2,4,2,4]>(t)
        z = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(t) }"""
    )
    check(model, {"x": noise(1, 1, 1, 83)}, {"x": noise(2, 7, 18, 83)})


def test_borders():
    modes = "reflect", "edge", "wrap", "constant"
    nodes = [f'Pad<mode="{mode}">(x, p)' for mode in modes]
    model = several("float[n,2,h,w] x", *nodes, p=[0, 0, 1, 19, 0, 0, 2, 3])
    feeds = images(2)
    widths = (0, 0), (0, 0), (1, 2), (19, 3)
    check(model, *feeds, expected=[[np.pad(f["x"], widths, m) for m in modes] for f in feeds])


def test_strides_and_shuffles():
    model = several(
        "float[n,36,h,w] x",
        "Slice(x, back, before, last, back)",
        "Slice(x, one, after, last, three)",
        'DepthToSpace<blocksize=3, mode="CRD">(x)',
        "DepthToSpace<blocksize=2>(x)",
        "Tile(x, copies)",
        "Transpose<perm=[0,2,3,1]>(x)",
        back=[-1],
        before=[-(2**62)],
        after=[2**62],
        last=[3],
        one=[1],
        three=[3],
        copies=[1, 1, 1, 3],
    )
    check(model, *images(36))


def test_shuffles_with_channels_last():
    model = model_of(
        """(float[n,h,w,36] x) => (float[] y, float[] z) {
        t = Transpose<perm=[0,3,1,2]>(x)  d = DepthToSpace<blocksize=2>(t)  y = Conv(d, k)
        r = Reshape(t, groups)  m = Transpose<perm=[0,2,1,3]>(r)  s = Shape(t)  c = Reshape(m, s)
        z = Conv(c, q) }""",
        k=noise(4, 9, 1, 1),
        q=noise(4, 36, 1, 1),
        groups=[0, 3, 12, -1],
    )
    check(model, {"x": noise(2, 3, 19, 36)})


def test_short_rows():
    model = model_of(
        """(uint8[n,3] x, float[3,n] p) => (uint8[] t, float[] y, float[] s) {
        t = Transpose(x)  c = Cast<to=1>(x)  q = Transpose(p)  m = Mul(c, k)  y = Add(m, q)
        s = ReduceSum(c, one) }""",
        k=noise(3),
        one=[1],
    )
    check(model, *({"x": codes(np.uint8, n, 3), "p": noise(3, n)} for n in (1, 16, 50, 70001)))


def test_samplers_by_pixel_and_by_channel():
    for channels in 2, 70:
        model = several(
            f"float[1,{channels},h,w] x, float[1,p,q,2] g, float[r,4] b, int64[r] i",
            "GridSample(x, g)",
            'GridSample<mode="nearest", padding_mode="border">(x, g)',
            "RoiAlign<output_height=3, output_width=5>(x, b, i)",
            'Resize<mode="linear">(x, , , s)',
            s=[1, channels, 5, 37],
        )
        boxes = f32([[0, 1, 18, 7], [3.5, 2, 4, 12]])
        feed = {"x": noise(1, channels, 9, 21), "g": noise(1, 3, 35, 2), "b": boxes}
        check(model, feed | {"i": np.zeros(2, np.int64)})


def test_a_lane_that_is_out_of_range_is_named():
    model = several("float[m] x, int64[n] i", "Gather(x, i)", "GatherElements(x, i)")
    feed = {"x": noise(40), "i": codes(np.int64, 75, limit=40)}
    check(model, feed)
    artifact = Artifact(model)
    for place, index in (21, 40), (74, -41), (3, 2**63 - 1), (3, -(2**63)):
        wrong = feed["i"].copy()
        wrong[place + 1 :], wrong[place] = 99, index
        refused(lambda i=wrong: artifact.run(feed | {"i": i}), f"index {index} is out of range")


def test_integer_division():
    for kind in np.int32, np.uint32, np.int16, np.uint8:
        name = np.dtype(kind).name
        model = several(f"{name}[n] a, {name}[n] b", (name, "Div(a, b)"))
        a, b = codes(kind, 99), codes(kind, 99, seed=1) >> (np.arange(99) % 7).astype(kind) | 2
        a[:2], b[:4] = (np.iinfo(kind).min, np.iinfo(kind).max), (1, 1, 3, 3)
        wide_a, wide_b = a.astype(np.int64), b.astype(np.int64)
        wanted = (wide_a - np.fmod(wide_a, wide_b)) // wide_b
        check(model, {"a": a, "b": b}, expected=[[wanted.astype(kind)]])
