// What the parts of the importer share. Operators see node.h instead.
#pragma once

#include "frontends/onnx/import.h"
#include "frontends/onnx/node.h"
#include "frontends/onnx/order.h"
#include "frontends/onnx/tensor.h"

/// How deep subgraphs and calls of functions may nest, and how many nodes they may expand to.
enum { MAX_NESTING = 100, MAX_NODES = 1000000 };

/// See cases.h.
typedef struct Question Question;
typedef struct Premise Premise;
typedef struct Fork Fork;

typedef struct Importer {
  Context *ctx;
  const ModelProto *model;
  Storage storage;
  Map operators, functions; // by domain and name
  Map orders;

  Builder builder;
  int nesting, nodes_imported;
  int copies;               // in how many cases the present node is imported
  bool failure_is_final;    // it is Cairn's lack, and not the model's fault
  const Question *question; // if that is all that the failure is
  Map size_names;           // by the expression that each stands for
} Importer;

/// The versions of the domains that a model or a function uses.
typedef struct Opsets {
  Onnx__OperatorSetIdProto *const *items;
  size_t count;
} Opsets;

/// The names in one graph, in one call of a function, or in one case of a fork.
typedef struct Scope {
  Importer *importer;
  struct Scope *outer; // NULL where no other names can be seen
  Map names;
  Opsets opsets;
  const Node *call;   // inside a function, the node that called it
  const Order *order; // of the whole graph or function; NULL in a case

  const Premise *premises;
  Region *region; // where its nodes go
  Fork *fork;     // while one is open
  bool is_case;
  Texts defined; // in a case
  Dims assumed;  // what a case's checks have established; see `dim_assume`
} Scope;

/// A name that is read once a graph's nodes have been imported.
typedef struct Result {
  const char *name;
  int rank;         // as declared, or ANY
  bool is_required; // the rank is not just declared
} Result;

/// What a graph's nodes are imported for.
typedef struct Goal {
  VEC(Result) results;
  bool keeps_all;   // other names are read too, if they are there
  bool is_in_place; // the results are a node's outputs, so a fork may stay open
  Node *holder;     // or else the node, if any, whose subgraph this is
} Goal;

// operators.c

void index_operators(Importer *importer);
/// Each is NULL if the node is not of its kind.
const Operator *operator_of(Importer *importer, const NodeProto *node);
const FunctionProto *function_of(Importer *importer, const NodeProto *node);
Opsets model_opsets(const ModelProto *model);
Opsets function_opsets(const ModelProto *model, const FunctionProto *function);
/// 0 for a domain that is not imported.
int64_t opset_version(Opsets opsets, const char *domain);

// survey.c

/// Checks all that needs no types: versions, operators, their inputs' counts, names and cycles.
bool survey_model(Importer *importer);

// signature.c

/// Gives the entry function its symbols and inputs, and defines the inputs in the scope.
void declare_inputs(Scope *scope, Op *entry, const ImportOptions *options);
/// The name of one of the tensors that stand for an input or an output; see `add_parts`.
const char *part_name(Context *ctx, const char *name, DatumKind kind, int part);
/// A map is two plain tensors to the runtime. This pairs them, in the module's metadata.
void declare_map(Op *entry, const char *name);
/// Records what the entry's tensors stand for, unless each stands for itself.
void declare_kinds(Op *entry, const char *attribute, Data data);

// graph.c

void define_name(Scope *scope, const char *name, Datum datum);
bool is_defined(const Scope *scope, const char *name);
Datum datum_named(Scope *scope, const char *name);
void define_initializers(Scope *scope, const GraphProto *graph);
Goal goal_of_graph(Context *ctx, const GraphProto *graph);
/// The scope has no fork, but may have one afterwards.
void import_node(Scope *scope, Step step);

// walk.c

void import_nodes(Scope *scope, const Order *order, const Goal *goal);

// foreign.c

/// The `import` of every operator that an embedder has registered.
Value *import_custom(Node *node);
/// Offers an imported node to the code generators, and returns whether one took it. That one then
/// gives its outputs.
bool offer_node(Node *node, Data inputs);

// node.c

/// Without the empty names at the end, which stand for inputs that are left out.
int input_count(const NodeProto *node);

// unread.c

/// Describes an attribute or input that was not read and may matter. NULL if there is none.
const char *first_unread(Node *node, const Operator *row);

// attribute.c

/// Gives the op those that are numbers, strings or lists of them, and a tensor's bytes.
void copy_attributes(Node *node, Op *op);

const AttributeProto *find_attribute(const Node *node, const char *name);
/// A number or a string, for messages. Empty for the other kinds.
const char *attribute_text(Node *node, const AttributeProto *a);

// sizes.c

/// Names the long sizes of the node's outputs, and assumes what its ops, those after `mark`, check.
void settle_sizes(Node *node, const Op *mark);

// tidy.c

/// Puts the ops after `mark` (NULL for all) in an order that does not depend on the order in which
/// C evaluated arguments, and erases those that neither have effects nor lead to `kept`.
void tidy_ops(Region *region, Op *mark, Values kept);
