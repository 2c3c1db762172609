"""Compiles ONNX models to native code, and runs them on NumPy arrays. See docs/python.md."""

from cairn._compiler import compile
from cairn._model import Model, ValueInfo, load
from cairn._native import CompileError, Error, RunError

__all__ = ["CompileError", "Error", "Model", "RunError", "ValueInfo", "compile", "load"]
