# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""What `bench --json` and `inspect --json` print."""

import json
import math

import onnx
import onnx.parser
from command import cairn

MODEL = """
<ir_version: 8, opset_import: ["" : 18]>
model (float[n, 64] x, float[64, 64] w, int64[3] mask) => (float[n, 64] y, int64 ones) {
  hidden = MatMul (x, w)
  y = MatMul (hidden, w)
  ones = ReduceSum <keepdims = 0> (mask)
}
"""
onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
cairn("compile", "model.onnx")
assert b"ones: int64[] = 3\n" in cairn("run", "model.so").stdout

bench = json.loads(cairn("bench", "model.so", "--runs=4", "--threads=1", "--json").stdout)
times = [bench[f"{name}_ms"] for name in ("min", "median", "p90", "p99", "max")]
assert times == sorted(times)
assert (bench["runs"], bench["threads"]) == (4, 1) and "kernels" not in bench

kernels = json.loads(cairn("bench", "model.so", "--runs=4", "--json", "--profile").stdout)[
    "kernels"
]
assert math.isclose(sum(kernel["share"] for kernel in kernels), 1)
assert kernels == sorted(kernels, key=lambda kernel: -kernel["ms"])
(first,) = (kernel for kernel in kernels if any("hidden" in node for node in kernel["nodes"]))
assert first["calls"] == 1
assert math.isclose(first["gflops_per_second"] * first["ms"] * 1e6, 2 * 64 * 64)

report = json.loads(cairn("inspect", "model.so", "--dim", f"n={2**40}", "--json").stdout)
assert report["inputs"][0] == {"name": "x", "dtype": "float32", "shape": ["n", 64]}
assert report["dimensions"][0]["name"] == "n" and report["dimensions"][0]["size"] == 2**40
memory = report["memory"]
assert 2**40 * 64 * 4 <= memory["live_bytes"] <= memory["arena_bytes"]
assert max(b["offset"] + b["bytes"] for b in memory["buffers"]) <= memory["arena_bytes"]
assert memory["allocating_nodes"] == []
