// Linear models, and support vector machines, which are linear in their kernel's values.
#include "frontends/onnx/ops/activation.h"
#include "frontends/onnx/ops/scores.h"

/// The attribute as a matrix of `count` rows as long as those of x, transposed.
static Value *columns_attribute(Node *node, const char *name, int64_t count, const Value *x) {
  Builder *b = node->b;
  Reals list = reals_attribute(node, name);
  if (count < 1 || !list.count || list.count % count)
    return reject(node, "attribute '%s' has %d numbers, which do not make %lld equal rows", name,
                  list.count, (long long)count);
  Shape shape = shape_of_ints(b->ctx, INTS(count, list.count / count));
  require_equal(b, size_of(x, 1), shape.at[1],
                "its input has {} features, but it was fitted to {}");
  return transpose(b, reshape(b, list_of_reals(b, list), shape), INTS(1, 0));
}

static Value *linear_scores(Node *node, Value *x, int64_t count) {
  return matrix_product(node->b, x, columns_attribute(node, "coefficients", count, x));
}

static Value *with_intercepts(Node *node, int64_t count) {
  Value *y = linear_scores(node, cast(node->b, rows_input(node), F32), count);
  if (!reals_attribute(node, "intercepts").count) return y;
  return add(node->b, y, counted_reals(node, "intercepts", count));
}

static Value *import_linear_regressor(Node *node) {
  return transformed(node->b, with_intercepts(node, int_attribute(node, "targets", 1)),
                     transform_attribute(node));
}

static Value *import_linear_classifier(Node *node) {
  Builder *b = node->b;
  int_attribute(node, "multi_class", 0); // says only how it was fitted
  Value *labels = class_labels(node, "classlabels_ints");
  int64_t classes = size_of(labels, 0)->constant, count = reals_attribute(node, "intercepts").count;
  const Dim *features = size_of(rows_input(node), 1);
  if (!count) count = dim_is(features, reals_attribute(node, "coefficients").count) ? 1 : classes;
  Value *scores = with_intercepts(node, count);
  Transform transform = transform_attribute(node);
  if (count == 1 && classes == 2) {
    set_output(node, 1, both_scores(b, scores, transform != LOGISTIC, transform));
    return label_above(b, labels, scores, 0);
  }
  set_output(node, 1, transformed(b, scores, transform));
  return best_label(b, labels, scores);
}

// --- Kernels

/// From each row of x to each of the columns. The differences are taken first: |x|² - 2xy + |y|²
/// would be a product, but loses the distance of points that are close.
static Value *squared_distances(Builder *b, Value *x, Value *columns) {
  Value *gaps = subtract(b, unsqueeze(b, x, 2), columns);
  return reshape(b, reduce(b, OP_ADD, square(b, gaps), INTS(1)),
                 SHAPE(size_of(x, 0), size_of(columns, 1)));
}

static Value *import_distances(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 2), *y = input_of_rank(node, 1, 2);
  require_equal(b, size_of(x, 1), size_of(y, 1), "its inputs have {} and {} features");
  Value *squares = squared_distances(b, x, transpose(b, y, INTS(1, 0)));
  bool takes_root = choice_attribute(node, "metric", CHOICES("sqeuclidean", "euclidean"));
  return takes_root ? unary(b, OP_SQRT, squares) : squares;
}

