// One walk over a module, which numbers things in the order of its text.

#include "target/catalog.h"

#include <string.h>

#include "ir/print.h"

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

bool catalog_is_exported(const Catalog *catalog, const Op *function) {
  return function == catalog->entry || function == catalog->arena_query;
}

bool catalog_can_fail(const Catalog *catalog, const Op *function) {
  return map_get(&catalog->fallible, function);
}

const char *function_name(const Catalog *catalog, const Op *function) {
  return map_get(&catalog->names, function);
}

char *plain_name(Arena *arena, const char *text) {
  char *plain = arena_copy_text(arena, text, strlen(text));
  for (char *at = plain; *(at += strspn(at, WORD_CHARACTERS));) *at = '_';
  return plain;
}

const Value *legal_symbol(const Op *function, const Dim *dim) {
  const Term *term = &dim->terms[0];
  if (dim->count == 1 && term->coefficient == 1 && term->count == 1 &&
      term->factors[0]->kind == ATOM_SYMBOL)
    return term->factors[0]->symbol;
  fail(function->ctx, function->location,
       "@%s still has the dim %s, which is not a value plus a number", function->symbol,
       dim_text(dim));
  return NULL;
}

const Dim *bytes_needed(const Op *op) {
  if (op->dims.count) return op->dims.items[op->dims.count - 1];
  fail(op->ctx, op->location, "this %s lacks its size in bytes: run legalize-index",
       op->info->name);
  return dim_constant(op->ctx, 0);
}

bool check_flat(const Op *op) {
  bool strided = op->kind == OP_GATHER || op->kind == OP_SCATTER;
  return op->dims.count <= 1 + strided ||
         fail(op->ctx, op->location, "this %s has several positions: run flatten-buffers",
              op->info->name);
}

static const char *message_of(const Op *op) {
  const char *message = get_text(op, "message");
  if (!has_attr(op, "dtypes")) return message;
  Text typed = {.arena = op->ctx->arena};
  for (const char *at = message; *at; at++) {
    text_append_bytes(&typed, at, 1);
    if (at[0] == '{' && at[1] == '}') text_append(&typed, "t");
    if (at[0] == '{' && at[1] == '{') text_append_bytes(&typed, ++at, 1);
  }
  return text_string(&typed);
}

/// Returns the number of the first. An assert that layers share has a site for each, in a row.
static int add_sites(Catalog *catalog, const Op *op, Map *seen) {
  Arena *arena = arena_of(catalog);
  Texts wheres = get_texts(op, "where_among");
  if (!wheres.count) PUSH(arena, wheres, get_text(op, "where"));
  const char *message = message_of(op);
  Text key = {.arena = arena};
  FOR_EACH (where, wheres) text_printf(&key, "%zu %s", strlen(where), where);
  text_printf(&key, ":%s", message);
  if (!map_get_text(seen, text_string(&key))) {
    map_put_text(arena, seen, text_string(&key), as_entry(catalog->sites.count));
    FOR_EACH (where, wheres) PUSH(arena, catalog->sites, (Site){where, message});
  }
  return as_number(map_get_text(seen, text_string(&key)));
}

const Dim *site_choice(const Op *assertion) {
  bool has_choice = get_texts(assertion, "where_among").count && assertion->dims.count;
  return has_choice ? assertion->dims.items[assertion->dims.count - 1] : NULL;
}

static bool is_site(const Op *op) {
  return op->kind == OP_ASSERT || op->kind == OP_OUTPUT || op->kind == OP_RESIZE ||
         op->kind == OP_ARENA;
}

static void number_ops(Catalog *catalog) {
  Map sites = {0};
  FOR_NESTED (op, catalog->module) {
    int number = catalog->kernels.count;
    if (op->kind == OP_TRACE)
      PUSH(arena_of(catalog), catalog->kernels, op);
    else if (is_site(op))
      number = add_sites(catalog, op, &sites);
    else
      continue;
    map_put(arena_of(catalog), &catalog->numbers, op, as_entry(number));
  }
}

static const char *choose_name(Arena *arena, const Op *function, Map *taken) {
  const char *name = plain_name(arena, function->symbol);
  while (map_get_text(taken, name)) name = arena_printf(arena, "%s_%zu", name, taken->count);
  map_put_text(arena, taken, name, function);
  return name;
}

static void name_functions(Catalog *catalog) {
  Map taken = {0};
  FOR_OPS (function, body_of(catalog->module)) {
    map_put_text(arena_of(catalog), &catalog->functions, function->symbol, function);
    map_put(arena_of(catalog), &catalog->names, function,
            choose_name(arena_of(catalog), function, &taken));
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

static void note_trace(Catalog *catalog, const Op *function, const Op *trace) {
  if (map_get(&catalog->traces, function)) return;
  map_put(arena_of(catalog), &catalog->traces, function, trace);
  FOR_NESTED (op, function)
    if (op->kind == OP_ABI_LAUNCH) note_trace(catalog, catalog_callee(catalog, op), trace);
}

static void match_traces(Catalog *catalog) {
  FOR_EACH (trace, catalog->kernels) {
    const Op *call = trace->previous;
    while (call && call->kind != OP_CALL && call->kind != OP_TRACE) call = call->previous;
    if (call && call->kind == OP_CALL) note_trace(catalog, catalog_callee(catalog, call), trace);
  }
}

Catalog *catalog_create(const Artifact *artifact, Op *module) {
  Context *ctx = module->ctx;
  Catalog *catalog = NEW(ctx->arena, Catalog);
  *catalog = (Catalog){artifact, module, .entry = entry_function(module)};
  FOR_OPS (function, body_of(module)) {
    if (has_attr(function, "arena_size")) catalog->arena_query = function;
  }
  if (!catalog->entry) fail(ctx, module->location, "the module has no function marked {entry}");
  if (ctx->failed) return NULL;
  if (level_of(module) != LEVEL_LEGAL || !has_attr(catalog->entry, "abi") ||
      !catalog->arena_query) {
    fail(ctx, module->location, "native code needs the passes lower-abi and legalize-index first");
    return NULL;
  }
  name_functions(catalog);
  number_ops(catalog);
  find_fallible(catalog);
  match_traces(catalog);
  FOR_OPS (function, body_of(module)) {
    if (catalog_is_exported(catalog, function) && body_of(function)->args.count)
      fail(ctx, function->location, "@%s still has arguments: run lower-abi", function->symbol);
  }
  return ctx->failed ? NULL : catalog;
}
