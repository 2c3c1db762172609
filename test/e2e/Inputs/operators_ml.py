"""Models of many independent nodes, so that one compile tests them all."""

import numpy as np
import onnx
from harness import check
from onnx import helper


def node(kind, inputs, outputs=1, domain="ai.onnx.ml", **attributes):
    return helper.make_node(kind, inputs.split(), [""] * outputs, domain=domain, **attributes)


def graph_of(*nodes, version=3, **feed):
    """Every node's results are outputs. The first axis of each input is free."""
    for k, each in enumerate(nodes):
        each.output[:] = [f"{each.op_type}_{k}_{j}" for j in range(len(each.output))]
    inputs = [
        helper.make_tensor_value_info(
            name,
            helper.np_dtype_to_tensor_dtype(np.asarray(x).dtype),
            [f"{name}_rows", *x.shape[1:]] if x.ndim > 1 else x.shape,
        )
        for name, x in feed.items()
    ]
    outputs = [onnx.ValueInfoProto(name=name) for each in nodes for name in each.output]
    opsets = {"": 18, "ai.onnx.ml": version, "com.microsoft": 1}
    return helper.make_model(
        helper.make_graph(nodes, "test", inputs, outputs),
        ir_version=10,
        opset_imports=[helper.make_opsetid(*pair) for pair in opsets.items()],
    )


def agree(*nodes, version=3, **feed):
    check(graph_of(*nodes, version=version, **feed), feed)
