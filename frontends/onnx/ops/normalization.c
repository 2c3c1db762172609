// Norms. A variance is always taken around the mean, as E[x²] - E[x]² fails far from zero.
#include "frontends/onnx/ops/normalization.h"

#include <inttypes.h>

#include "frontends/onnx/ops/activation.h"

static double epsilon_attribute(Node *node) { return real_attribute(node, "epsilon", 1e-5F); }

static Value *inverse_deviation(Builder *b, Value *variance, double epsilon) {
  return reciprocal(b, unary(b, OP_SQRT, binary_real(b, OP_ADD, variance, epsilon)));
}

// --- Along the last axes

Normalized layer_norm(Builder *b, Value *x, int axis, bool centers, double epsilon, Value *scale,
                      Value *bias) {
  Ints axes = axes_between(b, axis, rank_of(x));
  Normalized n = {.mean = centers ? mean(b, x, axes) : NULL};
  if (centers) x = subtract(b, x, n.mean);
  n.inverse_deviation = inverse_deviation(b, mean(b, square(b, x), axes), epsilon);
  scale = broadcast_to(b, cast(b, scale, element_of(x)), shape_of(x));
  n.y = multiply(b, multiply(b, x, n.inverse_deviation), scale);
  if (bias) n.y = add(b, n.y, broadcast_to(b, cast(b, bias, element_of(x)), shape_of(x)));
  return n;
}

/// The type of the statistics. They are computed in f32 at least.
static Element stash_attribute(Node *node, const Value *x) {
  return element_attribute(node, "stash_type",
                           has_attribute(node, "stash_type") ? element_of(x) : F32);
}

static Normalized stashed_norm(Node *node, bool centers, Value *bias) {
  Builder *b = node->b;
  Value *x = widen(b, input(node, 0));
  Element stash = stash_attribute(node, x);
  Normalized n =
      layer_norm(b, stash == F64 ? cast(b, x, F64) : x, axis_attribute(node, -1, rank_of(x)),
                 centers, epsilon_attribute(node), input(node, 1), bias);
  return (Normalized){cast(b, n.y, element_of(x)), centers ? cast(b, n.mean, stash) : NULL,
                      cast(b, n.inverse_deviation, stash)};
}

static Value *import_layer_norm(Node *node) {
  Normalized n = stashed_norm(node, true, optional_input(node, 2));
  set_exact_output(node, 1, n.mean);
  set_exact_output(node, 2, n.inverse_deviation);
  return n.y;
}

/// The result has the type of the scale.
static Value *import_rms_norm(Node *node) {
  Normalized n = stashed_norm(node, false, NULL);
  set_output(node, 1, n.inverse_deviation);
  return cast(node->b, n.y, element_of(input(node, 1)));
}

// --- By channel

/// Input k, which has this shape, ready to broadcast from the channels of x on.
static Value *channel_parameter(Node *node, int k, const Value *x, Shape shape, const char *what) {
  Value *parameter = with_shape(node->b, input(node, k), shape, what);
  return align_at(node->b, cast(node->b, parameter, element_of(x)), 1, rank_of(x));
}

static Value *running_average(Node *node, int k, Value *current) {
  Builder *b = node->b;
  Value *old = widen(b, input(node, k));
  double momentum = real_attribute(node, "momentum", 0.9F);
  current = cast(b, reshape(b, current, shape_of(old)), element_of(old));
  Value *next = add(b, scaled(b, old, momentum), scaled(b, current, 1 - momentum));
  return cast(b, next, element_of(input(node, k)));
}

/// Its inputs may have three different types.
static Value *import_batch_norm(Node *node) {
  Builder *b = node->b;
  Value *x = widen(b, input_of_rank_at_least(node, 0, 1));
  if (rank_of(x) == 1) x = unsqueeze(b, x, 1);
  int end = int_attribute(node, "spatial", 1) ? 2 : rank_of(x);
  Shape shape = shape_slice(shape_of(x), 1, end);
  Value *scale = channel_parameter(node, 1, x, shape, "the scale");
  Value *bias = channel_parameter(node, 2, x, shape, "the bias");
  Value *center = channel_parameter(node, 3, x, shape, "the mean");
  Value *variance = channel_parameter(node, 4, x, shape, "the variance");

  if (node->opset >= 14 ? int_attribute(node, "training_mode", 0) : wants_output(node, 1)) {
    Ints axes = axes_between(b, end, rank_of(x));
    PUSH(b->ctx->arena, axes, 0);
    center = mean(b, x, axes);
    variance = mean(b, square(b, subtract(b, x, center)), axes);
    set_output(node, 1, running_average(node, 3, center));
    set_output(node, 2, running_average(node, 4, variance));
    set_output(node, 3, cast(b, reshape(b, center, shape), element_of(input(node, 3))));
    set_output(node, 4, cast(b, reshape(b, variance, shape), element_of(input(node, 4))));
  }
  scale = multiply(b, scale, inverse_deviation(b, variance, epsilon_attribute(node)));
  Value *y = add(b, multiply(b, x, scale), subtract(b, bias, multiply(b, center, scale)));
  return cast(b, reshape(b, y, shape_of(input(node, 0))), element_of(input(node, 0)));
}

