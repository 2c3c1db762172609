"""OrtValue and IOBinding, which here are NumPy's arrays under other names."""

import ctypes
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cairn._native import Error
from cairn._values import Array, numpy_dtype
from cairn.onnxruntime._declarations import ELEMENTS, element_name
from cairn.onnxruntime._options import RunOptions, ignore

if TYPE_CHECKING:
    from cairn.onnxruntime._session import InferenceSession


def check_device(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"Cairn runs on the CPU, and has no device '{device_type}'")


def dtype_of(element_type: Any) -> np.dtype[Any]:
    """It is given as NumPy's type, or as ONNX's number."""
    is_number = isinstance(element_type, int)
    return numpy_dtype(ELEMENTS[element_type]) if is_number else np.dtype(element_type)


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    dtype = dtype_of(element_type)
    size = math.prod(shape) * dtype.itemsize
    if size and not address:
        raise RuntimeError("the address of a bound tensor is 0")
    memory = (ctypes.c_char * size).from_address(address) if size else bytearray()
    return np.ndarray(tuple(shape), dtype, memory)  # type: ignore[arg-type]


def unwrapped(value: Any) -> Any:
    return value._value if isinstance(value, OrtValue) else value


class OrtValue:
    def __init__(self, value: Any) -> None:
        self._value = value  # as `run` gives it: an array, a list, a dict or None

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: Array, /, onnx_element_type: int
    ) -> "OrtValue":
        return cls(np.asarray(data, order="C").view(dtype_of(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> "OrtValue":
        check_device(device_type)
        return cls(np.zeros(shape, dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError("this OrtValue is not a tensor")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **keywords: Any) -> object:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        dtype = self.numpy().dtype
        return ELEMENTS.index("string" if dtype.kind in "OSU" else dtype.name)

    def data_type(self) -> str:
        if self.is_tensor_sequence() and self._value:
            return f"seq({OrtValue(self._value[0]).data_type()})"
        return f"tensor({element_name(self.element_type())})"

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        items = self._value
        return isinstance(items, list) and all(isinstance(item, np.ndarray) for item in items)

    def update_inplace(self, data: "Array | OrtValue") -> None:
        old, new = self.numpy(), np.asarray(data)
        if (old.dtype, old.size) != (new.dtype, new.size):
            raise RuntimeError(f"cannot put {describe(new)} into {describe(old)}")
        old[...] = new.reshape(old.shape)


def describe(array: Array) -> str:
    return f"{array.dtype}{list(array.shape)}"


class IOBinding:
    def __init__(self, session: "InferenceSession") -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Array | None] = {}  # None where the run is to allocate it
        self._results: dict[str, Any] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        session = self._session
        known = [value.name for value in session.get_inputs()]
        if name not in known + [value.name for value in session.get_overridable_initializers()]:
            raise RuntimeError(f"the model has no input '{name}'; it has {known}")
        self._inputs[name] = unwrapped(arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        check_device(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        if buffer_ptr is None:
            self._outputs[name] = self._results[name] = None
        elif element_type is None or shape is None:
            raise ValueError("an output that has memory needs its `element_type` and `shape`")
        else:
            self._outputs[name] = self._results[name] = array_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._outputs[name] = self._results[name] = ortvalue.numpy()

    def get_outputs(self) -> list[OrtValue]:
        return list(map(OrtValue, self._results.values()))

    def copy_outputs_to_cpu(self) -> list[Any]:
        results = self._results.values()
        return [value.copy() if isinstance(value, np.ndarray) else value for value in results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results.clear()

    synchronize_inputs = synchronize_outputs = ignore

    def _direct_buffers(self) -> dict[str, Array]:
        """Compiled code may not write where it also reads, so such an output is copied there."""
        inputs = [value for value in self._inputs.values() if isinstance(value, np.ndarray)]
        return {
            name: buffer
            for name, buffer in self._outputs.items()
            if buffer is not None and not any(np.may_share_memory(buffer, x) for x in inputs)
        }

    def _run(self, options: RunOptions | None) -> None:
        if not self._outputs:
            raise RuntimeError("Error in execution: no output is bound")
        names = list(self._outputs)
        try:
            results = self._session._engine.run(
                names, self._inputs, options, self._direct_buffers()
            )
        except (Error, ValueError) as error:
            raise RuntimeError(f"Error in execution: {error}") from None
        for (name, buffer), result in zip(self._outputs.items(), results, strict=True):
            if buffer is None:
                self._results[name] = result
            elif (buffer.dtype, buffer.shape) != (result.dtype, result.shape):
                raise RuntimeError(
                    f"Error in execution: output '{name}' is {describe(result)}, "
                    f"but it is bound to {describe(buffer)}"
                )
            elif not np.may_share_memory(buffer, result):
                buffer[...] = result
