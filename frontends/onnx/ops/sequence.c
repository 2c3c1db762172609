// The operators on sequences and optionals; see datum.h. SequenceMap is among the loops.
#include "frontends/onnx/datum.h"

/// A split into more parts than this is packed, to keep the graph small.
enum { MOST_LISTED = 256 };

static Value *give(Node *node, const Sequence *s) {
  set_datum(node, 0, sequence_datum(s));
  return NULL;
}

static Value *import_sequence_empty(Node *node) {
  return give(node, listed_sequence(node->b, element_attribute(node, "dtype", F32), NO_VALUES));
}

static Value *import_sequence_construct(Node *node) {
  return give(node, listed_sequence(node->b, F32, inputs_from(node, 0)));
}

static Value *import_sequence_length(Node *node) {
  const Dim *length = sequence_length(node->b, sequence_input(node, 0));
  return tensor_of_dims(node->b, I64, NO_SHAPE, DIMS(length));
}

/// The k-th input, or else the last position. `past` is 1 if the end itself is a position.
static const Dim *position_input(Node *node, int k, const Sequence *s, int past) {
  Builder *b = node->b;
  const Dim *length = sequence_length(b, s), *last = dim_add_int(length, past - 1);
  const Dim *given = has_input(node, k) ? dim_input(node, k) : past ? length : number(b, -1);
  Value *inside = holds(b, DIMS(dim_add(given, length), dim_sub(last, given)));
  require(b, inside, "position {} is out of range for a sequence of length {}",
          DIMS(given, length));
  if (is_uniformly(inside, 0)) reject(node, "its position is out of range");
  return dim_select(dim_step(given), given, dim_add(given, length));
}

static Value *import_sequence_at(Node *node) {
  const Sequence *s = sequence_input(node, 0);
  return sequence_item(node->b, s, position_input(node, 1, s, 0));
}

static Value *import_sequence_insert(Node *node) {
  const Sequence *s = sequence_input(node, 0);
  const Dim *position = position_input(node, 2, s, 1);
  return give(node, with_item(node->b, s, position, input(node, 1)));
}

static Value *import_sequence_erase(Node *node) {
  const Sequence *s = sequence_input(node, 0);
  return give(node, without_item(node->b, s, position_input(node, 1, s, 0)));
}

// --- Between a tensor and a sequence

/// Where the item of this shape, whose place along `axis` of the whole begins at `start`, has its
/// element `index`: in the whole, and among the packed elements.
typedef struct Correspondence {
  Nest nest;
  Index whole, packed;
} Correspondence;

static Correspondence begin_item(Builder *b, Shape shape, int axis, const Dim *start) {
  Correspondence c = {.nest = begin_nest(b, LOOP_INDEPENDENT, shape, NO_VALUES)};
  const Dim *offset = dim_mul(start, shape_product(b->ctx, without_axis(shape, axis)));
  c.whole = with_size(c.nest.index, axis, dim_add(start, c.nest.index.at[axis]));
  c.packed =
      SHAPE(dim_add(offset, linear_offset(b->ctx, c.nest.index, dense_strides(b->ctx, shape))));
  return c;
}

/// Requires sizes that are not negative, and gives their sum.
static const Dim *total_of(Builder *b, Value *sizes) {
  // No sum of fewer than 2^23 such sizes wraps.
  Value *sound = both(b, binary_int(b, OP_LT, sizes, INT64_C(1) << 40),
                      binary(b, OP_LE, like(b, sizes, 0), sizes));
  require(b, scalar_of(b, reduce(b, OP_AND, sound, INTS(0))), "a part's size is negative or vast",
          NO_DIMS);
  return as_size(b, bind(b, scalar_of(b, reduce(b, OP_ADD, sizes, INTS(0)))));
}

