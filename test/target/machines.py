# REQUIRES: slow
# RUN: %python -m harness %s
# RUN: %python %root/test/fuzz/fuzz.py 100 48 --save %t \
# RUN:   --only aarch64 --only wasm --only cortex-m --only c-by-clang
"""Other processors, under emulators."""

import shutil

import numpy as np
import onnx
from harness import Artifact, cairn, check, codes, model_of, noise, refused
from machines import BOARD, ROOT, Aarch64, CortexM, Portable, Wasm, execute

DIGITS = ROOT / "docs" / "examples" / "digits"
TRUTH = (DIGITS / "twelve.txt").read_text().split()


def test_the_demo_on_each_target():
    for machine in Aarch64, Wasm, CortexM:
        artifact = machine(onnx.load(DIGITS / "digits.onnx"))
        digits, _ = artifact.run({"images": np.load(DIGITS / "twelve.npy")})
        assert list(map(str, digits)) == TRUTH, machine


def test_firmware_has_its_weights_in_flash_and_a_static_arena():
    class Firmware(CortexM):
        file = "digits.o"

        def link(self, _):
            super().link(BOARD / "classify.c")

    artifact = Firmware(onnx.load(DIGITS / "digits.onnx"), "--name=digits", "--dim=batch=1..16")
    shutil.copy(DIGITS / "twelve.npy", artifact.folder / "images.npy")
    assert artifact.start().split() == TRUTH
    symbols = execute("arm-none-eabi-nm", artifact.folder / "program").splitlines()
    (weights,) = (int(line[:8], 16) for line in symbols if line.endswith("digits.$weights"))
    assert weights < 4 << 20


def test_tiles_use_the_vectors_of_each_target():
    for target, instruction in ("aarch64-linux-gnu", "fmla\tv"), ("wasm32", "f32x4.mul"):
        text = cairn("compile", DIGITS / "digits.onnx", "--target", target, "--emit=asm", "-o", "-")
        assert instruction in text, target


def test_lookups_shuffles_and_borders_on_each_target():
    model = model_of(
        """(float[1,8,h,w] x, int64[1,8,h,w] i)
        => (float[] p, float[] g, float[] m, float[] t, int64[] j) {
        p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)
        g = GatherElements<axis=3>(x, i)  m = Pad<mode="edge">(x, border)  t, j = TopK(x, k) }""",
        border=[0, 0, 1, 2] * 2,
        k=[20],
    )
    feed = {"x": noise(1, 8, 5, 43), "i": codes(np.int64, 1, 8, 5, 43, limit=43)}
    for machine in Aarch64, Wasm, Portable:
        check(model, feed, machine=machine)


def test_a_size_past_32_bits_is_an_error():
    model = model_of("(float[n,1] x, float[1,n] y) => (float[n,n] z) { z = Add(x, y) }")
    refused(lambda: Wasm(model, "--dim=n=70000"), "32")
    feed = {"x": np.ones((70000, 1), np.float32), "y": np.ones((1, 70000), np.float32)}
    refused(lambda: CortexM(model).run(feed), "status")
    refused(lambda: Wasm(model).run(feed), "cairn_status")


def test_the_best_code_that_the_processor_can_run_is_chosen():
    model = onnx.load(DIGITS / "digits.onnx")
    fleet, program = Artifact(model, "--cpu=x86-64-v2,v3,v4"), shutil.which("cairn")
    for cpu, chosen in ("Nehalem", "x86-64-v2"), ("Haswell", "x86-64-v3"):
        on_cpu = ["qemu-x86_64", "-cpu", cpu, program]
        assert f"kernels for {chosen} " in execute(*on_cpu, "inspect", fleet.path)
        said = execute(*on_cpu, "run", fleet.path, "--input", DIGITS / "twelve.npy")
        assert " ".join(TRUTH) in said
    newer = Artifact(model, "--cpu=x86-64-v3")
    refused(lambda: execute("qemu-x86_64", "-cpu", "Nehalem", program, "run", newer.path), "avx")


def test_an_object_on_too_old_a_processor_gives_a_status():
    class OnNehalem(Aarch64):
        flags, linker = ["--emit=object", "--cpu=x86-64-v3"], ["gcc"]
        runner = ("qemu-x86_64", "-cpu", "Nehalem", "./program")

    artifact = OnNehalem(onnx.load(DIGITS / "digits.onnx"))
    refused(lambda: artifact.run({"images": np.load(DIGITS / "three.npy")}), "status 9")
