#include "passes/analysis/twins.h"

#include "ir/print.h"

Op *first_twin(Map *seen, Op *function) {
  Arena scratch = {0};
  Text text = {.arena = &scratch};
  if (!function->symbol) function->symbol = "twin";
  print_op(&text, function, (PrintOptions){.anonymous = true});
  Op *first = map_get_text(seen, text_string(&text));
  if (!first) map_put_text(function->ctx->arena, seen, text_string(&text), first = function);
  arena_release(&scratch);
  return first;
}

Op *share_function(Op *module, Map *seen, Op *function, const char *name, Op *before) {
  Op *first = first_twin(seen, function);
  if (first == function) insert_function(module, function, name, before);
  return first;
}
