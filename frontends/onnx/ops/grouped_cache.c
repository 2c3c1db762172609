#include "frontends/onnx/ops/grouped_cache.h"

#include "frontends/onnx/ops/quantization.h"

const Dim *row_entry(Builder *b, Value *list, const Dim *row) {
  return list ? bind(b, extract(b, list, SHAPE(row))) : number(b, 0);
}

/// An element of the sequence from `origin` on: the past, then the fresh rows, then zeros.
static Value *cache_element(const Step *s, Value *past, Value *fresh, Value *origin, Index index) {
  Builder *b = s->node->b;
  const Dim *row = index.at[0], *at = dim_add(index.at[2], row_entry(b, origin, row));
  const Dim *cached = row_entry(b, s->cached, row);
  const Dim *kept = dim_sub(at, row_entry(b, s->origin, row));
  const Dim *written = row_entry(b, s->written, row);
  Op *is_old = begin_if(b, holds_le(b, dim_add_int(at, 1), cached));
  begin_else(b, is_old, VALUES(extract(b, past, with_size(index, 2, kept))));
  Op *is_fresh = begin_if(b, holds_le(b, dim_add_int(at, 1), written));
  begin_else(b, is_fresh, VALUES(extract(b, fresh, with_size(index, 2, dim_sub(at, cached)))));
  Values later = end_if(b, is_fresh, VALUES(scalar(b, element_of(fresh), 0)));
  return end_if(b, is_old, later).items[0];
}

static Value *cache_rows(const Step *s, Value *past, Value *fresh, Value *origin,
                         const Dim *length) {
  Builder *b = s->node->b;
  if (b->ctx->failed) return fresh;
  Generate g = begin_generate(b, element_of(fresh), with_size(shape_of(fresh), 2, length));
  return end_generate(b, g, cache_element(s, past, fresh, origin, g.index));
}

static Nest begin_heads(Builder *b, const Value *rows) {
  return begin_nest(b, LOOP_INDEPENDENT, SHAPE(size_of(rows, 1), size_of(rows, 3)), NO_VALUES);
}

static Index at_token(const Nest *heads, const Dim *row, const Dim *token) {
  return SHAPE(row, heads->index.at[0], token, heads->index.at[1]);
}

/// Where the present has a row's entry in a list of positions.
static const Dim *in_present(const Step *s, Value *list, const Dim *row) {
  const Dim *position = row_entry(s->node->b, list, row);
  return dim_sub(position, row_entry(s->node->b, s->next_origin, row));
}

/// Moves what a sliding cache keeps to its front.
static void slide_rows(const Step *s, Value *present) {
  Builder *b = s->node->b;
  For row = begin_count(b, LOOP_SERIAL, size_of(present, 0));
  const Dim *shift = dim_mul_int(in_present(s, s->origin, row.i), -1);
  Op *slides = begin_if(b, holds_le(b, number(b, 1), shift));
  For token = begin_count(b, LOOP_SERIAL, in_present(s, s->cached, row.i));
  Nest heads = begin_heads(b, present);
  Value *x = load(b, present, at_token(&heads, row.i, dim_add(token.i, shift)));
  store(b, x, present, at_token(&heads, row.i, token.i));
  end_nest(b, &heads, NO_VALUES);
  end_for(b, token, NO_VALUES);
  end_if(b, slides, NO_VALUES);
  end_for(b, row, NO_VALUES);
}

static void append_rows(const Step *s, Value *fresh, Value *present) {
  Builder *b = s->node->b;
  Nest tokens =
      begin_nest(b, LOOP_INDEPENDENT, SHAPE(size_of(fresh, 0), size_of(fresh, 2)), NO_VALUES);
  const Dim *row = tokens.index.at[0], *token = tokens.index.at[1];
  const Dim *at = dim_add(in_present(s, s->cached, row), token);
  const Dim *end = dim_min(in_present(s, s->written, row), size_of(present, 2));
  Op *fits = begin_if(b, holds_within(b, at, end));
  Nest heads = begin_heads(b, present);
  store(b, extract(b, fresh, at_token(&heads, row, token)), present, at_token(&heads, row, at));
  end_nest(b, &heads, NO_VALUES);
  end_if(b, fits, NO_VALUES);
  end_nest(b, &tokens, NO_VALUES);
}

/// A short row of the batch is attended to up to the total, where even a weight of 0 needs a
/// number.
static void clear_spare_rows(const Step *s, Value *present) {
  Builder *b = s->node->b;
  For row = begin_count(b, LOOP_SERIAL, size_of(present, 0));
  const Dim *first = dim_max_int(in_present(s, s->written, row.i), 0);
  For token = begin_for(b, LOOP_SERIAL, first, dim_min(s->total, size_of(present, 2)), NO_VALUES);
  Nest heads = begin_heads(b, present);
  store(b, scalar(b, element_of(present), 0), present, at_token(&heads, row.i, token.i));
  end_nest(b, &heads, NO_VALUES);
  end_for(b, token, NO_VALUES);
  end_for(b, row, NO_VALUES);
}

