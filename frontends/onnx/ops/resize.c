// Resize and Upsample, one axis at a time. A step reads small tables, which say for each position
// of its result where in the input to look and with what weights, so it works in any layout.
#include "frontends/onnx/ops/resize.h"

#include <math.h>
#include <string.h>

#include "dialect/target.h"

typedef enum Mode { NEAREST, LINEAR, CUBIC } Mode;
typedef enum Rounding { HALF_DOWN, HALF_UP, DOWN, UP, TOWARDS_MORE } Rounding;
typedef enum Transform {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  ALIGN_CORNERS,
  ASYMMETRIC,
  HALF_PIXEL_FOR_NEAREST,
  CROP,
} Transform;

typedef struct Axis {
  int axis;
  const Dim *from, *to;
  bool is_rounded;       // whether `to` follows from the scale, and not the scale from `to`
  Value *scale, *length; // the length is `to` before it was rounded
  Value *start, *end;    // of the crop
} Axis;
typedef VEC(Axis) Axes;

typedef struct Resize {
  Node *node;
  Builder *b;
  Element real; // the type of coordinates
  Mode mode;
  Transform transform;
  Rounding rounding;
} Resize;

static Value *real_of(const Resize *r, const Dim *size) {
  return scalar_of_dim(r->b, size, r->real);
}
static Value *plus(Builder *b, Value *x, double y) { return binary_real(b, OP_ADD, x, y); }

// --- Sizes

static const Dim *size_of_real(Builder *b, Value *length) {
  return checked_size(b, bind(b, cast(b, length, I64)));
}

static void scale_axis(const Resize *r, Axis *a, Value *scale) {
  enum { DENOMINATOR = 1024 };
  Builder *b = r->b;
  require(b, real_binary(b, OP_LT, 0, scale), "the scale for axis {} must be positive",
          DIMS(number(b, a->axis)));
  a->is_rounded = true;
  a->scale = cast(b, scale, r->real);
  a->length = multiply(b, real_of(r, a->from), a->scale);
  // A simple fraction keeps the size an expression in the input's.
  Scalar known;
  double numerator = known_uniform(a->scale, &known) ? known.real * DENOMINATOR : NAN;
  if (numerator == floor(numerator) && numerator > 0 && numerator <= INT32_MAX)
    a->to = dim_floordiv_int(dim_mul_int(a->from, (int64_t)numerator), DENOMINATOR);
  else
    a->to = size_of_real(b, a->length);
}

/// Entry k of a list of `count` numbers.
static Value *list_entry(Builder *b, Value *list, int count, int k, const char *what) {
  return extract(b, with_shape(b, list, SHAPE(number(b, count)), what), SHAPE(number(b, k)));
}

static void keep_aspect_ratio(const Resize *r, Axes axes) {
  int policy = choice_attribute(r->node, "keep_aspect_ratio_policy",
                                CHOICES("stretch", "not_larger", "not_smaller"));
  if (!policy || !axes.count) return;
  Value *scale = axes.items[0].scale;
  FOR_EACH (a, axes) scale = binary(r->b, policy == 1 ? OP_MIN : OP_MAX, scale, a.scale);
  for (Axis *a = axes.items; a < axes.items + axes.count; a++) {
    a->is_rounded = true;
    a->scale = scale;
    a->length = multiply(r->b, real_of(r, a->from), scale);
    a->to = size_of_real(r->b, plus(r->b, a->length, 0.5));
  }
}

static void size_axes(const Resize *r, Axes axes, Dims sizes) {
  if (sizes.count != axes.count)
    reject(r->node, "it has %d sizes for %d axes", sizes.count, axes.count);
  for (int k = 0; k < axes.count && !has_failed(r->node); k++) {
    Axis *a = &axes.items[k];
    a->to = checked_size(r->b, sizes.items[k]);
    a->length = real_of(r, a->to);
    a->scale =
        a->to == a->from ? scalar(r->b, r->real, 1) : divide(r->b, a->length, real_of(r, a->from));
  }
  if (!has_failed(r->node)) keep_aspect_ratio(r, axes);
}

// --- Coordinates

/// `chosen` if the result has more than one position.
static Value *unless_single(const Resize *r, const Axis *a, Value *chosen, Value *other) {
  return where(r->b, holds_le(r->b, number(r->b, 2), a->to), chosen, other);
}

/// A scale that follows from the sizes is a rounded quotient, and would turn ties the wrong way.
static Value *unscaled(const Resize *r, const Axis *a, Value *at) {
  if (a->is_rounded) return divide(r->b, at, a->scale);
  return divide(r->b, multiply(r->b, at, real_of(r, a->from)), a->length);
}