/// Gives each of `channels` its group's entry in [n, groups, 1...].
static Value *spread_groups(Builder *b, Value *x, const Dim *channels) {
  Shape shape = shape_of(x);
  x = unsqueeze(b, x, 2);
  x = broadcast_to(b, x, with_size(shape_of(x), 2, dim_floordiv(channels, shape.at[1])));
  return reshape(b, x, with_size(shape, 1, channels));
}

/// The mean of each channel's group. Space is summed first, so x is read in its own layout.
static Value *group_mean(Builder *b, Value *x, const Dim *groups) {
  Value *means = mean(b, x, axes_between(b, 2, rank_of(x)));
  const Dim *channels = size_of(x, 1);
  if (groups == channels) return means;
  Shape shape = with_size(shape_of(means), 1, groups);
  means = reshape(b, means, with_new_axis(shape, 2, dim_floordiv(channels, groups)));
  return spread_groups(b, reshape(b, mean(b, means, INTS(2)), shape), channels);
}

Value *group_norm(Node *node, Value *x, const Dim *groups, Value *scale, Value *bias) {
  Builder *b = node->b;
  if (size_of(scale, 1) == groups && groups != size_of(x, 1)) {
    scale = spread_groups(b, scale, size_of(x, 1));
    bias = spread_groups(b, bias, size_of(x, 1));
  }
  Value *center = group_mean(b, x, groups);
  Value *variance = group_mean(b, square(b, subtract(b, x, center)), groups);
  scale = multiply(b, inverse_deviation(b, variance, epsilon_attribute(node)), scale);
  return add(b, multiply(b, x, scale), subtract(b, bias, multiply(b, center, scale)));
}

/// The node's scale and bias have this many entries.
static Value *group_norm_of_inputs(Node *node, Value *x, const Dim *groups, const Dim *entries) {
  Value *scale = channel_parameter(node, 1, x, SHAPE(entries), "the scale");
  Value *bias = channel_parameter(node, 2, x, SHAPE(entries), "the bias");
  return has_failed(node) ? x : group_norm(node, x, groups, scale, bias);
}

/// The image that x is a reshape of, if each of x's channels is a group of the image's. Exporters
/// spell GroupNorm so, and the image can then keep its layout.
static Value *ungrouped(Value *x) {
  Value *image = defined_by(x, OP_RESHAPE) ? operand(x->op, 0) : x;
  bool is_grouped = rank_of(image) > 2 && size_of(image, 0) == size_of(x, 0) &&
                    size_of(image, 1)->range.low > 0 && size_of(x, 1)->range.low > 0 &&
                    dim_exact_div(size_of(image, 1), size_of(x, 1));
  return is_grouped ? image : x;
}

static Value *import_instance_norm(Node *node) {
  Value *x = input_of_rank_at_least(node, 0, 2);
  const Dim *groups = size_of(x, 1);
  return reshape(node->b, group_norm_of_inputs(node, ungrouped(x), groups, groups), shape_of(x));
}

/// Before opset 21, the scale and the bias have an entry for each group.
static Value *import_group_norm(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  int64_t count = required_int_attribute(node, "num_groups");
  if (count < 1) return reject(node, "attribute 'num_groups' must be positive");
  const Dim *groups = number(b, count), *channels = size_of(x, 1);
  require(b, holds_equal(b, dim_mod(channels, groups), number(b, 0)),
          "{} channels cannot be divided into {} groups", DIMS(channels, groups));
  return group_norm_of_inputs(node, x, groups, node->opset < 21 ? groups : channels);
}

/// x / (bias + alpha * the mean of x² over neighbouring channels) ^ beta
static Value *import_lrn(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  int rank = rank_of(x);
  int64_t size = required_int_attribute(node, "size");
  if (size < 1 || size > INT32_MAX) return reject(node, "its size cannot be %" PRId64, size);
  Index source = identity_index(b->ctx, rank);
  source.at[1] = dim_add_int(dim_add(source.at[1], dim_axis(b->ctx, rank)), -((size - 1) / 2));
  Shape shape = with_new_axis(shape_of(x), rank, number(b, size));
  Value *neighbours = view_filled(b, x, shape, source, (Scalar){0});
  Value *energy = pick(b, reduce(b, OP_ADD, square(b, neighbours), INTS(rank)), rank, number(b, 0));
  energy = scaled(b, energy, real_attribute(node, "alpha", 1e-4F) / (double)size);
  energy = binary_real(b, OP_ADD, energy, real_attribute(node, "bias", 1));
  return multiply(b, x, binary_real(b, OP_POW, energy, -real_attribute(node, "beta", 0.75)));
}

// --- Along any axes

/// A row of zeros stays as it is.
static Value *import_lp_norm(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  int axis = axis_attribute(node, -1, rank_of(x));
  int64_t p = int_attribute(node, "p", 2);
  if (p != 1 && p != 2) return reject(node, "attribute 'p' must be 1 or 2, not %" PRId64, p);
  Value *norm = reduce(b, OP_ADD, p == 1 ? unary(b, OP_ABS, x) : square(b, x), INTS(axis));
  if (p == 2) norm = unary(b, OP_SQRT, norm);
  return divide(b, x, where(b, binary_real(b, OP_EQ, norm, 0), like(b, norm, 1), norm));
}

