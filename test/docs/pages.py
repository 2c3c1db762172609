# UNSUPPORTED: sanitized
# RUN: env CAIRN_PREFIX=%build PYTHONPATH=%root/tools/python %python %s %root
"""Runs what the manual shows, page by page, in a copy of the examples, and follows its links.

A `console` block has commands after `$`. The other lines must appear in their output, in order. A
`python` block must run, and a `cairn` block must be valid IR.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(sys.argv[1])
os.environ["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"


def output_of(command, text=None):
    done = subprocess.run(["bash", "-c", command], input=text, capture_output=True, text=True)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout + done.stderr


def check_session(block):
    rest = ""
    for line in map(str.strip, block.splitlines()):
        if line.startswith("$ "):
            rest = output_of(line[2:])
        elif line != "...":
            assert line in rest, f"expected {line!r} in:\n{rest}"
            rest = rest[rest.index(line) + len(line) :]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def check_links(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (page, path, anchor)


CHECKS = {
    "console": check_session,
    "python": lambda block: output_of("python -", block),
    "cairn": lambda block: output_of("cairn-opt", block),
}

for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
    check_links(page)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(shutil.copytree(ROOT / "docs" / "examples", Path(folder, "examples")))
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S):
            if language in CHECKS:
                CHECKS[language](block)
