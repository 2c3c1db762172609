"""WebAssembly under node, on one thread: with SIMD beside the scalar build."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "e2e" / "Inputs"))

import numpy as np
from harness import codes, model_of, noise
from machines import Wasm, execute

MATMUL = model_of("(float[m,512] x) => (float[] y) { y = MatMul(x, w) }", w=noise(512, 512))
BYTES = model_of(
    "(uint8[m,512] x) => (int32[] y) { y = MatMulInteger(x, w) }", w=codes(np.int8, 512, 512)
)
CONV = model_of(
    "(float[1,64,56,56] x) => (float[] y) { c = Conv<pads=[1,1,1,1]>(x, w)  y = Sigmoid(c) }",
    w=noise(64, 64, 3, 3),
)
ROWS = {
    "Matmul, 128x512x512": (MATMUL, noise(128, 512), []),
    "The same with `--precision int16`": (MATMUL, noise(128, 512), ["--precision=int16"]),
    "The same of bytes": (BYTES, codes(np.uint8, 128, 512), []),
    "3x3 convolution, 64 channels at 56x56": (CONV, noise(1, 64, 56, 56), []),
}

if __name__ == "__main__":
    print("| Work | Scalar, ms | SIMD, ms | Speed-up |\n|---|--:|--:|--:|")
    for name, (model, x, flags) in ROWS.items():
        builds = [Wasm(model, f"--cpu={cpu}", *flags) for cpu in ("mvp", "generic")]
        for build in builds:
            build.run({"x": x})
        scalar, simd = (float(execute(*b.runner, 20, folder=b.folder)) for b in builds)
        print(f"| {name} | {scalar:.1f} | {simd:.1f} | {scalar / simd:.1f}x |", flush=True)
