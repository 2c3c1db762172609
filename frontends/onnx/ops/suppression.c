// NonMaxSuppression. For each class, the boxes above the score threshold enter a tournament tree,
// which takes linear time to build and yields the next best in logarithmic time. So nothing is
// sorted beyond the last box that is looked at.
#include "frontends/onnx/node.h"

enum { SIDES = 4, SLOT_BITS = 31 };

/// The least y and x, and then the greatest.
typedef struct Box {
  Value *side[SIDES];
} Box;

typedef struct Search {
  Builder *b;
  Value *boxes, *scores;
  Value *most_overlap, *least_score; // the second may be NULL
  bool is_centered;
  const Dim *limit;  // of boxes for each class
  Value *candidates; // the index of the box in each slot
  Value *tree;       // node k is the greater key of nodes 2k and 2k + 1; the slots are the leaves
  Value *kept;       // [SIDES, limit]
  Value *selected;   // [batches, classes, limit]: the indices of the boxes that stay
} Search;

static Value *integer(Builder *b, const Dim *dim) { return dim_value(b, dim, I64); }

// --- Boxes

static Box read_box(const Search *s, const Dim *batch, const Dim *index) {
  Builder *b = s->b;
  Box box;
  for (int k = 0; k < 2; k++) {
    Value *p = extract(b, s->boxes, SHAPE(batch, index, number(b, k)));
    Value *q = extract(b, s->boxes, SHAPE(batch, index, number(b, k + 2)));
    box.side[k] = s->is_centered ? subtract(b, p, scaled(b, q, 0.5)) : minimum(b, p, q);
    box.side[k + 2] = s->is_centered ? add(b, p, scaled(b, q, 0.5)) : maximum(b, p, q);
  }
  return box;
}

static Value *area_of(Builder *b, Box box) {
  return multiply(b, binary_real(b, OP_MAX, subtract(b, box.side[2], box.side[0]), 0),
                  binary_real(b, OP_MAX, subtract(b, box.side[3], box.side[1]), 0));
}

/// Whether its intersection over union with any of the first `count` kept boxes is too large.
static Value *is_suppressed(const Search *s, Box box, const Dim *count) {
  Builder *b = s->b;
  For each = begin_for(b, LOOP_REDUCTION, number(b, 0), count, VALUES(scalar(b, I32, 0)));
  Box other, common;
  for (int k = 0; k < SIDES; k++) {
    other.side[k] = load(b, s->kept, SHAPE(number(b, k), each.i));
    common.side[k] = binary(b, k < 2 ? OP_MAX : OP_MIN, box.side[k], other.side[k]);
  }
  Value *shared = area_of(b, common);
  Value *joined = subtract(b, add(b, area_of(b, box), area_of(b, other)), shared);
  Value *overlaps = cast(b, less(b, s->most_overlap, divide(b, shared, joined)), I32);
  Value *total = end_for(b, each, VALUES(add(b, each.carried.items[0], overlaps))).items[0];
  return cast(b, total, BOOL);
}

// --- The tournament

/// Orders as the scores do and, among equal ones, puts the first slot highest.
static Value *key_of(Builder *b, Value *score, const Dim *slot) {
  Value *bits = cast(b, bitcast(b, unary(b, OP_ABS, score), I32), I64);
  Value *rank = choose(b, binary_real(b, OP_LT, score, 0), unary(b, OP_NEG, bits), bits);
  return subtract(b, binary_int(b, OP_SHL, rank, SLOT_BITS), integer(b, slot));
}

static const Dim *slot_of(Builder *b, Value *key) {
  return bind(b, binary_int(b, OP_AND, unary(b, OP_NEG, key), ((int64_t)1 << SLOT_BITS) - 1));
}

static void play_match(const Search *s, const Dim *node) {
  Builder *b = s->b;
  Value *left = load(b, s->tree, SHAPE(dim_mul_int(node, 2)));
  Value *right = load(b, s->tree, SHAPE(dim_add_int(dim_mul_int(node, 2), 1)));
  store(b, maximum(b, left, right), s->tree, SHAPE(node));
}

/// Fills the tree for one batch and class, and returns the number of slots.
static const Dim *enter_candidates(const Search *s, Index row) {
  Builder *b = s->b;
  For scan =
      begin_for(b, LOOP_SERIAL, number(b, 0), size_of(s->scores, 2), VALUES(scalar(b, I64, 0)));
  Value *score = extract(b, s->scores, shape_join(row, SHAPE(scan.i)));
  Value *passes = s->least_score ? less(b, s->least_score, score) : constant_bool(b, true);
  const Dim *next = bind(b, scan.carried.items[0]);
  store(b, integer(b, scan.i), s->candidates, SHAPE(next));
  Values found = end_for(b, scan, VALUES(add(b, scan.carried.items[0], cast(b, passes, I64))));
  const Dim *slots = bind(b, found.items[0]);

  For leaf = begin_count(b, LOOP_SERIAL, slots);
  const Dim *index = bind(b, load(b, s->candidates, SHAPE(leaf.i)));
  score = extract(b, s->scores, shape_join(row, SHAPE(index)));
  store(b, key_of(b, score, leaf.i), s->tree, SHAPE(dim_add(slots, leaf.i)));
  end_for(b, leaf, NO_VALUES);

  For match = begin_for(b, LOOP_SERIAL, number(b, 1), slots, NO_VALUES);
  play_match(s, dim_sub(slots, match.i));
  end_for(b, match, NO_VALUES);
  return slots;
}

