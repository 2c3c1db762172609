"""A compiled model, with the calls that users of onnxruntime know."""

import os
import tempfile
import weakref
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from mmap import ACCESS_READ, mmap
from pathlib import Path
from threading import get_ident, main_thread
from typing import Any

from cairn._maps import MapPort, join_maps
from cairn._native import OPTIONAL, Error, Reader, Reading, RunError, extension
from cairn._values import Array, filled_part


@dataclass(frozen=True)
class ValueInfo:
    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]  # None where the data decides


class Process:
    """What each call needs to know of it, kept up to date without asking the system."""

    def __init__(self) -> None:
        self.id, self.main_thread = os.getpid(), main_thread().ident
        os.register_at_fork(after_in_child=self._note_fork)

    def _note_fork(self) -> None:
        self.id, self.main_thread = os.getpid(), get_ident()


PROCESS = Process()


@cache
def shared_pool(threads: int, process: int) -> object:
    """Models share their workers. A forked process has none of its parent's, and gets its own."""
    pool = extension().create_pool(threads)
    if pool is None:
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


class Model:
    """Comes from `compile` or `load`. Any number of threads may run it at once, and it pickles."""

    def __init__(self, path: str | os.PathLike[str], threads: int = 0) -> None:
        try:
            self._model = extension().load(os.fsencode(path))
        except (RuntimeError, ValueError) as error:
            raise Error(str(error)) from None
        self._threads, self._native = threads, extension()
        self._idle: list[tuple[object, int]] = []  # runners, each with the process that made it

        description = extension().describe(self._model)
        self._metadata: dict[str, str] = dict(description["metadata"])
        self._inputs = [*join_maps(description["inputs"], description["metadata"]).values()]
        self._outputs = join_maps(description["outputs"], description["metadata"])
        self._input_names = {port.name: None for port in self._inputs}.keys()
        self._input_dtypes = {p.name: p.dtype if p.is_plain else None for p in self._inputs}
        self._readers = {k: port.reader(k) for k, port in self._outputs.items()}
        self._all_readers = [*self._readers.values()]
        self._positions = {port.name: k for k, port in self._outputs.items()}
        self._spares: list[object] = [None] * len(description["outputs"])  # see native/block.c
        weakref.finalize(self, self._spares.clear).atexit = False

        # The files may be gone or replaced by the time that they are saved.
        self._code, self._weights = map_file(Path(path)), {}
        if description["weights_file"]:
            named = Path(path).resolve().parent / description["weights_file"]
            found = named if named.exists() else Path(path).with_name(named.name)
            self._weights[named.name] = map_file(found)

    @property
    def metadata(self) -> dict[str, str]:
        """The model's `metadata_props`."""
        return {key: text for key, text in self._metadata.items() if not key.startswith("cairn.")}

    def get_inputs(self) -> list[ValueInfo]:
        return [ValueInfo(port.name, port.type, port.shape[:]) for port in self._inputs]

    def get_outputs(self) -> list[ValueInfo]:
        return [ValueInfo(port.name, port.type, port.shape[:]) for port in self._outputs.values()]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        buffers: Mapping[str, Array] | None = None,
        seed: int = 0,
    ) -> list[Any]:
        """Gives the named outputs, or all for None.

        An output that has one of the `buffers` is written there, and a view of it is returned. For
        a key-value cache, feed such a view back, and give the same buffer again.

        Random operators draw the same numbers for the same `seed`.
        """
        return self._run(output_names, input_feed, buffers, None, seed)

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

    def _run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        buffers: Mapping[str, Array] | None,
        flag: Array | None,
        seed: int,
    ) -> list[Any]:
        """`flag` is one int32. The call ends as soon as that is 1."""
        readers = self._all_readers
        if names:
            readers = [self._readers[self._position(name)] for name in dict.fromkeys(names)]
        if buffers:
            results: list[Any] = self._fill(buffers, feed, readers, flag, seed)
        else:
            results = self._call(feed, None, flag, seed, readers, self._input_dtypes)
            if results is None:
                results = self._call(self._gather(feed, ()), None, flag, seed, readers)
        if names and len(names) > len(results):
            return [*map(dict(zip(dict.fromkeys(names), results, strict=True)).get, names)]
        return results

    def _fill(
        self,
        buffers: Mapping[str, Array],
        feed: Mapping[str, Any],
        readers: list[Reader],
        flag: Array | None,
        seed: int,
    ) -> Any:
        lent: list[Any] = [None] * len(self._spares)
        for name, buffer in buffers.items():
            self._outputs[self._position(name)].check_buffer(buffer)
            lent[self._positions[name]] = buffer
        readers = [
            (k, way, means)
            if lent[k] is None
            else (k, Reading.BY_FUNCTION, partial(filled_part, lent[k]))
            for k, way, means in readers
        ]
        addresses = set(map(self._native.address, buffers.values()))
        return self._call(self._gather(feed, addresses), lent, flag, seed, readers)

    def _gather(self, feed: Mapping[str, Any], lent: Container[int]) -> list[object]:
        if feed.keys() != self._input_names:
            for name in feed.keys() - self._input_names:
                raise RunError(f"the model has no input '{name}'; it has {list(self._input_names)}")
            for port in self._inputs:
                if port.name not in feed and port.kind != OPTIONAL:
                    raise RunError(f"input '{port.name}' is missing")
        arguments: list[Any] = []
        for port in self._inputs:
            argument: Any = port.argument(feed.get(port.name), lent)
            arguments += argument if isinstance(port, MapPort) else [argument]
        return arguments

    def _call(
        self,
        inputs: object,
        lent: list[Any] | None,
        flag: Array | None,
        seed: int,
        readers: list[Reader] | None = None,
        dtypes: dict[str, Any] | None = None,
    ) -> Any:
        try:
            runner, process = self._idle.pop()
        except IndexError:
            runner, process = None, 0
        if process != PROCESS.id:
            process = PROCESS.id
            runner = self._native.create_runner(self._model, shared_pool(self._threads, process))
        is_main = get_ident() == PROCESS.main_thread
        try:
            return self._native.run(
                runner, inputs, dtypes, lent, readers, self._spares, flag, seed, is_main
            )
        except RuntimeError as failure:
            error = RunError(failure.args[0])
            error._status = failure.args[1] if failure.args[1:] else error._status
            raise error from None
        finally:
            self._idle.append((runner, process))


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
