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
#include "passes/graph/layout.h"
#include "passes/passes.h"
#include "support/map.h"

bool has_order(Value *tensor, Ints *order) {
  return storage_order(tensor, order) && !defined_by(source_tensor(tensor), OP_DATA);
}

/// The order of the operand that was computed last, which is the one worth fusing with. `places`
/// maps a tensor to the place of the op that it comes from, in a list of the module's ops.
static bool choose_order(const Op *op, const Map *places, Ints *chosen) {
  uintptr_t latest = 0;
  bool has_plain_part = false, has_transposed = false;
  FOR_EACH (value, op->operands) {
    Ints order;
    if (!has_order(value, &order)) continue;
    has_plain_part = has_plain_part || (op->kind == OP_CONCAT && is_identity_order(order));
    has_transposed = has_transposed || !is_identity_order(order);
    uintptr_t place = (uintptr_t)map_get(places, source_tensor(value));
    if (place < latest) continue;
    latest = place;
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

static Value *sink_through_map(Builder *b, Op *op, const Map *places, Ints *order) {
  if (!choose_order(op, places, order)) return NULL;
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

Value *reduce_as_stored(Builder *b, Value *reduced) {
  Ints order = {0};
  Value *sunk = defined_by(reduced, OP_REDUCE) ? sink_through_reduce(b, reduced->op, &order) : NULL;
  return sunk ? transpose(b, sunk, inverse_order(b->ctx, order)) : reduced;
}

/// For a reshape that only joins neighbouring axes, the axis of the result that each goes to.
static bool find_joined_axes(Context *ctx, Shape from, Shape to, int joined[MAX_RANK]) {
  int axis = 0;
  for (int k = 0; k < to.rank; k++) {
    int first = axis;
    do {
      if (axis == from.rank) return false;
      joined[axis++] = k;
    } while (shape_product(ctx, shape_slice(from, first, axis)) != to.at[k]);
  }
  return axis == from.rank;
}

/// Axes that are joined may be neighbours in storage too, as when an image becomes a sequence.
static Value *sink_through_reshape(Builder *b, Op *op, Ints *order) {
  Value *x = operand(op, 0);
  Shape shape = shape_of(result(op, 0));
  Ints stored;
  int joined[MAX_RANK];
  if (!has_order(x, &stored) || !find_joined_axes(b->ctx, shape_of(x), shape, joined)) return NULL;
  FOR_EACH (axis, stored) {
    if (!axis || joined[axis - 1] != joined[axis])
      PUSH(b->ctx->arena, *order, joined[axis]);
    else if (!axis_at || stored.items[axis_at - 1] != axis - 1)
      return NULL;
  }
  if (is_identity_order(*order)) return NULL;
  return reshape(b, transpose(b, x, stored), reorder(shape, *order));
}

/// The axis that a sampler only passes through, as GridSample does its channels: -1 unless the body
/// computes where it reads along two other axes, and has no further use for that axis.
static int channel_axis(const Op *op, const Op *read) {
  const Region *body = body_of(op);
  int computed = 0, found = -1;
  FOR_EACH (position, read->dims) {
    Values symbols = {0};
    dim_collect_symbols(position, &symbols);
    bool is_computed = false;
    FOR_EACH (symbol, symbols)
      is_computed = is_computed || (symbol->region != body && is_defined_inside(symbol, op));
    computed += is_computed;
    if (dim_as_symbol(position) == arg(body, position_at)) found = position_at;
  }
  if (computed < 2 || found < 0) return -1;
  FOR_NESTED (other, op)
    if ((other->kind != OP_EXTRACT || operand(other, 0) != operand(read, 0)) &&
        shape_uses(shape_of_dims(other->dims), read->dims.items[found]))
      return -1;
  return found;
}

/// Gives a sampler its image with the channels last. They then fill the lanes and share the work on
/// the coordinates, which is worth a copy.
static bool move_channels_last(Builder *b, const Op *module, Op *op) {
  enum { FEWEST_CHANNELS = 8 };
  int rank = rank_of(result(op, 0));
  FOR_NESTED (read, op) {
    if (read->kind != OP_EXTRACT || read->dims.count != rank) continue;
    Value *image = operand(read, 0);
    int axis = channel_axis(op, read);
    Ints stored;
    if (axis < 0 || axis == rank - 1 || is_defined_inside(image, op) ||
        typical_size(module, size_of(image, axis)) < FEWEST_CHANNELS)
      continue;
    if (has_order(image, &stored) && stored.items[rank - 1] == axis) return true;
    Value *moved =
        move_axis(b, copy_tensor(b, move_axis(b, image, axis, rank - 1)), rank - 1, axis);
    FOR_NESTED (other, op)
      if (other->kind == OP_EXTRACT && operand(other, 0) == image) set_operand(other, 0, moved);
    return true;
  }
  return false;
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

/// A shuffle of channels or pixels is a transpose between two reshapes, which hide the order that
/// it is stored in. As one view, it shows it.
static Value *join_shuffle(Builder *b, Op *op) {
  enum { HEAVIEST_POSITION = 12 };
  Value *x = result(op, 0), *source = source_tensor(x);
  if (op->kind != OP_RESHAPE || rank_of(x) < 4 || rank_of(x) != rank_of(source)) return NULL;
  Index variables = variable_index(b->ctx, shape_of(x));
  Index position = trace_access(x, variables).position;
  for (int k = 0; k < position.rank; k++)
    if (position.at[k]->weight > HEAVIEST_POSITION) return NULL;
  Value *joined = view(b, source, shape_of(x), index_of_axes(position, variables));
  Ints order;
  return has_order(joined, &order) && !is_identity_order(order) ? joined : NULL;
}

static Value *sink_through(Builder *b, Op *op, const Map *places, Ints *order) {
  if (has_trait(op, ELEMENTWISE) || op->kind == OP_CONCAT)
    return sink_through_map(b, op, places, order);
  if (op->kind == OP_REDUCE) return sink_through_reduce(b, op, order);
  if (op->kind == OP_RESHAPE) return sink_through_reshape(b, op, order);
  return op->kind == OP_GENERATE ? sink_through_generate(b, op, order) : NULL;
}

static void sink_transposes(PassRun *run) {
  Ops ops = nested_ops(run->module);
  Map places = {0};
  FOR_EACH (op, ops) {
    FOR_EACH (value, op->results) map_put(run->ctx->arena, &places, value, &ops.items[op_at]);
    if (op->results.count != 1 || !is_tensor(result(op, 0)->type)) continue;
    Builder b = builder_before(op);
    bool samples = op->kind == OP_GENERATE && move_channels_last(&b, run->module, op);
    Ints order = {0};
    Value *v = join_shuffle(&b, op);
    if (!v && (v = sink_through(&b, op, &places, &order))) {
      if (samples) v = copy_tensor(&b, v); // or a transpose after it would set its loops' order
      v->name = result(op, 0)->name;
      v = transpose(&b, v, inverse_order(b.ctx, order));
    }
    if (!v) v = rebuild_movement(&b, op); // to compose it with a transpose that has just arrived
    if (!v) continue;
    if (!map_get(&places, source_tensor(v)))
      map_put(run->ctx->arena, &places, source_tensor(v), &ops.items[op_at]);
    replace_op(op, v);
  }
}

const Pass sink_transposes_pass = {
    .name = "sink-transposes",
    .summary = "Compute in the order in which operands are stored, so that transposes cancel",
    .takes = AT(GRAPH),
    .run = sink_transposes,
};
