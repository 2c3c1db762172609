#include "passes/analysis/domain.h"

/// A short formula of the position alone, such as a range.
static bool is_formula(const Op *generate) {
  enum { MOST_OPS = 8 };
  int count = 0;
  FOR_OPS (op, body_of(generate))
    if (++count > MOST_OPS || op->kind == OP_EXTRACT || op->kind == OP_ASSERT || op->info->regions)
      return false;
  return true;
}

bool is_recomputed(const Op *op) {
  if (!op) return false;
  if (op->kind == OP_CONSTANT) return is_tensor(result(op, 0)->type);
  if (op->kind == OP_GENERATE) return is_formula(op);
  return op->kind == OP_VIEW || op->kind == OP_RESHAPE || op->kind == OP_DIMS;
}

bool is_anchor(const Op *op) {
  return op->kind == OP_MATMUL || op->kind == OP_CONV || op->kind == OP_PRODUCT ||
         op->kind == OP_WINOGRAD || op->kind == OP_FOREST || op->kind == OP_BLOCK_PRODUCT;
}

const Index *position_in(const Domain *domain, const Value *value) {
  return map_get(&domain->positions, value);
}

bool is_per_row(const Domain *domain, const Value *value) {
  const Index *position = position_in(domain, value);
  for (int axis = domain->row_axis; axis < domain->shape.rank; axis++) {
    const Dim *variable = domain->variables.at[axis];
    if (!dim_is_constant(variable) && shape_uses(*position, variable)) return false;
  }
  return domain->row_axis < domain->shape.rank;
}

Index position_at(const Domain *domain, const Value *value, Index point) {
  return index_at(index_of_axes(*position_in(domain, value), domain->variables), point);
}

static bool add_member(Domain *domain, Op *op, Index position) {
  Arena *arena = op->ctx->arena;
  Index *stored = NEW(arena, Index);
  *stored = position;
  map_put(arena, &domain->positions, result(op, 0), stored);
  PUSH(arena, domain->members, op);
  return true;
}

// --- Rows

/// The first reduced axis, if none after it is kept. Otherwise the rank.
static int row_axis_of(const Op *op) {
  const Value *total = result(op, 0);
  Ints axes = get_ints(op, "axes");
  if (op->kind != OP_REDUCE || !axes.count) return rank_of(total);
  for (int axis = (int)axes.items[0]; axis < rank_of(total); axis++)
    if (!dim_is(size_of(total, axis), 1)) return rank_of(total);
  return (int)axes.items[0];
}

static Index row_position(const Domain *domain) {
  Index position = domain->variables;
  for (int axis = domain->row_axis; axis < position.rank; axis++)
    position.at[axis] = dim_constant(domain->root->ctx, 0);
  return position;
}

Domain open_domain(Op *root) {
  Domain domain = {.root = root, .shape = shape_of(result(root, 0)), .row_axis = row_axis_of(root)};
  if (domain.row_axis < domain.shape.rank) domain.shape = shape_of(operand(root, 0));
  domain.variables = variable_index(root->ctx, domain.shape);
  add_member(&domain, root, row_position(&domain));
  return domain;
}

static bool place_reduce(Domain *domain, Op *op) {
  const Index *position = position_in(domain, operand(op, 0));
  int rank = domain->shape.rank, axis = row_axis_of(op);
  if (!position || !shapes_equal(*position, domain->variables) || axis == rank) return false;
  if (!shapes_equal(shape_of(operand(op, 0)), domain->shape)) return false;
  if (domain->row_axis != rank && domain->row_axis != axis) return false;
  domain->row_axis = axis;
  return add_member(domain, op, row_position(domain));
}

// --- Elementwise ops

/// The member that `value` is a view of, with a fill or without.
static const Value *member_behind(const Domain *domain, const Value *value) {
  while (defined_by(value, OP_VIEW) || defined_by(value, OP_RESHAPE)) value = operand(value->op, 0);
  return position_in(domain, value) ? value : NULL;
}

static bool follow_forward(const Domain *domain, const Value *value, Index *position) {
  if (position_in(domain, value)) {
    *position = *position_in(domain, value);
    return true;
  }
  return follow_forward(domain, operand(value->op, 0), position) &&
         forward_index(value->op, *position, position);
}

static const Dim *innermost(Index position) {
  for (int axis = position.rank - 1; axis >= 0; axis--)
    if (!dim_is_constant(position.at[axis])) return position.at[axis];
  return NULL;
}

/// Whether the first step of the variable leaves `at` as it is, as it does a quotient.
static bool stands_still(const Dim *at, const Dim *variable) {
  const Value *symbol = dim_as_symbol(variable);
  return dim_substitute(at, symbol, dim_constant(at->ctx, 0)) ==
         dim_substitute(at, symbol, dim_constant(at->ctx, 1));
}

/// Whether neighbours in the space stay neighbours at `position`, so that stores are vectors.
static bool keeps_innermost(const Domain *domain, Index position) {
  for (int axis = domain->shape.rank - 1; axis >= 0; axis--) {
    const Dim *variable = domain->variables.at[axis];
    if (!dim_is_constant(variable) && shape_uses(position, variable))
      return dim_uses(innermost(position), variable) &&
             !stands_still(innermost(position), variable);
  }
  return true;
}

static bool place_elementwise(Domain *domain, Op *op) {
  Index position = domain->variables;
  const Value *leader = NULL;
  FOR_EACH (value, op->operands) {
    Index moved;
    if (leader || !member_behind(domain, value) || !follow_forward(domain, value, &moved)) continue;
    leader = value;
    position = moved;
  }
  // With no leader, the op can only be spreading the rows' totals over the rows again.
  if (!leader && !shapes_equal(shape_of(result(op, 0)), domain->shape)) return false;
  bool uses_member = false;
  FOR_EACH (value, op->operands) {
    const Value *member = member_behind(domain, value);
    uses_member = uses_member || member;
    if (!member || value == leader) continue;
    Access access = trace_access(value, position);
    if (access.tensor != member || !shapes_equal(access.position, *position_in(domain, member)))
      return false;
  }
  return uses_member && keeps_innermost(domain, position) && add_member(domain, op, position);
}

bool place_op(Domain *domain, Op *op) {
  if (op->kind == OP_REDUCE) return place_reduce(domain, op);
  // Whoever asks for a copy of a copy wants two passes.
  if (op->kind == OP_COPY && domain->root->kind == OP_COPY) return false;
  return (has_trait(op, ELEMENTWISE) || op->kind == OP_COPY) && place_elementwise(domain, op);
}

// --- Kernels

Op *root_of(const Op *function) {
  FOR_OPS_REVERSED (op, &function->regions[0])
    if (has_attr(op, "root")) return op;
  return NULL;
}

Domain follow_root(Op *root) {
  Domain domain = open_domain(root);
  for (Op *op = root->next; op; op = op->next)
    if (op->results.count == 1 && !is_recomputed(op)) place_op(&domain, op);
  return domain;
}

Op *later_anchor(const Op *op) {
  Op *anchor = op->parent->last;
  while (anchor != op && !is_anchor(anchor)) anchor = anchor->previous;
  return anchor == op ? NULL : anchor;
}
