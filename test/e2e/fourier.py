# RUN: %python -m harness %s
"""DFT and STFT against NumPy, at lengths that take each radix and at those that take none."""

import numpy as np
from harness import Artifact, check, compare, f32, model_of, noise, refused

LENGTHS = (1, 2, 3, 8, 64, 97, 105, 400, 1260, 50021)


def parts(z):
    return np.stack([z.real, z.imag], -1)


def numbers(x):
    return x.astype(np.float64) @ np.array([1, 1j])[: x.shape[-1]]


def test_a_symbolic_length():
    model = model_of("(float[r,n,2] x) => (float[r,n,2] y) { y = DFT(x) }", opset=17)
    signals = [noise(2, n, 2) for n in LENGTHS] + [noise(r, 20, 2) for r in (0, 1, 9, 19)]
    wanted = [[f32(parts(np.fft.fft(numbers(x))))] for x in signals]
    check(model, *({"x": x} for x in signals), expected=wanted, error=2e-7)
    refused(lambda: Artifact(model).run({"x": noise(1, 0, 2)}), "cannot have length 0")


def test_fixed_lengths_in_double_precision():
    for n in 1, 420, 22:
        model = model_of(
            f"(double[3,{n},2] x) => (double[3,{n},2] y) {{ y = DFT<inverse=1>(x) }}", opset=17
        )
        x = noise(3, n, 2).astype(np.float64)
        compare(f"at {n}", *Artifact(model).run({"x": x}), parts(np.fft.ifft(numbers(x))), 1e-14)


def test_one_side_of_a_signal_that_is_cut_or_padded():
    model = model_of(
        """(float[2,10,3,1] x, int64 n) => (float[?,?,?,?] y, float[?,?,?,?] back) {
        y = DFT<onesided=1>(x, n, one)  back = DFT<onesided=1, inverse=1>(y, n, one) }""",
        opset=20,
        one=np.int64(1),
    )
    artifact, x = Artifact(model, "--poison-memory"), noise(2, 10, 3, 1)
    for n in 6, 10, 11, 15:
        y, back = artifact.run({"x": x, "n": np.array(n)})
        spectrum = np.fft.rfft(x[..., 0], n, axis=1)
        compare(f"y at {n}", y, f32(parts(spectrum)), 2e-6)
        compare(f"back at {n}", back, f32(np.fft.irfft(spectrum, n, axis=1))[..., None], 2e-6)


def test_windowed_frames():
    window = f32(np.hanning(40))
    model = model_of(
        "(float[b,t,1] x) => (float[?,?,?,?] y) { y = STFT(x, hop, window) }",
        opset=17,
        hop=np.int64(7),
        window=window,
    )
    x = noise(2, 200, 1)
    frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 40, 1)[:, ::7]
    check(model, {"x": x}, expected=[[f32(parts(np.fft.rfft(frames * window)))]], error=1e-6)
