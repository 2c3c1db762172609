// Gradient. The part of the graph that it names is imported again on its inputs, and the primitives
// that come of that are differentiated, from the last to the first.
#include <math.h>

#include "dialect/access.h"
#include "frontends/onnx/node.h"
#include "ir/clone.h"

typedef struct Tape {
  Node *node;
  Map varies;    // the floats that depend on a differentiated input
  Map gradients; // of those, so far. A storage type's is in its wide type
} Tape;

static bool varies(const Tape *t, const Value *x) { return map_get(&t->varies, x); }

static void accumulate(Tape *t, Value *x, Value *share) {
  Builder *b = t->node->b;
  Value *sum = map_get(&t->gradients, x);
  map_put(b->ctx->arena, &t->gradients, x, sum ? add(b, sum, share) : share);
}

// --- Arithmetic

static Value *plus_square(Builder *b, double number, double sign, Value *x) {
  return binary_real(b, OP_ADD, scaled(b, square(b, x), sign), number);
}

static Value *over_root(Builder *b, Value *x) { return reciprocal(b, unary(b, OP_SQRT, x)); }

/// Of the result by the k-th operand, or NULL.
static Value *derivative(Builder *b, const Op *op, int k) {
  Value *x = operand(op, k), *y = result(op, 0), *first = operand(op, 0);
  Value *last = operand(op, op->operands.count - 1);
  switch (op->kind) {
  case OP_ADD: return like(b, y, 1);
  case OP_SUB: return like(b, y, k ? -1 : 1);
  case OP_NEG: return like(b, y, -1);
  case OP_MUL: return operand(op, !k);
  case OP_FMA: return k < 2 ? operand(op, !k) : like(b, y, 1);
  case OP_DIV: return divide(b, k ? unary(b, OP_NEG, y) : like(b, y, 1), last);
  case OP_POW:
    return k ? multiply(b, y, unary(b, OP_LOG, first))
             : multiply(b, last, binary(b, OP_POW, x, binary_real(b, OP_SUB, last, 1)));
  case OP_ABS: return where(b, less(b, x, y), like(b, y, -1), like(b, y, 1));
  case OP_FLOOR:
  case OP_CEIL:
  case OP_ROUND: return like(b, y, 0);
  case OP_SQRT: return real_binary(b, OP_DIV, 0.5, y);
  case OP_EXP: return y;
  case OP_LOG: return reciprocal(b, x);
  case OP_TANH: return plus_square(b, 1, -1, y);
  case OP_ERF: return scaled(b, unary(b, OP_EXP, plus_square(b, 0, -1, x)), M_2_SQRTPI);
  case OP_SIN: return unary(b, OP_COS, x);
  case OP_COS: return unary(b, OP_NEG, unary(b, OP_SIN, x));
  case OP_TAN: return plus_square(b, 1, 1, y);
  case OP_ASIN: return over_root(b, plus_square(b, 1, -1, x));
  case OP_ACOS: return unary(b, OP_NEG, over_root(b, plus_square(b, 1, -1, x)));
  case OP_ATAN: return reciprocal(b, plus_square(b, 1, 1, x));
  case OP_SINH: return unary(b, OP_COSH, x);
  case OP_COSH: return unary(b, OP_SINH, x);
  case OP_ASINH: return over_root(b, plus_square(b, 1, 1, x));
  case OP_ACOSH: return over_root(b, plus_square(b, -1, 1, x));
  case OP_ATANH: return reciprocal(b, plus_square(b, 1, -1, x));
  default: return NULL;
  }
}

static Value *only_if(Builder *b, Value *condition, bool is_wanted, Value *g) {
  Value *zero = like(b, g, 0);
  return where(b, condition, is_wanted ? g : zero, is_wanted ? zero : g);
}

/// Equal extremes get equal shares.
static Value *through_reduction(Builder *b, const Op *op, Value *g) {
  Value *x = operand(op, 0);
  OpKind combiner = get_combiner(op);
  if (combiner == OP_ADD) return broadcast_to(b, g, shape_of(x));
  if (combiner != OP_MIN && combiner != OP_MAX) return NULL;
  Value *is_extreme = equal(b, x, result(op, 0));
  Value *count = reduce(b, OP_ADD, cast(b, is_extreme, element_of(g)), get_ints(op, "axes"));
  return only_if(b, is_extreme, true, divide(b, g, count));
}

static Value *through_softmax(Builder *b, const Op *op, Value *g) {
  Value *y = result(op, 0);
  Value *mean = reduce(b, OP_ADD, multiply(b, g, y), INTS(get_int(op, "axis")));
  return multiply(b, y, subtract(b, g, mean));
}

