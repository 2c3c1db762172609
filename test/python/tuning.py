# UNSUPPORTED: sanitized
# RUN: rm -rf %t && mkdir %t && cd %t
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs \
# RUN:   %python -m harness %s
"""`cairn.tune` takes arrays, and turns the command's messages into warnings and errors."""

import warnings

import numpy as np
import onnx
from harness import compare, model_of, noise

import cairn

W = noise(128, 128)
onnx.save(
    model_of("(float[m,128] file) => (float[m,128] y) { y = MatMul(file, w) }", w=W), "m.onnx"
)


def test_the_record_holds_its_error():
    samples = [{"file": noise(64, 128, seed=k)} for k in range(2)]
    with warnings.catch_warnings(record=True) as caught:
        report = cairn.tune("m.onnx", samples, "record", max_error=0.01, seconds=1)
    assert "on 1 held back" in report and "with 2 samples" in str(caught[0].message)
    (y,) = cairn.compile("m.onnx", tuning="record").run(None, samples[0])
    wanted = samples[0]["file"] @ W
    compare("y", y, wanted, 0.01 * np.abs(wanted).max())


def test_a_bad_sample_is_named():
    try:
        cairn.tune(
            "m.onnx", [{"file": noise(4, 128)}, {"file": noise(4, 5)}], "none", max_error=0.1
        )
    except cairn.CompileError as error:
        assert "sample 2" in str(error), error
    else:
        raise AssertionError("nothing was refused")
