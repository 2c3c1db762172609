// cse: merges a pure op with an equal one that dominates it, and drops repeated asserts.
//
//   %a = add %x, %y : f32          %a = add %x, %y : f32
//   %b = add %y, %x : f32    =>    %c = mul %a, %a : f32
//   %c = mul %a, %b : f32
//
// Each op is spelled out as a key, in which what the op itself defines is numbered, so that twins
// have the same bytes. One walk and one hash table find them all.
#include <string.h>

#include "dialect/loop.h"
#include "ir/clone.h"
#include "passes/passes.h"

/// Larger constants are equal only if they are the same memory: reading them would cost more than
/// the rest of the compilation.
enum { LARGEST_COMPARED_BLOB = 4096 };

typedef struct Merger {
  Context *ctx;
  Mapping merged; // the symbols that are gone
  Map closed;     // the regions that the walk has left
  Text key;
  Values stand_ins; // the k-th stands for the k-th value that the op being spelled defines
  Mapping locals;   // from those values to their stand-ins
  int local_count;
} Merger;

static void spell_word(Merger *m, uint64_t word) { text_append_bytes(&m->key, &word, sizeof word); }
static void spell_address(Merger *m, const void *address) { spell_word(m, (uintptr_t)address); }
static void spell_text(Merger *m, const char *text) {
  text_append_bytes(&m->key, text, strlen(text) + 1);
}

static void spell_dim(Merger *m, const Dim *dim) {
  spell_address(m, dim && m->locals.symbols.count ? mapped_dim(&m->locals, dim) : dim);
}

static void spell_blob(Merger *m, const Blob *blob) {
  spell_word(m, blob->size);
  spell_word(m, blob->bytes != NULL);
  if (!blob->bytes)
    spell_address(m, blob);
  else if (blob->size > LARGEST_COMPARED_BLOB)
    spell_address(m, blob->bytes);
  else
    text_append_bytes(&m->key, blob->bytes, blob->size);
}

static void spell_list(Merger *m, const void *items, size_t size) {
  spell_word(m, size);
  if (size > LARGEST_COMPARED_BLOB)
    spell_address(m, items);
  else if (size)
    text_append_bytes(&m->key, items, size);
}

static void spell_attr(Merger *m, Attr attr) {
  spell_text(m, attr.name);
  spell_word(m, attr.kind);
  switch (attr.kind) {
  case ATTR_FLAG: break;
  case ATTR_INTEGER: spell_word(m, (uint64_t)attr.integer); break;
  case ATTR_REAL: text_append_bytes(&m->key, &attr.real, sizeof attr.real); break;
  case ATTR_TEXT: spell_text(m, attr.text); break;
  case ATTR_BLOB: spell_blob(m, attr.blob); break;
  case ATTR_INTS: spell_list(m, attr.ints.items, attr.ints.count * sizeof(int64_t)); break;
  case ATTR_REALS: spell_list(m, attr.reals.items, attr.reals.count * sizeof(double)); break;
  case ATTR_TEXTS:
    spell_word(m, attr.texts.count);
    FOR_EACH (item, attr.texts) spell_text(m, item);
    break;
  }
}

static void number_local(Merger *m, Value *value) {
  if (m->local_count == m->stand_ins.count)
    PUSH(m->ctx->arena, m->stand_ins, value_create(scalar_type(m->ctx, INDEX)));
  Value *stand_in = m->stand_ins.items[m->local_count++];
  if (is_index(value->type))
    map_symbol(&m->locals, value, dim_symbol(stand_in));
  else
    map_put(m->ctx->arena, &m->locals.values, value, stand_in);
}

static void spell_definitions(Merger *m, Values values, bool nested) {
  spell_word(m, values.count);
  FOR_EACH (value, values) {
    if (nested || is_index(value->type)) number_local(m, value);
    spell_address(m, m->locals.symbols.count ? mapped_type(&m->locals, value->type) : value->type);
    if (!is_index(value->type)) continue;
    spell_dim(m, value->lower);
    spell_dim(m, value->upper);
  }
}

