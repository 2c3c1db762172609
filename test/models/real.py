"""Compares Cairn with ONNX Runtime on published models, with real text, images and sound.

Arguments select the checks whose names hold them.
"""

import json
import os
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

sys.path.append(str(Path(__file__).parent.parent / "e2e" / "Inputs"))

import numpy as np
import onnx
import onnxruntime
import transformers
from harness import Artifact, Failure, compare, f32, peer
from machines import execute
from scipy import signal
from sources import Unavailable, exported, packaged, published, traced
from variants import MINILM, minilm, photo, resnet

import cairn

SENTENCES = [
    "A cairn marks the path across the moor.",
    "Compilers turn graphs into loops, and loops into machine code.",
]
# "The stones mark the way across the hill."
PHONEMES = "ðə stˈoʊnz mˈɑːɹk ðə wˈeɪ əkɹˌɑːs ðə hˈɪl."  # noqa: RUF001


class Pair:
    """One model in both runtimes. A call compares them, and returns Cairn's outputs by name."""

    def __init__(self, model, error=1e-4):
        model = onnx.load(model) if isinstance(model, Path) else model
        self.artifact, self.session, self.error = Artifact(model), peer(model), error
        self.inputs = {value.name: value for value in self.session.get_inputs()}
        self.outputs = [value.name for value in self.session.get_outputs()]

    def both(self, feed):
        feed = {name: np.asarray(feed[name]) for name in self.inputs}
        return self.artifact.run(feed), self.session.run(None, feed)

    def __call__(self, feed):
        ours, theirs = self.both(feed)
        for name, got, wanted in zip(self.outputs, ours, theirs, strict=True):
            scale = np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
            compare(name, got, wanted, self.error * scale)
        if "logits" in self.outputs:
            compare("the best class", ours[0].argmax(-1), theirs[0].argmax(-1), 0)
        return dict(zip(self.outputs, ours, strict=True))


def require_alike(ours, theirs, least):
    cosine = np.vdot(ours, theirs) / np.linalg.norm(ours) / np.linalg.norm(theirs)
    if not cosine >= least:
        raise Failure(f"the cosine between the outputs is {cosine}, not {least} or more")


def tokenizer(name):
    return transformers.AutoTokenizer.from_pretrained(name)


# --- Text


def check_minilm(kind):
    """With quantised activations, one rounding that goes the other way spreads through the rest."""
    pair = Pair(minilm(kind), 5e-3 if "f16" in kind or "fp16" in kind else 1e-4)
    for texts in SENTENCES, SENTENCES[:1]:
        feed = tokenizer(MINILM)(texts, padding=True, return_tensors="np")
        if kind in ("quantized", "uint8"):
            require_alike(*(outputs[0] for outputs in pair.both(feed)), 0.99)
        else:
            pair(feed)


def check_distilbert():
    folder = exported("distilbert/distilbert-base-cased-distilled-squad", "question-answering")
    feed = tokenizer(folder)("What marks the path?", SENTENCES[0], return_tensors="np")
    start, end = (logits.argmax() for logits in Pair(folder / "model.onnx")(feed).values())
    return tokenizer(folder).decode(feed["input_ids"][0, start : end + 1])


def carried(outputs):
    return {name.replace("present", "past_key_values"): value for name, value in outputs.items()}


def check_smollm():
    folder = exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
    pair, words = Pair(folder / "model.onnx"), tokenizer(folder)
    tokens = new = words("The capital of Scotland is")["input_ids"]
    past = {name: np.zeros((1, 3, 0, 64), np.float32) for name in pair.inputs}
    for _ in range(8):
        positions = np.arange(len(tokens))[None]
        outputs = pair(
            past
            | {
                "input_ids": [new],
                "attention_mask": np.ones_like(positions),
                "position_ids": positions[:, -len(new) :],
            }
        )
        past, new = carried(outputs), [outputs["logits"][0, -1].argmax()]
        tokens = tokens + new
    return words.decode(tokens)


