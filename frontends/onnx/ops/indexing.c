// Operators that read or write at positions that a tensor gives. Every position is checked.
#include <inttypes.h>

#include "frontends/onnx/node.h"

/// The element of `indices` at `at`, as a position along an axis of this size.
static const Dim *position_at(Builder *b, Value *indices, Index at, const Dim *size) {
  return checked_position(b, bind(b, extract(b, indices, at)), size);
}

// --- Gathers

/// Positions that are known when the model is compiled need no table. An even run of them is a
/// view, and a few from a list of sizes stay sizes. NULL for any others.
static Value *gather_known(Builder *b, Value *x, int axis, Dims indices) {
  Dims elements;
  if (!indices.count) return NULL;
  FOR_EACH (index, indices) indices.items[index_at] = checked_position(b, index, size_of(x, axis));
  const Dim *first = indices.items[0], *step = dim_sub(indices.items[indices.count > 1], first);
  bool is_even = true;
  FOR_EACH (index, indices)
    is_even = is_even && index == dim_add(first, dim_mul_int(step, index_at));
  if (is_even) {
    Index source = identity_index(b->ctx, rank_of(x));
    source.at[axis] = dim_add(first, dim_mul(source.at[axis], step));
    return view(b, x, with_size(shape_of(x), axis, number(b, indices.count)), source);
  }
  if (!known_dims(x, &elements)) return NULL;
  Values parts = {0};
  FOR_EACH (index, indices) PUSH(b->ctx->arena, parts, slice(b, x, axis, index, number(b, 1)));
  return concat(b, parts, axis);
}

static Value *import_gather(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1), *indices = index_input(node, 1);
  int axis = axis_attribute(node, 0, rank_of(x));
  Dims known = {0};
  if (!known_dims(indices, &known) && shape_static_count(shape_of(indices)) == 1)
    known = as_dims(b, indices);
  Value *part = gather_known(b, x, axis, known);
  if (part) {
    Shape front = shape_join(shape_slice(shape_of(x), 0, axis), shape_of(indices));
    return reshape(b, part, shape_join(front, shape_slice(shape_of(x), axis + 1, rank_of(x))));
  }
  return take(b, x, axis, checked_positions(b, indices, size_of(x, axis)));
}

/// For the operators whose indices have one position for each element, along one axis.
static Value *element_indices(Node *node, const Value *x, int axis) {
  Builder *b = node->b;
  input_of_rank(node, 1, rank_of(x));
  Value *indices = index_input(node, 1);
  for (int k = 0; k < rank_of(x); k++)
    if (k != axis)
      require(b, holds_le(b, size_of(indices, k), size_of(x, k)),
              "the indices have size {} along axis {}, but the data has only {}",
              DIMS(size_of(indices, k), number(b, k), size_of(x, k)));
  return indices;
}

static Value *import_gather_elements(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  int axis = axis_attribute(node, 0, rank_of(x));
  Value *indices = element_indices(node, x, axis);
  if (has_failed(node)) return x;
  Generate g = begin_generate(b, element_of(x), shape_of(indices));
  const Dim *position = position_at(b, indices, g.index, size_of(x, axis));
  return end_generate(b, g, extract(b, x, with_size(g.index, axis, position)));
}

/// How many axes each tuple along the last axis of `indices` addresses. The result's rank depends
/// on it.
static int tuple_length(Node *node, const Value *indices, int most) {
  const Dim *length = size_of(indices, -1);
  if (!dim_is_constant(length)) return known_length(node, length, most, "index tuples");
  if (length->constant > most)
    reject(node, "its indices address %" PRId64 " axes of %d", length->constant, most);
  return has_failed(node) ? 0 : (int)length->constant;
}

