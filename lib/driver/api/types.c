// Expressions and types, for embedders.
#include <string.h>

#include "driver/api/api.h"
#include "ir/print.h"

const char *keep_text(Context *ctx, const char *text) {
  return text ? arena_copy_text(ctx->arena, text, strlen(text)) : "";
}

bool misused(Context *ctx, const char *function) {
  return fail_as(ctx, FAULT_USAGE, NULL, "%s was given an argument that is NULL or out of range",
                 function);
}

const cairn_dim *cairn_dim_constant(cairn_context *context, int64_t value) {
  ENTER(context, NULL);
  return dim_constant(context, value);
}

const cairn_dim *cairn_dim_axis(cairn_context *context, int k) {
  ENTER(context, NULL);
  return CHECK_CALL(context, k >= 0 && k < MAX_RANK) ? dim_axis(context, k) : NULL;
}

const cairn_dim *cairn_dim_apply(const char *function, const cairn_dim *a, const cairn_dim *b) {
  ENTER(CONTEXT_OF(a), NULL);
  static const struct {
    const char *name;
    const Dim *(*apply)(const Dim *, const Dim *);
    bool divides;
  } functions[] = {{"+", dim_add, false},  {"-", dim_sub, false},
                   {"*", dim_mul, false},  {"floordiv", dim_floordiv, true},
                   {"mod", dim_mod, true}, {"min", dim_min, false},
                   {"max", dim_max, false}};
  if (!b) return NULL;
  for (int k = 0; function && k < COUNT_OF(functions); k++)
    if (!strcmp(function, functions[k].name) && (!functions[k].divides || b->range.high > 0))
      return functions[k].apply(a, b);
  misused(a->ctx, __func__);
  return NULL;
}

bool cairn_dim_is_constant(const cairn_dim *dim, int64_t *value) {
  if (!dim || !dim_is_constant(dim)) return false;
  if (value) *value = dim->constant;
  return true;
}

const char *cairn_dim_text(const cairn_dim *dim) {
  ENTER(CONTEXT_OF(dim), "");
  return dim_text(dim);
}

bool read_shape(int rank, const Dim *const *sizes, Shape *shape) {
  if (rank < 0 || rank > MAX_RANK || (rank && !sizes)) return false;
  for (*shape = NO_SHAPE; shape->rank < rank; shape_push(shape, sizes[shape->rank]))
    if (!sizes[shape->rank] || sizes[shape->rank]->range.high < 0) return false;
  return true;
}

bool is_dtype(cairn_dtype dtype) { return element_name((Element)dtype) && (Element)dtype != INDEX; }

const cairn_type *cairn_scalar_type(cairn_context *context, cairn_dtype dtype) {
  ENTER(context, NULL);
  if (!CHECK_CALL(context, is_dtype(dtype))) return NULL;
  return scalar_type(context, (Element)dtype);
}

const cairn_type *cairn_tensor_type(cairn_context *context, cairn_dtype dtype, int rank,
                                    const cairn_dim *const *sizes) {
  ENTER(context, NULL);
  Shape shape = NO_SHAPE;
  if (!CHECK_CALL(context, is_dtype(dtype) && read_shape(rank, sizes, &shape))) return NULL;
  return tensor_type(context, (Element)dtype, shape);
}

const cairn_type *cairn_buffer_type(cairn_context *context, cairn_dtype dtype, int rank,
                                    const cairn_dim *const *sizes) {
  ENTER(context, NULL);
  const Type *tensor = cairn_tensor_type(context, dtype, rank, sizes);
  return tensor ? buffer_type(context, tensor->element, tensor->shape) : NULL;
}

cairn_type_kind cairn_type_kind_of(const cairn_type *type) {
  if (!type) return CAIRN_TYPE_OTHER;
  if (type->kind == TYPE_SCALAR) return is_index(type) ? CAIRN_TYPE_SYMBOL : CAIRN_TYPE_SCALAR;
  return is_tensor(type)   ? CAIRN_TYPE_TENSOR
         : is_buffer(type) ? CAIRN_TYPE_BUFFER
                           : CAIRN_TYPE_OTHER;
}

int32_t cairn_type_dtype(const cairn_type *type) {
  return type && !is_index(type) ? (int32_t)type->element : 0;
}

int cairn_type_rank(const cairn_type *type) { return type ? type->shape.rank : 0; }

const cairn_dim *cairn_type_size(const cairn_type *type, int axis) {
  return axis >= 0 && axis < cairn_type_rank(type) ? type->shape.at[axis] : NULL;
}

const char *cairn_type_text(const cairn_type *type) {
  ENTER(CONTEXT_OF(type), "");
  return type_text(type);
}
