// What run_model.c does, for model.wasm. Given a count, it also prints the least ms of so many calls.
import { readFileSync, writeFileSync } from "node:fs";
import { ARRAYS, load } from "../../../docs/examples/web/model.mjs";

const feed = new Uint8Array(readFileSync("feed.bin")).buffer;
let at = 0;
const take = (size) => feed.slice(at, (at += size));
const numbers = (count) => Array.from(new BigInt64Array(take(8 * count)), Number);

const [inputCount, outputCount] = numbers(2);
const inputs = Array.from({ length: inputCount }, () => {
  const [dtype, rank, size] = numbers(3);
  return { dtype, shape: numbers(rank), data: new ARRAYS[dtype](take(size)) };
});
const run = await load(readFileSync("model.wasm"));
const outputs = run(inputs, outputCount);
const times = Array.from({ length: process.argv[2] ?? 0 }, () => {
  const start = performance.now();
  run(inputs, outputCount);
  return performance.now() - start;
});
if (times.length) console.log(Math.min(...times));
const parts = outputs.flatMap(({ dtype, shape, data }) => [
  BigInt64Array.from([dtype, shape.length, data.byteLength, ...shape], BigInt),
  data,
]);
writeFileSync("results.bin", Buffer.concat(parts.map((part) => Buffer.from(part.buffer))));
