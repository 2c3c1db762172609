// merge-products: makes one matmul of three or more that share their left side, as attention's
// queries, keys and values do.
//
//   %q = (%x @ %wq + %bq) * 0.125          %sum = %x @ [%wq %wk %wv] + [%bq %bk %bv]
//   %k = %x @ %wk + %bk              =>    %all = %sum * [0.125 1 1]
//   %v = %x @ %wv + %bv                    %q, %k and %v are slices of it
//
// The threads then meet once, and have more tasks to share. Two products are left apart: they are
// a gate and what it gates, of which one is better computed in the other's epilogue.
#include "dialect/access.h"
#include "dialect/precision.h"
#include "ir/clone.h"
#include "ir/remark.h"
#include "passes/passes.h"

enum { FEWEST = 3, LONGEST_CHAIN = 8 };

/// What may follow a product in this order, and the constant with which it changes nothing. The
/// first three take out a zero point and dequantise.
static const struct {
  OpKind kind;
  double neutral;
} STEPS[] = {{OP_SUB, 0}, {OP_CAST, 0}, {OP_MUL, 1}, {OP_ADD, -0.0}, {OP_MUL, 1}};
enum { CAST_STEP = 1, STEP_COUNT = COUNT_OF(STEPS) };

typedef struct Merger {
  Builder b; // before the first of the products
  Map later; // the ops from there on
} Merger;

typedef struct Branch {
  Op *product;
  const Dim *columns;
  bool takes[STEP_COUNT];
  Value *rows[STEP_COUNT]; // each step's other operand, with one element for each column
  Value *end;              // the result of its last step
  Ops movements;           // on the way there
} Branch;

// --- Weights

/// Whether the tensor is stored, or widened from what is.
static bool is_stored(Value *x, int depth) {
  const Op *op = source_tensor(x)->op;
  if (!op || op->kind == OP_DATA) return op;
  return depth && has_trait(op, ELEMENTWISE) && is_stored(operand(op, 0), depth - 1);
}

static bool can_merge(const Op *op) {
  return op->kind == OP_MATMUL && rank_of(operand(op, 1)) == 2 && result(op, 0)->users.count &&
         is_stored(operand(op, 1), LONGEST_CHAIN);
}

/// The value, computed again before the first product if it comes later. NULL if that is no
/// small matter.
static Value *bring(Merger *m, Value *x, int depth) {
  const Op *op = x->op;
  if (!op || !map_get(&m->later, op)) return x;
  bool is_simple = has_trait(op, ELEMENTWISE) || is_plain_movement(op) || op->kind == OP_DATA ||
                   op->kind == OP_CONSTANT || op->kind == OP_REDUCE;
  Values symbols = {0};
  collect_op_symbols(op, &symbols);
  if (!is_simple || !depth || symbols.count) return NULL;
  Mapping mapping = {.ctx = op->ctx};
  FOR_EACH (value, op->operands) {
    Value *here = bring(m, value, depth - 1);
    if (!here) return NULL;
    map_value(&mapping, value, here);
  }
  return result(clone_op(&m->b, op, &mapping), 0);
}

/// The elements at `position`, which may depend on nothing but `column`, as a row. Or NULL.
static Value *row_at(Merger *m, Value *x, Index position, const Dim *column, const Dim *count) {
  Builder *b = &m->b;
  Access access = trace_access(x, position);
  const Op *op = access.tensor->op;
  Scalar uniform;
  if (known_uniform(access.tensor, &uniform))
    return constant(b, tensor_type(b->ctx, element_of(x), SHAPE(count)), uniform);
  Index source = index_of_axes(access.position, SHAPE(column));
  Values symbols = {0};
  for (int k = 0; k < source.rank; k++) dim_collect_symbols(source.at[k], &symbols);
  if (!symbols.count) {
    Value *here = bring(m, access.tensor, LONGEST_CHAIN);
    return here ? view(b, here, SHAPE(count), source) : NULL;
  }
  if (!op || !has_trait(op, ELEMENTWISE)) return NULL;
  Values operands = {0};
  FOR_EACH (value, op->operands) {
    const Op *inner = source_tensor(value)->op;
    bool is_deeper = inner && has_trait(inner, ELEMENTWISE) && !is_plain_movement(value->op);
    Value *row = is_deeper ? NULL : row_at(m, value, access.position, column, count);
    if (!row) return NULL;
    PUSH(b->ctx->arena, operands, row);
  }
  return elementwise_like(b, op, operands);
}