/// Taking the element from `unslid` also has that computed first, while the past is still there.
static Value *slid_element(const Step *s, Value *past, Value *fresh, Value *unslid, Index index) {
  Builder *b = s->node->b;
  const Dim *at = dim_sub(index.at[2], in_present(s, s->origin, index.at[0]));
  Value *is_inside = holds_within(b, at, size_of(unslid, 2));
  Op *is_there = begin_if(b, both(b, is_inside, unary(b, OP_NOT, s->is_enough)));
  begin_else(b, is_there, VALUES(extract(b, unslid, with_size(index, 2, at))));
  return end_if(b, is_there, VALUES(cache_element(s, past, fresh, s->next_origin, index))).items[0];
}

/// The present, as `cache_rows` would give it, but in the past's memory if the caller lets it.
static Value *extended_rows(const Step *s, Value *given, Value *past, Value *fresh, Value *unslid) {
  Builder *b = s->node->b;
  const Dim *length = unslid ? size_of(past, 2) : dim_max(s->total, size_of(past, 2));
  if (!given) return cache_rows(s, past, fresh, s->next_origin, length);
  Shape shape = with_size(shape_of(fresh), 2, length);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, element_of(fresh), shape)));
  Value *present = p.buffers.items[0];
  Op *in_place = begin_if(b, is_in_place(b, given, 2));
  if (s->origin) slide_rows(s, present);
  append_rows(s, fresh, present);
  clear_spare_rows(s, present);
  begin_else(b, in_place, NO_VALUES);
  Nest all = begin_nest(b, LOOP_INDEPENDENT, shape, NO_VALUES);
  Value *x = unslid ? slid_element(s, past, fresh, unslid, all.index)
                    : cache_element(s, past, fresh, NULL, all.index);
  store(b, x, present, all.index);
  end_nest(b, &all, NO_VALUES);
  end_if(b, in_place, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

/// The scale of a quantised cache, ready to broadcast, or NULL.
static Value *cache_scale(Node *node, int side, const Value *x) {
  enum { NONE, PER_TENSOR, PER_CHANNEL };
  const Dim *one = number(node->b, 1);
  int kind = choice_attribute(node, side ? "v_quant_type" : "k_quant_type",
                              CHOICES("NONE", "PER_TENSOR", "PER_CHANNEL"));
  int64_t bits = int_attribute(node, "kv_cache_bit_width", 0);
  if (kind == NONE) return NULL;
  if (bits && bits != 8) return unsupported(node, "its kv_cache_bit_width must be 8");
  return reshape(node->b, widen(node->b, input(node, CACHE_SCALE + side)),
                 kind == PER_TENSOR ? NO_SHAPE : SHAPE(size_of(x, 1), one, size_of(x, 3)));
}

static Value *unslid_rows(const Step *s, Value *past, Value *fresh) {
  Builder *b = s->node->b;
  Shape shape = with_size(shape_of(fresh), 2, dim_add(size_of(past, 2), size_of(fresh, 2)));
  Op *branch = begin_if(b, s->is_enough);
  Procedure unused = begin_procedure(b, TYPES(tensor_type(b->ctx, element_of(fresh), shape)));
  begin_else(b, branch, end_procedure(b, &unused, NO_DIMS, NO_DIMS));
  return end_if(b, branch, VALUES(cache_rows(s, past, fresh, s->origin, shape.at[2]))).items[0];
}

Cache extend_cache(const Step *s, int side, Value *x) {
  Node *node = s->node;
  Builder *b = node->b;
  Cache c = {.scale = cache_scale(node, side, x)};
  Element stored = c.scale ? I8 : element_of(input(node, QUERY));
  Value *past = has_input(node, PAST) || has_input(node, PAST + side)
                    ? input_of_rank(node, PAST + side, 4)
                    : filled(b, stored, with_size(shape_of(x), 2, number(b, 0)), 0);
  const Dim *room = has_input(node, PAST) ? size_of(input(node, PAST), 2) : number(b, 0);
  past = with_shape(b, past, with_size(shape_of(x), 2, room), "the past");
  if (c.scale && element_of(past) == F8E4M3FN) stored = F8E4M3FN;
  if (element_of(past) != stored) reject(node, "its past must hold %s", element_name(stored));
  Value *fresh = c.scale ? saturate(b, divide(b, x, c.scale), NULL, stored) : cast(b, x, stored);
  if (has_failed(node)) return c;
  if (s->origin) c.unslid = unslid_rows(s, past, fresh);
  c.present = extended_rows(s, optional_input(node, PAST + side), past, fresh, c.unslid);
  set_output(node, 1 + side, c.present);
  return c;
}

Value *rows_in_use(const Step *s, Value *rows, Value *scale) {
  Builder *b = s->node->b;
  const Dim *count = s->origin ? dim_min(s->total, size_of(rows, 2)) : s->total;
  rows = slice(b, rows, 2, number(b, 0), count);
  return scale ? dequantize(b, rows, scale, NULL) : widen(b, rows);
}
