// Keeps size expressions from growing with the depth of the graph. After each node:
//
// - What it has checked is assumed by the nodes that follow, and so is that its results' sizes are
//   not negative. They then need no clamps: n - 2 stays n - 2, and does not become max(n - 2, 0).
// - A size that has grown long all the same gets a name, and the nodes that follow build on that.
#include "dialect/access.h"
#include "frontends/onnx/importer.h"

/// In units of a Dim's weight. Atoms are named first, since the algebra does not look into them
/// anyway, while a name for a product would hide its factors from the next Reshape.
enum { HEAVIEST_ATOM = 24, HEAVIEST_SIZE = 96 };

static bool is_visible(const Builder *b, const Value *symbol) {
  for (const Region *region = b->region; region; region = region->owner->parent)
    if (region == home_of(symbol)) return true;
  return false;
}

/// Before the loops and branches that `size` does not depend on, whose types may then mention it.
static Builder place_for_name(const Builder *b, const Dim *size) {
  Values symbols = {0};
  dim_collect_symbols(size, &symbols);
  Builder place = *b;
  for (Op *owner = b->region->owner; owner->kind != OP_FUNC; owner = parent_op(owner)) {
    FOR_EACH (symbol, symbols)
      if (is_defined_inside(symbol, owner)) return place;
    place = builder_before(owner);
  }
  return place;
}

/// Equal expressions get the same name, and so stay equal.
static const Dim *named(Importer *importer, const Dim *size) {
  Context *ctx = importer->ctx;
  const Dim *name = map_get(&importer->size_names, size);
  if (name && is_visible(&importer->builder, dim_as_symbol(name))) return name;
  Builder b = place_for_name(&importer->builder, size);
  Interval range = size->range;
  name = name_dim(&b, "size", size, range.low == UNBOUNDED_BELOW ? NULL : number(&b, range.low),
                  range.high == UNBOUNDED_ABOVE ? NULL : number(&b, range.high));
  map_put(ctx->arena, &importer->size_names, size, name);
  return name;
}

static const Dim *shortened(Importer *importer, const Dim *size) {
  if (size->weight <= HEAVIEST_ATOM) return size;
  Context *ctx = importer->ctx;
  const Dim *sum = dim_constant(ctx, size->constant);
  for (const Term *term = size->terms; term < size->terms + size->count; term++) {
    const Dim *product = dim_constant(ctx, term->coefficient);
    for (int k = 0; k < term->count; k++) {
      const Dim *factor = dim_of_atom(ctx, term->factors[k]);
      product = dim_mul(product, factor->weight > HEAVIEST_ATOM ? named(importer, factor) : factor);
    }
    sum = dim_add(sum, product);
  }
  return sum->weight > HEAVIEST_SIZE ? named(importer, sum) : sum;
}

/// The elements of a tensor that holds sizes count as sizes too.
static Value *with_short_sizes(Importer *importer, Value *x) {
  Builder *b = &importer->builder;
  Shape shape = shape_of(x);
  if (defined_by(x, OP_DIMS)) {
    Dims elements = {0};
    bool has_changed = false;
    FOR_EACH (element, x->op->dims) {
      const Dim *short_form = shortened(importer, element);
      PUSH(b->ctx->arena, elements, short_form);
      has_changed = has_changed || short_form != element;
    }
    return has_changed ? tensor_of_dims(b, element_of(x), shape, elements) : x;
  }
  for (int k = 0; k < shape.rank; k++) shape.at[k] = shortened(importer, shape.at[k]);
  return shapes_equal(shape, shape_of(x)) ? x
                                          : view(b, x, shape, identity_index(b->ctx, shape.rank));
}

static void assume_checks(const Op *first) {
  for (const Op *op = first; op; op = op->next) {
    const Op *condition = op->kind == OP_ASSERT ? defined_by(operand(op, 0), OP_HOLDS) : NULL;
    if (!condition) continue;
    FOR_EACH (nonnegative, condition->dims) dim_assume(nonnegative);
  }
}

void settle_sizes(Node *node, const Op *mark) {
  if (has_failed(node)) return;
  FOR_EACH (datum, node->outputs) {
    if (!datum.tensor) continue;
    Value *x = with_short_sizes(node->scope->importer, datum.tensor);
    node->outputs.items[datum_at].tensor = x;
    for (int k = 0; k < rank_of(x); k++) dim_assume(size_of(x, k));
  }
  assume_checks(mark ? mark->next : node->b->region->first);
}