/// `each` is the size of every part, if that is known to be one and the same.
static const Sequence *split_packed(Builder *b, Value *x, int axis, Value *sizes, const Dim *each,
                                    bool keeps_axis) {
  const Dim *count = size_of(sizes, 0), *width = number(b, CAIRN_TABLE_WIDTH);
  const Type *elements = flatten(b, x)->type;
  Procedure p = begin_procedure(b, TYPES(elements, tensor_type(b->ctx, I64, SHAPE(count, width))));
  For part = begin_for(b, LOOP_SERIAL, number(b, 0), count, VALUES(scalar(b, I64, 0)));
  const Dim *start = bind(b, part.carried.items[0]);
  const Dim *size = as_size(b, bind(b, extract(b, sizes, SHAPE(part.i))));
  Shape shape = with_size(shape_of(x), axis, size), others = without_axis(shape, axis);
  Dims row = as_dims(
      b, table_row(b, dim_mul(start, shape_product(b->ctx, others)), keeps_axis ? shape : others));
  FOR_EACH (entry, row)
    store(b, dim_value(b, entry, I64), p.buffers.items[1], SHAPE(part.i, number(b, entry_at)));
  Correspondence c = begin_item(b, shape, axis, start);
  store(b, extract(b, x, c.whole), p.buffers.items[0], c.packed);
  end_nest(b, &c.nest, NO_VALUES);
  end_for(b, part, VALUES(dim_value(b, dim_add(start, size), I64)));
  Values parts = end_procedure(b, &p, NO_DIMS, NO_DIMS);

  Likeness likeness = {element_of(x), keeps_axis ? rank_of(x) : others.rank, {0}};
  for (int k = 0; k < likeness.rank; k++)
    likeness.sizes[k] = !keeps_axis ? others.at[k] : k == axis ? each : size_of(x, k);
  return packed_sequence(b, likeness, parts.items[0], parts.items[1]);
}

static const Sequence *split_listed(Builder *b, Value *x, int axis, Dims sizes, bool keeps_axis) {
  const Dim *start = number(b, 0);
  Values items = {0};
  FOR_EACH (size, sizes) {
    PUSH(b->ctx->arena, items,
         keeps_axis ? slice(b, x, axis, start, size) : pick(b, x, axis, start));
    start = dim_add(start, size);
  }
  return listed_sequence(b, element_of(x), items);
}

static const char *const WRONG_TOTAL = "the parts' sizes add up to {}, but the axis has size {}";

/// The size that a list repeats, or NULL if it is not known to.
static const Dim *common_size(Builder *b, Value *list) {
  Scalar known;
  if (known_uniform(list, &known)) return as_size(b, number(b, known.integer));
  const Op *spread = defined_by(list, OP_VIEW);
  Dims one = {0};
  if (!spread || has_attr(spread, "fill") || !known_dims(operand(spread, 0), &one)) return NULL;
  return one.count == 1 ? as_size(b, one.items[0]) : NULL;
}

static const Sequence *split_by_list(Node *node, Value *x, int axis) {
  Builder *b = node->b;
  Value *list = cast(b, flatten(b, index_input(node, 1)), I64);
  const Dim *count = size_of(list, 0), *total = number(b, 0);
  if (!dim_is_constant(count) || count->constant > MOST_LISTED) {
    require_equal(b, total_of(b, list), size_of(x, axis), WRONG_TOTAL);
    return split_packed(b, x, axis, list, common_size(b, list), true);
  }
  Dims sizes = as_dims(b, list);
  FOR_EACH (size, sizes) {
    sizes.items[size_at] = checked_size(b, size);
    total = dim_add(total, sizes.items[size_at]);
  }
  require_equal(b, total, size_of(x, axis), WRONG_TOTAL);
  return split_listed(b, x, axis, sizes, true);
}

static const Sequence *split_evenly(Node *node, Value *x, int axis) {
  Builder *b = node->b;
  bool keeps_axis = has_input(node, 1) || int_attribute(node, "keepdims", 1);
  const Dim *each = has_input(node, 1) ? dim_input(node, 1) : number(b, 1);
  require(b, holds_le(b, number(b, 1), each), "it cannot split into parts of size {}", DIMS(each));
  each = dim_max_int(each, 1);
  const Dim *whole = size_of(x, axis), *count = dim_ceildiv(whole, each);
  if (dim_is_constant(count) && count->constant <= MOST_LISTED) {
    Dims sizes = {0};
    for (int64_t k = 0; k < count->constant; k++)
      PUSH(b->ctx->arena, sizes, dim_min(each, dim_sub(whole, dim_mul_int(each, k))));
    return split_listed(b, x, axis, sizes, keeps_axis);
  }
  Value *left = progression(b, I64, whole, dim_mul_int(each, -1), count);
  Value *sizes = minimum(b, left, dim_value(b, each, I64));
  return split_packed(b, x, axis, sizes, dim_exact_div(whole, each) ? each : NULL, keeps_axis);
}

