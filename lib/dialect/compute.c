// Builders for the graph ops that compute.
#include <string.h>

#include "dialect/access.h"
#include "dialect/cell.h"
#include "ir/print.h"

static Value *fold_small_reduce(Builder *b, OpKind combiner, Value *x, const Type *type) {
  Cell source[SMALL_TENSOR], totals[SMALL_TENSOR];
  int count = small_count(type->shape);
  if (count < 0 || !known_cells(x, source)) return NULL;
  for (int k = 0; k < count; k++)
    totals[k] = (Cell){.scalar = identity_of(combiner, type->element)};
  Shape strides = dense_strides(b->ctx, type->shape);
  for (int axis = 0; axis < strides.rank; axis++)
    if (dim_is(type->shape.at[axis], 1)) strides.at[axis] = number(b, 0);
  for (int k = 0; k < small_count(shape_of(x)); k++) {
    Index position = unravel_offset(number(b, k), shape_of(x));
    Cell *total = &totals[linear_offset(b->ctx, position, strides)->constant];
    if (!fold_cells(b->ctx, combiner, type->element, type->element, (Cell[]){*total, source[k]},
                    total))
      return NULL;
  }
  return tensor_of_cells(b, type, totals);
}

Value *reduce(Builder *b, OpKind combiner, Value *x, Ints axes) {
  const char *wants = elementwise_wants(combiner, element_of(x));
  if (wants) refuse(b, "this reduction takes %s, not %s", wants, element_name(element_of(x)));
  if (b->ctx->failed) return b->ctx->poison;
  Shape shape = shape_of(x);
  FOR_EACH (axis, axes) shape.at[axis] = number(b, 1);
  Ints ascending = {0};
  for (int axis = 0; axis < shape.rank; axis++)
    if (shape.at[axis] != size_of(x, axis)) PUSH(b->ctx->arena, ascending, axis);
  if (!ascending.count) return x;

  const Type *type = tensor_type(b->ctx, element_of(x), shape);
  Value *v = fold_small_reduce(b, combiner, x, type);
  if (v) return v;
  v = emit_value(b, OP_REDUCE, VALUES(x), NO_DIMS, type);
  set_ints(v->op, "axes", ascending);
  set_combiner(v->op, combiner);
  return v;
}

Value *softmax(Builder *b, Value *x, int axis) {
  if (element_of(x) != F32 && element_of(x) != F64)
    refuse(b, "softmax takes floats, not %s", element_name(element_of(x)));
  if (b->ctx->failed) return b->ctx->poison;
  Value *v = emit_value(b, OP_SOFTMAX, VALUES(x), NO_DIMS, x->type);
  set_int(v->op, "axis", axis);
  return v;
}

static bool check_factors(Builder *b, const Value *x, const Value *y) {
  Element element = element_of(x);
  if (element != element_of(y) || elementwise_wants(OP_SUB, element) || rank_of(x) != rank_of(y) ||
      rank_of(x) < 2)
    refuse(b, "%s cannot be multiplied by %s", type_text(x->type), type_text(y->type));
  return !b->ctx->failed;
}

Value *matmul(Builder *b, Value *x, Value *y) {
  if (!check_factors(b, x, y)) return b->ctx->poison;
  Shape shape = shape_of(x);
  for (int k = 0; k < shape.rank - 2; k++)
    shape.at[k] = require_equal(b, shape.at[k], size_of(y, k), "the batch sizes {} and {} differ");
  require_equal(b, size_of(x, -1), size_of(y, -2),
                "the left side has {} columns, but the right side has {} rows");
  shape.at[shape.rank - 1] = size_of(y, -1);
  if (b->ctx->failed) return b->ctx->poison;
  return emit_value(b, OP_MATMUL, VALUES(x, y), NO_DIMS, tensor_type(b->ctx, element_of(x), shape));
}

const Dim *tap_position(const Op *conv_op, int axis, const Dim *output, const Dim *tap) {
  const Dim *start = dim_mul_int(output, get_ints(conv_op, "strides").items[axis]);
  const Dim *reach = dim_mul_int(tap, get_ints(conv_op, "dilations").items[axis]);
  return dim_sub(dim_add(start, reach), conv_op->dims.items[axis]);
}

