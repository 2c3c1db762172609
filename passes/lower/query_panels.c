// Attention for many queries. A task is a panel of them, one in each lane, so it computes the
// transposes: K Qᵀ, and Vᵀ times the weights. Keys and values are then left sides, which a tile
// reads where they lie, and a row's maximum and sum need nothing from other lanes.
#include "passes/lower/rounded_attention.h"
#include "support/integer.h"

typedef struct QueryPanel {
  Running *r;
  Builder *b;
  int lanes, width, height;
  const Multiply *multiply;
  RoundedKeys rounded; // unless that is FMA

  Index head;               // of the current task
  const Dim *first, *count; // its queries
  // Each has rows of `width`.
  Value *queries, *weights, *mixed;
  Value *largest, *sums, *fading;
  Rounded rounded_queries;
  const Dim *first_key; // of the head, among the rounded ones
} QueryPanel;

/// results[row] = results[row] * fading + Σ left[step][row] * right[step]
typedef struct Product {
  Value *left, *right, *results;
  Range rows, steps;
  bool accumulates;

  // If it is rounded, the sides are buffers of pairs, and the steps count those.
  const Dim *left_offset;
  int64_t row_stride, step_stride;
  Value *row_units, *column_units; // the first only if it does not accumulate
} Product;

static Index at_row(const QueryPanel *p, const Dim *row, const Dim *column) {
  return SHAPE(dim_add(dim_mul_int(row, p->width), column));
}

static Index row_of(const QueryPanel *p, const Dim *lane) {
  return shape_join(p->head, SHAPE(dim_add(p->first, lane)));
}

// --- Products

static Value *load_left(const QueryPanel *p, const Product *t, const Dim *step, const Dim *row) {
  if (!t->column_units) return element(p->r->l, t->left, shape_join(p->head, SHAPE(step, row)));
  const Dim *at = dim_add(dim_mul_int(step, t->step_stride), dim_mul_int(row, t->row_stride));
  return load(p->b, t->left, SHAPE(dim_add(t->left_offset, at)));
}

static Value *faded(const QueryPanel *p, const Product *t, Index place, const Dim *column) {
  Builder *b = p->b;
  if (!t->accumulates) return constant_real(b, scalar_type(b->ctx, F32), 0);
  Value *sum = load(b, t->results, place);
  return binary(b, OP_MUL, sum, load(b, p->fading, SHAPE(column)));
}

static Value *scaled(const QueryPanel *p, const Product *t, Value *sum, const Dim *row, Index place,
                     const Dim *column) {
  Builder *b = p->b;
  Value *unit = load(b, t->column_units, SHAPE(column));
  sum = cast(b, sum, F32);
  if (t->accumulates) return multiply_add(b, sum, unit, faded(p, t, place, column));
  sum = binary(b, OP_MUL, sum, unit);
  return binary(b, OP_MUL, sum, load(b, t->row_units, SHAPE(dim_add(p->first_key, row))));
}

/// Rows past the end repeat the last, into room that the results have for them.
static void emit_tile(const QueryPanel *p, Product t, const Dim *top, int vectors) {
  Builder *b = p->b;
  Dims rows = {0}, columns = {0};
  bool is_whole = dim_is(dim_mod_int(dim_sub(t.rows.end, t.rows.begin), p->height), 0);
  for (int k = 0; k < p->height; k++) {
    const Dim *row = dim_add(t.rows.begin, dim_add_int(top, k));
    if (!is_whole)
      row = name_dim(b, "row", dim_min(row, dim_add_int(t.rows.end, -1)), number(b, 0),
                     dim_add_int(t.accumulates ? t.rows.end : p->r->key_count, -1));
    PUSH(b->ctx->arena, rows, row);
  }
  For lane = begin_count(b, LOOP_VECTOR, number(b, p->lanes));
  for (int v = 0; v < vectors; v++)
    PUSH(b->ctx->arena, columns, dim_add_int(lane.i, (int64_t)v * p->lanes));
  Values sums = {0}, right = {0};
  for (int k = 0; k < p->height * vectors; k++) {
    const Dim *column = columns.items[k % vectors];
    Index place = at_row(p, dim_add_int(top, k / vectors), column);
    PUSH(b->ctx->arena, sums,
         t.column_units ? constant_int(b, scalar_type(b->ctx, I32), 0)
                        : faded(p, &t, place, column));
  }

  For step = begin_for(b, LOOP_SERIAL, number(b, 0), dim_sub(t.steps.end, t.steps.begin), sums);
  FOR_EACH (column, columns)
    PUSH(b->ctx->arena, right, load(b, t.right, at_row(p, step.i, column)));
  FOR_EACH (sum, step.carried) {
    Value *left = load_left(p, &t, dim_add(t.steps.begin, step.i), rows.items[sum_at / vectors]);
    sums.items[sum_at] = multiply_with(b, p->multiply, left, right.items[sum_at % vectors], sum);
  }
  sums = end_for(b, step, sums);
  FOR_EACH (sum, sums) {
    const Dim *column = columns.items[sum_at % vectors];
    Index place = at_row(p, dim_add_int(top, sum_at / vectors), column);
    store(b, t.column_units ? scaled(p, &t, sum, rows.items[sum_at / vectors], place, column) : sum,
          t.results, place);
  }
  end_for(b, lane, NO_VALUES);
}

