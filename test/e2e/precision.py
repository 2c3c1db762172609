# RUN: %python -m harness %s
"""Products whose factors are rounded. Graph IR names the instruction, so any machine runs each."""

import re

import numpy as np
import onnx
from harness import OTHER_CPU, Artifact, cairn, compare, model_of, noise, peer

# By instruction: its precision, and the error that it may have, of the largest result.
ROUNDINGS = {
    "vpdpwssd": ("int16", 5e-4),
    "vpdpbusd": ("int8", 2e-2),
    "vpmaddubsw": ("int8", 3e-2),
    "vdpbf16ps": ("bf16", 5e-3),
}
MATMUL = "(float[m,{k}] x) => (float[m,{n}] y) {{ y = MatMul(x, w) }}"


class Rounded(Artifact):
    file = "graph.cir"

    def __init__(self, model, multiply, m=1):
        super().__init__(model, "--emit=graph")
        precision = ROUNDINGS[multiply][0]
        choice = f'precision = "{precision}", schedule = {{m = {m}, multiply = {multiply}}}'
        text, count = re.subn(
            r"(graph\.(?:conv|matmul) [^{:]*?) (?:\{(.*)\} )?:",
            lambda op: f"{op[1]} {{{', '.join(filter(None, [op[2], choice]))}}} :",
            self.path.read_text(),
        )
        assert count
        source = self.folder / "rounded.cir"
        source.write_text(text)
        self.path = self.folder / "rounded.so"
        cairn("compile", source, "-o", self.path, "--verify-each", "--poison-memory")


def require_rounded(got, wanted, error):
    """Within the error, and yet further off than f32 would be."""
    largest = np.abs(wanted).max()
    compare("y", got, wanted, error * largest)
    assert np.abs(got - wanted).max() > 5e-6 * largest, "nothing was rounded"


def convolution(attributes, weights, groups=1):
    space = ",".join("hwd"[: weights.ndim - 2])
    return model_of(
        f"""(float[n,{weights.shape[1] * groups},{space}] x)
            => (float[n,{len(weights)},{space.upper()}] y)
            {{ y = Conv<group={groups}{attributes}>(x, w) }}""",
        w=weights,
    )


def test_matmuls():
    w = noise(301, 70) * np.logspace(-3, 0, 70, dtype=np.float32)
    model = model_of(MATMUL.format(k=301, n=70), w=w)
    for multiply, (_, error) in ROUNDINGS.items():
        artifact = Rounded(model, multiply)
        for x in noise(1, 301), noise(19, 301), np.abs(noise(7, 301)) + 3:
            (y,) = artifact.run({"x": x})
            wanted = x @ w
            columns = np.linalg.norm(w, axis=0)  # the small ones are as accurate as the large
            require_rounded(y / columns, wanted / columns, error)
        assert artifact.run({"x": noise(0, 301)})[0].shape == (0, 70)


def test_convolutions():
    for attributes, weights, groups, x in [
        (", pads=[1,1,1,1], strides=[2,2]", noise(20, 7, 3, 3), 1, noise(2, 7, 9, 12)),
        (", strides=[2,2], pads=[1,0,0,1]", noise(20, 16, 1, 1), 1, noise(2, 16, 9, 12)),
        (", pads=[3,1], dilations=[2]", noise(12, 4, 5), 3, noise(1, 12, 40)),
    ]:
        model = convolution(attributes, weights, groups)
        (wanted,) = peer(model).run(None, {"x": x})
        for multiply, (_, error) in ROUNDINGS.items():
            require_rounded(*Rounded(model, multiply).run({"x": x}), wanted, error)


def test_winograd():
    model = convolution(", pads=[1,1,1,1]", noise(37, 22, 3, 3))
    for m in 2, 4:
        artifact = Rounded(model, "vpdpwssd", m)
        for x in noise(2, 22, 13, 18), noise(1, 22, 1, 5) * 1e30, noise(1, 22, 4, 4) * 1e-30:
            require_rounded(*artifact.run({"x": x}), *peer(model).run(None, {"x": x}), 1e-3)


