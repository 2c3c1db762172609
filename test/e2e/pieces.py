# RUN: %python -m harness %s
"""Layers that run an image or a strip at a time. The CPU that is named has small caches."""

from harness import PROCESSOR, Artifact, cairn, compare, model_of, noise, peer

CPU = {"x86_64": "x86-64-v2", "aarch64": "cortex-a72"}[PROCESSOR]


def block(sizes, attributes, tail, window=3):
    return model_of(
        f"""(float[n,8,{sizes}] x) => (float[n,?,?,?] y) {{
        e = Conv(x, expand)  h = HardSwish(e)
        d = Conv<group=96, {attributes}>(h, taps)
        r = Relu(d)  p = Conv(r, project)  {tail} }}""",
        expand=noise(96, 8, 1, 1),
        taps=noise(96, 1, window, 3),
        project=noise(8, 96, 1, 1),
    )


def check_strips(model, *shapes):
    flags = f"--cpu={CPU}", "--verify-each"
    artifact = Artifact(model, *flags, "--poison-memory")
    source, kernels = artifact.folder / "model.onnx", artifact.folder / "kernels.cairn"
    cairn("compile", source, *flags, "--emit=kernel", "-o", kernels)
    assert kernels.read_text().count("{pieces}") == 2
    for n, h, w in shapes:
        feed = {"x": noise(n, 8, h, w)}
        (got,), (wanted,) = artifact.run(feed), peer(model).run(None, feed)
        compare(f"y for {n}x{h}x{w}", got, wanted, 2e-5 * abs(wanted).max(initial=0))


def test_strips_that_divide_the_rows():
    check_strips(block("96,64", "pads=[1,1,1,1]", "y = Add(p, x)"), (2, 96, 64))


def test_a_last_strip_that_moves_back():
    check_strips(block("107,64", "strides=[2,2], pads=[0,0,1,1]", "y = Neg(p)"), (2, 107, 64))


def test_images_of_any_size():
    shapes = (2, 97, 61), (1, 1, 1), (1, 29, 300), (1, 13, 500), (3, 7, 7), (1, 451, 9), (0, 64, 64)
    check_strips(block("h,w", "pads=[1,1,1,1]", "y = Add(p, x)"), *shapes)


def test_a_dilated_and_strided_window_on_images_of_any_size():
    attributes = "strides=[2,1], dilations=[2,1], pads=[5,1,2,1]"
    model = block("h,w", attributes, "y = Softmax<axis=1>(p)", window=5)
    check_strips(model, (1, 211, 40), (2, 2, 3), (1, 130, 70))