/// The last panel takes only as many vectors as it has queries for.
static void emit_product(const QueryPanel *p, Product t, int vectors) {
  Builder *b = p->b;
  Value *needs_all = holds_le(b, number(b, (int64_t)(vectors - 1) * p->lanes + 1), p->count);
  Op *branch = vectors > 1 ? begin_if(b, needs_all) : NULL;
  For tile =
      begin_count(b, LOOP_SERIAL, dim_ceildiv_int(dim_sub(t.rows.end, t.rows.begin), p->height));
  emit_tile(p, t, dim_mul_int(tile.i, p->height), vectors);
  end_for(b, tile, NO_VALUES);
  if (!branch) return;
  begin_else(b, branch, NO_VALUES);
  if (!is_uniformly(needs_all, 1)) emit_product(p, t, vectors - 1);
  end_if(b, branch, NO_VALUES);
}

// --- Tasks

/// Only the vectors that have queries are filled, and read.
static Value *filled_rows(const QueryPanel *p, int64_t rows, Value *value) {
  Builder *b = p->b;
  Value *buffer = alloc_buffer(b, F32, SHAPE(number(b, rows * p->width)));
  QueryLanes lane = begin_query_lanes(p->r, p->count);
  For row = begin_count(b, LOOP_SERIAL, number(b, rows));
  store(b, value, buffer, at_row(p, row.i, lane.i));
  end_for(b, row, NO_VALUES);
  end_query_lanes(b, lane);
  return buffer;
}

static void begin_panel(QueryPanel *p) {
  Running *r = p->r;
  Builder *b = p->b;
  Totals none = no_totals(b);
  p->largest = filled_rows(p, 1, none.largest);
  p->sums = filled_rows(p, 1, none.sum);
  p->fading = filled_rows(p, 1, none.sum);
  p->mixed = filled_rows(p, round_up(r->value_size, p->height), none.sum);
  p->queries = filled_rows(p, r->key_size, none.sum);
  int64_t keys = round_up(r->l->schedule.key_block, p->height);
  // Rounding reads the lanes that have no query too.
  p->weights = p->multiply == &FMA ? alloc_buffer(b, F32, SHAPE(number(b, keys * p->width)))
                                   : filled_rows(p, keys + 1, none.sum);
  Nest nest = begin_nest(b, LOOP_INDEPENDENT, SHAPE(number(b, r->key_size), p->count), NO_VALUES);
  const Dim *d = nest.index.at[0], *lane = nest.index.at[1];
  store(b, element(r->l, operand(r->first, 0), shape_join(row_of(p, lane), SHAPE(d))), p->queries,
        at_row(p, d, lane));
  end_nest(b, &nest, NO_VALUES);
  if (p->multiply != &FMA) p->rounded_queries = round_queries(r, p->queries, p->width, p->count);
}

static Totals load_totals(const QueryPanel *p, const Dim *lane) {
  Value *largest = load(p->b, p->largest, SHAPE(lane));
  return (Totals){largest, load(p->b, p->sums, SHAPE(lane))};
}

static Product scoring(const QueryPanel *p, Range keys) {
  const Running *r = p->r;
  int64_t steps = r->key_size / multiply_depth(p->multiply);
  Product t = {operand(r->first, 1), p->queries, p->weights, keys,
               .steps = {number(p->b, 0), number(p->b, steps)}};
  if (p->multiply == &FMA) return t;
  t.left = p->rounded.keys.pairs;
  t.left_offset = dim_mul_int(p->first_key, steps);
  t.row_stride = steps;
  t.step_stride = 1;
  t.row_units = p->rounded.keys.units;
  t.right = p->rounded_queries.pairs;
  t.column_units = p->rounded_queries.units;
  return t;
}

