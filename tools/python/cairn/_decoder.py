"""A language model with its key-value cache. See docs/language-models.md."""

import json
import math
import operator
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from cairn._compiler import compile
from cairn._model import Model, load, map_file
from cairn._native import Error, RunError
from cairn._values import Array, Port

MODEL_FILES = ["model.onnx", "decoder_model_merged.onnx", "onnx/model.onnx"]
LINE = 64  # bytes
CHUNK = 512  # tokens in one call, which bounds the memory that a long prompt takes


def compile_folder(folder: Path, threads: int, options: dict[str, Any]) -> Model:
    """For one sequence, and for the logits of its last position."""
    sizes = {"batch_size": 1}
    if (config := folder / "genai_config.json").exists():
        try:
            described = json.loads(config.read_bytes())["model"]["decoder"]
            file = folder / described["filename"]
            if map_file(file).find(b"kv_cache_dim") >= 0:
                sizes["kv_cache_dim"] = described["head_size"]
        except (OSError, ValueError, LookupError, TypeError) as error:
            raise Error(f"'{config}' describes no decoder that can be read: {error!r}") from None
    else:
        files = [folder / name for name in MODEL_FILES if (folder / name).exists()]
        if not files:
            raise Error(f"'{folder}' has none of genai_config.json, {', '.join(MODEL_FILES)}")
        file = files[0]
    options = {"last_position": "logits", **options, "dim": sizes | options.get("dim", {})}
    return compile(file, threads=threads, **options)


class State:
    """An input that takes what an output gave in the step before."""

    def __init__(self, past: Port, present: Port, capacity: int, is_in_place: bool) -> None:
        shape = [1] + [
            given if isinstance(given, int) else made
            for given, made in zip(past.shape[1:], present.shape[1:], strict=True)
        ]
        self.is_cache = len(shape) == 4 and not isinstance(shape[2], int)
        # A sliding cache keeps its size, and slides only when it is full.
        self.grows = self.is_cache and past.shape[2] != present.shape[2]
        if self.is_cache:
            shape[2] = capacity
        self.shape = [size for size in shape if isinstance(size, int)]
        if len(self.shape) < len(shape):
            raise Error(f"the size of '{past.name}', {past.shape}, is open: fix it with dim=")
        self.dtype, self.is_in_place = past.dtype, is_in_place
        self.room: Array  # see `give_room`

    def keep(self, present: Array) -> None:
        self.room[tuple(map(slice, present.shape))] = present