Value *conv(Builder *b, Value *x, Value *weights, Window window, int64_t groups) {
  if (!check_factors(b, x, weights)) return b->ctx->poison;
  require_equal(b, size_of(x, -1), dim_mul_int(size_of(weights, -2), groups),
                "the input has {} channels, but the weights are for {}");
  const Dim *filters = size_of(weights, -1);
  require(b, holds_equal(b, dim_mod_int(filters, groups), number(b, 0)),
          "{} filters cannot be divided into {} groups", DIMS(filters, number(b, groups)));
  if (b->ctx->failed) return b->ctx->poison;
  Shape shape = shape_join(SHAPE(size_of(x, 0)), window.result);
  shape_push(&shape, filters);
  Value *v = emit_value(b, OP_CONV, VALUES(x, weights), dims_of_shape(b->ctx, window.pad_before),
                        tensor_type(b->ctx, element_of(x), shape));
  set_ints(v->op, "strides", window.strides);
  set_ints(v->op, "dilations", window.dilations);
  set_int(v->op, "groups", groups);
  return v;
}

// --- Element by element

Value *extract(Builder *b, Value *x, Index position) {
  if (b->ctx->failed) return b->ctx->poison;
  const Type *type = scalar_type(b->ctx, element_of(x));
  const Dim *offset = linear_offset(b->ctx, position, dense_strides(b->ctx, shape_of(x)));
  Cell cell;
  if (known_cell(x, dim_is_constant(offset) ? offset->constant : -1, &cell)) {
    if (!cell.dim) return constant(b, type, cell.scalar);
    if (type->element != BOOL) return dim_value(b, cell.dim, type->element);
    return holds(b, DIMS(dim_add_int(cell.dim, -1)));
  }
  return emit_value(b, OP_EXTRACT, VALUES(x), dims_of_shape(b->ctx, position), type);
}

Generate begin_generate(Builder *b, Element element, Shape shape) {
  Generate generate = {emit(b, OP_GENERATE, NO_VALUES, NO_DIMS), {.rank = shape.rank}};
  add_result(generate.op, tensor_type(b->ctx, element, shape));
  for (int k = 0; k < shape.rank; k++) {
    const Dim *variable =
        add_symbol_arg(body_of(generate.op), NULL, number(b, 0), dim_add_int(shape.at[k], -1));
    generate.index.at[k] = dim_is(shape.at[k], 1) ? number(b, 0) : variable;
  }
  enter_region(b, body_of(generate.op));
  return generate;
}

Value *end_generate(Builder *b, Generate generate, Value *element) {
  emit(b, OP_YIELD, VALUES(element), NO_DIMS);
  leave_op(b, generate.op);
  Value *tensor = result(generate.op, 0);
  if (element->type != scalar_type(b->ctx, element_of(tensor)))
    return refuse(b, "%s is no element of %s", type_text(element->type), type_text(tensor->type));
  return b->ctx->failed ? b->ctx->poison : tensor;
}

Value *tensor_of_scalar(Builder *b, Value *scalar, Shape shape) {
  Element element = element_of(scalar);
  Scalar known;
  if (known_uniform(scalar, &known)) return constant(b, tensor_type(b->ctx, element, shape), known);
  if (defined_by(scalar, OP_DIM) && (element == I64 || element == I32))
    return broadcast_to(b, tensor_of_dims(b, element, NO_SHAPE, scalar->op->dims), shape);
  return broadcast_to(b, end_generate(b, begin_generate(b, element, NO_SHAPE), scalar), shape);
}

Procedure begin_procedure(Builder *b, Types tensors) {
  Procedure procedure = {.op = emit(b, OP_PROCEDURE, NO_VALUES, NO_DIMS)};
  Region *body = body_of(procedure.op);
  FOR_EACH (type, tensors)
    PUSH(b->ctx->arena, procedure.buffers,
         add_arg(body, buffer_type(b->ctx, type->element, type->shape)));
  enter_region(b, body);
  return procedure;
}

Value *is_in_place(Builder *b, Value *x, int axis) {
  if (b->ctx->failed) return b->ctx->poison;
  Value *flag = emit_value(b, OP_IN_PLACE, VALUES(x), NO_DIMS, scalar_type(b->ctx, BOOL));
  if (axis) set_int(flag->op, "axis", axis);
  return flag;
}

Values end_procedure(Builder *b, Procedure *procedure, Dims counts, Dims limits) {
  Op *op = procedure->op;
  emit(b, OP_YIELD, NO_VALUES, counts);
  leave_op(b, op);
  FOR_EACH (limit, limits)
    PUSH(b->ctx->arena, procedure->counts, add_symbol_result(op, number(b, 0), limit));
  FOR_EACH (buffer, procedure->buffers)
    add_result(op, tensor_type(b->ctx, element_of(buffer), shape_of(buffer)));
  return values_from(op->results, limits.count);
}
