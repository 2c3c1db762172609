// sink-transposes: the layout pass. An op whose operand is a transposed tensor works in the order
// in which that tensor is stored, and its result is transposed instead.
//
//   %t = transpose %nhwc              %r = max %nhwc, %zero
//   %r = max %t, %zero          =>    %t = transpose %r
//
// Convolutions take and give channels last, between transposes. Those meet and cancel, so a whole
// network runs channels last, its pooling, resizing and concatenation included.
#include "dialect/access.h"
#include "dialect/target.h"
#include "ir/clone.h"
#include "ir/remark.h"
#include "passes/passes.h"

/// Constants can be stored in any order, so they have no say.
static bool has_order(Value *tensor, Ints *order) {
  return storage_order(tensor, order) && !defined_by(source_tensor(tensor), OP_DATA);
}

/// The order of the operand that was computed last, which is the one worth fusing with.
static bool choose_order(const Op *op, Ints *chosen) {
  uint32_t newest = 0;
  bool has_plain_part = false, has_transposed = false;
  FOR_EACH (value, op->operands) {
    Ints order;
    if (!has_order(value, &order)) continue;
    has_plain_part = has_plain_part || (op->kind == OP_CONCAT && is_identity_order(order));
    has_transposed = has_transposed || !is_identity_order(order);
    if (source_tensor(value)->id <= newest) continue;
    newest = source_tensor(value)->id;
    *chosen = order;
  }
  if (!has_transposed) return false;
  if (has_plain_part)
    remark(op, "keeps its layout: only some of its parts are transposed");
  else if (is_identity_order(*chosen))
    remark(op, "keeps its layout: its operands are stored in different orders");
  return !has_plain_part && !is_identity_order(*chosen);
}

static Values transpose_all(Builder *b, Values values, Ints order) {
  Values transposed = {0};
  FOR_EACH (value, values) PUSH(b->ctx->arena, transposed, transpose(b, value, order));
  return transposed;
}

static Shape reorder(Shape shape, Ints order) {
  Shape reordered = shape;
  for (int k = 0; k < order.count; k++) reordered.at[k] = shape.at[order.items[k]];
  return reordered;
}

/// A copy of `op` on transposed operands, whose axis attributes the caller mends.
static Value *clone_transposed(Builder *b, Op *op, Ints order) {
  Values operands = transpose_all(b, op->operands, order);
  Op *copy = clone_op(b, op, &(Mapping){.ctx = b->ctx});
  set_operands(copy, operands);
  Value *v = result(copy, 0);
  v->type = tensor_type(b->ctx, element_of(v), reorder(shape_of(v), order));
  v->name = NULL;
  return v;
}

static Value *sink_through_map(Builder *b, Op *op, Ints *order) {
  if (!choose_order(op, order)) return NULL;
  Value *v = clone_transposed(b, op, *order);
  if (op->kind == OP_CONCAT)
    set_int(v->op, "axis", inverse_order(b->ctx, *order).items[get_int(op, "axis")]);
  return v;
}

/// The axes that are kept come first, in storage order, and those that are reduced last.
static Value *sink_through_reduce(Builder *b, Op *op, Ints *order) {
  Ints stored, reduced = get_ints(op, "axes"), trailing = {0};
  if (!has_order(operand(op, 0), &stored) || is_identity_order(stored)) return NULL;
  bool is_reduced[MAX_RANK] = {0};
  FOR_EACH (axis, reduced) is_reduced[axis] = true;
  for (int last = 0; last < 2; last++)
    FOR_EACH (axis, stored) {
      if (is_reduced[axis] != last) continue;
      if (last) PUSH(b->ctx->arena, trailing, order->count);
      PUSH(b->ctx->arena, *order, axis);
    }
  if (is_identity_order(*order)) return NULL;
  Value *v = clone_transposed(b, op, *order);
  set_ints(v->op, "axes", trailing);
  return v;
}

