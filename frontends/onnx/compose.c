// Small compositions of primitives that many operators need.
#include "frontends/onnx/compose.h"

// --- Arithmetic

static Value *spread(Builder *b, Value *x, Shape shape) {
  return is_tensor(x->type) ? broadcast_to(b, x, shape) : tensor_of_scalar(b, x, shape);
}

Value *apply(Builder *b, OpKind kind, Value *x, Value *y) {
  if (x->type == y->type || (!is_tensor(x->type) && !is_tensor(y->type)))
    return binary(b, kind, x, y);
  Shape shape = broadcast_shapes(b, shape_of(x), shape_of(y));
  x = spread(b, x, shape);
  return binary(b, kind, x, spread(b, y, shape));
}

Value *where(Builder *b, Value *condition, Value *chosen, Value *other) {
  if (!is_tensor(condition->type) && !is_tensor(chosen->type) && !is_tensor(other->type))
    return choose(b, condition, chosen, other);
  Shape shape = broadcast_shapes(b, shape_of(chosen), shape_of(other));
  shape = broadcast_shapes(b, shape, shape_of(condition));
  condition = spread(b, condition, shape);
  chosen = spread(b, chosen, shape);
  return choose(b, condition, chosen, spread(b, other, shape));
}

Value *like(Builder *b, const Value *x, double number) { return constant_real(b, x->type, number); }

Value *widen(Builder *b, Value *x) {
  return is_storage(element_of(x)) ? cast(b, x, element_info(element_of(x))->wide) : x;
}

Value *scaled(Builder *b, Value *x, double factor) {
  return factor == 1 ? x : binary_real(b, OP_MUL, x, factor);
}

Value *clamp(Builder *b, Value *x, double low, double high) {
  return binary_real(b, OP_MIN, binary_real(b, OP_MAX, x, low), high);
}

// --- Scalars

Value *scalar(Builder *b, Element element, double number) {
  return constant_real(b, scalar_type(b->ctx, element), number);
}

Value *scalar_of_dim(Builder *b, const Dim *dim, Element element) {
  return cast(b, dim_value(b, dim, I64), element);
}

Value *scalar_of(Builder *b, Value *tensor) {
  require_equal(b, size_between(tensor, 0, rank_of(tensor)), number(b, 1),
                "a tensor has {} elements where {} is expected");
  return extract(b, reshape(b, tensor, NO_SHAPE), NO_SHAPE);
}

// --- Sizes and positions

Shape repeated(const Dim *size, int rank) {
  Shape shape = NO_SHAPE;
  for (int k = 0; k < rank; k++) shape_push(&shape, size);
  return shape;
}

Shape with_size(Shape shape, int axis, const Dim *size) {
  shape.at[axis] = size;
  return shape;
}

Shape without_axis(Shape shape, int axis) {
  Shape rest = NO_SHAPE;
  for (int k = 0; k < shape.rank; k++)
    if (k != axis) shape_push(&rest, shape.at[k]);
  return rest;
}

Shape with_new_axis(Shape shape, int axis, const Dim *size) {
  Shape longer = NO_SHAPE;
  for (int k = 0; k <= shape.rank; k++) {
    if (k == axis) shape_push(&longer, size);
    if (k < shape.rank) shape_push(&longer, shape.at[k]);
  }
  return longer;
}

Shape without_flagged(Builder *b, Shape shape, Shape flags, int count) {
  Shape rest = repeated(number(b, 0), shape.rank - count);
  const Dim *place = number(b, 0); // where axis k lands if it stays
  for (int k = 0; k < shape.rank; k++) {
    // A flagged axis lands where the next one that stays does, and so is overwritten.
    for (int j = 0; j < rest.rank; j++)
      if (j <= k && k <= j + count)
        rest.at[j] =
            as_size(b, dim_select(dim_equals(place, number(b, j)), shape.at[k], rest.at[j]));
    place = dim_add_int(dim_sub(place, flags.at[k]), 1);
  }
  return rest;
}

