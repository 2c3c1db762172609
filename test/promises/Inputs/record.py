"""Records a release: the files that it writes, its answers, and the names that programs use.

    python record.py BUILD FOLDER

BUILD is the release's build folder, inside its checkout. What is recorded is never changed again.
"""

import json
import os
import pickle
import re
import shutil
import sys
from pathlib import Path

BUILD, FOLDER = (Path(word).resolve() for word in sys.argv[1:])
SOURCE = BUILD.parent
os.environ["CAIRN_PREFIX"] = str(BUILD)
os.environ["PATH"] = f"{BUILD}/bin:{os.environ['PATH']}"
sys.path[:0] = [f"{SOURCE}/tools/python", f"{SOURCE}/test/e2e/Inputs"]

import numpy as np  # noqa: E402
import onnx  # noqa: E402
import surface  # noqa: E402
from harness import cairn, codes, compare, f32, model_of, noise, peer  # noqa: E402
from machines import execute  # noqa: E402
from onnx.reference import ReferenceEvaluator  # noqa: E402

import cairn as package  # noqa: E402


def convolutions():
    model = model_of(
        """(float[n,3,14,14] x) => (float[n,10] y) {
        stem = Conv<pads=[1,1,1,1]>(x, w1, b1)  r = Relu(stem)
        square = Conv<pads=[1,1,1,1]>(r, w2)  s = Add(square, r)
        depthwise = Conv<group=16, strides=[2,2], pads=[1,1,1,1]>(s, w3)  h = HardSwish(depthwise)
        pointwise = Conv(h, w4)  p = MaxPool<kernel_shape=[2,2]>(pointwise)
        g = GlobalAveragePool(p)  f = Flatten(g)  y = Gemm(f, w5) }""",
        w1=noise(16, 3, 3, 3) / 5,
        b1=noise(16),
        w2=noise(16, 16, 3, 3) / 12,
        w3=noise(16, 1, 3, 3) / 3,
        w4=noise(24, 16, 1, 1) / 4,
        w5=noise(24, 10) / 5,
    )
    return model, [{"x": noise(n, 3, 14, 14)} for n in (1, 2)], []


def int8():
    model = model_of(
        """(uint8[n,8,6,6] x, float[n,40] v) => (float[n,16,6,6] y, float[n,24] z) {
        c = QLinearConv<pads=[1,1,1,1]>(x, step, zero, w1, step, centre, wide, zero)
        d = QLinearConv<group=16, pads=[1,1,1,1]>(c, wide, zero, w2, step, centre, wider, zero)
        y = DequantizeLinear(d, wider, zero)
        q, scale, point = DynamicQuantizeLinear(v)  m = MatMulInteger(q, w3, point)
        f = Cast<to=1>(m)  z = Mul(f, scale) }""",
        opset=21,
        w1=codes(np.int8, 16, 8, 3, 3),
        w2=codes(np.int8, 16, 1, 3, 3),
        w3=codes(np.int8, 40, 24),
        step=f32(1 / 64),
        wide=f32(1 / 4),
        wider=f32(1),
        zero=np.uint8(120),
        centre=np.int8(0),
    )
    return model, [{"x": codes(np.uint8, n, 8, 6, 6), "v": noise(n, 40)} for n in (1, 3)], []


def attention():
    model = model_of(
        """(int64[batch,seq] ids, float[batch,1,1,seq] mask) => (float[batch,seq,16] y) {
        x = Gather(table, ids)  q = MatMul(x, wq)  k = MatMul(x, wk)  v = MatMul(x, wv)
        q4 = Reshape(q, heads)  k4 = Reshape(k, heads)  v4 = Reshape(v, heads)
        qt = Transpose<perm=[0,2,1,3]>(q4)  kt = Transpose<perm=[0,2,3,1]>(k4)
        vt = Transpose<perm=[0,2,1,3]>(v4)
        s = MatMul(qt, kt)  masked = Add(s, mask)  p = Softmax(masked)  m = MatMul(p, vt)
        mt = Transpose<perm=[0,2,1,3]>(m)  o = Reshape(mt, joined)  e = Erf(o)  r = Add(e, x)
        y = LayerNormalization(r, gain) }""",
        table=noise(9, 16),
        **{name: noise(16, 16, seed=k) / 5 for k, name in enumerate(("wq", "wk", "wv"))},
        heads=[0, 0, 2, 8],
        joined=[0, 0, 16],
        gain=noise(16),
    )
    feeds = [
        {"ids": np.arange(b * s).reshape(b, s) % 9, "mask": noise(b, 1, 1, s)}
        for b, s in ((1, 1), (2, 19))
    ]
    return model, feeds, []


