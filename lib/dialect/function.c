// Modules, functions and calls.
#include <string.h>

#include "dialect/core.h"
#include "ir/clone.h"

Op *module_create(Context *ctx) { return op_create(ctx, op_info(OP_MODULE), NULL); }

Op *find_function(const Op *module, const char *name) {
  FOR_OPS (function, body_of(module))
    if (function->symbol && !strcmp(function->symbol, name)) return function;
  return NULL;
}

Op *entry_function(const Op *module) {
  FOR_OPS (function, body_of(module))
    if (has_attr(function, "entry")) return function;
  return NULL;
}

/// The first of name, name_1, name_2, ... after all those that are taken.
static const char *unused_name(const Op *module, const char *name) {
  size_t length = strlen(name);
  int taken = 0;
  FOR_OPS (function, body_of(module))
    taken += !strncmp(function->symbol, name, length) &&
             strspn(function->symbol + length, "_0123456789") == strlen(function->symbol + length);
  const char *candidate = name;
  while (find_function(module, candidate))
    candidate = arena_printf(module->ctx->arena, "%s_%d", name, taken++);
  return candidate;
}

void insert_function(Op *module, Op *function, const char *name) {
  function->symbol = unused_name(module, name);
  op_insert(function, body_of(module), NULL);
}

Op *add_function(Op *module, const char *name, const Location *at) {
  Op *function = op_create(module->ctx, op_info(OP_FUNC), at);
  insert_function(module, function, name);
  return function;
}

Op *call(Builder *b, Op *callee, Dims symbols, Values operands) {
  Op *op = emit(b, OP_CALL, operands, symbols);
  op->symbol = callee->symbol;
  const Op *exit = body_of(callee)->last;
  if (!exit || exit->kind != OP_RETURN) return op;

  Mapping mapping = {.ctx = b->ctx};
  map_flow(&mapping, body_of(callee)->args, symbols, NO_VALUES);
  FOR_EACH (returned, exit->dims) {
    const Dim *outside =
        add_symbol_result(op, returned->range.low >= 0 ? number(b, 0) : NULL, NULL);
    Value *symbol = dim_as_symbol(returned);
    if (symbol && !symbol->region) map_symbol(&mapping, symbol, outside);
  }
  FOR_EACH (value, exit->operands) add_result(op, mapped_type(&mapping, value->type));
  return op;
}

static const Dim *bounded(Value *symbol, const Dim *lower, const Dim *upper) {
  symbol->lower = lower;
  symbol->upper = upper;
  return dim_symbol(symbol);
}

const Dim *add_symbol_arg(Region *region, const char *name, const Dim *lower, const Dim *upper) {
  Value *symbol = add_arg(region, scalar_type(region->owner->ctx, INDEX));
  symbol->name = name;
  return bounded(symbol, lower, upper);
}

const Dim *add_symbol_result(Op *op, const Dim *lower, const Dim *upper) {
  return bounded(add_result(op, scalar_type(op->ctx, INDEX)), lower, upper);
}
