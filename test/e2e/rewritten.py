# RUN: %python -m harness %s
"""What ONNX Runtime's own tools make of small models compiles, and gives what it gives."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
from harness import Artifact, codes, compare, f32, model_of, noise, peer, refused
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers import optimizer

LEVEL = onnxruntime.GraphOptimizationLevel
BYTES = quantization.QuantType.QUInt8  # ONNX Runtime's sums of signed ones may saturate


def written_by(tool):
    with tempfile.TemporaryDirectory() as folder:
        tool(Path(folder) / "model.onnx")
        return onnx.load(Path(folder) / "model.onnx")


def copy_of(model):
    return onnx.load_from_string(model.SerializeToString())


def saved(model, level=LEVEL.ORT_ENABLE_EXTENDED):
    def save(path):
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level, options.optimized_model_filepath = level, str(path)
        options.log_severity_level = 4
        onnxruntime.InferenceSession(model.SerializeToString(), options)

    return written_by(save)


def dynamic(model):
    options = {"weight_type": BYTES, "extra_options": {"DefaultTensorType": onnx.TensorProto.FLOAT}}
    return written_by(lambda path: quantization.quantize_dynamic(copy_of(model), path, **options))


def static(model, feed, form):
    feeds = iter([feed])
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    options = {"activation_type": BYTES, "weight_type": BYTES}
    form = quantization.QuantFormat[form]
    return written_by(
        lambda path: quantization.quantize_static(copy_of(model), path, reader, form, **options)
    )


def four_bits(model):
    kinds = ("MatMul", "Gather")
    quantizer = MatMulNBitsQuantizer(copy_of(model), block_size=16, op_types_to_quantize=kinds)
    quantizer.process()
    return quantizer.model.model


def check_rewritten(model, feed, operators, error=2e-5):
    """A quantised model may be off by a step where a value lies on a tie."""
    missing = set(operators.split()) - {node.op_type for node in model.graph.node}
    assert not missing, f"the tool no longer writes {missing}"
    [got], [wanted] = Artifact(model).run(feed), peer(model).run(None, feed)
    compare(operators, got, wanted, error * np.abs(wanted).max())


def test_a_convolutional_network():
    model = model_of(
        """(float[n,3,8,8] x) => (float[n,5] y) {
        c = Conv<pads=[1,1,1,1]>(x, k, u)  r = Relu(c)
        p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        d = Conv<pads=[1,1,1,1], group=16>(p, taps)  l = LeakyRelu(d)  s = Sigmoid(p)  g = Mul(l, s)
        a = Add(g, p)  q = AveragePool<kernel_shape=[2,2]>(a)  m = GlobalAveragePool(q)
        f = Flatten(m)  h = Gemm(f, w, bias)  e = Tanh(h)  y = Softmax(e) }""",
        k=noise(16, 3, 3, 3) / 5,
        u=noise(16),
        taps=noise(16, 1, 3, 3) / 3,
        w=noise(16, 5) / 8,
        bias=noise(5),
    )
    feed = {"x": noise(2, 3, 8, 8)}
    check_rewritten(saved(model), feed, "FusedConv FusedGemm")
    check_rewritten(dynamic(model), feed, "ConvInteger MatMulInteger", 0.02)
    pairs = static(model, feed, "QDQ")
    check_rewritten(pairs, feed, "DequantizeLinear", 0.02)
    check_rewritten(static(model, feed, "QOperator"), feed, "QGemm QLinearAdd QLinearMul", 0.02)
    check_rewritten(saved(pairs, LEVEL.ORT_ENABLE_ALL), feed, "QLinearConv NhwcMaxPool", 0.02)


def test_a_graph_for_one_processor_is_refused_with_a_way_out():
    model = model_of(
        "(float[1,16,4,4] x) => (float[] y) { y = com.microsoft.nchwc.ReorderInput(x) }"
    )
    refused(lambda: Artifact(model), "ReorderInput", "try:", "ORT_ENABLE_EXTENDED")


def test_recurrent_layers():
    model = model_of(
        """(float[t,b,8] x) => (float[t,1,b,8] y) {
        all = LSTM<hidden_size=8>(x, w, r)  h = Squeeze(all, one)
        y = GRU<hidden_size=8>(h, v, v) }""",
        w=noise(1, 32, 8) / 2,
        r=noise(1, 32, 8, seed=1) / 2,
        v=noise(1, 24, 8) / 2,
        one=[1],
    )
    check_rewritten(dynamic(model), {"x": noise(5, 2, 8)}, "DynamicQuantizeLSTM", 0.02)


def encoder():
    """A layer of BERT, as PyTorch exports it."""
    nodes = """length = Shape(ids)  count = Gather(length, one)  counts = Unsqueeze(count, first)
        at = Slice(positions, first, counts, second)  e = Gather(words, ids)
        kind = Gather(kinds, segments)  ek = Add(e, kind)  place = Gather(places, at)
        sum = Add(ek, place)  x = LayerNormalization(sum, scale, shift)
        m1 = Unsqueeze(mask, second)  m2 = Unsqueeze(m1, third)  m3 = Cast<to=1>(m2)
        m4 = Sub(unit, m3)  penalty = Mul(m4, lowest) """
    constants = {}
    for k, (name, order) in enumerate([("q", "0,2,1,3"), ("k", "0,2,3,1"), ("v", "0,2,1,3")]):
        nodes += f"""{name}1 = MatMul(x, w{name})  {name}2 = Add(b{name}, {name}1)
        {name}3 = Reshape({name}2, heads)  {name} = Transpose<perm=[{order}]>({name}3) """
        constants |= {f"w{name}": noise(32, 32, seed=k) / 6, f"b{name}": noise(32, seed=k)}
    nodes += """s1 = MatMul(q, k)  s2 = Div(s1, four)  s3 = Add(s2, penalty)
        p = Softmax<axis=3>(s3)
        c1 = MatMul(p, v)  c2 = Transpose<perm=[0,2,1,3]>(c1)  c3 = Reshape(c2, joined)
        o1 = MatMul(c3, wo)  o2 = Add(bo, o1)  o3 = Add(o2, x)
        h = LayerNormalization(o3, scale, shift)
        u1 = MatMul(h, wu)  u = Add(bu, u1)  g1 = Div(u, root)  g2 = Erf(g1)  g3 = Add(g2, unit)
        g4 = Mul(u, g3)  g = Mul(g4, half)  d1 = MatMul(g, wd)  d2 = Add(bd, d1)  d3 = Add(d2, h)
        y = LayerNormalization(d3, scale, shift)"""
    for k, name in enumerate("oud", 3):
        constants |= {f"w{name}": noise(32, 32, seed=k) / 6, f"b{name}": noise(32, seed=k)}
    constants |= {"words": noise(20, 32), "kinds": noise(2, 32), "places": noise(9, 32)}
    constants |= {"scale": noise(32, seed=6), "shift": noise(32, seed=7)}
    constants |= {"unit": f32(1), "half": f32(0.5), "four": f32(4), "root": f32(2**0.5)}
    constants |= {"lowest": f32(-10000), "heads": [0, 0, 2, 16], "joined": [0, 0, 32]}
    constants |= {"positions": [range(9)], "one": 1, "first": [0], "second": [1], "third": [2]}
    inputs = "int64[b,s] ids, int64[b,s] segments, int64[b,s] mask"
    return model_of(f"({inputs}) => (float[b,s,32] y) {{ {nodes} }}", 17, **constants)


def test_a_transformer():
    model = encoder()
    mask = np.array([[1] * 6, [1] * 4 + [0] * 2])
    feed = {"ids": codes(np.uint8, 2, 6, limit=20).astype(np.int64), "segments": mask, "mask": mask}
    fused = optimizer.optimize_model(copy_of(model), "bert", 2, 32, opt_level=0).model
    narrow = {name: value.astype(np.int32) for name, value in feed.items()}
    fused_feed = narrow if fused.graph.input[0].type.tensor_type.elem_type == 6 else feed
    check_rewritten(fused, fused_feed, "Attention EmbedLayerNormalization SkipLayerNormalization")
    check_rewritten(dynamic(fused), fused_feed, "QAttention QEmbedLayerNormalization", 0.02)
    check_rewritten(saved(model), feed, "BiasGelu FusedMatMul")
    check_rewritten(saved(dynamic(model)), feed, "DynamicQuantizeMatMul MatMulIntegerToFloat", 0.02)
    check_rewritten(static(model, feed, "QOperator"), feed, "QLinearMatMul QLinearSoftmax", 0.02)
    check_rewritten(four_bits(model), feed, "MatMulNBits GatherBlockQuantized")
