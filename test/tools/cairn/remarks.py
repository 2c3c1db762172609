# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs %python -B %s
"""Remarks reach the log, and stay with their kernels in an artifact."""

import json

import onnx
import onnx.parser
from command import cairn

MODEL = """
<ir_version: 8, opset_import: ["" : 18]>
model (float[256, 256] x, float[256, 256] w, float[256, 2] u, float[256, 2] v)
    => (float[256, 256] y, float[256, 2] first, float[256, 2] second) {
  powers = Exp (x)
  y = MatMul (powers, w)
  first = MatMul (x, u)
  second = MatMul (x, v)
}
"""
UNFUSED = "is not fused with what reads it: a product reads this operand from memory [fuse]"
THIN = "MatMul does not get the direct schedule"

onnx.save(onnx.parser.parse_model(MODEL), "model.onnx")
log = cairn("compile", "model.onnx", "--remarks").stderr.decode()
assert f"remark: Exp node 'powers' {UNFUSED}\n" in log

listed = json.loads(cairn("inspect", "model.so", "--json").stdout)["kernels"]
by_node = {kernel["nodes"][0]: kernel for kernel in listed}
assert f"Exp {UNFUSED}" in by_node["powers"]["remarks"]
assert not any(UNFUSED in text or THIN in text for text in by_node["y"]["remarks"])

# Two layers that share their code share its remarks.
assert by_node["first"]["name"] == by_node["second"]["name"]
assert all(any(THIN in text for text in by_node[node]["remarks"]) for node in ("first", "second"))

timed = json.loads(cairn("bench", "model.so", "--runs=2", "--profile", "--json").stdout)["kernels"]
assert len(timed) == len(listed)
assert all(row["remarks"] == listed[row["position"]]["remarks"] for row in timed)

# The table has those of the slow kernels, and so always those of a model's only kernel.
alone = MODEL.split("model")[0] + "m (float[8, 8] x, float[8, 2] u) => (y) { y = MatMul (x, u) }"
onnx.save(onnx.parser.parse_model(alone), "alone.onnx")
assert f"remark: {THIN}" in cairn("bench", "alone.onnx", "--runs=2", "--profile").stdout.decode()
