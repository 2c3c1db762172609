# RUN: %python -m harness %s
"""Custom operators and external code generators, from a model to its numbers."""

import json
import os
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Artifact, cairn, check, f32, model_of, noise, refused
from machines import ROOT, Portable, execute

SNAKE, BLAS, PROBE = (
    f"--load-plugin={os.environ['BUILD']}/test/lib{name}.so" for name in ("snake", "blas", "probe")
)


class InMemory(Artifact):
    def __init__(self, model, *flags):
        super().__init__(model, "--stop-after=inline")
        self.path, self.flags = self.folder / "model.onnx", flags

    def run(self, feed):
        return super().run(feed, *self.flags)


def encoder():
    """Embeddings, attention and a head, as in BERT."""
    model = model_of(
        """(int64[batch,seq] ids) => (float[batch,seq,2] y) {
        x = Gather(table, ids)  q = MatMul(x, wq)  k = MatMul(x, wk)  t = Transpose<perm=[0,2,1]>(k)
        s = MatMul(q, t)  p = Softmax(s)  m = MatMul(p, x)  o = MatMul(m, wq)  r = Add(o, x)
        n = LayerNormalization(r, gain)  y = MatMul(n, head) }""",
        table=noise(9, 16),
        wq=noise(16, 16) / 4,
        wk=noise(16, 16, seed=1) / 4,
        gain=noise(16),
        head=noise(16, 2),
    )
    shapes = (1, 1), (2, 7), (3, 20), (0, 4)
    return model, [{"ids": np.arange(b * s).reshape(b, s) % 9} for b, s in shapes]


def test_matmuls_go_to_openblas():
    model, feeds = encoder()
    check(model, *feeds, flags=[BLAS])
    check(model, feeds[1], flags=[BLAS], machine=InMemory)
    artifact = Artifact(model, BLAS)
    kernels = json.loads(cairn("inspect", artifact.path, "--json"))["kernels"]
    assert sum(kernel["name"].startswith("blas") for kernel in kernels) >= 4
    assert "libopenblas.so.0" in (artifact.folder / "model.h").read_text()


def test_the_whole_entry_goes_to_a_generator():
    model, feeds = encoder()
    check(model, *feeds[:3], flags=[PROBE, "--codegen=nested"], machine=InMemory)
    refused(lambda: Artifact(model, PROBE, "--codegen=nested"), "'nested'", "function pointer")
    refused(lambda: Artifact(model, "--codegen=npu"), "'npu'", "not loaded")


def test_a_generator_sees_nodes_with_their_attributes_and_constants():
    model = model_of(
        """(float[n] x) => (float[n] y) {
        a = LeakyRelu<alpha=0.25>(x)  b = Neg(a)  y = PRelu(b, slope) }""",
        slope=f32([3]),
    )
    for machine in Artifact, Portable:
        check(model, {"x": noise(9)}, flags=[PROBE], machine=machine)
    refused(lambda: Artifact(model, PROBE).run({"x": noise(13)}), "'leaky' failed with 7", "'a'")


def test_a_generator_gives_an_object():
    model = model_of("(float[n] x) => (float[n] y) { y = LeakyRelu(x) }")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "own.c").write_text(
            "int model_external_0(float **b, long *n) { while (*n) b[1][--*n] = 42; return 0; }"
        )
        execute("gcc", "-fPIC", "-c", "own.c", folder=folder)
        os.environ["LEAKY_OBJECT"] = f"{folder}/own.o"
        try:
            for machine in Artifact, InMemory:
                assert machine(model, PROBE).run({"x": noise(2)})[0].tolist() == [42, 42]
            refused(lambda: Portable(model, PROBE), "'leaky' gave an object")
        finally:
            del os.environ["LEAKY_OBJECT"]


def test_a_custom_operator():
    model = model_of("(float[n] x) => (float[n] y) { y = example.Snake<alpha=0.5>(x) }")
    model.opset_import.append(onnx.helper.make_opsetid("example", 1))
    x = noise(20)
    check(model, {"x": x}, flags=[SNAKE], expected=[[x + np.sin(x / 2) ** 2 * 2]])
    refused(lambda: Artifact(model), "Snake")


def test_what_is_no_plugin_of_this_version_is_refused():
    model = model_of("(float[n] x) => (float[n] y) { y = Neg(x) }")
    with tempfile.TemporaryDirectory() as folder:
        later = "const cairn_plugin cairn_plugin_entry = {CAIRN_PLUGIN_VERSION + 1, 0};"
        for source, words in (later, "build it again"), ("int other;", "is no plugin"):
            Path(folder, "p.c").write_text(f"#include <cairn/extend.h>\n{source}")
            execute("gcc", f"-I{ROOT}/include", "-shared", "-fPIC", "p.c", "-op.so", folder=folder)
            refused(lambda: Artifact(model, f"--load-plugin={folder}/p.so"), words)
    refused(lambda: Artifact(model, "--load-plugin=absent.so"), "absent.so")
