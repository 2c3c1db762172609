// fold-constants: computes at compile time the tensors that depend on no input.
//
//   %w = graph.constant {data = ...}
//   %t = graph.view %w [$1, $0]         =>    %t = graph.constant {data = ...}
//
// They all go into one function, which the driver's evaluator compiles and runs, so tensor ops
// have no second implementation. What would grow much by being stored, such as a broadcast or
// widened weights, is left to run time, unless a graph.copy asks for it.
#include "dialect/graph.h"
#include "ir/clone.h"
#include "passes/analysis/constants.h"
#include "passes/passes.h"

typedef struct Folder {
  Context *ctx;
  Constants constants;
  Ops constant_ops; // in order
  Map visited, needed;
  Values targets;
} Folder;

/// Positions, or a test of them. As a formula, it tells attention which keys a mask hides.
static bool is_position(const Op *op) {
  const Op *only = op->kind == OP_GENERATE ? body_of(op)->first : NULL;
  return only && only->next == body_of(op)->last &&
         (only->kind == OP_HOLDS || (only->kind == OP_DIM && element_of(result(only, 0)) == I32));
}

static bool is_worth_storing(const Folder *f, const Value *value) {
  const Op *op = value->op;
  if (!is_tensor(value->type) || !tensor_bytes(value)) return false;
  if (op->kind == OP_DATA || op->kind == OP_CONSTANT || is_position(op)) return false;
  if (op->kind == OP_COPY) return true;
  if (op->kind == OP_VIEW || op->kind == OP_RESHAPE) {
    const Value *source = operand(op, 0);
    return tensor_bytes(value) <= tensor_bytes(source) &&
           (defined_by(source, OP_DATA) || is_worth_storing(f, source));
  }
  return !stays_narrow(&f->constants, value);
}

/// Marks what to store among the inputs of an op that will run, or else marks their ops as running.
static void want_inputs(Folder *f, const Op *op, Map *running) {
  Arena *arena = f->ctx->arena;
  Values inputs = inputs_of(op);
  FOR_EACH (value, inputs) {
    if (!is_constant(&f->constants, value) || map_get(&f->visited, value)) continue;
    map_put(arena, &f->visited, value, value);
    bool stored = is_worth_storing(f, value);
    if (stored) PUSH(arena, f->targets, value);
    map_put(arena, stored ? &f->needed : running, value->op, value->op);
  }
}

static void scan_region(Folder *f, Region *region, Map *running) {
  FOR_OPS (op, region) {
    note_constants(&f->constants, op);
    if (op->results.count && is_constant(&f->constants, result(op, 0)))
      PUSH(f->ctx->arena, f->constant_ops, op);
    else if (op->kind == OP_FUNC || op->kind == OP_IF || op->kind == OP_LOOP)
      for (int k = 0; k < op->info->regions; k++) scan_region(f, &op->regions[k], running);
    else
      want_inputs(f, op, running);
  }
}

static void find_targets(Folder *f, Op *module) {
  Map running = {0};
  scan_region(f, body_of(module), &running);
  for (int k = f->constant_ops.count - 1; k >= 0; k--) {
    Op *op = f->constant_ops.items[k];
    if (map_get(&running, op)) want_inputs(f, op, &running);
    if (!map_get(&f->needed, op)) continue;
    Values inputs = inputs_of(op);
    FOR_EACH (value, inputs) map_put(f->ctx->arena, &f->needed, value->op, value->op);
  }
}

/// A module that computes the targets, and takes the stored constants as its inputs.
static Op *build_program(Folder *f, Blobs *inputs) {
  Op *module = module_create(f->ctx), *entry = add_function(module, "constants", NULL);
  Builder b = builder_at_end(body_of(entry));
  Mapping mapping = {.ctx = f->ctx};
  FOR_EACH (op, f->constant_ops) {
    if (!map_get(&f->needed, op)) continue;
    if (op->kind != OP_DATA) {
      clone_op(&b, op, &mapping);
      continue;
    }
    Value *input = add_arg(body_of(entry), result(op, 0)->type);
    input->name = arena_printf(f->ctx->arena, "input%d", inputs->count);
    map_value(&mapping, result(op, 0), input);
    PUSH(f->ctx->arena, *inputs, get_blob(op, "data"));
  }
  emit(&b, OP_RETURN, mapped_values(&mapping, f->targets), NO_DIMS);
  Texts names = {0};
  for (int k = 0; k < f->targets.count; k++)
    PUSH(f->ctx->arena, names, arena_printf(f->ctx->arena, "output%d", k));
  set_level(module, LEVEL_GRAPH);
  set_flag(entry, "entry");
  set_texts(entry, "outputs", names);
  return module;
}

static void fold_constants(PassRun *run) {
  Folder f = {.ctx = run->ctx};
  find_targets(&f, run->module);
  if (!f.targets.count || !run->evaluate) return;

  Blobs inputs = {0};
  Op *program = build_program(&f, &inputs);
  const Blob **outputs = NEW_ARRAY(f.ctx->arena, const Blob *, f.targets.count);
  if (!run->evaluate(program, inputs.items, outputs)) return;
  for (int k = 0; k < f.targets.count; k++) {
    Value *target = f.targets.items[k];
    Builder b = builder_before(target->op);
    Value *stored = tensor_of_blob(&b, element_of(target), shape_of(target), outputs[k]);
    stored->name = target->name;
    replace_uses(target, stored);
  }
}

const Pass fold_constants_pass = {
    .name = "fold-constants",
    .summary = "Compute the tensors that depend on no input",
    .takes = AT(GRAPH),
    .run = fold_constants,
};
