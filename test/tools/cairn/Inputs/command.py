"""Makes models for the `cairn` command, and runs it, in the current folder."""

import subprocess

import onnx
from onnx import helper


def cairn(*words, status=0, **options):
    done = subprocess.run(["cairn", *map(str, words)], capture_output=True, **options)
    assert done.returncode == status, (words, done.returncode, done.stderr)
    return done


def refused(*words, saying):
    message = cairn(*words, status=1).stderr.decode()
    assert saying in message, (words, message)


def identity(path, values):
    """Compiles a model that returns its inputs, given as (input, output, type, shape)."""
    graph = helper.make_graph(
        [helper.make_node("Identity", [x], [y]) for x, y, _, _ in values],
        "identity",
        [helper.make_tensor_value_info(x, dtype, shape) for x, _, dtype, shape in values],
        [helper.make_tensor_value_info(y, dtype, shape) for _, y, dtype, shape in values],
    )
    onnx.save(helper.make_model(graph), "identity.onnx")
    cairn("compile", "identity.onnx", "-o", path)
