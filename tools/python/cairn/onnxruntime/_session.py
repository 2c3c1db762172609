"""InferenceSession."""

import os
import shutil
import warnings
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import fields
from pathlib import Path
from threading import Thread
from typing import Any

from cairn.onnxruntime._binding import IOBinding, OrtValue
from cairn.onnxruntime._declarations import ModelMetadata, NodeArg
from cairn.onnxruntime._engine import CompiledEngine, Engine
from cairn.onnxruntime._errors import Fail, StatusError
from cairn.onnxruntime._fallback import RealSession, fall_back
from cairn.onnxruntime._options import RunOptions, SessionOptions, ignore
from cairn.onnxruntime._source import ModelSource

CPU = "CPUExecutionProvider"
Providers = Sequence[str | tuple[str, Mapping[str, Any]]]

# Each may put an engine of its own around a new session's. --compare adds one.
wrappers: list[Callable[[Engine, ModelSource, SessionOptions], Engine]] = []


def check_providers(providers: Providers | None) -> None:
    for provider in providers or ():
        name = provider if isinstance(provider, str) else provider[0]
        if name not in (CPU, "AzureExecutionProvider"):
            warnings.warn(f"Cairn has no provider '{name}', and runs on the CPU", stacklevel=3)


def check_weights_are_the_models(options: SessionOptions) -> None:
    for name, _ in options._calls:
        if "initializer" in name:
            raise Fail.saying(f"weights come from the model's files, and not from {name}")


def save_copy(source: ModelSource, path: Path) -> None:
    """For a program that means to load the optimised model later."""
    model = source.current()
    if isinstance(model, bytes):
        path.write_bytes(model)
    elif not (path.exists() and path.samefile(model)):
        shutil.copyfile(model, path)


class InferenceSession:
    """Programs read the attributes `_model_path` to `_provider_options`, as they do there."""

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **ignored: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"Unable to load from type '{type(path_or_bytes)}'")
        given = os.fspath(path_or_bytes)
        self._model_path = given if isinstance(given, str) else None
        self._model_bytes = given if isinstance(given, bytes) else None
        self._sess_options = options = sess_options or SessionOptions()
        self._providers = [CPU]
        self._provider_options: dict[str, dict[str, str]] = {CPU: {}}
        check_providers(providers)

        # The program may change its options for its next session.
        options = copy(options)
        options._entries, options._calls = copy(options._entries), copy(options._calls)
        source = ModelSource(given)
        self._engine = self._start(source, options)
        if options.optimized_model_filepath and not isinstance(self._engine, RealSession):
            save_copy(source, Path(options.optimized_model_filepath))
        for wrap in wrappers:
            self._engine = wrap(self._engine, source, options)

    def _start(self, source: ModelSource, options: SessionOptions) -> Engine:
        engine: Engine
        try:
            declared = source.declarations()
            check_weights_are_the_models(options)
        except StatusError as refusal:
            engine = fall_back(source, options, refusal)
        else:
            engine = CompiledEngine(source, declared, options).start()
            self._inputs_meta, self._outputs_meta = declared.inputs, declared.outputs
            self._overridable_initializers = declared.overridable
            self._model_meta = declared.metadata
        if isinstance(engine, RealSession):
            self._declare_as(engine.session)
        return engine

    def _declare_as(self, real: Any) -> None:
        self._inputs_meta, self._outputs_meta, self._overridable_initializers = (
            [NodeArg(value.name, value.type, value.shape) for value in values]
            for values in (
                real.get_inputs(),
                real.get_outputs(),
                real.get_overridable_initializers(),
            )
        )
        theirs = real.get_modelmeta()
        self._model_meta = ModelMetadata(*(getattr(theirs, f.name) for f in fields(ModelMetadata)))

    # --- What it is

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return self._providers

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        check_providers(providers)

    def end_profiling(self) -> str:
        return ""

    def get_profiling_start_time_ns(self) -> int:
        return 0

    enable_fallback = disable_fallback = set_ep_dynamic_options = ignore

    # --- Calls

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        return self._engine.run(output_names, input_feed, run_options)

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        results = self._engine.run(output_names, input_dict_ort_values, run_options)
        return list(map(OrtValue, results))

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: object,
        run_options: RunOptions | None = None,
    ) -> None:
        def work(feed: Mapping[str, Any]) -> None:
            try:
                results, failure = self._engine.run(output_names, feed, run_options), ""
            except Exception as error:
                results, failure = [], str(error)
            callback(results, user_data, failure)

        Thread(target=work, args=[dict(input_feed)]).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if iobinding._session is not self:
            raise ValueError("the IOBinding belongs to another session")
        iobinding._run(run_options)
