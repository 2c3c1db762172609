// pack-weights: lays out each product's operands as its schedule needs them.
//
//   %y = graph.matmul %x, %w    =>    %p = graph.copy (%w cut into panels as wide as a tile)
//                                     %y = graph.product %x, %p
//
// A convolution becomes a product whose left side is a sliding view of its padded input, or a
// graph.winograd. A depthwise one stays. fold-constants computes the copies. An op that has no
// schedule yet gets the one that `schedule` would give it.
#include "dialect/precision.h"
#include "passes/passes.h"
#include "passes/schedule/operands.h"
#include "passes/schedule/round_factors.h"

enum { OPTION_WINOGRAD };

/// Winograd's algorithm rounds only after its transforms. Without an instruction for bf16, rounding
/// the weights alone still halves what is read.
static void round_operands(Site *site, Constants *constants, const Schedule *schedule) {
  Op *op = site->op, *before = op->previous;
  Builder b = builder_before(op);
  if (schedule->kind != &direct_schedule || element_of(operand(op, 0)) != F32) return;
  Value *weights = operand(op, 1);
  if (rounds_factors(op, schedule))
    site->op = round_factors(op, schedule->multiply);
  else if (precision_of(site->module, op) == PRECISION_BF16 && is_constant(constants, weights) &&
           !find_multiply(site->target, BF16, false) && !stays_narrow(constants, weights))
    set_operand(op, 1, cast(&b, copy_tensor(&b, cast(&b, weights, BF16)), F32));
  for (op = before ? before->next : site->op->parent->first; op != site->op; op = op->next)
    note_constants(constants, op);
}

static void pack(Site *site, Constants *constants) {
  Schedule schedule = choose_schedule(site);
  round_operands(site, constants, &schedule);
  Builder b = builder_before(site->op);
  Value *packed =
      schedule.kind && schedule.kind->pack ? schedule.kind->pack(&b, site, &schedule) : NULL;
  if (!packed) return;
  write_schedule(source_tensor(packed)->op, &schedule);
  replace_op(site->op, packed);
}

static void pack_weights(PassRun *run) {
  Constants constants = {0};
  Site site = {.module = run->module,
               .constants = &constants,
               .barred = run->options[OPTION_WINOGRAD] ? NULL : &winograd_schedule};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    note_constants(&constants, op);
    site.op = op;
    Builder b = builder_before(op);
    if (is_scheduled_early(&constants, op))
      pack(&site, &constants);
    else if (op->kind == OP_MATMUL) // its kernel packs the right side as it goes
      set_operand(op, 0, as_left_side(&b, op, operand(op, 0)));
  }
}

const Pass pack_weights_pass = {
    .name = "pack-weights",
    .summary = "Lay out each product's operands for its schedule",
    .takes = AT(GRAPH),
    .options = {{"winograd", 1, "as for the pass schedule, where that has not run"}},
    .run = pack_weights,
};