const Dim *size_between(const Value *x, int begin, int end) {
  const Dim *product = dim_constant(x->type->ctx, 1);
  for (int k = begin; k < end && k < rank_of(x); k++) product = dim_mul(product, size_of(x, k));
  return product;
}

Ints axes_between(Builder *b, int begin, int end) {
  Ints axes = {0};
  for (int k = begin; k < end; k++) PUSH(b->ctx->arena, axes, k);
  return axes;
}

bool is_from_data(const Dim *dim) {
  Values symbols = {0};
  dim_collect_symbols(dim, &symbols);
  FOR_EACH (symbol, symbols)
    if (defined_by(symbol, OP_BIND) && !symbol->lower) return true;
  return false;
}

const Dim *as_size(Builder *b, const Dim *dim) {
  if (dim->count <= 1 || !is_from_data(dim) || b->ctx->failed) return dim_max_int(dim, 0);
  Op *bound = emit(b, OP_BIND, VALUES(dim_value(b, dim, I64)), NO_DIMS);
  return add_symbol_result(bound, number(b, 0), NULL);
}

const Dim *checked_size(Builder *b, const Dim *dim) {
  require(b, holds(b, DIMS(dim)), "a size would be negative: {}", DIMS(dim));
  return as_size(b, dim);
}

const Dim *checked_position(Builder *b, const Dim *index, const Dim *size) {
  Value *inside = holds(b, DIMS(dim_add(index, size), dim_sub(dim_add_int(size, -1), index)));
  require(b, inside, "index {} is out of range for an axis of size {}", DIMS(index, size));
  return dim_select(dim_step(index), index, dim_add(index, size));
}

Value *checked_positions(Builder *b, Value *indices, const Dim *size) {
  if (b->ctx->failed) return b->ctx->poison;
  Generate g = begin_generate(b, I64, shape_of(indices));
  const Dim *position = checked_position(b, bind(b, extract(b, indices, g.index)), size);
  return end_generate(b, g, dim_value(b, position, I64));
}

const Dim *exact_share(Builder *b, const Dim *total, const Dim *parts, const char *what) {
  const Dim *divisor = dim_max_int(parts, 1), *rest = dim_mod(total, divisor);
  require(b, holds(b, DIMS(dim_add_int(parts, -1), dim_mul_int(rest, -1))),
          arena_printf(b->ctx->arena, "{} %s cannot be divided into {} equal parts", what),
          DIMS(total, parts));
  return dim_floordiv(total, divisor);
}

Value *with_shape(Builder *b, Value *x, Shape shape, const char *what) {
  if (rank_of(x) != shape.rank)
    return refuse(b, "%s has %d dimensions, but must have %d", what, rank_of(x), shape.rank);
  for (int k = 0; k < shape.rank; k++)
    require_equal(
        b, size_of(x, k), shape.at[k],
        arena_printf(b->ctx->arena, "%s has size {} along axis %d, but must have {}", what, k));
  return view(b, x, shape, identity_index(b->ctx, shape.rank));
}

// --- Tensors

Value *filled(Builder *b, Element element, Shape shape, double number) {
  return constant_real(b, tensor_type(b->ctx, element, shape), number);
}

Value *list_of_ints(Builder *b, Ints ints) {
  return tensor_of_bytes(b, I64, SHAPE(number(b, ints.count)), ints.items);
}

Value *list_of_reals(Builder *b, Reals reals) {
  float *elements = NEW_ARRAY(b->ctx->arena, float, reals.count);
  FOR_EACH (real, reals) elements[real_at] = (float)real;
  return tensor_of_bytes(b, F32, SHAPE(number(b, reals.count)), elements);
}

Value *progression(Builder *b, Element element, const Dim *start, const Dim *step,
                   const Dim *count) {
  if (dim_is_constant(count) && count->constant <= SMALL_TENSOR) {
    Dims elements = {0};
    for (int64_t k = 0; k < count->constant; k++)
      PUSH(b->ctx->arena, elements, dim_add(start, dim_mul_int(step, k)));
    return tensor_of_dims(b, element, SHAPE(count), elements);
  }
  Generate g = begin_generate(b, element, SHAPE(count));
  return end_generate(b, g, dim_value(b, dim_add(start, dim_mul(step, g.index.at[0])), element));
}