static Value *import_split_to_sequence(Node *node) {
  Value *x = input_of_rank_at_least(node, 0, 1);
  int axis = axis_attribute(node, 0, rank_of(x));
  bool has_list = has_input(node, 1) && rank_of(input(node, 1)) > 0;
  if (has_failed(node)) return NULL;
  return give(node, has_list ? split_by_list(node, x, axis) : split_evenly(node, x, axis));
}

static Value *concat_packed(Builder *b, const Sequence *s, int axis) {
  Shape shape = common_shape(b, s, s->likeness.sizes[axis] ? -1 : axis);
  if (b->ctx->failed) return b->ctx->poison;
  Value *sizes = pick(b, s->table, 1, number(b, CAIRN_TABLE_SIZES + axis));
  const Dim *known = s->likeness.sizes[axis];
  const Dim *total = known ? dim_mul(known, sequence_length(b, s)) : total_of(b, sizes);
  Value *whole = reshape(b, s->elements, with_size(shape, axis, total));
  if (axis == 0) return whole;

  Procedure p = begin_procedure(b, TYPES(whole->type));
  For each = begin_for(b, LOOP_SERIAL, number(b, 0), size_of(sizes, 0), VALUES(scalar(b, I64, 0)));
  const Dim *start = bind(b, each.carried.items[0]);
  const Dim *size = as_size(b, bind(b, extract(b, sizes, SHAPE(each.i))));
  Correspondence c = begin_item(b, with_size(shape, axis, size), axis, start);
  store(b, extract(b, s->elements, c.packed), p.buffers.items[0], c.whole);
  end_nest(b, &c.nest, NO_VALUES);
  end_for(b, each, VALUES(dim_value(b, dim_add(start, size), I64)));
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

static Value *import_concat_from_sequence(Node *node) {
  Builder *b = node->b;
  const Sequence *s = sequence_input(node, 0);
  bool stacks = int_attribute(node, "new_axis", 0);
  if (!has_one_rank(b, s)) return NULL;
  int axis = checked_axis(node, required_int_attribute(node, "axis"), s->likeness.rank + stacks);
  if (has_failed(node)) return NULL;
  if (s->table)
    return stacks ? move_axis(b, stacked_items(b, s), 0, axis) : concat_packed(b, s, axis);
  Values parts = {0};
  FOR_EACH (item, s->items) PUSH(b->ctx->arena, parts, stacks ? unsqueeze(b, item, axis) : item);
  return concat(b, parts, axis);
}

// --- Optionals

static Value *import_optional(Node *node) {
  Builder *b = node->b;
  if (has_input(node, 0)) {
    set_datum(node, 0, optional_of(b, datum_input(node, 0)));
    return NULL;
  }
  Form form = declared_form(b, required_attribute(node, "type")->tp, "its type");
  set_datum(node, 0,
            (Datum){.kind = form.kind | DATUM_OPTIONAL,
                    .sequence = listed_sequence(b, form.likeness.element, NO_VALUES),
                    .present = filled(b, BOOL, NO_SHAPE, 0)});
  return NULL;
}

static Value *import_optional_has_element(Node *node) {
  Datum datum = datum_input(node, 0);
  return datum.present ? datum.present : filled(node->b, BOOL, NO_SHAPE, is_given(datum));
}

static Value *import_optional_get_element(Node *node) {
  set_datum(node, 0, payload_of(node->b, datum_input(node, 0)));
  return NULL;
}

const Operator sequence_operators[] = {
    OPERATOR("ConcatFromSequence", 1, 1, import_concat_from_sequence),
    OPERATOR("Optional", 0, 1, import_optional),
    OPERATOR("OptionalGetElement", 1, 1, import_optional_get_element),
    OPERATOR("OptionalHasElement", 0, 1, import_optional_has_element),
    OPERATOR("SequenceAt", 2, 2, import_sequence_at),
    OPERATOR("SequenceConstruct", 1, ANY, import_sequence_construct),
    OPERATOR("SequenceEmpty", 0, 0, import_sequence_empty),
    OPERATOR("SequenceErase", 1, 2, import_sequence_erase),
    OPERATOR("SequenceInsert", 2, 3, import_sequence_insert),
    OPERATOR("SequenceLength", 1, 1, import_sequence_length),
    OPERATOR("SplitToSequence", 1, 2, import_split_to_sequence),
    {0},
};
