"""Finds and loads the extension, whose sources are in ../native."""

import os
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from pathlib import Path
from typing import Any, Protocol, cast

# Where bin/ and lib/ are. CAIRN_PREFIX names a build folder or another installation.
PREFIX = Path(os.environ.get("CAIRN_PREFIX", Path(__file__).parent)).absolute()

TENSOR, SEQUENCE, OPTIONAL = range(3)
BAD_ARGUMENT = 2


class Error(Exception):
    """Its text is Cairn's diagnostic."""


class CompileError(Error):
    """The model or an option was refused."""


class RunError(Error):
    """A call failed. The model stays usable."""

    _status = BAD_ARGUMENT  # a cairn_status


def is_strict() -> bool:
    """Whether a model that Cairn refuses is an error, where another runtime could take it over."""
    return os.environ.get("CAIRN_STRICT", "") not in ("", "0")


class Extension(Protocol):
    """Handles are opaque. A failure is a RuntimeError, with a text and perhaps a cairn_status."""

    version: str

    def load(self, path: bytes, /) -> object: ...
    def describe(self, model: object, /) -> dict[str, Any]: ...
    def create_pool(self, threads: int, /) -> object | None: ...
    def create_runner(self, model: object, pool: object, /) -> object: ...
    def address(self, array: object, /) -> int: ...
    def zip_rows(self, keys: list[Any], values: object, /) -> list[dict[Any, float]]: ...
    def run(
        self,
        runner: object,
        inputs: Sequence[object],
        buffers: Sequence[object] | None,
        spares: list[object],
        flag: object | None,
        seed: int,
        is_main_thread: bool,
        /,
    ) -> list[Any]: ...


@cache
def extension() -> Extension:
    loader = ExtensionFileLoader("_cairn", str(PREFIX / "lib" / "_cairn.abi3.so"))
    try:
        module = loader.create_module(ModuleSpec(loader.name, loader, origin=loader.path))
    except ImportError as error:
        raise Error(
            f"cannot load the package's extension: {error}\n"
            "  in a clone, run `tools/dev build` and set CAIRN_PREFIX=build"
        ) from None
    loader.exec_module(module)
    return cast(Extension, module)
