"""Single operators and short idioms beside ONNX Runtime, called from Python, with symbolic sizes.

The two take turns, and each keeps its best median. A row whose results differ is an error.
Arguments select the rows whose names they match. It prints a Markdown table.
"""

import argparse
import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "e2e/Inputs"))

import numpy as np
import onnxruntime
from harness import codes, compare, f32, model_of, noise

import cairn

ROUNDS, ROUND_SECONDS = 3, 0.02
TYPE_NAMES = {"float32": "float", "float64": "double"}


def graph(nodes, x, symbolic, outputs="float[] y", inputs=None, **constants):
    """`x` is an array or a shape, and its axes in `symbolic` are unknown when it is compiled."""
    feed = {"x": noise(*x) if isinstance(x, tuple) else x} | (inputs or {})
    declared = []
    for name, array in feed.items():
        sizes = [f"x{k}" if name == "x" and k in symbolic else n for k, n in enumerate(array.shape)]
        kind = TYPE_NAMES.get(array.dtype.name, array.dtype.name)
        declared.append(f"{kind}[{','.join(map(str, sizes))}] {name}")
    return model_of(f"({', '.join(declared)}) => ({outputs}) {{ {nodes} }}", 20, **constants), feed


def image(nodes, channels, height, width, **others):
    return graph(nodes, (1, channels, height, width), (0, 2, 3), **others)


def rows(nodes, count, width, **others):
    return graph(nodes, (count, width), (0,), **others)


def inside(nodes, channels, height, width, **others):
    """Takes `a` to `b` between two small convolutions, and so with the channels last."""
    ends = {"widen": noise(channels, 8, 1, 1), "narrow": noise(8, channels, 1, 1)}
    nodes = f"a = Conv(x, widen)  {nodes}  y = Conv(b, narrow)"
    return image(nodes, 8, height, width, **ends, **others)


