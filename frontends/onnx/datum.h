// Sequences and optionals, in terms of tensors. The IR knows of neither.
//
// A sequence whose construction can be seen is a list of values, and leaves no trace. Any other is
// packed into two tensors: its items' elements end to end, and a table with a row for each item.
// An optional is a flag and a sequence, which for an optional tensor has one item or none.
#pragma once

#include "cairn/abi.h"
#include "frontends/onnx/node.h"

/// In place of a rank.
enum { NO_ITEMS = -1, MIXED_RANKS = -2 };

/// What several tensors have in common.
typedef struct Likeness {
  Element element;
  int rank;
  const Dim *sizes[MAX_RANK]; // NULL where they may differ
} Likeness;

struct Sequence {
  Likeness likeness;
  Values items;            // unless it is packed
  Value *elements, *table; // if it is; see CAIRN_TABLE_OFFSET
};

/// What is known of a datum that may be one of several, as after an If.
typedef struct Form {
  DatumKind kind;
  Likeness likeness; // of the tensor, or of the items
} Form;

// datum.c

/// "a tensor", "an optional sequence" and so on.
const char *kind_text(DatumKind kind);
/// Adds every value that the datum is made of.
void add_values(Arena *arena, Values *values, Datum datum);

bool is_fixed_outside(const Dim *dim, const Op *op);
Form form_of(Datum datum);
/// What holds for both, in terms of sizes that are known outside `op`, which may be NULL.
Form join_forms(Builder *b, Form x, Form y, const Op *op);
bool forms_equal(Form x, Form y);

Datum optional_of(Builder *b, Datum payload);
/// Requires an optional to be present. Other data are returned as they are.
Datum payload_of(Builder *b, Datum datum);

/// Adds the tensors that stand for the datum, which fits the form: the tensor itself; a map's
/// values and keys; or the elements, the table and, for an optional, the flag.
void add_parts(Builder *b, Values *parts, Datum datum, Form form);
/// The reverse. It takes its tensors off the front of the list.
Datum take_parts(Builder *b, Values *parts, Form form);

// sequence.c

Likeness likeness_of(const Value *tensor);
Likeness join_likenesses(Builder *b, Likeness x, Likeness y);

const Sequence *listed_sequence(Builder *b, Element element, Values items);
const Sequence *packed_sequence(Builder *b, Likeness likeness, Value *elements, Value *table);
const Sequence *packed(Builder *b, const Sequence *s);
/// A row of the table, as a tensor of rank 1.
Value *table_row(Builder *b, const Dim *offset, Shape shape);

/// Fails unless the items have one rank that is known now.
bool has_one_rank(Builder *b, const Sequence *s);
const Dim *sequence_length(Builder *b, const Sequence *s);
/// These take a position that is known to be in range, and not negative.
Value *sequence_item(Builder *b, const Sequence *s, const Dim *position);
const Sequence *with_item(Builder *b, const Sequence *s, const Dim *position, Value *item);
const Sequence *without_item(Builder *b, const Sequence *s, const Dim *position);

/// Requires the items of a packed sequence to have one shape, but along `free_axis`, which may be
/// -1, and gives that of the first. A size that only an item could tell is 0 if there is none.
Shape common_shape(Builder *b, const Sequence *s, int free_axis);
/// The items of a packed sequence, along a new first axis.
Value *stacked_items(Builder *b, const Sequence *s);

// --- For operators

static inline Datum sequence_datum(const Sequence *s) {
  return (Datum){.kind = DATUM_SEQUENCE, .sequence = s};
}
/// An empty one after a failure.
const Sequence *sequence_input(Node *node, int k);
/// The form that a model declares. A size is known only if it is a number.
Form declared_form(Builder *b, const Onnx__TypeProto *type, const char *title);
/// The bool scalar in a tensor that must hold just one.
Value *condition_of(Builder *b, Value *tensor);
