// Loop, Scan and SequenceMap, which are all one `loop`.
//
// A body is imported on the assumption that each carried value keeps its form. Where one does not,
// the assumption is weakened and the body is imported again, until it holds.
#include "frontends/onnx/datum.h"
#include "frontends/onnx/importer.h"

/// What an iteration gives.
typedef struct Round {
  Value *go;
  Data next;
  Values rows;
} Round;

typedef struct Repetition Repetition;
struct Repetition {
  Node *node;
  const Dim *trips;
  Value *go;
  Data initial;
  Round (*body)(const Repetition *r, const Dim *iteration, Data state);
  Data sources;        // for the body: what it takes a piece of in each iteration
  bool rows_are_items; // of sequences, and not rows of a stack
};

/// A value that the loop carries. Rows whose shape may change are carried too, as a sequence.
typedef struct Carried {
  Datum initial;
  Form form;
  int row; // which row it collects, or -1
} Carried;
typedef VEC(Carried) CarriedList;

// --- The loop

static While open_loop(const Repetition *r, CarriedList carried, Data *state) {
  Builder *b = r->node->b;
  Values parts = {0};
  Ints varying = {0};
  FOR_EACH (c, carried) {
    int first = parts.count;
    add_parts(b, &parts, c.initial, c.form);
    int64_t axes = 0;
    for (int k = 0; k < c.form.likeness.rank; k++) axes |= (int64_t)!c.form.likeness.sizes[k] << k;
    if (c.form.kind != DATUM_TENSOR) axes = 1; // the elements and the table grow
    for (int k = first; k < parts.count; k++) PUSH(b->ctx->arena, varying, axes);
  }
  While loop = begin_while(b, r->trips, r->go, parts, varying);
  parts = loop.carried;
  FOR_EACH (c, carried) PUSH(b->ctx->arena, *state, take_parts(b, &parts, c.form));
  return loop;
}

static int collector_of(CarriedList carried, int row) {
  FOR_EACH (c, carried)
    if (c.row == row) return c_at;
  return -1;
}

/// Returns whether a collector had to be added.
static bool add_collectors(const Repetition *r, const Op *loop, CarriedList *carried, Values rows) {
  Builder *b = r->node->b;
  int before = carried->count;
  FOR_EACH (row, rows) {
    Form form = {DATUM_SEQUENCE, likeness_of(row)}, outside = join_forms(b, form, form, loop);
    if (collector_of(*carried, row_at) >= 0 || (!r->rows_are_items && forms_equal(form, outside)))
      continue;
    Datum empty = sequence_datum(listed_sequence(b, element_of(row), NO_VALUES));
    PUSH(b->ctx->arena, *carried, (Carried){empty, outside, row_at});
  }
  return carried->count > before;
}

/// Returns whether any form had to be weakened.
static bool weaken_forms(Node *node, const Op *loop, CarriedList carried, Data next) {
  bool changed = false;
  FOR_EACH (datum, next) {
    Form *form = &carried.items[datum_at].form;
    Form joined = join_forms(node->b, *form, form_of(datum), loop);
    if (joined.kind == DATUM_TENSOR && joined.likeness.rank == MIXED_RANKS)
      reject(node, "carried value %d starts with %d dimensions, but its body gives %d", datum_at,
             form->likeness.rank, rank_of(datum.tensor));
    changed = changed || !forms_equal(joined, *form);
    *form = joined;
  }
  return changed;
}

/// A list of integers, or a sequence's table, that grows by the same in each iteration has a length
/// that follows from their number. Where that is a constant, the last value is given it.
static Value *with_final_length(Builder *b, const While *loop, int k, Value *next, Value *last) {
  if (!rank_of(last) || !is_integer(element_of(last)) || b->ctx->failed) return last;
  const Dim *growth = dim_sub(size_of(next, 0), size_of(loop->carried.items[k], 0));
  if (!dim_is_constant(growth) || growth->constant <= 0) return last;
  const Dim *first = size_of(operand(loop->op, 1 + k), 0);
  const Dim *length = dim_add(first, dim_mul(growth, loop->count));
  return dim_is_constant(length) ? slice(b, last, 0, number(b, 0), length) : last;
}

