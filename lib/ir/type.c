#include "ir/type.h"

static const Type *intern(Context *ctx, TypeKind kind, Element element, int lanes, Shape shape,
                          Shape strides) {
  uintptr_t key[3 + 2 * MAX_RANK] = {kind, element, (uintptr_t)lanes};
  size_t size = 3;
  for (int k = 0; k < shape.rank; k++) key[size++] = (uintptr_t)shape.at[k];
  for (int k = 0; k < strides.rank; k++) key[size++] = (uintptr_t)strides.at[k];
  size *= sizeof key[0];
  Type *type = map_get_bytes(&ctx->types, key, size);
  if (type) return type;

  type = NEW(ctx->arena, Type);
  *type = (Type){ctx, kind, element, lanes, shape, strides};
  const Dim *one = dim_constant(ctx, 1);
  for (int k = shape.rank; k < MAX_RANK; k++) type->shape.at[k] = one;
  for (int k = strides.rank; k < MAX_RANK; k++) type->strides.at[k] = one;
  map_put_bytes(ctx->arena, &ctx->types, key, size, type);
  return type;
}

const Type *scalar_type(Context *ctx, Element element) { return vector_type(ctx, element, 1); }

const Type *vector_type(Context *ctx, Element element, int lanes) {
  return intern(ctx, lanes == 1 ? TYPE_SCALAR : TYPE_VECTOR, element, lanes, NO_SHAPE, NO_SHAPE);
}

const Type *tensor_type(Context *ctx, Element element, Shape shape) {
  return intern(ctx, TYPE_TENSOR, element, 1, shape, NO_SHAPE);
}

const Type *buffer_type(Context *ctx, Element element, Shape shape) {
  return strided_buffer_type(ctx, element, shape, dense_strides(ctx, shape));
}

const Type *strided_buffer_type(Context *ctx, Element element, Shape shape, Shape strides) {
  return intern(ctx, TYPE_BUFFER, element, 1, shape, strides);
}

const Type *slot_type(Context *ctx) {
  return intern(ctx, TYPE_SLOT, NO_ELEMENT, 1, NO_SHAPE, NO_SHAPE);
}

const Type *type_with_element(const Type *type, Element element) {
  return intern(type->ctx, type->kind, element, type->lanes, type->shape, type->strides);
}

const Type *type_replace(const Type *type, DimReplacer *replacer, void *data) {
  if (!type->shape.rank) return type;
  return intern(type->ctx, type->kind, type->element, type->lanes,
                shape_replace(type->shape, replacer, data),
                shape_replace(type->strides, replacer, data));
}

bool is_dense(const Type *buffer) {
  Shape dense = dense_strides(buffer->ctx, buffer->shape);
  for (int k = 0; k < dense.rank; k++)
    if (dense.at[k] != buffer->strides.at[k] && !dim_is(buffer->shape.at[k], 1)) return false;
  return true;
}

static bool shapes_agree(Shape a, Shape b) {
  for (int k = 0; k < a.rank && a.rank == b.rank; k++)
    if (dim_proves_different(a.at[k], b.at[k])) return false;
  return a.rank == b.rank;
}

bool types_agree(const Type *a, const Type *b) {
  return a == b || (a->kind == b->kind && a->element == b->element && a->lanes == b->lanes &&
                    shapes_agree(a->shape, b->shape) && shapes_agree(a->strides, b->strides));
}

void shape_push(Shape *shape, const Dim *size) {
  if (shape->rank < MAX_RANK)
    shape->at[shape->rank++] = size;
  else
    fail(size->ctx, NULL, "a tensor needs more than %d dimensions, which is the limit", MAX_RANK);
}

Shape shape_of_ints(Context *ctx, Ints sizes) {
  Shape shape = {0};
  FOR_EACH (size, sizes) shape_push(&shape, dim_constant(ctx, size));
  return shape;
}

Shape shape_of_dims(Dims dims) {
  Shape shape = {0};
  FOR_EACH (size, dims) shape_push(&shape, size);
  return shape;
}

Dims dims_of_shape(Context *ctx, Shape shape) {
  Dims dims = {NEW_ARRAY(ctx->arena, const Dim *, shape.rank), shape.rank, shape.rank};
  for (int k = 0; k < shape.rank; k++) dims.items[k] = shape.at[k];
  return dims;
}

Shape shape_slice(Shape shape, int begin, int end) {
  Shape part = {0};
  for (int k = begin < 0 ? 0 : begin; k < end && k < shape.rank; k++)
    shape_push(&part, shape.at[k]);
  return part;
}

Shape shape_join(Shape front, Shape back) {
  for (int k = 0; k < back.rank; k++) shape_push(&front, back.at[k]);
  return front;
}

Shape shape_replace(Shape shape, DimReplacer *replacer, void *data) {
  for (int k = 0; k < shape.rank; k++) shape.at[k] = dim_replace(shape.at[k], replacer, data);
  return shape;
}

bool shapes_equal(Shape a, Shape b) {
  for (int k = 0; k < a.rank && a.rank == b.rank; k++)
    if (a.at[k] != b.at[k]) return false;
  return a.rank == b.rank;
}

bool shape_uses(Shape shape, const Dim *leaf) {
  for (int k = 0; k < shape.rank; k++)
    if (dim_uses(shape.at[k], leaf)) return true;
  return false;
}

const Dim *shape_product(Context *ctx, Shape shape) {
  const Dim *product = dim_constant(ctx, 1);
  for (int k = 0; k < shape.rank; k++) product = dim_mul(product, shape.at[k]);
  return product;
}

int64_t shape_static_count(Shape shape) {
  int64_t count = 1;
  for (int k = 0; k < shape.rank; k++) {
    const Dim *size = shape.at[k];
    if (!dim_is_constant(size) || size->constant < 0) return -1;
    if (__builtin_mul_overflow(count, size->constant, &count)) return -1;
  }
  return count;
}

Shape dense_strides(Context *ctx, Shape shape) {
  Shape strides = {.rank = shape.rank};
  const Dim *stride = dim_constant(ctx, 1);
  for (int k = shape.rank - 1; k >= 0; k--) {
    strides.at[k] = stride;
    if (k) stride = dim_mul(stride, shape.at[k]);
  }
  return strides;
}

const Dim *linear_offset(Context *ctx, Index index, Shape strides) {
  const Dim *offset = dim_constant(ctx, 0);
  for (int k = 0; k < index.rank; k++)
    offset = dim_add(offset, dim_mul(index.at[k], strides.at[k]));
  return dim_recombine(offset);
}

Index unravel_offset(const Dim *offset, Shape shape) {
  Index index = {.rank = shape.rank};
  int first = 0; // the first axis that is not 1 takes whatever is left
  while (first < shape.rank - 1 && dim_is(shape.at[first], 1)) first++;
  for (int k = shape.rank - 1; k >= 0; k--) {
    bool takes_rest = k == first && !dim_is(shape.at[k], 1);
    index.at[k] = takes_rest ? offset : dim_mod(offset, shape.at[k]);
    if (!takes_rest) offset = dim_floordiv(offset, shape.at[k]);
  }
  return index;
}
