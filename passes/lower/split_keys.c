// Attention for a few queries, as in decoding. It is bound by reading the keys and values.
//
// A task is one piece of the keys that one query sees, for all the heads that share them.
// The pieces are then merged. They depend on the sizes alone, so the threads change no result.
#include "passes/lower/running.h"
#include "support/integer.h"

enum { WANTED_TASKS = 24, SHORTEST_PIECE = 64, LINE = 16, MOST_VECTORS = 8, KEYS_IN_STRIP = 8 };

typedef struct Split {
  Running *r;
  Builder *b;
  int heads, head_axis;
  const Dim *pieces;
  Value *parts; // [groups, pieces, heads, part_size]: weighted values, and then the totals
  int64_t part_size;

  Index row;       // of the current task's first head
  const Dim *part; // where that head's part starts
  Value *queries;  // [heads, key_size]
  Value *weights;  // [heads * key_block]
} Split;

static Index row_of(const Split *s, const Dim *head) {
  Index row = s->row;
  row.at[s->head_axis] = dim_add(row.at[s->head_axis], head);
  return row;
}

static Index in_part(const Split *s, const Dim *head, const Dim *column) {
  return SHAPE(dim_add(dim_add(s->part, dim_mul_int(head, s->part_size)), column));
}

static Totals load_totals(const Split *s, const Dim *head) {
  Value *largest = load(s->b, s->parts, in_part(s, head, number(s->b, s->r->value_size)));
  return (Totals){largest,
                  load(s->b, s->parts, in_part(s, head, number(s->b, s->r->value_size + 1)))};
}

static void store_totals(const Split *s, const Dim *head, Totals totals) {
  store(s->b, totals.largest, s->parts, in_part(s, head, number(s->b, s->r->value_size)));
  store(s->b, totals.sum, s->parts, in_part(s, head, number(s->b, s->r->value_size + 1)));
}

static Index in_matrix(const Split *s, const Dim *row, const Dim *column) {
  return shape_join(shape_slice(s->row, 0, s->row.rank - 1), SHAPE(row, column));
}

static Values zeros(Builder *b, int count) {
  Values all = {0};
  Value *zero = constant_real(b, scalar_type(b->ctx, F32), 0);
  while (all.count < count) PUSH(b->ctx->arena, all, zero);
  return all;
}

// --- One block

static void multiply_keys(Split *s, Range keys) {
  Running *r = s->r;
  Builder *b = s->b;
  const Dim *zero = number(b, 0);
  int64_t lanes = gcd_int(target_lanes(r->l->target, F32), r->key_size);
  For k = begin_count(b, LOOP_SERIAL, dim_sub(keys.end, keys.begin));
  const Dim *key = dim_add(keys.begin, k.i);
  For lane = begin_for(b, LOOP_REDUCTION, zero, number(b, lanes), zeros(b, s->heads));
  Values sums = zeros(b, s->heads);
  for (int64_t first = 0; first < r->key_size; first += lanes) {
    const Dim *d = dim_add_int(lane.i, first);
    Value *x = element(r->l, operand(r->first, 1), in_matrix(s, d, key));
    FOR_EACH (sum, sums) {
      Value *query = load(b, s->queries, SHAPE(number(b, sum_at), d));
      sums.items[sum_at] = first ? multiply_add(b, query, x, sum) : binary(b, OP_MUL, query, x);
    }
  }
  FOR_EACH (sum, sums) sums.items[sum_at] = binary(b, OP_ADD, sum, lane.carried.items[sum_at]);
  sums = end_for(b, lane, sums);
  FOR_EACH (sum, sums)
    store(b, sum, s->weights, SHAPE(dim_add_int(k.i, sum_at * r->l->schedule.key_block)));
  end_for(b, k, NO_VALUES);
}

static void weigh_heads(Split *s, Range keys) {
  Builder *b = s->b;
  For head = begin_count(b, LOOP_SERIAL, number(b, s->heads));
  Totals totals = load_totals(s, head.i);
  RowBlock block = {row_of(s, head.i), keys, s->weights,
                    dim_mul_int(head.i, s->r->l->schedule.key_block), 1};
  Value *fading = weigh_block(s->r, block, LOOP_REDUCTION, &totals);
  store_totals(s, head.i, totals);
  For d = begin_count(b, LOOP_INDEPENDENT, number(b, s->r->value_size));
  Index at = in_part(s, head.i, d.i);
  store(b, binary(b, OP_MUL, load(b, s->parts, at), fading), s->parts, at);
  end_for(b, d, NO_VALUES);
  end_for(b, head, NO_VALUES);
}

