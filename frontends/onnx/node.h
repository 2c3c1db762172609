// What the author of an ONNX operator works with; see docs/adding-an-operator.md.
//
// An operator is a row in its family's table, and a function that builds primitives:
//
//   /// Softsign(x) = x / (1 + |x|)
//   static Value *import_softsign(Node *node) {
//     Builder *b = node->b;
//     Value *x = input(node, 0);
//     return divide(b, x, add(b, like(b, x, 1), unary(b, OP_ABS, x)));
//   }
//
// Everything here checks what the model says. After a failure it returns something harmless, so
// an operator reads straight through, and stops early only where it would index out of bounds.
//
// An attribute or input that is there but is not read is an error, unless unread.c lists it. To ask
// whether it is there is not to read it.
//
// Calls may nest freely, because the importer puts a node's ops in order afterwards. The exceptions
// are those that bind, require or store: give each its own statement.
#pragma once

#include "frontends/onnx/compose.h"
#include "frontends/onnx/wire.h"

/// An optional sequence is DATUM_OPTIONAL | DATUM_SEQUENCE.
typedef enum DatumKind {
  DATUM_TENSOR,
  DATUM_SEQUENCE = 1,
  DATUM_OPTIONAL = 2,
  DATUM_MAP = 4
} DatumKind;
typedef struct Sequence Sequence;

/// What a name in the model stands for. A zeroed one is an input or output that is left out.
typedef struct Datum {
  DatumKind kind;
  Value *tensor;
  const Sequence *sequence; // of a sequence or an optional; see datum.h
  Value *present;           // of an optional: a bool tensor of rank 0
  Value *keys, *values; // of a map: two lists. Maps with the same keys have a row of values each
} Datum;
typedef VEC(Datum) Data;

static inline bool is_given(Datum datum) { return datum.tensor || datum.sequence || datum.keys; }

typedef struct Attribute {
  const char *name;
  const AttributeProto *proto; // a function's caller may have given it under another name
  bool was_read;
} Attribute;

typedef struct Node {
  Builder *b;
  const char *kind; // such as "Conv"
  int opset;        // the version of its domain
  int variant;      // from its row
  Data inputs, outputs;

  // The importer's own.
  const NodeProto *proto;
  struct Scope *scope;
  VEC(Attribute) attributes;
  bool *was_read;        // of each input
  uint32_t newest_value; // the id of the last value that was made before it
  Element narrow;        // what `widens` rounds results to, or NO_ELEMENT
} Node;

// --- The table

#define MICROSOFT "com.microsoft"
#define ML "ai.onnx.ml"
#define TRAINING "ai.onnx.preview.training"

typedef struct Operator {
  const char *name;
  int least_inputs, most_inputs; // the first `least_inputs` are present; the most may be ANY
  /// Returns the first output, or NULL if it has set that itself.
  Value *(*import)(Node *node);
  const char *domain; // NULL for ONNX's own
  /// For operators that compute. Inputs of a storage type, such as f16, arrive in its wide type,
  /// and outputs of the first input's wide type are rounded back.
  bool widens;
  bool takes_maps;
  int variant; // for a function that serves several rows
} Operator;

/// OPERATOR("Add", 2, 2, import_binary, .widens = true, .variant = OP_ADD)
#define OPERATOR(title, least, most, ...)                                                          \
  {.name = (title), .least_inputs = (least), .most_inputs = (most), .import = __VA_ARGS__}

// Each family's table ends with {0}.
#define FAMILY(name) extern const Operator name##_operators[];
#include "frontends/onnx/ops/families.def"
#undef FAMILY

// --- Failing. Both return poison. For sizes, which may be symbolic, use `require`.

/// The model is wrong. In a branch that may never run, this becomes an error at run time.
Value *reject(Node *node, const char *pattern, ...) PRINTF_LIKE(2, 3);
/// The model may be right, but Cairn cannot compile it.
Value *unsupported(Node *node, const char *pattern, ...) PRINTF_LIKE(2, 3);

static inline bool has_failed(const Node *node) { return node->b->ctx->failed; }

// --- Inputs and outputs