def window(op, side, stride):
    pads = [(side - 1) // 2] * 4
    return f"{op}<kernel_shape={[side] * 2}, strides={[stride] * 2}, pads={pads}>"


def positions(limit, *shape):
    return np.random.default_rng(0).integers(0, limit, shape)


def boxes(count, side):
    corners = f32(positions(side * 3 // 4, count, 2))
    return np.hstack([corners, corners + 2 + abs(noise(count, 2)) * side / 12])


def top(count, width, k):
    return rows("y, i = TopK(x, k)", count, width, outputs="float[] y, int64[] i", k=[k])


INTEGERS = "int64[] y"
ROWS = {
    "MaxPool 2x2, stride 2": lambda: image(f"y = {window('MaxPool', 2, 2)}(x)", 32, 120, 160),
    "MaxPool 3x3, stride 2": lambda: image(f"y = {window('MaxPool', 3, 2)}(x)", 48, 90, 150),
    "MaxPool 9x9, heat maps": lambda: image(f"y = {window('MaxPool', 9, 1)}(x)", 17, 64, 48),
    "MaxPool 5x5, in a network": lambda: inside(f"b = {window('MaxPool', 5, 1)}(a)", 128, 24, 40),
    "AveragePool 3x3, small maps": lambda: image(
        f"y = {window('AveragePool', 3, 1)}(x)", 384, 17, 17
    ),
    "AveragePool 2x2, in a network": lambda: inside(
        f"b = {window('AveragePool', 2, 2)}(a)", 128, 56, 56
    ),
    "Pad, reflect": lambda: image(
        'y = Pad<mode="reflect">(x, p)', 32, 100, 180, p=[0, 0, 3, 3] * 2
    ),
    "Pad, wrap": lambda: image('y = Pad<mode="wrap">(x, p)', 32, 90, 180, p=[0, 0, 0, 2] * 2),
    "Resize, nearest x3": lambda: image("y = Resize(x, , s)", 24, 45, 80, s=f32([1, 1, 3, 3])),
    "Resize, linear x4": lambda: image(
        'y = Resize<mode="linear">(x, , s)', 19, 32, 64, s=f32([1, 1, 4, 4])
    ),
    "Resize, linear to 192x192": lambda: image(
        'y = Resize<mode="linear">(x, , , s)', 3, 480, 640, s=[1, 3, 192, 192]
    ),
    "GridSample, a photo": lambda: image(
        "y = GridSample(x, g)", 3, 200, 300, inputs={"g": np.tanh(noise(1, 200, 300, 2))}
    ),
    "GridSample, features": lambda: image(
        "y = GridSample(x, g)", 64, 48, 64, inputs={"g": np.tanh(noise(1, 48, 64, 2))}
    ),
    "RoiAlign": lambda: image(
        "y = RoiAlign<output_height=14, output_width=14>(x, r, n)",
        *(128, 40, 60),
        inputs={"r": boxes(20, 40), "n": np.zeros(20, np.int64)},
    ),
    "Col2Im 3x3": lambda: graph(
        "y = Col2Im<pads=[1,1,1,1]>(x, s, k)", (1, 288, 3600), (0,), s=[60, 60], k=[3, 3]
    ),
    "Col2Im 4x4, stride 2": lambda: graph(
        "y = Col2Im<pads=[1,1,1,1], strides=[2,2]>(x, s, k)",
        *((1, 256, 1600), (0,)),
        s=[80, 80],
        k=[4, 4],
    ),
    "DepthToSpace": lambda: image('y = DepthToSpace<blocksize=3, mode="CRD">(x)', 27, 90, 160),
    "SpaceToDepth": lambda: image("y = SpaceToDepth<blocksize=2>(x)", 3, 384, 640),
    "Transpose, odd sizes": lambda: graph("y = Transpose(x)", (700, 450), (0, 1)),
    "Transpose, to RGB pixels": lambda: image("y = Transpose<perm=[0,2,3,1]>(x)", 3, 360, 640),
    "Concat, last axis": lambda: rows("n = Neg(x)  y = Concat<axis=1>(n, x)", 4000, 40),
    "Softmax, one long row": lambda: rows("y = Softmax(x)", 1, 128256),
    "Softmax, rows of 10": lambda: rows("y = Softmax(x)", 20000, 10),
    "LayerNormalization": lambda: rows("y = LayerNormalization(x, s)", 400, 512, s=noise(512)),
    "ReduceSum, first axis": lambda: rows("y = ReduceSum(x, a)", 2000, 600, a=[0]),
    "ReduceMin, all": lambda: image("y = ReduceMin(x)", 3, 400, 600),
    "ArgMax, last axis": lambda: rows("y = ArgMax<axis=1>(x)", 8400, 80, outputs=INTEGERS),
    "CumSum, first axis": lambda: rows("y = CumSum(x, a)", 500, 400, a=np.int64(0)),
    "TopK, 40 of 128,256": partial(top, 1, 128256, 40),
    "TopK, 8 of 64": partial(top, 512, 64, 8),
    "TopK, 1,000 of 60,000": partial(top, 1, 60000, 1000),
    "Gather, rows": lambda: graph(
        "y = Gather(w, x)", positions(8000, 900), (0,), w=noise(8000, 256)
    ),
    "GatherElements": lambda: graph(
        "y = GatherElements<axis=1>(x, i)", (600, 300), (), inputs={"i": positions(300, 600, 200)}
    ),
    "ScatterND, adding rows": lambda: rows(
        'y = ScatterND<reduction="add">(x, i, u)',
        *(1500, 96),
        inputs={"i": positions(1500, 6000, 1), "u": noise(6000, 96)},
    ),
    "NonMaxSuppression": lambda: graph(
        "y = NonMaxSuppression(x, s, k, o, t)",
        *(boxes(3000, 300)[None], (), INTEGERS, {"s": noise(1, 20, 3000)}),
        k=[50],
        o=f32([0.45]),
        t=f32([1.5]),
    ),
    "Exp": lambda: rows("y = Exp(x)", 300, 1000),
    "Gelu": lambda: rows("y = Gelu(x)", 128, 2048),
    "Div, int32": lambda: graph(
        "y = Div(x, d)",
        *(codes(np.int32, 100000), (), "int32[] y"),
        inputs={"d": np.int32(1 + positions(999, 100000))},
    ),
    "MatMul, 4 rows by an input": lambda: rows(
        "y = MatMul(x, m)", 4, 512, inputs={"m": noise(512, 1500)}
    ),
    "ConvTranspose 4x4, stride 2": lambda: image(
        "y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(x, w)", 96, 24, 32, w=noise(96, 48, 4, 4)
    ),
    "Conv, groups of 8": lambda: inside(
        "b = Conv<group=20, pads=[1,1,1,1]>(a, w)", 160, 28, 28, w=noise(160, 8, 3, 3)
    ),
    "DFT of 256": lambda: graph("y = DFT(x)", (200, 256, 2), (0,)),
}


def median_ms(call):
    times, end = [], time.perf_counter() + ROUND_SECONDS
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times)


def contestants(name, model, feed):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    peer = onnxruntime.InferenceSession(model.SerializeToString(), options)
    calls = [partial(each.run, None, feed) for each in (cairn.compile(model, threads=1), peer)]
    for got, wanted in zip(*(call() for call in calls), strict=True):
        compare(name, got, wanted, 3e-4 * np.abs(wanted).max() if wanted.dtype.kind == "f" else 0)
    return calls


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    patterns = parser.parse_args().names or [""]
    print(f"One thread, in ms; ONNX Runtime {onnxruntime.__version__}\n")
    print("| Operator | Cairn | ONNX Runtime | Speed-up |\n|---|--:|--:|--:|")
    for name, build in ROWS.items():
        if not any(re.search(pattern, name) for pattern in patterns):
            continue
        calls = contestants(name, *build())
        rounds = [[median_ms(call) for call in calls] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {ours:.3f} | {theirs:.3f} | {theirs / ours:.2f}x |", flush=True)


if __name__ == "__main__":
    main()
