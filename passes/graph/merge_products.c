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
#include "passes/passes.h"

enum { FEWEST = 3 };

/// What may follow a product in this order, and the constant with which it changes nothing.
static const struct {
  OpKind kind;
  double neutral;
} STEPS[] = {{OP_ADD, -0.0}, {OP_MUL, 1}};
enum { STEP_COUNT = COUNT_OF(STEPS) };

typedef struct Branch {
  Op *product;
  Op *steps[STEP_COUNT];        // NULL where there is none
  Value *constants[STEP_COUNT]; // one element for each column
} Branch;

static bool is_stored(Value *x) { return defined_by(source_tensor(x), OP_DATA); }

static bool can_merge(const Op *op) {
  return op->kind == OP_MATMUL && rank_of(operand(op, 1)) == 2 &&
         element_of(operand(op, 1)) == F32 && is_stored(operand(op, 1)) &&
         result(op, 0)->users.count;
}

/// `x` as a row of constants, or NULL. `has_columns` says that its last axis is the product's.
static Value *as_row(Builder *b, Value *x, const Dim *columns, bool has_columns) {
  Scalar uniform;
  Value *source = source_tensor(x);
  if (known_uniform(x, &uniform))
    return constant(b, tensor_type(b->ctx, F32, SHAPE(columns)), uniform);
  if (!has_columns || !is_stored(x) || rank_of(source) != 1 || size_of(source, 0) != columns)
    return NULL;
  Index at = variable_index(b->ctx, shape_of(x));
  if (trace_access(x, at).position.at[0] != at.at[at.rank - 1]) return NULL;
  return tensor_of_blob(b, F32, SHAPE(columns), get_blob(source->op, "data"));
}

static Branch follow_branch(Builder *b, Op *product) {
  Branch branch = {.product = product};
  Value *x = result(product, 0);
  const Dim *columns = size_of(x, 1);
  bool has_columns = true;
  Op *user;
  for (int step = 0; x->users.count == 1 && step < STEP_COUNT; x = result(user, 0)) {
    user = x->users.items[0];
    if (is_plain_movement(user)) {
      has_columns &= user->kind == OP_RESHAPE && size_of(result(user, 0), -1) == columns;
      continue;
    }
    while (step < STEP_COUNT && (int)STEPS[step].kind != user->kind) step++;
    if (step == STEP_COUNT) break;
    branch.constants[step] = as_row(b, operand(user, operand(user, 0) == x), columns, has_columns);
    if (!branch.constants[step]) break;
    branch.steps[step++] = user;
    // From here on, the step's first operand is the one that it passes on.
    set_operands(user, VALUES(x, operand(user, operand(user, 0) == x)));
  }
  return branch;
}

static Value *apply_step(Builder *b, Value *all, const Branch *branches, int count, int step) {
  Values parts = {0};
  bool is_needed = false;
  for (const Branch *branch = branches; branch < branches + count; branch++) {
    const Type *row = tensor_type(b->ctx, F32, SHAPE(size_of(result(branch->product, 0), 1)));
    Op *op = branch->steps[step];
    PUSH(b->ctx->arena, parts,
         op ? branch->constants[step] : constant_real(b, row, STEPS[step].neutral));
    if (op) replace_op(op, operand(op, 0));
    is_needed |= !!op;
  }
  if (!is_needed) return all;
  return binary(b, STEPS[step].kind, all, broadcast_to(b, concat(b, parts, 0), shape_of(all)));
}

/// Weights are defined anywhere before their own product, so the merged one takes copies.
static Value *copy_here(Builder *b, Value *weights) {
  Op *op = weights->op;
  Value *source = op->kind == OP_DATA ? NULL : copy_here(b, operand(op, 0));
  Op *copy = clone_op(b, op, &(Mapping){.ctx = b->ctx});
  if (source) set_operand(copy, 0, source);
  return result(copy, 0);
}

static void merge(Ops products) {
  Builder b = builder_before(products.items[0]);
  Branch *branches = NEW_ARRAY(b.ctx->arena, Branch, products.count);
  Values weights = {0};
  FOR_EACH (op, products) {
    branches[op_at] = follow_branch(&b, op);
    PUSH(b.ctx->arena, weights, copy_here(&b, operand(op, 1)));
  }
  Value *all = matmul(&b, operand(products.items[0], 0), concat(&b, weights, 1));
  inherit_choices(all->op, products.items[0]);
  for (int step = 0; step < STEP_COUNT; step++)
    all = apply_step(&b, all, branches, products.count, step);
  const Dim *first = number(&b, 0);
  FOR_EACH (op, products) {
    b.location = op->location;
    replace_uses(result(op, 0), slice(&b, all, 1, first, size_of(result(op, 0), 1)));
    first = dim_add(first, size_of(result(op, 0), 1));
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