bool has_input(const Node *node, int k);
Value *input(Node *node, int k);
/// For an input of any kind. Zeroed if it is left out.
Datum datum_input(Node *node, int k);
/// NULL if it is left out.
Value *optional_input(Node *node, int k);
/// Has this rank, even after a failure.
Value *input_of_rank(Node *node, int k, int rank);
Value *input_of_rank_at_least(Node *node, int k, int rank);
/// The inputs from the k-th on.
Values inputs_from(Node *node, int k);
/// A tensor of integers.
Value *index_input(Node *node, int k);
/// The element of a tensor that has just one, as a scalar; see `scalar_of`.
Value *scalar_input(Node *node, int k);
/// The same for an integer, as an expression.
const Dim *dim_input(Node *node, int k);

/// A list of integers, such as a shape, known now or only at run time. It is the k-th input or, as
/// in older opsets, the attribute of this name. It is empty if there is neither.
/// If its length is not known, each up to the first input's rank is a case; see `known_length`.
Dims list_argument(Node *node, int k, const char *name);
/// The same, with cases up to this length.
Dims list_argument_up_to(Node *node, int k, const char *name, int most);
bool has_argument(const Node *node, int k, const char *name);
/// The same, for a list that must be there and have at most MAX_RANK entries.
Shape shape_argument(Node *node, int k, const char *name);

bool wants_output(const Node *node, int k);
/// Ignores an output that the node does not have.
void set_output(Node *node, int k, Value *value);
/// Without the rounding of `widens`.
void set_exact_output(Node *node, int k, Value *value);
/// For an output of any kind.
void set_datum(Node *node, int k, Datum datum);

// --- Attributes. A list that is absent is empty.

bool has_attribute(const Node *node, const char *name);
/// Fails if it is absent. Use it for the kinds that have no function below.
const AttributeProto *required_attribute(Node *node, const char *name);
int64_t int_attribute(Node *node, const char *name, int64_t fallback);
int64_t required_int_attribute(Node *node, const char *name);
/// For an option that Cairn has only one setting of.
void require_default(Node *node, const char *name, int64_t value);
double real_attribute(Node *node, const char *name, double fallback);
const char *text_attribute(Node *node, const char *name, const char *fallback);
Ints ints_attribute(Node *node, const char *name);
Reals reals_attribute(Node *node, const char *name);
Texts texts_attribute(Node *node, const char *name);
Value *tensor_attribute(Node *node, const char *name);
/// A 0, which ONNX calls undefined, counts as absent. With NO_ELEMENT as the fallback, that fails.
Element element_attribute(Node *node, const char *name, Element fallback);
/// The position of its text in a list that ends with NULL, and whose first entry is the default.
int choice_attribute(Node *node, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/// The handle of one of the model's own strings. Equal strings have equal handles.
int64_t string_handle(Node *node, const char *text);
Value *list_of_texts(Node *node, Texts texts);

// --- Axes

/// The axis in [0, rank), where the model's may count from the end.
int checked_axis(Node *node, int64_t axis, int rank);
int axis_attribute(Node *node, int64_t fallback, int rank);

/// For axes that may be known only at run time. Requires them to be in range and distinct, and
/// gives each of `rank` axes a flag: 1 if it is listed, else 0.
Shape axis_flags(Node *node, Dims axes, int rank);
/// For each axis, the entry of `values` that is listed for it, or else its fallback. The axes have
/// passed `axis_flags`.
Shape spread_over_axes(Node *node, Dims axes, Dims values, Shape fallbacks);

// --- What a rank depends on. Where only the run can tell, these fail, and the node is imported
// again for each answer, under an `if`; see cases.h. Ask only about the inputs and their sizes.

bool has_size_one(Node *node, const Value *x, int axis);
/// Requires the length to be at most `most`. `what` names the list, for messages.
int known_length(Node *node, const Dim *length, int most, const char *what);
bool takes_then_branch(Node *node, Value *tensor);

// --- Subgraphs

/// Imports the graph in this attribute at the builder's position, and returns its outputs.
Data import_subgraph(Node *node, const char *attribute, Data arguments);
/// The same, where each of the first outputs is to have the rank of its model, if that is a tensor.
Data import_subgraph_like(Node *node, const char *attribute, Data arguments, Data models);
/// Imports a graph with no inputs, whose outputs become the node's.
void import_in_place(Node *node, const char *attribute);
/// Imports again the nodes of the node's own graph that lead to the tensor `target`, where `names`
/// stand for the arguments.
Value *import_again(Node *node, Texts names, Data arguments, const char *target);