static void mix_values(Split *s, Range keys) {
  Running *r = s->r;
  Builder *b = s->b;
  int64_t lanes = gcd_int(target_lanes(r->l->target, F32), r->value_size);
  int64_t vectors = max_int(min_int((r->l->target.registers - 3) / s->heads, MOST_VECTORS), 1);
  while (r->value_size / lanes % vectors) vectors--;
  int64_t strips = r->value_size / lanes / vectors;

  // Values are read in their order, so one strip runs only a few keys ahead of the others.
  int64_t run = strips > 1 ? KEYS_IN_STRIP : r->l->schedule.key_block;
  const Dim *count = dim_sub(keys.end, keys.begin);
  For some = begin_count(b, LOOP_SERIAL, dim_ceildiv_int(count, run));
  const Dim *from = dim_mul_int(some.i, run);
  For strip = begin_count(b, LOOP_SERIAL, number(b, strips));
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  const Dim *first = dim_add(dim_mul_int(strip.i, vectors * lanes), lane.i);
  Values sums = {0};
  for (int k = 0; k < s->heads * vectors; k++) {
    Index at = in_part(s, number(b, k / vectors), dim_add_int(first, k % vectors * lanes));
    PUSH(b->ctx->arena, sums, load(b, s->parts, at));
  }
  For k = begin_for(b, LOOP_SERIAL, from, dim_min(dim_add_int(from, run), count), sums);
  const Dim *key = dim_add(keys.begin, k.i);
  Value *weight = NULL;
  FOR_EACH (sum, k.carried) {
    if (sum_at % vectors == 0)
      weight =
          load(b, s->weights, SHAPE(dim_add_int(k.i, sum_at / vectors * r->l->schedule.key_block)));
    Value *x = element(r->l, operand(r->second, 1),
                       in_matrix(s, key, dim_add_int(first, sum_at % vectors * lanes)));
    sums.items[sum_at] = multiply_add(b, weight, x, sum);
  }
  sums = end_for(b, k, sums);
  FOR_EACH (sum, sums)
    store(b, sum, s->parts,
          in_part(s, number(b, sum_at / vectors), dim_add_int(first, sum_at % vectors * lanes)));
  end_for(b, lane, NO_VALUES);
  end_for(b, strip, NO_VALUES);
  end_for(b, some, NO_VALUES);
}

// --- Tasks

static void begin_parts(Split *s) {
  Running *r = s->r;
  Builder *b = s->b;
  s->queries = alloc_buffer(b, F32, shape_of_ints(b->ctx, INTS(s->heads, r->key_size)));
  s->weights = alloc_buffer(b, F32, SHAPE(number(b, s->heads * r->l->schedule.key_block)));
  For head = begin_count(b, LOOP_SERIAL, number(b, s->heads));
  For d = begin_count(b, LOOP_INDEPENDENT, number(b, r->key_size));
  Value *x = element(r->l, operand(r->first, 0), shape_join(row_of(s, head.i), SHAPE(d.i)));
  store(b, x, s->queries, SHAPE(head.i, d.i));
  end_for(b, d, NO_VALUES);
  d = begin_count(b, LOOP_INDEPENDENT, number(b, r->value_size));
  store(b, zeros(b, 1).items[0], s->parts, in_part(s, head.i, d.i));
  end_for(b, d, NO_VALUES);
  store_totals(s, head.i, no_totals(b));
  end_for(b, head, NO_VALUES);
}

static void emit_task(Split *s, const Dim *piece) {
  Running *r = s->r;
  Builder *b = s->b;
  begin_parts(s);
  Range all = visible_keys(r, s->row, s->head_axis, number(b, s->heads)), own;
  const Dim *length = dim_ceildiv(dim_max_int(dim_sub(all.end, all.begin), 0), s->pieces);
  length =
      name_dim(b, "length", dim_mul_int(dim_ceildiv_int(length, LINE), LINE), number(b, 0), NULL);
  own.begin = name_dim(b, "begin", dim_add(all.begin, dim_mul(piece, length)), number(b, 0), NULL);
  own.end =
      name_dim(b, "end", dim_min(dim_add(own.begin, length), all.end), number(b, 0), r->key_count);
  For block = begin_key_blocks(r, own);
  Range keys = block_of_keys(r, own, block.i);
  multiply_keys(s, keys);
  weigh_heads(s, keys);
  mix_values(s, keys);
  end_for(b, block, NO_VALUES);
}