/// A large reduction over outer axes, as that of each channel over an image, first reduces each
/// row. Threads can divide those, and each stays in the cache while its channels are read.
static void reduce_rows_first(Builder *b, const Op *module, Op *op) {
  enum { LARGE = 1024 };
  Value *x = operand(op, 0);
  Ints stored, reduced = get_ints(op, "axes"), inner = {0};
  if (reduced.count < 2 || !has_order(x, &stored) || is_identity_order(stored)) return;
  const Dim *count = number(b, 1);
  int64_t outer = -1;
  FOR_EACH (axis, stored) {
    if (size_of(result(op, 0), (int)axis) == size_of(x, (int)axis)) continue;
    if (axis_at == stored.count - 1) return;
    count = dim_mul(count, size_of(x, (int)axis));
    if (outer < 0)
      outer = axis;
    else
      PUSH(b->ctx->arena, inner, axis);
  }
  if (!inner.count || typical_size(module, count) < LARGE) return;
  Value *rows = reduce(b, get_combiner(op), x, inner);
  Ints order = {0};
  Value *sunk = defined_by(rows, OP_REDUCE) ? sink_through_reduce(b, rows->op, &order) : NULL;
  set_operand(op, 0, sunk ? transpose(b, sunk, inverse_order(b->ctx, order)) : rows);
  set_ints(op, "axes", INTS(outer));
}

/// Finds a transposed tensor whose innermost axis the body reads in step with its own.
static bool find_generate_order(const Op *op, Ints *order) {
  int rank = rank_of(result(op, 0));
  bool reads_transposed = false;
  FOR_NESTED (read, op) {
    if (read->kind != OP_EXTRACT || read->dims.count != rank || rank < 2) continue;
    if (!has_order(operand(read, 0), order) || is_identity_order(*order)) continue;
    int innermost = (int)order->items[rank - 1];
    if (dim_as_symbol(read->dims.items[innermost]) == arg(body_of(op), innermost)) return true;
    reads_transposed = true;
  }
  if (reads_transposed) remark(op, "keeps its layout: it picks along its operand's innermost axis");
  return false;
}

static Value *sink_through_generate(Builder *b, Op *op, Ints *order) {
  if (!find_generate_order(op, order)) return NULL;
  Value *old = result(op, 0);
  Generate generate = begin_generate(b, element_of(old), reorder(shape_of(old), *order));
  Mapping mapping = {.ctx = b->ctx};
  for (int k = 0; k < order->count; k++)
    map_symbol(&mapping, arg(body_of(op), (int)order->items[k]), generate.index.at[k]);
  clone_body(b, body_of(op), &mapping);
  return end_generate(b, generate, mapped_value(&mapping, operand(body_of(op)->last, 0)));
}

static Value *sink_through(Builder *b, Op *op, Ints *order) {
  if (has_trait(op, ELEMENTWISE) || op->kind == OP_CONCAT) return sink_through_map(b, op, order);
  if (op->kind == OP_REDUCE) return sink_through_reduce(b, op, order);
  return op->kind == OP_GENERATE ? sink_through_generate(b, op, order) : NULL;
}

static void sink_transposes(PassRun *run) {
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    if (op->results.count != 1 || !is_tensor(result(op, 0)->type)) continue;
    Builder b = builder_before(op);
    if (op->kind == OP_REDUCE) reduce_rows_first(&b, run->module, op);
    Ints order = {0};
    Value *v = rebuild_movement(&b, op); // to compose it with a transpose that has just arrived
    if (!v && (v = sink_through(&b, op, &order))) {
      v->name = result(op, 0)->name;
      v = transpose(&b, v, inverse_order(b.ctx, order));
    }
    if (v) replace_op(op, v);
  }
}

const Pass sink_transposes_pass = {
    .name = "sink-transposes",
    .summary = "Compute in the order in which operands are stored, so that transposes cancel",
    .takes = AT(GRAPH),
    .run = sink_transposes,
};
