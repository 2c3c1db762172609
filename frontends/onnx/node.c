// A node's inputs, outputs and axes, checked as an operator asks for them.
#include "frontends/onnx/node.h"

#include <inttypes.h>

#include "frontends/onnx/datum.h"
#include "frontends/onnx/importer.h"

/// No operator has a use for a longer list of sizes, and each entry may cost a symbol.
enum { MAX_LIST = 1 << 16 };

static Value *fail_node(Node *node, const char *pattern, va_list values) PRINTF_LIKE(2, 0);
static Value *fail_node(Node *node, const char *pattern, va_list values) {
  Text message = {.arena = node->b->ctx->arena};
  text_vprintf(&message, pattern, values);
  return refuse(node->b, "%s", text_string(&message));
}

Value *reject(Node *node, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  Value *poison = fail_node(node, pattern, values);
  va_end(values);
  return poison;
}

Value *unsupported(Node *node, const char *pattern, ...) {
  if (!has_failed(node)) node->scope->importer->failure_is_final = true;
  va_list values;
  va_start(values, pattern);
  Value *poison = fail_node(node, pattern, values);
  va_end(values);
  return poison;
}

// --- Inputs and outputs

bool has_input(const Node *node, int k) {
  return k < node->inputs.count && is_given(node->inputs.items[k]);
}

int input_count(const NodeProto *node) {
  size_t count = node->n_input;
  while (count && !*node->input[count - 1]) count--;
  return (int)count;
}

Datum datum_input(Node *node, int k) {
  if (!has_input(node, k)) return (Datum){0};
  node->was_read[k] = true;
  return node->inputs.items[k];
}

Value *input(Node *node, int k) {
  if (!has_input(node, k)) return reject(node, "input %d is missing", k);
  Datum datum = datum_input(node, k);
  if (datum.tensor) return datum.tensor;
  return reject(node, "input '%s' is %s, but must be a tensor", node->proto->input[k],
                kind_text(datum.kind));
}

Value *optional_input(Node *node, int k) { return has_input(node, k) ? input(node, k) : NULL; }

static const char *input_name(const Node *node, int k) {
  return has_input(node, k) ? node->proto->input[k] : "";
}

static Value *wrong_rank(Node *node, int k, const char *bound, int rank) {
  Context *ctx = node->b->ctx;
  reject(node, "input '%s' has %d dimensions, but must have %s%d", input_name(node, k),
         rank_of(input(node, k)), bound, rank);
  return value_create(tensor_type(ctx, F32, repeated(dim_constant(ctx, 1), rank)));
}

Value *input_of_rank(Node *node, int k, int rank) {
  return rank_of(input(node, k)) == rank ? input(node, k) : wrong_rank(node, k, "", rank);
}

Value *input_of_rank_at_least(Node *node, int k, int rank) {
  return rank_of(input(node, k)) >= rank ? input(node, k) : wrong_rank(node, k, "at least ", rank);
}

Values inputs_from(Node *node, int k) {
  Values values = {0};
  for (; k < node->inputs.count; k++) PUSH(node->b->ctx->arena, values, input(node, k));
  return values;
}

Value *index_input(Node *node, int k) {
  Value *x = input(node, k);
  if (is_integer(element_of(x))) return widen(node->b, x);
  return reject(node, "input '%s' must hold integers, not %s", input_name(node, k),
                element_name(element_of(x)));
}

Value *scalar_input(Node *node, int k) { return scalar_of(node->b, input(node, k)); }

const Dim *dim_input(Node *node, int k) {
  return bind(node->b, scalar_of(node->b, index_input(node, k)));
}

bool has_argument(const Node *node, int k, const char *name) {
  return has_input(node, k) || has_attribute(node, name);
}

Dims list_argument(Node *node, int k, const char *name) {
  const Value *first = has_input(node, 0) ? node->inputs.items[0].tensor : NULL;
  return list_argument_up_to(node, k, name, first ? rank_of(first) : 0);
}

