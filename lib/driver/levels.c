// Takes a module down from the level that it is at.
#include "dialect/core.h"
#include "driver/driver.h"
#include "ir/clone.h"
#include "ir/verify.h"

Context *context_of_module(const cairn_module *module) { return module ? module->op->ctx : NULL; }

bool is_usable(const cairn_module *module) { return module && !module->op->ctx->failed; }

bool is_ready(const cairn_module *module) {
  return is_usable(module) && (!module->is_open || verify_module(module->op));
}

static bool has_tensor(Values values) {
  FOR_EACH (value, values)
    if (is_tensor(value->type)) return true;
  return false;
}

Level level_of(const Op *module) {
  if (has_attr(module, "legal")) return LEVEL_LEGAL;
  bool has_tensors = false;
  FOR_NESTED (op, module) {
    if (op->kind == OP_KERNEL) return LEVEL_GRAPH;
    if (op->kind == OP_READ || op->kind == OP_WRITE) return LEVEL_BUFFER;
    has_tensors |= has_tensor(op->results) || has_tensor(op->operands);
  }
  return has_tensors ? LEVEL_SOURCE : LEVEL_LOOP;
}

bool run_pipeline_text(const PassManager *manager, Op *module, const char *text) {
  Pipeline pipeline = {0};
  return parse_pipeline(module->ctx, manager->known, text, &pipeline) &&
         run_pipeline(manager, module, pipeline);
}

static void retarget(Op *module, Target target) {
  // `legalize-index` has fixed the width.
  if (has_attr(module, "legal")) target.index_bits = target_of(module).index_bits;
  set_target(module, target);
}

bool lower_module(const cairn_options *options, Op *module, Target target, Level level) {
  retarget(module, target);
  return run_pipeline_text(&options->manager, module,
                           options->pipeline ? options->pipeline
                                             : pipeline_between(module->ctx, options->opt_level,
                                                                level_of(module), level));
}

Op *copy_module(const Op *module) {
  Op *copy = module_create(module->ctx);
  FOR_EACH (attr, module->attrs) set_attr(copy, attr);
  Builder b = builder_at_end(body_of(copy));
  clone_body(&b, body_of(module), &(Mapping){.ctx = module->ctx});
  return copy;
}

bool cairn_module_run_passes(cairn_module *module, const char *pipeline) {
  ENTER(context_of_module(module), false);
  if (!is_ready(module)) return false;
  const cairn_options *options = &module->options;
  if (options->triple || options->cpu) {
    Targets targets = llvm_find_targets(options->ctx, options->triple, options->cpu);
    if (!targets.count) return false;
    retarget(module->op, targets.items[0]);
  }
  if (!pipeline) pipeline = options->pipeline;
  if (!pipeline)
    pipeline =
        pipeline_between(options->ctx, options->opt_level, level_of(module->op), LEVEL_LEGAL);
  return run_pipeline_text(&options->manager, module->op, pipeline);
}
