// Sorts items, which are i64 and all differ. A key of up to 32 bits is packed into its item above
// its position, so that items compare as numbers, in vectors. Any other key's item is its position.
//
// To find the first k of many, the items are dealt into groups, and only each group's first is
// sorted. The k that are wanted can then lie only in the first k groups.
#include "frontends/onnx/ops/sort.h"

enum {
  POSITION_BITS = 32,
  SHORT_RUN = 32,
  SHORT_LINE = 256,
  FEW = 2, // so many items are quicker to find one by one
  FEW_OF_SHORT_LINE = 8,
  GROUP_SIZE = 256,    // balances sorting the groups against searching the first ones
  GROUP_MULTIPLE = 16, // whole vectors
};

typedef struct Sort {
  Builder *b;
  Value *keys, *positions; // the second is the result
  Value *items;            // [2, n + 1]: a merge goes from one row to the other
  Index line;
  const Dim *size, *wanted;
  bool descending, is_packed;
} Sort;

static Value *integer(Builder *b, const Dim *dim) { return dim_value(b, dim, I64); }

// --- Items

Value *is_below(Builder *b, Value *x, Value *y) {
  if (!is_float(element_of(x))) return less(b, x, y);
  return both(b, equal(b, x, x), unary(b, OP_NOT, binary(b, OP_LE, y, x)));
}

/// An i32 that orders as the key does. The two zeros are one, and so are all NaNs.
static Value *rank_of_key(Builder *b, Value *key) {
  if (element_of(key) == U32) return binary_int(b, OP_XOR, cast(b, key, I32), INT32_MIN);
  if (!is_float(element_of(key))) return cast(b, key, I32);
  enum { LEAST_NAN = 0x7f800001 };
  Value *bits = bitcast(b, key, I32);
  Value *size = binary_int(b, OP_MIN, binary_int(b, OP_AND, bits, INT32_MAX), LEAST_NAN);
  Value *negated = unary(b, OP_NEG, size);
  return choose(b, binary_real(b, OP_LT, key, 0), negated, size);
}

static Value *key_at(const Sort *s, const Dim *position, const Dim *element) {
  return extract(s->b, s->keys, shape_join(s->line, SHAPE(position, element)));
}

static Value *item_at(const Sort *s, const Dim *position) {
  Builder *b = s->b;
  if (!s->is_packed) return integer(b, position);
  Value *rank = rank_of_key(b, key_at(s, position, number(b, 0)));
  if (s->descending) rank = unary(b, OP_NOT, rank);
  Value *high = binary_int(b, OP_SHL, cast(b, rank, I64), POSITION_BITS);
  return binary(b, OP_OR, high, integer(b, position));
}

static Value *position_of(const Sort *s, Value *item) {
  return s->is_packed ? binary_int(s->b, OP_AND, item, UINT32_MAX) : item;
}

/// Between keys, the earliest difference decides, so it is looked at last.
static Value *precedes(const Sort *s, Value *i, Value *j) {
  Builder *b = s->b;
  if (s->is_packed) return less(b, i, j);
  const Dim *first = bind(b, s->descending ? j : i);
  const Dim *second = bind(b, s->descending ? i : j);
  const Dim *length = size_of(s->keys, -1);
  Nest each = begin_nest(b, LOOP_SERIAL, SHAPE(length), VALUES(less(b, i, j)));
  const Dim *at = dim_sub(dim_add_int(length, -1), each.index.at[0]);
  Value *x = key_at(s, first, at);
  Value *y = key_at(s, second, at);
  Value *stays = both(b, unary(b, OP_NOT, is_below(b, y, x)), each.carried.items[0]);
  return end_nest(b, &each, VALUES(either(b, is_below(b, x, y), stays))).items[0];
}

static Value *get(const Sort *s, const Dim *row, const Dim *k) {
  return load(s->b, s->items, SHAPE(row, k));
}

static void put(const Sort *s, Value *item, const Dim *row, const Dim *k) {
  store(s->b, item, s->items, SHAPE(row, k));
}