/// The position that the tuple at `at` gives along the axes of x in [begin, end).
static Index tuple_at(Builder *b, Value *indices, Index at, const Value *x, int begin, int end) {
  Index position = NO_SHAPE;
  for (int k = begin; k < end; k++) {
    Index entry = shape_join(at, SHAPE(number(b, k - begin)));
    shape_push(&position, position_at(b, indices, entry, size_of(x, k)));
  }
  return position;
}

static Value *import_gather_nd(Node *node) {
  Builder *b = node->b;
  input_of_rank_at_least(node, 1, 1);
  Value *x = input(node, 0), *indices = index_input(node, 1);
  int outer = rank_of(indices) - 1;
  int64_t batch = int_attribute(node, "batch_dims", 0);
  if (batch < 0 || batch > outer || batch > rank_of(x))
    return reject(node, "its batch_dims, %" PRId64 ", is out of range", batch);
  int end = (int)batch + tuple_length(node, indices, rank_of(x) - (int)batch);
  for (int k = 0; k < batch; k++)
    require_equal(b, size_of(x, k), size_of(indices, k), "the batch sizes {} and {} differ");
  Shape shape = shape_join(shape_slice(shape_of(indices), 0, outer),
                           shape_slice(shape_of(x), end, rank_of(x)));
  if (has_failed(node)) return x;
  Generate g = begin_generate(b, element_of(x), shape);
  Index source = tuple_at(b, indices, shape_slice(g.index, 0, outer), x, (int)batch, end);
  source = shape_join(shape_slice(g.index, 0, (int)batch), source);
  source = shape_join(source, shape_slice(g.index, outer, shape.rank));
  return end_generate(b, g, extract(b, x, source));
}

// --- Scatters

/// A procedure whose result starts as a copy of x.
static void copy_into(Builder *b, Value *x, Value *buffer) {
  Nest copy = begin_nest(b, LOOP_INDEPENDENT, shape_of(x), NO_VALUES);
  store(b, extract(b, x, copy.index), buffer, copy.index);
  end_nest(b, &copy, NO_VALUES);
}

static Procedure begin_update(Builder *b, Value *x) {
  Procedure p = begin_procedure(b, TYPES(x->type));
  copy_into(b, x, p.buffers.items[0]);
  return p;
}

static Value *end_update(Builder *b, Procedure *p) {
  return end_procedure(b, p, NO_DIMS, NO_DIMS).items[0];
}

/// The last axis of the updates, where it is not scattered along, is divided among the workers.
/// Each takes its columns through all updates in order, so repeated indices give what one thread
/// would.
typedef struct Strips {
  Nest nest;
  const Dim *first;
  Shape block; // with the size of this strip
} Strips;

static Strips begin_strips(Builder *b, const Value *updates, Shape block) {
  enum { COLUMNS = 32, ELEMENTS_PER_STRIP = 1 << 16 };
  Strips s = {.first = number(b, 0), .block = block};
  const Dim *width = block.rank ? block.at[block.rank - 1] : number(b, 1);
  if (width->range.high <= COLUMNS) return s;
  const Dim *workers =
      add_symbol_result(emit(b, OP_WORKERS, NO_VALUES, NO_DIMS), number(b, 1), NULL);
  const Dim *units = dim_ceildiv_int(width, COLUMNS);
  const Dim *worth = dim_ceildiv_int(shape_product(b->ctx, shape_of(updates)), ELEMENTS_PER_STRIP);
  const Dim *count = dim_max_int(dim_min(workers, dim_min(units, worth)), 1);
  s.nest = begin_nest(b, LOOP_INDEPENDENT, SHAPE(count), NO_VALUES);
  const Dim *edges[2];
  for (int k = 0; k < 2; k++) {
    const Dim *unit = dim_floordiv(dim_mul(units, dim_add_int(s.nest.index.at[0], k)), count);
    edges[k] = name_dim(b, NULL, dim_min(dim_mul_int(unit, COLUMNS), width), number(b, 0), width);
  }
  s.first = edges[0];
  s.block.at[block.rank - 1] = dim_sub(edges[1], edges[0]);
  return s;
}

