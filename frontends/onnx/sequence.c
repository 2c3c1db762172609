// Sequences, listed or packed; see datum.h. Reading an item of a packed one is a view. Appending to
// it is two concatenations, which `bufferize` does in place when a loop carries the sequence.
#include "frontends/onnx/datum.h"

Likeness likeness_of(const Value *tensor) {
  Likeness likeness = {element_of(tensor), rank_of(tensor), {0}};
  for (int k = 0; k < likeness.rank; k++) likeness.sizes[k] = size_of(tensor, k);
  return likeness;
}

Likeness join_likenesses(Builder *b, Likeness x, Likeness y) {
  // Exporters often leave an empty sequence at the default element type.
  if (y.rank == NO_ITEMS) return x;
  if (x.rank == NO_ITEMS) return y;
  if (x.element != y.element)
    refuse(b, "a value would hold both %s and %s", element_name(x.element),
           element_name(y.element));
  if (x.rank != y.rank) x.rank = MIXED_RANKS;
  for (int k = 0; k < x.rank; k++)
    if (x.sizes[k] != y.sizes[k]) x.sizes[k] = NULL;
  return x;
}

const Sequence *listed_sequence(Builder *b, Element element, Values items) {
  Sequence *s = NEW(b->ctx->arena, Sequence);
  s->likeness = (Likeness){.element = element, .rank = NO_ITEMS};
  FOR_EACH (item, items) {
    s->likeness = join_likenesses(b, s->likeness, likeness_of(item));
    PUSH(b->ctx->arena, s->items, item);
  }
  return s;
}

const Sequence *packed_sequence(Builder *b, Likeness likeness, Value *elements, Value *table) {
  Sequence *s = NEW(b->ctx->arena, Sequence);
  *s = (Sequence){.likeness = likeness, .elements = elements, .table = table};
  return s;
}

const Dim *sequence_length(Builder *b, const Sequence *s) {
  return s->table ? size_of(s->table, 0) : number(b, s->items.count);
}

// --- Packing

Value *table_row(Builder *b, const Dim *offset, Shape shape) {
  Dims row = {0};
  for (int k = 0; k < CAIRN_TABLE_WIDTH; k++) PUSH(b->ctx->arena, row, number(b, 0));
  row.items[CAIRN_TABLE_OFFSET] = offset;
  row.items[CAIRN_TABLE_RANK] = number(b, shape.rank);
  for (int k = 0; k < shape.rank; k++) row.items[CAIRN_TABLE_SIZES + k] = shape.at[k];
  return tensor_of_dims(b, I64, SHAPE(number(b, row.count)), row);
}

static const Dim *table_entry(Builder *b, const Sequence *s, const Dim *position, int column) {
  return bind(b, extract(b, s->table, SHAPE(position, number(b, column))));
}

/// A place outside every loop that defines none of the values.
static Builder outside_loops(const Builder *b, Values values) {
  Builder outside = *b;
  for (Op *op = b->region->owner; op->kind != OP_FUNC; op = parent_op(op)) {
    FOR_EACH (value, values)
      if (is_defined_inside(value, op)) return outside;
    if (op->kind == OP_LOOP) outside = builder_before(op);
  }
  return outside;
}

const Sequence *packed(Builder *b, const Sequence *s) {
  if (s->table) return s;
  const Dim *offset = number(b, 0);
  if (!s->items.count || b->ctx->failed)
    return packed_sequence(b, s->likeness, filled(b, s->likeness.element, SHAPE(offset), 0),
                           filled(b, I64, SHAPE(offset, number(b, CAIRN_TABLE_WIDTH)), 0));
  Builder at = outside_loops(b, s->items);
  Values elements = {0}, rows = {0};
  FOR_EACH (item, s->items) {
    PUSH(b->ctx->arena, elements, flatten(&at, item));
    PUSH(b->ctx->arena, rows, unsqueeze(&at, table_row(&at, offset, shape_of(item)), 0));
    offset = dim_add(offset, shape_product(b->ctx, shape_of(item)));
  }
  Value *joined = concat(&at, elements, 0);
  return packed_sequence(b, s->likeness, joined, concat(&at, rows, 0));
}

// --- Reading

bool has_one_rank(Builder *b, const Sequence *s) {
  if (s->likeness.rank == NO_ITEMS) refuse(b, "the sequence is empty");
  if (s->likeness.rank == MIXED_RANKS)
    refuse(b, "the rank of the sequence's items must be one that is known when the model is "
              "compiled\n  for an input, give its items' shape, as in: --shape 'NAME=?x?'");
  return !b->ctx->failed;
}

Value *sequence_item(Builder *b, const Sequence *s, const Dim *position) {
  if (!s->table && position->range.low == position->range.high && position->range.low >= 0 &&
      position->range.low < s->items.count)
    return s->items.items[position->range.low];
  if (!has_one_rank(b, s)) return b->ctx->poison;
  s = packed(b, s);

  // The table may be the caller's.
  const Dim *rank = table_entry(b, s, position, CAIRN_TABLE_RANK);
  require_equal(b, rank, number(b, s->likeness.rank), "an item has rank {}, but must have rank {}");
  Shape shape = NO_SHAPE;
  for (int k = 0; k < s->likeness.rank; k++) {
    const Dim *size = table_entry(b, s, position, CAIRN_TABLE_SIZES + k);
    const Dim *known = s->likeness.sizes[k];
    if (known) require_equal(b, size, known, "an item has a size of {} where {} is expected");
    shape_push(&shape, known ? known : checked_size(b, size));
  }
  const Dim *count = shape_product(b->ctx, shape);
  const Dim *offset = table_entry(b, s, position, CAIRN_TABLE_OFFSET);
  const Dim *spare = dim_sub(size_of(s->elements, 0), dim_add(offset, count));
  require(b, holds(b, DIMS(offset, spare)), "an item lies outside its sequence", NO_DIMS);
  return reshape(b, slice(b, s->elements, 0, offset, count), shape);
}

