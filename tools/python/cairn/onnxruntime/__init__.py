"""A stand-in for the onnxruntime package, which compiles its models. See docs/onnxruntime.md."""

import cairn
from cairn.onnxruntime import _install
from cairn.onnxruntime._binding import IOBinding, OrtValue
from cairn.onnxruntime._declarations import ModelMetadata, NodeArg
from cairn.onnxruntime._engine import set_seed
from cairn.onnxruntime._errors import ERRORS
from cairn.onnxruntime._fallback import FallbackWarning
from cairn.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    RunOptions,
    SessionOptions,
    ignore,
)
from cairn.onnxruntime._session import CPU, InferenceSession

__version__ = "1.32.0"  # of the onnxruntime that it follows
__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "FallbackWarning",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "create_and_register_allocator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]


def get_available_providers() -> list[str]:
    return [CPU]


def get_device() -> str:
    return "CPU"


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Cairn {cairn.__version__}"


def install() -> None:
    """From now on, `import onnxruntime` gives the stand-in."""
    _install.put_in_place(_public, ERRORS)


get_all_providers = get_available_providers
disable_telemetry_events = enable_telemetry_events = preload_dlls = ignore
set_default_logger_severity = set_default_logger_verbosity = ignore
create_and_register_allocator = set_global_thread_pool_sizes = ignore

_public = {name: globals()[name] for name in [*__all__, "__version__", "__file__"]}
capi = _install.add_capi(__name__, _public | ERRORS)