/// The loops over a strip of one block, with their position in the whole block.
static Nest begin_block(Builder *b, const Strips *s) {
  Nest nest = begin_nest(b, LOOP_INDEPENDENT, s->block, NO_VALUES);
  int last = s->block.rank - 1;
  if (last >= 0) nest.index.at[last] = dim_add(nest.index.at[last], s->first);
  return nest;
}

typedef enum Reduction { REPLACE, ADD, MUL, MAX, MIN, MEAN } Reduction;

/// Stores the update, or combines it with what is there.
static void write_update(Node *node, Reduction reduction, Value *update, Value *buffer,
                         Index position) {
  static const OpKind combiners[] = {
      [ADD] = OP_ADD, [MUL] = OP_MUL, [MAX] = OP_MAX, [MIN] = OP_MIN};
  Builder *b = node->b;
  Element element = element_of(buffer);
  if (element_of(update) != element)
    reject(node, "its data is %s, but its updates are %s", element_name(element),
           element_name(element_of(update)));
  if (reduction != REPLACE) {
    Value *old = widen(b, load(b, buffer, position));
    update = cast(b, binary(b, combiners[reduction], old, widen(b, update)), element);
  }
  store(b, update, buffer, position);
}

typedef Value *Scatter(Node *node, Reduction reduction, Value *x, Value *updates);

static Value *scatter_elements(Node *node, Reduction reduction, Value *x, Value *updates) {
  Builder *b = node->b;
  int axis = axis_attribute(node, 0, rank_of(x));
  Value *indices = element_indices(node, x, axis);
  updates = with_shape(b, updates, shape_of(indices), "the tensor of updates");
  if (has_failed(node)) return x;
  Procedure p = begin_update(b, x);
  Shape shape = shape_of(indices);
  Strips strips = begin_strips(b, updates, shape_slice(shape, axis + 1, shape.rank));
  Nest outer = begin_nest(b, LOOP_INDEPENDENT, shape_slice(shape, 0, axis), NO_VALUES);
  Nest along = begin_nest(b, LOOP_SERIAL, SHAPE(shape.at[axis]), NO_VALUES);
  Nest inner = begin_block(b, &strips);
  Index at = shape_join(shape_join(outer.index, along.index), inner.index);
  const Dim *position = position_at(b, indices, at, size_of(x, axis));
  write_update(node, reduction, extract(b, updates, at), p.buffers.items[0],
               with_size(at, axis, position));
  end_nest(b, &inner, NO_VALUES);
  end_nest(b, &along, NO_VALUES);
  end_nest(b, &outer, NO_VALUES);
  end_nest(b, &strips.nest, NO_VALUES);
  return end_update(b, &p);
}

static Value *scatter_nd(Node *node, Reduction reduction, Value *x, Value *updates) {
  Builder *b = node->b;
  input_of_rank_at_least(node, 1, 1);
  Value *indices = index_input(node, 1);
  if (has_failed(node)) return x;
  Shape tuples = shape_slice(shape_of(indices), 0, rank_of(indices) - 1);
  int length = rank_of(x) + tuples.rank - rank_of(updates);
  if (length < 0 || length > rank_of(x))
    return reject(node, "its updates cannot have %d dimensions", rank_of(updates));
  require_equal(b, size_of(indices, -1), number(b, length),
                "its indices address {} axes, but its updates are for {}");
  Shape block = shape_slice(shape_of(x), length, rank_of(x));
  updates = with_shape(b, updates, shape_join(tuples, block), "the tensor of updates");
  if (has_failed(node)) return x;

  Procedure p = begin_update(b, x);
  Strips strips = begin_strips(b, updates, block);
  Nest tuple = begin_nest(b, LOOP_SERIAL, tuples, NO_VALUES);
  Index target = tuple_at(b, indices, tuple.index, x, 0, length);
  Nest inner = begin_block(b, &strips);
  write_update(node, reduction, extract(b, updates, shape_join(tuple.index, inner.index)),
               p.buffers.items[0], shape_join(target, inner.index));
  end_nest(b, &inner, NO_VALUES);
  end_nest(b, &tuple, NO_VALUES);
  end_nest(b, &strips.nest, NO_VALUES);
  return end_update(b, &p);
}

