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

/// Where the sums of a tile lie. A tree with one target adds to neighbouring rows, and otherwise a
/// leaf adds to neighbouring targets.
typedef struct Sums {
  Value *buffer;
  const Dim *row_stride, *target_stride;
  const Dim *first_row;
} Sums;

static const Dim *sum_position(Sums sums, const Dim *row, const Dim *target) {
  return dim_add(dim_mul(dim_add(sums.first_row, row), sums.row_stride),
                 dim_mul(target, sums.target_stride));
}

static Value *emit_test(const Walker *w, Value *const *test, Value *key, Value *mark) {
  Builder *b = w->b;
  Value *is_high = binary(b, OP_LE, test[TEST_KEY], key);
  Value *moves = binary(b, OP_AND, binary(b, OP_EQ, mark, test[TEST_FROM]), is_high);
  return choose(b, moves, test[TEST_TO], mark);
}

/// Gives the marks of the rows `lane`, `lane + lanes` and so on.
static Values emit_tests(const Walker *w, Keys keys, const Dim *tree, const Dim *lane, int lanes) {
  Builder *b = w->b;
  const Dim *count = dim_floordiv_int(size_of(w->t.tests, 0), TEST_FIELDS);
  const Dim *begin = tree_field(w, tree, TREE_FIRST_TEST, count);
  const Dim *end = tree_field(w, tree, TREE_END_TEST, count);
  Value *start = table_entry(b, w->t.trees, tree, TREE_FIELDS, TREE_START);
  Values marks = {0}, next = {0};
  for (int k = 0; k < w->s->tile_rows; k += lanes) PUSH(b->ctx->arena, marks, start);
  For each = begin_for(b, LOOP_SERIAL, begin, end, marks);
  Value *test[TEST_FIELDS];
  for (int k = 0; k < TEST_FIELDS; k++)
    test[k] = table_entry(b, w->t.tests, each.i, TEST_FIELDS, k);
  const Dim *first = dim_add(keys.start, position_up_to(b, test[TEST_COLUMN], w->tile_keys));
  FOR_EACH (mark, each.carried) {
    const Dim *row = dim_add_int(lane, (int64_t)mark_at * lanes);
    PUSH(b->ctx->arena, next,
         emit_test(w, test, load(b, keys.compared, SHAPE(dim_add(first, row))), mark));
  }
  return end_for(b, each, next);
}

/// Adds the marks to the sums if they are weights, and otherwise gives a buffer of them.
static Value *emit_top(const Walker *w, Keys keys, const Dim *tree, Sums sums, const Dim *target) {
  Builder *b = w->b;
  int lanes = (int)min_int(target_lanes(w->l->target, w->real), w->s->tile_rows);
  Shape rows = SHAPE(number(b, w->s->tile_rows));
  Value *starts = w->t.marks_weights ? NULL : local_buffer(b, element_of(w->t.tests), rows);
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  Values marks = emit_tests(w, keys, tree, lane.i, lanes);
  FOR_EACH (mark, marks) {
    const Dim *row = dim_add_int(lane.i, (int64_t)mark_at * lanes);
    if (starts)
      store(b, mark, starts, SHAPE(row));
    else
      add_weight(w, bitcast(b, mark, w->real), sums.buffer, sum_position(sums, row, target));
  }
  end_for(b, lane, NO_VALUES);
  return starts;
}

static void emit_tree(const Walker *w, Keys keys, const Dim *tree, Sums sums) {
  Builder *b = w->b;
  int64_t ways = w->s->ways;
  while (w->s->tile_rows % ways) ways--;
  const Dim *target = tree_field(w, tree, TREE_TARGET, dim_add_int(w->targets, -1));
  Value *starts = keys.compared ? emit_top(w, keys, tree, sums, target) : NULL;
  if (w->t.marks_weights) return;
  Value *root = table_entry(b, w->t.trees, tree, TREE_FIELDS, TREE_START);
  Value *depth = table_entry(b, w->t.trees, tree, TREE_FIELDS, TREE_DEPTH);
  For group = begin_count(b, LOOP_SERIAL, number(b, w->s->tile_rows / ways));
  const Dim *row = dim_mul_int(group.i, ways);
  Walks walks = {keys.walked, dim_add(keys.start, row), 1, .level = (int)w->s->walk_level - 1,
                 .depth = depth};
  for (int k = 0; k < ways; k++)
    PUSH(b->ctx->arena, walks.places, starts ? load(b, starts, SHAPE(dim_add_int(row, k))) : root);
  Values leaves = emit_walks(w, walks);
  FOR_EACH (leaf, leaves) {
    const Dim *own = dim_add_int(row, leaf_at);
    if (w->t.first_slots)
      add_weight(w, bitcast(b, leaf, w->real), sums.buffer, sum_position(sums, own, target));
    else
      add_leaf(w, leaf, sums.buffer, sum_position(sums, own, number(b, 0)));
  }
  end_for(b, group, NO_VALUES);
}

/// `count` tiles from the one at `first` on, of which there are at most `most`.
static void emit_task(const Walker *w, const Dim *first, const Dim *count, const Dim *most) {
  Builder *b = w->b;
  int64_t height = w->s->tile_rows;
  Shape all_keys = SHAPE(dim_mul(most, w->tile_keys));
  Keys keys = {0};
  if (w->t.depth >= w->s->walk_level) keys.walked = alloc_buffer(b, w->t.key, all_keys);
  if (w->t.tests) keys.compared = alloc_buffer(b, element_of(w->t.tests), all_keys);
  const Dim *room = dim_mul_int(most, height), *one = number(b, 1);
  Sums sums = {alloc_buffer(b, w->real, SHAPE(dim_mul_int(room, w->sum_pitch))),
               w->t.first_slots ? one : number(b, w->sum_pitch), w->t.first_slots ? room : one,
               NULL};
  clear_sums(w, sums.buffer);
  For tile = begin_count(b, LOOP_SERIAL, count);
  keys.start = dim_mul(tile.i, w->tile_keys);
  const Dim *own = dim_add(first, tile.i);
  emit_tile_keys(w, keys, dim_mul_int(own, height), piece_size(w->rows, height, own));
  end_for(b, tile, NO_VALUES);

  For block = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(w->trees, w->s->tree_block));
  tile = begin_count(b, LOOP_SERIAL, count);
  For tree = begin_count(b, LOOP_SERIAL, piece_size(w->trees, w->s->tree_block, block.i));
  keys.start = dim_mul(tile.i, w->tile_keys);
  sums.first_row = dim_mul_int(tile.i, height);
  emit_tree(w, keys, dim_add(dim_mul_int(block.i, w->s->tree_block), tree.i), sums);
  end_for(b, tree, NO_VALUES);
  end_for(b, tile, NO_VALUES);
  end_for(b, block, NO_VALUES);

  const Dim *top = dim_mul_int(first, height);
  sums.first_row = number(b, 0);
  const Dim *at = sum_position(sums, dim_axis(b->ctx, 0), dim_axis(b->ctx, 1));
  emit_stored_rows(w->l, w->body, top, dim_min(dim_mul_int(count, height), dim_sub(w->rows, top)),
                   (Storage){sums.buffer, SHAPE(at)});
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
