// Imports a node, and keeps track of what each name stands for. A subgraph sees the names
// around it. A function of the model is expanded where it is called, and sees only its own.
#include "frontends/onnx/cases.h"
#include "frontends/onnx/datum.h"
#include "support/integer.h"

/// An initializer becomes a constant just before the first node that reads it.
typedef struct Definition {
  Datum datum;
  const TensorProto *dense;
  const SparseTensorProto *sparse;
} Definition;

// --- Names

static Definition *add_definition(Scope *scope, const char *name) {
  Arena *arena = scope->importer->ctx->arena;
  Definition *definition = NEW(arena, Definition);
  map_put_text(arena, &scope->names, name, definition);
  return definition;
}

static void lend_name(Scope *scope, Datum datum, const char *name) {
  if (datum.tensor && !datum.tensor->name && !scope->importer->ctx->failed)
    datum.tensor->name = name;
}

void define_name(Scope *scope, const char *name, Datum datum) {
  if (!*name) return;
  add_definition(scope, name)->datum = datum;
  if (scope->is_case) PUSH(scope->importer->ctx->arena, scope->defined, name);
  lend_name(scope, datum, name);
}

bool is_defined(const Scope *scope, const char *name) { return map_get_text(&scope->names, name); }

Datum datum_named(Scope *scope, const char *name) {
  Definition *found = map_get_text(&scope->names, name);
  if (!found) return scope->outer ? datum_named(scope->outer, name) : (Datum){0};
  if (is_given(found->datum)) return found->datum;
  Builder *b = &scope->importer->builder;
  Storage *storage = &scope->importer->storage;
  if (found->dense) found->datum.tensor = read_tensor(b, storage, found->dense);
  if (found->sparse) found->datum.tensor = read_sparse_tensor(b, storage, found->sparse);
  lend_name(scope, found->datum, name);
  return found->datum;
}

void define_initializers(Scope *scope, const GraphProto *graph) {
  for (size_t k = 0; k < graph->n_initializer; k++)
    if (*graph->initializer[k]->name)
      add_definition(scope, graph->initializer[k]->name)->dense = graph->initializer[k];
  for (size_t k = 0; k < graph->n_sparse_initializer; k++) {
    const SparseTensorProto *sparse = graph->sparse_initializer[k];
    if (sparse->values && *sparse->values->name)
      add_definition(scope, sparse->values->name)->sparse = sparse;
  }
}

// --- Subgraphs and functions

Goal goal_of_graph(Context *ctx, const GraphProto *graph) {
  Goal goal = {0};
  for (size_t k = 0; k < graph->n_output; k++) {
    const Onnx__TypeProto *type = graph->output[k]->type;
    bool has_shape = type && type->tensor_type && type->tensor_type->shape;
    int rank = has_shape ? (int)type->tensor_type->shape->n_dim : ANY;
    PUSH(ctx->arena, goal.results, (Result){graph->output[k]->name, rank, false});
  }
  return goal;
}

/// Makes the results in each case of `from` the node's outputs, in a like case of `to`.
static void hand_over(const Node *node, const Goal *goal, Scope *from, Scope *to) {
  to->premises = from->premises;
  to->fork = from->fork;
  for (Answer answer = YES; to->fork && answer <= NO; answer++) {
    Scope *inner = to->fork->cases[answer];
    to->fork->cases[answer] = new_case(to, inner->region, NULL);
    hand_over(node, goal, inner, to->fork->cases[answer]);
  }
  FOR_EACH (result, goal->results)
    if (!to->fork && to != node->scope && result_at < node->outputs.count)
      define_name(to, node->proto->output[result_at], datum_named(from, result.name));
}

/// Gives the results, as they are in the usual case if a fork stays open.
static Data import_for_results(Node *node, Scope *scope, const Order *order, const Goal *goal) {
  import_nodes(scope, order, goal);
  Data results = {0};
  if (has_failed(node)) return results;
  FOR_EACH (result, goal->results)
    PUSH(node->b->ctx->arena, results, datum_named(usual_case(scope), result.name));
  if (goal->is_in_place) hand_over(node, goal, scope, node->scope);
  return results;
}