def test_rows_that_point_along_a_column_do_not_overflow():
    for depth in 2, 4, 4096:
        w = np.stack([np.ones(depth), -np.ones(depth), np.eye(depth)[0], *noise(13, depth)], 1)
        w = w.astype(np.float32)
        model = model_of(MATMUL.format(k=depth, n=16), w=w)
        x = np.concatenate([w.T, -w.T])
        (y,) = Rounded(model, "vpdpwssd").run({"x": x})
        lengths = np.outer(np.linalg.norm(x, axis=1), np.linalg.norm(w, axis=0))
        bound = np.sqrt(depth) * 2.4e-5  # within the manual's
        compare("y", y / lengths, x @ w / lengths, bound)


def test_extreme_rows_give_what_f32_gives():
    w = noise(64, 40)
    w[:, 0] = 0
    x = noise(8, 64)
    x[0], x[1], x[2] = 0, x[1] * 1e36, x[2] * 1e-32
    x[3, 5], x[4, 6], x[5, 7] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        wanted = x @ w
    model = model_of(MATMUL.format(k=64, n=40), w=w)
    for multiply in "vpdpwssd", "vpdpbusd":
        (y,) = Rounded(model, multiply).run({"x": x})
        for row in range(8):
            if multiply == "vpdpbusd" and row in (4, 5):
                assert not np.isfinite(y[row]).any()
                continue
            largest = np.abs(wanted[row][np.isfinite(wanted[row])]).max(initial=0)
            compare(f"row {row}", y[row], wanted[row], ROUNDINGS[multiply][1] * largest)


def test_a_nan_spoils_only_the_windows_that_hold_it():
    model = convolution(", pads=[1,1,1,1], strides=[2,2]", noise(16, 8, 3, 3))
    x = noise(2, 8, 11, 11)
    x[0, 3, 5, 6], x[1] = np.nan, x[1] * 1e30
    (wanted,) = peer(model).run(None, {"x": x})
    for multiply in "vpdpwssd", "vpdpbusd":
        (y,) = Rounded(model, multiply).run({"x": x})
        for image in range(2):
            largest = np.nanmax(np.abs(wanted[image]))
            compare("y", y[image], wanted[image], ROUNDINGS[multiply][1] * largest)


def test_the_option_rounds_only_where_that_pays():
    model = model_of(
        """(float[m,256] x, float[2,4] few) => (float[m,256] y, float[2,3] z)
           { n = LayerNormalization(x, g)  y = MatMul(n, w)  z = MatMul(few, v) }""",
        g=noise(256),
        w=noise(256, 256),
        v=noise(4, 3),
    )
    feed = {"x": noise(33, 256), "few": noise(2, 4)}
    wanted = peer(model).run(None, feed)
    y, z = Artifact(model, "--precision=int16").run(feed)
    require_rounded(y, wanted[0], 5e-4)
    compare("z", z, wanted[1], 1e-6)


def test_bf16_without_its_instruction_rounds_only_the_weights():
    def rounded(x):
        bf16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)
        return x.astype(bf16).astype(np.float32)

    x, w = noise(19, 301), noise(301, 70)
    model = model_of(MATMUL.format(k=301, n=70), w=w)
    compare("y", *Rounded(model, "vdpbf16ps").run({"x": x}), rounded(x) @ rounded(w), 1e-4)
    (y,) = Artifact(model, "--precision=bf16", *OTHER_CPU).run({"x": x})
    compare("y", y, x @ rounded(w), 1e-4)


def test_attention():
    for node in "Attention(q, k, v)", "Attention<is_causal=1, left_window_size=40>(q, k, v)":
        model = model_of(
            f"""(float[b,2,m,32] q, float[b,2,n,32] k, float[b,2,n,21] v) => (float[] y)
                {{ y = {node} }}""",
            25,
        )
        exact, rounded = Artifact(model), Artifact(model, "--precision=int16", "--poison-memory")
        for batch, queries, keys in (2, 67, 301), (1, 130, 130), (1, 9, 2):
            feed = {"q": noise(batch, 2, queries, 32), "k": noise(batch, 2, keys, 32, seed=1)}
            feed["v"] = (noise(batch, 2, keys, 21) + 1) * np.float32(1e20)
            require_rounded(*rounded.run(feed), *exact.run(feed), 5e-4)
