# RUN: %python -m harness %s
"""Flags and text as they come from a script that was saved on Windows, or from a web page."""

from harness import Artifact, cairn, model_of, noise, refused

MODEL = model_of(
    "(float[n,8] x) => (float[n,8] y) { m = MatMul(x, w)  y = Relu(m) }", w=noise(8, 8)
)


def test_flags():
    artifact = Artifact(MODEL)
    path = artifact.folder / "model.onnx"
    for words in ["--dim", " n = 2 "], ["--dim=n=2\r"], ["\ufeff--shape", "x = 2 x 8\r", "\r"]:
        assert "y: float32[2, 8]" in cairn("run", path, "-O1\r", "--output", "m ", *words)
    assert "y: float32[2, 8]" in cairn("run", f"{artifact.path}\r", "--dim", "n = 2\r")
    assert '"high":\t4' in cairn("inspect", path, "--dim", "n=1 .. 4", "--json\r")


def test_text():
    artifact = Artifact(MODEL)
    path, file = artifact.folder / "model.onnx", artifact.folder / "text"
    text = cairn("compile", path, "--emit=graph", "--stop-after=dce", "-o", "-")
    file.write_text("\ufeff" + text.replace(" = ", "\u00a0= ").replace("\n", " \r\n"))
    assert cairn("run", file) == cairn("run", path)
    for end in "\r\n", "\r", "  \n":
        file.write_text(f"\ufeffcairn-tuning 1{end}height=3 node=m{end}", newline="")
        assert "height = 3" in cairn("compile", path, "--tuning", file, "--emit=graph", "-o", "-")
    file.write_text("cairn-tuning 1\nheight=3 node=other\n")
    refused(lambda: cairn("run", path, "--tuning", file), "another model", "'other'")