static Data import_graph(Node *node, const char *attribute, Data arguments, Data models,
                         bool is_in_place) {
  Importer *importer = node->scope->importer;
  const GraphProto *graph = required_attribute(node, attribute)->g;
  if (!graph) reject(node, "attribute '%s' must be a graph", attribute);
  if (!graph || has_failed(node)) return (Data){0};

  Scope scope = {importer, node->scope, .opsets = node->scope->opsets, .call = node->scope->call,
                 .premises = node->scope->premises};
  define_initializers(&scope, graph);
  int count = 0;
  for (size_t k = 0; k < graph->n_input; k++) {
    if (k >= (size_t)arguments.count && is_defined(&scope, graph->input[k]->name)) continue;
    if (count++ < arguments.count) define_name(&scope, graph->input[k]->name, arguments.items[k]);
  }
  if (count != arguments.count)
    reject(node, "its %s takes %d inputs, but is given %d", attribute, count, arguments.count);

  Goal goal = goal_of_graph(importer->ctx, graph);
  goal.is_in_place = is_in_place;
  goal.holder = node;
  FOR_EACH (model, models)
    if (model.tensor && model_at < goal.results.count)
      goal.results.items[model_at] =
          (Result){graph->output[model_at]->name, rank_of(model.tensor), true};
  const Order *order = order_graph(importer->ctx, &importer->orders, graph);
  Data results = import_for_results(node, &scope, order, &goal);
  FOR_EACH (datum, results)
    if (!is_given(datum))
      reject(node, "its %s gives no '%s'", attribute, graph->output[datum_at]->name);
    else if (datum.kind == DATUM_MAP)
      unsupported(node, "its %s gives a map", attribute);
  return has_failed(node) ? (Data){0} : results;
}

Data import_subgraph(Node *node, const char *attribute, Data arguments) {
  return import_graph(node, attribute, arguments, (Data){0}, false);
}

Data import_subgraph_like(Node *node, const char *attribute, Data arguments, Data models) {
  return import_graph(node, attribute, arguments, models, false);
}

void import_in_place(Node *node, const char *attribute) {
  Data results = import_graph(node, attribute, (Data){0}, (Data){0}, true);
  if (results.count != node->outputs.count)
    reject(node, "its %s gives %d values, but it has %d outputs", attribute, results.count,
           node->outputs.count);
  FOR_EACH (datum, results) set_datum(node, datum_at, datum);
}

/// An initializer then becomes a constant for this scope alone, whose ops may be erased.
static bool borrow_definition(Scope *scope, const char *name) {
  for (const Scope *outer = scope->outer; outer; outer = outer->outer) {
    const Definition *found = map_get_text(&outer->names, name);
    if (!found) continue;
    *add_definition(scope, name) = *found;
    return true;
  }
  return false;
}

Value *import_again(Node *node, Texts names, Data arguments, const char *target) {
  Context *ctx = node->b->ctx;
  const Scope *whole = node->scope;
  while (!whole->order) whole = whole->outer;
  Scope scope = {whole->importer,     node->scope,           .opsets = whole->opsets,
                 .call = whole->call, .order = whole->order, .premises = node->scope->premises};
  FOR_EACH (argument, arguments) define_name(&scope, names.items[argument_at], argument);
  Order part = order_between(ctx, whole->order, names, target);
  FOR_EACH (read, part.free)
    if (!borrow_definition(&scope, read.name)) reject(node, "nothing gives '%s'", read.name);
  Goal goal = {0};
  PUSH(ctx->arena, goal.results, (Result){target, ANY, false});
  Data results = import_for_results(node, &scope, &part, &goal);
  Value *tensor = results.count ? results.items[0].tensor : NULL;
  return tensor ? tensor : reject(node, "'%s' must be a tensor", target);
}

static void expand_function(Node *node, const FunctionProto *function) {
  Importer *importer = node->scope->importer;
  for (size_t k = 0; k < function->n_attribute_proto; k++) {
    const AttributeProto *fallback = function->attribute_proto[k];
    PUSH(importer->ctx->arena, node->attributes, (Attribute){fallback->name, fallback, false});
  }
  Scope scope = {importer, .opsets = function_opsets(importer->model, function), .call = node,
                 .premises = node->scope->premises};
  FOR_EACH (argument, node->inputs) define_name(&scope, function->input[argument_at], argument);
  Goal goal = {.is_in_place = true};
  for (int k = 0; k < node->outputs.count && k < (int)function->n_output; k++)
    PUSH(importer->ctx->arena, goal.results, (Result){function->output[k], ANY, false});
  const Order *order = order_function(importer->ctx, &importer->orders, function);
  Data results = import_for_results(node, &scope, order, &goal);
  FOR_EACH (datum, results) set_datum(node, datum_at, datum);
}