/// Where in the input each position of the result lies.
static Value *coordinates(const Resize *r, const Axis *a) {
  Builder *b = r->b;
  Value *at = cast(b, iota(b, a->to), r->real), *zero = scalar(b, r->real, 0);
  Value *last = real_of(r, dim_add_int(a->from, -1)), *steps = real_of(r, dim_add_int(a->to, -1));
  Value *center = unscaled(r, a, plus(b, at, 0.5));
  switch (r->transform) {
  case HALF_PIXEL: return plus(b, center, -0.5);
  case HALF_PIXEL_SYMMETRIC: {
    Value *lost = real_binary(b, OP_SUB, 1, divide(b, real_of(r, a->to), a->length));
    return plus(b, add(b, multiply(b, scaled(b, real_of(r, a->from), 0.5), lost), center), -0.5);
  }
  case PYTORCH_HALF_PIXEL: return unless_single(r, a, plus(b, center, -0.5), zero);
  case ALIGN_CORNERS: return unless_single(r, a, divide(b, multiply(b, at, last), steps), zero);
  case ASYMMETRIC: return unscaled(r, a, at);
  case HALF_PIXEL_FOR_NEAREST: return center;
  case CROP: break;
  }
  Value *extent = subtract(b, a->end, a->start);
  Value *inside = divide(b, multiply(b, multiply(b, at, extent), last), steps);
  inside = unless_single(r, a, inside, scaled(b, multiply(b, extent, last), 0.5));
  return add(b, multiply(b, a->start, last), inside);
}

/// Whole numbers, as positions inside the input.
static Value *clamped_positions(Builder *b, const Axis *a, Value *whole) {
  Value *positions = binary_int(b, OP_MAX, cast(b, whole, I64), 0);
  return minimum(b, positions, scalar_of_dim(b, dim_add_int(a->from, -1), I64));
}

static Value *is_outside(const Resize *r, const Axis *a, Value *at) {
  Builder *b = r->b;
  return either(b, binary_real(b, OP_LT, at, 0), less(b, real_of(r, dim_add_int(a->from, -1)), at));
}

// --- Nearest

/// The factor, if the step only repeats each element that often; else 0.
static int64_t repetitions(const Resize *r, const Axis *a) {
  const Dim *ratio = dim_is(a->from, 0) ? NULL : dim_exact_div(a->to, a->from);
  if (!ratio || !dim_is_constant(ratio) || r->mode != NEAREST) return 0;
  int64_t factor = ratio->constant;
  if (a->is_rounded && !is_uniformly(a->scale, (double)factor)) return 0;
  bool rounds_down = r->rounding == DOWN || r->rounding == TOWARDS_MORE;
  if (r->transform == ASYMMETRIC)
    return rounds_down || (r->rounding == HALF_DOWN && factor == 2) ? factor : 0;
  if (r->transform == HALF_PIXEL_FOR_NEAREST) return rounds_down ? factor : 0;
  return r->transform <= PYTORCH_HALF_PIXEL && r->rounding <= HALF_UP ? factor : 0;
}

static Value *round_coordinates(const Resize *r, const Axis *a, Value *at) {
  Builder *b = r->b;
  switch (r->rounding) {
  case HALF_DOWN: return unary(b, OP_CEIL, plus(b, at, -0.5));
  case HALF_UP: return unary(b, OP_FLOOR, plus(b, at, 0.5));
  case DOWN: return unary(b, OP_FLOOR, at);
  case UP: return unary(b, OP_CEIL, at);
  case TOWARDS_MORE: break;
  }
  return where(b, binary_real(b, OP_LT, a->scale, 1), unary(b, OP_CEIL, at),
               unary(b, OP_FLOOR, at));
}

// --- Linear and cubic

Value *cubic_weight(Builder *b, Value *distance, double a) {
  Value *d = binary_real(b, OP_MIN, unary(b, OP_ABS, distance), 2);
  Value *near = plus(b, multiply(b, plus(b, scaled(b, d, a + 2), -(a + 3)), square(b, d)), 1);
  Value *far = scaled(b, multiply(b, plus(b, d, -1), square(b, plus(b, d, -2))), a);
  return choose(b, binary_real(b, OP_LE, d, 1), near, far);
}

static Value *linear_weight(Builder *b, Value *distance) {
  return binary_real(b, OP_MAX, real_binary(b, OP_SUB, 1, unary(b, OP_ABS, distance)), 0);
}

/// Both are [taps, size of the result].
typedef struct Filter {
  Value *positions, *weights;
} Filter;

