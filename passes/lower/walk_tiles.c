// The walks of many rows, a tile at a time; see walk.c.
#include "passes/lower/tasks.h"
#include "passes/lower/walker.h"
#include "support/integer.h"

/// The rows from `count` on are walked too, so they get keys, though any would do.
static void emit_tile_keys(const Walker *w, Keys keys, const Dim *first, const Dim *count) {
  Builder *b = w->b;
  const Dim *columns = number(b, w->t.column_count - 1), *height = number(b, w->s->tile_rows);
  For c = begin_for(b, LOOP_SERIAL, dim_mul(dim_equals(count, height), columns),
                    dim_add_int(columns, 1), NO_VALUES);
  For row = begin_count(b, LOOP_INDEPENDENT, height);
  store_key(w, keys, c.i, row.i, least_key(w));
  end_for(b, row, NO_VALUES);
  end_for(b, c, NO_VALUES);
  c = begin_count(b, LOOP_SERIAL, columns);
  Value *column = load(b, w->t.columns, SHAPE(c.i));
  row = begin_count(b, LOOP_VECTOR, count);
  store_key(w, keys, c.i, row.i, feature_key(w, dim_add(first, row.i), column));
  end_for(b, row, NO_VALUES);
  end_for(b, c, NO_VALUES);
}

static const Dim *tree_field(const Walker *w, const Dim *tree, int field, const Dim *high) {
  return position_up_to(w->b, table_entry(w->b, w->t.trees, tree, TREE_FIELDS, field), high);
}

/// Each test moves the rows that stand at its record. Parents come first, so one pass will do.
static void emit_comparisons(const Walker *w, Keys keys, const Dim *tree, Value *places) {
  Builder *b = w->b;
  Value *tests = w->t.tests;
  int lanes = (int)min_int(target_lanes(w->l->target, w->real), w->s->tile_rows);
  const Dim *count = dim_floordiv_int(size_of(tests, 0), TEST_FIELDS);
  const Dim *begin = tree_field(w, tree, TREE_FIRST_TEST, count);
  const Dim *end = tree_field(w, tree, TREE_END_TEST, count);
  Value *root =
      cast(b, table_entry(b, w->t.trees, tree, TREE_FIELDS, TREE_ROOT), element_of(tests));
  Values states = {0}, next = {0};
  for (int k = 0; k < w->s->tile_rows; k += lanes) PUSH(b->ctx->arena, states, root);
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  For test = begin_for(b, LOOP_SERIAL, begin, end, states);
  Value *fields[TEST_FIELDS];
  for (int k = 0; k < TEST_FIELDS; k++) fields[k] = table_entry(b, tests, test.i, TEST_FIELDS, k);
  const Dim *first = dim_add(keys.start, position_up_to(b, fields[TEST_COLUMN], w->tile_keys));
  FOR_EACH (at, test.carried) {
    Value *key =
        load(b, keys.compared, SHAPE(dim_add(dim_add_int(first, (int64_t)at_at * lanes), lane.i)));
    Value *is_high = cast(b, binary(b, OP_LT, fields[TEST_KEY], key), element_of(at));
    Value *child = binary(b, OP_ADD, fields[TEST_LOW], is_high);
    PUSH(b->ctx->arena, next, choose(b, binary(b, OP_EQ, at, fields[TEST_RECORD]), child, at));
  }
  states = end_for(b, test, next);
  FOR_EACH (at, states) store(b, at, places, SHAPE(dim_add_int(lane.i, (int64_t)at_at * lanes)));
  end_for(b, lane, NO_VALUES);
}

