"""Compares cairn.Decoder with ONNX Runtime on small random models that genai's builder writes.

Arguments select the families whose names hold them.
"""

import json
import runpy
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import numpy as np
import onnx
import onnxruntime
import tokenizers
import torch
import transformers

import cairn

WORDS = 512
COMMON = {
    "vocab_size": WORDS,
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "initializer_range": 0.06,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
WINDOWS = {"sliding_window": 24, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_local_experts": 6, "num_experts_per_tok": 2}
# Each has its type in Transformers, its configuration, and options for the builder.
FAMILIES = {
    "qwen2": ("qwen2", {"tie_word_embeddings": True}, ["int4_block_size=128"]),
    "qwen3": ("qwen3", {"head_dim": 64}, ["int4_algo_config=k_quant_last"]),
    "gemma2": ("gemma2", {"head_dim": 32, **WINDOWS}, []),
    "mistral": ("mistral", {"sliding_window": 24, "num_key_value_heads": 1}, []),
    "phi2": ("phi", {"num_key_value_heads": 4}, ["int4_is_symmetric=false"]),
    "phi3": ("phi3", {"original_max_position_embeddings": 512}, ["use_qdq=true"]),
    "granite-moe": (
        "granitemoehybrid",
        {
            **EXPERTS,
            "layer_types": ["attention"] * 2,
            "position_embedding_type": "rope",
            "shared_intermediate_size": 128,
        },
        [],
    ),
    "lfm2": ("lfm2", {"layer_types": ["conv", "full_attention"], "block_multiple_of": 32}, []),
}
ENDS = [70, 71, 72, 75, 100, 101]


def build(folder, kind, settings, options):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **COMMON | settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder / "source")
    words = tokenizers.models.WordLevel({f"w{k}": k for k in range(WORDS)}, "w0")
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizers.Tokenizer(words), eos_token="w2"
    ).save_pretrained(folder / "source")
    command = ["builder", "-p", "int4", "-e", "cpu", "-i", f"{folder}/source", "-o", f"{folder}"]
    command += ["-c", f"{folder}/cache", *(["--extra_options", *options] if options else [])]
    with patch("sys.argv", command), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def set_accuracy(folder, level):
    model = onnx.load(folder / "model.onnx", load_external_data=False)
    for node in model.graph.node:
        for attribute in node.attribute:
            if attribute.name == "accuracy_level":
                attribute.i = level
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def peer_logits(folder, tokens):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    head = json.loads((folder / "genai_config.json").read_text())["model"]["decoder"]["head_size"]
    sizes = {"batch_size": 1, "kv_cache_dim": head, "past_sliding_length": len(tokens)}
    given = {"input_ids": tokens, "attention_mask": tokens * 0 + 1}
    given["position_ids"] = np.arange(len(tokens))
    feed = {
        port.name: given[port.name][None]
        if port.name in given
        else np.zeros([sizes.get(n, 0) if isinstance(n, str) else n for n in port.shape], "f")
        for port in session.get_inputs()
    }
    return session.run(["logits"], feed)[0][0, np.array(ENDS) - 1]


def own_logits(folder, tokens):
    decoder = cairn.Decoder(folder, capacity=128)
    return np.array([decoder.feed(tokens[decoder.length : end]) for end in ENDS])


def check(name):
    tokens = np.random.default_rng(0).integers(0, WORDS, ENDS[-1])
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        build(folder, *FAMILIES[name])
        rounded = [own_logits(folder, tokens), peer_logits(folder, tokens)]
        set_accuracy(folder, 1)
        exact = peer_logits(folder, tokens)
        plain, ours, theirs = (
            np.linalg.norm(logits - exact) / np.linalg.norm(exact)
            for logits in (own_logits(folder, tokens), *rounded)
        )
    is_right = plain < 1e-4 and ours < max(1.25 * theirs, 1e-4)
    print(
        f"{'ok' if is_right else 'WRONG':6}{name:9} in f32 {plain:.1e}; "
        f"as built {ours:.1e}, and ONNX Runtime {theirs:.1e}",
        flush=True,
    )
    return is_right


if __name__ == "__main__":
    transformers.logging.disable_progress_bar()
    chosen = [name for name in FAMILIES if any(word in name for word in sys.argv[1:] or [""])]
    sys.exit(not chosen or [check(name) for name in chosen].count(False))