static void give(const Sort *s, Value *item, const Dim *k) {
  store(s->b, position_of(s, item), s->positions, shape_join(s->line, SHAPE(k)));
}

// --- Merge sort

/// Takes the first or the last of the two items at `cursors`, and moves its cursor on.
static Value *take_end(const Sort *s, const Dim *row, Value **cursors, bool last) {
  Builder *b = s->b;
  Value *left = get(s, row, bind(b, cursors[0]));
  Value *right = get(s, row, bind(b, cursors[1]));
  Value *takes_left = last ? precedes(s, right, left) : precedes(s, left, right);
  Value *step = cast(b, takes_left, I64);
  OpKind move = last ? OP_SUB : OP_ADD;
  cursors[0] = binary(b, move, cursors[0], step);
  cursors[1] = binary(b, move, cursors[1], binary_int(b, OP_XOR, step, 1));
  return choose(b, takes_left, left, right);
}

/// Merges from both ends at once. The runs' lengths differ by one at most, so neither cursor can
/// leave its run, and there is no branch to mispredict.
static void merge_runs(const Sort *s, const Dim *from, const Dim *begin, const Dim *middle,
                       const Dim *end) {
  Builder *b = s->b;
  const Dim *to = dim_sub(number(b, 1), from), *length = dim_sub(end, begin);
  const Dim *half = dim_floordiv_int(length, 2), *last = dim_add_int(end, -1);
  Values cursors = {0};
  Dims starts = DIMS(begin, middle, dim_add_int(middle, -1), last);
  FOR_EACH (start, starts) PUSH(b->ctx->arena, cursors, integer(b, start));
  For step = begin_for(b, LOOP_SERIAL, number(b, 0), half, cursors);
  FOR_EACH (cursor, step.carried) cursors.items[cursor_at] = cursor;
  Value *front = take_end(s, from, cursors.items, false);
  Value *back = take_end(s, from, cursors.items + 2, true);
  put(s, front, to, dim_add(begin, step.i));
  put(s, back, to, dim_sub(last, step.i));
  Value **at = end_for(b, step, cursors).items;

  Op *is_odd = begin_if(b, holds_le(b, number(b, 1), dim_mod_int(length, 2)));
  Value *remaining = choose(b, binary(b, OP_LE, at[0], at[2]), at[0], at[1]);
  put(s, get(s, from, bind(b, remaining)), to, dim_add(begin, half));
  end_if(b, is_odd, NO_VALUES);
}

/// Where run k starts, when `count` items are cut evenly into 2^level runs.
static const Dim *run_start(Builder *b, const Dim *k, Value *count, Value *level) {
  return bind(b, binary(b, OP_SHR, binary(b, OP_MUL, integer(b, k), count), level));
}

/// Sorts a short run into the other row with no branch: an item's place is the count of those that
/// precede it, and a vector counts for several items at once.
static void rank_run(const Sort *s, const Dim *from, const Dim *begin, const Dim *end) {
  Builder *b = s->b;
  const Dim *zero = number(b, 0), *to = dim_sub(number(b, 1), from);
  const Dim *length = name_dim(b, NULL, dim_sub(end, begin), zero, number(b, SHORT_RUN));
  Value *places = local_buffer(b, I64, SHAPE(number(b, SHORT_RUN)));
  For each = begin_count(b, LOOP_INDEPENDENT, length);
  Value *item = get(s, from, dim_add(begin, each.i));
  For other = begin_for(b, LOOP_REDUCTION, zero, length, VALUES(scalar(b, I64, 0)));
  Value *is_earlier = precedes(s, get(s, from, dim_add(begin, other.i)), item);
  Value *count = add(b, other.carried.items[0], cast(b, is_earlier, I64));
  store(b, end_for(b, other, VALUES(count)).items[0], places, SHAPE(each.i));
  end_for(b, each, NO_VALUES);

  each = begin_count(b, LOOP_SERIAL, length);
  const Dim *place = bind(b, load(b, places, SHAPE(each.i)));
  put(s, get(s, from, dim_add(begin, each.i)), to, dim_add(begin, place));
  end_for(b, each, NO_VALUES);
}

