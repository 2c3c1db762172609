// Takes a module down from the level that it is at.
#include "dialect/core.h"
#include "driver/driver.h"
#include "ir/clone.h"
#include "ir/verify.h"

Context *context_of_module(const cairn_module *module) { return module ? module->op->ctx : NULL; }

bool is_usable(const cairn_module *module) { return module && !module->op->ctx->failed; }

bool is_ready(const cairn_module *module) {
  if (!is_usable(module) || !module->is_open) return is_usable(module);
  if (level_of(module->op) != LEVEL_LEGAL) set_level(module->op, highest_level(module->op));
  return verify_module(module->op);
}

bool run_pipeline_text(const PassManager *manager, Op *module, const char *text) {
  Pipeline pipeline = {0};
  return parse_pipeline(module->ctx, manager->known, text, &pipeline) &&
         run_pipeline(manager, module, pipeline);
}

static void retarget(Op *module, Target target) {
  // `legalize-index` has fixed the width.
  if (level_of(module) == LEVEL_LEGAL) target.index_bits = target_of(module).index_bits;
  set_target(module, target);
}

bool lower_module(const cairn_options *options, Op *module, Target target, Level level) {
  retarget(module, target);
  return run_pipeline_text(&options->manager, module,
                           options->pipeline ? options->pipeline
                                             : pipeline_between(options, level_of(module), level));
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
  if (!pipeline) pipeline = pipeline_between(options, level_of(module->op), LEVEL_LEGAL);
  return run_pipeline_text(&options->manager, module->op, pipeline);
}
