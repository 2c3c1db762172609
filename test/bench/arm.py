"""Judges the inner loops for AArch64 with llvm-mca, whose figures are modelled and not timed.

A core's peak is what llvm-mca gives for a loop of nothing but that multiply instruction.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "e2e" / "Inputs"))

import numpy as np
import onnx
from harness import cairn, codes, model_of, noise

CPUS = ["cortex-a53", "cortex-a76", "neoverse-n1", "neoverse-v1", "neoverse-v2"]
MULTIPLY = r"\t(fmla|sdot|usdot|sudot|bfdot)\tv"
WORK = {
    "f32 matmul": model_of(
        "(float[m,512] x) => (float[] y) { y = MatMul(x, w) }", w=noise(512, 256)
    ),
    "f32 3x3": model_of(
        "(float[1,64,56,56] x) => (float[] y) { y = Conv(x, w) }", w=noise(64, 64, 3, 3)
    ),
    "int8 matmul": model_of(
        "(uint8[m,512] x) => (int32[] y) { y = MatMulInteger(x, w) }", w=codes(np.int8, 512, 256)
    ),
    "4-bit prompt": model_of(
        """(float[m,512] x) => (float[] y) { y = com.microsoft.MatMulNBits
           <K=512, N=256, block_size=32, accuracy_level=4>(x, w, s) }""",
        w=codes(np.uint8, 256, 16, 16),
        s=noise(256, 16),
    ),
}


def inner_loops(model, cpu):
    """The bodies of the tiles' loops, the one with the most products first."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        onnx.save(model, path)
        text = cairn(
            "compile", path, "--target=aarch64-linux-gnu", "--cpu", cpu, "--emit=asm", "-o", "-"
        )
    loops = re.findall(r"^(\.LBB\w+):\n((?:\t.*\n)*?)\t(?:b\.\w+\t|cbnz\t\w+, )\1\n", text, re.M)
    loops = [(label, re.sub(r"\t//.*\n", "", body)) for label, body in loops]
    bodies = [
        body
        for _, body in loops
        if re.search(MULTIPLY, body) and not re.search(r"\tf(sub|add)\t", body)
    ]
    return sorted(bodies, key=lambda body: -len(re.findall(MULTIPLY, body)))


def spills(body):
    return len(re.findall(r"\t(?:st[rp]|ld[rp]|stur|ldur)\tq.*\[(?:sp|x29)", body))


def cycles(body, cpu):
    command = ["llvm-mca-19", "-mtriple=aarch64", f"-mcpu={cpu}", "-iterations=200"]
    loop = f"top:\n{body}\tb.ne top\n"
    said = subprocess.run(command, input=loop, capture_output=True, text=True, check=True).stdout
    return int(re.search(r"Total Cycles: +(\d+)", said)[1]) / 200


def judge(model, cpu):
    loops = inner_loops(model, cpu)
    if not loops:
        return "-"
    products = [line for line in loops[0].splitlines(True) if re.match(MULTIPLY, line)]
    share = cycles("".join(products), cpu) / cycles(loops[0], cpu)
    spilled = sum(map(spills, loops))
    return f"{share:.0%} `{products[0].split()[0]}`" + (f", {spilled} spills" if spilled else "")


if __name__ == "__main__":
    print("| Core |", " | ".join(WORK), "|\n|---|" + "--:|" * len(WORK))
    for cpu in CPUS:
        print(
            f"| {cpu} |", " | ".join(judge(model, cpu) for model in WORK.values()), "|", flush=True
        )