/// Integers are summed as two halves, which cannot overflow, and divided as by hand. With the sign
/// bit flipped, signed ones are in the order of unsigned ones, so both round down.
static Value *integer_mean(Node *node, Scatter *scatter, Value *x, Value *updates, Value *counts) {
  enum { HALF = 32 };
  Builder *b = node->b;
  int64_t flip = is_signed(element_of(x)) ? INT64_MIN : 0;
  Value *old = binary_int(b, OP_XOR, cast(b, x, U64), flip);
  Value *new = binary_int(b, OP_XOR, cast(b, updates, U64), flip);
  Value *high =
      scatter(node, ADD, binary_int(b, OP_SHR, old, HALF), binary_int(b, OP_SHR, new, HALF));
  Value *low = scatter(node, ADD, binary_int(b, OP_AND, old, UINT32_MAX),
                       binary_int(b, OP_AND, new, UINT32_MAX));
  low = add(b, low, binary_int(b, OP_SHL, apply(b, OP_REM, high, counts), HALF));
  Value *y = add(b, binary_int(b, OP_SHL, divide(b, high, counts), HALF), divide(b, low, counts));
  return cast(b, binary_int(b, OP_XOR, y, flip), element_of(x));
}

static Value *scatter_mean(Node *node, Scatter *scatter, Value *x, Value *updates) {
  Builder *b = node->b;
  Element element = element_of(x);
  if ((!is_integer(element) && !is_float(element)) || element_of(updates) != element)
    return reject(node, "a mean needs data and updates of one type of number");
  Element wide = is_float(element) ? F64 : U64;
  Value *counts =
      scatter(node, ADD, filled(b, wide, shape_of(x), 1), filled(b, wide, shape_of(updates), 1));
  if (is_integer(element)) return integer_mean(node, scatter, x, updates, counts);
  Value *sums = scatter(node, ADD, cast(b, x, wide), cast(b, updates, wide));
  return cast(b, divide(b, sums, counts), element);
}

static Value *import_scatter(Node *node) {
  Scatter *scatter = node->variant ? scatter_nd : scatter_elements;
  Value *x = input(node, 0), *updates = input(node, 2);
  Reduction reduction =
      choice_attribute(node, "reduction", CHOICES("none", "add", "mul", "max", "min", "mean"));
  return reduction == MEAN ? scatter_mean(node, scatter, x, updates)
                           : scatter(node, reduction, x, updates);
}

