// Calls a model from `cairn compile --target wasm32`, in a browser or in node.
// A tensor here is {dtype, shape, data}, with a cairn_dtype and a typed array.

export const ARRAYS = {
  1: Float32Array, 2: Uint8Array, 3: Int8Array, 4: Uint16Array, 5: Int16Array, 6: Int32Array,
  7: BigInt64Array, 9: Uint8Array, 10: Uint16Array, 11: Float64Array, 12: Uint32Array,
  13: BigUint64Array,
};

// Where things lie in the structures of abi.h, with pointers of four bytes.
const VALUE = { bytes: 304, dtype: 8, rank: 12, shape: 32, data: 288 };
const CONTEXT = { bytes: 208, site: 12, arenaSize: 144, arena: 152, allocate: 156 };

// A module that hands an (i32, i64) => i32 back as a function that may stand in a table.
const ADAPTER = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, 7, 1, 96, 2, 127, 126, 1, 127,
                              2, 7, 1, 1, 101, 1, 102, 0, 0, 7, 5, 1, 1, 102, 0, 0);

// The functions of libm that a model may import, for float and for double.
const libm = { fmod: (x, y) => x % y, pow: (x, y) => (x === 1 ? 1 : x ** y) };
for (const name of "exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh".split(" "))
  libm[name] = Math[name];
libm.erf = (x) => {
  if (Math.abs(x) > 6) return Math.sign(x);
  let sum = 0;
  for (let n = 0, term = x; n < 200; n++, term *= (2 * x * x) / (2 * n + 1)) sum += term;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
};
for (const name of Object.keys(libm)) libm[`${name}f`] = libm[name];

export async function load(bytes, name = "model") {
  // Code for `--cpu mvp` has no instructions for these two.
  const heap = () => new Uint8Array(code.memory.buffer);
  const memcpy = (to, from, size) => (heap().copyWithin(to, from, from + size), to);
  const memset = (to, byte, size) => (heap().fill(byte, to, to + size), to);
  const env = { ...libm, memcpy, memset };
  const code = (await WebAssembly.instantiate(bytes, { env })).instance.exports;
  const view = () => new DataView(code.memory.buffer);
  let top = 0;

  // Memory is taken from the top of the heap, and all given back when the next call starts.
  function allocate(size) {
    const start = Math.ceil(top / 64) * 64;
    top = start + Number(size);
    code.memory.grow(Math.max(0, Math.ceil((top - code.memory.buffer.byteLength) / 65536)));
    new Uint8Array(code.memory.buffer, start, Number(size)).fill(0);
    return start;
  }
  const imports = { e: { f: (_user, size) => allocate(size) } };
  const allocator = code.__indirect_function_table.grow(1);
  const adapter = (await WebAssembly.instantiate(ADAPTER, imports)).instance;
  code.__indirect_function_table.set(allocator, adapter.exports.f);

  function write(at, { dtype, shape, data }) {
    const copy = allocate(data.byteLength);
    new ARRAYS[dtype](code.memory.buffer, copy, data.length).set(data);
    view().setInt32(at + VALUE.dtype, dtype, true);
    view().setInt32(at + VALUE.rank, shape.length, true);
    view().setUint32(at + VALUE.data, copy, true);
    shape.forEach((size, k) => view().setBigInt64(at + VALUE.shape + 8 * k, BigInt(size), true));
  }

  function read(at) {
    const dtype = view().getInt32(at + VALUE.dtype, true);
    const rank = view().getInt32(at + VALUE.rank, true);
    const shape = Array.from(new BigInt64Array(code.memory.buffer, at + VALUE.shape, rank), Number);
    const [start, count] = [view().getUint32(at + VALUE.data, true), shape.reduce((a, b) => a * b, 1)];
    return { dtype, shape, data: new ARRAYS[dtype](code.memory.buffer, start, count).slice() };
  }

  return function run(tensors, outputCount) {
    top = code.__heap_base.value;
    const context = allocate(CONTEXT.bytes);
    const inputs = allocate(tensors.length * VALUE.bytes);
    const outputs = allocate(outputCount * VALUE.bytes);
    const call = (suffix, ...rest) => {
      const status = code[`${name}_${suffix}`](context, inputs, tensors.length, ...rest);
      const site = view().getInt32(context + CONTEXT.site, true);
      if (status) throw new Error(`the model failed with cairn_status ${status} at site ${site}`);
    };
    tensors.forEach((tensor, k) => write(inputs + k * VALUE.bytes, tensor));
    view().setUint32(context, CONTEXT.bytes, true);
    view().setUint32(context + CONTEXT.allocate, allocator, true);
    call("arena_size", context + CONTEXT.arenaSize);
    const arena = allocate(view().getBigUint64(context + CONTEXT.arenaSize, true));
    view().setUint32(context + CONTEXT.arena, arena, true);
    call("run", outputs, outputCount);
    return Array.from({ length: outputCount }, (_, k) => read(outputs + k * VALUE.bytes));
  };
}