Dims list_argument_up_to(Node *node, int k, const char *name, int most) {
  Dims list = {0};
  if (!has_input(node, k)) {
    Ints entries = ints_attribute(node, name);
    FOR_EACH (entry, entries) PUSH(node->b->ctx->arena, list, number(node->b, entry));
    return list;
  }
  Value *tensor = index_input(node, k);
  int64_t count = shape_static_count(shape_of(tensor));
  if (count < 0) {
    count = known_length(node, size_between(tensor, 0, rank_of(tensor)), most, name);
    tensor =
        slice(node->b, flatten(node->b, tensor), 0, number(node->b, 0), number(node->b, count));
  }
  if (count > MAX_LIST) reject(node, "its %s has %" PRId64 " entries", name, count);
  return has_failed(node) ? list : as_dims(node->b, tensor);
}

Shape shape_argument(Node *node, int k, const char *name) {
  if (!has_argument(node, k, name)) reject(node, "its %s is missing", name);
  Dims list = list_argument_up_to(node, k, name, MAX_RANK);
  if (list.count <= MAX_RANK) return shape_of_dims(list);
  unsupported(node, "its %s has %d entries; the limit is %d", name, list.count, MAX_RANK);
  return NO_SHAPE;
}

bool wants_output(const Node *node, int k) {
  return k < node->outputs.count && *node->proto->output[k];
}

void set_datum(Node *node, int k, Datum datum) {
  if (wants_output(node, k)) node->outputs.items[k] = datum;
}

void set_exact_output(Node *node, int k, Value *value) {
  set_datum(node, k, (Datum){.tensor = value});
}

void set_output(Node *node, int k, Value *value) {
  bool was_widened = node->narrow && element_of(value) == element_info(node->narrow)->wide;
  set_exact_output(node, k, was_widened ? cast(node->b, value, node->narrow) : value);
}

int64_t string_handle(Node *node, const char *text) {
  return intern_string(node->b->ctx, &node->scope->importer->storage, text);
}

Value *list_of_texts(Node *node, Texts texts) {
  Ints handles = {0};
  FOR_EACH (text, texts) PUSH(node->b->ctx->arena, handles, string_handle(node, text));
  return tensor_of_bytes(node->b, STRING, SHAPE(number(node->b, texts.count)), handles.items);
}

// --- Axes

int checked_axis(Node *node, int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  reject(node, "axis %" PRId64 " is out of range for %d dimensions", axis, rank);
  return 0;
}

int axis_attribute(Node *node, int64_t fallback, int rank) {
  return checked_axis(node, int_attribute(node, "axis", fallback), rank);
}

/// 1 if `axis`, which may count from the end, is k.
static const Dim *is_axis(Builder *b, const Dim *axis, int k, int rank) {
  return dim_equals(dim_mod_int(axis, rank), number(b, k));
}

Shape axis_flags(Node *node, Dims axes, int rank) {
  Builder *b = node->b;
  Shape flags = repeated(number(b, 0), rank);
  if (axes.count > rank) reject(node, "it lists %d axes for %d dimensions", axes.count, rank);
  FOR_EACH (axis, axes) {
    if (dim_is_constant(axis)) checked_axis(node, axis->constant, rank);
    if (has_failed(node)) return repeated(number(b, 0), rank);
    require(b, holds_within(b, dim_add_int(axis, rank), number(b, (int64_t)2 * rank)),
            "axis {} is out of range for {} dimensions", DIMS(axis, number(b, rank)));
    for (int k = 0; k < rank; k++) flags.at[k] = dim_add(flags.at[k], is_axis(b, axis, k, rank));
  }
  for (int k = 0; k < rank && axes.count > 1; k++) {
    if (dim_is_constant(flags.at[k]) && flags.at[k]->constant > 1)
      reject(node, "axis %d is listed twice", k);
    require(b, holds_le(b, flags.at[k], number(b, 1)), "axis {} is listed twice",
            DIMS(number(b, k)));
    flags.at[k] = dim_min_int(flags.at[k], 1);
  }
  return flags;
}

Shape spread_over_axes(Node *node, Dims axes, Dims values, Shape fallbacks) {
  if (axes.count != values.count)
    reject(node, "it has %d values for %d axes", values.count, axes.count);
  Shape spread = fallbacks;
  for (int j = 0; j < axes.count && !has_failed(node); j++)
    for (int k = 0; k < spread.rank; k++)
      spread.at[k] = dim_select(is_axis(node->b, axes.items[j], k, spread.rank), values.items[j],
                                spread.at[k]);
  return spread;
}
