"""Artifacts that run in other ways than as a shared library for this machine."""

import io
import subprocess
from pathlib import Path

import numpy as np
from harness import Artifact, Failure, cairn
from onnx import helper

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent.parent
BOARD = ROOT / "docs" / "examples" / "link"


def execute(*words, folder=None):
    done = subprocess.run(
        list(map(str, words)), cwd=folder, capture_output=True, errors="replace", timeout=1200
    )
    if done.returncode:
        status = done.returncode
        raise Failure(f"{words[0]}: exit {status}: {done.stdout}{done.stderr}"[:2000], status)
    return done.stdout


def build_portable(source, library, compiler="gcc"):
    """With no warning, and with a trap for whatever C leaves undefined."""
    strict = "-std=c99 -O2 -Wall -Wextra -pedantic -Werror -fstrict-aliasing"
    traps = "-fsanitize=undefined,float-cast-overflow -fsanitize-undefined-trap-on-error"
    execute(compiler, *f"{strict} {traps} -shared -fPIC".split(), source, "-o", library, "-lm")


class Portable(Artifact):
    file, flags, compiler = "model.c", ["--emit=c"], "gcc"

    def __init__(self, model, *flags):
        super().__init__(model, *flags)
        source, self.path = self.path, self.folder / "model.so"
        build_portable(source, self.path, self.compiler)


class PortableByClang(Portable):
    compiler = "clang-19"


class Linked(Artifact):
    """An object file in run_model.c, which on Linux puts guard pages around all memory."""

    file, flags = "model.o", ["--emit=object"]
    linker, runner = ["gcc"], ["./program"]

    def __init__(self, model, *flags):
        super().__init__(model, *flags)
        constants = {tensor.name for tensor in model.graph.initializer}
        self.inputs = [value.name for value in model.graph.input if value.name not in constants]
        if self.linker:
            self.link(HERE / "run_model.c")

    def link(self, source):
        words = [*self.linker, "-I.", f"-I{ROOT}/include", source, self.path, "-o", "program"]
        execute(*words, "-lm", folder=self.folder)

    def start(self):
        return execute(*self.runner, folder=self.folder)

    def run(self, feed, *_):
        with (self.folder / "feed.bin").open("wb") as file:
            file.write(np.int64([len(self.inputs), self.output_count]).tobytes())
            for array in (np.asarray(feed[name]) for name in self.inputs):
                dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
                file.write(np.int64([dtype, array.ndim, array.nbytes, *array.shape]).tobytes())
                file.write(array.tobytes())
        self.start()
        file = io.BytesIO((self.folder / "results.bin").read_bytes())
        return [read_tensor(file) for _ in range(self.output_count)]


def read_tensor(file):
    dtype, rank, size = np.frombuffer(file.read(24), np.int64)
    shape = np.frombuffer(file.read(8 * rank), np.int64)
    element = helper.tensor_dtype_to_np_dtype(dtype)
    return np.frombuffer(file.read(size), element, shape.prod()).reshape(shape)


class Wide(Artifact):
    """Lowered for AVX-512, and then compiled for this machine, where LLVM may split its vectors."""

    file, flags = "model.cairn", ("--cpu=x86-64-v4", "--stop-after=legalize-index")

    def __init__(self, model, *flags):
        super().__init__(model, *flags)
        lowered, self.path = self.path, self.folder / "model.so"
        cairn("compile", lowered, "-o", self.path)


class Aarch64(Linked):
    flags = ("--emit=object", "--target=aarch64-linux-gnu")
    linker, runner = ("aarch64-linux-gnu-gcc", "-static"), ("qemu-aarch64", "./program")


class NeoverseN1(Aarch64):
    """The emulated core has dot products, and no i8mm."""

    flags = (*Aarch64.flags, "--cpu=neoverse-n1")
    runner = ("qemu-aarch64", "-cpu", "neoverse-n1", "./program")


class NeoverseV1(Aarch64):
    flags = (*Aarch64.flags, "--cpu=neoverse-v1")
    runner = ("qemu-aarch64", "-cpu", "max", "./program")


class CortexA53(Aarch64):
    flags = (*Aarch64.flags, "--cpu=cortex-a53")
    runner = ("qemu-aarch64", "-cpu", "cortex-a53", "./program")


class CortexM(Linked):
    flags = ("--emit=object", "--target=thumbv7em-none-eabihf", "--cpu=cortex-m4")
    linker = (
        *("arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mfloat-abi=hard", "--specs=rdimon.specs"),
        *("-T", BOARD / "board.ld", BOARD / "board.c"),
    )
    runner = (
        *("qemu-system-arm", "-M", "mps2-an386", "-semihosting", "-kernel", "program"),
        *("-display", "none", "-serial", "none", "-monitor", "none", "-nic", "none"),
    )


class Wasm(Linked):
    file, flags = "model.wasm", ["--target=wasm32"]
    linker, runner = None, ["node", HERE / "run_model.mjs"]


MACHINES = {
    "native": Artifact,
    "guarded": Linked,
    "wide": Wide,
    "c": Portable,
    "c-by-clang": PortableByClang,
    "aarch64": Aarch64,
    "neoverse-n1": NeoverseN1,
    "neoverse-v1": NeoverseV1,
    "cortex-a53": CortexA53,
    "cortex-m": CortexM,
    "wasm": Wasm,
}
