# UNSUPPORTED: sanitized
# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs:%S/Inputs \
# RUN:   %python -m harness %s
"""A program that was written against a release still builds, links and runs."""

import json
import os
import pickle
from pathlib import Path

import numpy as np
import onnx
import surface
from harness import compare
from machines import ROOT, execute

import cairn
import cairn.backend

RELEASE = Path(__file__).parent / "Inputs" / "0.1.0"
NAMES = (RELEASE / "names.txt").read_text().splitlines()


def test_symbols_flags_and_passes_keep_their_names():
    gone = set(NAMES) - set(surface.names(os.environ["BUILD"]))
    assert not gone, sorted(gone)


def test_a_pipeline_may_name_each_pass_and_option():
    passes = [name.split()[1:] for name in NAMES if name.startswith("pass ")]
    pipeline = ",".join(name + "".join(f"{{{o}=1}}" for o in option) for name, *option in passes)
    assert execute("cairn-opt", f"--pass-pipeline={pipeline}", "--print-pipeline")


def test_headers_keep_their_types_layouts_and_constants():
    Path("check.c").write_text(
        f"""#define EQUAL(x, n) _Static_assert((x) == (n), #x)
        #define AT_LEAST(x, n) _Static_assert((x) >= (n), #x)
        #define TYPE(x, ...) \\
          _Static_assert(__builtin_types_compatible_p(__typeof__(x), __VA_ARGS__), #x)
        #include "{RELEASE}/headers.inc"
        """
    )
    execute("gcc", f"-I{ROOT}/include", "-fsyntax-only", "check.c")


def test_python_calls_keep_their_parameters():
    """Those with a position stay in it, and new ones have defaults."""
    today = surface.python_calls()
    for name, old in json.loads((RELEASE / "python.json").read_text()).items():
        placed = [parameter for parameter in old if not parameter.startswith("*")]
        added = set(today[name]) - set(old)
        assert today[name][: len(placed)] == placed and set(old) <= set(today[name]), name
        assert all("=" in parameter or parameter.startswith("**") for parameter in added), name


def answers(run):
    arrays = np.load(RELEASE / "bf16.npz")
    compare("y", run({"x": arrays["1/input/x"]})[0], arrays["1/output/y"], 2e-2)


def test_python_calls_keep_their_meaning():
    path = RELEASE / "bf16.onnx"
    options = {"opt_level": 1, "dim": {"n": (1, 64)}, "cpu": ["x86-64", "x86-64-v2"]}
    model = cairn.compile(path, threads=1, **options)
    assert model.get_inputs() == [cairn.ValueInfo("x", "tensor(float)", ["n", 32])]
    assert model.get_outputs() == [cairn.ValueInfo("y", "tensor(float)", ["n", 20])]
    answers(lambda feed: model.run(output_names=["y"], input_feed=feed))
    room = np.empty((13, 20), np.float32)
    answers(lambda feed: model.run(None, feed, buffers={"y": room}) and [room])
    model.save("saved.so")
    for other in (
        cairn.load("saved.so", threads=2),
        cairn.Model("saved.so"),
        cairn.compile(path.read_bytes(), shape={"x": [13, None]}),
    ):
        answers(lambda feed, other=other: other.run(None, feed))
    answers(cairn.backend.prepare(onnx.load(path)).run)
    for error, action in (
        (cairn.CompileError, lambda: cairn.compile(b"no model")),
        (cairn.RunError, lambda: model.run(None, {})),
    ):
        with np.testing.assert_raises(error):
            action()
        assert issubclass(error, cairn.Error)


def test_a_pickled_model():
    model = pickle.loads((RELEASE / "bf16.pickle").read_bytes())
    answers(lambda feed: model.run(None, feed))
