"""A graph that grows one node at a time, and knows the value of everything in it.

Each node is run by ONNX Runtime as it is added, on every feed, so a recipe may propose what it
likes: a node that is not valid, or whose result is not finite, is turned down. Each value also has
a shadow, computed with a little noise after every node. How far the two drift apart says how much
rounding can matter, and so how closely Cairn must agree.
"""

from dataclasses import dataclass

import numpy as np
import onnxruntime as ort
from harness import peer
from onnx import AttributeProto, helper, numpy_helper

FEEDS = 2
NOISE = 1e-5
MOST_ELEMENTS = 400_000
OPSET = 20

# A node's result is only found too large by computing it, which must not take the machine's memory.
ort.create_and_register_allocator(
    ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT),
    ort.OrtArenaCfg({"max_mem": 1 << 29}),
)


class Unfit(Exception):
    """The recipe does not apply here."""


@dataclass(eq=False)
class Value:
    name: str
    arrays: list  # one per feed
    shadows: list
    exact: bool = True  # whether every way to compute it gives the same bits
    constant: bool = False
    named_axes: tuple = ()  # symbolic, although they are the same in every feed

    @property
    def dtype(self):
        return self.arrays[0].dtype

    @property
    def rank(self):
        return self.arrays[0].ndim

    @property
    def shape(self):
        """For each axis, its size in each feed."""
        return list(zip(*(array.shape for array in self.arrays), strict=True))

    def fixed(self, axis):
        if not -self.rank <= axis < self.rank or len(set(self.shape[axis])) > 1:
            raise Unfit
        return self.shape[axis][0]

    def tolerance(self, feed):
        drift = np.abs(self.shadows[feed].astype(float) - self.arrays[feed]).max(initial=0)
        # In a small tensor, the noise of one node may just undo that of another.
        return 0 if self.exact else max(10 * drift, NOISE / 10 * largest(self.arrays[feed]))

    def declared(self, sizes=True):
        """As an input. Axes whose sizes go together have the same symbol."""
        shape = [
            "n" + "_".join(map(str, axis))
            if len(set(axis)) > 1 or k in self.named_axes
            else axis[0]
            for k, axis in enumerate(self.shape)
        ]
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_value_info(
            self.name, element, shape if sizes else [None] * self.rank
        )


def reads(node):
    """The names that a node uses, itself or in its subgraphs."""
    names = [name for name in node.input if name]
    for body in (a.g for a in node.attribute if a.type == AttributeProto.GRAPH):
        own = {value.name for value in body.input} | {o for n in body.node for o in n.output}
        used = [name for inner in body.node for name in reads(inner)]
        names += [name for name in used + [v.name for v in body.output] if name not in own]
    return list(dict.fromkeys(names))


def largest(array):
    return float(np.abs(array).max(initial=0)) if array.dtype.kind == "f" else 0


class Graph:
    def __init__(self, random):
        self.random = random
        self.numbers = np.random.default_rng(random.getrandbits(32))
        self.values = {}
        self.nodes = []
        self.names = 0

    def new_name(self):
        self.names += 1
        return f"v{self.names}"

    def add_value(self, arrays, **traits):
        value = Value(self.new_name(), arrays, arrays, **traits)
        self.values[value.name] = value
        return value

    def constant(self, array, dtype=None):
        return self.add_value([np.asarray(array, dtype)] * FEEDS, constant=True)

    def ints(self, *numbers):
        return self.constant(numbers, np.int64)

    def draw(self, shape, dtype):
        if np.prod(shape, dtype=float) > MOST_ELEMENTS:
            raise Unfit
        if np.dtype(dtype).kind == "f":
            return np.asarray(self.numbers.standard_normal(shape), dtype)
        limit = 2 if np.dtype(dtype).kind == "b" else 9
        return np.asarray(self.numbers.integers(0, limit, shape)).astype(dtype)

    def weight(self, *shape, dtype=np.float32, scale=1):
        return self.constant(self.draw(shape, dtype) * scale, dtype)

    def input(self, shape, dtype=np.float32):
        """Each size is a number, or a number per feed."""
        sizes = [size if isinstance(size, tuple) else (size,) * FEEDS for size in shape]
        arrays = [self.draw([size[feed] for size in sizes], dtype) for feed in range(FEEDS)]
        named = tuple(k for k in range(len(shape)) if self.random.random() < 0.05)
        return self.add_value(arrays, named_axes=named)

    def model(self, nodes, outputs, sizes=True):
        """Whatever the nodes read and do not make becomes an input or an initializer."""
        made = {name for node in nodes for name in node.output}
        names = dict.fromkeys(name for node in nodes for name in reads(node) if name not in made)
        given = [self.values[name] for name in names]
        inputs = [value for value in given if not value.constant]
        graph = helper.make_graph(
            nodes,
            "fuzz",
            [value.declared(sizes) for value in inputs],
            outputs,
            [numpy_helper.from_array(v.arrays[0], v.name) for v in given if v.constant],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs

    def evaluate(self, node):
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
        model, inputs = self.model([node], outputs, sizes=False)
        try:
            session = peer(model)
            feeds = [{v.name: v.arrays[feed] for v in inputs} for feed in range(FEEDS)]
            feeds += [{v.name: v.shadows[feed] for v in inputs} for feed in range(FEEDS)]
            return zip(*(session.run(None, feed) for feed in feeds), strict=True)
        except Exception as error:  # ONNX Runtime's have no common base
            raise Unfit from error

    def disturb(self, array, scale):
        if array.dtype.kind != "f":
            return array
        signs = self.numbers.integers(0, 2, array.shape) * 2 - 1
        return np.asarray(array + signs * NOISE * max(scale, largest(array)), array.dtype)

    def add(self, kind, *operands, exact=False, results=1, **attributes):
        """`exact` says that the node itself rounds nothing."""
        names = [self.new_name() for _ in range(results)]
        node = helper.make_node(kind, [v.name if v else "" for v in operands], names, **attributes)
        sources = [self.values[name] for name in reads(node)]
        made = []
        for name, runs in zip(names, self.evaluate(node), strict=True):
            arrays, shadows = list(runs[:FEEDS]), list(runs[FEEDS:])
            if any(a.size > MOST_ELEMENTS or a.ndim > 6 or not largest(a) < 1e4 for a in runs):
                raise Unfit
            if len({a.ndim for a in runs}) > 1:
                raise Unfit
            rounds = arrays[0].dtype.kind == "f" and not exact
            for feed in range(FEEDS if rounds else 0):
                scale = max(largest(source.arrays[feed]) for source in sources)
                shadows[feed] = self.disturb(shadows[feed], scale)
            is_exact = not rounds and all(source.exact for source in sources)
            made.append(Value(name, arrays, shadows, is_exact or arrays[0].dtype.kind != "f"))
        self.nodes.append(node)
        self.values.update((value.name, value) for value in made)
        return made[0] if results == 1 else made