static Value *import_tensor_scatter(Node *node) {
  Builder *b = node->b;
  Value *cache = input_of_rank_at_least(node, 0, 2), *update = input(node, 1);
  int axis = axis_attribute(node, -2, rank_of(cache));
  if (axis == 0) return reject(node, "its axis cannot be that of the batch");
  bool wraps = choice_attribute(node, "mode", CHOICES("linear", "circular"));
  const Dim *room = size_of(cache, axis), *length = size_of(update, axis);
  require(b, holds_le(b, length, room), "an update of length {} does not fit into a cache of {}",
          DIMS(length, room));
  update = with_shape(b, update, with_size(shape_of(cache), axis, length), "the update");
  Shape batch = SHAPE(size_of(cache, 0));
  Value *starts = has_input(node, 2) ? with_shape(b, index_input(node, 2), batch, "write_indices")
                                     : filled(b, I64, batch, 0);
  if (has_failed(node)) return cache;

  Procedure p = begin_procedure(b, TYPES(cache->type));
  Op *is_apart = begin_if(b, unary(b, OP_NOT, is_in_place(b, cache, 0)));
  copy_into(b, cache, p.buffers.items[0]);
  end_if(b, is_apart, NO_VALUES);
  Nest rows = begin_nest(b, LOOP_SERIAL, shape_slice(shape_of(update), 0, axis + 1), NO_VALUES);
  const Dim *start = bind(b, extract(b, starts, SHAPE(rows.index.at[0])));
  if (!wraps)
    require(b, holds_within(b, start, dim_add_int(dim_sub(room, length), 1)),
            "an update of length {} at position {} does not fit into a cache of {}",
            DIMS(length, start, room));
  const Dim *position = dim_add(wraps ? dim_mod(start, room) : start, rows.index.at[axis]);
  Nest inner = begin_nest(b, LOOP_INDEPENDENT,
                          shape_slice(shape_of(update), axis + 1, rank_of(update)), NO_VALUES);
  Index at = shape_join(rows.index, inner.index);
  write_update(node, REPLACE, extract(b, update, at), p.buffers.items[0],
               with_size(at, axis, wraps ? dim_mod(position, room) : position));
  end_nest(b, &inner, NO_VALUES);
  end_nest(b, &rows, NO_VALUES);
  return end_update(b, &p);
}

// --- Others

static Value *import_one_hot(Node *node) {
  Builder *b = node->b;
  Value *indices = cast(b, input(node, 0), I64);
  const Dim *depth = checked_size(b, bind(b, cast(b, scalar_input(node, 1), I64)));
  Value *values = reshape(b, input(node, 2), SHAPE(number(b, 2)));
  int rank = rank_of(indices) + 1, axis = axis_attribute(node, -1, rank);
  Value *wrapped = add(b, indices, scalar_of_dim(b, depth, I64));
  indices = choose(b, binary_int(b, OP_LT, indices, 0), wrapped, indices);
  Value *is_hot = equal(b, unsqueeze(b, indices, axis), align_at(b, iota(b, depth), axis, rank));
  return where(b, is_hot, pick(b, values, 0, number(b, 1)), pick(b, values, 0, number(b, 0)));
}

static Value *import_reverse_sequence(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  int batch = checked_axis(node, int_attribute(node, "batch_axis", 1), rank_of(x));
  int time = checked_axis(node, int_attribute(node, "time_axis", 0), rank_of(x));
  if (batch == time) return reject(node, "its batch_axis and its time_axis are the same");
  Value *lengths = with_shape(b, index_input(node, 1), SHAPE(size_of(x, batch)), "sequence_lens");
  Generate g = begin_generate(b, element_of(x), shape_of(x));
  const Dim *length = bind(b, extract(b, lengths, SHAPE(g.index.at[batch])));
  require(b, holds_within(b, length, dim_add_int(size_of(x, time), 1)),
          "a sequence has length {}, but there are {} steps", DIMS(length, size_of(x, time)));
  const Dim *step = g.index.at[time], *mirrored = dim_sub(dim_add_int(length, -1), step);
  step = dim_select(dim_step(mirrored), mirrored, step);
  return end_generate(b, g, extract(b, x, with_size(g.index, time, step)));
}

const Operator indexing_operators[] = {
    OPERATOR("Gather", 2, 2, import_gather),
    OPERATOR("GatherElements", 2, 2, import_gather_elements),
    OPERATOR("GatherND", 2, 2, import_gather_nd),
    OPERATOR("OneHot", 3, 3, import_one_hot),
    OPERATOR("ReverseSequence", 2, 2, import_reverse_sequence),
    OPERATOR("Scatter", 3, 3, import_scatter),
    OPERATOR("ScatterElements", 3, 3, import_scatter),
    OPERATOR("ScatterND", 3, 3, import_scatter, .variant = true),
    OPERATOR("TensorScatter", 2, 3, import_tensor_scatter),
    OPERATOR("GatherND", 2, 2, import_gather_nd, .domain = MICROSOFT),
    {0},
};
