// Values, ops and regions, for embedders.
#include "driver/api/api.h"
#include "ir/print.h"

#define ITEM(owner, list, k)                                                                       \
  ((owner) && (k) >= 0 && (k) < (owner)->list.count ? (owner)->list.items[k] : NULL)

// --- Values

const cairn_type *cairn_ssa_type(const cairn_ssa *value) { return value ? value->type : NULL; }
cairn_op *cairn_ssa_op(const cairn_ssa *value) { return value ? value->op : NULL; }
cairn_op *cairn_ssa_user(const cairn_ssa *value, int k) { return ITEM(value, users, k); }
const char *cairn_ssa_name(const cairn_ssa *value) {
  return value && value->name ? value->name : "";
}

const cairn_dim *cairn_ssa_dim(cairn_ssa *symbol) {
  ENTER(CONTEXT_OF(cairn_ssa_type(symbol)), NULL);
  return is_index(symbol->type) ? dim_symbol(symbol) : NULL;
}

const void *cairn_ssa_data(const cairn_ssa *value, size_t *size) {
  const Blob *blob = value && defined_by(value, OP_DATA) ? get_blob(value->op, "data") : NULL;
  if (size) *size = blob ? blob->size : 0;
  return blob ? blob->bytes : NULL;
}

void cairn_ssa_set_name(cairn_ssa *value, const char *name) {
  ENTER(CONTEXT_OF(cairn_ssa_type(value)));
  value->name = name && *name ? keep_text(value->type->ctx, name) : NULL;
}

void cairn_ssa_replace(cairn_ssa *from, cairn_ssa *to) {
  ENTER(CONTEXT_OF(cairn_ssa_type(from)));
  if (CHECK_CALL(from->type->ctx, to) && from != to) replace_uses(from, to);
}

// --- Reading

cairn_context *cairn_op_context(const cairn_op *op) { return op ? op->ctx : NULL; }
const char *cairn_op_name(const cairn_op *op) { return op ? op->info->name : ""; }
const char *cairn_op_symbol(const cairn_op *op) { return op && op->symbol ? op->symbol : ""; }
const char *cairn_op_place(const cairn_op *op) {
  ENTER(CONTEXT_OF(op), "");
  return location_text(op->ctx, op->location);
}
cairn_ssa *cairn_op_operand(const cairn_op *op, int k) { return ITEM(op, operands, k); }
const cairn_dim *cairn_op_dim(const cairn_op *op, int k) { return ITEM(op, dims, k); }
cairn_ssa *cairn_op_result(const cairn_op *op, int k) { return ITEM(op, results, k); }
cairn_op *cairn_op_parent(const cairn_op *op) { return op ? parent_op(op) : NULL; }
cairn_op *cairn_op_next(const cairn_op *op) { return op ? op->next : NULL; }
cairn_op *cairn_region_first(const cairn_region *region) { return region ? region->first : NULL; }
cairn_op *cairn_region_last(const cairn_region *region) { return region ? region->last : NULL; }
cairn_ssa *cairn_region_arg(const cairn_region *region, int k) { return ITEM(region, args, k); }

cairn_region *cairn_op_region(const cairn_op *op, int k) {
  return op && k >= 0 && k < op->info->regions ? &op->regions[k] : NULL;
}

const char *cairn_op_text(const cairn_op *op) {
  ENTER(CONTEXT_OF(op), "");
  Text text = {.arena = op->ctx->arena};
  print_op(&text, op, (PrintOptions){0});
  return text_string(&text);
}

void cairn_op_walk(cairn_op *root, void (*visit)(cairn_op *op, void *user), void *user) {
  ENTER(CONTEXT_OF(root));
  if (!CHECK_CALL(root->ctx, visit)) return;
  Ops ops = nested_ops(root);
  FOR_EACH (op, ops)
    if (!root->ctx->failed && is_inside(op, root)) visit(op, user);
}

// --- Rewriting

void cairn_op_set_symbol(cairn_op *op, const char *symbol) {
  ENTER(CONTEXT_OF(op));
  if (!CHECK_CALL(op->ctx, symbol)) return;
  op->symbol = keep_text(op->ctx, symbol);
  if (op->parent) op->parent->index = NULL;
}

void cairn_op_set_operand(cairn_op *op, int k, cairn_ssa *value) {
  ENTER(CONTEXT_OF(op));
  if (CHECK_CALL(op->ctx, value && ITEM(op, operands, k))) set_operand(op, k, value);
}

cairn_ssa *cairn_op_add_result(cairn_op *op, const cairn_type *type) {
  ENTER(CONTEXT_OF(op), NULL);
  return CHECK_CALL(op->ctx, type) ? add_result(op, type) : NULL;
}

void cairn_op_erase(cairn_op *op) {
  ENTER(CONTEXT_OF(op));
  if (!CHECK_CALL(op->ctx, op->parent)) return;
  FOR_EACH (value, op->results)
    if (value->users.count)
      fail_as(op->ctx, FAULT_USAGE, op->location, "this %s cannot be erased while it has users",
              op->info->name);
  if (!op->ctx->failed) op_erase(op);
}

cairn_ssa *cairn_region_add_arg(cairn_region *region, const cairn_type *type, const char *name) {
  ENTER(context_of_region(region), NULL);
  if (!CHECK_CALL(region->owner->ctx, type)) return NULL;
  Value *value = add_arg(region, type);
  cairn_ssa_set_name(value, name);
  return value;
}

const cairn_dim *cairn_region_add_symbol(cairn_region *region, const char *name) {
  ENTER(context_of_region(region), NULL);
  Op *owner = region->owner;
  Value *symbol = cairn_region_add_arg(region, scalar_type(owner->ctx, INDEX), name);
  if (!symbol) return NULL;
  symbol->lower = dim_constant(owner->ctx, 0);
  if (owner->info->bound_args) owner->info->bound_args(owner);
  return dim_symbol(symbol);
}
