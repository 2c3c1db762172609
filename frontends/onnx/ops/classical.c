// The operators of classical machine learning: decision trees, and work on features.
#include <math.h>

#include "frontends/onnx/ops/scores.h"
#include "support/integer.h"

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

// --- TreeEnsemble

enum { BELOW = 1, EQUAL = 2, ABOVE = 4, UNORDERED = 8, MODE_MEMBER = 6 };

/// A row of the table of branches. A child that is leaf k is -1 - k. A branch goes to IF_TRUE if
/// the feature compares to one of its thresholds in one of the ways in OUTCOMES.
enum { FEATURE, OUTCOMES, FIRST_THRESHOLD, END_THRESHOLD, IF_FALSE, IF_TRUE, BRANCH_WIDTH };

typedef struct Forest {
  Value *branches, *thresholds, *roots;
} Forest;

/// A list of `count` positions below `limit`.
static Ints positions_attribute(Node *node, const char *name, int64_t count, int64_t limit) {
  Ints list = ints_attribute(node, name);
  if (list.count != count) reject(node, "attribute '%s' has the wrong length", name);
  FOR_EACH (entry, list)
    if (entry < 0 || entry >= limit)
      reject(node, "attribute '%s' holds a number that is out of range", name);
  return list;
}

static Ints children(Node *node, const char *side, int64_t count, int64_t leaves) {
  Arena *arena = node->b->ctx->arena;
  Ints ids = positions_attribute(node, arena_printf(arena, "nodes_%snodeids", side), count,
                                 max_int(count, leaves));
  Ints is_leaf = positions_attribute(node, arena_printf(arena, "nodes_%sleafs", side), count, 2),
       list = {0};
  for (int k = 0; k < count && !has_failed(node); k++) {
    if (ids.items[k] >= (is_leaf.items[k] ? leaves : count)) reject(node, "a branch leads nowhere");
    PUSH(arena, list, is_leaf.items[k] ? -1 - ids.items[k] : ids.items[k]);
  }
  return list;
}

static double real_at(Node *node, const Value *list, int64_t k) {
  Scalar x = {0};
  if (!list || k >= size_of(list, 0)->constant || !known_element(list, k, &x)) {
    reject(node, "its lists of modes, splits and members do not fit together");
    return NAN;
  }
  return scalar_real(element_of(list), x);
}

static Forest read_forest(Node *node, const Value *x, int64_t leaves) {
  static const int outcomes[] = {
      BELOW | EQUAL, BELOW, ABOVE | EQUAL, ABOVE, EQUAL, BELOW | ABOVE | UNORDERED, EQUAL};
  Builder *b = node->b;
  Arena *arena = b->ctx->arena;
  Value *splits = flatten(b, tensor_attribute(node, "nodes_splits")),
        *modes = flatten(b, tensor_attribute(node, "nodes_modes"));
  Value *members = has_attribute(node, "membership_values")
                       ? flatten(b, tensor_attribute(node, "membership_values"))
                       : NULL;
  int64_t count = size_of(splits, 0)->constant, member = 0, last_feature = -1;
  Ints features = positions_attribute(node, "nodes_featureids", count, INT32_MAX), table = {0};
  Ints if_false = children(node, "false", count, leaves),
       if_true = children(node, "true", count, leaves);
  Ints tracks = ints_attribute(node, "nodes_missing_value_tracks_true"),
       roots = ints_attribute(node, "tree_roots");
  positions_attribute(node, "tree_roots", roots.count, count);
  Reals thresholds = {0};
  for (int k = 0; k < count && !has_failed(node); k++) {
    double mode = real_at(node, modes, k);
    if (!(mode >= 0 && mode <= MODE_MEMBER)) {
      reject(node, "a branch has an unknown mode");
      break;
    }
    int64_t first = thresholds.count;
    if (mode != MODE_MEMBER) PUSH(arena, thresholds, real_at(node, splits, k));
    for (double value; mode == MODE_MEMBER && !isnan(value = real_at(node, members, member++));)
      PUSH(arena, thresholds, value);
    int ways = outcomes[(int)mode] | (k < tracks.count && tracks.items[k] ? UNORDERED : 0);
    Ints row =
        INTS(features.items[k], ways, first, thresholds.count, if_false.items[k], if_true.items[k]);
    FOR_EACH (entry, row) PUSH(arena, table, entry);
    last_feature = max_int(last_feature, features.items[k]);
  }
  require(b, holds_le(b, number(b, last_feature + 1), size_of(x, 1)),
          "the trees read feature {}, but there are only {}",
          DIMS(number(b, last_feature), size_of(x, 1)));
  return (Forest){
      reshape(b, list_of_ints(b, table), shape_of_ints(b->ctx, INTS(count, BRANCH_WIDTH))),
      tensor_of_bytes(b, F64, SHAPE(number(b, thresholds.count)), thresholds.items),
      list_of_ints(b, roots)};
}