/// The final state, then the rows.
static Data close_loop(const Repetition *r, While *loop, CarriedList carried, Round round) {
  Builder *b = r->node->b;
  Values next = {0}, stacked = {0};
  FOR_EACH (c, carried) add_parts(b, &next, round.next.items[c_at], c.form);
  FOR_EACH (row, round.rows)
    if (collector_of(carried, row_at) < 0) PUSH(b->ctx->arena, stacked, row);
  Values results_of_loop = end_while(b, loop, round.go, next, stacked), parts = {0};
  FOR_EACH (last, results_of_loop) {
    if (last_at < next.count) last = with_final_length(b, loop, last_at, next.items[last_at], last);
    PUSH(b->ctx->arena, parts, last);
  }

  Data finals = {0}, results = {0};
  FOR_EACH (c, carried) PUSH(b->ctx->arena, finals, take_parts(b, &parts, c.form));
  for (int k = 0; k < r->initial.count; k++) {
    bool stays_optional = round.next.items[k].kind & DATUM_OPTIONAL;
    PUSH(b->ctx->arena, results, stays_optional ? finals.items[k] : payload_of(b, finals.items[k]));
  }
  for (int row = 0; row < round.rows.count; row++) {
    int k = collector_of(carried, row);
    Datum all = k < 0 ? take_parts(b, &parts, (Form){DATUM_TENSOR, {0}}) : finals.items[k];
    if (k >= 0 && !r->rows_are_items) all = (Datum){.tensor = stacked_items(b, all.sequence)};
    PUSH(b->ctx->arena, results, all);
  }
  return results;
}

static Data repeat(const Repetition *r) {
  Node *node = r->node;
  Builder *b = node->b;
  CarriedList carried = {0};
  FOR_EACH (datum, r->initial) PUSH(b->ctx->arena, carried, (Carried){datum, form_of(datum), -1});
  while (!has_failed(node)) {
    Data state = {0};
    While loop = open_loop(r, carried, &state);
    Round round = r->body(r, loop.iteration, (Data){state.items, r->initial.count, 0});
    for (int k = r->initial.count; k < carried.count && !has_failed(node); k++) {
      const Sequence *s = state.items[k].sequence;
      s = with_item(b, s, sequence_length(b, s), round.rows.items[carried.items[k].row]);
      PUSH(b->ctx->arena, round.next, sequence_datum(s));
    }
    bool changed = has_failed(node) || weaken_forms(node, loop.op, carried, round.next);
    if (!add_collectors(r, loop.op, &carried, round.rows) && !changed && !has_failed(node))
      return close_loop(r, &loop, carried, round);
    leave_op(b, loop.op);
    op_erase(loop.op);
  }
  return (Data){0};
}

// --- What the operators share

static Data data_between(Node *node, int begin, int end) {
  Data data = {0};
  for (int k = begin; k < end; k++) {
    if (!has_input(node, k))
      reject(node, "input %d is missing", k);
    else
      PUSH(node->b->ctx->arena, data, datum_input(node, k));
  }
  return data;
}

/// Imports the body, whose results are a condition if it `decides`, the next state, and rows.
static Round import_body(Node *node, Data arguments, bool decides, Data state) {
  Builder *b = node->b;
  Data models = {0};
  if (decides) PUSH(b->ctx->arena, models, (Datum){0});
  FOR_EACH (datum, state) PUSH(b->ctx->arena, models, datum);
  Data results = import_subgraph_like(node, "body", arguments, models);
  Round round = {.go = constant_bool(b, true)};
  if (results.count < decides + state.count || results.count < decides + node->outputs.count)
    reject(node, "its body gives only %d values", results.count);
  FOR_EACH (datum, results) {
    bool is_state = datum_at >= decides && datum_at < decides + state.count;
    if (is_state)
      PUSH(b->ctx->arena, round.next, datum);
    else if (!datum.tensor)
      reject(node, "its body's output %d must be a tensor", datum_at);
    else if (datum_at < decides)
      round.go = condition_of(b, datum.tensor);
    else
      PUSH(b->ctx->arena, round.rows, datum.tensor);
  }
  return round;
}

static Value *set_outputs(Node *node, Data results) {
  FOR_EACH (datum, results) set_datum(node, datum_at, datum);
  return NULL;
}

// --- Loop