static Value *through_matmul(Builder *b, const Op *op, int k, Value *g) {
  Value *other = move_axis(b, operand(op, !k), rank_of(g) - 1, rank_of(g) - 2);
  return k ? matmul(b, other, g) : matmul(b, g, other);
}

// --- Movement

static Value *through_concat(Builder *b, const Op *op, int k, Value *g) {
  int axis = (int)get_int(op, "axis");
  const Dim *start = number(b, 0);
  for (int j = 0; j < k; j++) start = dim_add(start, size_of(operand(op, j), axis));
  return slice(b, g, axis, start, size_of(operand(op, k), axis));
}

/// Where the element at `index` comes from. Only a view with a fill may lead outside its operand.
static Index origin(Builder *b, const Op *op, const Op *read, Index index) {
  if (op->kind == OP_VIEW) return source_index(op, index);
  Mapping mapping = {.ctx = b->ctx};
  for (int k = 0; k < index.rank; k++) map_symbol(&mapping, arg(body_of(op), k), index.at[k]);
  clone_body(b, body_of(op), &mapping);
  return shape_of_dims(mapped_value(&mapping, result(read, 0))->op->dims);
}

/// Adds each element of g to the place in the operand of `read` that the op took it from.
static Value *scatter(Builder *b, const Op *op, const Op *read, Value *g) {
  Shape shape = shape_of(operand(read, 0));
  Procedure procedure = begin_procedure(b, TYPES(tensor_type(b->ctx, element_of(g), shape)));
  Value *sums = procedure.buffers.items[0];
  Nest all = begin_nest(b, LOOP_INDEPENDENT, shape, NO_VALUES);
  store(b, scalar(b, element_of(g), 0), sums, all.index);
  end_nest(b, &all, NO_VALUES);

  Nest each = begin_nest(b, LOOP_SERIAL, shape_of(g), NO_VALUES);
  Index at = origin(b, op, read, each.index);
  Dims margins = {0};
  for (int k = 0; k < at.rank; k++) {
    PUSH(b->ctx->arena, margins, at.at[k]);
    PUSH(b->ctx->arena, margins, dim_sub(dim_add_int(shape.at[k], -1), at.at[k]));
  }
  Op *branch = begin_if(b, holds(b, margins));
  Value *sum = load(b, sums, at);
  store(b, binary(b, OP_ADD, sum, extract(b, g, each.index)), sums, at);
  begin_else(b, branch, NO_VALUES);
  end_if(b, branch, NO_VALUES);
  end_nest(b, &each, NO_VALUES);
  return end_procedure(b, &procedure, NO_DIMS, NO_DIMS).items[0];
}

/// The same sums as a matmul of each group's windows.
static Value *unfolded_conv(Builder *b, const Op *op) {
  Value *x = operand(op, 0), *w = operand(op, 1), *y = result(op, 0);
  int space = op->dims.count;
  const Dim *groups = number(b, get_int(op, "groups")), *channels = size_of(w, space);
  Shape pixels = shape_slice(shape_of(y), 0, space + 1);
  Shape taps = shape_slice(shape_of(w), 0, space + 1);
  Shape shape = shape_join(shape_join(SHAPE(groups), pixels), taps);
  Index axes = identity_index(b->ctx, shape.rank), source = SHAPE(axes.at[1]);
  for (int k = 0; k < space; k++)
    shape_push(&source, tap_position(op, k, axes.at[2 + k], axes.at[2 + space + k]));
  shape_push(&source, dim_add(dim_mul(axes.at[0], channels), axes.at[shape.rank - 1]));
  const Dim *rows = shape_product(b->ctx, pixels), *depth = shape_product(b->ctx, taps);
  Value *windows = view_filled(b, x, shape, source, get_scalar(op, "fill", element_of(x)));
  windows = reshape(b, windows, SHAPE(groups, rows, depth));
  w = reshape(b, w, SHAPE(depth, groups, dim_floordiv(size_of(y, -1), groups)));
  return reshape(b, move_axis(b, matmul(b, windows, move_axis(b, w, 1, 0)), 0, 1), shape_of(y));
}

// --- The sweep