/// The sums of the tile's first row are at `offset`.
static void emit_tree(const Walker *w, Keys keys, const Dim *tree, Value *sums, const Dim *offset) {
  Builder *b = w->b;
  int64_t ways = w->s->ways;
  Value *starts = NULL;
  if (keys.compared) {
    starts = local_buffer(b, element_of(keys.compared), SHAPE(number(b, w->s->tile_rows)));
    emit_comparisons(w, keys, tree, starts);
  }
  Value *root = table_entry(b, w->t.trees, tree, TREE_FIELDS, TREE_ROOT);
  Value *depth = table_entry(b, w->t.trees, tree, TREE_FIELDS, TREE_DEPTH);
  const Dim *target = tree_field(w, tree, TREE_TARGET, w->targets);
  For group = begin_count(b, LOOP_SERIAL, number(b, w->s->tile_rows / ways));
  const Dim *row = dim_mul_int(group.i, ways);
  Walks walks = {keys.walked, dim_add(keys.start, row), 1, .level = (int)w->s->walk_level - 1,
                 .depth = depth};
  for (int k = 0; k < ways; k++)
    PUSH(b->ctx->arena, walks.places, starts ? load(b, starts, SHAPE(dim_add_int(row, k))) : root);
  Values leaves = emit_walks(w, walks);
  FOR_EACH (leaf, leaves) {
    const Dim *own = dim_add(offset, dim_mul_int(dim_add_int(row, leaf_at), w->sum_pitch));
    if (w->t.first_slots)
      add_weight(w, bitcast(b, leaf, w->real), sums, dim_add(own, target));
    else
      add_leaf(w, leaf, sums, own);
  }
  end_for(b, group, NO_VALUES);
}

/// `count` tiles from the one at `first` on, of which there are at most `most`.
static void emit_task(const Walker *w, const Dim *first, const Dim *count, const Dim *most) {
  Builder *b = w->b;
  int64_t height = w->s->tile_rows, tile_sums = height * w->sum_pitch;
  Shape all_keys = SHAPE(dim_mul(most, w->tile_keys));
  Keys keys = {0};
  if (w->t.depth >= w->s->walk_level) keys.walked = alloc_buffer(b, w->t.key, all_keys);
  if (w->t.tests) keys.compared = alloc_buffer(b, element_of(w->t.tests), all_keys);
  Value *sums = alloc_buffer(b, w->real, SHAPE(dim_mul_int(most, tile_sums)));
  clear_sums(w, sums);
  For tile = begin_count(b, LOOP_SERIAL, count);
  keys.start = dim_mul(tile.i, w->tile_keys);
  const Dim *own = dim_add(first, tile.i);
  emit_tile_keys(w, keys, dim_mul_int(own, height), piece_size(w->rows, height, own));
  end_for(b, tile, NO_VALUES);

  For block = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(w->trees, w->s->tree_block));
  tile = begin_count(b, LOOP_SERIAL, count);
  For tree = begin_count(b, LOOP_SERIAL, piece_size(w->trees, w->s->tree_block, block.i));
  keys.start = dim_mul(tile.i, w->tile_keys);
  emit_tree(w, keys, dim_add(dim_mul_int(block.i, w->s->tree_block), tree.i), sums,
            dim_mul_int(tile.i, tile_sums));
  end_for(b, tree, NO_VALUES);
  end_for(b, tile, NO_VALUES);
  end_for(b, block, NO_VALUES);

  const Dim *top = dim_mul_int(first, height);
  const Dim *at = dim_add(dim_mul_int(dim_axis(b->ctx, 0), w->sum_pitch), dim_axis(b->ctx, 1));
  emit_stored_rows(w->l, w->body, top, dim_min(dim_mul_int(count, height), dim_sub(w->rows, top)),
                   (Storage){sums, SHAPE(at)});
}

/// As many tasks as the cache demands, and then enough for each worker to have an equal number.
void emit_tiles(const Walker *w) {
  Builder *b = w->b;
  int64_t height = w->s->tile_rows, most = ceil_div(w->s->row_block, height);
  const Dim *tiles = dim_ceildiv_int(w->rows, height), *workers = worker_count(b);
  const Dim *needed = dim_ceildiv_int(tiles, most);
  const Dim *worth = dim_min(dim_floordiv_int(w->rows, w->s->task_rows), tiles);
  const Dim *even = dim_mul(dim_ceildiv(needed, workers), workers);
  const Dim *pieces = dim_max(dim_max_int(needed, 1), dim_min(even, worth));
  Tasks tasks = {.pieces = name_dim(b, "pieces", pieces, number(b, 1), dim_max_int(tiles, 1))};
  begin_tasks(b, &tasks);
  Range own = name_piece(b, tiles, tasks.pieces, tasks.piece);
  emit_task(w, own.begin, dim_sub(own.end, own.begin), dim_min_int(tiles, most));
  end_tasks(b, &tasks);
}
