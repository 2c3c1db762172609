#include "ir/remark.h"

#include "ir/level.h"
#include "ir/printer.h"

void remark(const Op *op, const char *pattern, ...) {
  Text text = {.arena = op->ctx->arena};
  va_list values;
  va_start(values, pattern);
  text_vprintf(&text, pattern, values);
  va_end(values);
  Remark made = {op, op->location, .subject = op->info->name, .text = text_string(&text)};
  for (; parent_op(made.module); made.module = parent_op(made.module))
    made.function = made.module->symbol;
  if (level_of(made.module) < LEVEL_BUFFER) made.function = NULL;
  PUSH(text.arena, op->ctx->remarks, made);
}

/// A node's name is the model's text, which may hold anything.
static void print_escaped(Text *out, const char *text) {
  Text quoted = {.arena = out->arena};
  print_string(&quoted, text);
  text_append_bytes(out, quoted.chars + 1, quoted.length - 2);
}

void print_remark(Text *out, Context *ctx, const Remark *remark) {
  const Location *at = remark->location;
  if (at && at->line && !at->node) text_printf(out, "%s: ", location_text(ctx, at));
  text_append(out, "remark: ");
  print_escaped(out, at && at->node && at->node_kind ? location_text(ctx, at) : remark->subject);
  text_printf(out, " %s\n", remark->text);
}
