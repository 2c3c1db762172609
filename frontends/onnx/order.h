// Puts the nodes of a graph or a function in an order in which they can be imported.
#pragma once

#include "frontends/onnx/wire.h"
#include "ir/op.h"

/// A name, and the node that reads it: NULL if a graph returns it.
typedef struct Read {
  const char *name;
  const NodeProto *reader;
} Read;
typedef VEC(Read) Reads;

typedef struct Step {
  const NodeProto *node;
  Reads reads; // its inputs, and what its subgraphs take from outside themselves
} Step;

typedef struct Order {
  VEC(Step) steps; // in the file's order, as far as that works
  Reads free;      // what is read but not defined here
} Order;

/// These fail on a cycle and on a name that is defined twice. `known` remembers their results.
const Order *order_graph(Context *ctx, Map *known, const GraphProto *graph);
const Order *order_function(Context *ctx, Map *known, const FunctionProto *function);

/// The steps that lead from the names in `given` to `target`. What else they need is free.
Order order_between(Context *ctx, const Order *whole, Texts given, const char *target);

enum { THEN_ARM = 1, ELSE_ARM = 2 };
/// For each name, the arms of the graph's first If that read it. What other nodes read counts as
/// read by both.
Map arms_that_read(Context *ctx, Map *known, const GraphProto *graph);

/// Fails if something is free, as nothing may be in a model's own graph or in a function.
bool check_closed(Context *ctx, const Order *order);

/// NULL for no node.
Location *locate_node(Context *ctx, const NodeProto *node);
