// ONNX asks for nodes in topological order, but tools that edit models do not always keep it. This
// is a depth-first sort, with a stack of its own because a chain of nodes can be very long.
#include "frontends/onnx/order.h"

#include <string.h>

typedef enum Progress { WAITING, STARTED, PLACED } Progress;

/// What defines a name: a node, or the body itself, as an input or an initializer.
typedef struct Definer {
  Step step;
  Progress progress;
  int reads_followed;
} Definer;

typedef struct Sorter {
  Context *ctx;
  Map *known;
  Order *order;
  Map definers; // by name
  Definer given;
} Sorter;

Location *locate_node(Context *ctx, const NodeProto *node) {
  if (!node) return NULL;
  Location *at = NEW(ctx->arena, Location);
  at->node = node->name;
  at->node_kind = node->op_type;
  for (size_t k = 0; k < node->n_output && !*at->node; k++) at->node = node->output[k];
  return at;
}

static Sorter begin_sort(Context *ctx, Map *known, const void *body) {
  Sorter sorter = {ctx, known, NEW(ctx->arena, Order), {0}, {.progress = PLACED}};
  map_put(ctx->arena, known, body, sorter.order);
  return sorter;
}

static void define(Sorter *s, const char *name, Definer *definer) {
  if (!*name) return;
  if (map_get_text(&s->definers, name))
    fail(s->ctx, locate_node(s->ctx, definer->step.node), "the value '%s' is defined twice", name);
  map_put_text(s->ctx->arena, &s->definers, name, definer);
}

/// NULL for a name from outside, which is noted as free.
static Definer *resolve(Sorter *s, Read read) {
  Definer *definer = map_get_text(&s->definers, read.name);
  if (!definer) {
    PUSH(s->ctx->arena, s->order->free, read);
    define(s, read.name, &s->given);
  }
  return definer;
}

static Reads reads_of(Sorter *s, const NodeProto *node) {
  Reads reads = {0};
  for (size_t k = 0; k < node->n_input; k++)
    if (*node->input[k]) PUSH(s->ctx->arena, reads, (Read){node->input[k], node});
  for (size_t k = 0; k < node->n_attribute; k++) {
    if (!node->attribute[k]->g) continue;
    const Order *inner = order_graph(s->ctx, s->known, node->attribute[k]->g);
    FOR_EACH (read, inner->free) PUSH(s->ctx->arena, reads, read);
  }
  return reads;
}

static void sort_nodes(Sorter *s, NodeProto *const *nodes, size_t count) {
  Arena *arena = s->ctx->arena;
  Definer *definers = NEW_ARRAY(arena, Definer, count);
  for (size_t k = 0; k < count; k++) {
    definers[k].step = (Step){nodes[k], reads_of(s, nodes[k])};
    for (size_t j = 0; j < nodes[k]->n_output; j++) define(s, nodes[k]->output[j], &definers[k]);
  }
  VEC(Definer *) stack = {0};
  for (size_t k = 0; k < count; k++) {
    if (definers[k].progress == WAITING) PUSH(arena, stack, &definers[k]);
    while (stack.count) {
      Definer *top = stack.items[stack.count - 1];
      top->progress = STARTED;
      if (top->reads_followed == top->step.reads.count) {
        top->progress = PLACED;
        PUSH(arena, s->order->steps, top->step);
        stack.count--;
        continue;
      }
      Read read = top->step.reads.items[top->reads_followed++];
      Definer *needed = resolve(s, read);
      if (needed && needed->progress == WAITING) PUSH(arena, stack, needed);
      if (needed && needed->progress == STARTED)
        fail(s->ctx, locate_node(s->ctx, top->step.node),
             "the graph has a cycle: this node needs '%s', which depends on it", read.name);
    }
  }
}