/// [rows, support vectors]. With no vectors, the coefficients apply to the features themselves.
static Value *kernel_values(Node *node, int64_t vectors) {
  enum { LINEAR, POLYNOMIAL, RADIAL };
  Builder *b = node->b;
  Value *x = cast(b, rows_input(node), F32);
  int kernel = choice_attribute(node, "kernel_type", CHOICES("LINEAR", "POLY", "RBF", "SIGMOID"));
  Reals given = reals_attribute(node, "kernel_params");
  if (given.count && given.count != 3)
    return reject(node, "attribute 'kernel_params' must hold gamma, coef0 and the degree");
  if (!vectors && !reals_attribute(node, "support_vectors").count) return x;
  const double *parameters = given.count ? given.items : (double[3]){0};
  double gamma = parameters[0], offset = parameters[1], degree = parameters[2];
  Value *support = columns_attribute(node, "support_vectors", vectors, x);
  if (has_failed(node)) return x;
  if (kernel == RADIAL)
    return unary(b, OP_EXP, scaled(b, squared_distances(b, x, support), -gamma));
  Value *y = matrix_product(b, x, support);
  if (kernel == LINEAR) return y;
  y = binary_real(b, OP_ADD, scaled(b, y, gamma), offset);
  if (kernel != POLYNOMIAL) return unary(b, OP_TANH, y);
  return degree == 3 ? multiply(b, square(b, y), y) : binary_real(b, OP_POW, y, degree);
}

static Value *import_svm_regressor(Node *node) {
  Builder *b = node->b;
  Value *y = linear_scores(node, kernel_values(node, int_attribute(node, "n_supports", 0)), 1);
  y = add(b, y, counted_reals(node, "rho", 1));
  Transform transform = transform_attribute(node);
  if (!int_attribute(node, "one_class", 0)) return transformed(b, y, transform);
  return choose(b, real_binary(b, OP_LT, 0, y), like(b, y, 1), like(b, y, -1));
}

// --- SVMClassifier, in which each pair of classes has a contest

/// [rows, pairs]: positive where the first class of the pair wins. The vectors of class i have
/// their coefficients against the others in the rows of a matrix that leaves out i itself.
static Value *contest_scores(Node *node, Value *kernel, Ints starts) {
  enum { ROW, BEGIN, END, FIELDS };
  Builder *b = node->b;
  int64_t classes = starts.count - 1, pairs = classes * (classes - 1) / 2;
  Value *rho = counted_reals(node, "rho", pairs);
  Value *weights = counted_reals(node, "coefficients", (classes - 1) * starts.items[classes]);
  if (has_failed(node)) return kernel;
  weights = reshape(b, weights, SHAPE(number(b, classes - 1), size_of(kernel, 1)));
  Ints list = {0};
  for (int i = 0; i < classes; i++) {
    for (int j = i + 1; j < classes; j++) {
      Ints sides = INTS(j - 1, starts.items[i], starts.items[i + 1], i, starts.items[j],
                        starts.items[j + 1]);
      FOR_EACH (entry, sides) PUSH(b->ctx->arena, list, entry);
    }
  }
  Value *table = reshape(b, list_of_ints(b, list), shape_of_ints(b->ctx, INTS(pairs, 2, FIELDS)));

  Generate g = begin_generate(b, F32, SHAPE(size_of(kernel, 0), number(b, pairs)));
  Value *sum = scalar(b, F64, 0); // the terms are large, and nearly cancel
  for (int side = 0; side < 2; side++) {
    const Dim *at[FIELDS];
    for (int k = 0; k < FIELDS; k++)
      at[k] = bind(b, extract(b, table, SHAPE(g.index.at[1], number(b, side), number(b, k))));
    For v = begin_for(b, LOOP_REDUCTION, at[BEGIN], at[END], VALUES(sum));
    Value *term = multiply(b, extract(b, weights, SHAPE(at[ROW], v.i)),
                           extract(b, kernel, SHAPE(g.index.at[0], v.i)));
    sum = end_for(b, v, VALUES(add(b, v.carried.items[0], cast(b, term, F64)))).items[0];
  }
  return add(b, end_generate(b, g, cast(b, sum, F32)), rho);
}

