"""How compiling grows with a graph: the time and peak memory of a deep chain and of a wide fan."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import onnx
from onnx import TensorProto, helper

KINDS = ("Relu", "Add", "Transpose", "Sigmoid", "Mul", "MatMul", "Softmax", "Sub")


def node(k, source):
    kind = KINDS[k % len(KINDS)]
    inputs = [source, "x"] if kind in ("Add", "Mul", "MatMul", "Sub") else [source]
    return helper.make_node(kind, inputs, [f"v{k}"])


def chain(count):
    return [node(k, f"v{k - 1}" if k else "x") for k in range(count)]


def fan(count):
    """Branches of two nodes, each with a constant of its own, and one sum of them all."""
    nodes = []
    for k in range(count // 3):
        nodes.append(helper.make_node("Constant", [], [f"c{k}"], value_float=float(k)))
        nodes += [helper.make_node("Mul", ["x", f"c{k}"], [f"s{k}"]), node(k, f"s{k}")]
    return [*nodes, helper.make_node("Sum", [n.output[0] for n in nodes[2::3]], ["y"])]


def measure(nodes, folder, flags):
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", "n"]) for name in "xy")
    nodes[-1].output[0] = "y"
    graph = helper.make_graph(nodes, "scale", [x], [y])
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]), folder / "m.onnx"
    )
    start = time.perf_counter()
    child = subprocess.Popen(["cairn", "compile", "m.onnx", *flags], cwd=folder)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", nargs="*", type=int, default=[5000, 50000])
    options, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        for shape in chain, fan:
            for count in options.counts:
                seconds, megabytes = measure(shape(count), Path(folder), flags)
                print(
                    f"{shape.__name__} of {count}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True
                )


if __name__ == "__main__":
    main()