const Order *order_graph(Context *ctx, Map *known, const GraphProto *graph) {
  if (map_get(known, graph)) return map_get(known, graph);
  Sorter s = begin_sort(ctx, known, graph);
  for (size_t k = 0; k < graph->n_input; k++) define(&s, graph->input[k]->name, &s.given);
  // An initializer may be listed as an input too.
  for (size_t k = 0; k < graph->n_initializer; k++)
    map_put_text(ctx->arena, &s.definers, graph->initializer[k]->name, &s.given);
  for (size_t k = 0; k < graph->n_sparse_initializer; k++) {
    const TensorProto *values = graph->sparse_initializer[k]->values;
    if (values) map_put_text(ctx->arena, &s.definers, values->name, &s.given);
  }
  sort_nodes(&s, graph->node, graph->n_node);
  for (size_t k = 0; k < graph->n_output; k++) resolve(&s, (Read){graph->output[k]->name, NULL});
  return s.order;
}

const Order *order_function(Context *ctx, Map *known, const FunctionProto *function) {
  if (map_get(known, function)) return map_get(known, function);
  Sorter s = begin_sort(ctx, known, function);
  for (size_t k = 0; k < function->n_input; k++) define(&s, function->input[k], &s.given);
  sort_nodes(&s, function->node, function->n_node);
  for (size_t k = 0; k < function->n_output; k++) resolve(&s, (Read){function->output[k], NULL});
  return s.order;
}

Order order_between(Context *ctx, const Order *whole, Texts given, const char *target) {
  Map definers = {0};
  FOR_EACH (step, whole->steps)
    for (size_t k = 0; k < step.node->n_output; k++)
      map_put_text(ctx->arena, &definers, step.node->output[k], &whole->steps.items[step_at]);
  Map seen = {0}, is_needed = {0};
  FOR_EACH (name, given) map_put_text(ctx->arena, &seen, name, name);
  Order part = {0};
  Reads pending = {0};
  PUSH(ctx->arena, pending, (Read){target, NULL});
  while (pending.count) {
    Read read = pending.items[--pending.count];
    if (map_get_text(&seen, read.name)) continue;
    map_put_text(ctx->arena, &seen, read.name, read.name);
    const Step *step = map_get_text(&definers, read.name);
    if (!step) {
      PUSH(ctx->arena, part.free, read);
      continue;
    }
    map_put(ctx->arena, &is_needed, step->node, step);
    FOR_EACH (earlier, step->reads) PUSH(ctx->arena, pending, earlier);
  }
  FOR_EACH (name, given) {
    const Step *step = map_get_text(&definers, name);
    if (step && map_get(&is_needed, step->node))
      fail(ctx, locate_node(ctx, step->node),
           "'%s' is given a value, but another output of this node is needed and is not", name);
  }
  FOR_EACH (step, whole->steps)
    if (map_get(&is_needed, step.node)) PUSH(ctx->arena, part.steps, step);
  return part;
}

static void note_reads(Context *ctx, Map *arms, Reads reads, uintptr_t arm) {
  FOR_EACH (read, reads)
    map_put_text(ctx->arena, arms, read.name,
                 (void *)((uintptr_t)map_get_text(arms, read.name) | arm));
}

Map arms_that_read(Context *ctx, Map *known, const GraphProto *graph) {
  Map arms = {0};
  int branches = 0;
  const Order *order = order_graph(ctx, known, graph);
  FOR_EACH (step, order->steps) {
    if (strcmp(step.node->op_type, "If") != 0 || branches++) {
      note_reads(ctx, &arms, step.reads, THEN_ARM | ELSE_ARM);
      continue;
    }
    for (size_t k = 0; k < step.node->n_attribute; k++) {
      const AttributeProto *arm = step.node->attribute[k];
      if (arm->g)
        note_reads(ctx, &arms, order_graph(ctx, known, arm->g)->free,
                   strcmp(arm->name, "then_branch") ? ELSE_ARM : THEN_ARM);
    }
  }
  return arms;
}

bool check_closed(Context *ctx, const Order *order) {
  if (!order->free.count) return !ctx->failed;
  Read read = order->free.items[0];
  return fail(ctx, locate_node(ctx, read.reader),
              "the %s '%s' is not defined: no input, initializer or node gives it",
              read.reader ? "value" : "output", read.name);
}
