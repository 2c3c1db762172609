"""Finds and loads the extension, whose sources are in ../native."""

import os
from collections.abc import Sequence
from enum import IntEnum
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


class Reading(IntEnum):
    """How the extension makes a result of an output, and by what means."""

    AS_ARRAY = 0  # its dtype
    AS_DICTS = 1  # none. The next output has the keys
    BY_FUNCTION = 2
    PAIR_BY_FUNCTION = 3  # which takes the next output too


Reader = tuple[int, Reading, Any]  # it starts with the output's position


class Extension(Protocol):
    """Handles are opaque. A failure is a RuntimeError, with a text and perhaps a cairn_status."""

    version: str

    def load(self, path: bytes, /) -> object: ...
    def describe(self, model: object, /) -> dict[str, Any]: ...
    def create_pool(self, threads: int, /) -> object | None: ...
    def create_runner(self, model: object, pool: object, /) -> object: ...
    def address(self, array: object, /) -> int: ...
    def run(
        self,
        runner: object,
        inputs: object,
        dtypes: dict[str, Any] | None,
        buffers: Sequence[object] | None,
        readers: list[Reader] | None,
        spares: list[object],
        flag: object | None,
        seed: int,
        is_main_thread: bool,
        /,
    ) -> Any:
        """The inputs are a list or, with the dtype of each name, a feed.

        It gives None, and runs nothing, if a feed has anything but dense arrays of those dtypes.
        """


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
