// hoist-asserts: moves the checks that need only the inputs' sizes to the start of their function,
// so that they come before any memory is planned or any work is done. A check that makes one size
// equal to others then replaces that size in all that follows.
//
//   %y = exp %x : tensor<[m], f32>           %ok = holds [m - n, n - m]
//   %ok = holds [m - n, n - m]         =>    assert %ok [m, n]
//   assert %ok [m, n]                        %y = exp %x : tensor<[n], f32>
//
// Nothing leaves an `if` or a `loop`, which may not run.
#include "dialect/core.h"
#include "ir/clone.h"
#include "passes/passes.h"

/// Whether the op can run first of all, given the ops that have moved there.
static bool can_lead(const Op *op, const Map *leading) {
  bool scalar = op->results.count == 1 && result(op, 0)->type->kind == TYPE_SCALAR;
  if (op->kind != OP_ASSERT && !(scalar && has_trait(op, PURE) && !is_index(result(op, 0)->type)))
    return false;
  FOR_EACH (value, op->operands)
    if (!value->op || !map_get(leading, value->op)) return false;
  Values symbols = {0};
  collect_op_symbols(op, &symbols);
  FOR_EACH (symbol, symbols)
    if (symbol->op) return false;
  return true;
}

/// If the assert says that a symbol equals an expression over older ones, records that.
static bool learn_equality(const Op *check, Mapping *facts) {
  const Op *condition = defined_by(operand(check, 0), OP_HOLDS);
  if (!condition || condition->dims.count != 2) return false;
  if (!dim_is(dim_add(condition->dims.items[0], condition->dims.items[1]), 0)) return false;
  const Dim *zero = mapped_dim(facts, condition->dims.items[0]);
  if (dim_is_constant(zero)) return false;
  const Dim *newest = dim_of_atom(check->ctx, zero->terms[zero->count - 1].factors[0]);
  const Dim *slope = dim_as_symbol(newest) ? dim_slope(zero, newest) : NULL;
  if (!slope || !(dim_is(slope, 1) || dim_is(slope, -1))) return false;
  const Dim *value = dim_sub(newest, dim_mul(slope, zero));
  if (value->range.low < newest->range.low) return false; // that would lose a known bound

  FOR_EACH (symbol, check->parent->args) {
    if (!is_index(symbol->type)) continue;
    const Dim *known = mapped_dim(facts, dim_symbol(symbol));
    map_symbol(facts, symbol, dim_substitute(known, dim_as_symbol(newest), value));
  }
  return true;
}

static void hoist_in(Op *function) {
  Region *body = body_of(function);
  Map leading = {0};
  Mapping facts = {.ctx = function->ctx};
  bool learnt = false;
  Op *rest = NULL; // the first op that stays
  FOR_OPS (op, body) {
    if (!can_lead(op, &leading)) {
      if (!rest) rest = op;
      continue;
    }
    if (rest) op_insert(op, body, rest);
    map_put(op->ctx->arena, &leading, op, op);
    if (op->kind == OP_ASSERT && learn_equality(op, &facts)) learnt = true;
  }
  for (Op *op = rest; op && learnt; op = op->next) remap_op(op, &facts);
}

static void hoist_asserts(PassRun *run) {
  FOR_OPS (function, body_of(run->module)) hoist_in(function);
}

const Pass hoist_asserts_pass = {
    .name = "hoist-asserts",
    .summary = "Check the inputs' sizes first, and use the equalities that the checks give",
    .takes = AT_ANY_LEVEL & ~AT(LEGAL),
    .run = hoist_asserts,
};
