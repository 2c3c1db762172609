// Data of any kind: what two of them have in common, and the tensors that stand for one where it
// flows through an `if`, a loop or the model's signature.
#include "frontends/onnx/datum.h"

#include "frontends/onnx/tensor.h"

const char *kind_text(DatumKind kind) {
  static const char *const texts[] = {"a tensor", "a sequence", "an optional tensor",
                                      "an optional sequence", "a map"};
  return texts[kind];
}

const Sequence *sequence_input(Node *node, int k) {
  Datum datum = datum_input(node, k);
  if (datum.kind == DATUM_SEQUENCE) return datum.sequence;
  reject(node, "input %d must be a sequence", k);
  return listed_sequence(node->b, F32, NO_VALUES);
}

Value *condition_of(Builder *b, Value *tensor) {
  if (element_of(tensor) == BOOL) return scalar_of(b, tensor);
  return refuse(b, "a condition must be a bool, not %s", element_name(element_of(tensor)));
}

void add_values(Arena *arena, Values *values, Datum datum) {
  if (datum.tensor) PUSH(arena, *values, datum.tensor);
  if (datum.present) PUSH(arena, *values, datum.present);
  if (datum.keys) PUSH(arena, *values, datum.keys);
  if (datum.values) PUSH(arena, *values, datum.values);
  if (!datum.sequence) return;
  FOR_EACH (item, datum.sequence->items) PUSH(arena, *values, item);
  if (!datum.sequence->table) return;
  PUSH(arena, *values, datum.sequence->elements);
  PUSH(arena, *values, datum.sequence->table);
  const Likeness *likeness = &datum.sequence->likeness;
  for (int k = 0; k < likeness->rank; k++)
    if (likeness->sizes[k]) dim_collect_symbols(likeness->sizes[k], values);
}

// --- Forms

Form form_of(Datum datum) {
  if (datum.kind == DATUM_MAP) return (Form){datum.kind, likeness_of(datum.values)};
  return (Form){datum.kind, datum.tensor ? likeness_of(datum.tensor) : datum.sequence->likeness};
}

Form declared_form(Builder *b, const Onnx__TypeProto *type, const char *title) {
  Form form = {DATUM_TENSOR, {.element = F32, .rank = MIXED_RANKS}};
  if (type && type->optional_type) {
    form.kind |= DATUM_OPTIONAL;
    type = type->optional_type->elem_type;
  }
  if (type && type->sequence_type) {
    form.kind |= DATUM_SEQUENCE;
    type = type->sequence_type->elem_type;
  }
  if (!type || !type->tensor_type) {
    refuse(b, "%s is not a tensor, a sequence of tensors or an optional one of these", title);
    return form;
  }
  form.likeness.element = read_element(b, type->tensor_type->elem_type, title);
  const Onnx__TensorShapeProto *shape = type->tensor_type->shape;
  if (!shape || shape->n_dim > MAX_RANK) return form;
  form.likeness.rank = (int)shape->n_dim;
  for (size_t k = 0; k < shape->n_dim; k++)
    if (shape->dim[k]->has_dim_value && shape->dim[k]->dim_value >= 0)
      form.likeness.sizes[k] = number(b, shape->dim[k]->dim_value);
  return form;
}

bool is_fixed_outside(const Dim *dim, const Op *op) {
  Values symbols = {0};
  dim_collect_symbols(dim, &symbols);
  FOR_EACH (symbol, symbols)
    if (is_defined_inside(symbol, op)) return false;
  return true;
}

Form join_forms(Builder *b, Form x, Form y, const Op *op) {
  if ((x.kind ^ y.kind) & (DATUM_SEQUENCE | DATUM_MAP))
    refuse(b, "a value would be both %s and %s", kind_text(x.kind), kind_text(y.kind));
  Form form = {x.kind | y.kind, join_likenesses(b, x.likeness, y.likeness)};
  const Dim **sizes = form.likeness.sizes;
  for (int k = 0; op && k < form.likeness.rank; k++)
    if (sizes[k] && !is_fixed_outside(sizes[k], op)) sizes[k] = NULL;
  return form;
}

bool forms_equal(Form x, Form y) {
  bool same = x.kind == y.kind && x.likeness.element == y.likeness.element &&
              x.likeness.rank == y.likeness.rank;
  for (int k = 0; same && k < x.likeness.rank; k++)
    same = x.likeness.sizes[k] == y.likeness.sizes[k];
  return same;
}

// --- Optionals

Datum optional_of(Builder *b, Datum payload) {
  if (payload.kind & DATUM_OPTIONAL) return payload;
  Value *tensor = payload.tensor;
  return (Datum){.kind = payload.kind | DATUM_OPTIONAL,
                 .sequence = tensor ? listed_sequence(b, element_of(tensor), VALUES(tensor))
                                    : payload.sequence,
                 .present = filled(b, BOOL, NO_SHAPE, 1)};
}

Datum payload_of(Builder *b, Datum datum) {
  if (!(datum.kind & DATUM_OPTIONAL)) return datum;
  Value *present = scalar_of(b, datum.present);
  if (datum.kind == DATUM_OPTIONAL)
    present = both(b, present, holds_le(b, number(b, 1), sequence_length(b, datum.sequence)));
  require(b, present, "the optional has no value", NO_DIMS);
  if (datum.kind & DATUM_SEQUENCE) return sequence_datum(datum.sequence);
  return (Datum){.tensor = sequence_item(b, datum.sequence, number(b, 0))};
}

// --- Parts

void add_parts(Builder *b, Values *parts, Datum datum, Form form) {
  Arena *arena = b->ctx->arena;
  if (form.kind == DATUM_TENSOR || b->ctx->failed) {
    PUSH(arena, *parts, datum.tensor ? datum.tensor : b->ctx->poison);
    return;
  }
  if (form.kind == DATUM_MAP) {
    PUSH(arena, *parts, datum.values);
    PUSH(arena, *parts, datum.keys);
    return;
  }
  if (form.kind & DATUM_OPTIONAL) datum = optional_of(b, datum);
  const Sequence *s = datum.sequence;
  if (s->likeness.rank == NO_ITEMS) s = listed_sequence(b, form.likeness.element, NO_VALUES);
  s = packed(b, s);
  PUSH(arena, *parts, s->elements);
  PUSH(arena, *parts, s->table);
  if (form.kind & DATUM_OPTIONAL) PUSH(arena, *parts, datum.present);
}

static Value *take_part(Builder *b, Values *parts) {
  if (!parts->count) return b->ctx->poison;
  Value *first = parts->items[0];
  *parts = values_from(*parts, 1);
  return first;
}

Datum take_parts(Builder *b, Values *parts, Form form) {
  Value *first = take_part(b, parts);
  if (form.kind == DATUM_TENSOR) return (Datum){.tensor = first};
  if (form.kind == DATUM_MAP)
    return (Datum){DATUM_MAP, .keys = take_part(b, parts), .values = first};
  Datum datum = {.kind = form.kind};
  datum.sequence = packed_sequence(b, form.likeness, first, take_part(b, parts));
  if (form.likeness.rank == NO_ITEMS)
    datum.sequence = listed_sequence(b, form.likeness.element, NO_VALUES);
  if (form.kind & DATUM_OPTIONAL) datum.present = take_part(b, parts);
  return datum;
}
