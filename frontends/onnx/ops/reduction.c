// Operators that combine the elements along axes: reductions, ArgMax and running totals.
#include <math.h>

#include "frontends/onnx/node.h"
#include "frontends/onnx/ops/activation.h"

typedef enum Reduction {
  SUM,
  PRODUCT,
  LEAST,
  GREATEST,
  MEAN,
  L1,
  L2,
  SUM_OF_SQUARES,
  LOG_SUM,
  LOG_SUM_EXP,
} Reduction;

/// Takes the largest element out first, unless it is infinite, so that nothing overflows.
static Value *log_sum_exp(Builder *b, Value *x, Ints axes) {
  Value *peak = reduce(b, OP_MAX, x, axes);
  Value *is_finite = binary_real(b, OP_LT, unary(b, OP_ABS, peak), INFINITY);
  peak = choose(b, is_finite, peak, like(b, peak, 0));
  Value *sum = reduce(b, OP_ADD, unary(b, OP_EXP, subtract(b, x, peak)), axes);
  return add(b, unary(b, OP_LOG, sum), peak);
}

static Value *reduced(Builder *b, Reduction kind, Value *x, Ints axes) {
  Element element = element_of(x);
  if (is_integer(element) && (kind == L2 || kind == LOG_SUM || kind == LOG_SUM_EXP))
    return cast(b, reduced(b, kind, cast(b, x, F64), axes), element);
  switch (kind) {
  case PRODUCT: return reduce(b, OP_MUL, x, axes);
  case LEAST: return reduce(b, OP_MIN, x, axes);
  case GREATEST: return reduce(b, OP_MAX, x, axes);
  case MEAN: return mean(b, x, axes);
  case L1: return reduce(b, OP_ADD, unary(b, OP_ABS, x), axes);
  case L2: return unary(b, OP_SQRT, reduced(b, SUM_OF_SQUARES, x, axes));
  case SUM_OF_SQUARES: return reduce(b, OP_ADD, square(b, x), axes);
  case LOG_SUM: return unary(b, OP_LOG, reduce(b, OP_ADD, x, axes));
  case LOG_SUM_EXP: return log_sum_exp(b, x, axes);
  default: return reduce(b, OP_ADD, x, axes);
  }
}

/// An axis whose flag is known only at run time becomes two, one that stays and one that is
/// reduced. One of them has its size, and the other has size 1.
static Value *import_reduce(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  const Dim *one = number(b, 1);
  Dims listed = list_argument(node, 1, "axes");
  bool takes_all = !listed.count && !int_attribute(node, "noop_with_empty_axes", 0);
  Shape flags = takes_all ? repeated(one, rank_of(x)) : axis_flags(node, listed, rank_of(x));

  Shape kept = shape_of(x), apart = NO_SHAPE;
  Ints axes = {0};
  for (int k = 0; k < kept.rank; k++) {
    kept.at[k] = as_size(b, dim_select(flags.at[k], one, size_of(x, k)));
    if (!dim_is(flags.at[k], 1)) shape_push(&apart, kept.at[k]);
    if (dim_is(flags.at[k], 0)) continue;
    PUSH(b->ctx->arena, axes, apart.rank);
    shape_push(&apart, as_size(b, dim_select(flags.at[k], size_of(x, k), one)));
  }
  if (has_failed(node)) return x;
  Value *y = reduced(b, node->variant, reshape(b, x, apart), axes);
  if (int_attribute(node, "keepdims", 1)) return reshape(b, y, kept);
  return reshape(b, y, without_flagged(b, kept, flags, takes_all ? kept.rank : listed.count));
}

/// Two reductions, which both run in vectors: the extreme, and then where it is. A NaN is extreme.
static Value *import_arg_extreme(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  int axis = axis_attribute(node, 0, rank_of(x));
  const Dim *size = size_of(x, axis);
  require(b, holds_le(b, number(b, 1), size), "axis {} has no elements", DIMS(number(b, axis)));
  Value *is_extreme = equal(b, x, reduce(b, node->variant, x, INTS(axis)));
  if (is_float(element_of(x))) is_extreme = either(b, is_extreme, is_nan(b, x));

  OpKind nearest = int_attribute(node, "select_last_index", 0) ? OP_MAX : OP_MIN;
  Value *nowhere = constant(b, scalar_type(b->ctx, I64), identity_of(nearest, I64));
  Value *positions = where(b, is_extreme, align_at(b, iota(b, size), axis, rank_of(x)), nowhere);
  Value *y = reduce(b, nearest, positions, INTS(axis));
  return int_attribute(node, "keepdims", 1) ? y : reshape(b, y, without_axis(shape_of(y), axis));
}

