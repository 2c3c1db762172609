// Registering what embedders and plugins add.
#include <dlfcn.h>
#include <string.h>

#include "dialect/extension.h"
#include "driver/api/api.h"
#include "driver/driver.h"
#include "ir/verify.h"

bool cairn_context_fail(cairn_context *context, const cairn_op *op, const char *message) {
  ENTER(context, false);
  return fail(context, op ? op->location : NULL, "%s", message ? message : "failed");
}

const char *cairn_context_keep(cairn_context *context, const char *text) {
  ENTER(context, "");
  return keep_text(context, text);
}

static bool is_word(const char *name) {

  return name && !strchr("0123456789.-", *name) && !name[strspn(name, WORD_CHARACTERS ".-")];
}

static bool refuse_twin(Context *ctx, const char *what, const char *name) {
  return fail_as(ctx, FAULT_USAGE, NULL, "there is %s named '%s' already", what, name);
}

static bool verify_custom_op(Op *op) {
  const CustomOp *custom = (const CustomOp *)op->info;
  for (int k = 0; k < op->operands.count + op->results.count; k++) {
    const Value *value =
        k < op->operands.count ? operand(op, k) : result(op, k - op->operands.count);
    if (!is_tensor(value->type)) return invalid(op, "takes and gives only tensors");
  }
  if (custom->verify) custom->verify(op, custom->user);
  return !op->ctx->failed;
}

bool cairn_register_op(cairn_context *context, const char *name,
                       void (*verify)(const cairn_op *op, void *user), cairn_expansion *expand,
                       void *user) {
  ENTER(context, false);
  if (context->failed ||
      !CHECK_CALL(context, is_word(name) && strchr(name, '.') && !strchr(name, '-')))
    return false;
  if (map_get_text(&context->ops, name)) return refuse_twin(context, "an op", name);
  CustomOp *op = NEW(context->arena, CustomOp);
  *op = (CustomOp){{OP_CUSTOM, keep_text(context, name), DIALECT_CUSTOM, 0, ANY, ANY, 0,
                    PURE | OPEN, .verify = verify_custom_op},
                   verify,
                   expand,
                   user};
  map_put_text(context->arena, &context->ops, name, &op->info);
  return true;
}

typedef struct CustomPass {
  Pass pass; // first, so that a run's `pass` leads here
  void (*run)(Op *module, void *user);
  void *user;
} CustomPass;

static void run_custom_pass(PassRun *run) {
  const CustomPass *custom = (const CustomPass *)run->pass;
  custom->run(run->module, custom->user);
}

bool cairn_register_pass(cairn_context *context, const char *name, const char *summary,
                         void (*run)(cairn_op *module, void *user), void *user) {
  ENTER(context, false);
  if (context->failed || !CHECK_CALL(context, is_word(name) && run)) return false;
  Passes known = all_passes(context);
  FOR_EACH (pass, known)
    if (!strcmp(pass->name, name)) return refuse_twin(context, "a pass", name);
  CustomPass *custom = NEW(context->arena, CustomPass);
  *custom = (CustomPass){{keep_text(context, name), keep_text(context, summary),
                          .takes = AT_ANY_LEVEL, .is_foreign = true, .run = run_custom_pass},
                         run,
                         user};
  PUSH(context->arena, extensions_of(context)->passes, &custom->pass);
  return true;
}

bool cairn_register_operator(cairn_context *context, const char *domain, const char *name,
                             cairn_expansion *import, void *user) {
  ENTER(context, false);
  if (context->failed || !CHECK_CALL(context, name && import)) return false;
  PUSH(context->arena, extensions_of(context)->operators,
       (CustomOperator){keep_text(context, domain), keep_text(context, name), import, user});
  return true;
}

bool cairn_register_generator(cairn_context *context, const char *name, cairn_acceptor *accepts,
                              cairn_generator *generate, void *user) {
  ENTER(context, false);
  if (context->failed || !CHECK_CALL(context, is_word(name) && generate)) return false;
  if (find_generator(context, name)) return refuse_twin(context, "a code generator", name);
  PUSH(context->arena, extensions_of(context)->generators,
       (Generator){keep_text(context, name), accepts, generate, user});
  return true;
}

/// It is never unloaded, as a compiled model may point into it.
bool load_plugin(Context *ctx, const char *path) {
  const char *file = strchr(path, '/') ? path : arena_printf(ctx->arena, "./%s", path);
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (!library) return fail(ctx, NULL, "cannot load the plugin '%s': %s", path, dlerror());
  const cairn_plugin *plugin = dlsym(library, "cairn_plugin_entry");
  if (!plugin)
    fail(ctx, NULL, "'%s' is no plugin: it does not define cairn_plugin_entry", path);
  else if (plugin->version < 1 || plugin->version > CAIRN_PLUGIN_VERSION || !plugin->start)
    fail(ctx, NULL,
         "the plugin '%s' has version %d, but this Cairn loads those up to %d\n"
         "  build it again with this Cairn's headers",
         path, plugin->version, CAIRN_PLUGIN_VERSION);
  else
    plugin->start(ctx);
  dlclose(library);
  return !ctx->failed;
}
