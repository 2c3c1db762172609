// GroupedMatMul. The choices are sorted by group, so that a matrix is read once for many rows, and
// not at all if no row chose it. They are then cut into batches, each of one group, for one loop.
#include "frontends/onnx/node.h"
#include "frontends/onnx/ops/selection.h"

typedef struct Batches {
  const Dim *count, *room; // the most rows in one
  Value *starts;           // of each in the sorted order, and then the end
  Value *slots;            // of each choice: its batch * room + its row there
} Batches;

/// With room for a group of average size, there are at most two batches for each group.
static Batches cut_batches(Builder *b, Value *choices, Value *order, const Dim *groups) {
  const Dim *total = size_of(order, 0);
  const Dim *most = dim_max_int(dim_ceildiv(total, dim_max_int(groups, 1)), 1);
  Procedure p = begin_procedure(
      b, TYPES(tensor_type(b->ctx, I64, SHAPE(dim_add_int(total, 1))), order->type));
  Value *none = scalar(b, I64, -1), *room = dim_value(b, most, I64);
  For each = begin_for(b, LOOP_SERIAL, number(b, 0), total, VALUES(none, none, none));
  Value *batch = each.carried.items[0], *start = each.carried.items[1],
        *at = dim_value(b, each.i, I64);
  Index choice = SHAPE(bind(b, extract(b, order, SHAPE(each.i))));
  Value *group = extract(b, choices, choice);
  Value *goes_on =
      both(b, equal(b, group, each.carried.items[2]), less(b, subtract(b, at, start), room));
  batch = choose(b, goes_on, batch, binary_int(b, OP_ADD, batch, 1));
  start = choose(b, goes_on, start, at);
  store(b, start, p.buffers.items[0], SHAPE(bind(b, batch)));
  store(b, add(b, multiply(b, batch, room), subtract(b, at, start)), p.buffers.items[1], choice);
  const Dim *count =
      dim_add_int(bind(b, end_for(b, each, VALUES(batch, start, group)).items[0]), 1);
  store(b, dim_value(b, total, I64), p.buffers.items[0], SHAPE(count));
  Values tensors = end_procedure(b, &p, DIMS(count), DIMS(dim_min(total, dim_mul_int(groups, 2))));
  return (Batches){p.counts.items[0], most, tensors.items[0], tensors.items[1]};
}

/// x is [rows, k], the weights are [groups, k, n], and the result is [rows, choices in a row, n].
static Value *grouped_product(Builder *b, Value *x, Value *weights, Value *choices) {
  Value *listed = flatten(b, choices);
  Value *order = sorted_positions(b, listed, size_of(listed, 0), false);
  Value *rows = divide(b, order, dim_value(b, size_of(choices, 1), I64));
  Batches all = cut_batches(b, listed, order, size_of(weights, 0));

  Value *go = constant_bool(b, true);
  While loop = begin_while(b, all.count, go, NO_VALUES, (Ints){0});
  const Dim *start = bind(b, extract(b, all.starts, SHAPE(loop.iteration)));
  const Dim *end = bind(b, extract(b, all.starts, SHAPE(dim_add_int(loop.iteration, 1))));
  const Dim *count = as_size(b, dim_min(dim_max_int(dim_sub(end, start), 0), all.room));
  const Dim *first = bind(b, extract(b, order, SHAPE(start)));
  Value *matrix = pick(b, weights, 0, bind(b, extract(b, listed, SHAPE(first))));
  Value *y = matmul(b, take(b, x, 0, slice(b, rows, 0, start, count)), matrix);
  y = view_filled(b, y, SHAPE(all.room, size_of(weights, 2)), identity_index(b->ctx, 2),
                  (Scalar){0});
  y = end_while(b, &loop, go, NO_VALUES, VALUES(y)).items[0];

  y = reshape(b, y, SHAPE(size_between(y, 0, 2), size_of(weights, 2)));
  return take(b, y, 0, reshape(b, all.slots, shape_of(choices)));
}

static Value *import_grouped_matmul(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 2), *weights = input_of_rank(node, 1, 3);
  if (int_attribute(node, "transB", 0)) weights = move_axis(b, weights, 2, 1);
  Shape shape = SHAPE(size_of(x, 0), size_of(input_of_rank(node, 2, 2), 1));
  Value *choices = with_shape(b, index_input(node, 2), shape, "group_indices");
  choices = checked_positions(b, choices, size_of(weights, 0));
  weights =
      with_shape(b, weights, with_size(shape_of(weights), 1, size_of(x, 1)), "the weight tensor");
  if (element_of(weights) != element_of(x))
    reject(node, "its input and its weights differ in type");
  if (has_failed(node)) return x;
  Value *y = grouped_product(b, x, weights, choices);
  if (!has_input(node, 3)) return y;
  Value *bias = with_shape(b, input(node, 3), without_axis(shape_of(weights), 1), "the bias");
  return add(b, y, take(b, bias, 0, choices));
}

const Operator grouped_operators[] = {
    OPERATOR("GroupedMatMul", 3, 4, import_grouped_matmul, .widens = true),
    {0},
};
