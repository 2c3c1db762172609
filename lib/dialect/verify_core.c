// The rules of core.def.
#include "dialect/arith.h"
#include "dialect/checks.h"

// --- Modules and functions

static bool check_names(const Op *op) {
  Map names = {0};
  const Op *entry = NULL;
  FOR_OPS (function, body_of(op)) {
    if (function->kind != OP_FUNC) return invalid(function, "must be inside a function");
    if (map_get_text(&names, function->symbol))
      return invalid(function, "@%s is defined twice", function->symbol);
    map_put_text(op->ctx->arena, &names, function->symbol, function);
    if (!has_attr(function, "entry")) continue;
    if (entry)
      return invalid(function, "@%s is a second entry, after @%s", function->symbol, entry->symbol);
    entry = function;
  }
  return true;
}

/// Memory is planned for the deepest chain of calls, so there must be one. `finished` has each
/// function being walked as `module`, and each one that is done as itself.
static bool check_acyclic(const Op *module, const Op *function, Map *finished, int depth) {
  enum { MAX_CALL_DEPTH = 200 };
  if (map_get(finished, function) == function) return true;
  if (map_get(finished, function)) return invalid(function, "@%s is recursive", function->symbol);
  if (depth > MAX_CALL_DEPTH) return invalid(function, "is over %d calls deep", MAX_CALL_DEPTH);
  map_put(module->ctx->arena, finished, function, module);
  FOR_NESTED (op, function) {
    const Op *callee = op->symbol ? find_function(module, op->symbol) : NULL;
    if (callee && !check_acyclic(module, callee, finished, depth + 1)) return false;
  }
  map_put(module->ctx->arena, finished, function, function);
  return true;
}

static bool verify_module_op(const Op *op) {
  if (op->parent) return invalid(op, "cannot be inside another op");
  if (body_of(op)->args.count) return invalid(op, "takes no arguments");
  if (!check_names(op)) return false;
  Map finished = {0};
  FOR_OPS (function, body_of(op))
    if (!check_acyclic(op, function, &finished, 0)) return false;
  return true;
}

static bool check_level(const Op *module) {
  if (!has_attr(module, "level")) return true;
  Level said = level_of(module), shown = highest_level(module);
  if (said == LEVEL_COUNT)
    return invalid(module, "needs a {level} of graph, kernel, buffer, loop or legal");
  // A module may lack the ops that would show its level.
  bool fits =
      said == shown || shown == LEVEL_LOOP || (shown == LEVEL_GRAPH && said == LEVEL_KERNEL);
  return fits || invalid(module, "is at the %s level by its {level}, but holds ops of the %s level",
                         level_name(said), level_name(shown));
}

static bool verify_func(const Op *op) {
  if (!op->symbol) return invalid(op, "needs a name, as in func @main()");
  if (parent_op(op)->kind != OP_MODULE) return invalid(op, "cannot be inside another function");
  return check_terminator(body_of(op), OP_RETURN);
}

static bool verify_return(const Op *op) {
  const Op *function = parent_op(op);
  if (function->kind != OP_FUNC) return invalid(op, "can only end a function");
  if (!has_attr(function, "outputs")) return true;
  if (!has_attr(function, "outputs"))
    return invalid(function, "needs the attribute {outputs}, as a list of strings");
  // `lower-abi` leaves the names and takes away the results.
  int names = get_texts(function, "outputs").count;
  return names == op->operands.count || !op->operands.count ||
         invalid(op, "passes %d, but {outputs} names %d", op->operands.count, names);
}

// --- Control flow

static bool verify_if(const Op *op) {
  if (!check_scalar(op, "condition", operand_type(op, 0), BOOL)) return false;
  for (int k = 0; k < 2; k++) {
    if (op->regions[k].args.count) return invalid(op, "has no arguments in its arms");
    const Op *end = check_terminator(&op->regions[k], OP_YIELD);
    Mapping mapping = {.ctx = op->ctx};
    if (!end ||
        !check_flow(end, "the results of the if", &mapping, op->results, end->dims, end->operands))
      return false;
  }
  return true;
}

static Values values_between(Values values, int begin, int end) {
  return (Values){values.items + begin, end - begin, 0};
}

static bool check_stacked(const Op *op, const Type *slice, const Type *stack) {
  if (!check_kind(op, "stacked value", slice, TYPE_TENSOR)) return false;
  Shape shape =
      has_attr(op, "pieces") ? stack->shape : shape_join(SHAPE(stack->shape.at[0]), slice->shape);
  return check_agrees(op, "stacked result", stack, tensor_type(op->ctx, slice->element, shape));
}

