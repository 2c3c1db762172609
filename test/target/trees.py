# REQUIRES: slow
# RUN: %python -m harness %s
"""Trees on the other targets."""

import numpy as np
import onnx
from forests import EDGES, MODES, Forest, rows_of
from harness import Artifact, compare
from machines import ROOT, Aarch64, CortexM, Portable, Wasm, execute
from operators_ml import graph_of

EXAMPLE = ROOT / "docs" / "examples" / "trees"


def test_each_target_gives_the_same_bits():
    """A forest that is small enough to be branches, and two that are not."""
    sizes = (2, 3, 1), (150, 5, 1), (150, 5, 3)
    forests = [Forest(1, *size, modes=MODES, thresholds=EDGES, shares=True) for size in sizes]
    feed = {"x": rows_of(70, EDGES, np.float32), "d": rows_of(2, EDGES, np.float64)}
    model = graph_of(*(f.ensemble(x) for f in forests for x in feed), version=5, **feed)
    wanted = [f.predict(rows) for f in forests for rows in feed.values()]
    for machine in Portable, Aarch64, Wasm, CortexM:
        for pair in zip(machine(model).run(feed), wanted, strict=True):
            compare(machine.__name__, *pair, 0)


def test_the_example_is_one_file_for_a_microcontroller():
    class Source(Artifact):
        file, flags = "wine.c", ("--emit=c", "--name=wine", "--shape=X=1x13", "--no-alloc")

    folder = (source := Source(onnx.load(EXAMPLE / "wine.onnx"))).folder
    execute(
        *CortexM.linker,
        "-O2",
        "-I.",
        EXAMPLE / "taste.c",
        source.path,
        "-lm",
        "-o",
        "program",
        folder=folder,
    )
    assert execute(*CortexM.runner, folder=folder).startswith("cultivar 1\n")
