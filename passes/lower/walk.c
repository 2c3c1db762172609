// The emitter of the schedule `walk`, over the tables of walk_tables.h.
//
// A step has no branch to mispredict, but waits for two loads in turn. So several walks advance in
// step: with few rows those of several trees, and otherwise those of several rows in one tree.
//
//   few rows:  keys                       tiles:  for task {parallel}:
//              for group {parallel}:                keys of its tiles
//                for row: walk the group            for block of trees: for tile: for tree:
//              for row: add the weights               compare the top levels, in vectors
//                                                     for rows in step: walk, and add the weights
//
// Either way a target's weights are added in the order of the trees, so every schedule, batch and
// number of threads gives the same bits.
#include "passes/lower/tasks.h"
#include "passes/lower/walker.h"
#include "support/integer.h"

static void emit_row_keys(const Walker *w, Keys keys, const Dim *first, const Dim *count) {
  Builder *b = w->b;
  const Dim *columns = number(b, w->t.column_count - 1);
  For row = begin_count(b, LOOP_SERIAL, count);
  For c = begin_count(b, LOOP_SERIAL, columns);
  store_key(w, keys, c.i, row.i,
            feature_key(w, dim_add(first, row.i), load(b, w->t.columns, SHAPE(c.i))));
  end_for(b, c, NO_VALUES);
  store_key(w, keys, columns, row.i, least_key(w));
  end_for(b, row, NO_VALUES);
}

/// `found` is [rows, ways], and gets the keys of the leaves.
static void emit_groups(const Walker *w, Value *keys, Value *found, const Dim *first,
                        const Dim *count) {
  Builder *b = w->b;
  int ways = (int)w->s->ways;
  const Dim *groups = size_of(w->t.group_depths, 0);
  const Dim *worth = dim_floordiv_int(dim_mul(count, w->trees), w->s->task_walks);
  Tasks tasks = {.pieces = dim_max_int(dim_min(worth, groups), 1)};
  begin_tasks(b, &tasks);
  Range own = name_piece(b, groups, tasks.pieces, tasks.piece);
  For group = begin_for(b, LOOP_SERIAL, own.begin, own.end, NO_VALUES);
  For row = begin_count(b, LOOP_SERIAL, count);
  Walks walks = {keys, keys ? row.i : dim_add(first, row.i),
                 .depth = load(b, w->t.group_depths, SHAPE(group.i))};
  const Dim *next = dim_min(dim_add_int(group.i, 1), dim_add_int(groups, -1));
  walks.ahead =
      position_up_to(b, table_entry(b, w->t.ways, next, ways, 0), number(b, w->t.record_count));
  for (int k = 0; k < ways; k++)
    PUSH(b->ctx->arena, walks.places, table_entry(b, w->t.ways, group.i, ways, k));
  Values leaves = emit_walks(w, walks);
  FOR_EACH (leaf, leaves)
    store(b, leaf, found, SHAPE(row.i, dim_add_int(dim_mul_int(group.i, ways), leaf_at)));
  end_for(b, row, NO_VALUES);
  end_for(b, group, NO_VALUES);
  end_tasks(b, &tasks);
}

static Value *found_in(const Walker *w, Value *found, const Dim *row, const Dim *slot) {
  Value *way = load(w->b, w->t.slots, SHAPE(slot));
  return load(w->b, found,
              SHAPE(row, position_up_to(w->b, way, dim_add_int(size_of(found, 1), -1))));
}

static void add_found(const Walker *w, Value *found, const Dim *row, Value *sums) {
  Builder *b = w->b;
  if (!w->t.first_slots) {
    clear_sums(w, sums);
    For slot = begin_count(b, LOOP_SERIAL, w->trees);
    add_leaf(w, found_in(w, found, row, slot.i), sums, number(b, 0));
    end_for(b, slot, NO_VALUES);
    return;
  }
  For target = begin_count(b, LOOP_SERIAL, w->targets);
  const Dim *begin = position_up_to(b, table_entry(b, w->t.first_slots, target.i, 1, 0), w->trees);
  const Dim *end = position_up_to(b, table_entry(b, w->t.first_slots, target.i, 1, 1), w->trees);
  For slot = begin_for(b, LOOP_SERIAL, begin, end, VALUES(no_weight(w)));
  Value *weight = bitcast(b, found_in(w, found, row, slot.i), w->real);
  Value *sum = end_for(b, slot, VALUES(combined(w, slot.carried.items[0], weight))).items[0];
  store(b, sum, sums, SHAPE(target.i));
  end_for(b, target, NO_VALUES);
}

static void emit_few_rows(const Walker *w, const Dim *first, const Dim *count) {
  Builder *b = w->b;
  Value *keys = w->s->in_place ? NULL : alloc_buffer(b, w->t.key, SHAPE(w->tile_keys));
  Value *found =
      alloc_buffer(b, w->t.key, SHAPE(dim_min_int(w->rows, w->s->few_rows), size_of(w->t.ways, 0)));
  if (keys) emit_row_keys(w, (Keys){keys, NULL, number(b, 0)}, first, count);
  emit_groups(w, keys, found, first, count);
  For row = begin_count(b, LOOP_SERIAL, count);
  Value *sums = alloc_buffer(b, w->real, SHAPE(number(b, w->sum_pitch)));
  add_found(w, found, row.i, sums);
  emit_stored_rows(w->l, w->body, dim_add(first, row.i), number(b, 1),
                   (Storage){sums, SHAPE(dim_axis(b->ctx, 1))});
  end_for(b, row, NO_VALUES);
}

void emit_walk(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  const Op *op = body->domain.root;
  const Value *y = result(op, 0);
  Walker w = {l,
              b,
              body,
              &l->schedule,
              walk_tables(l, op),
              element_of(y),
              .word = l->target.index_bits == 32 ? I32 : I64,
              .rows = size_of(y, 0),
              .trees = number(b, get_ints(op, "roots").count),
              .targets = size_of(y, 1)};
  if (b->ctx->failed) return;
  w.tile_keys = number(b, (int64_t)w.t.column_count * w.t.column_pitch);
  w.sum_pitch =
      w.t.targets ? w.targets->constant + w.t.width - 1 : max_int(w.targets->constant, w.t.width);
  int64_t few = w.s->few_rows;
  if (w.s->tile_rows == 1 || w.rows->range.high <= few) {
    For part = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(w.rows, few));
    emit_few_rows(&w, dim_mul_int(part.i, few), piece_size(w.rows, few, part.i));
    end_for(b, part, NO_VALUES);
  } else if (w.rows->range.low > few) {
    emit_tiles(&w);
  } else {
    Op *branch = begin_if(b, holds_le(b, w.rows, number(b, few)));
    emit_few_rows(&w, number(b, 0), dim_min_int(w.rows, few));
    begin_else(b, branch, NO_VALUES);
    emit_tiles(&w);
    end_if(b, branch, NO_VALUES);
  }
}