def bf16():
    model = model_of(
        """(float[n,32] x) => (float[n,20] y) {
        h = MatMul(x, w1)  t = Tanh(h)  narrow = Cast<to=16>(t)  wide = Cast<to=1>(narrow)
        y = MatMul(wide, w2) }""",
        w1=noise(32, 32) / 6,
        w2=noise(32, 20) / 6,
    )
    return model, [{"x": noise(n, 32)} for n in (1, 13)], ["--precision=bf16"]


def control():
    model = model_of(
        """(float[n,8] x, int64 count) => (float[n,8] y, float[?,n,8] steps, int64[2,?] places) {
        last, steps = Loop(count, yes, x) <body = step (int64 i, bool go, float[n,8] h)
          => (bool on, float[n,8] next, float[n,8] seen) {
            on = Identity(go)  m = MatMul(h, w)  next = Tanh(m)  seen = Neg(next) }>
        few = Less(count, three)
        y = If(few) <then_branch = a () => (float[n,8] t) { t = Sigmoid(last) },
                     else_branch = b () => (float[n,8] e) { e = CumSum(last, one) }>
        r = Relu(x)  places = NonZero(r) }""",
        w=noise(8, 8) / 3,
        yes=True,
        three=3,
        one=1,
    )
    return model, [{"x": noise(n, 8), "count": np.array(n + 1)} for n in (1, 4)], []


def record_model(name, model, feeds, flags):
    onnx.save(model, f"{name}.onnx")
    execute("cairn-opt", f"{name}.onnx", "-o", f"{name}.imported.cairn")
    for cpu in "x86-64-v3", "sapphirerapids":
        words = "--emit=graph", f"--cpu={cpu}", "-o", f"{name}.{cpu}.cairn"
        cairn("compile", f"{name}.onnx", *words, *flags)
    for path in Path().glob(f"{name}.*.cairn"):  # they name the model by its whole path
        path.write_text(path.read_text().replace(f"{FOLDER}/", ""))
    compiled, arrays = package.compile(model), {}
    judge = ReferenceEvaluator(model) if name == "int8" else peer(model)  # whose sums saturate
    for k, feed in enumerate(feeds):
        results = zip(compiled.run(None, feed), judge.run(None, feed), strict=True)
        arrays |= {f"{k}/input/{key}": value for key, value in feed.items()}
        for output, (got, wanted) in zip(model.graph.output, results, strict=True):
            compare(output.name, got, wanted, 1e-3 * np.abs(wanted).max())
            arrays[f"{k}/output/{output.name}"] = got
    np.savez_compressed(f"{name}.npz", **arrays)


def record_tuning():
    """`tune` keeps only what it measured as a gain, so it is asked until it has several kinds."""
    record = Path("convolutions.tuning")
    while not record.exists() or len(set(re.findall(r"(\w+)=\d", record.read_text()))) < 3:
        cairn("tune", "convolutions.onnx", "--threads=1", "-o", record)


def record_code():
    cairn(
        "compile",
        "attention.onnx",
        "--cpu=x86-64",
        "-o",
        "attention.so",
        "--weights-file=attention.weights",
    )
    Path("attention.h").unlink()
    Path("bf16.pickle").write_bytes(pickle.dumps(package.compile("bf16.onnx", cpu="x86-64")))
    plugin = SOURCE / "docs/examples/plugin/snake.c"
    execute("gcc", "-Os", "-s", "-shared", "-fPIC", f"-I{SOURCE}/include", plugin, "-o", "snake.so")


shutil.rmtree(FOLDER, ignore_errors=True)
FOLDER.mkdir()
os.chdir(FOLDER)
for make in convolutions, int8, attention, bf16, control:
    record_model(make.__name__, *make())
record_code()
Path("names.txt").write_text("".join(f"{name}\n" for name in sorted(surface.names(BUILD))))
Path("headers.inc").write_text(surface.assertions(SOURCE / "include"))
Path("python.json").write_text(json.dumps(surface.python_calls(), indent=1) + "\n")
record_tuning()
