"""Writes layer.onnx, the tutorial's model."""

import onnx

TEXT = """
<ir_version: 10, opset_import: ["": 18]>
layer (float[n, 16] x, float[16] bias) => (float[n, 16] y) {
  shifted = Add(x, bias)
  y = Relu(shifted)
}
"""

onnx.save(onnx.parser.parse_model(TEXT), "layer.onnx")
