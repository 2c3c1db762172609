"""Ways to extend a graph. Each takes a value, and returns a new one or raises Unfit."""

import numpy as np
from graph import Unfit
from onnx import TensorProto, helper

# Around the widths of vectors and register tiles, and past the blocks that a product is cut into.
SMALL = (1, 1, 2, 2, 3, 3, 4, 5, 6, 7)
MEDIUM = (*SMALL, 8, 9, 12, 13, 14, 15, 16, 16, 17, 24, 28, 31, 32, 33)
LARGE = (*MEDIUM, 47, 48, 63, 64, 64, 65, 96, 100, 128, 130, 257, 600)
RECIPES = []


def recipe(weight):
    def register(function):
        RECIPES.extend([function] * weight)
        return function

    return register


def need(condition):
    if not condition:
        raise Unfit


def pick(g, *choices):
    return g.random.choice(choices)


def chance(g, probability):
    return g.random.random() < probability


def size(g, choices):
    """Fixed, or different in each feed."""
    if not chance(g, g.symbolic):
        return pick(g, *choices)
    return pick(g, *choices), 0 if chance(g, 0.04) else pick(g, *choices)


def any_axis(g, x):
    need(x.rank)
    return pick(g, x.rank - 1, g.random.randrange(x.rank))


def some_axes(g, x):
    return sorted({any_axis(g, x) for _ in range(pick(g, 1, 1, 2, 3))})


def is_real(x):
    return x.dtype.kind == "f"


def is_filled(x):
    return all(array.size for array in x.arrays)


def first_input(g):
    if chance(g, 0.45):
        space = [size(g, MEDIUM) for _ in range(pick(g, 1, 2, 2, 2, 2, 2, 3))]
        return g.input([size(g, SMALL[:5]), pick(g, *LARGE[:-2]), *space])
    rank = pick(g, 1, 2, 2, 3, 3, 4)
    shape = [size(g, SMALL if k < rank - 2 else LARGE) for k in range(rank)]
    return g.input(shape, pick(g, *[np.float32] * 12, np.float64, np.int32, np.int64, np.uint8))


def operand(g, shape, dtype, scale=1):
    """A value of this shape: one that exists, a weight or an input."""
    shape = [s if isinstance(s, tuple) else (s, s) for s in shape]
    twins = [v for v in g.values.values() if v.shape == shape and v.dtype == dtype]
    if twins and chance(g, 0.7):
        return pick(g, *twins)
    if all(len(set(s)) == 1 for s in shape) and chance(g, 0.6):
        return g.weight(*(s[0] for s in shape), dtype=dtype, scale=scale)
    return g.input(shape, dtype)


def partner(g, x, dtype=None):
    """Something that broadcasts with x."""
    shape = x.shape
    if chance(g, 0.5):
        shape = [pick(g, s, 1) for s in shape[g.random.randint(0, x.rank) :]]
    return operand(g, shape, dtype or x.dtype)


# --- Elementwise


@recipe(10)
def unary(g, x):
    if chance(g, 0.5):
        return g.add(pick(g, "Relu", "Relu", "Neg", "Abs", "Identity"), x, exact=True)
    kinds = "Sigmoid", "Tanh", "Erf", "Exp", "Gelu", "LeakyRelu", "HardSwish", "Softplus", "Sin"
    return g.add(pick(g, *kinds), x)


@recipe(14)
def binary(g, x):
    kind = pick(g, "Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min")
    return g.add(kind, *g.random.sample([x, partner(g, x)], 2), exact=kind in ("Max", "Min"))


@recipe(2)
def scale(g, x):
    if chance(g, 0.3):
        return g.add("Clip", x, g.constant(0, x.dtype), g.constant(6, x.dtype), exact=True)
    return g.add(pick(g, "Div", "Mul"), x, g.constant(pick(g, 2, 3, 8), x.dtype))


@recipe(2)
def where(g, x):
    other = partner(g, x)
    mask = g.add("Less", x, other) if x.exact and other.exact else partner(g, x, np.dtype(bool))
    return g.add("Where", mask, x, other, exact=True)