static Filter filter_at(const Resize *r, const Axis *a, Value *at) {
  Builder *b = r->b;
  bool antialias = int_attribute(r->node, "antialias", 0);
  bool excludes = int_attribute(r->node, "exclude_outside", 0);
  // To shrink without aliasing, the kernel is stretched over as many more samples.
  Value *density = scalar(b, r->real, 1);
  if (antialias)
    density =
        choose(b, holds_equal(b, a->to, number(b, 0)), density, minimum(b, a->scale, density));
  Value *reach = unary(b, OP_CEIL, real_binary(b, OP_DIV, r->mode == CUBIC ? 2 : 1, density));
  const Dim *radius = dim_max_int(size_of_real(b, reach), 1);
  Value *taps =
      progression(b, I64, dim_sub(number(b, 1), radius), number(b, 1), dim_mul_int(radius, 2));
  Value *whole = add(b, unary(b, OP_FLOOR, at), unsqueeze(b, cast(b, taps, r->real), 1));
  Value *distance = multiply(b, subtract(b, whole, at), density);
  Value *weights = r->mode == LINEAR
                       ? linear_weight(b, distance)
                       : cubic_weight(b, distance, real_attribute(r->node, "cubic_coeff_a", -0.75));
  if (excludes) weights = where(b, is_outside(r, a, whole), like(b, weights, 0), weights);
  if (excludes || antialias) weights = divide(b, weights, reduce(b, OP_ADD, weights, INTS(0)));
  return (Filter){clamped_positions(b, a, whole), weights};
}

static Value *weighted_tap(Builder *b, Value *x, int axis, Filter f, Index index, const Dim *tap) {
  Index entry = SHAPE(tap, index.at[axis]);
  index.at[axis] = bind(b, extract(b, f.positions, entry));
  return multiply(b, extract(b, x, index), extract(b, f.weights, entry));
}

static Value *apply_filter(Builder *b, Value *x, int axis, Filter f) {
  enum { MOST_UNROLLED = 4 };
  const Dim *taps = size_of(f.weights, 0);
  Generate g =
      begin_generate(b, element_of(x), with_size(shape_of(x), axis, size_of(f.weights, 1)));
  Value *sum = weighted_tap(b, x, axis, f, g.index, number(b, 0));
  if (dim_is_constant(taps) && taps->constant <= MOST_UNROLLED) {
    for (int64_t tap = 1; tap < taps->constant; tap++)
      sum = add(b, sum, weighted_tap(b, x, axis, f, g.index, number(b, tap)));
    return end_generate(b, g, sum);
  }
  For loop = begin_for(b, LOOP_REDUCTION, number(b, 1), taps, VALUES(sum));
  sum = add(b, loop.carried.items[0], weighted_tap(b, x, axis, f, g.index, loop.i));
  return end_generate(b, g, end_for(b, loop, VALUES(sum)).items[0]);
}

// --- The operators

static Value *resize_axis(const Resize *r, Value *x, const Axis *a) {
  Builder *b = r->b;
  bool is_cropped = r->transform == CROP && !(is_uniformly(a->start, 0) && is_uniformly(a->end, 1));
  if (has_failed(r->node) || (is_uniformly(a->scale, 1) && !is_cropped)) return x;
  require(b, holds_le(b, dim_min_int(a->to, 1), a->from), "an empty axis cannot be resized to {}",
          DIMS(a->to));
  int64_t factor = repetitions(r, a);
  if (factor) {
    Index source = identity_index(b->ctx, rank_of(x));
    source.at[a->axis] = dim_floordiv_int(source.at[a->axis], factor);
    return view(b, x, with_size(shape_of(x), a->axis, a->to), source);
  }
  Value *at = coordinates(r, a);
  x = r->mode == NEAREST ? take(b, x, a->axis, clamped_positions(b, a, round_coordinates(r, a, at)))
                         : apply_filter(b, x, a->axis, filter_at(r, a, at));
  if (!is_cropped) return x;
  return where(b, align_at(b, is_outside(r, a, at), a->axis, rank_of(x)),
               like(b, x, real_attribute(r->node, "extrapolation_value", 0)), x);
}

typedef enum Turn { SHRINKING, UNCHANGED, GROWING } Turn;

/// A batch or channels that are given a size most likely have it already.
static Turn turn_of(const Resize *r, const Value *x, const Axis *a) {
  if (rank_of(x) > 2 && a->axis < 2 && !dim_is_constant(a->from) && !a->is_rounded)
    return UNCHANGED;
  const Op *module = enclosing(r->b->region->owner, OP_MODULE);
  return module && typical_size(module, a->to) < typical_size(module, a->from) ? SHRINKING
                                                                               : GROWING;
}

