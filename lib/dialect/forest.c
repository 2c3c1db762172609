#include "dialect/forest.h"

#include "dialect/checks.h"
#include "support/integer.h"

static int64_t last_feature(const Forest *f) {
  int64_t last = -1;
  FOR_EACH (feature, f->features) last = max_int(last, feature);
  return last;
}

static void set_reals(Op *op, const char *name, Reals reals) {
  if (!reals.count) return;
  Reals copy = {NEW_ARRAY(op->ctx->arena, double, reals.count), reals.count, reals.count};
  FOR_EACH (real, reals) copy.items[real_at] = real;
  set_attr(op, (Attr){name, ATTR_REALS, .reals = copy});
}

static Reals get_reals(const Op *op, const char *name) {
  const Attr *attr = find_attr(op, name);
  return attr && attr->kind == ATTR_REALS ? attr->reals : (Reals){0};
}

Value *forest_scores(Builder *b, Value *x, const Forest *f, int64_t targets) {
  const Dim *last = number(b, last_feature(f));
  require(b, holds_le(b, dim_add_int(last, 1), size_of(x, 1)),
          "the trees read feature {}, but there are only {}", DIMS(last, size_of(x, 1)));
  if (b->ctx->failed) return b->ctx->poison;
  Shape shape = SHAPE(size_of(x, 0), number(b, targets));
  // Where the requirement is sure to fail, but only if the code around it runs.
  if (dim_proves_le(size_of(x, 1), last))
    return constant_real(b, tensor_type(b->ctx, element_of(x), shape), 0);
  Value *y =
      emit_value(b, OP_FOREST, VALUES(x), NO_DIMS, tensor_type(b->ctx, element_of(x), shape));
  set_ints(y->op, "roots", f->roots);
  set_ints(y->op, "features", f->features);
  set_reals(y->op, "thresholds", f->thresholds);
  set_ints(y->op, "low", f->low);
  set_ints(y->op, "high", f->high);
  set_ints(y->op, "nan_is_high", f->nan_is_high);
  set_ints(y->op, "targets", f->targets);
  set_reals(y->op, "weights", f->weights);
  set_combiner(y->op, f->combine);
  return y;
}

Forest forest_of(const Op *op) {
  return (Forest){
      .roots = get_ints(op, "roots"),
      .features = get_ints(op, "features"),
      .thresholds = get_reals(op, "thresholds"),
      .low = get_ints(op, "low"),
      .high = get_ints(op, "high"),
      .nan_is_high = get_ints(op, "nan_is_high"),
      .targets = get_ints(op, "targets"),
      .weights = get_reals(op, "weights"),
      .combine = get_combiner(op),
  };
}

static bool is_node(const Forest *f, int64_t node, int branches) {
  return node >= -f->targets.count && node < branches;
}

static bool verify_branches(const Op *op, const Forest *f) {
  int count = f->features.count;
  if (f->thresholds.count != count || f->low.count != count || f->high.count != count ||
      f->nan_is_high.count != count)
    return invalid(op, "its lists of branches differ in length");
  FOR_EACH (feature, f->features) {
    if (feature < 0 || feature >= size_of(operand(op, 0), 1)->range.high)
      return invalid(op, "branch %d reads a feature that its operand lacks", feature_at);
    if (!is_node(f, f->low.items[feature_at], feature_at) ||
        !is_node(f, f->high.items[feature_at], feature_at))
      return invalid(op, "a child of branch %d is neither a leaf nor an earlier branch",
                     feature_at);
  }
  FOR_EACH (root, f->roots)
    if (!is_node(f, root, count)) return invalid(op, "root %d is no node", root_at);
  return true;
}

bool verify_forest(const Op *op) {
  const Value *x = operand(op, 0), *y = result(op, 0);
  Element element = element_of(x);
  if (rank_of(x) != 2 || (element != F32 && element != F64))
    return invalid(op, "its operand must be rows of f32 or f64");
  const Dim *targets = size_of(y, 1);
  if (!check_agrees(op, "result", y->type,
                    tensor_type(op->ctx, element, SHAPE(size_of(x, 0), targets))) ||
      !check_combiner(op, element))
    return false;
  Forest f = forest_of(op);
  if (!f.roots.count || !f.targets.count || !f.weights.count || f.weights.count % f.targets.count)
    return invalid(op, "needs roots, and leaves that each have as many weights");
  FOR_EACH (first, f.targets)
    if (!dim_is_constant(targets) || first < 0 || first > targets->constant - leaf_width(&f))
      return invalid(op, "the weights of leaf %d lie outside a row of the result", first_at);
  return verify_branches(op, &f);
}