static Value *next_branch(Builder *b, const Forest *f, const Dim *branch, Value *x,
                          const Dim *row) {
  Value *fields[BRANCH_WIDTH];
  for (int k = 0; k < BRANCH_WIDTH; k++)
    fields[k] = extract(b, f->branches, SHAPE(branch, number(b, k)));
  Value *feature = cast(b, extract(b, x, SHAPE(row, bind(b, fields[FEATURE]))), F64);
  const Dim *first = bind(b, fields[FIRST_THRESHOLD]);
  For k =
      begin_for(b, LOOP_SERIAL, first, bind(b, fields[END_THRESHOLD]), VALUES(fields[IF_FALSE]));
  Value *threshold = extract(b, f->thresholds, SHAPE(k.i)), *way = scalar(b, I64, UNORDERED);
  way = choose(b, less(b, feature, threshold), like(b, way, BELOW), way);
  way = choose(b, equal(b, feature, threshold), like(b, way, EQUAL), way);
  way = choose(b, less(b, threshold, feature), like(b, way, ABOVE), way);
  Value *is_true = cast(b, both(b, way, fields[OUTCOMES]), BOOL);
  return end_for(b, k, VALUES(choose(b, is_true, fields[IF_TRUE], k.carried.items[0]))).items[0];
}

/// [rows, trees]
static Value *find_leaves(Builder *b, const Forest *f, Value *x) {
  Generate g = begin_generate(b, I64, SHAPE(size_of(x, 0), size_of(f->roots, 0)));
  Value *root = extract(b, f->roots, SHAPE(g.index.at[1]));
  While walk =
      begin_while(b, size_of(f->branches, 0), constant_bool(b, true), VALUES(root), (Ints){0});
  Value *next = next_branch(b, f, bind(b, walk.carried.items[0]), x, g.index.at[0]);
  Value *end =
      end_while(b, &walk, real_binary(b, OP_LE, 0, next), VALUES(next), NO_VALUES).items[0];
  require(b, binary_int(b, OP_LT, end, 0), "a tree has a cycle", NO_DIMS);
  return end_generate(b, g, real_binary(b, OP_SUB, -1, end));
}

/// A target that no leaf speaks of scores 0.
static Value *combine_leaves(Builder *b, OpKind combiner, Value *weights, Value *targets,
                             const Dim *count) {
  Element real = element_of(weights);
  Shape shape = SHAPE(size_of(weights, 0), count);
  Value *none = constant(b, scalar_type(b->ctx, real), identity_of(combiner, real));
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, real, shape)));
  Value *scores = p.buffers.items[0];
  Nest each = begin_nest(b, LOOP_INDEPENDENT, shape, NO_VALUES);
  store(b, like(b, none, identity_of(combiner, real).real), scores, each.index);
  end_nest(b, &each, NO_VALUES);
  each = begin_nest(b, LOOP_SERIAL, shape_of(weights), NO_VALUES);
  Index at = SHAPE(each.index.at[0], bind(b, extract(b, targets, each.index)));
  Value *old = load(b, scores, at);
  store(b, binary(b, combiner, old, extract(b, weights, each.index)), scores, at);
  end_nest(b, &each, NO_VALUES);
  scores = end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
  return where(b, equal(b, scores, none), like(b, scores, 0), scores);
}

static Value *import_tree_ensemble(Node *node) {
  enum { AVERAGE };
  static const OpKind combiners[] = {OP_ADD, OP_ADD, OP_MIN, OP_MAX};
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 2),
        *weights = cast(b, flatten(b, tensor_attribute(node, "leaf_weights")), element_of(x));
  int64_t leaves = size_of(weights, 0)->constant, count = required_int_attribute(node, "n_targets");
  Value *targets = list_of_ints(b, positions_attribute(node, "leaf_targetids", leaves, count));
  int64_t aggregate = int_attribute(node, "aggregate_function", 1) & 3,
          last = int_attribute(node, "post_transform", NO_TRANSFORM);
  if (last < NO_TRANSFORM || last > PROBIT)
    return unsupported(node, "its post_transform is not supported");
  Forest forest = read_forest(node, x, leaves);
  const Dim *width = checked_size(b, number(b, count));
  if (has_failed(node)) return x;
  Value *found = find_leaves(b, &forest, x);
  Value *y = combine_leaves(b, combiners[aggregate], take(b, weights, 0, found),
                            take(b, targets, 0, found), width);
  if (aggregate == AVERAGE) y = divide(b, y, scalar_of_dim(b, size_of(found, 1), element_of(y)));
  return transformed(b, y, (Transform)last);
}

const Operator classical_operators[] = {
    OPERATOR("ArrayFeatureExtractor", 2, 2, import_feature_extractor, .domain = ML),
    OPERATOR("Binarizer", 1, 1, import_binarizer, .domain = ML),
    OPERATOR("FeatureVectorizer", 1, ANY, import_feature_vectorizer, .domain = ML),
    OPERATOR("Imputer", 1, 1, import_imputer, .domain = ML),
    OPERATOR("Normalizer", 1, 1, import_row_normalizer, .domain = ML),
    OPERATOR("Scaler", 1, 1, import_scaler, .domain = ML),
    OPERATOR("TreeEnsemble", 1, 1, import_tree_ensemble, .domain = ML, .widens = true),
    {0},
};
