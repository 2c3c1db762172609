#include "ir/remark.h"

#include "ir/printer.h"

/// A node's name is the model's text, which may hold anything.
static void name_subject(Text *out, const Op *op) {
  const Location *at = op->location;
  if (!at || !at->node || !at->node_kind) {
    text_append(out, op->info->name);
    return;
  }
  Text quoted = {.arena = out->arena};
  print_string(&quoted, location_text(op->ctx, at));
  text_append_bytes(out, quoted.chars + 1, quoted.length - 2);
}

void remark(const Op *op, const char *pattern, ...) {
  Text text = {.arena = op->ctx->arena};
  name_subject(&text, op);
  text_append(&text, " ");
  va_list values;
  va_start(values, pattern);
  text_vprintf(&text, pattern, values);
  va_end(values);
  const Op *function = op;
  while (function && !has_trait(function, ISOLATED)) function = parent_op(function);
  PUSH(text.arena, op->ctx->remarks,
       (Remark){op->location, function ? function->symbol : NULL, text_string(&text)});
}
