// flush-weights: makes 0 of a product's denormal weights.
//
// Weight decay leaves whole channels of them, and Intel's processors take a hundred times as long
// to multiply by one. Beside weights of an ordinary size they are far below the rounding error.
#include <string.h>

#include "ir/remark.h"
#include "passes/analysis/domain.h"
#include "passes/passes.h"

// As the bits of an f32.
enum { LEAST_NORMAL = 1 << 23, LEAST_ORDINARY = (127 - 64) << 23 };

static uint32_t magnitude_at(const Blob *weights, size_t offset) {
  uint32_t bits;
  memcpy(&bits, (const char *)weights->bytes + offset, sizeof bits);
  return bits & INT32_MAX;
}

/// The same tensor if there is nothing to flush.
static Value *flushed(const Op *product, Value *tensor) {
  const Blob *old = get_blob(tensor->op, "data");
  bool has_denormal = false, has_ordinary = false;
  for (size_t at = 0; old->bytes && at < old->size; at += sizeof(float)) {
    has_denormal |= magnitude_at(old, at) - 1 < LEAST_NORMAL - 1;
    has_ordinary |= magnitude_at(old, at) >= LEAST_ORDINARY;
  }
  blob_evict(old);
  if (has_denormal && !has_ordinary)
    remark(product, "keeps its denormal weights, which may be slow: all of its weights are tiny");
  if (!has_denormal || !has_ordinary) return tensor;

  Blob *copy = blob_allocate(product->ctx, product->location, old->size);
  if (!copy) return tensor;
  for (size_t at = 0; at < old->size; at += sizeof(float))
    if (magnitude_at(old, at) >= LEAST_NORMAL)
      memcpy((char *)copy->bytes + at, (const char *)old->bytes + at, sizeof(float));
  Builder b = builder_before(tensor->op);
  return tensor_of_blob(&b, F32, shape_of(tensor), copy);
}

static void flush_weights(PassRun *run) {
  Map done = {0}; // by stored tensor, as products may share one
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (!is_anchor(op) || op->kind == OP_FOREST || op->kind == OP_BLOCK_PRODUCT) continue;
    for (int side = 0; side < 2; side++) {
      Value *source = source_tensor(operand(op, side));
      if (!defined_by(source, OP_DATA) || element_of(source) != F32) continue;
      if (!map_get(&done, source)) map_put(run->ctx->arena, &done, source, flushed(op, source));
      Value *weights = map_get(&done, source);
      Builder b = builder_before(op);
      if (weights != source) set_operand(op, side, moved_like(&b, operand(op, side), weights));
    }
  }
}

const Pass flush_weights_pass = {
    .name = "flush-weights",
    .summary = "Make 0 of the denormal weights of products, which are slow to multiply",
    .takes = AT(GRAPH),
    .run = flush_weights,
};
