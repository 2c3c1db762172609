// Where the window of a graph.conv lies in its input.
#pragma once

#include "dialect/graph.h"

bool is_depthwise(const Op *op);
/// How many of the last axes, up to two, have three taps side by side, as Winograd's algorithm
/// needs.
int count_three_tap_axes(const Op *op);

typedef struct Range {
  const Dim *begin, *end;
} Range;
/// Of `count` positions that lie `step` apart from `start` on, those inside an axis of this size.
/// The end may come before the beginning.
Range steps_inside(const Dim *start, int64_t step, const Dim *count, const Dim *size);