/// [rows, classes, classes]: the share that i takes from j, given the first's share of each pair.
static Value *shares_by_class(Builder *b, Value *shares, int64_t classes) {
  if (b->ctx->failed) return b->ctx->poison;
  Ints pairs = {0};
  for (int64_t i = 0; i < classes; i++) {
    for (int64_t j = 0; j < classes; j++) {
      int64_t low = i < j ? i : j, high = i + j - low;
      PUSH(b->ctx->arena, pairs, i == j ? 0 : low * (2 * classes - low - 3) / 2 + high - 1);
    }
  }
  const Dim *size = number(b, classes);
  shares = take(b, shares, 1, reshape(b, list_of_ints(b, pairs), SHAPE(size, size)));
  Value *j = iota(b, size), *i = unsqueeze(b, j, 1);
  return where(b, less(b, i, j), shares,
               where(b, less(b, j, i), real_binary(b, OP_SUB, 1, shares), like(b, shares, 0)));
}

/// Σ q[row, i, j] p[row, j], or without `i`, the same summed over i with the weights p.
static Value *form_at(Builder *b, Value *q, Value *p, const Dim *row, const Dim *i) {
  For j = begin_for(b, LOOP_SERIAL, number(b, 0), size_of(p, 1), VALUES(scalar(b, F32, 0)));
  Value *factor = i ? extract(b, q, SHAPE(row, i, j.i)) : form_at(b, q, p, row, j.i);
  Value *term = multiply(b, factor, load(b, p, SHAPE(row, j.i)));
  return end_for(b, j, VALUES(add(b, j.carried.items[0], term))).items[0];
}

/// Whether some class is further from the optimum than the method tolerates.
static Value *is_unsettled(Builder *b, Value *q, Value *p, const Dim *row) {
  Value *whole = form_at(b, q, p, row, NULL);
  For i = begin_for(b, LOOP_SERIAL, number(b, 0), size_of(p, 1), VALUES(constant_bool(b, false)));
  Value *error = unary(b, OP_ABS, subtract(b, form_at(b, q, p, row, i.i), whole));
  Value *is_far = real_binary(b, OP_LE, 0.005 / (double)size_of(p, 1)->constant, error);
  return end_for(b, i, VALUES(either(b, i.carried.items[0], is_far))).items[0];
}

/// Moves each class to its optimum in turn, and keeps the sum at 1.
static void improve_classes(Builder *b, Value *q, Value *p, const Dim *row) {
  Value *start = form_at(b, q, p, row, NULL);
  For i = begin_for(b, LOOP_SERIAL, number(b, 0), size_of(p, 1), VALUES(start));
  Value *whole = i.carried.items[0], *own = form_at(b, q, p, row, i.i);
  Value *diagonal = extract(b, q, SHAPE(row, i.i, i.i));
  Value *step = divide(b, subtract(b, whole, own), diagonal),
        *sum = binary_real(b, OP_ADD, step, 1);
  store(b, add(b, load(b, p, SHAPE(row, i.i)), step), p, SHAPE(row, i.i));
  For j = begin_count(b, LOOP_SERIAL, size_of(p, 1));
  store(b, divide(b, load(b, p, SHAPE(row, j.i)), sum), p, SHAPE(row, j.i));
  end_for(b, j, NO_VALUES);
  Value *gain = multiply(b, step, add(b, multiply(b, step, diagonal), scaled(b, own, 2)));
  end_for(b, i, VALUES(divide(b, add(b, whole, gain), square(b, sum))));
}

