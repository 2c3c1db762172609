// Modules, functions and calls.

#include "dialect/core.h"
#include "ir/clone.h"

Op *module_create(Context *ctx) { return op_create(ctx, op_info(OP_MODULE), NULL); }

struct RegionIndex {
  Map functions;
  Map suffixes; // by name, the last number that was put after it
};

static RegionIndex *index_of(const Op *module) {
  Region *body = body_of(module);
  if (body->index) return body->index;
  body->index = NEW(module->ctx->arena, RegionIndex);
  FOR_OPS_REVERSED (function, body)
    if (function->symbol)
      map_put_text(module->ctx->arena, &body->index->functions, function->symbol, function);
  return body->index;
}

Op *find_function(const Op *module, const char *name) {
  return map_get_text(&index_of(module)->functions, name);
}

Op *entry_function(const Op *module) {
  FOR_OPS (function, body_of(module))
    if (has_attr(function, "entry")) return function;
  return NULL;
}

void insert_function(Op *module, Op *function, const char *name, Op *before) {
  Arena *arena = module->ctx->arena;
  RegionIndex *index = index_of(module);
  uintptr_t suffix = (uintptr_t)map_get_text(&index->suffixes, name);
  for (function->symbol = name; find_function(module, function->symbol);)
    function->symbol = arena_printf(arena, "%s_%zu", name, (size_t)++suffix);
  map_put_text(arena, &index->suffixes, name, (void *)suffix);
  map_put_text(arena, &index->functions, function->symbol, function);
  op_insert(function, body_of(module), before);
  body_of(module)->index = index;
}

Op *add_function(Op *module, const char *name, const Location *at) {
  Op *function = op_create(module->ctx, op_info(OP_FUNC), at);
  insert_function(module, function, name, NULL);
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

static bool has_tensor(Values values) {
  FOR_EACH (value, values)
    if (is_tensor(value->type)) return true;
  return false;
}

Level highest_level(const Op *module) {
  bool has_tensors = false;
  FOR_NESTED (op, module) {
    if (op->kind == OP_KERNEL) return LEVEL_KERNEL;
    if (op->kind == OP_READ || op->kind == OP_WRITE) return LEVEL_BUFFER;
    has_tensors |= has_tensor(op->results) || has_tensor(op->operands);
  }
  return has_tensors ? LEVEL_GRAPH : LEVEL_LOOP;
}
