"""Between NumPy's arrays and the runtime's values. No tensor of numbers is copied on the way."""

import ctypes
import math
import weakref
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from cairn._native import (
    MAX_RANK,
    OPTIONAL,
    SEQUENCE,
    STRING,
    TENSOR,
    Declaration,
    RunError,
    Tensor,
    Value,
    decode,
    encode,
    runtime,
)

Array = NDArray[Any]


@cache
def numpy_dtype(dtype: int) -> np.dtype[Any]:
    name = decode(runtime().cairn_dtype_name(dtype))
    return np.dtype(object if dtype == STRING else getattr(ml_dtypes, name, name))


def is_signed_nibble(dtype: np.dtype[Any]) -> bool:
    """ml_dtypes keeps only the low bits of these, and Cairn extends their sign."""
    return dtype.name in ("int4", "int2")


def describe(tensor: Tensor, array: Array, dtype: int) -> None:
    if array.ndim > MAX_RANK:
        raise RunError(f"an array has {array.ndim} dimensions; the limit is {MAX_RANK}")
    tensor.dtype, tensor.rank, tensor.data = dtype, array.ndim, array.ctypes.data
    tensor.shape[: array.ndim] = array.shape
    if not array.flags.c_contiguous:
        set_strides(tensor, array)


def set_strides(tensor: Tensor, array: Array) -> None:
    tensor.strided = 1
    tensor.strides[: array.ndim] = [stride // array.itemsize for stride in array.strides]


class Arguments:
    """Fills in the values of one call, and keeps alive what they point to."""

    def __init__(self, buffers: list[Array]) -> None:
        self.buffers = buffers
        self.kept: list[object] = []

    def fill_tensor(self, tensor: Tensor, given: object, declared: Declaration) -> None:
        dtype = numpy_dtype(declared.dtype)
        is_typed = isinstance(given, np.ndarray | np.generic) and declared.dtype != STRING
        array = np.asarray(given, None if is_typed else dtype)
        if array.dtype != dtype:
            raise RunError(
                f"input '{decode(declared.name)}' is {array.dtype}, but the model takes {dtype}\n"
                f"  convert it with .astype('{dtype}')"
            )
        if declared.dtype == STRING:
            texts = [text if isinstance(text, bytes) else encode(text) for text in array.flat]
            pointers = (ctypes.c_char_p * len(texts))(*texts)
            array = np.frombuffer(memoryview(pointers).cast("B"), np.uintp).reshape(array.shape)
        elif is_signed_nibble(dtype):
            array = array.astype(np.int8)
        is_dense = array.flags.c_contiguous and array.flags.aligned
        if not is_dense and not any(array.ctypes.data == b.ctypes.data for b in self.buffers):
            array = np.array(array, order="C")
        self.kept.append(array)
        describe(tensor, array, declared.dtype)

    def fill(self, value: Value, given: Any, declared: Declaration, kind: int) -> None:
        value.kind = kind
        if kind == TENSOR:
            self.fill_tensor(value.tensor, given, declared)
            return
        items = list(given) if kind == SEQUENCE else [] if given is None else [given]
        values = (Value * (len(items) + 1))()
        self.kept.append(values)
        value.count, value.items = len(items), ctypes.addressof(values)
        for item_value, item in zip(values, items, strict=False):
            self.fill(
                item_value, item, declared, declared.item_kind if kind == OPTIONAL else TENSOR
            )


def lend_buffer(tensor: Tensor, buffer: Array, declared: Declaration) -> None:
    dtype = numpy_dtype(declared.dtype)
    is_fit = buffer.flags.c_contiguous and buffer.flags.writeable and buffer.ndim == declared.rank
    if not is_fit or buffer.dtype != dtype or declared.kind != TENSOR or dtype.hasobject:
        raise RunError(
            f"the buffer for '{decode(declared.name)}' must be a contiguous, writeable array "
            f"of {dtype} with {declared.rank} dimensions"
        )
    tensor.data, tensor.capacity = buffer.ctypes.data, buffer.nbytes
    set_strides(tensor, buffer)


def filled_part(buffer: Array, tensor: Tensor) -> Array:
    corner: Any = (*map(slice, tensor.shape[: buffer.ndim]), ...)
    part: Array = buffer[corner]
    return part


class Result:
    """An output, which is released when the last array that looks at it goes."""

    def __init__(self, value: Value) -> None:
        self.value = Value.from_buffer_copy(value)
        weakref.finalize(
            self, runtime().cairn_value_release, ctypes.byref(self.value)
        ).atexit = False

    def read_tensor(self, tensor: Tensor) -> Array:
        shape, dtype = tensor.shape[: tensor.rank], numpy_dtype(tensor.dtype)
        count = math.prod(shape)
        if not count:
            return np.empty(shape, dtype)
        if tensor.dtype == STRING:
            texts = (ctypes.c_char_p * count).from_address(tensor.data)
            return np.array(list(map(decode, texts)), object).reshape(shape)
        memory = (ctypes.c_char * (count * dtype.itemsize)).from_address(tensor.data)
        memory.owner = self  # type: ignore[attr-defined]
        array = np.frombuffer(memoryview(memory), dtype).reshape(shape)
        return array.view(np.int8).astype(dtype) if is_signed_nibble(dtype) else array

    def read(self, value: Value) -> Any:
        if value.kind == TENSOR:
            return self.read_tensor(value.tensor)
        values = (Value * value.count).from_address(value.items) if value.count else ()
        items = [self.read(item) for item in values]
        return items if value.kind == SEQUENCE else items[0] if items else None
