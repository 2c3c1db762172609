"""Optimum and sentence-transformers on the stand-in, beside PyTorch. Run by `python -m harness`."""

import os
import tempfile
from pathlib import Path

import cairn.onnxruntime

cairn.onnxruntime.install()
os.environ["CAIRN_STRICT"] = "1"

import numpy as np  # noqa: E402
import torch  # noqa: E402
import transformers  # noqa: E402
from optimum import onnxruntime as optimum  # noqa: E402
from sentence_transformers import SentenceTransformer  # noqa: E402

torch.manual_seed(0)
IDS = torch.randint(3, 90, (2, 6))
PROMPT = {"input_ids": IDS, "attention_mask": torch.ones_like(IDS)}
SIZES = {"vocab_size": 99, "hidden_size": 32, "num_attention_heads": 4, "num_hidden_layers": 2}


def exported(kind, model):
    """Optimum's model, once as it runs by default and once with an IOBinding."""
    with tempfile.TemporaryDirectory() as folder:
        model.eval().save_pretrained(folder)
        fast = kind.from_pretrained(Path(folder), export=True)
    for fast.use_io_binding in False, True:
        yield fast


def check_generation(kind, model):
    settings = {"max_new_tokens": 5, "min_new_tokens": 5, "do_sample": False, "pad_token_id": 0}
    settings |= {"output_logits": True, "return_dict_in_generate": True}
    for fast in exported(kind, model):
        got, wanted = (each.generate(**PROMPT, **settings).logits for each in (fast, model))
        torch.testing.assert_close(got, wanted, atol=1e-4, rtol=1e-4)


def test_sentence_transformers():
    sentences = ["A cairn marks the path across the moor.", "Compilers turn graphs into loops."]
    files = {"file_name": "onnx/model.onnx"}
    fast = SentenceTransformer("Xenova/all-MiniLM-L6-v2", backend="onnx", model_kwargs=files)
    assert isinstance(fast[0].auto_model.session, cairn.onnxruntime.InferenceSession)
    wanted = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(sentences)
    assert np.abs(fast.encode(sentences, normalize_embeddings=True) - wanted).max() < 1e-5


def test_a_classifier():
    config = transformers.BertConfig(intermediate_size=64, **SIZES)
    model = transformers.BertForSequenceClassification(config)
    for fast in exported(optimum.ORTModelForSequenceClassification, model):
        assert isinstance(fast.session, cairn.onnxruntime.InferenceSession)
        torch.testing.assert_close(fast(**PROMPT).logits, model(**PROMPT).logits)


def test_a_decoder():
    config = transformers.LlamaConfig(intermediate_size=64, num_key_value_heads=2, **SIZES)
    check_generation(optimum.ORTModelForCausalLM, transformers.LlamaForCausalLM(config))


def test_an_encoder_and_a_decoder():
    config = transformers.T5Config(99, 32, 8, 64, 1, num_heads=4, decoder_start_token_id=0)
    check_generation(optimum.ORTModelForSeq2SeqLM, transformers.T5ForConditionalGeneration(config))
