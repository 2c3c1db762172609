"""A tiny language model in the forms that exporters give it, with random weights."""

import json
from pathlib import Path

import numpy as np
import onnx
from harness import codes, model_of, noise, peer

WORDS, WIDTH, HEADS, SHARED, SIZE = 96, 64, 4, 2, 16
PAST = 'float[batch_size,2,{},{}] "past_key_values.0.{}"'
MIXING = """all = com.microsoft.MatMulNBits<K=64, N=128, block_size=32>(x, w, scales)"""
ENDING = """sum = Add(x, y)
    raw = com.microsoft.MatMulNBits<K=64, N=96, block_size=32>(sum, table, sizes)
    logits = Tanh(raw)"""
WEIGHTS = {
    "table": codes(np.uint8, WORDS, 2, 16),
    "sizes": noise(WORDS, 2) / 20,
    "w": codes(np.uint8, 128, 2, 16),
    "scales": noise(128, 2) / 10,
    "rows": [WORDS, -1],
    "one": [1],
}


def model_around(attention, past, present, size, **constants):
    pasts = ", ".join(PAST.format(past, size, side) for side in ("key", "value"))
    presents = ", ".join(
        f'float[batch_size,2,{present},16] "present.0.{x}"' for x in ("key", "value")
    )
    return model_of(
        f"""(int64[batch_size,s] input_ids, int64[batch_size,t] attention_mask, {pasts})
        => (float[batch_size,s,96] logits, {presents}) {{ flat = Reshape(table, rows)
        x = com.microsoft.GatherBlockQuantized<block_size=32>(flat, input_ids, sizes)
        {MIXING} {attention} {ENDING} }}""",
        **WEIGHTS,
        **constants,
    )


def grouped(options="causal=1"):
    """As onnxruntime-genai's builder writes it."""
    return model_around(
        f"""count = ReduceSum<keepdims=0>(attention_mask, one)  less = Sub(count, one)
        last = Cast<to=6>(less)  length = Shape<start=1>(attention_mask)  total = Cast<to=6>(length)
        y, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads=4,
            kv_num_heads=2, do_rotary=1, {options}>(all, "", "", "past_key_values.0.key",
            "past_key_values.0.value", last, total, cos, sin)""",
        "p",
        "t",
        "kv_cache_dim",
        cos=np.cos(noise(700, 8)),
        sin=np.sin(noise(700, 8)),
    )


def spelled_out():
    """As Optimum writes it."""
    shared = "".join(
        f""""present.0.{side}" = Concat<axis=2>("past_key_values.0.{side}", {x})
        {x}5 = Unsqueeze("present.0.{side}", two)  {x}e = Expand({x}5, twice)
        {x}s = Reshape({x}e, joined) """
        for x, side in [("k", "key"), ("v", "value")]
    )
    return model_around(
        f"""split = Reshape(all, eight)  heads = Transpose<perm=[0,2,1,3]>(split)
        q, k, v = Split<axis=1>(heads, parts)  {shared}
        kt = Transpose<perm=[0,1,3,2]>(ks)  a = MatMul(q, kt)  square = Shape<start=2>(a)
        hidden = Expand(lowest, square)  p = Shape<start=2, end=3>("past_key_values.0.key")
        after = Add(p, one)  diagonal = Squeeze(after)  mask = Trilu(hidden, diagonal)
        b = Add(a, mask)  e = Softmax(b)  mixed = MatMul(e, vs)
        back = Transpose<perm=[0,2,1,3]>(mixed)  y = Reshape(back, wide)""",
        "p",
        "t",
        16,
        eight=[0, 0, 8, 16],
        parts=[4, 2, 2],
        two=[2],
        twice=[1, 1, 2, 1, 1],
        joined=[0, 4, -1, 16],
        wide=[0, 0, 64],
        lowest=np.finfo(np.float32).min,
    )


def write_folder(folder, model):
    folder = Path(folder)
    onnx.save(model, folder / "model.onnx")
    if any(node.op_type == "GroupQueryAttention" for node in model.graph.node):
        config = {"model": {"decoder": {"filename": "model.onnx", "head_size": SIZE}}}
        (folder / "genai_config.json").write_text(json.dumps(config))
    return folder


def all_logits(model, tokens):
    """ONNX Runtime's, at every position of one call."""
    ids, empty = np.array([tokens]), np.zeros((1, SHARED, 0, SIZE), np.float32)
    feed = {f"past_key_values.0.{side}": empty for side in ("key", "value")}
    return peer(model).run(None, feed | {"input_ids": ids, "attention_mask": ids * 0 + 1})[0][0]