def check_decoder():
    """The same export, with its cache in place."""
    folder = exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past")
    session, decoder = onnxruntime.InferenceSession(folder / "model.onnx"), cairn.Decoder(folder)
    ids = np.array([tokenizer(folder)(" ".join(SENTENCES))["input_ids"]])
    feed = {port.name: np.zeros((1, 3, 0, 64), np.float32) for port in session.get_inputs()}
    feed |= {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.arange(ids.size)[None],
    }
    wanted = session.run(["logits"], feed)[0][0]
    for end in (12, 13, 14, ids.size):
        got = decoder.feed(ids[0, decoder.length : end])
        compare("the logits", got, wanted[end - 1], 1e-4 * np.abs(wanted).max())


def check_magika():
    """Exported by tf2onnx. It takes a file's first and last 1,024 bytes."""
    text = Path(__file__).read_bytes()
    Pair(packaged("magika", "models/standard_v3_3/model.onnx"))(
        {"bytes": np.int32([list(text[:1024] + text[-1024:])])}
    )


# --- Images


def check_resnet(kind):
    pair = Pair(resnet(kind))
    feed = {
        "pixel_values": np.concatenate([photo(name, 224, 224) for name in ("chelsea", "coffee")])
    }
    if not kind:
        return pair(feed)["logits"].argmax(1)
    (ours,), (theirs,) = pair.both(feed)
    require_alike(ours, theirs, 0.995)
    return ours.argmax(1)


def check_detr():
    pair = Pair(exported("facebook/detr-resnet-50", "object-detection") / "model.onnx")
    pair({"pixel_values": photo("coffee", 600, 400)})


def check_ocr(file, width, height):
    pair = Pair(packaged("rapidocr", f"models/{file}.onnx"), 1e-3)
    pair({"x": photo("page", 384, 192)[:, :, :height, :width]})


# --- Sound


def piper_feed():
    stem = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    ids = json.loads(published("rhasspy/piper-voices", stem + ".json").read_text())[
        "phoneme_id_map"
    ]
    tokens = [k for letter in "^" + "_".join(["", *PHONEMES, ""]) + "$" for k in ids[letter]]
    feed = {"input": [tokens], "input_lengths": [len(tokens)], "scales": f32([0, 1, 0])}  # no noise
    return published("rhasspy/piper-voices", stem), feed


@cache
def speech():
    """At 16 kHz."""
    model, feed = piper_feed()
    return f32(signal.resample_poly(peer(onnx.load(model)).run(None, feed)[0].ravel(), 320, 441))


def check_piper():
    model, feed = piper_feed()
    Pair(model, 1e-3)(feed)


def check_kokoro():
    """It takes the phase of frequencies that hold only rounding noise, which no two runtimes share.

    So it is checked up to its STFT, and then as a whole with one spectrum given to both.
    """
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    ids = json.loads(published(repository, "tokenizer.json").read_text())["model"]["vocab"]
    style = f32(np.random.default_rng(0).normal(0, 0.1, (1, 256)))
    feed = {"input_ids": [[0, *map(ids.get, PHONEMES), 0]], "style": style, "speed": f32([1])}
    model = onnx.load(published(repository, "onnx/model.onnx"))
    (stft,) = (node for node in model.graph.node if node.op_type == "STFT")
    spectrum = onnx.helper.make_tensor_value_info(
        stft.output[0], onnx.TensorProto.FLOAT, [1, "frames", 11, 2]
    )
    sound = model.graph.output.pop()
    model.graph.output.append(spectrum)
    feed |= Pair(model, 1e-2)(feed)  # the sine of a running sum of up to 15,000
    model.graph.node.remove(stft)
    model.graph.input.append(spectrum)
    model.graph.output[0].CopyFrom(sound)
    Pair(model, 1e-3)(feed)


