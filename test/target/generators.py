# REQUIRES: slow
# RUN: %python -m harness %s
"""What Cairn asks of LLVM on each target, in few compiles: another LLVM is tried with these."""

import re
import shutil

import numpy as np
from harness import Artifact, cairn, codes, compare, model_of, noise, peer
from machines import MACHINES, execute

# Tiles of floats and of bytes, and loads, stores, gathers and reductions under masks.
MODEL = model_of(
    """(float[n,48] x, uint8[n,48] q, float[3,w] r, int64[3,w] i)
    => (float[] y, int32[] z, float[] g, float[] s) {
    y = MatMul(x, floats)  z = MatMulInteger(q, bytes)
    g = GatherElements<axis=1>(r, i)  s = Softmax(r) }""",
    floats=noise(48, 32),
    bytes=codes(np.int8, 48, 32),
)
FEED = {
    "x": noise(13, 48),
    "q": codes(np.uint8, 13, 48),
    "r": noise(3, 43),
    "i": codes(np.int64, 3, 43, limit=43),
}


def test_the_values_on_each_machine():
    for name in "native", "guarded", "aarch64", "neoverse-n1", "neoverse-v1", "cortex-m", "wasm":
        check_once(MACHINES[name](MODEL, "--poison-memory"))


def check_once(artifact):
    for got, wanted in zip(artifact.run(FEED), peer(MODEL).run(None, FEED), strict=True):
        compare(type(artifact).__name__, got, wanted, 1e-4)


def test_the_instructions_of_processors_that_no_emulator_has():
    source = Artifact(MODEL, "--cpu=x86-64")
    for flags, instruction in (
        (["--cpu=alderlake"], r"vpdpbusd\s.*ymm"),
        (["--cpu=cascadelake"], r"vpdpbusd\s.*zmm"),
        (["--cpu=sapphirerapids", "--precision=bf16"], r"vdpbf16ps\s.*zmm"),
    ):
        text = cairn("compile", source.folder / "model.onnx", *flags, "--emit=asm", "-o", "-")
        assert re.search(instruction, text), flags


def test_a_processor_that_llvm_does_not_know_gets_its_features():
    source, program = Artifact(MODEL, "--cpu=x86-64"), shutil.which("cairn")
    for unknown in "vendor=AuthenticAMD", "vendor=GenuineIntel":
        compiling = "compile", source.folder / "model.onnx", "--emit=llvm", "-o", "-"
        text = execute("qemu-x86_64", "-cpu", f"Haswell,{unknown},family=99", program, *compiling)
        assert '"tune-cpu"="generic"' in text and "+avx2,+fma,+f16c" in text, unknown
        assert "@llvm.fmuladd.v8f32" in text, unknown
