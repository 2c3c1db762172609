// switch-precisions: lets the caller choose each product's precision, so that `cairn tune` can
// measure the error of any mix without compiling it.
//
//   %y = graph.matmul %x, %w    =>    %y = if (%precisions[k] == 0) { ... {precision = "f32"} }
//                                          else if (%precisions[k] == 1) { ... "int16" } ...
//
// The model gets a last input, and the module's {switches} names the node of each of its elements.
// They count through f32, int16, bf16 and int8.
#include <string.h>

#include "dialect/precision.h"
#include "ir/clone.h"
#include "passes/passes.h"
#include "passes/schedule/round_factors.h"

static bool is_switched(Op *module, const Constants *constants, Op *op) {
  const char *node = op->location ? op->location->node : NULL;
  if (!node || strpbrk(node, "\r\n") || !is_scheduled_early(constants, op)) return false;
  for (Precision p = PRECISION_INT16; p < PRECISION_COUNT; p++)
    if (can_round_to(module, constants, op, p)) return true;
  return false;
}

static Value *choose_from(Builder *b, const Constants *constants, Op *op, Value *chosen,
                          Precision first) {
  Op *module = parent_op(enclosing(op, OP_FUNC));
  Precision next = first + 1;
  while (next < PRECISION_COUNT && !can_round_to(module, constants, op, next)) next++;
  Op *branch = next < PRECISION_COUNT ? begin_if(b, binary_int(b, OP_LT, chosen, next)) : NULL;
  Op *copy = clone_op(b, op, &(Mapping){.ctx = b->ctx});
  set_text(copy, "precision", precision_name(first));
  if (!branch) return result(copy, 0);
  begin_else(b, branch, copy->results);
  return end_if(b, branch, VALUES(choose_from(b, constants, op, chosen, next))).items[0];
}

static Value *add_input(Op *entry, int count) {
  Context *ctx = entry->ctx;
  Value *input = add_arg(body_of(entry), tensor_type(ctx, I32, SHAPE(dim_constant(ctx, count))));
  input->name = "cairn.precisions";
  Texts kinds = get_texts(entry, "input_kinds");
  if (!kinds.count) return input;
  PUSH(ctx->arena, kinds, "tensor");
  set_texts(entry, "input_kinds", kinds);
  return input;
}

static void switch_precisions(PassRun *run) {
  Arena *arena = run->ctx->arena;
  Op *entry = entry_function(run->module);
  if (!entry) return;
  Constants constants = {0};
  Ops ops = nested_ops(entry), products = {0};
  Texts nodes = {0};
  Map numbers = {0};
  FOR_EACH (op, ops) {
    note_constants(&constants, op);
    if (!is_switched(run->module, &constants, op)) continue;
    PUSH(arena, products, op);
    if (map_get_text(&numbers, op->location->node)) continue;
    map_put_text(arena, &numbers, op->location->node, (void *)dim_constant(run->ctx, nodes.count));
    PUSH(arena, nodes, op->location->node);
  }
  set_texts(run->module, "switches", nodes);
  Value *input = add_input(entry, nodes.count);
  FOR_EACH (op, products) {
    Builder b = builder_before(op);
    Value *chosen = extract(&b, input, SHAPE(map_get_text(&numbers, op->location->node)));
    replace_op(op, choose_from(&b, &constants, op, chosen, PRECISION_F32));
  }
}

const Pass switch_precisions_pass = {
    .name = "switch-precisions",
    .summary = "Let a further input choose each product's precision, for `cairn tune`",
    .takes = AT(GRAPH),
    .run = switch_precisions,
};
