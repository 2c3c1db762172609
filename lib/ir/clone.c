#include "ir/clone.h"

#include <stdlib.h>

void map_value(Mapping *mapping, Value *from, Value *to) {
  map_put(mapping->ctx->arena, &mapping->values, from, to);
}

void map_symbol(Mapping *mapping, Value *symbol, const Dim *to) {
  map_put(mapping->ctx->arena, &mapping->symbols, symbol, to);
  map_put(mapping->ctx->arena, &mapping->values, symbol, NULL);
}

void map_flow(Mapping *mapping, Values targets, Dims dims, Values values) {
  for (int k = 0; k < targets.count && k < dims.count + values.count; k++) {
    if (k < dims.count)
      map_symbol(mapping, targets.items[k], dims.items[k]);
    else
      map_value(mapping, targets.items[k], values.items[k - dims.count]);
  }
}

Value *mapped_value(const Mapping *mapping, Value *value) {
  Value *mapped = map_get(&mapping->values, value);
  return mapped ? mapped : value;
}

Values mapped_values(const Mapping *mapping, Values values) {
  Values mapped = {0};
  FOR_EACH (value, values) PUSH(mapping->ctx->arena, mapped, mapped_value(mapping, value));
  return mapped;
}

static const Dim *mapped_leaf(const Atom *leaf, void *data) {
  const Mapping *mapping = data;
  if (!leaf->symbol) return NULL;
  Value *value = map_get(&mapping->values, leaf->symbol);
  return value ? dim_symbol(value) : map_get(&mapping->symbols, leaf->symbol);
}

const Dim *mapped_dim(const Mapping *mapping, const Dim *dim) {
  return dim ? dim_replace(dim, mapped_leaf, (void *)mapping) : NULL;
}

Dims mapped_dims(const Mapping *mapping, Dims dims) {
  Dims mapped = {0};
  FOR_EACH (dim, dims) PUSH(mapping->ctx->arena, mapped, mapped_dim(mapping, dim));
  return mapped;
}

const Type *mapped_type(const Mapping *mapping, const Type *type) {
  return type_replace(type, mapped_leaf, (void *)mapping);
}

void adopt_value(Mapping *mapping, Value *original, Value *copy) {
  copy->name = original->name;
  copy->lower = mapped_dim(mapping, original->lower);
  copy->upper = mapped_dim(mapping, original->upper);
  map_value(mapping, original, copy);
}

Op *clone_shell(Builder *b, const Op *op, Mapping *mapping) {
  Op *copy =
      insert_op(b, op->info, mapped_values(mapping, op->operands), mapped_dims(mapping, op->dims));
  copy->location = op->location;
  copy->symbol = op->symbol;
  FOR_EACH (attr, op->attrs) PUSH(b->ctx->arena, copy->attrs, attr);
  FOR_EACH (value, op->results)
    adopt_value(mapping, value, add_result(copy, mapped_type(mapping, value->type)));
  for (int k = 0; k < op->info->regions; k++)
    FOR_EACH (value, op->regions[k].args)
      adopt_value(mapping, value, add_arg(&copy->regions[k], mapped_type(mapping, value->type)));
  return copy;
}

Op *clone_op(Builder *b, const Op *op, Mapping *mapping) {
  Op *copy = clone_shell(b, op, mapping);
  for (int k = 0; k < op->info->regions; k++) {
    Builder inside = builder_at_end(&copy->regions[k]);
    FOR_OPS (inner, &op->regions[k]) clone_op(&inside, inner, mapping);
  }
  return copy;
}

void clone_body(Builder *b, const Region *region, Mapping *mapping) {
  FOR_OPS (op, region)
    if (!has_trait(op, TERMINATOR)) clone_op(b, op, mapping);
}

