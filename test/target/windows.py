# REQUIRES: slow
# RUN: rm -rf %t && mkdir %t
# RUN: cmake -S %root/lib/runtime -B %t/runtime -G Ninja -DCMAKE_SYSTEM_NAME=Windows \
# RUN:   -DCMAKE_C_COMPILER=x86_64-w64-mingw32-gcc -DCMAKE_C_FLAGS=-Werror -DCMAKE_BUILD_TYPE=Debug
# RUN: cmake --build %t/runtime
# RUN: export WINEPREFIX=%t/wine WINEPATH=%t/runtime WINEDEBUG=-all && mkdir %t/wine
# RUN: trap 'wineserver --kill; wineserver --wait; rm -rf %t/wine' EXIT
# RUN: wineserver --persistent=60 >%t/log 2>&1 && wineboot --init >>%t/log 2>&1
# RUN: %python -m harness %s
"""Artifacts and the runtime for Windows, under Wine."""

import os
import shutil

import numpy as np
import onnx
from harness import Artifact, compare, model_of, noise, peer, refused
from machines import BOARD, ROOT, Linked, execute

DIGITS = ROOT / "docs" / "examples" / "digits"
TARGET = "--target=x86_64-pc-windows-msvc"
RUNTIME = f"{os.environ['WINEPATH']}/cairn_runtime.lib"


class Object(Linked):
    file, flags = "model.obj", (TARGET, "--emit=object", "--cpu=x86-64,v3,v4")
    linker, runner = ["x86_64-w64-mingw32-gcc"], ("wine", "program.exe")


class Loaded(Object):
    file, flags = "modèle.dll", (TARGET, "--cpu=x86-64,v3,v4")

    def link(self, source):
        words = [f'-DLOADED="{self.file}"', f"-I{ROOT}/include", source, RUNTIME]
        execute(*self.linker, *words, "-o", "program", folder=self.folder)


def check(artifact, model, feed):
    for got, wanted in zip(artifact.run(feed), peer(model).run(None, feed), strict=True):
        compare("an output", got, wanted, 2e-5 * np.abs(wanted).max())


def test_the_example_with_an_object_and_with_a_dll():
    class Example(Object):
        file = "digits.obj"

        def link(self, _):
            super().link(BOARD / "classify.c")

    class Imported(Example):
        file, flags = "digits.dll", [TARGET]

        def link(self, source):
            self.path = self.path.with_suffix(".lib")
            super().link(source)

    for machine in Example, Imported:
        artifact = machine(onnx.load(DIGITS / "digits.onnx"), "--name=digits", "--dim=batch=1..16")
        shutil.copy(DIGITS / "twelve.npy", artifact.folder / "images.npy")
        assert artifact.start().split() == (DIGITS / "twelve.txt").read_text().split()


def test_threads_large_blocks_and_a_weights_file():
    model = model_of(
        "(float[n,256] x) => (float[] y) { p = MatMul(x, w)  y = Softmax(p) }",
        w=noise(256, 512) / 16,
    )
    weights = f"{os.environ['WINEPATH']}/apart.weights"
    artifact = Loaded(model, "--weights-file", weights)
    check(artifact, model, {"x": noise(2100, 256)})
    os.truncate(weights, 1000)
    refused(artifact.start, "cut short")


def test_functions_of_the_c_library():
    names = ["Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Atanh"]
    names += ["Erf", "Exp", "Log", "Round", "Floor", "Ceil"]
    nodes = " ".join(f"y{name} = {name}(x)" for name in names)
    model = model_of(
        f"""(float[n] x) => (float[] y) {{ {nodes}  p = Pow(x, x)  m = Mod<fmod=1>(p, x)
        y = Concat<axis=0>(p, m, {", ".join(f"y{name}" for name in names)}) }}"""
    )
    for machine in Object, Loaded:
        check(machine(model), model, {"x": np.linspace(0.1, 0.9, 37, dtype=np.float32)})


def test_the_stack_probe():
    artifact = Object(model_of("(float[1] x) => (float[1] y) { y = Neg(x) }"))
    artifact.link(ROOT / "test/target/Inputs/probe.c")
    artifact.start()


def test_waits_strings_and_a_replaced_file():
    class Dll(Artifact):
        file, flags = "upper.dll", [TARGET]

    text = '(string[1] x) => (string[] y) {{ y = StringNormalizer<case_change_action="{}">(x) }}'
    upper, lower = (Dll(model_of(text.format(case))) for case in ("UPPER", "LOWER"))
    shutil.copy(lower.path, upper.folder / "lower.dll")
    words = [f"-I{ROOT}/include", ROOT / "test/target/Inputs/windows.c", RUNTIME, "-o", "program"]
    execute(*Object.linker, *words, folder=upper.folder)
    execute(*Object.runner, folder=upper.folder)