def check_whisper():
    folder = exported("openai/whisper-tiny", "automatic-speech-recognition-with-past")
    features = transformers.AutoFeatureExtractor.from_pretrained(folder)(
        speech(), sampling_rate=16000, return_tensors="np"
    )
    (heard,) = Pair(folder / "encoder_model.onnx", 1e-3)(features).values()
    pair, words = Pair(folder / "decoder_model_merged.onnx"), tokenizer(folder)
    tokens = new = words.convert_tokens_to_ids(
        ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
    )
    past = {name: np.zeros((1, 6, 0, 64), np.float32) for name in pair.inputs}
    for step in range(12):
        positions = np.arange(len(tokens) - len(new), len(tokens))
        outputs = pair(
            past
            | {
                "input_ids": [new],
                "encoder_hidden_states": heard,
                "use_cache_branch": [step > 0],
                "cache_position": positions,
            }
        )
        past |= {
            name: value for name, value in carried(outputs).items() if not step or "decoder" in name
        }
        new = [outputs["logits"][0, -1].argmax()]
        tokens = tokens + new
        if new == [words.eos_token_id]:
            break
    return words.decode(tokens, skip_special_tokens=True)


def check_wav2vec2():
    """Seven unpadded convolutions, and then a transformer, over a symbolic length."""
    repository = "facebook/wav2vec2-base-960h"
    axes = {"input_names": ["sound"], "dynamic_axes": {"sound": {0: "batch", 1: "samples"}}}
    sound = f32((speech() - speech().mean()) / speech().std())[None]
    model = traced(repository, transformers.Wav2Vec2ForCTC, sound, output_names=["logits"], **axes)
    pair = Pair(model, 1e-3)
    pair({"sound": sound[0, :8002].reshape(2, -1)})
    return tokenizer(repository).decode(pair({"sound": sound})["logits"][0].argmax(-1))


def check_silero():
    pair, state = (
        Pair(packaged("silero_vad", "data/silero_vad.onnx")),
        np.zeros((2, 1, 128), np.float32),
    )
    for start in range(0, 8000, 512):
        chance, state = pair(
            {"input": speech()[None, start : start + 576], "state": state, "sr": 16000}
        ).values()
    pair({"input": speech()[None, :576:2], "state": state, "sr": 8000})
    return f"speech: {chance.item():.2f}"


def check_ray():
    """The example, on a cluster that Ray starts on this machine."""
    examples = Path(__file__).parent.parent.parent / "docs" / "examples"
    digits = examples / "digits"
    script = examples / "cluster" / "classify.py"
    said = execute(sys.executable, script, digits / "digits.onnx", digits / "twelve.npy")
    assert said.splitlines()[-1].split() == (digits / "twelve.txt").read_text().split(), said


def check_file(name):
    """It has a process of its own, as it changes what the packages that it imports do."""
    here = Path(__file__).parent
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(here.parent / "e2e" / "Inputs")])
    command = [sys.executable, "-B", "-m", "harness", here / name]
    done = subprocess.run(command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True)
    if done.returncode:
        raise Failure((done.stdout or done.stderr).decode())


CHECKS = {
    "ray": check_ray,
    **{
        f"minilm {kind}": partial(check_minilm, kind)
        for kind in ("", "quantized", "uint8", "fp16", "q4", "q4f16", "bnb4", "fused")
    },
    "distilbert": check_distilbert,
    "smollm": check_smollm,
    "decoder": check_decoder,
    "magika": check_magika,
    **{f"resnet {kind}": partial(check_resnet, kind) for kind in ("", "QDQ", "QOperator")},
    "detr": check_detr,
    "ocr detector": partial(check_ocr, "PP-OCRv6_det_small", 384, 192),
    "ocr reader": partial(check_ocr, "PP-OCRv6_rec_small", 320, 48),
    "ocr turner": partial(check_ocr, "ch_ppocr_mobile_v2.0_cls_mobile", 192, 48),
    "piper": check_piper,
    "kokoro": check_kokoro,
    "whisper": check_whisper,
    "wav2vec2": check_wav2vec2,
    "silero": check_silero,
    "applications": partial(check_file, "applications.py"),
    "torch.compile": partial(check_file, "pytorch.py"),
}


def main(wanted):
    failures = 0
    for name, check in CHECKS.items():
        if wanted and not any(part in name for part in wanted):
            continue
        start = time.monotonic()
        try:
            remark = check()
            outcome = "ok" if remark is None else f"ok: {remark}"
        except Unavailable as what:
            outcome = f"skipped: cannot fetch {what}"
        except Failure as failure:
            failures += 1
            outcome = f"FAILED: {failure}"
        print(f"{name:18}{time.monotonic() - start:5.0f} s  {outcome}", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
