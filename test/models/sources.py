"""Published models: from the Hugging Face hub, exported from it, or from their makers' packages."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

CACHE = Path(os.environ.get("CAIRN_MODELS", Path.home() / ".cache" / "cairn-models"))


class Unavailable(Exception):
    pass


def published(repository, file):
    try:
        return Path(hf_hub_download(repository, file))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise Unavailable(f"{repository}/{file}") from error


def exported(repository, task):
    """The folder into which Optimum exports the model."""
    folder = CACHE / repository.replace("/", "--")
    if not folder.exists():
        published(repository, "config.json")
        partial = folder.with_name(folder.name + ".partial")
        command = [sys.executable, "-m", "optimum.exporters.onnx", "--model", repository]
        done = subprocess.run([*command, "--task", task, partial], capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(f"an export of {repository}: {done.stderr.splitlines()[-1]}")
        partial.rename(folder)
    return folder


def traced(repository, kind, example, **options):
    """The model as `torch.onnx.export` traces it. `kind` is its class in Transformers."""

    def export(path):
        published(repository, "config.json")
        model = kind.from_pretrained(repository).eval()
        torch.onnx.export(model, (torch.from_numpy(example),), path, dynamo=False, **options)

    return derived(repository.replace("/", "--") + ".onnx", export)


def packaged(package, file):
    return Path(find_spec(package).submodule_search_locations[0]) / file


def derived(name, make):
    """A model that `make(path)` writes, once."""
    path = CACHE / name
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        make(path.with_suffix(".partial.onnx"))
        path.with_suffix(".partial.onnx").rename(path)
    return path