@recipe(2)
def cast(g, x):
    to = pick(g, "FLOAT", "FLOAT", "DOUBLE", *["INT32", "INT64"] * x.exact)
    return g.add("Cast", x, to=getattr(TensorProto, to), exact=x.exact)


# --- Movement


@recipe(8)
def transpose(g, x):
    need(x.rank > 1)
    return g.add("Transpose", x, perm=g.random.sample(range(x.rank), x.rank), exact=True)


@recipe(8)
def reshape(g, x):
    need(is_filled(x))
    axis = any_axis(g, x)
    sizes = [[0]] * axis
    later = [[s[0]] if len(set(s)) == 1 else k for k, s in enumerate(x.shape)]
    if axis + 1 < x.rank and chance(g, 0.5):
        sizes += [[-1], *later[axis + 2 :]]
    else:
        common = np.gcd.reduce(x.shape[axis])
        factor = pick(g, *(k for k in range(1, common + 1) if common % k == 0))
        sizes += [pick(g, [factor, -1], [-1, factor]), *later[axis + 1 :]]
    parts = [
        g.ints(*s) if isinstance(s, list) else g.add("Shape", x, start=s, end=s + 1) for s in sizes
    ]
    return g.add("Reshape", x, g.add("Concat", *parts, axis=0), exact=True)


@recipe(3)
def change_rank(g, x):
    axis = g.random.randint(0, x.rank)
    if chance(g, 0.3):
        return g.add("Flatten", x, axis=axis, exact=True)
    return g.add(pick(g, "Squeeze", "Unsqueeze"), x, g.ints(axis), exact=True)


@recipe(4)
def take_slice(g, x):
    axis, step = any_axis(g, x), pick(g, 1, 1, 1, 2, 3, -1, -2)
    ends = [pick(g, 0, 1, 2, -3, -(2**62)), pick(g, -1, 5, 16, 2**62)][:: np.sign(step)]
    return g.add("Slice", x, *map(g.ints, ends), g.ints(axis), g.ints(step), exact=True)


@recipe(2)
def split(g, x):
    axis, count = any_axis(g, x), pick(g, 2, 3)
    need(all(s and s % count == 0 for s in x.shape[axis]))
    return g.add("Split", x, axis=axis, num_outputs=count, results=count, exact=True)[0]


@recipe(6)
def concat(g, x):
    axis, parts = any_axis(g, x), [x]
    for _ in range(pick(g, 1, 1, 2, 4)):
        shape = x.shape
        shape[axis] = pick(g, shape[axis], size(g, MEDIUM))
        part = operand(g, shape, x.dtype)
        parts.append(unary(g, part) if chance(g, 0.4) else part)
    return g.add("Concat", *g.random.sample(parts, len(parts)), axis=axis, exact=True)


@recipe(3)
def pad(g, x):
    need(is_filled(x))
    axes = some_axes(g, x)
    pads = g.ints(*(pick(g, 0, 1, 1, 2) for _ in axes * 2))
    mode = pick(g, "constant", "constant", "edge", "reflect")
    fill = g.constant(pick(g, 0, 0, 1), x.dtype)
    return g.add("Pad", x, pads, fill, g.ints(*axes), mode=mode, exact=True)


@recipe(2)
def repeat(g, x):
    need(x.rank)
    if chance(g, 0.5):
        return g.add("Tile", x, g.ints(*(pick(g, 1, 1, 2) for _ in x.shape)), exact=True)
    shape = [pick(g, *SMALL) if set(s) == {1} else 1 for s in [(1,), *x.shape]]
    return g.add("Expand", x, g.ints(*shape[pick(g, 0, 1) :]), exact=True)


@recipe(3)
def gather(g, x):
    axis = any_axis(g, x)
    least = min(x.shape[axis])
    need(least)
    at = g.numbers.integers(-least, least, [pick(g, *MEDIUM) for _ in range(pick(g, 0, 1, 1, 2))])
    positions = g.add_value([np.asarray(at)] * 2, constant=chance(g, 0.5))
    return g.add("Gather", x, positions, axis=axis, exact=True)


@recipe(1)
def compress(g, x):
    axis = any_axis(g, x)
    return g.add("Compress", x, g.input([x.shape[axis]], bool), axis=axis, exact=True)


