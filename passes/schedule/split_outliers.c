// split-outliers: lets a product of bytes use an instruction that saturates, and stay exact.
//
//   graph.product %x, %panels   =>   graph.product %x, %tamed, %outliers, %steps, %starts
//                                      {small_weights}
//
// vpmaddubsw adds each two products in 16 bits, which any left side fits only if the two weights
// add up to at most ±128. Few pairs of a trained layer do not. The second weight of such a pair
// becomes 0, and moves to a step of its own, which only the vector of columns that has it takes.
#include <string.h>

#include "passes/passes.h"
#include "passes/schedule/schedule.h"
#include "support/integer.h"

enum { SHARED_SIZES = 16 }; // lists of so few sizes let equal layers share their code

typedef struct Splitter {
  int8_t *panels;
  int64_t vectors;          // of all panels
  int64_t per_panel, depth; // vectors and steps
  int bytes;                // of a vector
} Splitter;

static int8_t *vector_at(const Splitter *s, int64_t vector, int64_t step) {
  int64_t row = vector / s->per_panel * s->depth + step;
  return s->panels + (row * s->per_panel + vector % s->per_panel) * s->bytes;
}

static bool has_outlier(const Splitter *s, const int8_t *weights) {
  bool any = false;
  for (int k = 0; k < s->bytes; k += 2) any |= may_saturate(weights[k], weights[k + 1]);
  return any;
}

static Ints list_steps(Context *ctx, const Splitter *s, int32_t *starts) {
  Ints steps = {0};
  for (int64_t vector = 0; vector < s->vectors; vector++) {
    for (int64_t step = 0; step < s->depth; step++)
      if (has_outlier(s, vector_at(s, vector, step))) PUSH(ctx->arena, steps, step);
    starts[vector + 1] = steps.count;
  }
  return steps;
}

static void move_outliers(const Splitter *s, int8_t *from, int8_t *to) {
  for (int k = 0; k < s->bytes; k += 2) {
    if (!may_saturate(from[k], from[k + 1])) continue;
    to[k + 1] = from[k + 1];
    from[k + 1] = 0;
  }
}

static void split(Op *op, const Multiply *multiply, int lanes) {
  Builder b = builder_before(op);
  Value *panels = operand(op, 1);
  const Blob *old = get_blob(panels->op, "data");
  Blob *tamed = blob_allocate(b.ctx, op->location, old->size);
  if (!tamed) return;
  Splitter s = {memcpy((void *)tamed->bytes, old->bytes, old->size),
                .bytes = lanes * multiply_depth(multiply)};
  s.per_panel = size_of(panels, -1)->constant / s.bytes;
  s.vectors = size_of(panels, 0)->constant * size_of(panels, 1)->constant * s.per_panel;
  s.depth = (int64_t)old->size / s.bytes / s.vectors;
  set_flag(op, "small_weights");
  set_text(op, "schedule.multiply", multiply->name);

  int32_t *starts = NEW_ARRAY(b.ctx->arena, int32_t, s.vectors + 1);
  Ints listed = list_steps(b.ctx, &s, starts);
  if (!listed.count) return;
  int64_t room = round_up(listed.count, ceil_div(s.vectors * s.depth, SHARED_SIZES));
  Blob *outliers = blob_allocate(b.ctx, op->location, (size_t)(room * s.bytes));
  if (!outliers) return;
  int32_t *steps = NEW_ARRAY(b.ctx->arena, int32_t, room);
  for (int64_t vector = 0; vector < s.vectors; vector++)
    for (int64_t k = starts[vector]; k < starts[vector + 1]; k++) {
      steps[k] = (int32_t)listed.items[k];
      move_outliers(&s, vector_at(&s, vector, steps[k]), (int8_t *)outliers->bytes + k * s.bytes);
    }
  set_operand(op, 1, tensor_of_blob(&b, I8, shape_of(panels), tamed));
  add_operand(op, tensor_of_blob(&b, I8, shape_of_ints(b.ctx, INTS(room, s.bytes)), outliers));
  add_operand(op, tensor_of_bytes(&b, I32, SHAPE(number(&b, room)), steps));
  add_operand(op, tensor_of_bytes(&b, I32, SHAPE(number(&b, s.vectors + 1)), starts));
}

static void split_outliers(PassRun *run) {
  Target target = target_of(run->module);
  const Multiply *multiply = find_multiply(target, U8, true);
  if (!multiply || !multiply->needs_small_weights) return;
  int lanes = target_lanes(target, multiply->sum);
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (op->kind != OP_PRODUCT || element_of(operand(op, 0)) != U8 ||
        element_of(result(op, 0)) != I32 || has_attr(op, "small_weights"))
      continue;
    const Op *data = defined_by(operand(op, 1), OP_DATA);
    const Blob *blob = data ? get_blob(data, "data") : NULL;
    if (blob && blob->bytes && blob->size && blob->size <= INT32_MAX &&
        size_of(operand(op, 1), -1)->constant % (lanes * multiply_depth(multiply)) == 0)
      split(op, multiply, lanes);
  }
}

const Pass split_outliers_pass = {
    .name = "split-outliers",
    .summary = "Set apart the few weights at which a product of bytes could saturate",
    .takes = AT(GRAPH),
    .run = split_outliers,
};