/// `has_columns` says that the last axis of x is the product's. Otherwise x must be uniform.
static Value *as_row(Merger *m, Value *x, const Dim *columns, bool has_columns) {
  if (!has_columns && !known_uniform(x, &(Scalar){0})) return NULL;
  Index at = variable_index(m->b.ctx, shape_of(x));
  return row_at(m, x, at, at.rank ? at.at[at.rank - 1] : columns, columns);
}

/// The matrices side by side. Narrow ones are joined as they are stored, and widened together.
static Value *join_weights(Merger *m, Values parts) {
  Builder *b = &m->b;
  const Op *first = source_tensor(parts.items[0])->op;
  Values rows = {0}, stored = {0};
  bool is_alike = first && has_trait(first, ELEMENTWISE);
  FOR_EACH (part, parts) {
    Value *source = source_tensor(part);
    if (element_of(part) != element_of(parts.items[0])) return NULL;
    is_alike = is_alike && defined_by(source, first->kind);
    bool is_matrix = defined_by(source, OP_DATA) &&
                     shape_static_count(shape_of(source)) >= shape_static_count(shape_of(part));
    Value *here = is_matrix ? part : as_row(m, part, size_of(part, 1), true);
    if (here && is_matrix) PUSH(b->ctx->arena, stored, here);
    if (here && !is_matrix) PUSH(b->ctx->arena, rows, here);
  }
  if (stored.count == parts.count) return concat(b, stored, 1);
  if (rows.count == parts.count) {
    Value *row = concat(b, rows, 0);
    return broadcast_to(b, row, SHAPE(size_of(parts.items[0], 0), size_of(row, 0)));
  }
  if (!is_alike) return NULL;
  Values operands = {0};
  for (int k = 0; k < first->operands.count; k++) {
    Values inner = {0};
    FOR_EACH (part, parts)
      PUSH(b->ctx->arena, inner, moved_like(b, part, operand(source_tensor(part)->op, k)));
    Value *joined = join_weights(m, inner);
    if (!joined) return NULL;
    PUSH(b->ctx->arena, operands, joined);
  }
  return elementwise_like(b, first, operands);
}

// --- What follows

/// Follows the product through the steps before `limit`.
static Branch follow_branch(Merger *m, Op *product, int limit) {
  Value *x = result(product, 0);
  Branch branch = {product, size_of(x, 1), .end = x};
  Ops movements = {0};
  bool has_columns = true;
  Op *user;
  for (int step = 0; x->users.count == 1; x = result(user, 0)) {
    user = x->users.items[0];
    if (is_plain_movement(user)) {
      has_columns &= user->kind == OP_RESHAPE && size_of(result(user, 0), -1) == branch.columns;
      PUSH(m->b.ctx->arena, movements, user);
      continue;
    }
    while (step < limit && (int)STEPS[step].kind != user->kind) step++;
    if (step == limit || (user->kind == OP_SUB && operand(user, 0) != x)) break;
    if (step == CAST_STEP) {
      if (element_of(result(user, 0)) != F32) break;
    } else {
      branch.rows[step] =
          as_row(m, operand(user, operand(user, 0) == x), branch.columns, has_columns);
      if (!branch.rows[step]) break;
    }
    branch.takes[step++] = true;
    branch.end = result(user, 0);
    branch.movements = movements;
  }
  return branch;
}