@recipe(1)
def scatter(g, x):
    need(x.rank and is_filled(x))
    rows = operand(g, [1, *x.shape[1:]], x.dtype)
    return g.add("ScatterND", x, g.constant([[pick(g, 0, -1)]], np.int64), rows, exact=True)


@recipe(1)
def resize(g, x):
    need(x.rank == 4 and is_real(x) and is_filled(x))
    scales = g.constant([1, 1, pick(g, 1, 2), 2], np.float32)
    return g.add("Resize", x, None, scales, mode=pick(g, "nearest", "linear"))


# --- Reductions


@recipe(7)
def reduce(g, x):
    kind = pick(g, "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
    need(is_filled(x) and (is_real(x) or kind != "ReduceMean"))
    total = g.add(kind, x, g.ints(*some_axes(g, x)), keepdims=pick(g, 0, 1, 1))
    return g.add("Sub", x, total) if total.rank == x.rank and chance(g, 0.5) else total


@recipe(4)
def normalize(g, x):
    axis = any_axis(g, x)
    if chance(g, 0.6):
        return g.add(pick(g, "Softmax", "Softmax", "LogSoftmax"), x, axis=axis)
    need(is_filled(x))
    gain, bias = (operand(g, x.shape[axis:], x.dtype) for _ in range(2))
    return g.add("LayerNormalization", x, gain, bias, axis=axis, epsilon=0.01)


@recipe(1)
def order(g, x):
    axis = any_axis(g, x)
    need(is_filled(x))
    if x.exact and chance(g, 0.5):
        return g.add("ArgMax", x, axis=axis, keepdims=pick(g, 0, 1))
    return g.add("CumSum", x, g.constant(axis, np.int64), reverse=pick(g, 0, 1))


# --- Products


def depth_scale(x, depth):
    return max(depth, 1) ** -0.5 if is_real(x) else 1


@recipe(12)
def matmul(g, x):
    need(x.rank)
    other, batch = size(g, LARGE), [pick(g, s, s, 1) for s in x.shape[:-2]] * chance(g, 0.4)
    if x.rank > 1 and chance(g, 0.2):
        return g.add("MatMul", operand(g, [*batch, other, x.shape[-2]], x.dtype), x)
    factor = depth_scale(x, x.shape[-1][0])
    if x.rank == 2 and chance(g, 0.3):
        weights = operand(g, [other, x.shape[-1]], x.dtype, factor)
        return g.add("Gemm", x, weights, operand(g, [other], x.dtype), transB=1)
    return g.add("MatMul", x, operand(g, [*batch, x.shape[-1], other], x.dtype, factor))


@recipe(4)
def attention(g, x):
    need(2 <= x.rank <= 4 and is_real(x))
    batch, length = x.shape[:-2], pick(g, x.shape[-2], size(g, LARGE))
    keys = operand(g, [*batch, length, x.shape[-1]], x.dtype)
    keys = g.add("Transpose", keys, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2], exact=True)
    scores = g.add("Mul", g.add("MatMul", x, keys), g.constant(0.125, x.dtype))
    if chance(g, 0.5):
        scores = g.add("Add", scores, partner(g, scores))
    values = operand(g, [*batch, length, pick(g, x.shape[-1], pick(g, *MEDIUM))], x.dtype)
    return g.add("MatMul", g.add("Softmax", scores), values)