/// Before opset 9, a flag chose between two sets of axes. An empty list stands for all.
static Ints mean_variance_axes(Node *node, int rank) {
  if (node->opset < 9 && int_attribute(node, "across_channels", 0))
    return axes_between(node->b, 0, rank);
  if (has_attribute(node, "axes")) {
    Ints listed = ints_attribute(node, "axes");
    return listed.count ? listed : axes_between(node->b, 0, rank);
  }
  Ints axes = axes_between(node->b, 2, 4);
  PUSH(node->b->ctx->arena, axes, 0);
  return axes;
}

static Value *import_mean_variance_norm(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Ints listed = mean_variance_axes(node, rank_of(x));
  Ints axes = {0};
  bool seen[MAX_RANK] = {0};
  FOR_EACH (entry, listed) {
    int axis = checked_axis(node, entry, rank_of(x));
    if (!seen[axis]) PUSH(b->ctx->arena, axes, axis);
    seen[axis] = true;
  }
  x = subtract(b, x, mean(b, x, axes));
  if (node->opset < 9 && !int_attribute(node, "normalize_variance", 1)) return x;
  Value *deviation = unary(b, OP_SQRT, mean(b, square(b, x), axes));
  return divide(b, x, binary_real(b, OP_ADD, deviation, real_attribute(node, "epsilon", 1e-9)));
}

// --- Softmax and its relatives

/// The greatest element adds 1 to the sum of exponentials, which would swamp terms that are tiny.
/// So the 1 is kept apart, and a result near 0 keeps its digits.
Value *log_softmax(Builder *b, Value *x, int axis) {
  x = subtract(b, x, reduce(b, OP_MAX, x, INTS(axis)));
  Value *is_greatest = binary_real(b, OP_EQ, x, 0);
  Value *ties = reduce(b, OP_ADD, cast(b, is_greatest, element_of(x)), INTS(axis));
  Value *rest = choose(b, is_greatest, like(b, x, 0), unary(b, OP_EXP, x));
  rest = add(b, reduce(b, OP_ADD, rest, INTS(axis)), binary_real(b, OP_SUB, ties, 1));
  return subtract(b, x, log_one_plus(b, rest));
}

/// 1 at the first maximum, and 0 elsewhere.
static Value *hardmax(Builder *b, Value *x, int axis) {
  Value *positions = align_at(b, iota(b, size_of(x, axis)), axis, rank_of(x));
  Value *is_maximum = either(b, equal(b, x, reduce(b, OP_MAX, x, INTS(axis))), is_nan(b, x));
  Value *candidates = where(b, is_maximum, positions, scalar_of_dim(b, size_of(x, axis), I64));
  return cast(b, equal(b, positions, reduce(b, OP_MIN, candidates, INTS(axis))), element_of(x));
}

Value *along_axis(Node *node, Value *x, int64_t opset,
                  Value *(*function)(Builder *, Value *, int)) {
  Builder *b = node->b;
  int axis = axis_attribute(node, opset < 13 && rank_of(x) > 1 ? 1 : -1, rank_of(x));
  if (has_failed(node)) return x;
  Shape rows = shape_of(x);
  if (opset < 13)
    rows = with_size(shape_slice(rows, 0, axis + 1), axis, size_between(x, axis, rank_of(x)));
  return reshape(b, function(b, reshape(b, x, rows), axis), shape_of(x));
}

static Value *import_softmax(Node *node) {
  return along_axis(node, input(node, 0), node->opset, softmax);
}
static Value *import_log_softmax(Node *node) {
  return along_axis(node, input(node, 0), node->opset, log_softmax);
}
static Value *import_hardmax(Node *node) {
  return along_axis(node, input(node, 0), node->opset, hardmax);
}

const Operator normalization_operators[] = {
    OPERATOR("BatchNormalization", 5, 5, import_batch_norm),
    OPERATOR("GroupNormalization", 3, 3, import_group_norm, .widens = true),
    OPERATOR("Hardmax", 1, 1, import_hardmax, .widens = true),
    OPERATOR("InstanceNormalization", 3, 3, import_instance_norm, .widens = true),
    OPERATOR("LRN", 1, 1, import_lrn, .widens = true),
    OPERATOR("LayerNormalization", 2, 3, import_layer_norm, .widens = true),
    OPERATOR("LogSoftmax", 1, 1, import_log_softmax, .widens = true),
    OPERATOR("LpNormalization", 1, 1, import_lp_norm, .widens = true),
    OPERATOR("MeanVarianceNormalization", 1, 1, import_mean_variance_norm, .widens = true),
    OPERATOR("RMSNormalization", 2, 2, import_rms_norm),
    // ONNX Runtime's optimiser writes this name into ONNX's own domain.
    OPERATOR("SimplifiedLayerNormalization", 2, 2, import_rms_norm),
    OPERATOR("Softmax", 1, 1, import_softmax, .widens = true),
    {0},
};
