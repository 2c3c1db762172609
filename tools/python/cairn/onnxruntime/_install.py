"""Puts the stand-in under onnxruntime's name, and still reaches the real package when asked."""

import sys
from collections.abc import Mapping
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from threading import RLock
from types import ModuleType
from typing import Any

NAME = "onnxruntime"
CAPI_MODULES = "_pybind_state", "onnxruntime_pybind11_state", "onnxruntime_inference_collection"
# With this folder on sys.path, the processes that `multiprocessing` spawns get the stand-in too.
OWN_PATH = str(Path(__file__).with_name("_path"))

swapping = RLock()
displaced: dict[str, ModuleType] = {}  # the real package's modules, once it has been imported


def find_real() -> ModuleSpec | None:
    spec = PathFinder.find_spec(NAME, [folder for folder in sys.path if folder != OWN_PATH])
    return spec if spec and spec.loader else None  # a mere folder of that name has none


def take_modules() -> dict[str, ModuleType]:
    names = [name for name in list(sys.modules) if name.partition(".")[0] == NAME]
    return {name: sys.modules.pop(name) for name in names}


def is_installed() -> bool:
    return hasattr(sys.modules.get(NAME), "__cairn__")


@cache
def real_package() -> Any:
    """None if there is none. Its modules import each other by name, so ours step aside for it."""
    with swapping:
        if NAME in displaced:
            return displaced[NAME]
        spec = find_real()
        if not spec or not spec.loader:
            return None
        if not is_installed() and OWN_PATH not in sys.path:
            return __import__(NAME)
        ours = take_modules()
        try:
            sys.modules[NAME] = module = module_from_spec(spec)
            spec.loader.exec_module(module)
        finally:
            theirs = take_modules()
            sys.modules.update(ours)
        displaced.update(theirs)
        return module


def native_function(name: str) -> object:
    """onnxruntime's quantisers do some of their work in its extension."""
    real = real_package() if name.startswith(("quantize_", "get_all_op")) else None
    if not real:
        raise AttributeError(f"Cairn's stand-in for onnxruntime has no '{name}'")
    return getattr(real.capi._pybind_state, name)


def add_module(name: str, contents: Mapping[str, object], folders: list[str] | None) -> ModuleType:
    spec = ModuleSpec(name, None)
    spec.submodule_search_locations = folders
    sys.modules[name] = module = module_from_spec(spec)
    vars(module).update(contents)
    return module


def add_capi(package: str, contents: Mapping[str, object]) -> ModuleType:
    """Programs import the classes and the exceptions from several modules under `capi`."""
    capi = add_module(f"{package}.capi", contents, [])
    for name in CAPI_MODULES:
        whole = {**contents, "__getattr__": native_function}
        setattr(capi, name, add_module(f"{package}.capi.{name}", whole, None))
    return capi


def put_in_place(public: Mapping[str, object], errors: Mapping[str, object]) -> None:
    with swapping:
        if is_installed():
            return
        earlier = take_modules()
        if hasattr(earlier.get(NAME), "InferenceSession"):
            displaced.update(earlier)
        # Tools in plain Python, such as onnxruntime.quantization, come from the real package.
        real = find_real()
        folders = list(real.submodule_search_locations or []) if real else []
        capi = add_capi(NAME, {**public, **errors})
        add_module(NAME, {**public, "capi": capi, "__cairn__": True}, folders)
        if OWN_PATH not in sys.path:
            sys.path.insert(min(1, len(sys.path)), OWN_PATH)
