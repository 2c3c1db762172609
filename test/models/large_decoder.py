"""Compiles and runs a random 4-bit decoder of 2 GB, and checks that it is never in memory twice."""

import re
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import cairn

LAYERS, WIDTH, HIDDEN, WORDS, BLOCK = 28, 3072, 8192, 128256, 32
TOKENS = [5, 99999, 31, 7, 4242]


class Writer:
    """Nodes as text, whose weights go straight to a file."""

    def __init__(self, file):
        self.file, self.tensors, self.random = file, [], np.random.default_rng(0)

    def store(self, name, array):
        kind = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = onnx.TensorProto(name=name, dims=array.shape, data_type=kind)
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, value in {
            "location": "weights",
            "offset": self.file.tell(),
            "length": array.nbytes,
        }.items():
            tensor.external_data.add(key=key, value=str(value))
        self.file.write(array.data)
        self.tensors.append(tensor)

    def product(self, y, x, depth, columns):
        words = self.random.bit_generator.random_raw(depth * columns // 16)
        self.store(f"{y}w", words.view(np.uint8).reshape(columns, -1, BLOCK // 2))
        scales = self.random.random((columns, depth // BLOCK), np.float32) - 0.5
        self.store(f"{y}s", scales / depth**0.5)
        return f"""{y} = com.microsoft.MatMulNBits<K={depth}, N={columns}, block_size={BLOCK}>(
            {x}, {y}w, {y}s) """

    def layer(self, k):
        return f"""n{k} = SimplifiedLayerNormalization(x{k}, ones)
        {self.product(f"qkv{k}", f"n{k}", WIDTH, WIDTH + 2048)}
        a{k}, "present.{k}.key", "present.{k}.value" = com.microsoft.GroupQueryAttention<
            num_heads=24, kv_num_heads=8>(qkv{k}, "", "",
            "past.{k}.key", "past.{k}.value", last, total)
        {self.product(f"o{k}", f"a{k}", WIDTH, WIDTH)}
        r{k} = Add(x{k}, o{k})  m{k} = SimplifiedLayerNormalization(r{k}, ones)
        {self.product(f"g{k}", f"m{k}", WIDTH, HIDDEN)}
        {self.product(f"u{k}", f"m{k}", WIDTH, HIDDEN)}
        s{k} = Sigmoid(g{k})  h{k} = Mul(s{k}, u{k})
        {self.product(f"d{k}", f"h{k}", HIDDEN, WIDTH)}
        x{k + 1} = Add(r{k}, d{k}) """


def write_model(folder):
    caches = [f"{k}.{side}" for k in range(LAYERS) for side in ("key", "value")]
    pasts = "".join(f', float[batch_size,8,p,128] "past.{name}"' for name in caches)
    presents = "".join(f', float[batch_size,8,t,128] "present.{name}"' for name in caches)
    with (folder / "weights").open("wb") as file:
        writer = Writer(file)
        writer.store("ones", np.ones(WIDTH, np.float32))
        nodes = "".join(map(writer.layer, range(LAYERS)))
        nodes += writer.product("logits", f"x{LAYERS}", WIDTH, WORDS)
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]> large (
        int64[batch_size,s] input_ids, int64[batch_size,t] attention_mask {pasts})
        => (float[batch_size,s,{WORDS}] logits {presents})
        <int64[2] rows = {{{WORDS}, -1}}, int32 one = {{1}}> {{ table = Reshape(logitsw, rows)
        x0 = com.microsoft.GatherBlockQuantized<block_size={BLOCK}>(table, input_ids, logitss)
        length = Shape<start=1>(attention_mask)  total = Cast<to=6>(length)  last = Sub(total, one)
        {nodes} }}"""
    )
    model.graph.initializer.extend(writer.tensors)
    (folder / "model.onnx").write_bytes(model.SerializeToString())


def decode(folder):
    """In a process of its own, whose child is the compiler."""
    decoder = cairn.Decoder(folder, capacity=16)
    np.save(folder / "logits.npy", [decoder.feed(TOKENS[:-1]), decoder.feed(TOKENS[-1:])])
    size = (folder / "weights").stat().st_size / 1024
    compiling = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / size
    running = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / size
    print(f"of {size / 1024:.0f} MB, compiling holds {compiling:.2f}x and running {running:.2f}x")
    assert 0.5 < compiling < 1.4 and running < 1.1


def main():
    with tempfile.TemporaryDirectory() as temporary:
        folder, ids = Path(temporary), np.array([TOKENS])
        write_model(folder)
        subprocess.run([sys.executable, __file__, folder], check=True)
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        feed = {port.name: np.zeros((1, 8, 0, 128), np.float32) for port in session.get_inputs()}
        [wanted] = session.run(["logits"], feed | {"input_ids": ids, "attention_mask": ids * 0 + 1})
        error = np.abs(np.load(folder / "logits.npy") - wanted[0, -2:]).max() / np.abs(wanted).max()
    print(f"the logits are within {error:.1e} of ONNX Runtime's")
    assert error < 1e-4


if __name__ == "__main__":
    decode(Path(sys.argv[1])) if sys.argv[1:] else main()
