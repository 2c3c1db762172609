// dce: removes the ops, functions and results of control flow that nothing observable needs.
//
//   %a, %b = if %c { yield %x, %y } ...          %a = if %c { yield %x } ...
//   %d = neg %b : f32                      =>    return %a
//   return %a
//
// It marks from effects and returned values and sweeps the rest, so a value that only feeds itself
// around a loop goes too. Appearing in a dim, a type or a bound is a use. A write to a buffer that
// the function allocates matters only once something else needs that buffer.
#include "dialect/loop.h"
#include "passes/passes.h"

typedef struct Marker {
  Context *ctx;
  Map live;      // ops, values, and the dims that have been searched for symbols
  Map functions; // by name
  Map writes;    // for each allocation that is not live yet, the Ops that write to it
  Ops new_ops;   // live, with what they need still to be marked
  Values new_values;
} Marker;

/// An op that passes values through its regions does so in channels. The k-th channel is the k-th
/// entry, where there is one, of its inputs, its region's arguments, its yields and its results.
/// This says how many leading entries of each list come before the channels.
typedef struct Flow {
  bool exists;
  int dims, operands, args, yielded, results;
} Flow;

static Flow flow_of(const Op *op) {
  switch (op->kind) {
  case OP_KERNEL: return (Flow){.exists = true};
  case OP_IF: return (Flow){.exists = true, .operands = 1};
  case OP_FOR: return (Flow){.exists = true, .dims = 2, .args = 1};
  case OP_LOOP:
    return (Flow){true, .dims = 1, .operands = 1, .args = 1, .yielded = 1, .results = 1};
  default: return (Flow){0};
  }
}

static bool is_live(const Marker *m, const void *thing) { return map_get(&m->live, thing); }

static bool mark(Marker *m, const void *thing) {
  if (!thing || is_live(m, thing)) return false;
  map_put(m->ctx->arena, &m->live, thing, thing);
  return true;
}

static void mark_op(Marker *m, Op *op) {
  if (mark(m, op)) PUSH(m->ctx->arena, m->new_ops, op);
}

static void mark_value(Marker *m, Value *value) {
  if (mark(m, value)) PUSH(m->ctx->arena, m->new_values, value);
}

static void mark_values(Marker *m, Values values, int count) {
  for (int k = 0; k < count; k++) mark_value(m, values.items[k]);
}

static void mark_dim(Marker *m, const Dim *dim) {
  if (!mark(m, dim)) return;
  Values symbols = {0};
  dim_collect_symbols(dim, &symbols);
  FOR_EACH (symbol, symbols) mark_value(m, symbol);
}

static void mark_inputs(Marker *m, const Op *op, int dims, int operands) {
  for (int k = 0; k < dims; k++) mark_dim(m, op->dims.items[k]);
  mark_values(m, op->operands, operands);
}

/// Channels run through the dims first, and then through the operands.
static void mark_channel_input(Marker *m, const Op *op, int dims, int operands, int channel) {
  int at_dim = dims + channel, at_operand = operands + at_dim - op->dims.count;
  if (at_dim < op->dims.count)
    mark_dim(m, op->dims.items[at_dim]);
  else if (at_operand < op->operands.count)
    mark_value(m, operand(op, at_operand));
}

static void mark_channel(Marker *m, const Op *op, Flow flow, int channel) {
  mark_value(m, result(op, flow.results + channel));
  mark_channel_input(m, op, flow.dims, flow.operands, channel);
  for (int k = 0; k < op->info->regions; k++) {
    const Region *region = &op->regions[k];
    if (flow.args + channel < region->args.count) mark_value(m, arg(region, flow.args + channel));
    mark_channel_input(m, region->last, 0, flow.yielded, channel);
  }
}

static Value *written_allocation(const Op *op) {
  Value *buffer = op->kind == OP_WRITE ? operand(op, 1) : accessed_buffer(op);
  if (!buffer) return NULL;
  buffer = root_buffer(buffer);
  return defined_by(buffer, OP_ALLOC) || defined_by(buffer, OP_LOCAL) ? buffer : NULL;
}

static void mark_effect(Marker *m, Op *op) {
  Value *allocation = written_allocation(op);
  if (!allocation || is_live(m, allocation)) {
    mark_op(m, op);
    return;
  }
  Ops *writes = map_get(&m->writes, allocation);
  if (!writes) map_put(m->ctx->arena, &m->writes, allocation, writes = NEW(m->ctx->arena, Ops));
  PUSH(m->ctx->arena, *writes, op);
}

