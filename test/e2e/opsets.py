# RUN: %python -m harness %s
"""What ONNX's backend tests leave out of the newest opsets, and the operators of the oldest."""

import ml_dtypes
import numpy as np
from harness import Artifact, codes, compare, f32, model_of, noise, peer, refused
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator


def agree(model, *feeds, judge=ReferenceEvaluator, error=1e-6):
    """These only build primitives, which other tests hold to every level."""
    artifact = Artifact(model, "--poison-memory", "--verify-each")
    for feed in feeds:
        results = zip(artifact.run(feed), judge(model).run(None, feed), strict=True)
        for output, (got, wanted) in zip(model.graph.output, results, strict=True):
            scale = np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
            compare(output.name, got, wanted, error * scale)


def side_by_side(inputs, nodes, opset=29, **constants):
    """A model whose outputs are those of the nodes: a dictionary from "type name" to text."""
    body = "\n".join(f"{output.split()[1]} = {text}" for output, text in nodes.items())
    return model_of(
        f"({', '.join(inputs)}) => ({', '.join(nodes)}) {{ {body} }}", opset, **constants
    )


GGUF_BYTES = {
    32: {"q4_0": 18, "q4_1": 20, "q5_0": 22, "q5_1": 24, "q8_0": 34, "q8_1": 36},
    64: {"q2_0": 18, "nvfp4": 36},
    128: {"q1_0": 18},
    256: {"q2_k": 84, "q3_k": 110, "q4_k": 144, "q5_k": 176, "q6_k": 210, "q8_k": 292},
}
GGUF_BYTES[32] |= {"iq4_nl": 18, "mxfp4": 17}
GGUF_BYTES[256] |= {"iq4_xs": 136, "tq1_0": 54, "tq2_0": 66}


def test_every_block_format():
    nodes, feed = {}, {}
    for elements, formats in GGUF_BYTES.items():
        for name, size in formats.items():
            feed[name] = codes(np.uint8, 8 * size)
            attributes = f'format="gguf:{name}", shape=[4,{2 * elements}]'
            nodes[f"float[4,?] y_{name}"] = f"DequantizePacked<{attributes}>({name})"
    model = side_by_side([f"uint8[{len(x)}] {name}" for name, x in feed.items()], nodes)
    with np.errstate(all="ignore"):
        wanted = ReferenceEvaluator(model).run(None, feed)
    for name, got, right in zip(feed, Artifact(model).run(feed), wanted, strict=True):
        # Random scales differ by many powers of ten, so each half of a row is its own measure.
        got, right = got.reshape(8, -1), right.reshape(8, -1)
        scale = np.where(np.isfinite(right), np.abs(right), 0).max(axis=1, keepdims=True)
        assert np.isclose(got, right, rtol=0, atol=1e-6 * scale, equal_nan=True).all(), name

    node = 'DequantizePacked<format="gguf:iq2_xs", shape=[256]>(x)'
    refused(lambda: Artifact(side_by_side(["uint8[74] x"], {"float[?] y": node})), "gguf:iq2_xs")


def test_codes_of_any_width():
    codings = ["bits=2", "bits=7", "radix=3, group_size=5", "radix=3, group_size=39"]
    nodes = {}
    for k, coding in enumerate(codings):
        for word, number in ("uint8", 2), ("uint32", 12):
            nodes[f"{word}[?,2] {word}_{k}"] = f"Pack<axis=0, output_type={number}, {coding}>(x)"
            nodes[f"uint8[?,2] back_{word}_{k}"] = f"Unpack<axis=0, {coding}>({word}_{k}, count)"
    feeds = ({"x": codes(np.uint8, n, 2, limit=3), "count": np.array(n)} for n in (0, 1, 101))
    agree(side_by_side(["uint8[n,2] x", "int64 count"], nodes), *feeds)


def test_products_by_group():
    model = side_by_side(
        ["float[m,9] x", "int32[m,s] chosen"],
        {"float[m,s,9] y": "GroupedMatMul<transB=1>(x, w, chosen, bias)"},
        w=noise(5, 9, 9),
        bias=noise(5, 9),
    )
    choices = [codes(np.uint8, m, s, limit=5) for m, s in [(0, 2), (1, 1), (1, 3), (70, 2)]]
    choices.append(np.full((40, 1), 3))
    agree(model, *({"x": noise(len(c), 9), "chosen": np.int32(c)} for c in choices))
    wrong = {"x": noise(1, 9), "chosen": np.int32([[5]])}
    refused(lambda: Artifact(model).run(wrong), "out of range")


