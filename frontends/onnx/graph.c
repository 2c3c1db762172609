// Imports nodes one by one, and keeps track of what each name stands for. A subgraph sees the names
// around it. A function of the model is expanded where it is called, and sees only its own.
#include "frontends/onnx/datum.h"
#include "frontends/onnx/importer.h"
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

Data import_subgraph(Node *node, const char *attribute, Data arguments) {
  Importer *importer = node->scope->importer;
  const GraphProto *graph = required_attribute(node, attribute)->g;
  Data results = {0};
  if (!graph) reject(node, "attribute '%s' must be a graph", attribute);
  if (!graph || has_failed(node)) return results;

  Scope scope = {importer, node->scope, {0}, node->scope->opsets, node->scope->call};
  define_initializers(&scope, graph);
  int count = 0;
  for (size_t k = 0; k < graph->n_input; k++) {
    if (k >= (size_t)arguments.count && is_defined(&scope, graph->input[k]->name)) continue;
    if (count++ < arguments.count) define_name(&scope, graph->input[k]->name, arguments.items[k]);
  }
  if (count != arguments.count)
    reject(node, "its %s takes %d inputs, but is given %d", attribute, count, arguments.count);
  import_nodes(&scope, order_graph(importer->ctx, &importer->orders, graph));
  for (size_t k = 0; k < graph->n_output; k++) {
    Datum datum = datum_named(&scope, graph->output[k]->name);
    if (!is_given(datum)) reject(node, "its %s gives no '%s'", attribute, graph->output[k]->name);
    PUSH(importer->ctx->arena, results, datum);
  }
  return has_failed(node) ? (Data){0} : results;
}

static void expand_function(Node *node, const FunctionProto *function) {
  Importer *importer = node->scope->importer;
  for (size_t k = 0; k < function->n_attribute_proto; k++) {
    const AttributeProto *fallback = function->attribute_proto[k];
    PUSH(importer->ctx->arena, node->attributes, (Attribute){fallback->name, fallback, false});
  }
  Scope scope = {importer, NULL, {0}, function_opsets(importer->model, function), node};
  FOR_EACH (argument, node->inputs) define_name(&scope, function->input[argument_at], argument);
  import_nodes(&scope, order_function(importer->ctx, &importer->orders, function));
  for (int k = 0; k < node->outputs.count && k < (int)function->n_output; k++)
    node->outputs.items[k] = datum_named(&scope, function->output[k]);
}

// --- Nodes

static Node open_node(Scope *scope, const NodeProto *proto) {
  Arena *arena = scope->importer->ctx->arena;
  Node node = {.b = &scope->importer->builder, .kind = proto->op_type, .proto = proto};
  node.scope = scope;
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

static void add_values(Arena *arena, Values *values, Datum datum) {
  if (datum.tensor) PUSH(arena, *values, datum.tensor);
  if (datum.present) PUSH(arena, *values, datum.present);
  if (!datum.sequence) return;
  FOR_EACH (item, datum.sequence->items) PUSH(arena, *values, item);
  if (!datum.sequence->table) return;
  PUSH(arena, *values, datum.sequence->elements);
  PUSH(arena, *values, datum.sequence->table);
  const Likeness *likeness = &datum.sequence->likeness;
  for (int k = 0; k < likeness->rank; k++)
    if (likeness->sizes[k]) dim_collect_symbols(likeness->sizes[k], values);
}

static void import_node(Scope *scope, Step step) {
  Importer *importer = scope->importer;
  Builder *b = &importer->builder;
  FOR_EACH (read, step.reads) datum_named(scope, read.name);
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
  settle_sizes(&node, mark);

  Values results = {0};
  FOR_EACH (datum, node.outputs) {
    const char *name = step.node->output[datum_at];
    if (*name && !is_given(datum))
      reject(&node, "%s has no output %d to give to '%s'", node.kind, datum_at, name);
    add_values(b->ctx->arena, &results, datum);
    define_name(scope, name, datum);
  }
  if (!has_failed(&node) && !function) tidy_ops(b->region, mark, results);
}

void import_nodes(Scope *scope, const Order *order) {
  Importer *importer = scope->importer;
  const Location *around = importer->builder.location;
  int facts = importer->ctx->facts.count; // a subgraph's hold only where it runs
  importer->nesting++;
  FOR_EACH (step, order->steps) {
    if (importer->ctx->failed) break;
    Location *at = locate_node(importer->ctx, step.node);
    if (scope->call && !scope->outer)
      at->node = arena_printf(importer->ctx->arena, "%s/%s", around->node, at->node);
    importer->builder.location = at;
    import_node(scope, step);
  }
  importer->nesting--;
  dim_forget(importer->ctx, facts);
  importer->builder.location = around;
}
