"""Between NumPy's arrays and the extension's values. No tensor of numbers is copied on the way."""

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from cairn._native import OPTIONAL, SEQUENCE, TENSOR, Reader, Reading, RunError, extension

Array = np.ndarray[Any, np.dtype[Any]]
ONNX_NAMES = {"float32": "float", "float64": "double"}


@cache
def numpy_dtype(name: str) -> np.dtype[Any]:
    if name == "string":
        return np.dtype(object)
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    import ml_dtypes

    small: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return small


def changed_by(cast: Array, exact: Array) -> Any:
    """Where a conversion did more than round to the nearest float."""
    if "float" not in cast.dtype.name:
        return cast.astype(object) != exact.astype(object)
    return np.isfinite(exact.astype(float)) & ~np.isfinite(cast.astype(float))


class Port:
    """An input or an output of a model."""

    def __init__(
        self, name: str, kind: int, item_kind: int, element: str, shape: list[int | str | None]
    ) -> None:
        self.name, self.kind, self.item_kind, self.shape = name, kind, item_kind, shape
        self.element, self.dtype = element, numpy_dtype(element)
        # ml_dtypes keeps only the low bits of these, and Cairn extends their sign.
        self.is_signed_nibble = element in ("int4", "int2")
        self.is_plain = kind == TENSOR and element != "string" and not self.is_signed_nibble

    @property
    def type(self) -> str:
        text = f"tensor({ONNX_NAMES.get(self.element, self.element.replace('_', ''))})"
        if SEQUENCE in (self.kind, self.item_kind):
            text = f"seq({text})"
        return f"optional({text})" if self.kind == OPTIONAL else text

    # --- Inputs

    def argument(self, given: Any, lent: Container[int]) -> object:
        """`lent` has the addresses of the call's buffers. A view of one keeps its strides."""
        if self.is_plain and type(given) is np.ndarray and given.dtype == self.dtype:
            flags = given.flags
            if flags.c_contiguous and flags.aligned:
                return given
        return self._value(given, self.kind, lent)

    def _refuse(self, fault: str) -> RunError:
        return RunError(f"input '{self.name}' {fault}")

    def _value(self, given: Any, kind: int, lent: Container[int]) -> object:
        if kind == OPTIONAL:
            return [] if given is None else [self._value(given, self.item_kind, lent)]
        if given is None:
            raise self._refuse(f"has None where the model takes a value of {self.type}")
        if kind == SEQUENCE:
            if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
                raise self._refuse(f"is a {type(given).__name__}, but the model takes a list")
            return [self._value(item, TENSOR, ()) for item in given]
        if isinstance(given, np.ndarray) and np.any(getattr(given, "mask", False)):
            raise self._refuse("has masked elements\n  give them values with .filled()")
        if self.element == "string":
            texts = np.asarray(given, object)
            return texts.shape, self._texts(texts.ravel().tolist())
        array = self._numbers(given)
        if self.is_signed_nibble:
            array = array.astype(np.int8)
        is_dense = array.flags.c_contiguous and array.flags.aligned
        return array if is_dense or extension().address(array) in lent else array.copy()

    def _texts(self, given: list[Any]) -> tuple[bytes, ...]:
        """All at once, unless one of them is not a plain `str`."""
        with suppress(TypeError, UnicodeError):
            texts = "\0".join(given).encode(errors="surrogateescape").split(b"\0")
            if len(texts) == len(given):
                return tuple(texts)
        return tuple(map(self._text, given))

    def _text(self, given: object) -> bytes:
        if not isinstance(given, str | bytes):
            raise self._refuse(f"holds a {type(given).__name__}, but the model takes strings")
        try:
            text = given if isinstance(given, bytes) else given.encode(errors="surrogateescape")
        except UnicodeError as error:
            raise self._refuse(f"holds a string that is not Unicode: {error}") from None
        if b"\0" in text:
            raise self._refuse("holds a string with a NUL, which Cairn's strings cannot contain")
        return text

    def _numbers(self, given: Any) -> Array:
        """Python's own numbers have no type, and are converted. Anything else must have ours."""
        try:
            array = np.asarray(given)
        except (TypeError, ValueError) as error:
            raise self._refuse(f"is not an array: {error}") from None
        if array.dtype == self.dtype:
            return array
        if isinstance(given, list | tuple | range) or type(given) in (bool, int, float):
            return self._convert(given, array)
        raise self._refuse(
            f"is {array.dtype}, but the model takes {self.dtype}\n"
            f"  convert it with .astype('{self.dtype}')"
        )

    def _convert(self, given: Any, exact: Array) -> Array:
        if not np.can_cast(exact.dtype, float):
            for item in np.asarray(given, object).flat:
                if isinstance(item, str | bytes | complex) or not hasattr(item, "__float__"):
                    raise self._refuse(f"holds {item!r}, but the model takes {self.dtype}")
        if exact.dtype.kind == "f" and "int" in self.element:
            exact = np.asarray(given, object)  # NumPy rounds large integers that are among floats
        try:
            with np.errstate(all="ignore"):
                cast = exact.astype(self.dtype)
        except (OverflowError, TypeError, ValueError) as error:
            raise self._refuse(f"holds a number that is no {self.dtype}: {error}") from None
        for item in exact[changed_by(cast, exact)].flat:
            raise self._refuse(f"holds {item}, which is no {self.dtype}")
        return cast

    # --- Outputs

    def check_buffer(self, buffer: Array) -> None:
        is_fit = isinstance(buffer, np.ndarray) and buffer.flags.carray
        if not is_fit or (buffer.dtype, buffer.ndim) != (self.dtype, len(self.shape)):
            raise RunError(
                f"the buffer for '{self.name}' must be a contiguous, writeable array "
                f"of {self.dtype} with {len(self.shape)} dimensions"
            )
        if self.kind != TENSOR or self.element == "string":
            raise RunError(f"output '{self.name}' is {self.type}, which takes no buffer")

    def reader(self, position: int) -> Reader:
        if self.is_plain:
            return position, Reading.AS_ARRAY, self.dtype
        return position, Reading.BY_FUNCTION, self.result

    def result(self, value: Any) -> Any:
        if self.is_plain:
            return np.ndarray(value[0], self.dtype, value[1])
        return self._read(value, self.kind)

    def _read(self, value: Any, kind: int) -> Any:
        if kind == OPTIONAL:
            return self._read(value[0], self.item_kind) if value else None
        if kind == SEQUENCE:
            return [self._read(item, TENSOR) for item in value]
        shape, contents = value
        if self.element == "string":
            return np.array(contents, object).reshape(shape)
        if self.is_signed_nibble:
            return np.ndarray(shape, np.int8, contents).astype(self.dtype)
        return np.ndarray(shape, self.dtype, contents)


def filled_part(buffer: Array, value: tuple[list[int], None]) -> Array:
    corner: Any = (*map(slice, value[0]), ...)
    part: Array = buffer[corner]
    return part
