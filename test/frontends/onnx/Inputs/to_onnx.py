"""Turns a model in ONNX's text syntax into a file: to_onnx.py TEXT FILE."""

import sys
from pathlib import Path

import onnx

onnx.save(onnx.parser.parse_model(Path(sys.argv[1]).read_text()), sys.argv[2])
