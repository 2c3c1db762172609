# UNSUPPORTED: sanitized
# RUN: env CAIRN_PREFIX=%build \
# RUN:   PYTHONPATH=%root/tools/python:%root/test/e2e/Inputs:%S/Inputs %python -m harness %s
"""A decoder gives, step by step, the logits of one call on the whole sequence."""

import tempfile
import unittest
from pathlib import Path

import numpy as np
from harness import codes, compare, model_of, noise, peer
from language import WORDS, all_logits, grouped, spelled_out, write_folder

import cairn
from cairn.generate import texts_of

raises = unittest.TestCase().assertRaisesRegex
TOKENS = codes(np.uint8, 640, limit=WORDS).tolist()


def decoder_of(model, **options):
    with tempfile.TemporaryDirectory() as folder:
        return cairn.Decoder(write_folder(folder, model), **options)


def follow(decoder, wanted, *ends):
    for end in ends:
        logits = decoder.feed(TOKENS[decoder.length : end])
        compare(f"the logits after {end}", logits, wanted[end - 1], 1e-4)


def test_each_form_of_cache_stays_in_place():
    for model in (grouped(), spelled_out()):
        decoder, wanted = decoder_of(model, capacity=640), all_logits(model, TOKENS)
        assert not decoder._copied
        follow(decoder, wanted, 1, 2, 5, 600, 601, 640)
        decoder.rewind(3)
        follow(decoder, wanted, 4, 40)


def test_a_saved_decoder_refuses_mistakes_and_loses_nothing():
    with tempfile.TemporaryDirectory() as folder:
        with raises(cairn.Error, "has none of genai_config.json"):
            cairn.Decoder(folder)
        decoder_of(grouped()).save(Path(folder, "model.so"))
        decoder = cairn.Decoder(Path(folder, "model.so"), capacity=10)
    wanted = all_logits(grouped(), TOKENS[:10])
    follow(decoder, wanted, 8)
    for tokens, words in [
        ([1, 2, 3], "capacity is 10"),
        ([1, WORDS], "token 96 is not in the vocabulary"),
        ([-1], "token -1"),
        ([], "at least one"),
        ([1.0], "integer"),
        ("hi", "integer"),
    ]:
        with raises(cairn.RunError, words):
            decoder.feed(tokens)
    with raises(cairn.RunError, "holds 8"):
        decoder.rewind(9)
    follow(decoder, wanted, 9, 10)


def test_a_sliding_cache():
    model = grouped("local_window_size=6, sliding_window_cache=1")
    for value in (*model.graph.input[2:], *model.graph.output[1:]):
        value.type.tensor_type.shape.dim[2].dim_param = "sliding"
    wanted = all_logits(grouped("local_window_size=6"), TOKENS[:60])
    decoder = decoder_of(model, capacity=60)
    follow(decoder, wanted, 20, 21)
    decoder.rewind(2)
    follow(decoder, wanted, 3, 60)

    # With less room than tokens, it slides within the caller's buffers.
    rooms = {side: np.full((1, 2, 9, 16), np.nan, np.float32) for side in ("key", "value")}
    start = 0
    for end in (4, 9, 10, 11, 14, 30, 31, 32, 35, 36):
        feed = {f"past_key_values.0.{side}": room for side, room in rooms.items()}
        feed |= {"input_ids": [TOKENS[start:end]], "attention_mask": [[1] * end]}
        buffers = {f"present.0.{side}": room for side, room in rooms.items()}
        [logits] = decoder._model.run(["logits"], feed, buffers=buffers)
        compare(f"the logits after {end}", logits[0, 0], wanted[end - 1], 1e-4)
        start = end


def test_a_single_head_needs_no_stride():
    text = "(float[1,1,p,2] past, float[1,1,1,2] k) => (float[] y) { y = Concat<axis=2>(past, k) }"
    room, k = noise(1, 1, 9, 2), noise(1, 1, 1, 2)
    wanted = np.concatenate([room[:, :, :3], k], 2)
    [y] = cairn.compile(model_of(text)).run(
        None, {"past": room[:, :, :3], "k": k}, buffers={"y": room}
    )
    compare("the cache", y, wanted, 0)


def test_tensor_scatter_in_place():
    text = """(float[1,4,1,8] q, float[1,2,1,8] k, float[1,2,300,8] past, int64[1] at)
        => (float[] y, float[] present) {{ present = TensorScatter(past, k, at)  n = Add(at, one)
        y = Attention(q, present, {}, "", "", "", n) }}"""
    source = model_of(text.format("present"), 24, one=[1])
    room = noise(1, 2, 300, 8)
    feed = {"q": noise(1, 4, 1, 8), "k": noise(1, 2, 1, 8), "past": room, "at": np.array([150])}
    y, present = peer(source).run(None, feed)
    room[:, :, 151:] = present[:, :, 151:] = np.nan  # which is never read
    [got] = cairn.compile(source).run(["y"], feed, buffers={"present": room})
    compare("y", got, y, 1e-5)
    compare("the cache", room, present, 0)
    with raises(cairn.RunError, "later nodes read"):
        model = cairn.compile(model_of(text.format("past"), 24, one=[1]))
        model.run(None, feed, buffers={"present": room})


def test_text_is_streamed_in_whole_characters():
    class Bytes:
        def decode(self, tokens, **_):
            return bytes(tokens).decode(errors="replace")

    assert list(texts_of(Bytes(), iter("a é🙂".encode()))) == list("a é🙂")
