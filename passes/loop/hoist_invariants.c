// hoist-invariants: computes before a loop what is the same in every iteration.
//
//   loop.for [0, n] (%i) {                 %s = mul %a, %b : f32
//     %s = mul %a, %b : f32          =>    loop.for [0, n] (%i) {
//     loop.store %s, %y [i]                  loop.store %s, %y [i]
//
// Nothing leaves a parallel loop, whose body becomes a function that would have to be passed it,
// and nothing leaves an `if`.
#include "dialect/loop.h"
#include "passes/passes.h"

/// Whether the op is harmless where the loop would not have reached it. An extract may then lie
/// outside its tensor, and a symbol outside its bounds.
static bool can_run_early(const Op *op) {
  if (!has_trait(op, PURE) || op->info->dialect == DIALECT_GRAPH) return false;
  FOR_EACH (value, op->results)
    if (is_index(value->type) || is_tensor(value->type)) return false;
  return true;
}

static bool is_invariant(const Op *op) {
  FOR_EACH (value, op->operands)
    if (home_of(value) == op->parent) return false;
  Values symbols = {0};
  collect_op_symbols(op, &symbols);
  FOR_EACH (symbol, symbols)
    if (home_of(symbol) == op->parent) return false;
  return true;
}

/// Inner loops come first, so that an op moves out as far as it can.
static void hoist(Op *owner) {
  for (int k = 0; k < owner->info->regions; k++)
    FOR_OPS (op, &owner->regions[k]) hoist(op);
  if (owner->kind != OP_LOOP && (owner->kind != OP_FOR || loop_kind(owner) == LOOP_PARALLEL))
    return;
  FOR_OPS (op, body_of(owner)) {
    if (can_run_early(op) && is_invariant(op)) op_insert(op, owner->parent, owner);
  }
}

static void run_hoist_invariants(PassRun *run) { hoist(run->module); }

const Pass hoist_invariants_pass = {
    .name = "hoist-invariants",
    .summary = "Move arithmetic and views that do not change out of loops",
    .takes = AT(LOOP),
    .run = run_hoist_invariants,
};
