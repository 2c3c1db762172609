// What convolutions and pools share: a window that slides over the axes of [n, c, space...].
#pragma once

#include "frontends/onnx/node.h"

/// A tensor of windows has two axes for each of these, and a few more.
enum { MAX_SPATIAL_RANK = (MAX_RANK - 3) / 2 };

typedef struct Sliding {
  Window window;
  Shape kernel, pad_after;
} Sliding;

/// The k-th input, which has a batch, channels and at least one spatial axis.
Value *image_input(Node *node, int k);
static inline Shape space_of(const Value *x) { return shape_slice(shape_of(x), 2, rank_of(x)); }
static inline Value *channels_last(Builder *b, Value *x) {
  return move_axis(b, x, 1, rank_of(x) - 1);
}
static inline Value *channels_first(Builder *b, Value *x) {
  return move_axis(b, x, rank_of(x) - 1, 1);
}

/// `count` modest integers, none below `least`, which is also what an absent attribute gives.
Ints window_attribute(Node *node, const char *name, int count, int64_t least);
/// The attribute `kernel_shape`, for this many spatial axes.
Shape kernel_attribute(Node *node, int count);
/// Reads `strides`, `dilations` and `pads`. The result's size is left out.
Sliding read_steps(Node *node, Shape kernel);
/// The same with `auto_pad` and `ceil_mode`, and with the result's size for this input.
Sliding read_sliding(Node *node, Shape space, Shape kernel);

typedef enum AutoPad { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER, PAD_VALID } AutoPad;
AutoPad auto_pad_attribute(Node *node);

/// How many positions along an axis a window spans, from its first tap to its last.
const Dim *window_span(const Sliding *sliding, int axis);
/// Where tap `tap` of window `at` lies in the input.
const Dim *window_position(const Sliding *sliding, int axis, const Dim *at, const Dim *tap);
/// [n, c, result..., kernel...], with `fill` in the padding.
Value *windows_of(Builder *b, Value *x, const Sliding *sliding, Scalar fill);

// --- The operators' cores, which their quantised and fused forms use too

/// Conv without its bias. The result has its channels last.
Value *convolve(Node *node, Value *x, Value *weights);
/// Adds a bias, unless it is NULL, along the last axis.
Value *add_bias(Builder *b, Value *x, Value *bias);
/// With `overhang_counts`, a window that counts its padding also counts what `ceil_mode` adds.
Value *average_pool(Node *node, Value *x, bool overhang_counts);