static Product mixing(const QueryPanel *p, Range keys) {
  Running *r = p->r;
  Range rows = {number(p->b, 0), number(p->b, r->value_size)};
  Product t = {operand(r->second, 1), p->weights, p->mixed, rows, keys, .accumulates = true};
  if (p->multiply == &FMA) return t;
  const Dim *count = dim_sub(keys.end, keys.begin), *first = dim_add(p->first_key, keys.begin);
  Rounded weights =
      round_weights(r, p->weights, p->width, p->count, count, p->rounded.values.units, first);
  t.left = p->rounded.values.pairs;
  t.left_offset = dim_mul_int(dim_floordiv_int(first, 2), r->value_size);
  t.row_stride = 1;
  t.step_stride = r->value_size;
  t.steps = (Range){rows.begin, dim_ceildiv_int(count, 2)};
  t.right = weights.pairs;
  t.column_units = weights.units;
  return t;
}

static void emit_block(const QueryPanel *p, Range keys) {
  Running *r = p->r;
  Builder *b = p->b;
  emit_product(p, scoring(p, keys), p->width / p->lanes);

  For lane = begin_count(b, LOOP_VECTOR, p->count);
  Totals totals = load_totals(p, lane.i);
  RowBlock block = {row_of(p, lane.i), keys, p->weights, lane.i, p->width};
  store(b, weigh_block(r, block, LOOP_SERIAL, &totals), p->fading, SHAPE(lane.i));
  store(b, totals.largest, p->largest, SHAPE(lane.i));
  store(b, totals.sum, p->sums, SHAPE(lane.i));
  end_for(b, lane, NO_VALUES);

  emit_product(p, mixing(p, keys), p->width / p->lanes);
}

static void end_panel(const QueryPanel *p) {
  Builder *b = p->b;
  For lane = begin_count(b, LOOP_INDEPENDENT, p->count);
  store(b, final_factor(p->r, row_of(p, lane.i), load_totals(p, lane.i)), p->fading, SHAPE(lane.i));
  end_for(b, lane, NO_VALUES);
  Nest nest =
      begin_nest(b, LOOP_INDEPENDENT, SHAPE(p->count, number(b, p->r->value_size)), NO_VALUES);
  const Dim *query = nest.index.at[0], *d = nest.index.at[1];
  Value *mixed = load(b, p->mixed, at_row(p, d, query));
  put_result(p->r, row_of(p, query), d, mixed, load(b, p->fading, SHAPE(query)));
  end_nest(b, &nest, NO_VALUES);
}

void emit_query_panels(Running *r) {
  Builder *b = &r->l->b;
  const Schedule *s = &r->l->schedule;
  int lanes = target_lanes(r->l->target, F32), last = r->rows.rank - 1;
  QueryPanel p = {r,
                  b,
                  lanes,
                  (int)s->query_vectors * lanes,
                  .height = (int)s->height,
                  .multiply = s->multiply};
  if (p.multiply != &FMA) p.rounded = round_keys(r);
  Shape tasks = r->rows;
  tasks.at[last] = dim_ceildiv_int(tasks.at[last], p.width);
  For task = begin_count(b, LOOP_PARALLEL, shape_product(b->ctx, tasks));
  Index at = name_position(b, task.i, tasks);
  p.head = shape_slice(at, 0, last);
  p.first = dim_mul_int(at.at[last], p.width);
  p.count = name_dim(b, "queries", piece_size(r->rows.at[last], p.width, at.at[last]), number(b, 1),
                     number(b, p.width));
  begin_panel(&p);
  Range keys = visible_keys(r, row_of(&p, number(b, 0)), last, p.count);
  if (p.multiply != &FMA) {
    Shape heads = shape_slice(tasks, 0, last);
    p.first_key =
        dim_mul(linear_offset(b->ctx, p.head, dense_strides(b->ctx, heads)), p.rounded.count);
    keys = from_even_key(r, keys);
  }
  For block = begin_key_blocks(r, keys);
  emit_block(&p, block_of_keys(r, keys, block.i));
  end_for(b, block, NO_VALUES);
  end_panel(&p);
  end_for(b, task, NO_VALUES);
}
