// The rules of loop.def.
#include "dialect/checks.h"
#include "dialect/loop.h"
#include "dialect/multiply.h"

static bool is_register(const Type *type) {
  return (type->kind == TYPE_SCALAR && !is_index(type)) || type->kind == TYPE_VECTOR;
}

static bool is_in_parallel_loop(const Op *op) {
  for (op = enclosing(op, OP_FOR); op; op = enclosing(op, OP_FOR))
    if (loop_kind(op) == LOOP_PARALLEL) return true;
  return false;
}

// --- Loops

static bool check_loop_kind(const Op *op) {
  LoopKind kind = loop_kind(op);
  if (kind == LOOP_KIND_COUNT)
    return invalid(op, "has the unknown kind '%s'", get_text(op, "kind"));
  if (kind == LOOP_PARALLEL && is_in_parallel_loop(op))
    return invalid(op, "is parallel inside another parallel loop");
  if (kind == LOOP_PARALLEL && op->operands.count)
    return invalid(op, "is parallel, so it cannot carry values");
  if (kind == LOOP_UNROLLED && !in_legal_module(op) &&
      !dim_is_constant(dim_sub(loop_end(op), loop_begin(op))))
    return invalid(op, "is unrolled, so it needs a constant count");
  return true;
}

static bool check_one_width(const Op *op) {
  const Type *counter = loop_variable(op)->type;
  FOR_EACH (end, op->dims) {
    const Value *symbol = end->count ? end->terms[0].factors[0]->symbol : NULL;
    if (symbol && symbol->type != counter)
      return invalid(op, "mixes widths: it counts in %s, but has a bound in %s", type_text(counter),
                     type_text(symbol->type));
  }
  return true;
}

static bool verify_for(const Op *op) {
  Values args = body_of(op)->args;
  if (!check_dim_count(op, 2) || !check_loop_kind(op)) return false;
  if (!args.count || !is_symbol_type(op, args.items[0]->type))
    return invalid(op, "needs its variable as its first argument");
  FOR_EACH (value, op->operands)
    if (!is_register(value->type))
      return invalid(op, "carries scalars and vectors, not %s", type_text(value->type));
  const Op *end = check_terminator(body_of(op), OP_YIELD);
  Values carried = values_from(args, 1);
  Mapping none = {.ctx = op->ctx};
  return end && check_one_width(op) && check_dim_count(end, 0) &&
         check_flow(op, "the carried arguments", &none, carried, NO_DIMS, op->operands) &&
         check_flow(op, "its results", &none, op->results, NO_DIMS, op->operands) &&
         check_flow(end, "the carried arguments", &none, carried, NO_DIMS, end->operands);
}

// --- Memory

static bool verify_access(const Op *op) {
  const Type *buffer = accessed_buffer(op)->type;
  bool strided = op->kind == OP_GATHER || op->kind == OP_SCATTER;
  if (!check_kind(op, "place", buffer, TYPE_BUFFER)) return false;
  bool moves_lanes = strided || op->kind == OP_LOOKUP;
  if (moves_lanes && buffer->shape.rank != 1) return invalid(op, "needs a one-dimensional buffer");
  if (!check_dim_count(op, buffer->shape.rank + strided)) return false;
  if (op->kind == OP_PREFETCH) {
    int64_t level = get_int(op, "level");
    return level == 1 || level == 2 || invalid(op, "needs a {level} of 1 or 2");
  }
  const Type *moved = op->results.count ? result_type(op, 0) : operand_type(op, 0);
  const Value *mask = access_mask(op);
  if (moves_lanes && !check_kind(op, "value", moved, TYPE_VECTOR)) return false;
  if (op->kind == OP_LOOKUP &&
      !check_agrees(op, "offsets", operand_type(op, 0), type_with_element(moved, I64)))
    return false;
  return check_agrees(op, "value", moved, vector_type(op->ctx, buffer->element, moved->lanes)) &&
         (!mask || check_agrees(op, "mask", mask->type, type_with_element(moved, BOOL)));
}

static bool verify_local(const Op *op) {
  const Type *type = result_type(op, 0);
  return check_dense(op, "result", type) &&
         (shape_static_count(type->shape) >= 0 ||
          invalid(op, "needs a static shape as its result, not %s", type_text(type)));
}

// --- Vectors

static bool verify_lanes(const Op *op) {
  const Type *vector = op->kind == OP_FOLD ? operand_type(op, 0) : result_type(op, 0);
  Element element = vector->element;
  if (!check_kind(op, op->kind == OP_FOLD ? "operand" : "result", vector, TYPE_VECTOR))
    return false;
  switch (op->kind) {
  case OP_SPLAT: return check_scalar(op, "operand", operand_type(op, 0), element);
  case OP_IOTA:
    return is_integer(element) || invalid(op, "gives integers, not %s", element_name(element));
  case OP_MASK: return check_agrees(op, "result", vector, type_with_element(vector, BOOL));
  default:
    return check_combiner(op, element) && check_scalar(op, "result", result_type(op, 0), element);
  }
}

static bool verify_shuffle(const Op *op) {
  const Type *source = operand_type(op, 0);
  Ints lanes = get_ints(op, "lanes");
  FOR_EACH (lane, lanes)
    if (lane < 0 || lane >= 2 * (int64_t)source->lanes)
      return invalid(op, "takes a lane that its operands lack");
  return check_kind(op, "operand", source, TYPE_VECTOR) &&
         check_agrees(op, "second operand", operand_type(op, 1), source) &&
         check_kind(op, "result", result_type(op, 0), TYPE_VECTOR) &&
         check_agrees(op, "result", result_type(op, 0),
                      vector_type(op->ctx, source->element, lanes.count));
}

static bool verify_dot(const Op *op) {
  const Multiply *multiply = multiply_of(op);
  if (!multiply || multiply == &FMA)
    return invalid(op, "needs an {instruction} for narrow elements, such as vpmaddwd");
  int lanes = result_type(op, 0)->lanes;
  const Type *words = vector_type(op->ctx, I32, lanes),
             *sums = vector_type(op->ctx, multiply->sum, lanes);
  return check_agrees(op, "operand", operand_type(op, 0), words) &&
         check_agrees(op, "operand", operand_type(op, 1), words) &&
         check_agrees(op, "sum", operand_type(op, 2), sums) &&
         check_agrees(op, "result", result_type(op, 0), sums);
}

bool verify_loop_op(Op *op) {
  if (op->kind == OP_FOR) return verify_for(op);
  if (accessed_buffer(op)) return verify_access(op);
  if (!check_dim_count(op, op->kind == OP_MASK)) return false;
  switch (op->kind) {
  case OP_LOCAL: return verify_local(op);
  case OP_SPLAT:
  case OP_IOTA:
  case OP_MASK:
  case OP_FOLD: return verify_lanes(op);
  case OP_DOT: return verify_dot(op);
  case OP_SHUFFLE: return verify_shuffle(op);
  case OP_WORKERS:
  case OP_WORKER:
    return is_symbol_type(op, result_type(op, 0)) ||
           check_scalar(op, "result", result_type(op, 0), INDEX);
  default: return invalid(op, "has no rule in verify_loop.c");
  }
}
