# RUN: rm -rf %t && mkdir %t && cd %t && env PYTHONPATH=%S/Inputs:%root/test/e2e/Inputs \
# RUN:   %python -m harness %s
"""The cache serves only what a fresh compile would give, whatever has happened to it."""

import os
import resource
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from command import cairn, refused
from harness import model_of

COUNT = 100_000  # weights enough for their file's digest to be noted
np.save("at.npy", np.array([COUNT - 1]))


def new_cache():
    home = tempfile.mkdtemp(dir=".")
    os.environ.update(CAIRN_CACHE_DIR=home, CAIRN_CACHE_LIMIT="1G")
    return Path(home, "compiled-1")


def save(path, value, **external):
    table = np.full(COUNT, value, np.int32)
    table[0] = 0
    model = model_of("(int64[n] at) => (int32[n] y) { y = Gather(table, at) }", table=table)
    onnx.save(model, path, **external)


def compiles(path, *flags, giving, **options):
    """Runs the model, and tells whether that took LLVM."""
    watched = os.environ | {"LD_DEBUG": "files"}
    done = cairn("run", path, "--input=at.npy", *flags, env=watched, **options)
    assert f"= {giving}\n".encode() in done.stdout, done.stdout
    return b"libLLVM" in done.stderr


def entries(cache):
    return sorted(cache.glob("*/*.so"))


def test_the_key_follows_contents_and_options():
    cache = new_cache()
    save("a.onnx", 7)
    assert compiles("a.onnx", giving=7) and not compiles("a.onnx", giving=7)
    assert not compiles(shutil.copy("a.onnx", "b.onnx"), giving=7)
    assert compiles("a.onnx", "-O1", giving=7) and compiles("a.onnx", "--no-cache", giving=7)
    before = Path("a.onnx").stat()
    save("a.onnx", 8)
    os.utime("a.onnx", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert compiles("a.onnx", giving=8)

    listing = cairn("cache").stdout.decode()
    assert "a.onnx --opt-level=1\n" in listing and "3 models" in listing, listing
    assert b"0 models" in cairn("cache", "clear").stdout and not any(cache.iterdir())


def test_external_data_is_in_the_key():
    new_cache()
    for folder, value in ("one", 1), ("two", 2):
        Path(folder).mkdir()
        save(f"{folder}/model.onnx", value, save_as_external_data=True, location="data")
        assert compiles(f"{folder}/model.onnx", giving=value)
    assert not compiles("one/model.onnx", giving=1)
    shutil.copyfile("two/data", "one/data")
    assert not compiles("one/model.onnx", giving=2)
    Path("one/data").unlink()
    refused("run", "one/model.onnx", saying="No such file")


def test_whatever_is_damaged_is_made_again():
    cache = new_cache()
    save("a.onnx", 7)
    compiles("a.onnx", giving=7)
    (entry,) = entries(cache)
    entry.write_bytes(entry.read_bytes().replace(b"\7\0\0\0" * 4, b"\6\0\0\0" * 4))
    assert compiles("a.onnx", giving=7) and not compiles("a.onnx", giving=7)
    for file in filter(Path.is_file, cache.rglob("*")):
        os.truncate(file, file.stat().st_size // 2)
    assert compiles("a.onnx", giving=7) and not compiles("a.onnx", giving=7)


def test_processes_may_race():
    cache = new_cache()
    save("a.onnx", 7)
    with ThreadPoolExecutor(5) as pool:
        runs = [pool.submit(compiles, "a.onnx", giving=7) for _ in range(4)]
        for done in [*runs, pool.submit(cairn, "cache", "clear")]:
            done.result()
    compiles("a.onnx", giving=7)
    assert len(entries(cache)) == 1


def test_a_kill_leaves_nothing_that_is_used():
    cache = new_cache()
    save("a.onnx", 7)
    with subprocess.Popen(["cairn", "run", "a.onnx"], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not any(cache.glob("draft-*")):
            continue
        process.kill()
    compiles("a.onnx", giving=7)
    cairn("cache", "clear")
    assert not any(cache.iterdir())


def test_it_stays_within_its_limit():
    cache = new_cache()
    os.environ["CAIRN_CACHE_LIMIT"] = "1M"
    for value in 1, 2, 1, 3:
        save("a.onnx", value)
        compiles("a.onnx", giving=value)
    save("a.onnx", 1)
    assert len(entries(cache)) == 2 and not compiles("a.onnx", giving=1)
    os.environ["CAIRN_CACHE_LIMIT"] = "0"
    assert compiles("a.onnx", giving=1)
    os.environ["CAIRN_CACHE_LIMIT"] = "plenty"
    assert b"CAIRN_CACHE_LIMIT is 'plenty'" in cairn("run", "a.onnx", status=2).stderr


def test_a_folder_that_cannot_be_written_is_done_without():
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    cache = new_cache()
    save("a.onnx", 7)
    assert compiles("a.onnx", giving=7, preexec_fn=fill_disk) and not entries(cache)
    os.environ["CAIRN_CACHE_DIR"] = "a.onnx/cache"
    assert compiles("a.onnx", giving=7)
    refused("cache", saying="cannot make")


def test_a_folder_that_others_can_write_is_not_trusted():
    cache = new_cache()
    save("a.onnx", 7)
    compiles("a.onnx", giving=7)
    assert cache.stat().st_mode & 0o777 == 0o700
    for folder in cache, cache.parent:
        folder.chmod(0o777)
        assert compiles("a.onnx", giving=7)
        refused("cache", saying="other users")
        folder.chmod(0o700)


def test_an_artifact_needs_no_llvm():
    save("a.onnx", 7)
    cairn("compile", "a.onnx")
    assert not compiles("a.so", giving=7)
    assert b"libLLVM" not in cairn("inspect", "a.so", env=os.environ | {"LD_DEBUG": "files"}).stderr
