# RUN: %python -m harness %s
"""What only -O3 does: Strassen's algorithm, and Winograd's larger and other forms."""

import subprocess

from harness import Artifact, compare, model_of, noise, peer


def require_right(model, feeds, mark, *flags):
    kernels = Artifact(model, *flags, "--stop-after=fuse")
    assert mark in kernels.path.read_text(), f"nothing has {mark}"
    artifact = Artifact(model, *flags, "--verify-each", "--poison-memory")
    for feed in feeds:
        (wanted,) = peer(model).run(None, feed)
        compare("y", *artifact.run(feed), wanted, 3e-5 * abs(wanted).max(initial=0))


def test_strassen_at_any_number_of_rows():
    pipeline = subprocess.check_output(["cairn-opt", "-O3", "--print-pipeline"], text=True).strip()
    pipeline = pipeline.replace("strassen", "strassen{rows=1,side=2}")
    model = model_of(
        "(float[b,m,50] x) => (float[b,m,70] y) { p = MatMul(x, w)  y = Add(p, bias) }",
        w=noise(50, 70),
        bias=noise(70),
    )
    feeds = [{"x": noise(*rows, 50)} for rows in [(1, 1), (3, 7), (2, 32), (0, 4)]]
    require_right(model, feeds, ", 245], f32>", "--pass-pipeline", pipeline)


def test_winograd_in_each_form():
    for window, attributes, mark, shapes in [
        ((3, 3), "pads=[1,1,1,1]", "tile = 6", [(2, 13, 20), (1, 1, 1)]),
        ((3,), "pads=[1,0]", "one_row", [(2, 45), (1, 2)]),
        ((5, 3), "pads=[2,1,1,1], strides=[2,1], dilations=[2,1]", "one_row", [(2, 12, 9)]),
        ((3, 3, 3), "pads=[1,1,1,1,1,1]", "graph.winograd", [(2, 5, 7, 9), (1, 1, 1, 1)]),
    ]:
        space = ",".join("dhw"[-len(window) :])
        model = model_of(
            f"(float[n,128,{space}] x) => (float[] y) {{ y = Conv<{attributes}>(x, w) }}",
            w=noise(130, 128, *window),
        )
        feeds = [{"x": noise(n, 128, *sizes)} for n, *sizes in shapes]
        require_right(model, feeds, mark, "-O3")
