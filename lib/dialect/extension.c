#include "dialect/extension.h"

#include <string.h>

Extensions *extensions_of(Context *ctx) {
  if (!ctx->extensions) ctx->extensions = NEW(ctx->arena, Extensions);
  return ctx->extensions;
}

const Generator *find_generator(Context *ctx, const char *name) {
  const Extensions *all = extensions_of(ctx);
  for (int k = 0; k < all->generators.count; k++)
    if (!strcmp(all->generators.items[k].name, name)) return &all->generators.items[k];
  return NULL;
}

const char *generator_for(const Op *op) {
  FOR_EACH (generator, extensions_of(op->ctx)->generators)
    if (generator.accepts && generator.accepts(op, generator.user)) return generator.name;
  return NULL;
}

Value **run_expansion(Builder *b, const Op *op, int count, cairn_expansion *expand, void *user) {
  Value **results = NEW_ARRAY(b->ctx->arena, Value *, count + 1);
  expand(b, op, results, user);
  for (int k = 0; k < count; k++)
    if (!results[k] || !is_tensor(results[k]->type))
      fail(b->ctx, op->location, "its expansion gave no tensor for result %d", k);
  return b->ctx->failed ? NULL : results;
}