def give_room(states: list[State]) -> None:
    """In one block, which NumPy puts on huge pages. They make a long context a tenth faster."""
    sizes = [-(-math.prod(state.shape) * state.dtype.itemsize // LINE) * LINE for state in states]
    try:
        block = np.zeros(sum(sizes) + LINE, np.uint8)
    except (MemoryError, ValueError):
        raise Error(f"no memory for a cache of {sum(sizes):,} bytes: lower the capacity") from None
    offset = -block.ctypes.data % LINE
    for state, size in zip(states, sizes, strict=True):
        state.room = np.ndarray(state.shape, state.dtype, block, offset)
        offset += size


class Decoder:
    """Runs a language model on one sequence of tokens, and keeps what it has seen.

    `source` is a folder from onnxruntime-genai's builder or from Optimum, or an artifact. The
    options are those of `cairn.compile`. One thread at a time may use a decoder.
    """

    def __init__(
        self,
        source: str | os.PathLike[str],
        capacity: int = 4096,
        threads: int = 0,
        **options: Any,
    ) -> None:
        self._capacity, self._length = operator.index(capacity), 0
        if self._capacity < 1:
            raise Error(f"the capacity must be at least one token, not {capacity}")
        if Path(source).is_dir():
            self._model = compile_folder(Path(source), threads, options)
        elif options:
            raise Error(f"{list(options)} are for compiling a folder, and '{source}' is none")
        else:
            self._model = load(source, threads)
        self._connect()

    def _connect(self) -> None:
        model = self._model
        if "logits" not in model._positions or "input_ids" not in model._input_names:
            raise Error("a decoder needs the input 'input_ids' and the output 'logits'")
        self._logits = model._positions["logits"]
        self._vocabulary = model._outputs[self._logits].shape[-1]
        self._lent: list[Array | None] = [None] * len(model._outputs)
        self._states: list[tuple[int, int, State]] = []
        self._others: list[tuple[int, Port]] = []
        for k, port in enumerate(model._inputs):
            name = re.sub(r"^past(_key_values)?", "present", port.name)
            if port.name in ("input_ids", "attention_mask", "position_ids", "use_cache_branch"):
                self._others.append((k, port))
            elif name != port.name and name in model._positions:
                is_in_place = model._metadata.get(f"cairn.cache:{name}") == port.name
                position = model._positions[name]
                state = State(port, model._outputs[position], self._capacity, is_in_place)
                self._states.append((k, position, state))
            else:
                raise Error(f"a decoder has nothing to give the model's input '{port.name}'")
        if not self._states:
            raise Error("the model takes no past: export it as text-generation-with-past")
        give_room([state for _, _, state in self._states])
        for _, position, state in self._states:
            self._lent[position] = state.room if state.is_in_place else None
        self._copied = [(k, state) for _, k, state in self._states if not state.is_in_place]

    @property
    def capacity(self) -> int:
        return self._capacity

    @property
    def length(self) -> int:
        """How many tokens the cache holds."""
        return self._length

    def feed(self, tokens: Iterable[int]) -> Array:
        """Adds the tokens, and gives the logits of the one that would follow them."""
        ids = np.asarray(tokens if isinstance(tokens, np.ndarray) else list(tokens))
        if ids.ndim != 1 or not len(ids) or ids.dtype.kind not in "iu":
            raise RunError("feed takes a flat list of at least one token, each an integer")
        if self._length + len(ids) > self._capacity:
            raise RunError(
                f"{len(ids)} more tokens do not fit: the cache holds {self._length}, and its "
                f"capacity is {self._capacity}\n  rewind, or make a decoder with a larger capacity"
            )
        for token in ids.tolist():
            if token < 0 or (isinstance(self._vocabulary, int) and token >= self._vocabulary):
                raise RunError(f"token {token} is not in the vocabulary of {self._vocabulary}")
        # After a failure or Ctrl-C, a cache only has rows beyond its length. Other state goes back.
        saved = [(state, state.room.copy()) for _, state in self._copied if not state.is_cache]
        try:
            for first in range(0, len(ids), CHUNK):
                logits = self._step(ids[first : first + CHUNK], self._length + first)
        except BaseException:
            for state, contents in saved:
                state.keep(contents)
            raise
        self._length += len(ids)
        return logits

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        length = operator.index(length)
        if not 0 <= length <= self._length:
            raise RunError(f"cannot keep {length} tokens: the cache holds {self._length}")
        recurrent = [state for _, state in self._copied if not state.is_cache]
        if recurrent and 0 < length < self._length:
            raise RunError("this model has a recurrent state, so it can only rewind to 0")
        for state in recurrent if not length else ():
            state.room[...] = 0
        self._length = length

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the artifact, from which a decoder starts with no compiling. It has no tokens."""
        self._model.save(path)

    def _step(self, ids: Array, past: int) -> Array:
        model, total = self._model, past + len(ids)
        inputs: list[Any] = [None] * len(model._inputs)
        for k, port in self._others:
            if port.name == "input_ids":
                inputs[k] = ids[None].astype(port.dtype)
            elif port.name == "attention_mask":
                inputs[k] = np.ones((1, total), port.dtype)
            elif port.name == "position_ids":
                inputs[k] = np.arange(past, total, dtype=port.dtype)[None]
            else:
                inputs[k] = np.array([past > 0])
        for k, _, state in self._states:
            part = state.room[:, :, :past] if state.grows else state.room
            inputs[k] = part if state.is_in_place else np.ascontiguousarray(part)
        values = model._call(inputs, self._lent, None, 0)
        for k, state in self._copied:
            state.keep(model._outputs[k].result(values[k]))
        logits: Array = model._outputs[self._logits].result(values[self._logits])
        return logits.reshape(-1, logits.shape[-1])[-1, :]
