#include "passes/loop/nest.h"

static bool lists_match(Values a, Values b) {
  for (int k = 0; k < a.count && a.count == b.count; k++)
    if (a.items[k] != b.items[k]) return false;
  return a.count == b.count;
}

/// The loop that is all of `outer`'s body, and carries its values straight through.
static Op *only_inner_loop(const Op *outer) {
  const Region *body = body_of(outer);
  Op *inner = body->first;
  if (inner->kind != OP_FOR || inner->next != body->last || loop_kind(inner) != loop_kind(outer))
    return NULL;
  bool passes_through = lists_match(inner->operands, values_from(body->args, 1)) &&
                        lists_match(inner->results, body->last->operands);
  return passes_through ? inner : NULL;
}

PerfectNest perfect_nest(Op *loop) {
  PerfectNest nest = {0};
  for (; loop && nest.depth < MAX_RANK && dim_is(loop_begin(loop), 0);
       loop = only_inner_loop(loop)) {
    for (int k = 0; k < nest.depth; k++)
      if (dim_uses(loop_end(loop), dim_symbol(loop_variable(nest.loops[k])))) return nest;
    nest.loops[nest.depth++] = loop;
    shape_push(&nest.sizes, dim_max_int(loop_end(loop), 0));
  }
  return nest;
}

Values clone_nest_body(Builder *b, const PerfectNest *nest, Index index, Values carried) {
  Mapping mapping = {.ctx = b->ctx};
  for (int k = 0; k < nest->depth; k++)
    map_symbol(&mapping, loop_variable(nest->loops[k]), index.at[k]);
  const Region *body = nest_body(nest);
  map_flow(&mapping, values_from(body->args, 1), NO_DIMS, carried);
  clone_body(b, body, &mapping);
  return mapped_values(&mapping, body->last->operands);
}

void replace_loop(Op *loop, Values results) {
  for (int k = 0; k < results.count; k++) replace_uses(result(loop, k), results.items[k]);
  op_erase(loop);
}

const Dim *access_stride(const Op *access, const Op *loop) {
  if ((access->kind != OP_LOAD && access->kind != OP_STORE) || access->dims.count != 1) return NULL;
  return dim_slope(access->dims.items[0], dim_symbol(loop_variable(loop)));
}

bool contains_loop(const Op *op, LoopKind kind) {
  FOR_NESTED (inner, op)
    if (inner->kind == OP_FOR && loop_kind(inner) == kind) return true;
  return false;
}