Value *iota(Builder *b, const Dim *count) {
  return progression(b, I64, number(b, 0), number(b, 1), count);
}

Value *flatten(Builder *b, Value *x) {
  return reshape(b, x, SHAPE(size_between(x, 0, rank_of(x))));
}

Value *unsqueeze(Builder *b, Value *x, int axis) {
  return reshape(b, x, with_new_axis(shape_of(x), axis, number(b, 1)));
}

Value *align_at(Builder *b, Value *x, int axis, int rank) {
  Shape shape = shape_join(repeated(number(b, 1), axis), shape_of(x));
  return reshape(b, x, shape_join(shape, repeated(number(b, 1), rank - shape.rank)));
}

Value *pick(Builder *b, Value *x, int axis, const Dim *position) {
  Shape shape = without_axis(shape_of(x), axis);
  return view(b, x, shape, with_new_axis(identity_index(b->ctx, shape.rank), axis, position));
}

Value *flip(Builder *b, Value *x, int axis) {
  const Dim *mirrored = dim_sub(dim_add_int(size_of(x, axis), -1), dim_axis(b->ctx, axis));
  return view(b, x, shape_of(x), with_size(identity_index(b->ctx, rank_of(x)), axis, mirrored));
}

Value *take(Builder *b, Value *x, int axis, Value *positions) {
  if (b->ctx->failed) return b->ctx->poison;
  int end = axis + rank_of(positions);
  Shape shape = shape_join(shape_slice(shape_of(x), 0, axis), shape_of(positions));
  shape = shape_join(shape, shape_slice(shape_of(x), axis + 1, rank_of(x)));
  if (b->ctx->failed) return b->ctx->poison;
  Generate g = begin_generate(b, element_of(x), shape);
  Index source = shape_slice(g.index, 0, axis);
  shape_push(&source, bind(b, extract(b, positions, shape_slice(g.index, axis, end))));
  source = shape_join(source, shape_slice(g.index, end, shape.rank));
  return end_generate(b, g, extract(b, x, source));
}

Value *mean(Builder *b, Value *x, Ints axes) {
  const Dim *count = number(b, 1);
  FOR_EACH (axis, axes) count = dim_mul(count, size_of(x, (int)axis));
  return divide(b, reduce(b, OP_ADD, x, axes), scalar_of_dim(b, count, element_of(x)));
}

/// Both have at least two dimensions.
static Value *batched_product(Builder *b, Value *x, Value *y) {
  int x_batch = rank_of(x) - 2, y_batch = rank_of(y) - 2;
  if (y_batch == 0) {
    Value *rows = reshape(b, x, SHAPE(size_between(x, 0, x_batch + 1), size_of(x, -1)));
    return reshape(b, matmul(b, rows, y), with_size(shape_of(x), x_batch + 1, size_of(y, 1)));
  }
  Shape batch = broadcast_shapes(b, shape_slice(shape_of(x), 0, x_batch),
                                 shape_slice(shape_of(y), 0, y_batch));
  x = broadcast_to(b, x, shape_join(batch, SHAPE(size_of(x, -2), size_of(x, -1))));
  y = broadcast_to(b, y, shape_join(batch, SHAPE(size_of(y, -2), size_of(y, -1))));
  return matmul(b, x, y);
}

Value *matrix_product(Builder *b, Value *x, Value *y) {
  if (b->ctx->failed) return b->ctx->poison;
  if (rank_of(x) > 1 && rank_of(y) > 1) return batched_product(b, x, y);
  bool is_column = rank_of(y) == 1;
  Value *product = is_column ? matrix_product(b, x, unsqueeze(b, y, 1))
                             : matrix_product(b, unsqueeze(b, x, 0), y);
  return reshape(b, product,
                 without_axis(shape_of(product), rank_of(product) - (is_column ? 1 : 2)));
}
