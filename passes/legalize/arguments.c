// The checks compare i64 scalars rather than symbols. A symbol's bounds are promises, from which
// the algebra would prove the very checks that are to establish them.
#include "passes/legalize/arguments.h"

#include <string.h>

#include "cairn/abi.h"
#include "ir/print.h"

Argument argument_at(Builder *b, const char *list, int position, const char *name) {
  const char *title = arena_printf(b->ctx->arena, "%.*s '%s'", (int)strlen(list) - 1, list,
                                   literal_text(b->ctx, name));
  return (Argument){.b = b, .list = list, .position = position, .title = title};
}

static Value *read_number(Builder *b, OpKind kind, const char *list) {
  Value *value = emit_value(b, kind, NO_VALUES, NO_DIMS, scalar_type(b->ctx, I64));
  set_text(value->op, "of", list);
  return value;
}

Value *read_field(const Argument *argument, AbiField field, int axis) {
  Value *value = read_number(argument->b, OP_ABI_FIELD, argument->list);
  set_int(value->op, "position", argument->position);
  set_text(value->op, "field", abi_field_name(field));
  if (field == FIELD_SIZE || field == FIELD_STRIDE) set_int(value->op, "axis", axis);
  return value;
}

Value *field_is_set(const Argument *argument, AbiField field) {
  return binary_int(argument->b, OP_NE, read_field(argument, field, 0), 0);
}

Op *check(Builder *b, Value *condition, Values values, const char *pattern, ...) {
  Text message = {.arena = b->ctx->arena};
  va_list parts;
  va_start(parts, pattern);
  text_vprintf(&message, pattern, parts);
  va_end(parts);
  Dims dims = {0};
  FOR_EACH (value, values) PUSH(b->ctx->arena, dims, bind(b, value));
  Op *assertion = emit(b, OP_ASSERT, VALUES(condition), dims);
  set_text(assertion, "message", text_string(&message));
  set_flag(assertion, "argument");
  return assertion;
}

void check_count(Builder *b, const char *list, Texts names) {
  Text listed = {.arena = b->ctx->arena};
  FOR_EACH (name, names)
    text_printf(&listed, "%s'%s'", listed.length ? ", " : ": ", literal_text(b->ctx, name));
  Value *count = read_number(b, OP_ABI_COUNT, list);
  check(b, binary_int(b, OP_EQ, count, names.count), VALUES(count),
        "the number of %s is {}, but the model has %d%s", list, names.count, text_string(&listed));
}

void check_type(const Argument *argument) {
  Builder *b = argument->b;
  check(b, binary_int(b, OP_EQ, read_field(argument, FIELD_KIND, 0), CAIRN_TENSOR), NO_VALUES,
        "%s must be a tensor", argument->title);

  Value *dtype = read_field(argument, FIELD_DTYPE, 0);
  Value *wanted = constant_int(b, dtype->type, argument->element);
  set_flag(check(b, binary(b, OP_EQ, dtype, wanted), VALUES(dtype, wanted),
                 "%s has the element type {}, but the model takes {}", argument->title),
           "dtypes");

  Value *rank = read_field(argument, FIELD_RANK, 0);
  check(b, binary_int(b, OP_EQ, rank, argument->shape.rank), VALUES(rank),
        "%s has rank {}, but the model takes rank %d\n  its shape must be %s", argument->title,
        argument->shape.rank, literal_text(b->ctx, shape_text(b->ctx, argument->shape)));
}

/// No stride leads anywhere along an axis of size 1 or in an empty tensor, and NumPy puts
/// arbitrary numbers there.
static Value *stride_matters(const Argument *argument, int axis) {
  Dims slack = {0};
  for (int k = 0; k < argument->shape.rank; k++)
    PUSH(argument->b->ctx->arena, slack, dim_add_int(argument->shape.at[k], k == axis ? -2 : -1));
  return holds(argument->b, slack);
}

void check_strides(const Argument *argument, Value *given, Shape strides) {
  Builder *b = argument->b;
  Op *branch = begin_if(b, given);
  for (int axis = 0; axis < strides.rank; axis++) {
    Value *matters = stride_matters(argument, axis);
    if (is_uniformly(matters, 0)) continue;
    Value *stride = read_field(argument, FIELD_STRIDE, axis);
    Value *wanted = dim_value(b, strides.at[axis], I64);
    Value *equal = binary(b, OP_EQ, stride, wanted);
    check(b, binary(b, OP_OR, equal, unary(b, OP_NOT, matters)), VALUES(stride, wanted),
          "%s has the stride {} along axis %d, but the model needs {}\n"
          "  pass a contiguous, row-major array",
          argument->title, axis);
  }
  end_if(b, branch, NO_VALUES);
}

Value *read_pitch(const Argument *argument, Value *given, int axis, const Dim *least) {
  Builder *b = argument->b;
  Value *dense = dim_value(b, least, I64);
  Value *stride = choose(b, given, read_field(argument, FIELD_STRIDE, axis), dense);
  Value *raised = binary(b, OP_MAX, stride, dense);
  Value *pitch = choose(b, stride_matters(argument, axis), stride, raised);
  check(b, binary(b, OP_LE, dense, pitch), VALUES(pitch, dense),
        "%s has the stride {} along axis %d, but its shape needs at least {}", argument->title,
        axis);
  return pitch;
}

void adopt_result(Op *op, Value *value) {
  value->op = op;
  value->region = NULL;
  PUSH(op->ctx->arena, op->results, value);
  renumber(op->results);
}

void bind_symbol(Builder *b, Value *symbol, Value *scalar) {
  adopt_result(emit(b, OP_BIND, VALUES(scalar), NO_DIMS), symbol);
}
