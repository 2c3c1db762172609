// The operators of ai.onnx.ml that prepare numeric features.
#include <math.h>

#include "frontends/onnx/ops/scores.h"

static Value *import_feature_extractor(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  if (rank_of(x) == 1) x = unsqueeze(b, x, 0);
  return take(b, x, rank_of(x) - 1,
              checked_positions(b, flatten(b, index_input(node, 1)), size_of(x, -1)));
}

static Value *import_binarizer(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  return cast(b, real_binary(b, OP_LT, real_attribute(node, "threshold", 0), cast(b, x, F64)),
              element_of(x));
}

/// A list with one number for all features, or one for each. They lie along the last axis of x.
static Value *per_feature(Node *node, const char *name, Value *list, const Value *x) {
  Builder *b = node->b;
  const Dim *count = size_of(list, 0);
  list = cast(b, list, element_of(x));
  if (dim_is(count, 1)) return reshape(b, list, NO_SHAPE);
  if (!rank_of(x)) return reject(node, "its input has no axis of features");
  require_equal(b, count, size_of(x, -1),
                arena_printf(b->ctx->arena, "attribute '%s' has {} numbers for {} features", name));
  return list;
}

/// Scaler(x) = (x - offset) * scale
static Value *import_scaler(Node *node) {
  Builder *b = node->b;
  Value *y = numeric_input(node);
  if (element_of(y) != F64) y = cast(b, y, F32);
  Reals offset = reals_attribute(node, "offset"), scale = reals_attribute(node, "scale");
  if (offset.count) y = subtract(b, y, per_feature(node, "offset", list_of_reals(b, offset), y));
  if (scale.count) y = multiply(b, y, per_feature(node, "scale", list_of_reals(b, scale), y));
  return cast(b, y, F32);
}

static Value *import_imputer(Node *node) {
  Builder *b = node->b;
  Value *x = numeric_input(node);
  Reals reals = reals_attribute(node, "imputed_value_floats");
  Ints ints = ints_attribute(node, "imputed_value_int64s");
  double real = real_attribute(node, "replaced_value_float", 0);
  int64_t integer = int_attribute(node, "replaced_value_int64", 0);
  bool of_floats = is_float(element_of(x));
  const char *name = of_floats ? "imputed_value_floats" : "imputed_value_int64s";
  if (!(of_floats ? reals.count : ints.count))
    return reject(node, "its input is %s, so it needs '%s'", element_name(element_of(x)), name);
  Value *is_missing = !of_floats    ? binary_int(b, OP_EQ, cast(b, x, I64), integer)
                      : isnan(real) ? is_nan(b, x)
                                    : binary_real(b, OP_EQ, x, real);
  Value *list = of_floats ? list_of_reals(b, reals) : list_of_ints(b, ints);
  return where(b, is_missing, per_feature(node, name, list, x), x);
}

/// A row whose norm is 0 stays as it is. MAX is the greatest element, with its sign.
static Value *import_row_normalizer(Node *node) {
  enum { MAX, L1, L2 };
  Builder *b = node->b;
  Value *x = cast(b, rows_input(node), F32);
  int kind = choice_attribute(node, "norm", CHOICES("MAX", "L1", "L2"));
  if (has_failed(node)) return x;
  Value *terms = kind == MAX ? x : kind == L1 ? unary(b, OP_ABS, x) : square(b, x);
  Value *norm = reduce(b, kind == MAX ? OP_MAX : OP_ADD, terms, INTS(1));
  if (kind == L2) norm = unary(b, OP_SQRT, norm);
  norm = choose(b, binary_real(b, OP_EQ, norm, 0), like(b, norm, 1), norm);
  return reshape(b, divide(b, x, norm), shape_of(input(node, 0)));
}

/// Each input's rows are cut, or filled with zeros, to the width that is stated for it.
static Value *import_feature_vectorizer(Node *node) {
  Builder *b = node->b;
  Ints widths = ints_attribute(node, "inputdimensions");
  if (widths.count != node->inputs.count)
    return reject(node, "it has %d inputs, but %d widths in 'inputdimensions'", node->inputs.count,
                  widths.count);
  Values parts = {0};
  FOR_EACH (width, widths) {
    Value *x = input_of_rank_at_least(node, width_at, 1);
    if (width < 0 || width > INT32_MAX || element_of(x) == STRING)
      return reject(node, "input %d must hold numbers, and have a width in range", width_at);
    if (rank_of(x) == 1) x = unsqueeze(b, x, 0);
    x = reshape(b, cast(b, x, F32), SHAPE(size_of(x, 0), size_between(x, 1, rank_of(x))));
    PUSH(b->ctx->arena, parts,
         view_filled(b, x, SHAPE(size_of(x, 0), number(b, width)), identity_index(b->ctx, 2),
                     (Scalar){0}));
  }
  return concat(b, parts, 1);
}

const Operator classical_operators[] = {
    OPERATOR("ArrayFeatureExtractor", 2, 2, import_feature_extractor, .domain = ML),
    OPERATOR("Binarizer", 1, 1, import_binarizer, .domain = ML),
    OPERATOR("FeatureVectorizer", 1, ANY, import_feature_vectorizer, .domain = ML),
    OPERATOR("Imputer", 1, 1, import_imputer, .domain = ML),
    OPERATOR("Normalizer", 1, 1, import_row_normalizer, .domain = ML),
    OPERATOR("Scaler", 1, 1, import_scaler, .domain = ML),
    {0},
};
