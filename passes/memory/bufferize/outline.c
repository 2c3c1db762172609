// A kernel becomes a function. Kernels that print the same, as a network's layers do, share one.
#include <ctype.h>
#include <string.h>

#include "ir/clone.h"
#include "passes/analysis/domain.h"
#include "passes/analysis/twins.h"
#include "passes/memory/bufferize/bufferizer.h"

// --- What a profile says about a kernel

/// The first location of each node of the model that the kernel computes part of, its root's first.
typedef VEC(const Location *) Nodes;

static Nodes nodes_of(const Op *kernel) {
  Nodes nodes = {0};
  Map seen = {0};
  for (const Op *op = kernel; op; op = next_nested(op, kernel)) {
    const Location *at = op->location;
    if (!at || !at->node || is_recomputed(op) || map_get(&seen, at)) continue;
    if (op != kernel && !(op->results.count && is_tensor(result(op, 0)->type))) continue;
    map_put(op->ctx->arena, &seen, at, at);
    PUSH(op->ctx->arena, nodes, at);
  }
  return nodes;
}

static void append_word(Text *name, const char *word) {
  const char *dot = strrchr(word, '.');
  if (name->length) text_append(name, "_");
  for (word = dot ? dot + 1 : word; *word && name->length < 48; word++)
    if (isalnum((unsigned char)*word)) text_printf(name, "%c", tolower((unsigned char)*word));
}

static const char *name_kernel(const Op *kernel, Nodes nodes) {
  enum { MOST_WORDS = 3 };
  Text name = {.arena = kernel->ctx->arena};
  for (int k = 0; k < nodes.count && k < MOST_WORDS; k++)
    append_word(&name, nodes.items[k]->node_kind);
  FOR_OPS (op, body_of(kernel))
    if (!name.length && has_attr(op, "root")) append_word(&name, op->info->name);
  return isalpha((unsigned char)*text_string(&name)) ? text_string(&name) : "kernel";
}

/// Operations per element of the result. Winograd counts as the convolution that it stands for.
static const Dim *work_per_element(const Op *op) {
  Context *ctx = op->ctx;
  Shape right = op->operands.count >= 2 ? shape_of(operand(op, 1)) : NO_SHAPE;
  switch (op->kind) {
  case OP_MATMUL: return dim_mul_int(right.at[right.rank - 2], 2);
  case OP_CONV: return dim_mul_int(shape_product(ctx, shape_slice(right, 0, right.rank - 1)), 2);
  case OP_PRODUCT: {
    Shape left = shape_of(operand(op, 0));
    return dim_mul_int(shape_product(ctx, shape_slice(left, rank_of(result(op, 0)), left.rank)), 2);
  }
  case OP_BLOCK_PRODUCT: return dim_mul_int(size_of(operand(op, 0), -1), 2);
  case OP_WINOGRAD:
    return dim_mul_int(size_of(operand(op, 0), -1), has_attr(op, "one_row") ? 6 : 18);
  default: return dim_constant(ctx, has_trait(op, ELEMENTWISE) || op->kind == OP_REDUCE);
  }
}

static const Dim *count_flops(const Op *kernel) {
  const Dim *flops = dim_constant(kernel->ctx, 0);
  FOR_OPS (op, body_of(kernel)) {
    if (kernel->kind != OP_KERNEL || !op->results.count) continue;
    const Value *extent = op->kind == OP_REDUCE ? operand(op, 0) : result(op, 0);
    flops = dim_add(flops, dim_mul(shape_product(op->ctx, shape_of(extent)), work_per_element(op)));
  }
  return flops;
}

static bool has_number(Ints numbers, int64_t wanted) {
  FOR_EACH (number, numbers)
    if (number == wanted) return true;
  return false;
}

/// Numbers the trace, and lists in it the kernels whose results this one reads.
static void link_trace(Bufferizer *z, Op *trace, Values inputs, Values destinations) {
  Arena *arena = z->ctx->arena;
  Ints sources = {0};
  FOR_EACH (input, inputs) {
    const Ints *writers = map_get(&z->writers, root_buffer(input));
    for (int k = 0; writers && k < writers->count; k++)
      if (!has_number(sources, writers->items[k])) PUSH(arena, sources, writers->items[k]);
  }
  if (sources.count) set_ints(trace, "sources", sources);
  FOR_EACH (place, destinations) {
    Ints *writers = map_get(&z->writers, root_buffer(place));
    if (!writers || place == root_buffer(place))
      map_put(arena, &z->writers, root_buffer(place), writers = NEW(arena, Ints));
    PUSH(arena, *writers, z->trace_count);
  }
  set_int(trace, "number", z->trace_count++);
}

