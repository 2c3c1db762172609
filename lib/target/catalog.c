// One walk over a module, which numbers things in the order of its text.

#include "target/catalog.h"

#include <string.h>

#include "cairn/abi.h"
#include "support/integer.h"

static const char identifier_characters[] =
    "0123456789_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

static Arena *arena_of(const Catalog *catalog) { return catalog->module->ctx->arena; }

// A map cannot hold 0, so it holds each number plus one.
static const void *as_entry(int number) { return (void *)(intptr_t)(number + 1); }
static int as_number(const void *entry) { return (int)(intptr_t)entry - 1; }

int catalog_number(const Catalog *catalog, const Op *op) {
  return as_number(map_get(&catalog->numbers, op));
}

Op *catalog_callee(const Catalog *catalog, const Op *op) {
  return map_get_text(&catalog->functions, op->symbol);
}

bool catalog_can_fail(const Catalog *catalog, const Op *function) {
  return map_get(&catalog->fallible, function);
}

const char *function_symbol(const Catalog *catalog, const Op *function) {
  return map_get(&catalog->symbols, function);
}

const char *weight_symbol(const Catalog *catalog, int number) {
  return arena_printf(arena_of(catalog), "%s.weights.w%d", catalog->name, number);
}

const char *export_symbol(const Catalog *catalog, const char *suffix) {
  return arena_printf(arena_of(catalog), "%s_%s", catalog->name, suffix);
}

/// Weights are told apart by their first bytes, so most of them are never read here.
static int add_weight(Catalog *catalog, const Op *op, Map *seen) {
  const Blob *blob = get_blob(op, "data");
  if (!blob || (blob->size && !blob->bytes)) {
    fail(op->ctx, op->location, "the data of a constant is missing%s%s",
         blob && blob->file ? ": it was in " : "", blob && blob->file ? blob->file : "");
    return 0;
  }
  uint64_t key[] = {blob->size, hash_bytes(blob->bytes, blob->size < 1024 ? blob->size : 1024)};
  const Weight *rival = map_get_bytes(seen, key, sizeof key);
  for (const Weight *other = rival; other; other = other->rival)
    if (!blob->size || other->blob->bytes == blob->bytes ||
        memcmp(other->blob->bytes, blob->bytes, blob->size) == 0)
      return other->number;

  Weight *weight = NEW(arena_of(catalog), Weight);
  *weight = (Weight){blob, catalog->weight_bytes, rival, catalog->weights.count};
  catalog->weight_bytes += (uint64_t)round_up((int64_t)blob->size, CAIRN_ALIGNMENT);
  map_put_bytes(arena_of(catalog), seen, key, sizeof key, weight);
  PUSH(arena_of(catalog), catalog->weights, weight);
  return weight->number;
}

static const char *message_of(const Op *op) {
  const char *message = get_text(op, "message", "");
  if (!has_attr(op, "dtypes")) return message;
  Text typed = {.arena = op->ctx->arena};
  for (const char *at = message; *at; at++) {
    text_append_bytes(&typed, at, 1);
    if (at[0] == '{' && at[1] == '}') text_append(&typed, "t");
    if (at[0] == '{' && at[1] == '{') text_append_bytes(&typed, ++at, 1);
  }
  return text_string(&typed);
}

static int add_site(Catalog *catalog, const Op *op, Map *seen) {
  Arena *arena = arena_of(catalog);
  Site site = {get_text(op, "where", ""), message_of(op)};
  const char *key = arena_printf(arena, "%zu %s%s", strlen(site.where), site.where, site.message);
  if (!map_get_text(seen, key)) {
    map_put_text(arena, seen, key, as_entry(catalog->sites.count));
    PUSH(arena, catalog->sites, site);
  }
  return as_number(map_get_text(seen, key));
}

static bool is_site(const Op *op) {
  return op->kind == OP_ASSERT || op->kind == OP_OUTPUT || op->kind == OP_RESIZE ||
         op->kind == OP_ARENA;
}

static void number_ops(Catalog *catalog) {
  Map weights = {0}, sites = {0};
  FOR_NESTED (op, catalog->module) {
    int number = catalog->kernels.count;
    if (op->kind == OP_TRACE)
      PUSH(arena_of(catalog), catalog->kernels, op);
    else if (op->kind == OP_WEIGHT)
      number = add_weight(catalog, op, &weights);
    else if (is_site(op))
      number = add_site(catalog, op, &sites);
    else
      continue;
    map_put(arena_of(catalog), &catalog->numbers, op, as_entry(number));
  }
}

static const char *choose_symbol(Catalog *catalog, const Op *function, Map *taken) {
  if (function == catalog->entry) return export_symbol(catalog, "run");
  if (function == catalog->arena_query) return export_symbol(catalog, "arena_size");
  Arena *arena = arena_of(catalog);
  char *plain = arena_copy_text(arena, function->symbol, strlen(function->symbol));
  for (char *at = plain; *(at += strspn(at, identifier_characters));) *at = '_';
  const char *symbol = arena_printf(arena, "%s.%s", catalog->name, plain);
  if (map_get_text(taken, symbol)) symbol = arena_printf(arena, "%s.%zu", symbol, taken->count);
  map_put_text(arena, taken, symbol, function);
  return symbol;
}

static void name_functions(Catalog *catalog) {
  Map taken = {0};
  FOR_OPS (function, body_of(catalog->module)) {
    map_put_text(arena_of(catalog), &catalog->functions, function->symbol, function);
    map_put(arena_of(catalog), &catalog->symbols, function,
            choose_symbol(catalog, function, &taken));
  }
}

static bool op_can_fail(const Catalog *catalog, const Op *op) {
  if (op->kind == OP_CALL || op->kind == OP_ABI_LAUNCH)
    return catalog_can_fail(catalog, catalog_callee(catalog, op));
  return is_site(op) || op->kind == OP_ABI_POLL;
}

static void find_fallible(Catalog *catalog) {
  for (size_t before = SIZE_MAX; before != catalog->fallible.count;) {
    before = catalog->fallible.count;
    FOR_NESTED (op, catalog->module) {
      if (op_can_fail(catalog, op))
        map_put(arena_of(catalog), &catalog->fallible, enclosing(op, OP_FUNC), op);
    }
  }
}

static bool is_identifier(const char *name) {
  return *name && !strchr("0123456789", *name) && !name[strspn(name, identifier_characters)];
}

Catalog *catalog_create(Op *module, const char *name) {
  Context *ctx = module->ctx;
  Catalog *catalog = NEW(ctx->arena, Catalog);
  *catalog = (Catalog){module, entry_function(module), .name = name ? name : "model"};
  FOR_OPS (function, body_of(module)) {
    if (has_attr(function, "arena_size")) catalog->arena_query = function;
  }
  if (!is_identifier(catalog->name))
    fail_as(ctx, FAULT_USAGE, NULL, "the name '%s' is not a C identifier", catalog->name);
  if (!catalog->entry) fail(ctx, module->location, "the module has no function marked {entry}");
  if (ctx->failed) return NULL;
  if (!has_attr(module, "legal") || !has_attr(catalog->entry, "abi") || !catalog->arena_query) {
    fail(ctx, module->location, "native code needs the passes lower-abi and legalize-index first");
    return NULL;
  }
  name_functions(catalog);
  number_ops(catalog);
  find_fallible(catalog);
  return ctx->failed ? NULL : catalog;
}
