# REQUIRES: slow
# RUN: %python -m harness %s
# RUN: %python -m harness --on neoverse-n1 %root/test/e2e/blocks.py
# RUN: %python -m harness --on neoverse-v1 %root/test/e2e/blocks.py
# RUN: %python -m harness --on neoverse-n1 %root/test/e2e/quantized.py
# RUN: %python -m harness --on neoverse-v1 %root/test/e2e/quantized.py
"""Each level of Arm's processors gets its own instructions, and no others."""

import re

import numpy as np
from harness import Artifact, cairn, codes, compare, model_of, noise, refused
from machines import Aarch64, CortexA53, NeoverseN1, NeoverseV1, Wasm, execute

W = codes(np.int8, 130, 40)
BYTES = model_of("(uint8[m,130] x) => (int32[m,40] y) { y = MatMulInteger(x, w) }", w=W)
X = codes(np.uint8, 19, 130)
REALS = model_of("(float[m,256] x) => (float[m,64] y) { y = MatMul(x, w) }", w=noise(256, 64))


def assembly(model, target, *flags):
    artifact = Artifact(model, "--emit=asm", "--target", target, *flags)
    return artifact.path.read_text()


def test_each_level_multiplies_bytes_its_own_way():
    for machine, dots in (CortexA53, set()), (NeoverseN1, {"sdot"}), (NeoverseV1, {"sudot"}):
        text = assembly(BYTES, "aarch64-linux-gnu", machine.flags[-1])
        assert set(re.findall(r"\t(\w+dot)\t", text)) == dots, machine
        compare("y", *machine(BYTES).run({"x": X}), np.int32(X) @ W, 0)


def test_webassembly_multiplies_pairs():
    assert "i32x4.dot_i16x8_s" in assembly(BYTES, "wasm32")
    compare("y", *Wasm(BYTES).run({"x": X}), np.int32(X) @ W, 0)
    compare("without SIMD", *Wasm(BYTES, "--cpu=mvp").run({"x": X}), np.int32(X) @ W, 0)
    x = noise(19, 256)
    (y,) = Wasm(REALS, "--precision=int16").run({"x": x})
    compare("y", y, x @ noise(256, 64), 5e-4 * np.abs(y).max())


def test_bf16():
    assert "bfdot" in assembly(REALS, "aarch64-linux-gnu", "--cpu=neoverse-v1", "--precision=bf16")
    x = noise(19, 256)
    (y,) = NeoverseV1(REALS, "--precision=bf16").run({"x": x})
    compare("y", y, x @ noise(256, 64), 5e-3 * np.abs(y).max())


def test_one_artifact_runs_the_best_level_that_the_core_has():
    fleet = Aarch64(BYTES, "--cpu=generic,neoverse-n1,neoverse-v1")
    for core, dot in ("cortex-a53", None), ("neoverse-n1", "sdot"), ("max", "sudot"):
        # The emulator logs the code that it meets, as words.
        fleet.runner = "qemu-aarch64", "-cpu", core, "-d", "in_asm", "-D", "met", "./program"
        compare("y", *fleet.run({"x": X}), np.int32(X) @ W, 0)
        met = set(re.findall(r"^0x0*([0-9a-f]+):", (fleet.folder / "met").read_text(), re.M))
        code = execute("llvm-objdump-19", "-d", "--mattr=+all", fleet.folder / "program")
        dots = re.findall(r"^ *([0-9a-f]+):.*\t(\w+dot)\tv", code, re.M)
        assert {name for at, name in dots if at in met} == {dot} - {None}, core
    newer = NeoverseN1(BYTES)
    newer.runner = CortexA53.runner
    refused(lambda: newer.run({"x": X}), "status 9")


def test_code_that_a_cortex_a53_may_run_avoids_its_erratum():
    for cpu, is_fixed in ("generic", True), ("neoverse-n1", False):
        text = assembly(REALS, "aarch64-linux-gnu", "--cpu", cpu, "--emit=llvm")
        assert ("fix-cortex-a53-835769" in text) == is_fixed
    shared = Artifact(REALS, "--target=aarch64-linux-gnu")
    assert "aarch64" in cairn("inspect", shared.path)


def test_a_cortex_m_uses_only_the_floats_that_it_must_have():
    model = model_of(
        "(float[4] x, double[4] d) => (float[4] y, double[4] e) { y = Mul(x, x) e = Mul(d, d) }"
    )
    for target, cpu, widths in [
        ("thumbv7em-none-eabi", "cortex-m4", set()),
        ("thumbv8m.main-none-eabi", "cortex-m33", set()),
        ("thumbv7em-none-eabihf", "cortex-m7", {"32"}),
        ("thumbv7em-none-eabihf", "cortex-m7+fp.dp", {"32", "64"}),
    ]:
        assert set(re.findall(r"vmul\.f(\d+)", assembly(model, target, "--cpu", cpu))) == widths, (
            cpu
        )