/// Takes the winner out of the tree, and returns the index of its box.
static const Dim *take_best(const Search *s, const Dim *slots) {
  Builder *b = s->b;
  const Dim *slot = slot_of(b, load(b, s->tree, SHAPE(number(b, 1))));
  const Dim *leaf = dim_add(slots, slot);
  store(b, constant(b, scalar_type(b->ctx, I64), scalar_lowest(I64)), s->tree, SHAPE(leaf));
  While climb = begin_while(b, number(b, SLOT_BITS + 1), holds_le(b, number(b, 2), leaf),
                            VALUES(integer(b, leaf)), (Ints){0});
  Value *parent = binary_int(b, OP_SHR, climb.carried.items[0], 1);
  play_match(s, bind(b, parent));
  end_while(b, &climb, real_binary(b, OP_LT, 1, parent), VALUES(parent), NO_VALUES);
  return bind(b, load(b, s->candidates, SHAPE(slot)));
}

// --- Selection

/// Selects for one batch and class, and returns how many boxes stay.
static Value *select_boxes(const Search *s, Index row) {
  Builder *b = s->b;
  const Dim *slots = enter_candidates(s, row);
  While round = begin_while(b, slots, holds_le(b, number(b, 1), s->limit),
                            VALUES(scalar(b, I64, 0)), (Ints){0});
  const Dim *count = bind(b, round.carried.items[0]), *index = take_best(s, slots);
  Box box = read_box(s, row.at[0], index);
  Value *stays = unary(b, OP_NOT, is_suppressed(s, box, count));
  // A box that does not stay is overwritten by the next.
  for (int k = 0; k < SIDES; k++) store(b, box.side[k], s->kept, SHAPE(number(b, k), count));
  store(b, integer(b, index), s->selected, shape_join(row, SHAPE(count)));
  Value *next = add(b, round.carried.items[0], cast(b, stays, I64));
  return end_while(b, &round, less(b, next, integer(b, s->limit)), VALUES(next), NO_VALUES)
      .items[0];
}

/// Writes a row of `result` for each box that stays, and returns how many there are.
static const Dim *list_selected(const Search *s, Value *counts, Value *result) {
  Builder *b = s->b;
  Nest rows = begin_nest(b, LOOP_SERIAL, shape_of(counts), VALUES(scalar(b, I64, 0)));
  Value *count = load(b, counts, rows.index);
  const Dim *first = bind(b, rows.carried.items[0]);
  For each = begin_count(b, LOOP_SERIAL, bind(b, count));
  const Dim *index = bind(b, load(b, s->selected, shape_join(rows.index, SHAPE(each.i))));
  Index entry = shape_join(rows.index, SHAPE(index));
  for (int k = 0; k < entry.rank; k++)
    store(b, integer(b, entry.at[k]), result, SHAPE(dim_add(first, each.i), number(b, k)));
  end_for(b, each, NO_VALUES);
  return bind(b, end_nest(b, &rows, VALUES(add(b, rows.carried.items[0], count))).items[0]);
}

static Value *import_non_max_suppression(Node *node) {
  Builder *b = node->b;
  Search s = {.b = b, .scores = cast(b, input_of_rank(node, 1, 3), F32)};
  const Dim *boxes = size_of(s.scores, 2);
  s.boxes = with_shape(b, cast(b, input(node, 0), F32),
                       SHAPE(size_of(s.scores, 0), boxes, number(b, SIDES)), "the box tensor");
  s.is_centered = int_attribute(node, "center_point_box", 0);
  s.limit = has_input(node, 2) ? dim_input(node, 2) : number(b, 0);
  // Exporters write a huge number for "all", which must stay out of sums.
  s.limit = s.limit->range.low >= INT32_MAX ? boxes : dim_min(dim_max_int(s.limit, 0), boxes);
  s.most_overlap = has_input(node, 3) ? cast(b, scalar_input(node, 3), F32) : scalar(b, F32, 0);
  s.least_score = has_input(node, 4) ? cast(b, scalar_input(node, 4), F32) : NULL;
  require(b, holds_le(b, boxes, number(b, INT32_MAX)), "{} boxes are too many", DIMS(boxes));
  if (has_failed(node)) return s.boxes;

  const Dim *most = dim_mul(size_between(s.scores, 0, 2), s.limit);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, I64, SHAPE(most, number(b, 3)))));
  Shape searches = shape_slice(shape_of(s.scores), 0, 2);
  Value *counts = alloc_buffer(b, I64, searches);
  s.selected = alloc_buffer(b, I64, shape_join(searches, SHAPE(s.limit)));
  Nest rows = begin_nest(b, LOOP_INDEPENDENT, searches, NO_VALUES);
  s.candidates = alloc_buffer(b, I64, SHAPE(boxes));
  s.tree = alloc_buffer(b, I64, SHAPE(dim_mul_int(boxes, 2)));
  s.kept = alloc_buffer(b, F32, SHAPE(number(b, SIDES), s.limit));
  store(b, select_boxes(&s, rows.index), counts, rows.index);
  end_nest(b, &rows, NO_VALUES);
  const Dim *count = list_selected(&s, counts, p.buffers.items[0]);
  Value *selected = end_procedure(b, &p, DIMS(count), DIMS(most)).items[0];
  return slice(b, selected, 0, number(b, 0), p.counts.items[0]);
}

const Operator suppression_operators[] = {
    OPERATOR("NonMaxSuppression", 2, 5, import_non_max_suppression),
    {0},
};
