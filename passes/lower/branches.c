// The emitter of the schedule `branches`: each branch of a forest is an `if`, and each leaf adds
// constants.
#include <math.h>

#include "passes/analysis/forest_order.h"
#include "passes/lower/lowering.h"

typedef struct Coder {
  Lowering *l;
  Forest forest;
  Value *x, *sums;
  const Dim *row;
} Coder;

static void emit_leaf(const Coder *c, int64_t leaf) {
  Builder *b = &c->l->b;
  const Forest *f = &c->forest;
  for (int k = 0; k < leaf_width(f); k++) {
    double weight = f->weights.items[leaf * leaf_width(f) + k];
    if (weight == identity_of(f->combine, F64).real) continue;
    Index at = SHAPE(number(b, f->targets.items[leaf] + k));
    store(b, binary_real(b, f->combine, load(b, c->sums, at), weight), c->sums, at);
  }
}

static Value *goes_low(const Coder *c, int64_t branch) {
  Builder *b = &c->l->b;
  Value *x = element(c->l, c->x, SHAPE(c->row, number(b, c->forest.features.items[branch])));
  double threshold = narrowed_threshold(c->forest.thresholds.items[branch], element_of(x));
  if (c->forest.nan_is_high.items[branch]) return binary_real(b, OP_LE, x, threshold);
  if (isnan(threshold)) return binary(b, OP_NE, x, x);
  return unary(b, OP_NOT, real_binary(b, OP_LT, threshold, x));
}

static void emit_node(const Coder *c, int64_t node) {
  Builder *b = &c->l->b;
  if (is_leaf_node(node)) {
    emit_leaf(c, leaf_node(node));
    return;
  }
  Op *branch = begin_if(b, goes_low(c, node));
  emit_node(c, c->forest.low.items[node]);
  begin_else(b, branch, NO_VALUES);
  emit_node(c, c->forest.high.items[node]);
  end_if(b, branch, NO_VALUES);
}

void emit_branches(Lowering *l, const LoopBody *body) {
  Builder *b = &l->b;
  const Op *op = body->domain.root;
  const Value *y = result(op, 0);
  For row = begin_count(b, LOOP_INDEPENDENT, size_of(y, 0));
  Coder c = {l, forest_of(op), operand(op, 0), local_buffer(b, element_of(y), SHAPE(size_of(y, 1))),
             row.i};
  Scalar none = identity_of(c.forest.combine, element_of(y));
  For target = begin_count(b, LOOP_UNROLLED, size_of(y, 1));
  store(b, constant(b, scalar_type(b->ctx, element_of(y)), none), c.sums, SHAPE(target.i));
  end_for(b, target, NO_VALUES);
  FOR_EACH (root, c.forest.roots) emit_node(&c, root);
  emit_stored_rows(l, body, row.i, number(b, 1), (Storage){c.sums, SHAPE(dim_axis(b->ctx, 1))});
  end_for(b, row, NO_VALUES);
}
