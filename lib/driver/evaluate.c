// Computes constants by compiling them for this machine, so that no tensor op is written twice.
#include <stdio.h>
#include <string.h>

#include "dialect/core.h"
#include "driver/driver.h"
#include "target/llvm/llvm.h"

enum { OPT_LEVEL = 1 };

static cairn_value value_at(const Type *type, const Blob *blob) {
  cairn_value value = {.kind = CAIRN_TENSOR,
                       .tensor = {.dtype = (int32_t)type->element,
                                  .rank = type->shape.rank,
                                  .capacity = blob->size,
                                  .data = (void *)blob->bytes}};
  for (int k = 0; k < type->shape.rank; k++) value.tensor.shape[k] = type->shape.at[k]->constant;
  return value;
}

static bool bind_input(const Op *entry, const Type *type, const Blob *blob, cairn_value *value) {
  if (!check_blob_present(entry->ctx, entry->location, blob)) return false;
  if ((uintptr_t)blob->bytes % (size_t)element_bytes(type->element)) {
    const Blob *aligned = blob_allocate(entry->ctx, entry->location, blob->size);
    if (!aligned) return false;
    memcpy((void *)aligned->bytes, blob->bytes, blob->size);
    blob = aligned;
  }
  *value = value_at(type, blob);
  return true;
}

static const Blob *bind_output(const Value *output, cairn_value *value) {
  Context *ctx = output->type->ctx;
  int64_t count = shape_static_count(shape_of(output));
  size_t size;
  if (count < 0 || __builtin_mul_overflow(count, element_bytes(element_of(output)), &size))
    size = SIZE_MAX;
  const Blob *blob = blob_allocate(ctx, output->op ? output->op->location : NULL, size);
  if (blob) *value = value_at(output->type, blob);
  return blob;
}

/// The arguments are made here from the entry's own types. Their checks would be most of the code.
static bool drop_argument_checks(const PassManager *manager, Op *module) {
  Ops ops = nested_ops(module);
  FOR_EACH (op, ops)
    if (op->kind == OP_ASSERT && has_attr(op, "argument")) op_erase(op);
  return run_pipeline_text(manager, module, "dce");
}

/// The pipeline runs without an evaluator, which keeps `fold-constants` from calling back.
static cairn_model *compile_for_host(Op *module) {
  Context *ctx = module->ctx;
  cairn_options options = {ctx, OPT_LEVEL, .manager = {.known = all_passes(ctx)}};
  Targets here = llvm_find_targets(ctx, NULL, NULL);
  if (!here.count || !check_constants_present(module) ||
      !lower_module(&options, module, here.items[0], LEVEL_LEGAL) ||
      !drop_argument_checks(&options.manager, module))
    return NULL;
  const Artifact *artifact =
      artifact_create(ctx, (Recipe){.modules = LIST_OF(Ops, Op *, module), .most_inside = -1});
  return artifact ? llvm_jit(artifact) : NULL;
}

/// A large model is not held twice: as its packed weights grow, the pages of its file go.
typedef struct Eviction {
  const Blob *const *inputs;
  int count;
  int64_t bytes; // moved since they last went
} Eviction;

static void evict_inputs(void *data, int32_t kernel, int64_t flops, int64_t bytes) {
  enum { MOST_KEPT = 128 << 20 };
  Eviction *e = data;
  (void)kernel, (void)flops;
  if ((e->bytes += bytes) < MOST_KEPT) return;
  for (int k = 0; k < e->count; k++) blob_evict(e->inputs[k]);
  e->bytes = 0;
}

bool evaluate_on_host(Op *module, const Blob *const *inputs, const Blob **outputs) {
  Context *ctx = module->ctx;
  const Op *entry = entry_function(module);
  Values args = body_of(entry)->args, results = body_of(entry)->last->operands;
  cairn_value *in = NEW_ARRAY(ctx->arena, cairn_value, args.count);
  cairn_value *out = NEW_ARRAY(ctx->arena, cairn_value, results.count);
  for (int k = 0; k < args.count; k++)
    if (!bind_input(entry, args.items[k]->type, inputs[k], &in[k])) return false;
  for (int k = 0; k < results.count; k++)
    if (!(outputs[k] = bind_output(results.items[k], &out[k]))) return false;

  int remarks = ctx->remarks.count;
  cairn_model *model = compile_for_host(module);
  ctx->remarks.count = remarks; // they are not about the model's own code
  if (!model) return false;
  cairn_pool *pool = cairn_pool_create(0); // without one, this thread does the work
  cairn_runner *runner = cairn_runner_create(model, pool);
  Eviction eviction = {inputs, args.count, 0};
  if (runner) cairn_runner_set_trace(runner, evict_inputs, &eviction);
  cairn_reason why = {"there is not enough memory to compute the model's constants"};
  bool ok = runner && cairn_run(runner, in, args.count, out, results.count) == CAIRN_OK;
  if (runner) (void)snprintf(why.text, sizeof why.text, "%s", cairn_runner_error(runner));
  cairn_runner_destroy(runner);
  cairn_pool_destroy(pool);
  cairn_model_destroy(model);
  return ok || fail(ctx, NULL, "%s", why.text);
}