/// Each step runs where the tensor is smallest, and the last axis, which has no whole rows to work
/// on, most of all: so it shrinks last and grows first.
static Value *resize_axes(const Resize *r, Value *x, Axes axes) {
  Element element = element_of(x);
  bool rounds = r->mode != NEAREST && !is_float(element);
  if (rounds) x = cast(r->b, x, r->real);
  for (Turn turn = SHRINKING; turn <= GROWING; turn++)
    for (int k = 0; k < axes.count; k++) {
      const Axis *a = &axes.items[turn == GROWING ? axes.count - 1 - k : k];
      if (turn_of(r, x, a) == turn) x = resize_axis(r, x, a);
    }
  return rounds ? cast(r->b, unary(r->b, OP_ROUND, x), element) : x;
}

static Resize open_resize(Node *node, Transform transform, Rounding rounding) {
  Resize r = {node,   node->b,   element_of(input(node, 0)) == F64 ? F64 : F32,
              LINEAR, transform, rounding};
  if (strcmp(text_attribute(node, "mode", ""), "bilinear") != 0) // the name in opset 1
    r.mode = choice_attribute(node, "mode", CHOICES("nearest", "linear", "cubic"));
  return r;
}

static Axes listed_axes(Node *node, const Value *x) {
  Ints listed = ints_attribute(node, "axes");
  axis_flags(node, list_argument(node, INT32_MAX, "axes"), rank_of(x));
  if (!listed.count) listed = axes_between(node->b, 0, rank_of(x));
  Axes axes = {0};
  FOR_EACH (entry, listed) {
    int axis = checked_axis(node, entry, rank_of(x));
    PUSH(node->b->ctx->arena, axes, (Axis){.axis = axis, .from = size_of(x, axis)});
  }
  return axes;
}

static void scale_axes(const Resize *r, Axes axes, Value *scales) {
  for (int k = 0; k < axes.count; k++)
    scale_axis(r, &axes.items[k], list_entry(r->b, scales, axes.count, k, "the list of scales"));
}

/// Also Resize in opset 10. The scales were attributes before opset 9.
static Value *import_upsample(Node *node) {
  Resize r = open_resize(node, ASYMMETRIC, TOWARDS_MORE);
  Value *x = input(node, 0);
  Axes axes = listed_axes(node, x);
  if (node->opset >= 9) {
    scale_axes(&r, axes, input(node, 1));
    return resize_axes(&r, x, axes);
  }
  double planar[] = {1, 1, real_attribute(node, "height_scale", 1),
                     real_attribute(node, "width_scale", 1)};
  Reals scales = node->opset < 7 ? (Reals){planar, 4, 0} : reals_attribute(node, "scales");
  if (scales.count != axes.count)
    return reject(node, "it has %d scales for %d axes", scales.count, axes.count);
  FOR_EACH (scale, scales) scale_axis(&r, &axes.items[scale_at], scalar(r.b, F32, scale));
  return resize_axes(&r, x, axes);
}

/// Opset 11 has an empty tensor where later ones leave an input out.
static bool has_entries(Node *node, int k) {
  return has_input(node, k) && shape_static_count(shape_of(input(node, k))) != 0;
}

static Value *import_resize(Node *node) {
  if (node->opset < 11) return import_upsample(node);
  Builder *b = node->b;
  Transform transform = choice_attribute(
      node, "coordinate_transformation_mode",
      CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
              "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"));
  Rounding rounding = choice_attribute(
      node, "nearest_mode", CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
  Resize r = open_resize(node, transform, rounding);
  Value *x = input(node, 0);
  Axes axes = listed_axes(node, x);
  if (has_entries(node, 3))
    size_axes(&r, axes, list_argument(node, 3, "sizes"));
  else if (has_entries(node, 2))
    scale_axes(&r, axes, input(node, 2));
  else
    reject(node, "it needs either scales or sizes");
  for (int k = 0; k < axes.count && transform == CROP; k++) {
    Value *roi = cast(b, input(node, 1), r.real);
    axes.items[k].start = list_entry(b, roi, 2 * axes.count, k, "the region");
    axes.items[k].end = list_entry(b, roi, 2 * axes.count, axes.count + k, "the region");
  }
  return has_failed(node) ? x : resize_axes(&r, x, axes);
}

const Operator resize_operators[] = {
    OPERATOR("Resize", 1, 4, import_resize, .widens = true),
    OPERATOR("Upsample", 1, 2, import_upsample, .widens = true),
    {0},
};