/// The probabilities that fit the pairs' best: they minimise pᵀQp, by Wu, Lin and Weng's second
/// method. Its tolerance is loose, so it must stop just where libsvm does.
static Value *coupled_probabilities(Builder *b, Value *shares) {
  enum { MOST_ROUNDS = 100 };
  if (b->ctx->failed) return b->ctx->poison;
  const Dim *classes = size_of(shares, 1);
  Value *losses = transpose(b, shares, INTS(0, 2, 1)), *k = iota(b, classes);
  Value *q =
      where(b, equal(b, k, unsqueeze(b, k, 1)), reduce(b, OP_ADD, square(b, losses), INTS(2)),
            unary(b, OP_NEG, multiply(b, shares, losses)));
  Procedure procedure =
      begin_procedure(b, TYPES(tensor_type(b->ctx, F32, SHAPE(size_of(shares, 0), classes))));
  Value *p = procedure.buffers.items[0];
  For row = begin_count(b, LOOP_INDEPENDENT, size_of(p, 0));
  For i = begin_count(b, LOOP_SERIAL, classes);
  store(b, scalar(b, F32, 1 / (double)classes->constant), p, SHAPE(row.i, i.i));
  end_for(b, i, NO_VALUES);
  While round =
      begin_while(b, number(b, MOST_ROUNDS), is_unsettled(b, q, p, row.i), NO_VALUES, (Ints){0});
  improve_classes(b, q, p, row.i);
  end_while(b, &round, is_unsettled(b, q, p, row.i), NO_VALUES, NO_VALUES);
  end_for(b, row, NO_VALUES);
  return end_procedure(b, &procedure, NO_DIMS, NO_DIMS).items[0];
}

/// Platt's sigmoid gives each pair a probability.
static Value *class_probabilities(Node *node, Value *contests, int64_t classes) {
  Builder *b = node->b;
  int64_t pairs = size_of(contests, 1)->constant;
  Value *odds = add(b, multiply(b, contests, counted_reals(node, "prob_a", pairs)),
                    counted_reals(node, "prob_b", pairs));
  Value *shares = clamp(b, sigmoid(b, unary(b, OP_NEG, odds)), 1e-7, 1 - 1e-7);
  return coupled_probabilities(b, shares_by_class(b, shares, classes));
}

static Value *import_svm_classifier(Node *node) {
  Builder *b = node->b;
  Value *labels = class_labels(node, "classlabels_ints");
  Ints counts = ints_attribute(node, "vectors_per_class"), starts = {0};
  int64_t classes = size_of(labels, 0)->constant, vectors = 0;
  FOR_EACH (count, counts) {
    if (count < 0 || count > INT32_MAX)
      return reject(node, "attribute 'vectors_per_class' holds a count that is out of range");
    PUSH(b->ctx->arena, starts, vectors);
    vectors += count;
  }
  PUSH(b->ctx->arena, starts, vectors);
  Value *kernel = kernel_values(node, vectors);
  Transform transform = transform_attribute(node);
  bool has_odds = reals_attribute(node, "prob_a").count + reals_attribute(node, "prob_b").count;
  if (!vectors) {
    Value *scores = add(b, linear_scores(node, kernel, classes), counted_reals(node, "rho", 1));
    set_output(node, 1, transformed(b, scores, transform));
    return best_label(b, labels, scores);
  }
  if (counts.count != classes || classes < 2)
    return reject(node, "it has %lld labels, and vectors for %d classes", (long long)classes,
                  counts.count);
  Value *contests = contest_scores(node, kernel, starts);
  if (has_failed(node)) return contests;
  set_output(
      node, 1,
      has_odds ? transformed(b, class_probabilities(node, contests, classes), transform)
      : classes == 2
          ? both_scores(b, contests, transform != NO_TRANSFORM && transform != LOGISTIC, transform)
          : transformed(b, contests, transform));
  Value *wins = shares_by_class(b, cast(b, real_binary(b, OP_LT, 0, contests), F32), classes);
  Value *votes = reduce(b, OP_ADD, wins, INTS(2));
  return best_label(b, labels, reshape(b, votes, shape_slice(shape_of(votes), 0, 2)));
}

const Operator linear_operators[] = {
    OPERATOR("CDist", 2, 2, import_distances, .domain = MICROSOFT),
    OPERATOR("LinearClassifier", 1, 1, import_linear_classifier, .domain = ML),
    OPERATOR("LinearRegressor", 1, 1, import_linear_regressor, .domain = ML),
    OPERATOR("SVMClassifier", 1, 1, import_svm_classifier, .domain = ML),
    OPERATOR("SVMRegressor", 1, 1, import_svm_regressor, .domain = ML),
    {0},
};
