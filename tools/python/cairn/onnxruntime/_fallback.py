"""A session of the real onnxruntime, for a model that Cairn refuses or is being compared on."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields
from enum import IntEnum
from typing import Any

from cairn._native import is_strict
from cairn._values import Array
from cairn.onnxruntime._binding import OrtValue, unwrapped
from cairn.onnxruntime._errors import ERRORS, Fail, StatusError
from cairn.onnxruntime._install import real_package
from cairn.onnxruntime._options import RunOptions, SessionOptions
from cairn.onnxruntime._source import ModelSource


class FallbackWarning(UserWarning):
    """A model runs on the real onnxruntime."""


@contextmanager
def own_errors() -> Iterator[None]:
    """The program catches the stand-in's classes."""
    try:
        yield
    except Exception as error:
        if type(error).__name__ in ERRORS:
            raise ERRORS[type(error).__name__](*error.args) from None
        raise


def translate(real: Any, value: Any) -> Any:
    if isinstance(value, IntEnum):
        return getattr(getattr(real, type(value).__name__), value.name)
    if isinstance(value, OrtValue):
        return real.OrtValue.ortvalue_from_numpy(value.numpy())
    return [translate(real, item) for item in value] if isinstance(value, list) else value


class RealSession:
    def __init__(self, source: ModelSource, options: SessionOptions) -> None:
        real, defaults = real_package(), SessionOptions()
        theirs = real.SessionOptions()
        self._lent = [(name, translate(real, [*given])) for name, given in options._calls]
        with own_errors():
            for name in (field.name for field in fields(options) if field.repr):
                if getattr(options, name) != getattr(defaults, name):
                    setattr(theirs, name, translate(real, getattr(options, name)))
            for key, value in options._entries.items():
                theirs.add_session_config_entry(key, value)
            for name, given in self._lent:
                getattr(theirs, name)(*given)
            self.session = real.InferenceSession(source.current(), theirs, ["CPUExecutionProvider"])

    def run(
        self,
        names: Sequence[str] | None,
        feed: Mapping[str, Any],
        options: RunOptions | None = None,
        buffers: Mapping[str, Array] | None = None,
    ) -> list[Any]:
        if options and options.terminate:
            raise Fail.saying("the call was cancelled")
        with own_errors():
            return list(self.session.run(names, {k: unwrapped(x) for k, x in feed.items()}))


def fall_back(source: ModelSource, options: SessionOptions, refusal: StatusError) -> RealSession:
    if is_strict() or not real_package():
        raise refusal from None
    session = RealSession(source, options)
    reason = str(refusal).split(" : ", 3)[-1]
    warnings.warn(
        f"{source.title} runs on onnxruntime, as Cairn refused it: {reason}",
        FallbackWarning,
        stacklevel=1,
    )
    return session