def window(g, x, dilates):
    """Attributes for a window that fits in every feed."""
    space = x.rank - 2
    need(1 <= space <= 3 and is_real(x) and is_filled(x))
    if chance(g, 0.5):
        taps, stride = pick(g, 1, 3, 3, 3, 5), pick(g, 1, 1, 1, 2)
        kernel, strides, dilations = [taps] * space, [stride] * space, [1] * space
        pads = [taps // 2 * chance(g, 0.8)] * 2 * space
    else:
        kernel = [pick(g, 1, 2, 3, 3, 4, 7) for _ in range(space)]
        strides = [pick(g, 1, 1, 2, 3) for _ in range(space)]
        dilations = [pick(g, 1, 1, 2, 3) if dilates else 1 for _ in range(space)]
        pads = [g.random.randrange(taps + dilates) for taps in kernel * 2]
    for k in range(space):
        need(min(x.shape[k + 2]) + pads[k] + pads[k + space] > (kernel[k] - 1) * dilations[k])
    return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


@recipe(20)
def conv(g, x):
    attributes, channels = window(g, x, dilates=True), x.fixed(1)
    divisor = pick(g, *(k for k in range(1, channels + 1) if channels % k == 0))
    groups = pick(g, 1, 1, 1, 1, channels, channels, divisor)
    filters = pick(g, channels, groups * pick(g, *(LARGE[:-2] if groups == 1 else SMALL)))
    kind = pick(g, *["Conv"] * 9, "ConvTranspose")
    shape = [filters, channels // groups] if kind == "Conv" else [channels, filters // groups]
    shape += attributes["kernel_shape"]
    factor = depth_scale(x, np.prod(shape[1:]))
    weights = g.weight(*shape, scale=factor) if chance(g, 0.9) else g.input(shape)
    bias = [g.weight(filters)] * chance(g, 0.7)
    return g.add(kind, x, weights, *bias, group=groups, **attributes)


@recipe(4)
def batch_norm(g, x):
    need(x.rank > 2)
    gain, bias, mean = (g.weight(x.fixed(1)) for _ in range(3))
    variance = g.constant(g.numbers.uniform(0.5, 2, x.fixed(1)), np.float32)
    return g.add("BatchNormalization", x, gain, bias, mean, variance)


@recipe(5)
def pool(g, x):
    attributes = window(g, x, dilates=False)
    if chance(g, 0.2):
        return g.add("GlobalAveragePool", x)
    if chance(g, 0.5):
        return g.add("MaxPool", x, exact=True, **attributes)
    return g.add("AveragePool", x, count_include_pad=pick(g, 0, 1), **attributes)


# --- Control flow


def extend(g, x):
    """Applies one recipe that fits, and leaves no trace of those that do not."""
    for _ in range(50):
        nodes, values = list(g.nodes), dict(g.values)
        try:
            return pick(g, *RECIPES)(g, x)
        except Unfit:
            g.nodes, g.values = nodes, values
    raise Unfit


def subgraph(g, start, inputs, outputs):
    """Moves the nodes from `start` on out of the graph."""
    outputs = [g.add("Identity", value, exact=True).declared(sizes=False) for value in outputs]
    body, g.nodes = g.nodes[start:], g.nodes[:start]
    for name in [v.name for v in inputs] + [name for node in body for name in node.output]:
        del g.values[name]
    return helper.make_graph(body, "body", [v.declared(sizes=False) for v in inputs], outputs)


@recipe(1)
def branch(g, x):
    arms = []
    for _ in range(2):
        start = len(g.nodes)
        y = extend(g, extend(g, x) if chance(g, 0.5) else x)
        need((y.rank, y.dtype) == (x.rank, x.dtype))
        arms.append(subgraph(g, start, [], [y]))
    condition = g.add_value([np.array(True), np.array(False)])
    return g.add("If", condition, then_branch=arms[0], else_branch=arms[1])


@recipe(2)
def loop(g, x):
    start, initial = len(g.nodes), [x, operand(g, x.shape, x.dtype)]
    step, go = g.add_value([np.array(0, np.int64)] * 2), g.add_value([np.array(True)] * 2)
    states = [g.add_value(v.arrays, exact=False) for v in initial]
    made = list(states)
    for _ in range(pick(g, 1, 2, 4)):
        made.append(extend(g, pick(g, *made)))
    fitting = [v for v in made if (v.shape, v.dtype) == (x.shape, x.dtype)]
    yielded = [go, fitting[-1], pick(g, *fitting), pick(g, *made)]
    need(all(node.op_type not in ("Compress", "If") for node in g.nodes[start:]))
    body = subgraph(g, start, [step, go, *states], yielded)
    trips = g.add_value([np.array(pick(g, 1, 2, 3, 4), np.int64) for _ in range(2)])
    return pick(g, *g.add("Loop", trips, g.constant(True), *initial, body=body, results=3))
