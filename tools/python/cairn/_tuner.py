"""`cairn tune`, for samples that are arrays."""

import os
import re
import subprocess
import sys
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cairn._compiler import settings
from cairn._native import PREFIX, CompileError


def tune(
    model: str | os.PathLike[str],
    samples: Iterable[Mapping[str, ArrayLike]],
    record: str | os.PathLike[str],
    **options: object,
) -> str:
    """Writes a record for `cairn.compile(model, tuning=record)`, and returns the report.

    The options are those of `cairn tune`, such as `max_error=0.02`, `seconds=30` and `threads=4`.
    """
    words = ["tune", "-o", os.fspath(record)]
    words += [f"--{name}={value}" for name, value in settings(options)]
    with tempfile.TemporaryDirectory(prefix="cairn-") as folder:
        for number, sample in enumerate(samples):
            file = Path(folder) / f"sample{number + 1}.npz"
            # np.savez would take an input named "file" for its own argument.
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in sample.items():
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                        np.save(entry, array, allow_pickle=False)
            words += ["--inputs", str(file)]
        # A terminal shows the progress, and then the messages too.
        messages = None if sys.stderr.isatty() else subprocess.PIPE
        command = [PREFIX / "bin" / "cairn", *words, "--", model]
        done = subprocess.run(command, stdout=subprocess.PIPE, stderr=messages, text=True)
    if done.returncode:
        raise CompileError((done.stderr or "tuning failed, as said above").strip())
    for warning in re.findall(r"^warning: (.*(?:\n  .*)*)", done.stderr or "", re.MULTILINE):
        warnings.warn(warning, stacklevel=2)
    return done.stdout
