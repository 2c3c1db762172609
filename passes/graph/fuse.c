// fuse: puts every tensor op into a kernel, several together where `fusion.c` sees fit.
//
//   %m = graph.product %x, %p            %y = graph.kernel {
//   %b = graph.view %bias [$1]     =>      %m = graph.product %x, %p {root}
//   %y = add %m, %b                        %b = graph.view %bias [$1]
//                                          %y = add %m, %b
//                                          yield %y
//                                        }
//
// Views are copied into each kernel that needs them. Outside kernels there remain constants,
// control flow, procedures, and the reshapes that only give a buffer another type.
#include "ir/clone.h"
#include "passes/graph/fusion.h"
#include "passes/passes.h"

enum { OPTION_ALONE };

/// Copies the floating ops behind `value` to the builder.
static void bring(const Fusion *fusion, Builder *b, Value *value, Mapping *mapping) {
  if (!floats_in(fusion, value->op) || mapped_value(mapping, value) != value) return;
  FOR_EACH (source, value->op->operands) bring(fusion, b, source, mapping);
  clone_op(b, value->op, mapping);
}

// --- What the ops outside kernels need

static void bring_into_regions(const Fusion *fusion, Op *op) {
  for (int k = 0; k < op->info->regions; k++) {
    Region *region = &op->regions[k];
    Builder b = builder_at_start(region);
    Mapping mapping = {.ctx = op->ctx};
    Ops inner = nested_ops(op);
    FOR_EACH (user, inner) {
      const Op *outer = user;
      while (parent_op(outer) != op) outer = parent_op(outer);
      for (int j = 0; j < user->operands.count && outer->parent == region; j++) {
        Value *value = operand(user, j);
        if (!floats_in(fusion, value->op) || is_defined_inside(value, op)) continue;
        bring(fusion, &b, value, &mapping);
        set_operand(user, j, mapped_value(&mapping, value));
      }
    }
  }
}

static Value *materialize(Fusion *fusion, Op *user, Value *value) {
  Builder b = builder_before(user);
  b.location = value->op->location;
  Value *source = source_tensor(value), *stored;
  if (is_reshape_of_source(value) && !is_recomputed(source->op)) {
    stored = emit_value(&b, OP_RESHAPE, VALUES(source), NO_DIMS, value->type);
    map_put(b.ctx->arena, &fusion->pinned, stored->op, stored->op);
  } else {
    stored = copy_tensor(&b, value);
  }
  stored->name = value->name;
  return stored;
}

static bool is_repeated(const Value *x) { return defined_by(x, OP_VIEW) && may_repeat(x->op); }

/// A comparison of rows with columns, such as the mask that all of a decoder's layers use, is
/// cheaper to compute for each user than to store.
static void unshare_comparison(Op *op) {
  if ((op->kind != OP_LT && op->kind != OP_LE) || !is_repeated(operand(op, 0)) ||
      !is_repeated(operand(op, 1)))
    return;
  Ops users = {0};
  FOR_EACH (user, result(op, 0)->users)
    if (user->kind == OP_SELECT && user->parent == op->parent && operand(user, 0) == result(op, 0))
      PUSH(op->ctx->arena, users, user);
  for (int k = 1; k < users.count; k++) {
    Builder b = builder_before(users.items[k]);
    set_operand(users.items[k], 0, result(clone_op(&b, op, &(Mapping){.ctx = op->ctx}), 0));
  }
}

static void prepare_region(Fusion *fusion) {
  FOR_OPS (op, fusion->region) unshare_comparison(op);
  Op *rest = NULL; // constants go before it, so that they hold no kernel back
  FOR_OPS (op, fusion->region) {
    if (op->kind == OP_DATA && rest) op_insert(op, fusion->region, rest);
    if (op->kind != OP_DATA && !rest) rest = op;
  }
  FOR_OPS (op, fusion->region) {
    // A tile reads its left side from memory, but folding may have made that a formula.
    if ((op->kind == OP_PRODUCT || op->kind == OP_WINOGRAD) &&
        is_recomputed(source_tensor(operand(op, 0))->op))
      set_operand(op, 0, materialize(fusion, op, operand(op, 0)));
    if (computes_tensor(op) || is_recomputed(op)) continue;
    if (op->kind == OP_EXTRACT) {
      Access access = trace_access(operand(op, 0), shape_of_dims(op->dims));
      set_operand(op, 0, access.tensor);
      op->dims = dims_of_shape(op->ctx, access.position);
    }
    bring_into_regions(fusion, op);
    for (int k = 0; k < op->operands.count; k++)
      if (floats_in(fusion, operand(op, k)->op))
        set_operand(op, k, materialize(fusion, op, operand(op, k)));
  }
}

// --- Kernels

static void build_kernel(const Fusion *fusion, const Group *group) {
  Builder b = builder_before(group->place);
  b.location = group->domain.root->location;
  Op *kernel = emit(&b, OP_KERNEL, NO_VALUES, NO_DIMS);
  enter_region(&b, body_of(kernel));
  Mapping mapping = {.ctx = b.ctx};
  FOR_EACH (op, group->ops) {
    Values inputs = inputs_of(op);
    FOR_EACH (value, inputs) bring(fusion, &b, value, &mapping);
    Op *copy = clone_op(&b, op, &mapping);
    if (op == group->domain.root) set_flag(copy, "root");
  }
  emit(&b, OP_YIELD, mapped_values(&mapping, group->outputs), NO_DIMS);
  FOR_EACH (value, group->outputs) {
    Value *outside = add_result(kernel, value->type);
    outside->name = value->name;
    replace_uses(value, outside);
  }
}

static void fuse_region(Region *region, bool alone) {
  Fusion fusion = {.ctx = region->owner->ctx, .region = region};
  prepare_region(&fusion);
  form_groups(&fusion, alone);

  // Outputs are found first, while every use is still by an op that has a group.
  Map placed = {0};
  FOR_EACH (group, fusion.groups) {
    if (!group->is_gone) group->outputs = group_outputs(&fusion, group);
    if (group->outputs.count) map_put(fusion.ctx->arena, &placed, group->place, group);
  }
  FOR_OPS (op, region) {
    const Group *group = map_get(&placed, op);
    if (group) build_kernel(&fusion, group);
  }
  FOR_OPS_REVERSED (op, region)
    if (computes_tensor(op) || floats_in(&fusion, op)) op_erase(op);

  FOR_OPS (op, region)
    for (int k = 0; k < op->info->regions && has_trait(op, TRANSPARENT); k++)
      fuse_region(&op->regions[k], alone);
}

static void fuse(PassRun *run) {
  FOR_NESTED (op, run->module)
    if (op->kind == OP_SOFTMAX) fail(run->ctx, op->location, "run expand-softmax before fuse");
  FOR_OPS (function, body_of(run->module))
    if (!run->ctx->failed) fuse_region(body_of(function), run->options[OPTION_ALONE]);
}

const Pass fuse_pass = {
    .name = "fuse",
    .summary = "Group tensor ops into kernels",
    .takes = AT(GRAPH),
    .leaves = LEVEL_KERNEL,
    .options = {{"alone", 0, "give each op a kernel of its own"}},
    .run = fuse,
};