static void take_part(Split *s, Shape groups, const Dim *group, const Dim *piece) {
  s->row = name_position(s->b, group, groups);
  s->row.at[s->head_axis] = dim_mul_int(s->row.at[s->head_axis], s->heads);
  s->part = dim_mul_int(dim_add(dim_mul(group, s->pieces), piece), s->heads * s->part_size);
}

static void merge_pieces(Split *s, const Dim *head) {
  Running *r = s->r;
  Builder *b = s->b;
  const Dim *zero = number(b, 0);
  Value *shares = local_buffer(b, F32, SHAPE(number(b, WANTED_TASKS)));
  Totals all = no_totals(b);
  // The same head of the next piece lies a whole group of heads further on.
  For piece = begin_for(b, LOOP_SERIAL, zero, s->pieces, VALUES(all.largest));
  Value *largest = load_totals(s, dim_add(head, dim_mul_int(piece.i, s->heads))).largest;
  all.largest =
      end_for(b, piece, VALUES(binary(b, OP_MAX, largest, piece.carried.items[0]))).items[0];
  piece = begin_for(b, LOOP_SERIAL, zero, s->pieces, VALUES(all.sum));
  Totals own = load_totals(s, dim_add(head, dim_mul_int(piece.i, s->heads)));
  Value *share = weight_under(b, own.largest, all.largest);
  store(b, share, shares, SHAPE(piece.i));
  all.sum =
      end_for(b, piece, VALUES(multiply_add(b, own.sum, share, piece.carried.items[0]))).items[0];

  Value *factor = final_factor(r, row_of(s, head), all);
  For d = begin_count(b, LOOP_INDEPENDENT, number(b, r->value_size));
  piece = begin_for(b, LOOP_SERIAL, zero, s->pieces, zeros(b, 1));
  Value *x = load(b, s->parts, in_part(s, dim_add(head, dim_mul_int(piece.i, s->heads)), d.i));
  x = multiply_add(b, x, load(b, shares, SHAPE(piece.i)), piece.carried.items[0]);
  put_result(r, row_of(s, head), d.i, end_for(b, piece, VALUES(x)).items[0], factor);
  end_for(b, d, NO_VALUES);
}

void emit_split_keys(Running *r) {
  Builder *b = &r->l->b;
  const Schedule *schedule = &r->l->schedule;
  const Dim *zero = number(b, 0), *one = number(b, 1);
  Split s = {r, b, (int)schedule->heads, (int)max_int(r->rows.rank - 2, 0),
             .part_size = round_up(r->value_size + 2, LINE)};
  Shape groups = r->rows;
  groups.at[groups.rank - 1] = dim_min_int(groups.at[groups.rank - 1], schedule->few_rows);
  groups.at[s.head_axis] = dim_floordiv_int(groups.at[s.head_axis], s.heads);
  const Dim *count = name_dim(b, "groups", shape_product(b->ctx, groups), zero, NULL);
  const Dim *pieces = dim_min(dim_ceildiv(number(b, WANTED_TASKS), dim_max(count, one)),
                              dim_floordiv_int(r->key_count, SHORTEST_PIECE));
  s.pieces = name_dim(b, "pieces", dim_max(pieces, one), one, number(b, WANTED_TASKS));
  s.parts = alloc_buffer(
      b, F32, SHAPE(dim_mul_int(dim_add_int(count, WANTED_TASKS), s.heads * s.part_size)));

  For task = begin_count(b, LOOP_PARALLEL, dim_mul(count, s.pieces));
  Index at = name_position(b, task.i, SHAPE(count, s.pieces));
  take_part(&s, groups, at.at[0], at.at[1]);
  emit_task(&s, at.at[1]);
  end_for(b, task, NO_VALUES);

  For group = begin_count(b, LOOP_INDEPENDENT, count);
  take_part(&s, groups, group.i, zero);
  For head = begin_count(b, LOOP_SERIAL, number(b, s.heads));
  merge_pieces(&s, head.i);
  end_for(b, head, NO_VALUES);
  end_for(b, group, NO_VALUES);
}
