# RUN: %python -m harness %s
"""Weights that are quantised by blocks stay packed, and give the right products."""

import platform

import numpy as np
import onnx
from harness import Artifact, codes, compare, cpu_flags, f32, model_of, noise, peer

CPUS = {"x86_64": ["native", "x86-64-v3"]}.get(platform.machine(), ["native"])
ROWS = (1, 7, 45)  # each has code of its own
CODE_BYTES = 120_000


def pack(numbers, bits):
    fields = 8 // bits
    numbers = np.pad(numbers, [(0, 0), (0, -numbers.shape[1] % fields)])
    shifted = numbers.reshape(len(numbers), -1, fields) << np.arange(0, 8, bits)
    return shifted.sum(2).astype(np.uint8)


def whole_steps(rows, depth, run):
    """Activations that lose nothing when each run is rounded to bytes."""
    runs = -(-depth // run)
    steps = codes(np.int8, rows, runs, run, limit=127).astype(np.float32)
    steps[:, :, ::16] = 127
    steps[0, 0] = 127
    steps *= np.exp(noise(rows, runs, 1))
    return steps.reshape(rows, -1)[:, :depth].copy()


class Layer:
    """A MatMulNBits of x, and its weights in f64."""

    def __init__(self, name, depth, columns, bits=4, block=32, zeros=None, level=4):
        blocks, seed = -(-depth // block), ord(name)
        numbers = codes(np.uint8, columns, blocks * block, limit=2**bits, seed=seed)
        numbers[0] = 2**bits - 1
        scales, points = noise(columns, blocks, seed=seed), np.full((1, 1), 2 ** (bits - 1))
        self.constants = {f"{name}w": pack(numbers, bits).reshape(columns, blocks, -1)}
        self.constants[f"{name}s"] = scales
        if zeros is int:
            points = codes(np.uint8, columns, blocks, limit=2**bits)
            self.constants[f"{name}z"] = pack(points, bits)
        if zeros is float:
            points = self.constants[f"{name}z"] = 3 + noise(columns, blocks, seed=1)
        centered = numbers.reshape(columns, blocks, block) - points[..., None].astype(float)
        self.weights = (centered * scales[..., None]).reshape(columns, -1)[:, :depth]
        self.node = f"""{name} = com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits},
            block_size={block}, accuracy_level={level}>(x, {", ".join(self.constants)})"""


def model_with(depth, **layers):
    outputs = ", ".join(f"float[] {name}" for name in layers)
    nodes = "\n".join(layer.node for layer in layers.values())
    constants = {k: v for layer in layers.values() for k, v in layer.constants.items()}
    return model_of(f"(float[m,{depth}] x) => ({outputs}) {{ {nodes} }}", **constants)


def expect(artifact, feed, *results):
    for got, wanted in zip(artifact.run(feed, "--threads=3"), results, strict=True):
        compare("a result", got, f32(wanted), 1e-5 * np.abs(wanted).max())


def check_forms(depth, run, inputs=whole_steps, cpus=CPUS, **forms):
    layers = {name: Layer(name, depth, **form) for name, form in forms.items()}
    for cpu in cpu_flags(cpus):
        artifact = Artifact(model_with(depth, **layers), *cpu, "--poison-memory")
        for x in (inputs(rows, depth, run) for rows in ROWS):
            expect(artifact, {"x": x}, *(x @ layer.weights.T for layer in layers.values()))


def test_products_that_share_their_left_side():
    check_forms(96, 32, q={"columns": 70}, k={"columns": 64}, v={"columns": 45})


def test_bits_and_zero_points():
    check_forms(
        200,
        128,
        a={"columns": 33, "bits": 8, "block": 256},
        b={"columns": 40, "bits": 2, "block": 128, "zeros": int},
    )
    check_forms(72, 16, a={"columns": 64, "block": 16, "zeros": float})


def test_other_levels_keep_every_digit():
    check_forms(
        100,
        None,
        lambda rows, depth, _: noise(rows, depth),
        a={"columns": 50, "level": 0, "zeros": int},
        b={"columns": 50, "level": 1, "bits": 8, "block": 64},
    )


def test_a_target_without_products_of_bytes():
    other = {"x86_64": ["x86-64"], "aarch64": ["generic"]}[platform.machine()]
    check_forms(64, 32, cpus=other, a={"columns": 70, "bits": 2})


def test_rounding_loses_no_more_than_the_peer_and_hides_no_nan():
    layer = Layer("y", 256, 64)
    model, x = model_with(256, y=layer), noise(20, 256) ** 3
    artifact, exact = Artifact(model), x @ layer.weights.T
    ours, theirs = artifact.run({"x": x})[0], peer(model).run(None, {"x": x})[0]
    assert np.linalg.norm(ours - exact) < 1.05 * np.linalg.norm(theirs - exact)
    x[3, 40], x[4] = np.nan, 0
    [y] = artifact.run({"x": x})
    assert np.isnan(y[3]).all() and not y[4].any() and np.array_equal(y[5:], ours[5:])


def test_tensors_of_four_bits_take_half_a_byte():
    numbers, scales = codes(np.int8, 96, 4099, limit=8), noise(3, 4099)
    zeros, table = codes(np.int8, 3, 4099, limit=8), codes(np.int8, 4099, 96, limit=8)
    model = model_of(
        """(int64[m] ids) => (float[] y) { rows = DequantizeLinear(t, half)  x = Gather(rows, ids)
        w = DequantizeLinear<axis=0, block_size=32>(c, s, z)  y = MatMul(x, w) }""",
        opset=21,
        s=scales,
        half=f32(0.5),
    )
    for name, array in {"c": numbers, "z": zeros, "t": table}.items():
        data = pack((array & 15).reshape(1, -1), 4).tobytes()
        tensor = onnx.helper.make_tensor(name, onnx.TensorProto.INT4, array.shape, data, raw=True)
        model.graph.initializer.append(tensor)
    artifact, weights = Artifact(model), (numbers - zeros.repeat(32, 0)) * scales.repeat(32, 0)
    for ids in (np.arange(rows) * 89 for rows in ROWS):
        expect(artifact, {"ids": ids}, table[ids] / 2 @ weights)
    assert artifact.path.stat().st_size < model.ByteSize() + CODE_BYTES


def test_the_codes_of_bitsandbytes():
    model = model_of(
        """(float[m,128] x) => (float[] y) {
        y = com.microsoft.MatMulBnb4<K=128, N=4099, block_size=64, quant_type=1>(x, w, s) }""",
        w=codes(np.uint8, 64 * 4099),
        s=noise(2 * 4099),
    )
    artifact = Artifact(model)
    for feed in ({"x": noise(rows, 128)} for rows in ROWS):
        expect(artifact, feed, *peer(model).run(None, feed))
    assert artifact.path.stat().st_size < model.ByteSize() + CODE_BYTES


def test_a_tied_embedding_is_stored_once():
    layer = Layer("y", 256, 4100, zeros=int, level=0)
    model = model_of(
        f"""(int64[m] ids) => (float[] x, float[] y) {{ table = Reshape(yw, rows)
        x = com.microsoft.GatherBlockQuantized<block_size=32>(table, ids, ys, yz)
        {layer.node} }}""",
        rows=[4100, -1],
        **layer.constants,
    )
    artifact, ids = Artifact(model), np.array([0, 4099, 77])
    expect(artifact, {"ids": ids}, layer.weights[ids], layer.weights[ids] @ layer.weights.T)
    stored = sum(array.nbytes for array in layer.constants.values())
    assert artifact.path.stat().st_size < stored + CODE_BYTES
