"""A compiled model, with the calls that users of onnxruntime know."""

import ctypes
import os
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any

from cairn._native import (
    OPTIONAL,
    SEQUENCE,
    Declaration,
    Error,
    Reason,
    RunError,
    Value,
    decode,
    runtime,
)
from cairn._values import Arguments, Array, Result, filled_part, lend_buffer, numpy_dtype

ONNX_NAMES = {"float32": "float", "float64": "double", "object": "string"}


@dataclass(frozen=True)
class ValueInfo:
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]  # None where the data decides


def value_info(declared: Declaration) -> ValueInfo:
    element = numpy_dtype(declared.dtype).name
    text = f"tensor({ONNX_NAMES.get(element, element.replace('_', ''))})"
    if SEQUENCE in (declared.kind, declared.item_kind):
        text = f"seq({text})"
    shape = [
        axis.size if axis.size >= 0 else None if axis.text == b"?" else decode(axis.text)
        for axis in declared.axes[: declared.rank]
    ]
    name = decode(declared.name)
    return ValueInfo(name, f"optional({text})" if declared.kind == OPTIONAL else text, shape)


@cache
def shared_pool(threads: int, process: int) -> int:
    """Models share their workers. A forked process has none of its parent's, and gets its own."""
    pool: int | None = runtime().cairn_pool_create(threads)
    if not pool:
        raise Error(f"cannot start {threads} threads in process {process}")
    return pool


def map_file(path: Path) -> mmap:
    with path.open("rb") as file:
        return mmap(file.fileno(), 0, access=ACCESS_READ)


def write_whole(path: Path, contents: bytes | mmap) -> None:
    """By a rename, so that a model that is running from the old file keeps it."""
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".cairn-") as folder:
        draft = Path(folder, "draft")
        draft.write_bytes(contents)
        draft.replace(path)


def destroy(model: int, runners: list[tuple[int, int]]) -> None:
    for runner, _ in runners:
        runtime().cairn_runner_destroy(runner)
    runtime().cairn_model_destroy(model)


class Model:
    """Comes from `compile` or `load`. Any number of threads may run it at once, and it pickles."""

    def __init__(self, path: str | os.PathLike[str], threads: int = 0) -> None:
        why = Reason()
        self._model = runtime().cairn_model_load(os.fsencode(path), why)
        if not self._model:
            raise Error(decode(why.value))
        self._threads = threads
        self._idle: list[tuple[int, int]] = []  # runners, each with its pool
        weakref.finalize(self, destroy, self._model, self._idle).atexit = False

        description = runtime().cairn_model_description(self._model).contents
        self._inputs: list[Declaration] = description.inputs[: description.input_count]
        self._outputs: list[Declaration] = description.outputs[: description.output_count]
        self._input_names = [decode(declared.name) for declared in self._inputs]
        self._positions = {decode(declared.name): k for k, declared in enumerate(self._outputs)}

        # The files may be gone or replaced by the time that they are saved.
        self._code, self._weights = map_file(Path(path)), {}
        if description.weights_file:
            named = Path(path).resolve().parent / decode(description.weights_file)
            found = named if named.exists() else Path(path).with_name(named.name)
            self._weights[named.name] = map_file(found)

    def get_inputs(self) -> list[ValueInfo]:
        return list(map(value_info, self._inputs))

    def get_outputs(self) -> list[ValueInfo]:
        return list(map(value_info, self._outputs))

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        """Gives the named outputs, or all for None.

        An output that has one of the `buffers` is written there, and a view of it is returned. For
        a key-value cache, feed such a view back, and give the same buffer again.
        """
        lent = {self._position(name): buffer for name, buffer in (buffers or {}).items()}
        wanted = list(map(self._position, output_names or ())) or range(len(self._outputs))
        arguments = Arguments(list(lent.values()))
        inputs, outputs = self._gather(input_feed, arguments), (Value * len(self._outputs))()
        for k, buffer in lent.items():
            lend_buffer(outputs[k].tensor, buffer, self._outputs[k])

        error = self._call(inputs, outputs)
        results = list(map(Result, outputs))
        if error is not None:
            raise RunError(error)
        return [
            filled_part(lent[k], outputs[k].tensor)
            if k in lent
            else results[k].read(results[k].value)
            for k in wanted
        ]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a shared library, and beside it the weights if they are in a file of their own."""
        write_files(Path(path), self._code, self._weights)

    def __reduce__(self) -> tuple[Any, ...]:
        weights = {name: contents[:] for name, contents in self._weights.items()}
        return restore, (self._code[:], weights, self._threads)

    def _position(self, name: str) -> int:
        if name not in self._positions:
            raise RunError(f"the model has no output '{name}'; it has {list(self._positions)}")
        return self._positions[name]

    def _gather(self, feed: Mapping[str, Any], arguments: Arguments) -> ctypes.Array[Value]:
        for name in feed.keys() - self._input_names:
            raise RunError(f"the model has no input '{name}'; it has {self._input_names}")
        values = (Value * len(self._inputs))()
        for value, declared, name in zip(values, self._inputs, self._input_names, strict=True):
            if name not in feed and declared.kind != OPTIONAL:
                raise RunError(f"input '{name}' is missing")
            arguments.fill(value, feed.get(name), declared, declared.kind)
        return values

    def _take_runner(self, pool: int) -> int:
        while True:
            try:
                runner, its_pool = self._idle.pop()
            except IndexError:
                runner, its_pool = runtime().cairn_runner_create(self._model, pool), pool
            if not runner:
                raise MemoryError
            if its_pool == pool:
                return runner
            runtime().cairn_runner_destroy(runner)

    def _call(self, inputs: ctypes.Array[Value], outputs: ctypes.Array[Value]) -> str | None:
        pool = shared_pool(self._threads, os.getpid())
        runner = self._take_runner(pool)
        try:
            failed = runtime().cairn_run(runner, inputs, len(inputs), outputs, len(outputs))
            return decode(runtime().cairn_runner_error(runner)) if failed else None
        finally:
            self._idle.append((runner, pool))


def write_files(path: Path, code: bytes | mmap, weights: Mapping[str, bytes | mmap]) -> None:
    for name, contents in weights.items():
        write_whole(path.with_name(name), contents)
    write_whole(path, code)


def restore(code: bytes, weights: dict[str, bytes], threads: int) -> Model:
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder, "model.so"), code, weights)
        return Model(Path(folder, "model.so"), threads)


def load(path: str | os.PathLike[str], threads: int = 0) -> Model:
    """Loads an artifact, which is native code. 0 threads means one for each processor."""
    return Model(path, threads)
