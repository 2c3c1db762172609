# REQUIRES: slow
# RUN: %python -m harness %s
"""The page of `cairn inspect --html`, in a browser."""

import html
import json
import re

import onnx
from harness import Artifact, cairn, refused
from machines import ROOT, execute

NAME = '</script><img src=x onerror="document.body.remove()">'
SLIDE = """<script>const slider = document.querySelector("input[type=range]");
slider.value = 77; slider.dispatchEvent(new Event("input"));</script>"""


def rendered(page):
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    return execute("chromium", *flags.split(), f"--user-data-dir={page.parent}", page.as_uri())


def test_the_page_follows_the_real_plan():
    model = onnx.load(ROOT / "docs" / "examples" / "digits" / "digits.onnx")
    model.graph.node[0].name = NAME
    # Nothing can be fused with this, so it has a remark.
    first = model.graph.node[0]
    model.graph.node.insert(0, onnx.helper.make_node("Exp", first.input[:1], ["powers"]))
    model.graph.node[1].input[0] = "powers"
    artifact = Artifact(model)
    page, timings = artifact.folder / "page.html", artifact.folder / "timings.json"
    timings.write_text(cairn("bench", artifact.path, "--profile", "--json", "--runs=3"))
    cairn("inspect", artifact.path, "--html", page, "--timings", timings)
    page.write_text(page.read_text() + SLIDE)
    shown = rendered(page)

    facts = json.loads(cairn("inspect", artifact.path, "--dim=batch=77", "--json"))
    memory = facts["memory"]
    assert f'data-arena="{memory["arena_bytes"]}" data-bound="{memory["live_bytes"]}"' in shown
    assert shown.count("<rect") == len(memory["buffers"])
    assert len(re.findall(r'<span class="time"[^>]*>[\d.e-]+ ms', shown)) == len(facts["kernels"])
    assert shown.count('<path d="M120') == sum(len(k["sources"]) for k in facts["kernels"]) > 0
    assert f">{html.escape(NAME, quote=False)}" in shown
    remarks = [text for kernel in facts["kernels"] for text in kernel["remarks"]]
    drawn = shown[: shown.index('<script id="facts"')]
    assert remarks and all(html.escape(text, quote=False) in drawn for text in remarks)

    timings.write_text("{}")
    refused(lambda: cairn("inspect", artifact.path, "--html", page, "--timings", timings), "bench")