/// x as [the axes before, the axis, the axes after], for an axis that may come from data.
static Value *around_axis(Node *node, Value *x, const Dim *axis) {
  Builder *b = node->b;
  Shape flags = axis_flags(node, DIMS(axis), rank_of(x)), shape = repeated(number(b, 1), 3);
  const Dim *passed = number(b, 0);
  for (int k = 0; k < flags.rank; k++) {
    Shape is_in = SHAPE(dim_sub(number(b, 1), dim_add(passed, flags.at[k])), flags.at[k], passed);
    for (int j = 0; j < shape.rank; j++) {
      const Dim *factor = as_size(b, dim_select(is_in.at[j], size_of(x, k), number(b, 1)));
      shape.at[j] = dim_mul(shape.at[j], factor);
    }
    passed = dim_add(passed, flags.at[k]);
  }
  return reshape(b, x, shape);
}

/// log(exp(x) + exp(y)). Two equal infinities have no difference, but a sum.
static Value *log_add_exp(Builder *b, Value *x, Value *y) {
  Value *gap = choose(b, equal(b, x, y), like(b, x, 0), unary(b, OP_ABS, subtract(b, x, y)));
  return add(b, maximum(b, x, y), log_one_plus(b, unary(b, OP_EXP, unary(b, OP_NEG, gap))));
}

/// The variant combines two elements, and OP_MAX stands for its smooth form, `log_add_exp`. That
/// runs in f64, as each step rounds the logarithm of the whole sum.
static Value *import_cumulative(Node *node) {
  Builder *b = node->b;
  bool is_log = node->variant == OP_MAX;
  const Dim *axis = is_log ? number(b, int_attribute(node, "axis", 0)) : dim_input(node, 1);
  Value *x = around_axis(node, input(node, 0), axis);
  if (has_failed(node)) return x;
  Element element = is_log ? F64 : element_of(x);
  Procedure p = begin_procedure(b, TYPES(x->type));
  Nest line = begin_nest(b, LOOP_INDEPENDENT, SHAPE(size_of(x, 0), size_of(x, 2)), NO_VALUES);
  Value *start = constant(b, scalar_type(b->ctx, element), identity_of(node->variant, element));
  For step = begin_for(b, LOOP_SERIAL, number(b, 0), size_of(x, 1), VALUES(start));
  const Dim *mirrored = dim_sub(dim_add_int(size_of(x, 1), -1), step.i);
  Index at = with_new_axis(line.index, 1, int_attribute(node, "reverse", 0) ? mirrored : step.i);
  Value *before = step.carried.items[0];
  Value *next = cast(b, extract(b, x, at), element);
  Value *after = is_log ? log_add_exp(b, before, next) : binary(b, node->variant, before, next);
  Value *total = int_attribute(node, "exclusive", 0) ? before : after;
  store(b, cast(b, total, element_of(x)), p.buffers.items[0], at);
  end_for(b, step, VALUES(after));
  end_nest(b, &line, NO_VALUES);
  return reshape(b, end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0], shape_of(input(node, 0)));
}

#define REDUCTION(name, kind) OPERATOR(name, 1, 2, import_reduce, .widens = true, .variant = (kind))

const Operator reduction_operators[] = {
    OPERATOR("ArgMax", 1, 1, import_arg_extreme, .widens = true, .variant = OP_MAX),
    OPERATOR("ArgMin", 1, 1, import_arg_extreme, .widens = true, .variant = OP_MIN),
    OPERATOR("CumProd", 2, 2, import_cumulative, .widens = true, .variant = OP_MUL),
    OPERATOR("CumSum", 2, 2, import_cumulative, .widens = true, .variant = OP_ADD),
    OPERATOR("LogCumSumExp", 1, 1, import_cumulative, .widens = true, .variant = OP_MAX),
    REDUCTION("ReduceL1", L1),
    REDUCTION("ReduceL2", L2),
    REDUCTION("ReduceLogSum", LOG_SUM),
    REDUCTION("ReduceLogSumExp", LOG_SUM_EXP),
    REDUCTION("ReduceMax", GREATEST),
    REDUCTION("ReduceMean", MEAN),
    REDUCTION("ReduceMin", LEAST),
    REDUCTION("ReduceProd", PRODUCT),
    REDUCTION("ReduceSum", SUM),
    REDUCTION("ReduceSumSquare", SUM_OF_SQUARES),
    {0},
};
