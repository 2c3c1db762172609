"""The compiled code behind a session.

Cairn holds a model to its declarations, and onnxruntime takes more: inputs of no declared rank,
axes that share a name but differ, and values for initializers. A call that the code at hand refuses
is looked at more closely, and gets a variant of the model that is compiled to take it.
"""

import itertools
import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Protocol

import numpy as np

from cairn._compiler import obtain
from cairn._model import Model
from cairn._native import BAD_ARGUMENT, CompileError, RunError
from cairn._values import Array, numpy_dtype
from cairn.onnxruntime._binding import unwrapped
from cairn.onnxruntime._declarations import ELEMENTS, Axis, Declarations, NodeArg, element_name
from cairn.onnxruntime._errors import Fail, InvalidArgument, StatusError
from cairn.onnxruntime._fallback import RealSession, fall_back
from cairn.onnxruntime._options import RunOptions, SessionOptions
from cairn.onnxruntime._source import ModelSource

DATA_FOLDER = "session.model_external_initializers_file_folder_path"
TENSOR_ELEMENTS = {f"tensor({element_name(k)})": name for k, name in enumerate(ELEMENTS)}
chosen_seed: int | None = None


def set_seed(seed: int) -> None:
    """For the random operators of sessions that are made afterwards."""
    global chosen_seed
    chosen_seed = seed


class Engine(Protocol):
    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None = None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]: ...


class Variant(NamedTuple):
    overridden: tuple[str, ...] = ()
    ranks: tuple[tuple[str, int], ...] = ()  # of the inputs that declare none
    untied: frozenset[str] = frozenset()  # names that do not make their axes equal


def translated(error: RunError) -> StatusError:
    return (InvalidArgument if error._status == BAD_ARGUMENT else Fail).saying(error)


def is_tensor(value: NodeArg) -> bool:
    return value.type in TENSOR_ELEMENTS


def as_declared(value: NodeArg, given: Any) -> Any:
    """onnxruntime casts a list to the input's type, whatever that loses."""
    if not (is_tensor(value) and isinstance(given, list | tuple)):
        return unwrapped(given)
    try:
        return np.array(given, numpy_dtype(TENSOR_ELEMENTS[value.type]))
    except (OverflowError, TypeError, ValueError):
        return given  # the model says what is wrong with it


def fix_sizes(values: Sequence[NodeArg], options: SessionOptions) -> bool:
    """Applies the free-dimension overrides, and tells whether any had something to apply to."""
    by_name = options._overrides("name")
    by_denotation = {key.lower(): size for key, size in options._overrides("denotation").items()}
    found = False
    for value in values:
        for k, (axis, denotation) in enumerate(zip(value.shape, value._denotations, strict=True)):
            size = by_name.get(str(axis), by_denotation.get(denotation.lower()))
            if size is not None and not isinstance(axis, int):
                value.shape[k], found = size, True
    return found