/// Sorts the first `count` items of a row, and returns the row that then has them.
static const Dim *merge_sort(const Sort *s, const Dim *row, const Dim *count) {
  Builder *b = s->b;
  Value *total = integer(b, count), *one = scalar(b, I64, 1);
  Value *shortest = scalar(b, I64, s->is_packed ? SHORT_RUN : 1);
  While halve = begin_while(b, number(b, POSITION_BITS), less(b, shortest, total), VALUES(shortest),
                            (Ints){0});
  Value *covered = binary_int(b, OP_SHL, halve.carried.items[0], 1);
  end_while(b, &halve, less(b, covered, total), VALUES(covered), NO_VALUES);
  if (s->is_packed) {
    Value *level = integer(b, halve.count);
    For run = begin_count(b, LOOP_SERIAL, bind(b, binary(b, OP_SHL, one, level)));
    const Dim *begin = run_start(b, run.i, total, level);
    rank_run(s, row, begin, run_start(b, dim_add_int(run.i, 1), total, level));
    end_for(b, run, NO_VALUES);
    row = dim_sub(number(b, 1), row);
  }

  For pass = begin_count(b, LOOP_SERIAL, halve.count);
  Value *level = integer(b, dim_sub(halve.count, pass.i));
  const Dim *pairs = bind(b, binary_int(b, OP_SHR, binary(b, OP_SHL, one, level), 1));
  For pair = begin_count(b, LOOP_SERIAL, pairs);
  const Dim *edges[3];
  for (int k = 0; k < 3; k++)
    edges[k] = run_start(b, dim_add_int(dim_mul_int(pair.i, 2), k), total, level);
  merge_runs(s, dim_mod_int(dim_add(row, pass.i), 2), edges[0], edges[1], edges[2]);
  end_for(b, pair, NO_VALUES);
  end_for(b, pass, NO_VALUES);
  return name_dim(b, NULL, dim_mod_int(dim_add(row, halve.count), 2), number(b, 0), number(b, 1));
}

// --- The first of many

/// Item k is in group k mod `groups`. Leaves the first of each group in row 0.
static void find_leaders(const Sort *s, const Dim *groups) {
  Builder *b = s->b;
  const Dim *zero = number(b, 0);
  For group = begin_count(b, LOOP_INDEPENDENT, groups);
  put(s, item_at(s, group.i), zero, group.i);
  end_for(b, group, NO_VALUES);
  if (groups == s->size) return;

  For round = begin_for(b, LOOP_SERIAL, number(b, 1), dim_ceildiv(s->size, groups), NO_VALUES);
  const Dim *first = dim_mul(round.i, groups);
  group = begin_count(b, LOOP_INDEPENDENT, dim_min(groups, dim_sub(s->size, first)));
  Value *leader = get(s, zero, group.i);
  Value *item = item_at(s, dim_add(first, group.i));
  put(s, choose(b, precedes(s, item, leader), item, leader), zero, group.i);
  end_for(b, group, NO_VALUES);
  end_for(b, round, NO_VALUES);
}

/// After the leaders that are wanted, adds the items of their groups that precede the last of them.
/// Returns how many items the row then has.
static const Dim *add_followers(const Sort *s, const Dim *row, const Dim *groups) {
  Builder *b = s->b;
  For each = begin_for(b, LOOP_SERIAL, number(b, 0), s->wanted, VALUES(integer(b, s->wanted)));
  Value *last = get(s, row, dim_add_int(s->wanted, -1));
  Value *leader = get(s, row, each.i);
  const Dim *group = dim_mod(bind(b, position_of(s, leader)), groups);
  For member = begin_for(b, LOOP_SERIAL, number(b, 0), dim_ceildiv(dim_sub(s->size, group), groups),
                         each.carried);
  Value *count = member.carried.items[0];
  Value *item = item_at(s, dim_add(group, dim_mul(member.i, groups)));
  put(s, item, row, bind(b, count));
  Value *is_new = binary(b, OP_NE, item, leader);
  count = add(b, count, cast(b, both(b, precedes(s, item, last), is_new), I64));
  return bind(b, end_for(b, each, end_for(b, member, VALUES(count))).items[0]);
}