static void mark_effects_inside(Marker *m, const Op *owner) {
  for (int k = 0; k < owner->info->regions; k++) {
    FOR_OPS (op, &owner->regions[k]) {
      if (has_trait(op, TRANSPARENT))
        mark_effects_inside(m, op);
      else if (!has_trait(op, PURE | READS | ALLOCATES | TERMINATOR))
        mark_effect(m, op);
    }
  }
}

static void mark_needs_of_op(Marker *m, Op *op) {
  if (op->kind != OP_FUNC) mark_op(m, parent_op(op));
  if (op->symbol) mark_op(m, map_get_text(&m->functions, op->symbol));
  if (!has_trait(op, TRANSPARENT)) mark_effects_inside(m, op);
  Flow flow = flow_of(op);
  if (!flow.exists)
    flow = (Flow){
        .dims = op->dims.count, .operands = op->operands.count, .results = op->results.count};
  mark_inputs(m, op, flow.dims, flow.operands);
  mark_values(m, op->results, flow.results);
  for (int k = 0; k < op->info->regions; k++) {
    const Region *region = &op->regions[k];
    mark_values(m, region->args, flow.exists ? flow.args : region->args.count);
    if (flow.exists)
      mark_values(m, region->last->operands, flow.yielded);
    else
      mark_op(m, region->last);
  }
}

static void mark_needs_of_value(Marker *m, Value *value) {
  Values symbols = {0};
  collect_value_symbols(value, &symbols);
  mark_values(m, symbols, symbols.count);
  const Ops *writes = map_get(&m->writes, value);
  if (writes)
    FOR_EACH (write, *writes) mark_op(m, write);

  Op *op = value->op ? value->op : value->region->owner;
  mark_op(m, op);
  Flow flow = flow_of(op);
  int channel = value->position - (value->op ? flow.results : flow.args);
  if (flow.exists && channel >= 0) mark_channel(m, op, flow, channel);
}

static void sweep_values(const Marker *m, Values *values) {
  int kept = 0;
  FOR_EACH (value, *values)
    if (is_live(m, value)) values->items[kept++] = value;
  values->count = kept;
  renumber(*values);
}

/// `channels` has the result of each channel.
static void sweep_inputs(const Marker *m, Op *op, int dims, int operands, Value **channels) {
  Dims kept_dims = {0};
  Values kept_operands = {0};
  for (int k = 0; k < op->dims.count; k++)
    if (k < dims || is_live(m, *channels++)) PUSH(m->ctx->arena, kept_dims, op->dims.items[k]);
  for (int k = 0; k < op->operands.count; k++)
    if (k < operands || is_live(m, *channels++)) PUSH(m->ctx->arena, kept_operands, operand(op, k));
  op->dims = kept_dims;
  set_operands(op, kept_operands);
}

static void sweep_channels(const Marker *m, Op *op, Flow flow) {
  if (op->results.count == flow.results) return;
  Value **channels = op->results.items + flow.results;
  sweep_inputs(m, op, flow.dims, flow.operands, channels);
  for (int k = 0; k < op->info->regions; k++) {
    sweep_inputs(m, op->regions[k].last, 0, flow.yielded, channels);
    sweep_values(m, &op->regions[k].args);
  }
  sweep_values(m, &op->results);
}

static void sweep(const Marker *m, Op *owner) {
  Flow flow = flow_of(owner);
  if (flow.exists) sweep_channels(m, owner, flow);
  for (int k = 0; k < owner->info->regions; k++) {
    FOR_OPS_REVERSED (op, &owner->regions[k]) {
      if (is_live(m, op))
        sweep(m, op);
      else if (!has_trait(op, TERMINATOR))
        op_erase(op);
    }
  }
}

static void run_dce(PassRun *run) {
  Marker m = {.ctx = run->ctx};
  // Without an entry, any function may be the one that is wanted.
  const Op *entry = entry_function(run->module);
  FOR_OPS (function, body_of(run->module)) {
    map_put_text(run->ctx->arena, &m.functions, function->symbol, function);
    if (!entry || function == entry || has_attr(function, "arena_size")) mark_op(&m, function);
  }
  while (m.new_ops.count || m.new_values.count) {
    if (m.new_ops.count)
      mark_needs_of_op(&m, m.new_ops.items[--m.new_ops.count]);
    else
      mark_needs_of_value(&m, m.new_values.items[--m.new_values.count]);
  }
  sweep(&m, run->module);
}

const Pass dce_pass = {
    .name = "dce",
    .summary = "Remove ops, results and functions that nothing needs",
    .takes = AT_ANY_LEVEL,
    .run = run_dce,
};
