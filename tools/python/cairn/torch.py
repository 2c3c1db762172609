"""`torch.compile(model, backend="cairn")`, for inference. See docs/pytorch.md.

PyTorch hands over a graph whose arguments are tensors, weights among them, and sizes. At its first
call the weights are frozen into it, and PyTorch's own exporter turns it into ONNX.
"""

import logging
import tempfile
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export.graph_signature import OutputKind

import cairn
from cairn._native import BAD_ARGUMENT, is_strict
from cairn._values import Array, numpy_dtype

__all__ = ["backend"]

MOST_FREEZES = 8  # of one graph. After that, the weights that differ are taken as inputs
INTEGERS = {1: torch.uint8, 2: torch.int16}  # by size, for the floats that NumPy lacks
# A number that is no tensor's size travels as the size of an empty one, so that it stays symbolic.
# The offset keeps that size positive, and away from the 0 and 1 that PyTorch makes constants of.
OFFSET = 2**40
RANDOM_OPERATORS = "Random", "Bernoulli", "Multinomial", "Dropout"
State = tuple[int, int] | str  # tells a weight from what it was before
Graph = Callable[..., Sequence[Any]]

# At each export, it would list the operators of torchvision that it does without.
logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)


class Unsuited(Exception):
    """Says why a graph is left to PyTorch."""


# --- Tensors and arrays share their memory


def array_of(tensor: Any) -> Array:
    if tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.float16:
        bits = array_of(tensor.detach().view(INTEGERS[tensor.itemsize]))
        return bits.view(numpy_dtype(str(tensor.dtype).removeprefix("torch.")))
    return np.asarray(tensor.numpy(force=True))


def tensor_of(array: Array) -> Any:
    if array.dtype.isbuiltin == 2:  # one of ml_dtypes'
        return torch.from_numpy(array.view(f"i{array.itemsize}")).view(
            getattr(torch, array.dtype.name)
        )
    return torch.from_numpy(array)


class NoGradient(torch.autograd.Function):  # type: ignore[misc]
    """Makes `backward` an error, where it would otherwise pass the model by."""

    @staticmethod
    def forward(context: Any, result: list[Any], source: Any) -> Any:
        return result[0]

    @staticmethod
    def backward(context: Any, gradient: Any) -> None:
        raise RuntimeError('backend="cairn" is for inference, and computes no gradients')


# --- One graph with one set of weights


class Slot(NamedTuple):
    """An argument of the graph."""

    is_tensor: bool
    is_number: bool  # a number such as a norm's epsilon, in a tensor. It is frozen as weights are
    symbols: dict[int, str]  # of its free axes. A free number has one too


def slot_of(node: Any) -> Slot:
    example = node.meta["example_value"]
    sizes = example.shape if torch.is_tensor(example) else [example]
    symbols = {k: str(size) for k, size in enumerate(sizes) if isinstance(size, torch.SymInt)}
    is_number = bool(node.users) and all(user.target == "item" for user in node.users)
    return Slot(torch.is_tensor(example), is_number, symbols)


class Frozen(torch.nn.Module):  # type: ignore[misc]
    """The graph as a function of its inputs alone, which gives only tensors."""

    def __init__(self, owner: "Compiled", arguments: Sequence[Any]) -> None:
        super().__init__()
        self.function, self.slots, self.inputs = owner.graph.forward, owner.slots, owner.inputs
        self.others = [None if torch.is_tensor(given) else given for given in arguments]
        for k in owner.weights:
            if self.slots[k].is_number:
                self.others[k] = np.array(arguments[k].item())
            else:
                self.register_buffer(f"weight_{k}", arguments[k].detach())

    def forward(self, *tensors: Any) -> tuple[Any, ...]:
        arguments = [getattr(self, f"weight_{k}", other) for k, other in enumerate(self.others)]
        sizes: dict[str, Any] = {}
        for k, tensor in zip(self.inputs, tensors, strict=True):
            arguments[k], slot = tensor, self.slots[k]
            for axis, symbol in slot.symbols.items():
                size = tensor.shape[axis] - (0 if slot.is_tensor else OFFSET)
                torch._check(sizes.setdefault(symbol, size) == size)
        for k, slot in enumerate(self.slots):
            if slot.symbols and not slot.is_tensor:
                arguments[k] = sizes[slot.symbols[0]]
        return tuple(map(as_tensor, self.function(*arguments)))


def carrier_of(number: int) -> Any:
    return torch.empty(number + OFFSET, 0)


def as_tensor(value: Any) -> Any:
    if torch.is_tensor(value):
        return value
    is_real = isinstance(value, float | torch.SymFloat)
    is_truth = isinstance(value, bool | torch.SymBool)
    dtype = torch.float64 if is_real else torch.bool if is_truth else torch.int64
    return torch.scalar_tensor(value, dtype=dtype)


def export(frozen: Frozen, tensors: Sequence[Any], path: Path) -> bool:
    """Tells whether the model draws random numbers."""
    free = torch.export.Dim.AUTO
    axes = tuple(dict.fromkeys(frozen.slots[k].symbols, free) for k in frozen.inputs)
    # The exporter takes one tensor that is given twice for one input.
    samples = tuple(tensor.detach().clone() for tensor in tensors)
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            program = torch.onnx.export(
                frozen.eval(),
                samples,
                dynamic_shapes=(axes,) if axes else None,
                input_names=[f"input_{k}" for k in frozen.inputs],
                dynamo=True,
                optimize=False,
                verbose=False,
            )
        except torch.onnx.OnnxExporterError as error:
            raise Unsuited(f"PyTorch cannot export it: {error.__cause__ or error}") from error
    results = program.exported_program.graph_signature.output_specs
    if any(result.kind != OutputKind.USER_OUTPUT for result in results):
        raise Unsuited("it changes an input or a buffer in place, as training does")
    program.save(path, external_data=True)
    return any(node.op_type.startswith(RANDOM_OPERATORS) for node in program.model.graph)


