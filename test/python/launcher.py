# UNSUPPORTED: sanitized
# RUN: rm -rf %t && mkdir %t && cd %t && env CAIRN_PREFIX=%build \
# RUN:   CAIRN_CACHE_DIR=%t CAIRN_CACHE_LIMIT=1G \
# RUN:   PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs %python -m harness %s
"""`python -m cairn.onnxruntime`, on programs that know nothing of Cairn."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import onnx
from harness import model_of

APP = """
import sys
import numpy as np
import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

def work(path):
    session = onnxruntime.InferenceSession(path)
    try:
        session.run(None, {"x": np.float64([1])})
    except InvalidArgument:
        result = session.run(None, {"x": np.float32([4])})[0].ravel()[0]
    is_real = "onnxruntime_pybind" in open("/proc/self/maps").read()
    print(result, "real" if is_real else "alone", flush=True)

if __name__ == "__main__":
    for path in sys.argv[1:]:
        work(path)
"""
Path("app.py").write_text(APP)
onnx.save(model_of("(float[n] x) => (float[n] y) { y = Sqrt(x) }"), "root.onnx")
deep = "(float[n] x) => (float[] y) { y = Reshape(x, s) }"  # of a higher rank than Cairn's limit
onnx.save(model_of(deep, s=[1] * 17), "deep.onnx")


def launch(*words, status=0, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [sys.executable, "-m", "cairn.onnxruntime", *words]
    done = subprocess.run(command, text=True, **options)
    assert done.returncode == status, done.stderr
    return done


def test_only_a_first_compile_says_so_and_only_on_a_terminal():
    onnx.save(model_of("(float[n] x) => (float[n] y) { y = Neg(x) }"), "new.onnx")
    screen, terminal = pty.openpty()
    for words in ["app.py"], ["-m", "app"]:
        assert launch(*words, "new.onnx", stderr=terminal).stdout == "-4.0 alone\n"
    assert os.read(screen, 4096).count(b"compiling new.onnx") == 1
    assert not launch("app.py", "root.onnx").stderr


def test_a_refused_model_falls_back():
    done = launch("app.py", "deep.onnx", "root.onnx")
    assert done.stdout == "4.0 real\n2.0 real\n"
    assert re.search("deep.onnx runs on onnxruntime.*Reshape.*16", done.stderr), done.stderr
    assert "Reshape" in launch("--strict", "app.py", "deep.onnx", status=1).stderr


def test_compare_ends_with_a_table():
    table = launch("--compare", "app.py", "root.onnx", "root.onnx", "deep.onnx").stderr
    assert re.search(r"root.onnx +2 +[\d.]+ +[\d.]+ +[\d.]+x +0.0e\+00\n", table), table
    assert re.search("deep.onnx +0 +Cairn refused it", table), table


def test_spawned_processes_get_the_stand_in():
    Path("parent.py").write_text("""
import importlib.metadata, multiprocessing, sys, app

if __name__ == "__main__":
    assert importlib.metadata.version("onnxruntime") == app.onnxruntime.__version__
    child = multiprocessing.get_context("spawn").Process(target=app.work, args=["root.onnx"])
    child.start()
    child.join()
    sys.exit(int(sys.argv[2]))
""")
    assert launch("parent.py", "--strict", "7", status=7).stdout == "2.0 alone\n"


def test_the_real_packages_tools_can_be_imported():
    Path("tools.py").write_text("import onnxruntime.quantization, app; app.work('root.onnx')")
    assert launch("tools.py").stdout == "2.0 alone\n"


def test_mistakes():
    assert "no script 'absent.py'" in launch("absent.py", status=2).stderr
    assert "name a script" in launch("--compare", status=2).stderr
