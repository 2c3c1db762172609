// Operators that cut a part out of a tensor, or add a border to it.
#include "frontends/onnx/node.h"

/// No axis is this long, and a sum of a few such numbers does not overflow.
#define FAR ((int64_t)1 << 56)

/// The axes that the k-th argument lists, or else the first `count`.
static Dims listed_axes(Node *node, int k, int count) {
  Dims axes = list_argument_up_to(node, k, "axes", count);
  if (!has_argument(node, k, "axes"))
    for (int axis = 0; axis < count; axis++) PUSH(node->b->ctx->arena, axes, number(node->b, axis));
  axis_flags(node, axes, rank_of(input(node, 0)));
  return axes;
}

/// Brings a number from the model within reach of arithmetic.
static const Dim *tamed(const Dim *d) {
  return dim_is_constant(d) || is_from_data(d) ? dim_max_int(dim_min_int(d, FAR), -FAR) : d;
}

/// An expression that depends on data gets a symbol, so that those built on it stay short.
static const Dim *shortened(Builder *b, const Dim *d) {
  if (dim_as_symbol(d) || !is_from_data(d)) return d;
  return name_dim(b, NULL, d, NULL, NULL);
}

// --- Slice

/// One of `values` for each axis.
static Shape per_axis(Node *node, Dims axes, Dims values, Shape fallbacks) {
  FOR_EACH (value, values) values.items[value_at] = tamed(value);
  Shape spread = spread_over_axes(node, axes, values, fallbacks);
  for (int k = 0; k < spread.rank; k++) spread.at[k] = shortened(node->b, spread.at[k]);
  return spread;
}

/// Where a walk starts or ends. A negative position counts from the end of the axis. Either limit
/// may be NULL where passing it leaves the walk empty anyway, which keeps the expression plain.
static const Dim *place(Builder *b, const Dim *position, const Dim *size, const Dim *low,
                        const Dim *high) {
  if (dim_is(position, FAR)) return high ? high : size;
  if (dim_is(position, -FAR)) return low ? low : number(b, -1);
  const Dim *from_start = high ? dim_min(position, high) : position;
  const Dim *from_end = low ? dim_max(dim_add(position, size), low) : dim_add(position, size);
  return shortened(b, dim_select(dim_step(position), from_start, from_end));
}

static Value *import_slice(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  int rank = rank_of(x);
  const Dim *zero = number(b, 0), *one = number(b, 1);
  if (!has_argument(node, 1, "starts") || !has_argument(node, 2, "ends"))
    return reject(node, "it needs both starts and ends");
  Dims firsts = list_argument(node, 1, "starts");
  Dims lasts = list_argument_up_to(node, 2, "ends", firsts.count);
  Dims axes = listed_axes(node, 3, firsts.count);
  Shape starts = per_axis(node, axes, firsts, repeated(zero, rank));
  Shape ends = per_axis(node, axes, lasts, repeated(number(b, FAR), rank));
  Shape steps = repeated(one, rank), shape = shape_of(x);
  if (has_input(node, 4))
    steps = per_axis(node, axes, list_argument_up_to(node, 4, "steps", axes.count), steps);

  Index source = identity_index(b->ctx, rank);
  for (int k = 0; k < rank; k++) {
    const Dim *size = size_of(x, k), *step = steps.at[k], *forwards = dim_step(step);
    require(b, unary(b, OP_NOT, holds_equal(b, step, zero)), "a step is 0", NO_DIMS);
    const Dim *up_from = place(b, starts.at[k], size, zero, NULL);
    const Dim *up_to = place(b, ends.at[k], size, NULL, size);
    const Dim *down_from = dim_min(place(b, starts.at[k], size, zero, size), dim_sub(size, one));
    const Dim *down_to = place(b, ends.at[k], size, number(b, -1), NULL);
    const Dim *span = dim_select(forwards, dim_sub(up_to, up_from), dim_sub(down_from, down_to));
    const Dim *stride = dim_max(dim_max(step, dim_mul_int(step, -1)), one);
    shape.at[k] = as_size(b, dim_ceildiv(as_size(b, dim_max(span, zero)), stride));
    const Dim *first = shortened(b, dim_select(forwards, up_from, down_from));
    source.at[k] = dim_add(first, dim_mul(source.at[k], step));
  }
  return view(b, x, shape, source);
}

// --- Pad

typedef enum Border { CONSTANT, REFLECT, EDGE, WRAP } Border;

/// The position inside an axis that stands for any position.
static const Dim *border_position(Border border, const Dim *position, const Dim *size,
                                  const Dim *widest) {
  const Dim *last = dim_add_int(size, -1);
  if (border == EDGE) return dim_max_int(dim_min(position, last), 0);
  if (border == WRAP) return dim_mod(position, size);
  const Dim *period = dim_mul_int(last, 2);
  const Dim *unfolded = dim_proves_le(widest, last) ? dim_max(position, dim_mul_int(position, -1))
                                                    : dim_mod(position, dim_max_int(period, 1));
  return dim_min(unfolded, dim_sub(period, unfolded));
}