// --- Nodes

static Node open_node(Scope *scope, const NodeProto *proto) {
  Arena *arena = scope->importer->ctx->arena;
  Node node = {.b = &scope->importer->builder, .kind = proto->op_type, .proto = proto};
  node.scope = scope;
  node.newest_value = scope->importer->ctx->value_count;
  node.opset = (int)min_int(opset_version(scope->opsets, proto->domain), INT32_MAX);
  for (int k = 0, count = input_count(proto); k < count; k++)
    PUSH(arena, node.inputs, datum_named(scope, proto->input[k]));
  node.was_read = NEW_ARRAY(arena, bool, proto->n_input);
  for (size_t k = 0; k < proto->n_output; k++) PUSH(arena, node.outputs, (Datum){0});
  for (size_t k = 0; k < proto->n_attribute; k++) {
    const AttributeProto *own = proto->attribute[k], *value = own;
    if (*own->ref_attr_name)
      value = scope->call ? find_attribute(scope->call, own->ref_attr_name) : NULL;
    if (value) PUSH(arena, node.attributes, (Attribute){own->name, value, false});
  }
  return node;
}

static void apply_operator(Node *node, const Operator *row) {
  for (int k = 0; k < row->least_inputs; k++)
    if (!has_input(node, k)) reject(node, "input %d is missing", k);
  FOR_EACH (datum, node->inputs)
    if (datum.kind == DATUM_MAP && !row->takes_maps)
      unsupported(node, "input %d is a map", datum_at);
  if (has_failed(node)) return;
  node->variant = row->variant;
  Data inputs = node->inputs;
  if (row->widens) {
    node->inputs = (Data){0};
    FOR_EACH (datum, inputs) PUSH(node->b->ctx->arena, node->inputs, datum);
    if (has_input(node, 0) && is_storage(element_of(input(node, 0))))
      node->narrow = element_of(input(node, 0));
    FOR_EACH (datum, node->inputs)
      if (datum.tensor) node->inputs.items[datum_at].tensor = widen(node->b, datum.tensor);
  }
  Value *first = row->import(node);
  if (first) set_output(node, 0, first);
  // An embedder's operator, or its code generator, is shown the whole node.
  const char *unread = row->import == import_custom ? NULL : first_unread(node, row);
  if (!offer_node(node, inputs) && unread)
    unsupported(node,
                "its %s is not supported, and to ignore it might give a wrong answer\n"
                "  if it has no effect on the result, remove it from the node",
                unread);
}

void import_node(Scope *scope, Step step) {
  Importer *importer = scope->importer;
  Builder *b = &importer->builder;
  Op *mark = b->region->last;
  Node node = open_node(scope, step.node);

  const FunctionProto *function = function_of(importer, step.node);
  const Operator *row = operator_of(importer, step.node);
  if (++importer->nodes_imported > MAX_NODES)
    unsupported(&node, "the model's functions and loops expand to over %d nodes", MAX_NODES);
  else if (importer->nesting > MAX_NESTING)
    unsupported(&node, "functions and subgraphs nest more than %d deep", MAX_NESTING);
  else if (function)
    expand_function(&node, function);
  else if (row)
    apply_operator(&node, row);
  else
    unsupported(&node, "this operator is not supported");
  if (!scope->fork) settle_sizes(&node, mark);

  Values results = {0};
  FOR_EACH (datum, node.outputs) {
    const char *name = step.node->output[datum_at];
    if (*name && !is_given(datum))
      reject(&node, "%s has no output %d to give to '%s'", node.kind, datum_at, name);
    add_values(b->ctx->arena, &results, datum);
    if (!scope->fork && !has_failed(&node)) define_name(scope, name, datum);
  }
  if (!has_failed(&node) && !function && !scope->fork) tidy_ops(b->region, mark, results);
}
