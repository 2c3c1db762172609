# RUN: rm -rf %t && mkdir %t && cd %t && %python -m harness %s
"""What a release wrote still opens, and gives the answers that the release gave."""

import re
import shutil
from pathlib import Path

import numpy as np
from harness import cairn, compare, refused

RELEASE = Path(__file__).parent / "Inputs" / "0.1.0"

# Of an output's largest value. Products in bf16 round their factors.
ERRORS = {"bf16": 2e-2}


def answers_hold(name, artifact):
    """NAME.npz has arrays such as "0/input/x" and "0/output/y"."""
    arrays = np.load(RELEASE / f"{name}.npz")
    for case in "01":
        feed, wanted = (
            {key.split("/")[2]: arrays[key] for key in arrays if key.startswith(f"{case}/{side}/")}
            for side in ("input", "output")
        )
        np.savez("feed.npz", **feed)
        cairn("run", artifact, "--inputs=feed.npz", "--output-dir=results")
        for output, array in wanted.items():
            tolerance = ERRORS.get(name, 2e-5) * np.abs(array).max()
            compare(f"{artifact}: {output}", np.load(f"results/{output}.npy"), array, tolerance)
        shutil.rmtree("results")


def compiles_and_answers(path, *flags):
    artifact = f"{path.name}.so"
    cairn("compile", path, "-o", artifact, "--poison-memory", "--verify-each", *flags)
    answers_hold(path.name.split(".")[0], artifact)


def graphs():
    """Each model as imported, and as -O2 left it for AVX2 and for AVX-512 with VNNI and bf16."""
    paths = sorted(RELEASE.glob("*.cairn"))
    assert len(paths) == 15
    return paths


def test_graph_ir_runs_on_this_machine():
    for path in graphs():
        compiles_and_answers(path)


def test_graph_ir_runs_on_an_older_processor():
    for path in graphs():
        compiles_and_answers(path, "--cpu=x86-64-v2")


def loops(*flags):
    model = RELEASE / "convolutions.onnx"
    return cairn("compile", model, "--cpu=x86-64-v3", "--emit=loop", "-o", "-", *flags)


def test_a_record_that_tune_wrote():
    record = f"--tuning={RELEASE}/convolutions.tuning"
    assert loops(record) != loops()
    compiles_and_answers(RELEASE / "convolutions.onnx", record)


def test_each_choice_of_a_record_has_an_effect():
    for name, values in {
        "algorithm": (1, 4),
        "vectors": (1, 2),
        "height": (2, 4),
        "cache": (1, 400),
        "tasks": (1, 48),
    }.items():
        texts = []
        for value in values:
            lines = (f"{name}={value} node={node}\n" for node in ("stem", "square", "pointwise"))
            Path("record").write_text(f"cairn-tuning 1\n{''.join(lines)}")
            texts.append(re.sub(rf"\b{name} = \d+", "", loops("--tuning=record")))
        assert texts[0] != texts[1], name


def test_an_artifact_and_its_weights_file():
    answers_hold("attention", RELEASE / "attention.so")
    assert "mask" in cairn("inspect", RELEASE / "attention.so", "--dim=batch=2", "--dim=seq=9")
    arrays = np.load(RELEASE / "attention.npz")
    np.savez("feed.npz", ids=arrays["1/input/ids"], mask=arrays["1/input/mask"])
    np.savez("y.npz", y=arrays["1/output/y"])
    assert "agrees" in cairn(
        "verify", RELEASE / "attention.so", "--inputs=feed.npz", "--expect=y.npz"
    )
    shutil.copy(RELEASE / "attention.so", ".")
    refused(lambda: cairn("run", "attention.so"), "attention.weights", "missing")


def test_a_plugin():
    Path("snake.cairn").write_text(
        """func @main(%x: tensor<[5], f32>) {entry, outputs = ["y"]} {
          %y = snake.apply %x {alpha = 0.5} : tensor<[5], f32>
          return %y
        }"""
    )
    x = np.arange(5, dtype=np.float32)
    np.save("x.npy", x)
    plugin = f"--load-plugin={RELEASE}/snake.so"
    cairn("run", "snake.cairn", plugin, "--input=x=x.npy", "--output-dir=.")
    compare("y", np.load("y.npy"), x + np.sin(x / 2) ** 2 * 2, 1e-5)
