# RUN: %python -m harness %s
"""The files that `cairn compile` writes, and what they say of themselves."""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import onnx
from harness import Artifact, cairn, check, model_of, noise, refused
from machines import BOARD, ROOT, Portable, execute

DIGITS = ROOT / "docs" / "examples" / "digits"


def dense(seed=0):
    text = "(float[n,64] x) => (float[n,64] y) { y = MatMul(x, w) }"
    return model_of(text, w=noise(64, 64, seed=seed))


def test_twenty_lines_of_c_need_only_libm():
    for kind, file in ("object", "digits.o"), ("c", "digits.c"):
        with tempfile.TemporaryDirectory() as folder:
            options = ["--name=digits", "--dim=batch=1..16", "--no-alloc", f"--emit={kind}"]
            cairn("compile", DIGITS / "digits.onnx", *options, "-o", Path(folder, file))
            shutil.copy(DIGITS / "twelve.npy", Path(folder, "images.npy"))
            execute(
                "gcc", "-Wall", "-Werror", "-I.", BOARD / "classify.c", file, "-lm", folder=folder
            )
            assert (
                execute("./a.out", folder=folder).split()
                == (DIGITS / "twelve.txt").read_text().split()
            )
            assert "images: float32[batch, 1, 8, 8]" in Path(folder, "digits.h").read_text()
            if kind == "object":
                needed = execute("nm", "--undefined-only", "-j", file, folder=folder).split()
                assert set(needed) <= {"memcpy", "memset", "_GLOBAL_OFFSET_TABLE_"}, needed


def test_several_models_link_into_one_program():
    with tempfile.TemporaryDirectory() as folder:
        for name, kind in ("a", "object"), ("b", "object"), ("c", "c"):
            path = Path(folder, f"{name}.{kind[0]}")
            cairn("compile", DIGITS / "digits.onnx", f"--name={name}", f"--emit={kind}", "-o", path)
        includes = "".join(f'#include "{name}.h"\n' for name in "abc")
        body = "int main() { cairn_run_function *all[] = {a_run, b_run, c_run}; return !all[0]; }"
        Path(folder, "main.cpp").write_text(includes + body)
        execute("gcc", "-Wall", "-Werror", "main.cpp", "a.o", "b.o", "c.c", "-lm", folder=folder)


def test_a_weights_file_must_be_there_whole_and_its_own():
    feed = {"x": noise(3, 64)}
    for machine in Artifact, Portable:
        with tempfile.TemporaryDirectory() as folder:
            weights, other = Path(folder, "w.bin"), Path(folder, "other.bin")
            artifact = machine(dense(), "--weights-file", weights)
            np.testing.assert_allclose(artifact.run(feed)[0], feed["x"] @ noise(64, 64), atol=1e-4)
            whole = weights.read_bytes()
            machine(dense(seed=1), "--weights-file", other)
            for contents, words in (other.read_bytes(), "another"), (whole[:-1], "cut short"):
                weights.write_bytes(contents)
                refused(lambda artifact=artifact: artifact.run(feed), "w.bin", words)
            weights.unlink()
            refused(lambda artifact=artifact: artifact.run(feed), "w.bin")


def test_verify_finds_damage_in_a_weights_file():
    model = model_of(
        "(float[n,7] x) => (float[n,300] y) { m = MatMul(x, w)  y = Add(m, b) }",
        w=noise(7, 300),
        b=noise(300),
    )
    with tempfile.TemporaryDirectory() as folder:
        weights = Path(folder, "w.bin")
        artifact = Artifact(model, "--weights-file", weights)
        assert "w.bin: matches its checksum" in cairn("verify", artifact.path)
        whole = weights.read_bytes()
        half = len(whole) // 2
        for damaged in (
            whole[:half] + bytes(half),
            whole[:64] + bytes([whole[64] ^ 1]) + whole[65:],
            whole[:-1] + bytes([whole[-1] ^ 1]),
        ):
            weights.write_bytes(damaged)
            refused(lambda: cairn("verify", artifact.path), "w.bin", "checksum")


def test_large_weights_go_beside_c():
    model = model_of("(int64[n] i) => (float[n,64] y) { y = Gather(w, i) }", w=noise(20000, 64))
    artifact = Portable(model)
    assert (artifact.folder / "model.weights").stat().st_size > 5e6
    assert (artifact.run({"i": np.array([19999])})[0] == noise(20000, 64)[-1]).all()


def test_a_header_of_the_users_is_not_replaced():
    with tempfile.TemporaryDirectory() as folder:
        own = Path(folder, "net.h")
        own.write_text("int precious;\n")
        refused(
            lambda: cairn("compile", DIGITS / "digits.onnx", "-o", Path(folder, "net.so")), "net.h"
        )
        assert [path.read_text() for path in Path(folder).iterdir()] == ["int precious;\n"]


def test_the_same_model_and_options_give_the_same_bytes():
    for flags in [], ["--emit=c"], ["--emit=object", "--cpu=v2,v3,v4"], ["--target=wasm32"]:
        first, second = (Artifact(onnx.load(DIGITS / "digits.onnx"), *flags) for _ in range(2))
        assert first.path.read_bytes() == second.path.read_bytes(), flags


def test_an_artifact_says_where_it_came_from():
    model = dense()
    onnx.helper.set_model_props(model, {"author": "a */ b"})
    artifact, other = Artifact(model, "-O1", "--dim=n=1..8", "--cpu=v2,v3"), Artifact(dense(seed=1))
    said = json.loads(cairn("inspect", artifact.path, "--json"))
    assert said["options"] == "--opt-level=1 --dim=n=1..8 --cpu=v2,v3"
    assert said["cpus"] == "x86-64-v3,x86-64-v2" and "+sse4.2" in said["features"]
    assert said["metadata"] == [{"key": "author", "value": "a */ b"}]
    assert said["model_hash"] != json.loads(cairn("inspect", other.path, "--json"))["model_hash"]


def test_another_format_version_is_refused():
    artifact = Artifact(dense())
    artifact.path.write_bytes(artifact.path.read_bytes().replace(b"CAIRNMDL\x01", b"CAIRNMDL\x63"))
    refused(lambda: artifact.run({}), "format version 99", "compile the model again")


def test_empty_buffers_at_one_address_bring_no_warning():
    model = model_of(
        """(float[0,8,n] x, float[0,n,m] k, float[0,m,p] v) => (float[0,8,p] y) {
        q = Mul(x, x)  s = MatMul(q, k)  w = Neg(s)  y = MatMul(w, v) }"""
    )
    feed = {"x": noise(0, 8, 3), "k": noise(0, 3, 4), "v": noise(0, 4, 5)}
    assert Portable(model).run(feed)[0].shape == (0, 8, 5)


def test_names_stay_text_in_c():
    model = model_of("(float[n] x, int64[m] i) => (float[m] y) { y = Gather(x, i) }")
    name = 'a */ #error\n#error "??/\\'
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = name
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "M_PI" + name
    check(model, {"x": noise(5), "i": np.array([4, 0])}, machine=Portable)