/// The fill may be known only at run time.
static Value *view_padded(Builder *b, Value *x, Shape shape, Index source, Value *fill) {
  Scalar known;
  if (known_uniform(fill, &known) && element_of(fill) == element_of(x))
    return view_filled(b, x, shape, source, known);
  Value *inside = view_filled(b, filled(b, BOOL, shape_of(x), 1), shape, source, (Scalar){0});
  return where(b, inside, view_filled(b, x, shape, source, (Scalar){0}), fill);
}

static Value *import_pad(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Border border = choice_attribute(node, "mode", CHOICES("constant", "reflect", "edge", "wrap"));
  Dims pads = list_argument_up_to(node, 1, node->opset < 2 ? "paddings" : "pads", 2 * rank_of(x));
  Dims axes = listed_axes(node, 3, rank_of(x));
  if (pads.count != 2 * axes.count)
    return reject(node, "it has %d pads for %d axes, which need two each", pads.count, axes.count);
  if (!axes.count) return x;
  Shape zeros = repeated(number(b, 0), rank_of(x)), shape = shape_of(x);
  Shape before = per_axis(node, axes, (Dims){pads.items, axes.count, 0}, zeros);
  Shape after = per_axis(node, axes, (Dims){pads.items + axes.count, axes.count, 0}, zeros);

  Index source = identity_index(b->ctx, shape.rank);
  for (int k = 0; k < shape.rank; k++) {
    const Dim *size = size_of(x, k), *widest = dim_max(before.at[k], after.at[k]);
    shape.at[k] = checked_size(b, dim_add(size, dim_add(before.at[k], after.at[k])));
    source.at[k] = dim_sub(source.at[k], before.at[k]);
    if (border == CONSTANT || dim_proves_le(widest, number(b, 0))) continue;
    // Negative pads cut first, and the border is made of what they leave.
    const Dim *cut = dim_max_int(dim_mul_int(before.at[k], -1), 0);
    const Dim *kept = shortened(b, dim_add(dim_sub(size, cut), dim_min_int(after.at[k], 0)));
    require(b, holds_le(b, dim_min_int(shape.at[k], 1), kept),
            "axis {} has no elements to make a border from", DIMS(number(b, k)));
    source.at[k] = dim_add(cut, border_position(border, dim_sub(source.at[k], cut), kept, widest));
  }
  if (border != CONSTANT) return view(b, x, shape, source);
  Value *fill = has_input(node, 2) ? scalar_input(node, 2)
                                   : scalar(b, element_of(x), real_attribute(node, "value", 0));
  return view_padded(b, x, shape, source, fill);
}

static Value *import_center_crop_pad(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Dims sizes = list_argument(node, 1, "shape");
  Shape shape = spread_over_axes(node, listed_axes(node, 2, rank_of(x)), sizes, shape_of(x));
  Index source = identity_index(b->ctx, shape.rank);
  for (int k = 0; k < shape.rank; k++) {
    shape.at[k] = checked_size(b, shape.at[k]);
    const Dim *excess = dim_sub(size_of(x, k), shape.at[k]);
    const Dim *cut = dim_floordiv_int(dim_max_int(excess, 0), 2);
    const Dim *pad = dim_floordiv_int(dim_max_int(dim_mul_int(excess, -1), 0), 2);
    source.at[k] = dim_add(source.at[k], dim_sub(cut, pad));
  }
  return view_filled(b, x, shape, source, (Scalar){0});
}

static Value *import_trilu(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  const Dim *limit = has_input(node, 1) ? tamed(dim_input(node, 1)) : number(b, 0);
  Generate g = begin_generate(b, BOOL, SHAPE(size_of(x, -2), size_of(x, -1)));
  const Dim *diagonal = dim_sub(g.index.at[1], g.index.at[0]);
  Value *kept =
      int_attribute(node, "upper", 1) ? holds_le(b, limit, diagonal) : holds_le(b, diagonal, limit);
  kept = end_generate(b, g, kept);
  return where(b, kept, x, like(b, x, 0));
}

const Operator crop_operators[] = {
    OPERATOR("CenterCropPad", 2, 2, import_center_crop_pad),
    OPERATOR("DynamicSlice", 3, 4, import_slice), // retired
    OPERATOR("Pad", 1, 4, import_pad),
    OPERATOR("Slice", 1, 5, import_slice),
    OPERATOR("Trilu", 1, 2, import_trilu),
    OPERATOR("Pad", 2, 3, import_pad, .domain = MICROSOFT),
    OPERATOR("Trilu", 1, 2, import_trilu, .domain = MICROSOFT),
    {0},
};
