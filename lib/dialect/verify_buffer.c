// The rules of buffer.def.
#include <string.h>

#include "dialect/checks.h"

/// `legalize-index` adds the size in bytes to the dims of the ops that need it.
static int size_dims(const Op *op) { return in_legal_module(op); }

static bool check_same_contents(const Op *op, const Type *tensor, const Type *buffer) {
  return check_kind(op, "operand", buffer, TYPE_BUFFER) &&
         check_agrees(op, "tensor", tensor, tensor_type(op->ctx, buffer->element, buffer->shape));
}

static bool verify_output(const Op *op) {
  bool pitched = has_attr(op, "pitch_axis");
  int rank = op->dims.count - size_dims(op);
  if (!has_attr(parent_op(op), "entry"))
    return invalid(op, "must be in the entry function's own region");
  if (rank < 0) return invalid(op, "needs its size in bytes as its last dim");
  if (rank > MAX_RANK) return invalid(op, "has more than %d axes", MAX_RANK);
  if (get_int(op, "position") < 0) return invalid(op, "has a negative position");
  if (op->results.count != 1 + pitched || (pitched && !is_symbol_type(op, result_type(op, 0))))
    return invalid(op, "gives a buffer, and with {pitch_axis} a symbol before it");
  int64_t axis = get_int(op, "pitch_axis");
  if (pitched && (axis < 0 || axis >= rank))
    return invalid(op, "has a {pitch_axis} outside its shape");
  return check_kind(op, "result", result_type(op, pitched), TYPE_BUFFER);
}

static bool verify_slot(const Op *op) {
  if (parent_op(op)->kind != OP_FUNC) return invalid(op, "must be in a function's own region");
  return check_kind(op, "result", result_type(op, 0), TYPE_SLOT);
}

static bool verify_same(const Op *op) {
  return check_kind(op, "operand", operand_type(op, 0), TYPE_BUFFER) &&
         check_kind(op, "operand", operand_type(op, 1), TYPE_BUFFER) &&
         check_scalar(op, "result", result_type(op, 0), BOOL);
}

static bool verify_external(const Op *op) {
  FOR_EACH (value, op->operands)
    if (!check_kind(op, "operand", value->type, TYPE_BUFFER)) return false;
  Texts libraries = get_texts(op, "libraries");
  FOR_EACH (name, libraries)
    if (strncmp(name, "lib", 3) != 0 || name[strspn(name, WORD_CHARACTERS ".+-")])
      return invalid(op, "needs '%s', which is no name such as libm.so.6", name);
  const char *function = get_text(op, "function");
  if (function[strspn(function, WORD_CHARACTERS)]) return invalid(op, "must name a C function");
  return check_scalar(op, "result", result_type(op, 0), I32);
}

bool verify_buffer_op(Op *op) {
  switch (op->kind) {
  case OP_EXTERNAL: return verify_external(op);
  case OP_OUTPUT: return verify_output(op);
  case OP_SUBVIEW:
    return check_dim_count(op, 1) && check_kind(op, "operand", operand_type(op, 0), TYPE_BUFFER) &&
           check_kind(op, "result", result_type(op, 0), TYPE_BUFFER);
  case OP_RESIZE:
    return check_dim_count(op, size_dims(op)) &&
           check_kind(op, "operand", operand_type(op, 0), TYPE_SLOT) &&
           check_dense(op, "result", result_type(op, 0));
  case OP_ARENA:
    return check_dim_count(op, size_dims(op)) &&
           check_agrees(op, "result", result_type(op, 0),
                        buffer_type(op->ctx, U8, SHAPE(size_of(result(op, 0), 0))));
  }
  if (!check_dim_count(op, 0)) return false;
  switch (op->kind) {
  case OP_ALLOC: return check_dense(op, "result", result_type(op, 0));
  case OP_WEIGHT: return check_dense(op, "result", result_type(op, 0)) && check_data(op);
  case OP_SAME: return verify_same(op);
  case OP_READ: return check_same_contents(op, result_type(op, 0), operand_type(op, 0));
  case OP_WRITE: return check_same_contents(op, operand_type(op, 0), operand_type(op, 1));
  case OP_SLOT: return verify_slot(op);
  case OP_RELEASE: return check_kind(op, "operand", operand_type(op, 0), TYPE_SLOT);
  default: return invalid(op, "has no rule in verify_buffer.c");
  }
}