/// Bodies declare the iteration and the condition as scalars or as lists of one.
static Datum loop_argument(Node *node, size_t k, Value *value) {
  const GraphProto *body = required_attribute(node, "body")->g;
  const Onnx__TypeProto *type = body && k < body->n_input ? body->input[k]->type : NULL;
  const Onnx__TensorShapeProto *shape = type && type->tensor_type ? type->tensor_type->shape : NULL;
  Shape ones = repeated(number(node->b, 1), shape && shape->n_dim == 1);
  return (Datum){.tensor = tensor_of_scalar(node->b, value, ones)};
}

/// The body's condition counts even if the node has none, as it does in ONNX's own evaluator.
static Round loop_body(const Repetition *r, const Dim *iteration, Data state) {
  Builder *b = r->node->b;
  Data arguments = {0};
  PUSH(b->ctx->arena, arguments, loop_argument(r->node, 0, dim_value(b, iteration, I64)));
  PUSH(b->ctx->arena, arguments, loop_argument(r->node, 1, constant_bool(b, true)));
  FOR_EACH (datum, state) PUSH(b->ctx->arena, arguments, datum);
  return import_body(r->node, arguments, true, state);
}

static Value *import_loop(Node *node) {
  Builder *b = node->b;
  Repetition r = {node, .initial = data_between(node, 2, node->inputs.count), .body = loop_body};
  r.trips = has_input(node, 0) ? dim_input(node, 0) : number(b, INT64_MAX);
  r.go = has_input(node, 1) ? condition_of(b, input(node, 1)) : constant_bool(b, true);
  return set_outputs(node, repeat(&r));
}

// --- Scan

static int64_t listed(Node *node, const char *name, int k) {
  Ints list = ints_attribute(node, name);
  return k < list.count ? list.items[k] : 0;
}

/// The sources have their steps along the first axis, in order.
static Round scan_body(const Repetition *r, const Dim *iteration, Data state) {
  Builder *b = r->node->b;
  Data arguments = {0};
  FOR_EACH (datum, state) PUSH(b->ctx->arena, arguments, datum);
  FOR_EACH (source, r->sources)
    PUSH(b->ctx->arena, arguments, (Datum){.tensor = pick(b, source.tensor, 0, iteration)});
  Round round = import_body(r->node, arguments, false, state);
  FOR_EACH (next, round.next)
    round.next.items[next_at] = (Datum){
        .tensor = with_shape(b, next.tensor ? next.tensor : reject(r->node, "a state is no tensor"),
                             shape_of(state.items[next_at].tensor), "a state after a step")};
  return round;
}

/// Scans the last of `tensors`, from the state that the others give. Without a `length`, the first
/// scanned tensor has it.
static Data scan(Node *node, Data tensors, const Dim *length, const char *directions) {
  Builder *b = node->b;
  int64_t count = required_int_attribute(node, "num_scan_inputs");
  if (count < 1 || count > tensors.count)
    reject(node, "num_scan_inputs must be between 1 and %d", tensors.count);
  if (has_failed(node)) return (Data){0};
  int state_count = tensors.count - (int)count;
  Repetition r = {
      node, length, constant_bool(b, true), {tensors.items, state_count, 0}, .body = scan_body};
  for (int k = 0; k < count; k++) {
    Value *x = tensors.items[state_count + k].tensor;
    int axis = checked_axis(node, listed(node, "scan_input_axes", k), rank_of(x));
    if (has_failed(node)) return (Data){0};
    x = move_axis(b, x, axis, 0);
    if (!r.trips) r.trips = size_of(x, 0);
    if (!length) require_equal(b, size_of(x, 0), r.trips, "its inputs have {} and {} steps");
    x = slice(b, x, 0, number(b, 0), r.trips);
    PUSH(b->ctx->arena, r.sources,
         (Datum){.tensor = listed(node, directions, k) ? flip(b, x, 0) : x});
  }
  return repeat(&r);
}