/// What the k-th operand gets of g, the gradient of the result, or NULL.
static Value *share_of(Builder *b, const Op *op, int k, Value *g) {
  Value *x = operand(op, k);
  switch (op->kind) {
  case OP_COPY: return g;
  case OP_CAST: return cast(b, g, is_storage(element_of(x)) ? F32 : element_of(x));
  case OP_SELECT: return only_if(b, operand(op, 0), k == 1, g);
  case OP_MIN:
  case OP_MAX: return only_if(b, equal(b, operand(op, 1), result(op, 0)), k, g);
  case OP_RESHAPE: return reshape(b, g, shape_of(x));
  case OP_VIEW: return scatter(b, op, op, g);
  case OP_CONCAT: return through_concat(b, op, k, g);
  case OP_REDUCE: return through_reduction(b, op, g);
  case OP_SOFTMAX: return through_softmax(b, op, g);
  case OP_MATMUL: return through_matmul(b, op, k, g);
  default: x = has_trait(op, ELEMENTWISE) ? derivative(b, op, k) : NULL;
  }
  return x ? multiply(b, g, x) : NULL;
}

static bool reads_what_varies(const Tape *t, const Op *op) {
  Values inputs = inputs_of(op);
  FOR_EACH (x, inputs)
    if (varies(t, x)) return true;
  return false;
}

static void sweep(Tape *t, const Op *mark, Value *y, Value *g);

/// Returns whether there is a rule for the op.
static bool pass_back(Tape *t, const Op *op, Value *g) {
  Builder *b = t->node->b;
  if (op->kind == OP_CONV) {
    const Op *mark = b->region->last;
    sweep(t, mark, unfolded_conv(b, op), g);
    return true;
  }
  if (op->kind == OP_GENERATE) {
    const Op *read = defined_by(operand(body_of(op)->last, 0), OP_EXTRACT);
    if (read && varies(t, operand(read, 0)))
      accumulate(t, operand(read, 0), scatter(b, op, read, g));
    return read;
  }
  FOR_EACH (x, op->operands) {
    if (!varies(t, x)) continue;
    Value *share = share_of(b, op, x_at, g);
    if (!share) return false;
    accumulate(t, x, share);
  }
  return !op->info->regions;
}

/// Passes g, a gradient of y, back through the ops after `mark`.
static void sweep(Tape *t, const Op *mark, Value *y, Value *g) {
  Builder *b = t->node->b;
  Values varying = {0};
  for (const Op *op = mark->next; op; op = op->next)
    FOR_EACH (value, op->results) {
      if (!is_float(element_of(value)) || !reads_what_varies(t, op)) continue;
      map_put(b->ctx->arena, &t->varies, value, value);
      PUSH(b->ctx->arena, varying, value);
    }
  if (varies(t, y)) accumulate(t, y, g);
  while (varying.count && !has_failed(t->node)) {
    const Value *value = varying.items[--varying.count];
    Value *sum = map_get(&t->gradients, value);
    if (sum && !pass_back(t, value->op, sum))
      unsupported(t->node,
                  "Cairn cannot differentiate %s\n  export the backward pass as a graph of its own",
                  location_text(b->ctx, value->op->location));
  }
}

/// A y of several elements stands for their sum.
static Value *import_gradient(Node *node) {
  Builder *b = node->b;
  Texts names = texts_attribute(node, "xs"), others = texts_attribute(node, "zs");
  int count = names.count;
  FOR_EACH (name, others) PUSH(b->ctx->arena, names, name);
  if (names.count != node->inputs.count || count < node->outputs.count)
    return reject(node, "it needs an input for each of xs and zs, and one of xs for each output");

  Tape t = {.node = node};
  Data arguments = {0};
  for (int k = 0; k < names.count && !has_failed(node); k++) {
    // A copy is never folded, and is told from another use of the same input.
    Value *x = k < count ? copy_tensor(b, input(node, k)) : NULL;
    if (x && is_float(element_of(x))) map_put(b->ctx->arena, &t.varies, x, x);
    PUSH(b->ctx->arena, arguments, x ? (Datum){.tensor = x} : datum_input(node, k));
  }
  const Op *mark = b->region->last;
  Value *y = import_again(node, names, arguments, text_attribute(node, "y", ""));
  if (has_failed(node) || !count) return NULL;
  sweep(&t, mark, y, like(b, widen(b, y), 1));
  for (int k = 0; k < count && !has_failed(node); k++) {
    Value *x = arguments.items[k].tensor, *g = map_get(&t.gradients, x);
    set_output(node, k, g ? cast(b, g, element_of(x)) : like(b, x, 0));
  }
  return NULL;
}

const Operator gradient_operators[] = {
    OPERATOR("Gradient", 1, ANY, import_gradient, .domain = TRAINING),
    {0},
};