static void sort_line(Sort *s) {
  Builder *b = s->b;
  s->items = alloc_buffer(b, I64, SHAPE(number(b, 2), dim_add_int(s->size, 1)));
  const Dim *enough = dim_add(dim_mul_int(s->wanted, 2), dim_floordiv_int(s->size, GROUP_SIZE));
  enough = dim_mul_int(dim_add_int(dim_floordiv_int(enough, GROUP_MULTIPLE), 1), GROUP_MULTIPLE);
  const Dim *groups = s->size;
  if (s->wanted != s->size)
    groups = name_dim(b, "groups", dim_min(enough, s->size), number(b, 0), s->size);
  find_leaders(s, groups);
  const Dim *row = merge_sort(s, number(b, 0), groups);
  if (groups != s->size) {
    Op *is_grouped = begin_if(b, holds_le(b, dim_add_int(groups, 1), s->size));
    begin_else(b, is_grouped,
               VALUES(integer(b, merge_sort(s, row, add_followers(s, row, groups)))));
    row = bind(b, end_if(b, is_grouped, VALUES(integer(b, row))).items[0]);
  }
  For each = begin_count(b, LOOP_INDEPENDENT, s->wanted);
  give(s, get(s, row, each.i), each.i);
  end_for(b, each, NO_VALUES);
}

/// Each item is the least of those after the one before. A short line keeps its items at hand.
static void pick_few(Sort *s) {
  Builder *b = s->b;
  const Dim *zero = number(b, 0);
  if (s->size->range.high <= SHORT_LINE) {
    s->items = local_buffer(b, I64, SHAPE(number(b, 1), number(b, SHORT_LINE)));
    find_leaders(s, s->size);
  }
  Value *none = constant(b, scalar_type(b->ctx, I64), scalar_highest(I64));
  Value *lowest = constant(b, none->type, scalar_lowest(I64));
  For round = begin_for(b, LOOP_SERIAL, zero, s->wanted, VALUES(lowest));
  For each = begin_for(b, LOOP_REDUCTION, zero, s->size, VALUES(none));
  Value *item = s->items ? get(s, zero, each.i) : item_at(s, each.i);
  item = choose(b, less(b, item, round.carried.items[0]), none, item);
  Value *least = end_for(b, each, VALUES(minimum(b, item, each.carried.items[0]))).items[0];
  give(s, least, round.i);
  end_for(b, round, VALUES(binary_int(b, OP_ADD, least, 1)));
}

Value *sort_keys(Builder *b, Value *keys, const Dim *count, bool descending) {
  if (b->ctx->failed) return b->ctx->poison;
  Shape lines = shape_slice(shape_of(keys), 0, rank_of(keys) - 2);
  Sort s = {b, widen(b, keys), .size = size_of(keys, -2), .wanted = count,
            .descending = descending};
  s.is_packed = dim_is(size_of(keys, -1), 1) && element_bytes(element_of(s.keys)) <= 4 &&
                element_of(keys) != STRING;
  require(b, holds_le(b, s.size, number(b, INT32_MAX)), "{} elements are too many to sort",
          DIMS(s.size));
  Procedure p =
      begin_procedure(b, TYPES(tensor_type(b->ctx, I64, shape_join(lines, SHAPE(count)))));
  Nest line = begin_nest(b, LOOP_INDEPENDENT, lines, NO_VALUES);
  s.positions = p.buffers.items[0];
  s.line = line.index;
  if (s.is_packed &&
      count->range.high <= (s.size->range.high <= SHORT_LINE ? FEW_OF_SHORT_LINE : FEW))
    pick_few(&s);
  else
    sort_line(&s);
  end_nest(b, &line, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}
