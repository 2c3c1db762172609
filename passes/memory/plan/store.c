// Writes the arena's plan as bytes, for tools that read it without running the model. Its steps
// come from the very dims that the code computes, so the two cannot disagree.
#include <string.h>

#include "passes/memory/plan/planner.h"
#include "runtime/plan.h"

typedef struct Writer {
  Context *ctx;
  Text steps, names;
  uint32_t step_count;
  Map known_steps; // by content
  Map known_dims;
} Writer;

static void put_word(Text *out, uint32_t word) {
  unsigned char bytes[] = {word & 0xff, word >> 8 & 0xff, word >> 16 & 0xff, word >> 24};
  text_append_bytes(out, bytes, sizeof bytes);
}

static void put_name(Writer *writer, Text *out, const char *name) {
  if (!name) name = "";
  put_word(out, (uint32_t)writer->names.length);
  text_append_bytes(&writer->names, name, strlen(name) + 1);
}

static const uint32_t *boxed(const Writer *writer, uint32_t step) {
  uint32_t *box = NEW(writer->ctx->arena, uint32_t);
  *box = step;
  return box;
}

static uint32_t add_step(Writer *writer, PlanOperation operation, uint32_t left, uint32_t right) {
  uint32_t words[PLAN_STEP_WORDS] = {operation, left, right};
  const uint32_t *known = map_get_bytes(&writer->known_steps, words, sizeof words);
  if (known) return *known;
  for (int k = 0; k < PLAN_STEP_WORDS; k++) put_word(&writer->steps, words[k]);
  map_put_bytes(writer->ctx->arena, &writer->known_steps, words, sizeof words,
                boxed(writer, writer->step_count));
  return writer->step_count++;
}

static uint32_t constant_step(Writer *writer, int64_t value) {
  return add_step(writer, PLAN_CONSTANT, (uint32_t)value, (uint32_t)((uint64_t)value >> 32));
}

static uint32_t dim_step_of(Writer *writer, const Dim *d);

static uint32_t atom_step(Writer *writer, const Atom *atom) {
  static const PlanOperation operations[] = {
      [ATOM_FLOORDIV] = PLAN_FLOORDIV,
      [ATOM_MOD] = PLAN_MOD,
      [ATOM_MIN] = PLAN_MIN,
      [ATOM_MAX] = PLAN_MAX,
      [ATOM_BROADCAST] = PLAN_BROADCAST,
  };
  if (atom->kind != ATOM_SYMBOL) {
    uint32_t left = dim_step_of(writer, atom->left);
    return add_step(writer, operations[atom->kind], left, dim_step_of(writer, atom->right));
  }
  const Value *symbol = atom->symbol;
  if (defined_by(symbol, OP_DIM)) return dim_step_of(writer, symbol->op->dims.items[0]);
  if (defined_by(symbol, OP_WORKERS)) return add_step(writer, PLAN_WORKERS, 0, 0);
  return add_step(writer, PLAN_SYMBOL, symbol->position, 0);
}

static uint32_t dim_step_of(Writer *writer, const Dim *d) {
  const uint32_t *known = map_get(&writer->known_dims, d);
  if (known) return *known;
  uint32_t sum = constant_step(writer, d->constant);
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    uint32_t product = atom_step(writer, term->factors[0]);
    for (int k = 1; k < term->count; k++)
      product = add_step(writer, PLAN_MUL, product, atom_step(writer, term->factors[k]));
    if (term->coefficient != 1)
      product = add_step(writer, PLAN_MUL, product, constant_step(writer, term->coefficient));
    sum = term == d->terms && !d->constant ? product : add_step(writer, PLAN_ADD, sum, product);
  }
  map_put(writer->ctx->arena, &writer->known_dims, d, boxed(writer, sum));
  return sum;
}

static const char *name_of(const Buffer *buffer) {
  const char *name = result(buffer->alloc, 0)->name;
  return name || !buffer->alloc->location ? name : buffer->alloc->location->node;
}

static void put_buffers(Writer *writer, Text *out, Buffers buffers) {
  Ranked *births = NEW_ARRAY(writer->ctx->arena, Ranked, buffers.count);
  for (int k = 0; k < buffers.count; k++) births[k] = (Ranked){buffers.items[k]->first, k};
  sort_ranked(births, buffers.count);
  for (int k = 0; k < buffers.count; k++) {
    const Buffer *buffer = buffers.items[births[k].item];
    put_name(writer, out, name_of(buffer));
    put_word(out, buffer->first);
    put_word(out, buffer->last);
    put_word(out, dim_step_of(writer, buffer->bytes));
    put_word(out, dim_step_of(writer, buffer->offset));
  }
}

const Blob *store_plan(const Op *entry, const Slab *arena, Texts allocating_nodes) {
  Context *ctx = entry->ctx;
  const Text empty = {.arena = ctx->arena};
  Writer writer = {.ctx = ctx, .steps = empty, .names = empty};
  Text header = empty, symbols = empty, buffers = empty, nodes = empty;

  int symbol_count = count_symbols(body_of(entry)->args);
  for (int k = 0; k < symbol_count; k++) put_name(&writer, &symbols, arg(body_of(entry), k)->name);
  // In their order, so that no step has to recurse through a long chain of others.
  FOR_EACH (step, arena->steps) dim_step_of(&writer, step->dims.items[0]);
  put_buffers(&writer, &buffers, arena->buffers);
  FOR_EACH (node, allocating_nodes) put_name(&writer, &nodes, node);
  uint32_t size_step = dim_step_of(&writer, arena->bytes);

  uint32_t words[PLAN_HEADER_WORDS] = {
      PLAN_MAGIC,           PLAN_VERSION,           symbol_count, writer.step_count,
      arena->buffers.count, allocating_nodes.count, size_step,
  };
  for (int k = 0; k < PLAN_HEADER_WORDS; k++) put_word(&header, words[k]);
  const Text *tables[] = {&symbols, &writer.steps, &buffers, &nodes, &writer.names};
  for (int k = 0; k < COUNT_OF(tables); k++)
    text_append_bytes(&header, text_string(tables[k]), tables[k]->length);
  return blob_copy(ctx, header.chars, header.length);
}
