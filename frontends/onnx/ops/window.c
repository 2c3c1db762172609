// The attributes and the geometry of sliding windows.
#include "frontends/onnx/ops/window.h"

#include <inttypes.h>

/// Keeps products of strides, dilations and kernel sizes far from overflow.
enum { LARGEST_STEP = 1 << 24 };

Value *image_input(Node *node, int k) {
  Value *x = input_of_rank_at_least(node, k, 3);
  if (rank_of(x) - 2 <= MAX_SPATIAL_RANK) return x;
  unsupported(node, "it has %d spatial axes; the limit is %d", rank_of(x) - 2, MAX_SPATIAL_RANK);
  return input_of_rank(node, k, 3);
}

Ints window_attribute(Node *node, const char *name, int count, int64_t least) {
  Ints list = ints_attribute(node, name);
  if (list.count && list.count != count)
    reject(node, "attribute '%s' has %d entries, but must have %d", name, list.count, count);
  FOR_EACH (entry, list)
    if (entry < least || entry > LARGEST_STEP)
      reject(node, "attribute '%s' holds %" PRId64 ", which is not between %" PRId64 " and %d",
             name, entry, least, LARGEST_STEP);
  if (has_failed(node)) list.count = 0;
  while (list.count < count) PUSH(node->b->ctx->arena, list, least);
  return list;
}

Shape kernel_attribute(Node *node, int count) {
  if (!ints_attribute(node, "kernel_shape").count)
    reject(node, "attribute 'kernel_shape' is missing");
  return shape_of_ints(node->b->ctx, window_attribute(node, "kernel_shape", count, 1));
}

AutoPad auto_pad_attribute(Node *node) {
  return choice_attribute(node, "auto_pad", CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"));
}

Sliding read_steps(Node *node, Shape kernel) {
  int count = kernel.rank;
  Sliding s = {.kernel = kernel};
  s.window.strides = window_attribute(node, "strides", count, 1);
  s.window.dilations = window_attribute(node, "dilations", count, 1);
  Shape pads = shape_of_ints(node->b->ctx, window_attribute(node, "pads", 2 * count, 0));
  if (auto_pad_attribute(node) == PAD_VALID) pads = repeated(number(node->b, 0), 2 * count);
  s.window.pad_before = shape_slice(pads, 0, count);
  s.pad_after = shape_slice(pads, count, 2 * count);
  return s;
}

const Dim *window_span(const Sliding *s, int axis) {
  const Dim *gaps = dim_add_int(s->kernel.at[axis], -1);
  return dim_add_int(dim_mul_int(gaps, s->window.dilations.items[axis]), 1);
}

const Dim *window_position(const Sliding *s, int axis, const Dim *at, const Dim *tap) {
  const Dim *padded = dim_add(dim_mul_int(at, s->window.strides.items[axis]),
                              dim_mul_int(tap, s->window.dilations.items[axis]));
  return dim_sub(padded, s->window.pad_before.at[axis]);
}

/// Pads so that there is a window for each stride, and returns their number.
static const Dim *pad_to_same(Sliding *s, int axis, const Dim *size, AutoPad mode) {
  int64_t stride = s->window.strides.items[axis];
  const Dim *count = dim_ceildiv_int(size, stride);
  const Dim *reach = dim_add(dim_mul_int(dim_add_int(count, -1), stride), window_span(s, axis));
  const Dim *total = dim_max_int(dim_sub(reach, size), 0);
  const Dim *before = (mode == PAD_SAME_UPPER ? dim_floordiv_int : dim_ceildiv_int)(total, 2);
  s->window.pad_before.at[axis] = before;
  s->pad_after.at[axis] = dim_sub(total, before);
  return count;
}

static const Dim *count_windows(Builder *b, const Sliding *s, int axis, const Dim *size,
                                bool rounds_up) {
  int64_t stride = s->window.strides.items[axis];
  const Dim *span = window_span(s, axis), *end = dim_add(size, s->window.pad_before.at[axis]);
  const Dim *padded = dim_add(end, s->pad_after.at[axis]), *slack = dim_sub(padded, span);
  const Dim *count =
      dim_add_int((rounds_up ? dim_ceildiv_int : dim_floordiv_int)(slack, stride), 1);
  require(b, holds(b, DIMS(count)), "a window that spans {} does not fit in a padded size of {}",
          DIMS(span, padded));
  // A last window that would start after the input does not count.
  bool may_start_after = !dim_proves_le(dim_add_int(s->pad_after.at[axis], stride), span);
  return rounds_up && may_start_after ? dim_min(count, dim_ceildiv_int(end, stride)) : count;
}

Sliding read_sliding(Node *node, Shape space, Shape kernel) {
  Sliding s = read_steps(node, kernel);
  AutoPad mode = auto_pad_attribute(node);
  bool rounds_up = int_attribute(node, "ceil_mode", 0);
  for (int k = 0; k < kernel.rank; k++)
    shape_push(&s.window.result, mode == PAD_SAME_UPPER || mode == PAD_SAME_LOWER
                                     ? pad_to_same(&s, k, space.at[k], mode)
                                     : count_windows(node->b, &s, k, space.at[k], rounds_up));
  return s;
}

Value *windows_of(Builder *b, Value *x, const Sliding *s, Scalar fill) {
  int count = s->kernel.rank;
  Index source = identity_index(b->ctx, 2);
  for (int k = 0; k < count; k++)
    shape_push(&source,
               window_position(s, k, dim_axis(b->ctx, 2 + k), dim_axis(b->ctx, 2 + count + k)));
  Shape shape = shape_join(shape_slice(shape_of(x), 0, 2), s->window.result);
  return view_filled(b, x, shape_join(shape, s->kernel), source, fill);
}