static bool verify_loop(const Op *op) {
  Values args = body_of(op)->args;
  if (!check_scalar(op, "condition", operand_type(op, 0), BOOL)) return false;
  if (!op->dims.count) return invalid(op, "needs the number of trips as its first dim");
  if (!args.count || !is_symbol_type(op, args.items[0]->type))
    return invalid(op, "needs the iteration as its first argument");
  if (op->results.count < args.count || !is_symbol_type(op, result_type(op, 0)))
    return invalid(op, "needs the count and then each carried value as its results");
  const Op *end = check_terminator(body_of(op), OP_YIELD);
  if (!end) return false;
  int carried = op->operands.count, stacked = op->results.count - args.count; // with the condition
  if (end->operands.count != carried + stacked)
    return invalid(end, "needs the condition, %d carried and %d stacked values", carried - 1,
                   stacked);

  Dims symbols = {op->dims.items + 1, op->dims.count - 1, 0};
  Values inner = values_from(args, 1), outer = values_between(op->results, 1, args.count);
  Values next = values_between(end->operands, 1, carried);
  Mapping first = {.ctx = op->ctx}, again = first, last = first;
  if (!check_scalar(end, "condition", operand_type(end, 0), BOOL) ||
      !check_flow(op, "the carried arguments", &first, inner, symbols,
                  values_from(op->operands, 1)) ||
      !check_flow(end, "the carried arguments", &again, inner, end->dims, next) ||
      !check_flow(end, "the carried results", &last, outer, end->dims, next))
    return false;
  for (int k = 0; k < stacked; k++)
    if (!check_stacked(op, operand_type(end, carried + k), result_type(op, args.count + k)))
      return false;
  return true;
}

// --- Arithmetic

static bool check_computable(const Op *op, const char *role, const Type *type) {
  if (!is_buffer(type) && type->kind != TYPE_SLOT && !is_index(type)) return true;
  return invalid(op, "needs a scalar, a vector or a tensor as its %s, not %s", role,
                 type_text(type));
}

static Element result_element(const Op *op, Element from) {
  switch (op->kind) {
  case OP_EQ:
  case OP_NE:
  case OP_LT:
  case OP_LE: return BOOL;
  case OP_CAST:
  case OP_BITCAST: return element_of(result(op, 0));
  default: return from;
  }
}

static bool verify_elementwise(const Op *op) {
  int first = op->kind == OP_SELECT;
  const Type *type = operand_type(op, first), *out = result_type(op, 0);
  if (!check_computable(op, "operand", type) || !check_computable(op, "result", out)) return false;
  for (int k = first + 1; k < op->operands.count; k++)
    if (!types_agree(operand_type(op, k), type))
      return invalid(op, "needs operands of one type, not %s and %s", type_text(type),
                     type_text(operand_type(op, k)));
  if (op->kind == OP_SELECT) {
    const Type *condition = operand_type(op, 0);
    bool for_all_lanes = type->kind == TYPE_VECTOR && condition == scalar_type(op->ctx, BOOL);
    if (!for_all_lanes && !check_agrees(op, "condition", condition, type_with_element(type, BOOL)))
      return false;
  }
  if (op->kind == OP_BITCAST && element_bytes(type->element) != element_bytes(out->element))
    return invalid(op, "needs elements of one size, not %s and %s", element_name(type->element),
                   element_name(out->element));
  return check_computes(op, op->kind, type->element) &&
         check_agrees(op, "result", out,
                      type_with_element(type, result_element(op, type->element)));
}

// --- The rest

static bool check_symbol_result(const Op *op) {
  return is_symbol_type(op, result_type(op, 0)) ||
         check_scalar(op, "result", result_type(op, 0), INDEX);
}

static bool verify_dim(const Op *op) {
  const Type *type = result_type(op, 0);
  return check_dim_count(op, 1) && (is_index(type) || check_integer(op, "result", type));
}

bool verify_core_op(Op *op) {
  switch (op->kind) {
  case OP_RETURN: return verify_return(op);
  case OP_CALL: return check_call(op, op->operands, op->results);
  case OP_YIELD: return true; // what it passes is for the op around it to check
  case OP_LOOP: return verify_loop(op);
  case OP_DIM: return verify_dim(op);
  case OP_HOLDS: return check_scalar(op, "result", result_type(op, 0), BOOL);
  case OP_ASSERT: return check_scalar(op, "condition", operand_type(op, 0), BOOL);
  case OP_TRACE: return check_dim_count(op, 2);
  }
  if (!check_dim_count(op, 0)) return false;
  switch (op->kind) {
  case OP_MODULE: return verify_module_op(op) && check_level(op) && check_precision(op);
  case OP_FUNC: return verify_func(op);
  case OP_IF: return verify_if(op);
  case OP_BIND: return check_integer(op, "operand", operand_type(op, 0)) && check_symbol_result(op);
  case OP_HELPER:
    FOR_EACH (value, op->operands)
      if (!check_scalar(op, "operand", value->type, I64)) return false;
    return check_scalar(op, "result", result_type(op, 0), I64);
  case OP_SEED: return check_scalar(op, "result", result_type(op, 0), U64);
  case OP_CONSTANT: return check_computable(op, "result", result_type(op, 0));
  default: return verify_elementwise(op);
  }
}