static void remap_one(Op *op, const Mapping *mapping) {
  for (int k = 0; k < op->operands.count; k++)
    set_operand(op, k, mapped_value(mapping, operand(op, k)));
  for (int k = 0; k < op->dims.count; k++)
    op->dims.items[k] = mapped_dim(mapping, op->dims.items[k]);
  for (int k = -1; k < op->info->regions; k++) {
    FOR_EACH (value, k < 0 ? op->results : op->regions[k].args) {
      value->type = mapped_type(mapping, value->type);
      value->lower = mapped_dim(mapping, value->lower);
      value->upper = mapped_dim(mapping, value->upper);
    }
  }
}

void remap_op(Op *op, const Mapping *mapping) {
  remap_one(op, mapping);
  FOR_NESTED (inner, op) remap_one(inner, mapping);
}

void replace_by_region(Op *op, Region *region) {
  Op *exit = region->last;
  Mapping mapping = {.ctx = op->ctx};
  map_flow(&mapping, op->results, exit->dims, exit->operands);
  for (Op *later = op->next; later && exit->dims.count; later = later->next)
    remap_op(later, &mapping);
  FOR_EACH (value, op->results) replace_uses(value, mapped_value(&mapping, value));
  op_erase(exit);
  FOR_OPS (inner, region) op_insert(inner, op->parent, op);
  op_erase(op);
}

// --- Captures

static int compare_ids(const void *a, const void *b) {
  uint32_t x = (*(Value *const *)a)->id, y = (*(Value *const *)b)->id;
  return (x > y) - (x < y);
}

static bool is_new_capture(const Op *op, Map *seen, Value *value) {
  if (map_get(seen, value) || is_defined_inside(value, op)) return false;
  map_put(op->ctx->arena, seen, value, value);
  return true;
}

Captures find_captures(const Op *op) {
  Arena *arena = op->ctx->arena;
  Captures captures = {0};
  Map seen = {0};
  Values mentioned = {0};
  for (int k = 0; k < op->info->regions; k++)
    FOR_EACH (value, op->regions[k].args) collect_value_symbols(value, &mentioned);
  FOR_NESTED (inner, op) {
    collect_op_symbols(inner, &mentioned);
    FOR_EACH (value, inner->operands) {
      if (!is_new_capture(op, &seen, value)) continue;
      PUSH(arena, captures.values, value);
      if (value->type->shape.rank) collect_value_symbols(value, &mentioned);
    }
    FOR_EACH (symbol, mentioned)
      if (is_new_capture(op, &seen, symbol)) PUSH(arena, captures.symbols, symbol);
    mentioned.count = 0;
  }
  if (captures.symbols.count)
    qsort((void *)captures.symbols.items, (size_t)captures.symbols.count, sizeof(Value *),
          compare_ids);
  return captures;
}

Values inputs_of(const Op *op) {
  Values inputs = values_from(op->operands, 0);
  if (!op->info->regions) return inputs;
  Values captured = find_captures(op).values;
  FOR_EACH (value, captured) PUSH(op->ctx->arena, inputs, value);
  return inputs;
}

static const Dim *captured_bound(const Dim *bound, bool upper, Values known, Mapping *mapping) {
  if (!bound) return NULL;
  Values symbols = {0};
  dim_collect_symbols(bound, &symbols);
  FOR_EACH (symbol, symbols) {
    if (find_value(known, symbol) >= 0) continue;
    int64_t end = upper ? bound->range.high : bound->range.low;
    return end == UNBOUNDED_ABOVE || end == UNBOUNDED_BELOW ? NULL : dim_constant(bound->ctx, end);
  }
  return mapped_dim(mapping, bound);
}

void add_capture_args(Region *region, Captures captures, Mapping *mapping) {
  for (int k = 0; k < captures.symbols.count; k++) {
    Value *symbol = captures.symbols.items[k], *copy = add_arg(region, symbol->type);
    Values earlier = {captures.symbols.items, k, 0};
    copy->name = symbol->name;
    copy->lower = captured_bound(symbol->lower, false, earlier, mapping);
    copy->upper = captured_bound(symbol->upper, true, earlier, mapping);
    map_value(mapping, symbol, copy);
  }
  FOR_EACH (value, captures.values)
    adopt_value(mapping, value, add_arg(region, mapped_type(mapping, value->type)));
}