static void spell_operands(Merger *m, const Op *op) {
  spell_word(m, op->operands.count);
  // With {ignores_nan}, a min or max treats a NaN in one operand differently from a NaN in the
  // other.
  if (has_trait(op, COMMUTATIVE) && !has_attr(op, "ignores_nan")) {
    uint32_t x = mapped_value(&m->locals, operand(op, 0))->id;
    uint32_t y = mapped_value(&m->locals, operand(op, 1))->id;
    spell_word(m, x < y ? x : y);
    spell_word(m, x < y ? y : x);
    return;
  }
  FOR_EACH (value, op->operands) spell_word(m, mapped_value(&m->locals, value)->id);
}

static void spell_op(Merger *m, const Op *op, bool nested) {
  spell_address(m, op->info);
  spell_text(m, op->symbol ? op->symbol : "");
  spell_word(m, op->attrs.count);
  FOR_EACH (attr, op->attrs) spell_attr(m, attr);
  spell_operands(m, op);
  spell_word(m, op->dims.count);
  FOR_EACH (dim, op->dims) spell_dim(m, dim);
  spell_definitions(m, op->results, nested);
  for (int k = 0; k < op->info->regions; k++) {
    spell_definitions(m, op->regions[k].args, true);
    FOR_OPS (inner, &op->regions[k]) spell_op(m, inner, true);
    spell_address(m, NULL);
  }
}

static void make_key(Merger *m, const Op *op) {
  m->key.length = 0;
  m->locals = (Mapping){.ctx = m->ctx};
  m->local_count = 0;
  // A second assert of a condition cannot fail, whatever it would say.
  if (op->kind == OP_ASSERT)
    spell_address(m, operand(op, 0));
  else
    spell_op(m, op, false);
}

/// A merged symbol has the same bounds as its twin, so a bound that changes here keeps its meaning.
static void update_definitions(const Mapping *merged, Values values) {
  FOR_EACH (value, values) {
    value->type = mapped_type(merged, value->type);
    if (value->lower) value->lower = mapped_dim(merged, value->lower);
    if (value->upper) value->upper = mapped_dim(merged, value->upper);
  }
}

static void update_symbols(const Mapping *merged, Op *op) {
  if (!merged->symbols.count) return;
  op->dims = mapped_dims(merged, op->dims);
  update_definitions(merged, op->results);
  for (int k = 0; k < op->info->regions; k++) update_definitions(merged, op->regions[k].args);
}

static void merge(Merger *m, Op *op, const Op *twin) {
  FOR_EACH (value, op->results) {
    Value *kept = result(twin, value->position);
    if (is_index(value->type))
      map_symbol(&m->merged, value, dim_symbol(kept));
    else
      replace_uses(value, kept);
  }
  op_erase(op);
}

/// These regions are or will be functions, where a value from outside costs an argument or memory.
static bool stands_alone(const Op *op) {
  return has_trait(op, ISOLATED) || op->info->dialect == DIALECT_GRAPH ||
         (op->kind == OP_FOR && loop_kind(op) == LOOP_PARALLEL);
}

static void merge_in_region(Merger *m, Region *region, Map *seen) {
  FOR_OPS (op, region) {
    update_symbols(&m->merged, op);
    Map own = {0};
    for (int k = 0; k < op->info->regions; k++)
      merge_in_region(m, &op->regions[k], stands_alone(op) ? &own : seen);
    if (!has_trait(op, PURE) && op->kind != OP_ASSERT) continue;
    make_key(m, op);
    const Op *twin = map_get_bytes(seen, m->key.chars, m->key.length);
    if (twin && !map_get(&m->closed, twin->parent))
      merge(m, op, twin);
    else
      map_put_bytes(m->ctx->arena, seen, m->key.chars, m->key.length, op);
  }
  map_put(m->ctx->arena, &m->closed, region, region);
}

static void run_cse(PassRun *run) {
  Merger m = {.ctx = run->ctx, .merged = {.ctx = run->ctx}, .key = {.arena = run->ctx->arena}};
  Map seen = {0};
  merge_in_region(&m, body_of(run->module), &seen);
}

const Pass cse_pass = {
    .name = "cse",
    .summary = "Merge equal pure ops, and drop repeated asserts",
    .takes = AT_ANY_LEVEL,
    .run = run_cse,
};
