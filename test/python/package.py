# UNSUPPORTED: sanitized
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs \
# RUN:   %python -m harness %s
"""The Python package, on this build's libraries."""

import gc
import pickle
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from harness import model_of, noise, peer
from machines import ROOT, execute

import cairn
import cairn.backend

DIGITS = ROOT / "docs" / "examples" / "digits"
IMAGES, TRUTH = np.load(DIGITS / "twelve.npy"), np.loadtxt(DIGITS / "twelve.txt")
raises = unittest.TestCase().assertRaisesRegex


def classifies(model):
    return (model.run(["digits"], {"images": IMAGES})[0] == TRUTH).all()


def test_compile_save_load_and_pickle():
    path = DIGITS / "digits.onnx"
    for source in path, str(path), path.read_bytes(), onnx.load(path):
        model = cairn.compile(source, opt_level=1, dim={"batch": (1, 12)})
        assert classifies(model)
    with tempfile.TemporaryDirectory() as folder:
        apart = cairn.compile(path, weights_file=Path(folder, "w.bin"))
    with tempfile.TemporaryDirectory() as folder:
        apart.save(Path(folder, "saved.so"))
        loaded = cairn.load(Path(folder, "saved.so"))
    assert classifies(pickle.loads(pickle.dumps(loaded)))


def test_the_signature_reads_as_in_onnxruntime():
    model = onnx.load(DIGITS / "digits.onnx")
    ours, theirs = cairn.compile(model), peer(model)
    for side in "get_inputs", "get_outputs":
        for a, b in zip(getattr(ours, side)(), getattr(theirs, side)(), strict=True):
            assert (a.name, a.type, a.shape) == (b.name, b.type, b.shape)


def test_errors_carry_the_diagnostic():
    with raises(cairn.CompileError, "absent.onnx"):
        cairn.compile("absent.onnx")
    with raises(cairn.CompileError, "no option --optimise"):
        cairn.compile(DIGITS / "digits.onnx", optimise=True)
    with raises(cairn.Error, "not a Cairn artifact"):
        cairn.load(DIGITS / "digits.onnx")
    model = cairn.compile(DIGITS / "digits.onnx")
    feeds = {"rank 3": {"images": IMAGES[0]}, "float64": {"images": IMAGES.astype(float)}}
    for words, feed in (feeds | {"is missing": {}, "no input 'x'": {"x": IMAGES}}).items():
        with raises(cairn.RunError, words):
            model.run(None, feed)
    assert classifies(model)


def test_an_output_outlives_its_model_and_threads_share_one():
    model = cairn.compile(model_of("(float[n,m] x) => (float[n,m] y) { y = Neg(x) }"))
    feeds = [noise(k, 300).T for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x, run=model.run: run(None, {"x": x})[0], feeds))
    del model
    gc.collect()
    assert all((y == -x).all() for x, y in zip(feeds, results, strict=True))
    assert not results[-1].flags.owndata


def test_a_cache_grows_in_place():
    text = """(float[2,past,4] k, float[2,n,4] new) => (float[2,?,4] present) {
        present = Concat<axis=1>(k, new) }"""
    model, room = cairn.compile(model_of(text)), np.zeros((2, 5, 4), np.float32)
    cache, steps = room[:, :0], [noise(2, n, 4, seed=k) for k, n in enumerate([3, 1, 1])]
    for new in steps:
        (cache,) = model.run(None, {"k": cache, "new": new}, buffers={"present": room})
        assert cache.base is room
    assert (cache == np.concatenate(steps, 1)).all()
    with raises(cairn.RunError, "present"):
        model.run(None, {"k": cache, "new": steps[1]}, buffers={"present": room})


def test_the_backend_passes_onnxs_runner():
    import onnx.backend.test

    runner = onnx.backend.test.BackendTest(cairn.backend, __name__)
    kinds = "relu|sequence_insert_at_back|identity_opt|string_concat|cast_INT4_to_(INT8|FLOAT)"
    runner.include(f"^test_({kinds}|cast_FLOAT_to_BFLOAT16)_cpu$")
    outcome = unittest.TestResult()
    runner.test_suite.run(outcome)
    assert outcome.wasSuccessful(), outcome.errors + outcome.failures
    assert outcome.testsRun - len(outcome.skipped) == 7
    node = onnx.helper.make_node("Neg", ["x"], ["y"])
    assert cairn.backend.run_node(node, [np.float32(2)]) == (-2,)


def test_the_commands():
    said = execute(sys.executable, "-m", "cairn.compare", DIGITS / "digits.onnx", "--dim=batch=3")
    assert "onnxruntime:" in said and "0 of 3 elements differ" in said and "largest error" in said
    assert execute(sys.executable, "-m", "cairn", "--version").startswith("cairn 0.")
