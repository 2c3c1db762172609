// Attention for many queries. A task is a panel of them, one in each lane, so it computes the
// transposes: K Qᵀ, and Vᵀ times the weights. Keys and values are then left sides, which a tile
// reads where they lie, and a row's maximum and sum need nothing from other lanes.
#include "passes/lower/running.h"
#include "support/integer.h"

typedef struct QueryPanel {
  Running *r;
  Builder *b;
  int lanes, width, height;

  Index head;               // of the current task
  const Dim *first, *count; // its queries
  // Each has rows of `width`.
  Value *queries, *weights, *mixed;
  Value *largest, *sums, *fading;
} QueryPanel;

/// results[row] = results[row] * fading + Σ left[step][row] * right[step]
typedef struct Product {
  Value *left, *right, *results;
  Range rows, steps;
  bool accumulates;
} Product;

static Index at_row(const QueryPanel *p, const Dim *row, const Dim *column) {
  return SHAPE(dim_add(dim_mul_int(row, p->width), column));
}

static Index row_of(const QueryPanel *p, const Dim *lane) {
  return shape_join(p->head, SHAPE(dim_add(p->first, lane)));
}

// --- Products

/// Rows past the end repeat the last, into room that the results have for them.
static void emit_tile(const QueryPanel *p, Product t, const Dim *top, int vectors) {
  Builder *b = p->b;
  Dims rows = {0}, columns = {0};
  for (int k = 0; k < p->height; k++) {
    const Dim *row =
        dim_min(dim_add(t.rows.begin, dim_add_int(top, k)), dim_add_int(t.rows.end, -1));
    PUSH(b->ctx->arena, rows,
         name_dim(b, "row", row, number(b, 0), dim_add_int(size_of(t.left, -1), -1)));
  }
  For lane = begin_count(b, LOOP_VECTOR, number(b, p->lanes));
  for (int v = 0; v < vectors; v++)
    PUSH(b->ctx->arena, columns, dim_add_int(lane.i, (int64_t)v * p->lanes));
  Values sums = {0}, right = {0};
  for (int k = 0; k < p->height * vectors; k++) {
    const Dim *column = columns.items[k % vectors];
    Value *sum = t.accumulates
                     ? load(b, t.results, at_row(p, dim_add_int(top, k / vectors), column))
                     : constant_real(b, scalar_type(b->ctx, F32), 0);
    if (t.accumulates) sum = binary(b, OP_MUL, sum, load(b, p->fading, SHAPE(column)));
    PUSH(b->ctx->arena, sums, sum);
  }

  For step = begin_for(b, LOOP_SERIAL, number(b, 0), dim_sub(t.steps.end, t.steps.begin), sums);
  FOR_EACH (column, columns)
    PUSH(b->ctx->arena, right, load(b, t.right, at_row(p, step.i, column)));
  FOR_EACH (sum, step.carried) {
    Index at =
        shape_join(p->head, SHAPE(dim_add(t.steps.begin, step.i), rows.items[sum_at / vectors]));
    sums.items[sum_at] =
        multiply_add(b, element(p->r->l, t.left, at), right.items[sum_at % vectors], sum);
  }
  sums = end_for(b, step, sums);
  FOR_EACH (sum, sums)
    store(b, sum, t.results,
          at_row(p, dim_add_int(top, sum_at / vectors), columns.items[sum_at % vectors]));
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

static Value *filled_rows(const QueryPanel *p, int64_t rows, Value *value) {
  const Dim *size = number(p->b, rows * p->width);
  Value *buffer = alloc_buffer(p->b, F32, SHAPE(size));
  For k = begin_count(p->b, LOOP_INDEPENDENT, size);
  store(p->b, value, buffer, SHAPE(k.i));
  end_for(p->b, k, NO_VALUES);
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
  p->weights = alloc_buffer(
      b, F32, SHAPE(number(b, round_up(r->l->schedule.key_block, p->height) * p->width)));
  Nest nest = begin_nest(b, LOOP_INDEPENDENT, SHAPE(p->count, number(b, r->key_size)), NO_VALUES);
  const Dim *lane = nest.index.at[0], *d = nest.index.at[1];
  store(b, element(r->l, operand(r->first, 0), shape_join(row_of(p, lane), SHAPE(d))), p->queries,
        at_row(p, d, lane));
  end_nest(b, &nest, NO_VALUES);
}

static Totals load_totals(const QueryPanel *p, const Dim *lane) {
  Value *largest = load(p->b, p->largest, SHAPE(lane));
  return (Totals){largest, load(p->b, p->sums, SHAPE(lane))};
}

static void emit_block(const QueryPanel *p, Range keys) {
  Running *r = p->r;
  Builder *b = p->b;
  const Dim *zero = number(b, 0);
  emit_product(p,
               (Product){operand(r->first, 1),
                         p->queries,
                         p->weights,
                         keys,
                         {zero, number(b, r->key_size)},
                         false},
               p->width / p->lanes);

  For lane = begin_count(b, LOOP_VECTOR, p->count);
  Totals totals = load_totals(p, lane.i);
  RowBlock block = {row_of(p, lane.i), keys, p->weights, lane.i, p->width};
  store(b, weigh_block(r, block, LOOP_SERIAL, &totals), p->fading, SHAPE(lane.i));
  store(b, totals.largest, p->largest, SHAPE(lane.i));
  store(b, totals.sum, p->sums, SHAPE(lane.i));
  end_for(b, lane, NO_VALUES);

  emit_product(p,
               (Product){operand(r->second, 1),
                         p->weights,
                         p->mixed,
                         {zero, number(b, r->value_size)},
                         keys,
                         true},
               p->width / p->lanes);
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
  QueryPanel p = {r, b, lanes, (int)s->query_vectors * lanes, .height = (int)s->height};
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
  For block = begin_key_blocks(r, keys);
  emit_block(&p, block_of_keys(r, keys, block.i));
  end_for(b, block, NO_VALUES);
  end_panel(&p);
  end_for(b, task, NO_VALUES);
}