static Value *column_is(Builder *b, const Sequence *s, int column, const Dim *wanted) {
  return equal(b, pick(b, s->table, 1, number(b, column)), dim_value(b, wanted, I64));
}

Shape common_shape(Builder *b, const Sequence *s, int free_axis) {
  if (!has_one_rank(b, s)) return NO_SHAPE;
  Value *first = view_filled(b, s->table, SHAPE(number(b, CAIRN_TABLE_WIDTH)),
                             SHAPE(number(b, 0), dim_axis(b->ctx, 0)), (Scalar){0});
  Value *fits = column_is(b, s, CAIRN_TABLE_RANK, number(b, s->likeness.rank));
  Shape shape = NO_SHAPE;
  for (int k = 0; k < s->likeness.rank; k++) {
    const Dim *size = s->likeness.sizes[k];
    if (!size)
      size = as_size(b, bind(b, extract(b, first, SHAPE(number(b, CAIRN_TABLE_SIZES + k)))));
    if (k != free_axis) fits = both(b, fits, column_is(b, s, CAIRN_TABLE_SIZES + k, size));
    shape_push(&shape, size);
  }
  require(b, scalar_of(b, reduce(b, OP_AND, fits, INTS(0))),
          "the tensors that are to be joined have different shapes", NO_DIMS);
  return shape;
}

Value *stacked_items(Builder *b, const Sequence *s) {
  Shape shape = common_shape(b, s, -1);
  return reshape(b, s->elements, with_new_axis(shape, 0, sequence_length(b, s)));
}

// --- Changing

static Value *rows_from(Builder *b, Value *x, const Dim *start) {
  return slice(b, x, 0, start, as_size(b, dim_sub(size_of(x, 0), start)));
}

/// The table's rows from `start` on, for items that move by `distance` elements.
static Value *moved_rows(Builder *b, const Sequence *s, const Dim *start, const Dim *distance) {
  return add(b, rows_from(b, s->table, start), table_row(b, distance, NO_SHAPE));
}

/// Where the item at this position starts, or the elements end.
static const Dim *start_of(Builder *b, const Sequence *s, const Dim *position) {
  const Dim *total = size_of(s->elements, 0);
  Value *starts = view_filled(b, s->table, NO_SHAPE, SHAPE(position, number(b, CAIRN_TABLE_OFFSET)),
                              (Scalar){.integer = INT64_MAX});
  return dim_min(as_size(b, bind(b, scalar_of(b, starts))), total);
}

/// A concatenation, with a shorter expression for its size than the sum of the parts'.
static Value *joined_as(Builder *b, Values parts, const Dim *size) {
  Value *whole = concat(b, parts, 0);
  return slice(b, whole, 0, number(b, 0), size);
}

const Sequence *with_item(Builder *b, const Sequence *s, const Dim *position, Value *item) {
  if (!s->table && dim_is_constant(position)) {
    Values items = {0};
    for (int k = 0; k <= s->items.count; k++) {
      if (k == position->constant) PUSH(b->ctx->arena, items, item);
      if (k < s->items.count) PUSH(b->ctx->arena, items, s->items.items[k]);
    }
    return listed_sequence(b, element_of(item), items);
  }
  if (s->likeness.rank == NO_ITEMS) return listed_sequence(b, element_of(item), VALUES(item));
  s = packed(b, s);
  Likeness likeness = join_likenesses(b, s->likeness, likeness_of(item));
  const Dim *zero = number(b, 0), *length = sequence_length(b, s);
  const Dim *start = position == length ? size_of(s->elements, 0) : start_of(b, s, position);
  Value *flat = flatten(b, item), *row = unsqueeze(b, table_row(b, start, shape_of(item)), 0);
  if (position == length)
    return packed_sequence(b, likeness, concat(b, VALUES(s->elements, flat), 0),
                           concat(b, VALUES(s->table, row), 0));

  Value *later = rows_from(b, s->elements, start);
  Value *later_rows = moved_rows(b, s, position, size_of(flat, 0));
  Value *elements = joined_as(b, VALUES(slice(b, s->elements, 0, zero, start), flat, later),
                              dim_add(size_of(s->elements, 0), size_of(flat, 0)));
  Value *table = joined_as(b, VALUES(slice(b, s->table, 0, zero, position), row, later_rows),
                           dim_add_int(length, 1));
  return packed_sequence(b, likeness, elements, table);
}

const Sequence *without_item(Builder *b, const Sequence *s, const Dim *position) {
  if (!s->table && dim_is_constant(position)) {
    Values items = {0};
    FOR_EACH (item, s->items)
      if (item_at != position->constant) PUSH(b->ctx->arena, items, item);
    return listed_sequence(b, s->likeness.element, items);
  }
  s = packed(b, s);
  const Dim *zero = number(b, 0), *next = dim_add_int(position, 1);
  const Dim *start = start_of(b, s, position);
  const Dim *end = start_of(b, s, next);
  Value *later = rows_from(b, s->elements, end);
  Value *later_rows = moved_rows(b, s, next, dim_sub(start, end));
  Value *elements = concat(b, VALUES(slice(b, s->elements, 0, zero, start), later), 0);
  Value *table = joined_as(b, VALUES(slice(b, s->table, 0, zero, position), later_rows),
                           dim_max_int(dim_add_int(sequence_length(b, s), -1), 0));
  return packed_sequence(b, s->likeness, elements, table);
}