static Value *apply_step(Builder *b, Value *all, const Branch *branches, int count, int step) {
  Values parts = {0};
  bool is_needed = false;
  for (int k = 0; k < count; k++) is_needed |= branches[k].takes[step];
  if (!is_needed) return all;
  if (step == CAST_STEP) return cast(b, all, F32);
  for (const Branch *branch = branches; branch < branches + count; branch++) {
    const Type *row = tensor_type(b->ctx, element_of(all), SHAPE(branch->columns));
    PUSH(b->ctx->arena, parts,
         branch->takes[step] ? branch->rows[step] : constant_real(b, row, STEPS[step].neutral));
  }
  return binary(b, STEPS[step].kind, all, broadcast_to(b, concat(b, parts, 0), shape_of(all)));
}

static void replace_branch(const Branch *branch, Value *all, const Dim *first) {
  Builder b = builder_after(branch->end->op);
  b.location = branch->product->location;
  Value *x = slice(&b, all, 1, first, branch->columns);
  FOR_EACH (op, branch->movements) {
    Shape shape = shape_of(result(op, 0));
    x = op->kind == OP_VIEW ? view(&b, x, shape, shape_of_dims(op->dims)) : reshape(&b, x, shape);
  }
  replace_uses(branch->end, x);
}

static void merge(Ops products) {
  Op *first = products.items[0];
  Arena *arena = first->ctx->arena;
  Merger m = {.b = builder_before(first)};
  for (Op *op = first; op; op = op->next) map_put(arena, &m.later, op, op);
  Values parts = {0};
  FOR_EACH (op, products) {
    Value *part = bring(&m, operand(op, 1), 2 * LONGEST_CHAIN);
    if (part) PUSH(arena, parts, part);
  }
  Value *weights = parts.count == products.count ? join_weights(&m, parts) : NULL;
  if (!weights) {
    remark(first, "is not merged with the others of its input: their weights are stored unlike");
    return;
  }
  Branch *branches = NEW_ARRAY(arena, Branch, products.count);
  int casts = 0;
  FOR_EACH (op, products) {
    branches[op_at] = follow_branch(&m, op, STEP_COUNT);
    casts += branches[op_at].takes[CAST_STEP];
  }
  if (casts % products.count)
    FOR_EACH (op, products) branches[op_at] = follow_branch(&m, op, CAST_STEP);

  Value *left = operand(first, 0);
  Value *all = emit_value(&m.b, OP_MATMUL, VALUES(left, weights), NO_DIMS,
                          tensor_type(m.b.ctx, element_of(result(first, 0)),
                                      SHAPE(size_of(left, 0), size_of(weights, 1))));
  inherit_choices(all->op, first);
  for (int step = 0; step < STEP_COUNT; step++)
    all = apply_step(&m.b, all, branches, products.count, step);
  const Dim *column = number(&m.b, 0);
  for (const Branch *branch = branches; branch < branches + products.count; branch++) {
    replace_branch(branch, all, column);
    column = dim_add(column, branch->columns);
  }
}

static void merge_in(const Region *region) {
  Arena *arena = region->owner->ctx->arena;
  Map by_left = {0};
  VEC(Ops *) families = {0};
  FOR_OPS (op, region) {
    for (int k = 0; k < op->info->regions && !has_trait(op, PURE); k++) merge_in(&op->regions[k]);
    if (!can_merge(op)) continue;
    Ops *family = map_get(&by_left, operand(op, 0));
    if (!family) {
      map_put(arena, &by_left, operand(op, 0), family = NEW(arena, Ops));
      PUSH(arena, families, family);
    }
    PUSH(arena, *family, op);
  }
  FOR_EACH (family, families)
    if (family->count >= FEWEST) merge(*family);
}

static void merge_products(PassRun *run) { merge_in(body_of(run->module)); }

const Pass merge_products_pass = {
    .name = "merge-products",
    .summary = "Make one matmul of several that share their left side",
    .takes = AT(GRAPH),
    .run = merge_products,
};
