"""The C headers, as ctypes sees them. It releases the GIL for each call."""

import ctypes
import os
from ctypes import POINTER, c_bool, c_char, c_char_p, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from functools import cache
from pathlib import Path

# Where bin/ and lib/ are. CAIRN_PREFIX names a build folder or another installation.
PREFIX = Path(os.environ.get("CAIRN_PREFIX", Path(__file__).parent))
PACKAGES = {"libLLVM": "libllvm19", "libprotobuf-c": "libprotobuf-c1"}

MAX_RANK = 16
TENSOR, SEQUENCE, OPTIONAL = range(3)
STRING = 8


class Error(Exception):
    """Its text is Cairn's diagnostic."""


class CompileError(Error):
    """The model or an option was refused."""


class RunError(Error):
    """A call failed. The model stays usable."""


class Tensor(ctypes.Structure):
    _fields_ = (
        *((name, c_int32) for name in ("dtype", "rank", "strided", "allocated")),
        ("capacity", c_uint64),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("data", c_void_p),
    )


class Value(ctypes.Structure):
    _fields_ = (("kind", c_int32), ("count", c_int32), ("tensor", Tensor), ("items", c_void_p))


class Axis(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("size", c_int64), ("symbol", c_int32))


class Declaration(ctypes.Structure):
    _fields_ = (
        ("name", c_char_p),
        *((name, c_int32) for name in ("kind", "item_kind", "dtype", "rank")),
        ("axes", Axis * MAX_RANK),
    )


class Description(ctypes.Structure):
    """The start of a cairn_description."""

    _fields_ = (
        ("origin", c_char_p * 8),
        ("weights_file", c_char_p),
        ("weights", c_uint64 * 2),
        *(
            (f"{name}_count", c_int32)
            for name in ("metadata", "symbol", "input", "output", "kernel", "site")
        ),
        ("metadata", c_void_p),
        ("symbols", c_void_p),
        ("inputs", POINTER(Declaration)),
        ("outputs", POINTER(Declaration)),
    )


class Diagnostic(ctypes.Structure):
    _fields_ = (("fault", c_int32), ("text", c_char_p))


Reason = c_char * 1024


def open_library(name: str, functions: dict[str, tuple[type | None, ...]]) -> ctypes.CDLL:
    """Each function has its result's type, and then those of its parameters."""
    try:
        library = ctypes.CDLL(str(PREFIX / "lib" / name))
    except OSError as error:
        needed = [package for file, package in PACKAGES.items() if file in str(error)]
        advice = "".join(f"\n  install the system package {package}" for package in needed)
        raise Error(f"cannot load {name}: {error}{advice}") from None
    for function, (result, *parameters) in functions.items():
        getattr(library, function).restype = result
        getattr(library, function).argtypes = parameters
    return library


@cache
def runtime() -> ctypes.CDLL:
    return open_library(
        "libcairn_runtime.so.0",
        {
            "cairn_dtype_name": (c_char_p, c_int32),
            "cairn_value_release": (None, c_void_p),
            "cairn_model_load": (c_void_p, c_char_p, c_void_p),
            "cairn_model_destroy": (None, c_void_p),
            "cairn_model_description": (POINTER(Description), c_void_p),
            "cairn_pool_create": (c_void_p, c_int32),
            "cairn_runner_create": (c_void_p, c_void_p, c_void_p),
            "cairn_runner_destroy": (None, c_void_p),
            "cairn_runner_error": (c_char_p, c_void_p),
            "cairn_run": (c_int32, c_void_p, c_void_p, c_int32, c_void_p, c_int32),
        },
    )


@cache
def compiler() -> ctypes.CDLL:
    return open_library(
        "libcairn.so.0",
        {
            "cairn_context_create": (c_void_p,),
            "cairn_context_destroy": (None, c_void_p),
            "cairn_context_error": (POINTER(Diagnostic), c_void_p),
            "cairn_options_create": (c_void_p, c_void_p),
            "cairn_options_set": (c_bool, c_void_p, c_char_p, c_char_p),
            "cairn_module_load_file": (c_void_p, c_void_p, c_char_p),
            "cairn_module_load_memory": (c_void_p, c_void_p, c_char_p, c_size_t, c_char_p),
            "cairn_module_emit_file": (c_bool, c_void_p, c_char_p, c_char_p),
        },
    )


def decode(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def encode(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