# --- A graph


def is_weight(example: Any) -> bool:
    return isinstance(example, torch.nn.Parameter) or hasattr(example, "_dynamo_static_input_type")


def state_of(weight: Any, slot: Slot) -> State:
    if slot.is_number:
        return repr(weight.item())
    return weight.data_ptr(), 0 if weight.is_inference() else weight._version


class Compiled:
    def __init__(self, graph: Any, inputs: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.graph, self.options = graph, {"threads": torch.get_num_threads(), **options}
        starts = graph.graph.find_nodes(op="placeholder")
        self.slots = list(map(slot_of, starts))
        (end,) = graph.graph.find_nodes(op="output")
        self.results = [node.meta["example_value"] for node in end.args[0]]
        self.weights = [
            k for k, given in enumerate(inputs) if is_weight(given) or self.slots[k].is_number
        ]
        self.models: dict[tuple[State, ...], cairn.Model] = {}  # by the weights' states
        self.states: list[dict[int, State]] = []  # at each freeze
        self.inputs = self._find_inputs()
        self.is_suited, self.is_random, self.lock = True, False, Lock()

    def _find_inputs(self) -> list[int]:
        """The positions of the arguments that the model is given in each call."""
        slots = {k: slot for k, slot in enumerate(self.slots) if k not in self.weights}
        sizes = {size for x in slots.values() if x.is_tensor for size in x.symbols.values()}
        return [k for k, x in slots.items() if x.is_tensor or not {*x.symbols.values()} <= sizes]

    def _thaw(self) -> None:
        """Makes inputs of the weights that keep changing."""
        steady = [k for k in self.weights if len({state[k] for state in self.states}) == 1]
        warnings.warn(
            f"cairn: {len(self.weights) - len(steady)} weights of a graph keep changing, "
            "so they are now inputs, which is slower",
            stacklevel=1,
        )
        self.weights, self.states = steady, []
        self.inputs = self._find_inputs()
        self.models.clear()

    def _tensors(self, arguments: Sequence[Any]) -> list[Any]:
        given = (arguments[k] for k in self.inputs)
        return [carrier_of(x) if isinstance(x, int) else x for x in given]

    def _key(self, arguments: Sequence[Any]) -> tuple[State, ...]:
        return tuple([state_of(arguments[k], self.slots[k]) for k in self.weights])

    def _freeze(self, arguments: Sequence[Any]) -> cairn.Model:
        for given in filter(torch.is_tensor, [*arguments, *self.results]):
            if not given.is_cpu or given.layout != torch.strided or given.is_complex():
                raise Unsuited("it has a tensor that is not a dense one of real numbers on the CPU")
        self.states.append({k: state_of(arguments[k], self.slots[k]) for k in self.weights})
        if len(self.states) > MOST_FREEZES:
            self._thaw()
        with tempfile.TemporaryDirectory(prefix="cairn-torch-") as folder:
            path = Path(folder, "model.onnx")
            self.is_random = export(Frozen(self, arguments), self._tensors(arguments), path)
            model = cairn.compile(path, **self.options)
        key = self._key(arguments)
        for k in self.weights:  # its address may then come to hold other weights
            if not self.slots[k].is_number:
                weakref.finalize(arguments[k].untyped_storage(), self.models.pop, key, None)
        self.models[key] = model
        return model

    def _run(self, arguments: Sequence[Any]) -> list[Any]:
        with self.lock:
            model = self.models.get(self._key(arguments)) or self._freeze(arguments)
            tensors = self._tensors(arguments)
        feed = dict(zip(model._input_names, map(array_of, tensors), strict=True))
        seed = int(torch.randint(2**62, ())) if self.is_random else 0
        try:
            arrays = model.run(None, feed, seed=seed)
        except cairn.RunError as error:
            if error._status == BAD_ARGUMENT:
                raise Unsuited(f"its export fixed a size that varies: {error}") from None
            raise
        results = []
        for array, example in zip(arrays, self.results, strict=True):
            result = tensor_of(array) if torch.is_tensor(example) else array.item()
            if getattr(example, "requires_grad", False):
                result = NoGradient.apply([result], torch.empty(0, requires_grad=True))
            results.append(result)
        return results

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        if self.is_suited:
            try:
                return self._run(arguments)
            except (Unsuited, cairn.CompileError) as refusal:
                if is_strict():
                    raise cairn.CompileError(str(refusal)) from refusal
                warnings.warn(f"cairn: a graph is left to PyTorch, as {refusal}", stacklevel=1)
                self.is_suited = False
        eager: Graph = self.graph.forward
        return eager(*arguments)


def backend(
    graph: Any, inputs: Sequence[Any], *, options: Mapping[str, Any] | None = None, mode: str = ""
) -> Graph:
    """`options` are those of `cairn.compile`. `mode` is Inductor's, and is passed over."""
    return Compiled(graph, inputs, options or {}).__call__
