// The public face of contexts, errors and the list of passes.
#include <inttypes.h>

#include "dialect/extension.h"
#include "dialect/ops.h"
#include "driver/driver.h"

const char *cairn_compiler_version(void) { return CAIRN_VERSION; }

static bool add_dialects(Context *ctx) {
  ENTER(ctx, false);
  register_dialects(ctx);
  return true;
}

cairn_context *cairn_context_create(void) {
  Context *ctx = context_create();
  if (ctx && add_dialects(ctx)) return ctx;
  context_destroy(ctx);
  return NULL;
}

void cairn_context_destroy(cairn_context *context) { context_destroy(context); }

static const char *full_text(Context *ctx, Diagnostic error) {
  const char *place = location_text(ctx, error.location);
  const char *gap = *place ? ": " : "";
  const char *note = error.fault == FAULT_BUG ? "\n  this is a bug in Cairn; please report it" : "";
  // Editors look for file:line:column at the start of a line.
  if (error.location && error.location->line && !error.location->node)
    return arena_printf(ctx->arena, "%s%serror: %s%s", place, gap, error.message, note);
  return arena_printf(ctx->arena, "error: %s%s%s%s", place, gap, error.message, note);
}

const cairn_diagnostic *cairn_context_error(cairn_context *context) {
  static const cairn_diagnostic no_memory = {CAIRN_FAULT_INPUT, "error: out of memory",
                                             "out of memory", 0, 0};
  static const cairn_fault faults[] = {[FAULT_INPUT] = CAIRN_FAULT_INPUT,
                                       [FAULT_USAGE] = CAIRN_FAULT_USAGE,
                                       [FAULT_BUG] = CAIRN_FAULT_BUG};
  ENTER(context, &no_memory);
  if (!context->failed) return NULL;
  Diagnostic error = context->error;
  cairn_diagnostic *diagnostic = NEW(context->arena, cairn_diagnostic);
  *diagnostic = (cairn_diagnostic){.fault = faults[error.fault],
                                   .text = full_text(context, error),
                                   .message = error.message,
                                   .line = error.location ? error.location->line : 0,
                                   .column = error.location ? error.location->column : 0};
  return diagnostic;
}

static void tell_handler(Context *ctx) {
  const Extensions *extensions = extensions_of(ctx);
  extensions->handler(cairn_context_error(ctx), extensions->handler_user);
}

void cairn_context_set_handler(cairn_context *context, cairn_handler *handler, void *user) {
  ENTER(context);
  extensions_of(context)->handler = handler;
  extensions_of(context)->handler_user = user;
  context->on_failure = handler ? tell_handler : NULL;
}

const cairn_pass_info *cairn_pass_at(cairn_context *context, int position) {
  ENTER(context, NULL);
  Passes passes = all_passes(context);
  if (position < 0 || position >= passes.count) return NULL;
  const Pass *pass = passes.items[position];
  Text options = {.arena = context->arena};
  for (int k = 0; k < MAX_PASS_OPTIONS && pass->options[k].name; k++)
    text_printf(&options, "%s=%" PRId64 ": %s\n", pass->options[k].name, pass->options[k].fallback,
                pass->options[k].help);
  cairn_pass_info *info = NEW(context->arena, cairn_pass_info);
  *info = (cairn_pass_info){pass->name, pass->summary, text_string(&options)};
  return info;
}
