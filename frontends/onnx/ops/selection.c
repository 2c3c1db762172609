// Operators that sort, or keep the elements that the data chooses.
#include "frontends/onnx/ops/selection.h"

#include "frontends/onnx/node.h"
#include "frontends/onnx/ops/sort.h"

// --- Sorting

Value *sorted_positions(Builder *b, Value *x, const Dim *count, bool descending) {
  return sort_keys(b, unsqueeze(b, x, rank_of(x)), count, descending);
}

static Value *import_top_k(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  int axis = axis_attribute(node, -1, rank_of(x)), last = rank_of(x) - 1;
  const Dim *size = size_of(x, axis);
  const Dim *k =
      node->opset < 10 ? number(b, required_int_attribute(node, "k")) : dim_input(node, 1);
  require(b, holds_within(b, k, dim_add_int(size, 1)), "k is {}, but the axis has {} elements",
          DIMS(k, size));
  if (is_from_data(k)) k = dim_min(k, size); // a bound for the memory plan
  x = move_axis(b, x, axis, last);
  Value *positions = sorted_positions(b, x, dim_max_int(k, 0), int_attribute(node, "largest", 1));
  if (has_failed(node)) return x;
  set_output(node, 1, move_axis(b, positions, last, axis));
  Generate g = begin_generate(b, element_of(x), shape_of(positions));
  Index source = with_size(g.index, last, bind(b, extract(b, positions, g.index)));
  return move_axis(b, end_generate(b, g, extract(b, x, source)), last, axis);
}

// --- Compaction

/// NULL unless the flags are a small constant, as a mask over a shape is.
static Value *known_positions(Builder *b, const Value *flags) {
  Dims elements = {0};
  Ints positions = {0};
  if (!known_dims(flags, &elements)) return NULL;
  FOR_EACH (flag, elements) {
    if (!dim_is_constant(flag)) return NULL;
    if (flag->constant) PUSH(b->ctx->arena, positions, flag_at);
  }
  return list_of_ints(b, positions);
}

/// Writes every position, and moves on only past the true ones, so it has no branch to mispredict.
Value *true_positions(Builder *b, Value *flags) {
  Value *known = known_positions(b, flags);
  if (known) return known;
  const Dim *size = size_of(flags, 0), *zero = number(b, 0);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, I64, SHAPE(size))));
  For each = begin_for(b, LOOP_SERIAL, zero, size, VALUES(scalar(b, I64, 0)));
  Value *count = each.carried.items[0];
  store(b, dim_value(b, each.i, I64), p.buffers.items[0], SHAPE(bind(b, count)));
  count = add(b, count, cast(b, extract(b, flags, SHAPE(each.i)), I64));
  const Dim *total = bind(b, end_for(b, each, VALUES(count)).items[0]);
  Value *positions = end_procedure(b, &p, DIMS(total), DIMS(size)).items[0];
  return slice(b, positions, 0, zero, p.counts.items[0]);
}

static Value *import_non_zero(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *offsets = true_positions(b, flatten(b, cast(b, x, BOOL)));
  if (!rank_of(x)) return filled(b, I64, SHAPE(number(b, 0), size_of(offsets, 0)), 0);
  Values rows = {0};
  for (int k = 0; k < rank_of(x); k++) {
    Value *row = divide(b, offsets, dim_value(b, size_between(x, k + 1, rank_of(x)), I64));
    if (k) row = apply(b, OP_REM, row, dim_value(b, size_of(x, k), I64));
    PUSH(b->ctx->arena, rows, unsqueeze(b, row, 0));
  }
  return concat(b, rows, 0);
}

/// Without an axis, these operators work on the flattened input.
static Value *input_with_axis(Node *node, int *axis) {
  Value *x = has_attribute(node, "axis") ? input(node, 0) : flatten(node->b, input(node, 0));
  *axis = axis_attribute(node, 0, rank_of(x));
  return x;
}

static Value *import_compress(Node *node) {
  Builder *b = node->b;
  int axis;
  Value *x = input_with_axis(node, &axis), *flags = cast(b, input_of_rank(node, 1, 1), BOOL);
  flags = slice(b, flags, 0, number(b, 0), dim_min(size_of(flags, 0), size_of(x, axis)));
  return take(b, x, axis, true_positions(b, flags));
}

// --- Unique

/// Where each run of equal keys starts, in the sorted order.
static Value *run_starts(Builder *b, Value *sorted) {
  Index earlier = SHAPE(dim_max_int(dim_add_int(dim_axis(b->ctx, 0), -1), 0), dim_axis(b->ctx, 1));
  Value *differs = is_below(b, view(b, sorted, shape_of(sorted), earlier), sorted);
  Value *is_first = binary_int(b, OP_EQ, iota(b, size_of(sorted, 0)), 0);
  return true_positions(b, either(b, is_first, flatten(b, reduce(b, OP_OR, differs, INTS(1)))));
}

/// For each key, the run that it is in.
static Value *run_of_each(Builder *b, Value *order, Value *starts, Value *ends) {
  Procedure p = begin_procedure(b, TYPES(order->type));
  For run = begin_count(b, LOOP_SERIAL, size_of(starts, 0));
  const Dim *start = bind(b, extract(b, starts, SHAPE(run.i)));
  const Dim *end = bind(b, extract(b, ends, SHAPE(run.i)));
  For member = begin_for(b, LOOP_SERIAL, start, end, NO_VALUES);
  const Dim *key = bind(b, extract(b, order, SHAPE(member.i)));
  store(b, dim_value(b, run.i, I64), p.buffers.items[0], SHAPE(key));
  end_for(b, member, NO_VALUES);
  end_for(b, run, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

/// ONNX Runtime's own form never sorts, and lacks the output of first positions.
static Value *import_unique(Node *node) {
  Builder *b = node->b;
  bool is_standard = !node->variant;
  int axis;
  Value *x = input_with_axis(node, &axis);
  if (has_failed(node)) return x;
  const Dim *count = size_of(x, axis);
  Value *keys = move_axis(b, widen(b, x), axis, 0);
  keys = reshape(b, keys, SHAPE(count, size_between(keys, 1, rank_of(keys))));
  Value *order = sort_keys(b, keys, count, false);
  Value *starts = run_starts(b, take(b, keys, 0, order));
  const Dim *runs = size_of(starts, 0);
  Value *limits =
      concat(b, VALUES(starts, tensor_of_dims(b, I64, SHAPE(number(b, 1)), DIMS(count))), 0);
  Value *ends = slice(b, limits, 0, number(b, 1), runs);
  if (!int_attribute(node, "sorted", is_standard)) {
    Value *by_appearance = sorted_positions(b, take(b, order, 0, starts), runs, false);
    starts = take(b, starts, 0, by_appearance);
    ends = take(b, ends, 0, by_appearance);
  }
  Value *firsts = take(b, order, 0, starts);
  if (is_standard) set_output(node, 1, firsts);
  set_output(node, 1 + is_standard, run_of_each(b, order, starts, ends));
  set_output(node, 2 + is_standard, subtract(b, ends, starts));
  return take(b, x, axis, firsts);
}

const Operator selection_operators[] = {
    OPERATOR("Compress", 2, 2, import_compress),
    OPERATOR("NonZero", 1, 1, import_non_zero),
    OPERATOR("TopK", 1, 2, import_top_k),
    OPERATOR("Unique", 1, 1, import_unique),
    OPERATOR("Unique", 1, 1, import_unique, .variant = true, .domain = MICROSOFT),
    {0},
};
