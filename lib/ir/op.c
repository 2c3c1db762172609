#include "ir/op.h"

Value *value_create(const Type *type) {
  Value *value = NEW(type->ctx->arena, Value);
  value->type = type;
  value->id = ++type->ctx->value_count;
  return value;
}

Op *op_create(Context *ctx, const OpInfo *info, const Location *at) {
  Op *op = NEW(ctx->arena, Op);
  *op = (Op){.ctx = ctx, .info = info, .kind = info->kind, .location = at};
  op->regions = NEW_ARRAY(ctx->arena, Region, info->regions);
  for (int k = 0; k < info->regions; k++) op->regions[k].owner = op;
  return op;
}

// --- Operands and results

static void withdraw_use(Op *op, Value *value) {
  Ops *users = &value->users;
  for (int k = users->count - 1; k >= 0; k--) {
    if (users->items[k] != op) continue;
    users->items[k] = users->items[--users->count];
    return;
  }
}

void add_operand(Op *op, Value *value) {
  PUSH(op->ctx->arena, op->operands, value);
  PUSH(op->ctx->arena, value->users, op);
}

void set_operand(Op *op, int position, Value *value) {
  if (operand(op, position) == value) return;
  withdraw_use(op, operand(op, position));
  op->operands.items[position] = value;
  PUSH(op->ctx->arena, value->users, op);
}

void set_operands(Op *op, Values values) {
  FOR_EACH (old, op->operands) withdraw_use(op, old);
  op->operands = NO_VALUES;
  FOR_EACH (value, values) add_operand(op, value);
}

void add_dim(Op *op, const Dim *dim) { PUSH(op->ctx->arena, op->dims, dim); }

Value *add_result(Op *op, const Type *type) {
  Value *value = value_create(type);
  value->op = op;
  value->position = op->results.count;
  PUSH(op->ctx->arena, op->results, value);
  return value;
}

Value *add_arg(Region *region, const Type *type) {
  Value *value = value_create(type);
  value->region = region;
  value->position = region->args.count;
  PUSH(type->ctx->arena, region->args, value);
  return value;
}

void renumber(Values values) {
  for (int k = 0; k < values.count; k++) values.items[k]->position = k;
}

const Dim *size_of(const Value *v, int axis) {
  if (axis < 0) axis += rank_of(v);
  return axis >= 0 && axis < MAX_RANK ? v->type->shape.at[axis] : dim_constant(v->type->ctx, 1);
}

int count_symbols(Values values) {
  int count = 0;
  while (count < values.count && is_index(values.items[count]->type)) count++;
  return count;
}

Values values_from(Values values, int first) {
  return first < values.count ? (Values){values.items + first, values.count - first, 0} : NO_VALUES;
}

int find_value(Values values, const Value *value) {
  for (int k = 0; k < values.count; k++)
    if (values.items[k] == value) return k;
  return -1;
}

// --- Placement

void op_detach(Op *op) {
  if (!op->parent) return;
  *(op->previous ? &op->previous->next : &op->parent->first) = op->next;
  *(op->next ? &op->next->previous : &op->parent->last) = op->previous;
  op->parent->index = NULL;
  op->parent = NULL;
  op->previous = op->next = NULL;
}

void op_insert(Op *op, Region *region, Op *before) {
  if (op == before) return;
  op_detach(op);
  op->parent = region;
  region->index = NULL;
  op->next = before;
  op->previous = before ? before->previous : region->last;
  *(op->previous ? &op->previous->next : &region->first) = op;
  *(before ? &before->previous : &region->last) = op;
}

void op_erase(Op *op) {
  FOR_NESTED (inner, op) set_operands(inner, NO_VALUES);
  set_operands(op, NO_VALUES);
  op_detach(op);
}

void replace_uses(Value *from, Value *to) {
  while (from != to && from->users.count) {
    Op *user = from->users.items[from->users.count - 1];
    set_operand(user, find_value(user->operands, from), to);
  }
}

void replace_op(Op *op, Value *with) {
  if (!with->name) with->name = result(op, 0)->name;
  replace_uses(result(op, 0), with);
  op_erase(op);
}

// --- Nesting

bool is_inside(const Op *op, const Op *ancestor) {
  for (op = parent_op(op); op; op = parent_op(op))
    if (op == ancestor) return true;
  return false;
}

bool is_defined_inside(const Value *value, const Op *ancestor) {
  const Region *home = home_of(value);
  return home && (home->owner == ancestor || is_inside(home->owner, ancestor));
}

Op *enclosing(const Op *op, int kind) {
  Op *outer = parent_op(op);
  while (outer && outer->kind != kind) outer = parent_op(outer);
  return outer;
}

bool has_effects(const Op *op) {
  if (has_trait(op, PURE | READS | ALLOCATES)) return false;
  if (!has_trait(op, TRANSPARENT)) return true;
  for (int k = 0; k < op->info->regions; k++)
    FOR_OPS (inner, &op->regions[k])
      if (!has_trait(inner, TERMINATOR) && has_effects(inner)) return true;
  return false;
}

void collect_value_symbols(const Value *value, Values *symbols) {
  const Type *type = value->type;
  for (int k = 0; k < type->shape.rank; k++) dim_collect_symbols(type->shape.at[k], symbols);
  for (int k = 0; k < type->strides.rank; k++) dim_collect_symbols(type->strides.at[k], symbols);
  if (value->lower) dim_collect_symbols(value->lower, symbols);
  if (value->upper) dim_collect_symbols(value->upper, symbols);
}

void collect_op_symbols(const Op *op, Values *symbols) {
  FOR_EACH (dim, op->dims) dim_collect_symbols(dim, symbols);
  FOR_EACH (value, op->results) collect_value_symbols(value, symbols);
  for (int k = 0; k < op->info->regions; k++)
    FOR_EACH (value, op->regions[k].args) collect_value_symbols(value, symbols);
}

static Op *first_in_regions(const Op *op, const Region *from) {
  for (const Region *region = from; region < op->regions + op->info->regions; region++)
    if (region->first) return region->first;
  return NULL;
}

Op *next_nested(const Op *op, const Op *root) {
  Op *next = first_in_regions(op, op->regions);
  for (; !next && op != root; op = parent_op(op))
    next = op->next ? op->next : first_in_regions(parent_op(op), op->parent + 1);
  return next;
}

Ops nested_ops(const Op *root) {
  Ops ops = {0};
  FOR_NESTED (op, root) PUSH(root->ctx->arena, ops, op);
  return ops;
}