static Op *emit_trace(Builder *b, const Op *called, const Dim *flops, Nodes nodes) {
  const Dim *bytes = number(b, 0);
  FOR_EACH (value, called->operands)
    bytes = dim_add(bytes, dim_mul_int(shape_product(b->ctx, shape_of(value)),
                                       element_bytes(element_of(value))));
  Op *trace = emit(b, OP_TRACE, NO_VALUES, DIMS(flops, bytes));
  Texts names = {0};
  FOR_EACH (node, nodes) PUSH(b->ctx->arena, names, node->node);
  set_text(trace, "kernel", called->symbol);
  if (names.count) set_texts(trace, "nodes", names);
  return trace;
}

// --- Outlining

/// What the kernel uses, then the destinations that are not among that.
static Captures find_parameters(Op *kernel, Values destinations) {
  Op *exit = body_of(kernel)->last;
  Builder inside = builder_before(exit);
  Op *probe = emit(&inside, OP_YIELD, destinations, NO_DIMS);
  Captures captures = find_captures(kernel);
  op_erase(probe);
  return captures;
}

static void build_body(Op *function, const Op *kernel, Captures parameters, Values destinations) {
  Context *ctx = function->ctx;
  Mapping mapping = {.ctx = ctx};
  add_capture_args(body_of(function), parameters, &mapping);
  Values buffers = mapped_values(&mapping, destinations);
  Builder b = builder_at_end(body_of(function));
  Values inputs = find_captures(kernel).values;
  FOR_EACH (input, inputs) {
    if (!is_buffer(input->type)) continue;
    Value *buffer = mapped_value(&mapping, input);
    map_value(&mapping, input,
              emit_value(&b, OP_READ, VALUES(buffer), NO_DIMS, tensor_in(buffer->type)));
  }
  map_flow(&mapping, body_of(kernel)->args, NO_DIMS, buffers);
  clone_body(&b, body_of(kernel), &mapping);
  const Op *exit = body_of(kernel)->last;
  for (int k = 0; k < exit->operands.count; k++)
    emit(&b, OP_WRITE, VALUES(mapped_value(&mapping, operand(exit, k)), buffers.items[k]), NO_DIMS);
  emit(&b, OP_RETURN, NO_VALUES, mapped_dims(&mapping, exit->dims));
}

void fill_by_call(Bufferizer *z, Op *op, Values destinations) {
  Builder b = builder_before(op);
  Op *called = emit(&b, OP_CALL, op->operands, op->dims);
  called->symbol = op->symbol;
  FOR_EACH (place, destinations) {
    add_operand(called, place);
    replace_uses(result(op, place_at), place);
  }
  link_trace(z, emit_trace(&b, called, number(&b, 0), nodes_of(op)), op->operands, destinations);
  op_erase(op);
}

void call_kernel(Bufferizer *z, Op *kernel, Values destinations) {
  Builder b = builder_before(kernel);
  Captures parameters = find_parameters(kernel, destinations);
  Nodes nodes = nodes_of(kernel);
  Op *function = op_create(z->ctx, op_info(OP_FUNC), kernel->location);
  build_body(function, kernel, parameters, destinations);
  function = share_function(z->module, &z->kernels, function, name_kernel(kernel, nodes), NULL);

  Op *called = emit(&b, OP_CALL, parameters.values, NO_DIMS);
  called->symbol = function->symbol;
  FOR_EACH (symbol, parameters.symbols) add_dim(called, dim_symbol(symbol));
  link_trace(z, emit_trace(&b, called, count_flops(kernel), nodes), inputs_of(kernel),
             destinations);

  // The symbols move to the call as they are, since the types of later ops mention them.
  int symbols = count_symbols(kernel->results);
  for (int k = 0; k < symbols; k++) {
    result(kernel, k)->op = called;
    PUSH(z->ctx->arena, called->results, result(kernel, k));
  }
  for (int k = 0; k < destinations.count; k++)
    replace_uses(result(kernel, symbols + k), destinations.items[k]);
  op_erase(kernel);
}