/// One entry of the batch that opset 8 has. Its outputs are padded to the longest possible.
static Round batch_body(const Repetition *r, const Dim *entry, Data state) {
  Node *node = r->node;
  Builder *b = node->b;
  Data tensors = state;
  FOR_EACH (source, r->sources)
    PUSH(b->ctx->arena, tensors, (Datum){.tensor = pick(b, source.tensor, 0, entry)});
  const Dim *longest = size_of(r->sources.items[r->sources.count - 1].tensor, 1), *length = NULL;
  int64_t state_count = tensors.count - required_int_attribute(node, "num_scan_inputs");
  if (has_input(node, 0)) {
    Value *lengths = with_shape(b, index_input(node, 0), SHAPE(r->trips), "sequence_lens");
    length = checked_size(b, bind(b, extract(b, lengths, SHAPE(entry))));
    FOR_EACH (datum, tensors)
      if (datum_at >= state_count)
        require(b, holds_le(b, length, size_of(datum.tensor, 0)),
                "a length of {} is more than the {} steps", DIMS(length, size_of(datum.tensor, 0)));
  }
  Data results = scan(node, tensors, length, "directions");
  Round round = {.go = r->go};
  FOR_EACH (datum, results) {
    Value *x = datum.tensor;
    if (datum_at >= state_count)
      x = view_filled(b, x, with_size(shape_of(x), 0, longest), identity_index(b->ctx, rank_of(x)),
                      (Scalar){0});
    PUSH(b->ctx->arena, round.rows, x);
  }
  return round;
}

static Value *import_batched_scan(Node *node) {
  Builder *b = node->b;
  Repetition r = {node, .go = constant_bool(b, true), .body = batch_body};
  r.trips = size_of(input_of_rank_at_least(node, 1, 1), 0);
  for (int k = 1; k < node->inputs.count; k++) {
    Value *x = input_of_rank_at_least(node, k, 1);
    x = with_shape(b, x, with_size(shape_of(x), 0, r.trips), "an input");
    PUSH(b->ctx->arena, r.sources, (Datum){.tensor = x});
  }
  return set_outputs(node, repeat(&r));
}

static Value *import_scan(Node *node) {
  if (node->opset < 9) return import_batched_scan(node);
  Builder *b = node->b;
  inputs_from(node, 0);
  Data results = scan(node, node->inputs, NULL, "scan_input_directions");
  int state_count = node->inputs.count - (int)required_int_attribute(node, "num_scan_inputs");
  for (int k = 0; state_count + k < results.count && !has_failed(node); k++) {
    Value **rows = &results.items[state_count + k].tensor;
    if (listed(node, "scan_output_directions", k)) *rows = flip(b, *rows, 0);
    int axis = checked_axis(node, listed(node, "scan_output_axes", k), rank_of(*rows));
    *rows = move_axis(b, *rows, 0, axis);
  }
  return set_outputs(node, results);
}

// --- SequenceMap

static Round map_body(const Repetition *r, const Dim *position, Data state) {
  Builder *b = r->node->b;
  Data arguments = state;
  FOR_EACH (source, r->sources) {
    if (source.kind == DATUM_SEQUENCE)
      source = (Datum){.tensor = sequence_item(b, source.sequence, position)};
    PUSH(b->ctx->arena, arguments, source);
  }
  return import_body(r->node, arguments, false, (Data){0});
}

/// Where the items are listed, the body is imported for each, and the results are listed too.
static Data map_each(const Repetition *r) {
  Node *node = r->node;
  Builder *b = node->b;
  Values *lists = NEW_ARRAY(b->ctx->arena, Values, node->outputs.count);
  for (int64_t k = 0; k < r->trips->constant && !has_failed(node); k++) {
    Round round = map_body(r, number(b, k), (Data){0});
    for (int j = 0; j < node->outputs.count && !has_failed(node); j++)
      PUSH(b->ctx->arena, lists[j], round.rows.items[j]);
  }
  Data results = {0};
  for (int j = 0; j < node->outputs.count; j++)
    PUSH(b->ctx->arena, results, sequence_datum(listed_sequence(b, F32, lists[j])));
  return results;
}

static Value *import_sequence_map(Node *node) {
  Builder *b = node->b;
  const Sequence *first = sequence_input(node, 0);
  Repetition r = {node,
                  sequence_length(b, first),
                  constant_bool(b, true),
                  .body = map_body,
                  .sources = data_between(node, 0, node->inputs.count),
                  .rows_are_items = true};
  FOR_EACH (source, r.sources)
    if (source.kind == DATUM_SEQUENCE)
      require_equal(b, sequence_length(b, source.sequence), r.trips,
                    "its sequences have the lengths {} and {}");
  return set_outputs(node, first->table ? repeat(&r) : map_each(&r));
}

const Operator loop_operators[] = {
    OPERATOR("Loop", 0, ANY, import_loop),
    OPERATOR("Scan", 0, ANY, import_scan),
    OPERATOR("SequenceMap", 1, ANY, import_sequence_map),
    {0},
};