class CompiledEngine:
    def __init__(
        self, source: ModelSource, declared: Declarations, options: SessionOptions
    ) -> None:
        self._source, self._declared, self._options = source, declared, options
        self._has_overrides = fix_sizes(declared.inputs + declared.overridable, options)
        self._variants: dict[Variant, Model | RealSession] = {}
        self._untied: frozenset[str] = frozenset()
        self._real: RealSession | None = None
        self._lock = Lock()
        self._last: Model | None = None
        stream = int.from_bytes(os.urandom(4)) if chosen_seed is None else chosen_seed % 2**32
        self._seeds = itertools.count(stream << 32)  # see `seed` in abi.h

    def start(self) -> Engine:
        """Compiles the model as it is declared, if that is enough, and gives what is to run it."""
        if any(is_tensor(value) and not value._has_rank for value in self._declared.inputs):
            return self
        chosen = self._variant(Variant())
        if isinstance(chosen, RealSession):
            return chosen
        self._complete_outputs(chosen)
        return self

    def _complete_outputs(self, model: Model) -> None:
        for value, inferred in zip(self._declared.outputs, model.get_outputs(), strict=False):
            value.type = value.type or inferred.type
            if not value._has_rank and is_tensor(value):
                value.shape = inferred.shape
            elif len(value.shape) == len(inferred.shape):
                for k, size in enumerate(inferred.shape):
                    if isinstance(size, int) or value.shape[k] is None:
                        value.shape[k] = size if str(size).replace("_", "").isalnum() else None

    # --- Compiling

    def _inputs(self, overridden: Sequence[str]) -> list[NodeArg]:
        given = [value for value in self._declared.overridable if value.name in overridden]
        return self._declared.inputs + given

    def _shapes(self, variant: Variant) -> dict[str, list[Axis]]:
        ranks, aliases = dict(variant.ranks), dict[str, str]()

        def spelled(axis: Axis) -> Axis:
            if not isinstance(axis, str):
                return axis
            if axis in variant.untied or axis in ("?", "None", "-1"):
                return None
            return axis if axis.isidentifier() else aliases.setdefault(axis, f"dim.{len(aliases)}")

        return {
            value.name: list(map(spelled, value.shape)) or [None] * ranks.get(value.name, 0)
            for value in filter(is_tensor, self._inputs(variant.overridden))
        }

    def _announce(self) -> None:
        if sys.stderr and sys.stderr.isatty():
            print(f"cairn: compiling {self._source.title}, once", file=sys.stderr, flush=True)

    def _compile(self, variant: Variant) -> Model:
        settings: dict[str, object] = {"override": variant.overridden}
        if variant.ranks or variant.untied or self._has_overrides:
            settings["shape"] = self._shapes(variant)
        given, folder = self._source.given, self._options._entries.get(DATA_FOLDER)
        name = given if isinstance(given, Path) else Path(folder, "model.onnx") if folder else None
        threads = max(self._options.intra_op_num_threads, 0)
        return obtain(self._source.current(), threads, settings, self._announce, name)

    def _compile_or_fall_back(self, variant: Variant) -> Model | RealSession:
        try:
            return self._compile(variant)
        except CompileError as error:
            refusal = Fail.saying(error)
        # The graph may be impossible only where axes of one name are equal.
        uses = Counter(axis for value in self._inputs(variant.overridden) for axis in value.shape)
        shared = frozenset(axis for axis in uses if isinstance(axis, str) and uses[axis] > 1)
        if not shared <= variant.untied:
            return self._compile_or_fall_back(variant._replace(untied=shared))
        self._real = self._real or fall_back(self._source, self._options, refusal)
        return self._real

    def _variant(self, variant: Variant) -> Model | RealSession:
        with self._lock:
            if variant not in self._variants:
                self._variants[variant] = self._compile_or_fall_back(variant)
        chosen = self._variants[variant]
        if isinstance(chosen, Model):
            self._last = chosen
        return chosen

    # --- Calls

    def _variant_for(self, feed: Mapping[str, Any]) -> Variant:
        overridden = tuple(value.name for value in self._declared.overridable if value.name in feed)
        ranks, sizes = [], dict[str, int]()
        for value in filter(is_tensor, self._inputs(overridden)):
            shape = getattr(feed[value.name], "shape", ())
            if not value._has_rank:
                ranks.append((value.name, len(shape)))
            elif len(shape) == len(value.shape):
                for axis, size in zip(value.shape, shape, strict=True):
                    if isinstance(axis, str) and sizes.setdefault(axis, size) != size:
                        self._untied |= {axis}
        return Variant(overridden, tuple(ranks), self._untied)

    def _adapted(self, feed: Mapping[str, Any]) -> dict[str, Any]:
        required = (value for value in self._declared.inputs if "optional" not in value.type)
        missing = [value.name for value in required if value.name not in feed]
        if missing:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            )
        values = self._inputs(list(feed))
        return {**feed} | {x.name: as_declared(x, feed[x.name]) for x in values if x.name in feed}

    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None = None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        flag, seed = options._flag if options else None, next(self._seeds)
        if self._last:
            try:
                return self._last._run(names, feed, buffers, flag, seed)
            except RunError as error:
                if error._status != BAD_ARGUMENT:
                    raise translated(error) from None
        feed = self._adapted(feed)
        chosen = self._variant(self._variant_for(feed))
        if isinstance(chosen, RealSession):
            return chosen.run(names, feed, options)
        try:
            return chosen._run(names, feed, buffers, flag, seed)
        except RunError as error:
            raise translated(error) from None
