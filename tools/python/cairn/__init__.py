"""Compiles ONNX models to native code, and runs them on NumPy arrays. See docs/python.md."""

from cairn._compiler import compile
from cairn._decoder import Decoder
from cairn._model import Model, ValueInfo, load
from cairn._native import CompileError, Error, RunError
from cairn._native import extension as _extension
from cairn._tuner import tune

__all__ = [
    "CompileError",
    "Decoder",
    "Error",
    "Model",
    "RunError",
    "ValueInfo",
    "compile",
    "load",
    "tune",
]


def __getattr__(name: str) -> str:
    if name == "__version__":
        return _extension().version
    raise AttributeError(f"module 'cairn' has no attribute '{name}'")