def test_means_that_no_sum_could_hold():
    top = np.iinfo(np.int64).max
    model = side_by_side(
        ["int64[3] x", "int64[4] u"],
        {"int64[3] y": 'ScatterElements<reduction="mean">(x, at, u)'},
        at=[0, 0, 1, 1],
    )
    feed = {"x": np.int64([top, -top, -7]), "u": np.int64([top, top - 4, -top, 0])}
    assert Artifact(model).run(feed)[0].tolist() == [(3 * top - 4) // 3, -2 * top // 3, -7]


def test_floats_of_six_bits():
    x = np.linspace(-40, 40, 1281, dtype=np.float32)
    for number, dtype in (27, ml_dtypes.float6_e2m3fn), (28, ml_dtypes.float6_e3m2fn):
        every = np.arange(63, dtype=np.uint8).view(dtype)
        nodes = {"float[?] y": f"Cast<to={number}>(x)"}
        nodes |= {f"float[?] {name}_wide": f"Cast<to=1>({name})" for name in ("raw", "listed")}
        model = side_by_side(["float[n] x"], nodes, raw=every)
        model.graph.output[0].type.tensor_type.elem_type = number
        listed = TensorProto(name="listed", data_type=number, dims=[63], int32_data=range(63))
        model.graph.initializer.append(listed)
        wanted = [x.astype(dtype), f32(every), f32(every)]
        for got, right in zip(Artifact(model).run({"x": x}), wanted, strict=True):
            assert got.dtype == right.dtype and got.tobytes() == right.tobytes(), number


def test_retired_operators():
    nodes = [
        "Affine<alpha=2.0, beta=-1.0>(x)",
        "Crop<border=[1,2,0,1]>(x)",
        "Crop<border=[2,1,0,0], scale=[3,2]>(x)",
        "DynamicSlice(x, starts, ends, axes)",
        "ImageScaler<scale=0.5, bias=[1.0,2.0,3.0]>(x)",
        "MeanVarianceNormalization(x)",
        "MeanVarianceNormalization<across_channels=1>(x)",
        "MeanVarianceNormalization<normalize_variance=0>(x)",
        "ParametricSoftplus<alpha=2.0, beta=0.5>(x)",
        "Scale<scale=3.0>(x)",
        "ScaledTanh<alpha=2.0, beta=0.5>(x)",
        "ThresholdedRelu<alpha=0.5>(x)",
    ]
    outputs = {f"float[?,?,?,?] y{k}": node for k, node in enumerate(nodes)}
    model = side_by_side(["float[2,3,h,w] x"], outputs, 8, starts=[1], ends=[-1], axes=[3])
    agree(model, {"x": noise(2, 3, 5, 6)}, judge=peer, error=1e-5)
    refused(lambda: Artifact(model).run({"x": noise(2, 3, 3, 6)}), "do not fit")


def test_retired_fills():
    nodes = {
        "int32[?,2] a": "ConstantFill<dtype=6, value=3.0, extra_shape=[2]>(x)",
        "float[?] b": "ConstantFill<input_as_shape=1>(x)",
        "float[2,1] c": "GivenTensorFill<shape=[2,1], values=[1.0,2.0]>()",
    }
    got = Artifact(side_by_side(["int64[1] x"], nodes, 6)).run({"x": np.int64([3])})
    assert [x.tolist() for x in got] == [[[3, 3]], [0, 0, 0], [[1], [2]]], got


def test_sparse_indices_of_32_bits():
    model = side_by_side(["float[2,2] x"], {"float[2,2] y": "Add(x, w)"})
    values = numpy_helper.from_array(f32([5, 7]), "w")
    indices = numpy_helper.from_array(np.int32([[0, 1], [1, 0]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 2]))
    assert Artifact(model).run({"x": f32([[0, 0], [0, 0]])})[0].tolist() == [[0, 5], [7, 0]]
