// Convolutions, and the operators that undo their sliding windows.
#include "frontends/onnx/ops/window.h"
#include "support/integer.h"

static int64_t group_attribute(Node *node) {
  int64_t groups = int_attribute(node, "group", 1);
  if (groups >= 1 && groups <= INT32_MAX) return groups;
  reject(node, "attribute 'group' must be a positive number of channels");
  return 1;
}

/// With as many axes as x, and with the sizes in `kernel_shape`, which may be better known.
static Value *checked_weights(Node *node, const Value *x, Value *weights) {
  Shape shape = shape_of(weights);
  shape.rank = rank_of(x);
  if (ints_attribute(node, "kernel_shape").count)
    shape = shape_join(shape_slice(shape, 0, 2), kernel_attribute(node, rank_of(x) - 2));
  return with_shape(node->b, weights, shape, "the weight tensor");
}

Value *add_bias(Builder *b, Value *x, Value *bias) {
  return bias ? add(b, x, with_shape(b, bias, SHAPE(size_of(x, -1)), "the bias")) : x;
}

Value *convolve(Node *node, Value *x, Value *weights) {
  Builder *b = node->b;
  weights = checked_weights(node, x, weights);
  if (has_failed(node)) return weights;
  Sliding sliding = read_sliding(node, space_of(x), space_of(weights));
  weights = move_axis(b, channels_last(b, weights), 0, rank_of(x) - 1);
  return conv(b, channels_last(b, x), weights, sliding.window, group_attribute(node));
}

static Value *import_conv(Node *node) {
  Value *y = convolve(node, image_input(node, 0), input(node, 1));
  return channels_first(node->b, add_bias(node->b, y, optional_input(node, 2)));
}

// --- Windows that write

/// Tap t of window i lands on i * stride + t * dilation. The taps that meet on one position form a
/// phase: p, p + tap_step, p + 2 * tap_step, ... of the windows m, m - window_step, ...
typedef struct Phases {
  int64_t stride, dilation, tap_step, window_step;
  const Dim *count, *taps; // how many phases there are, and the most taps in one
} Phases;

static Phases phases_along(const Sliding *s, int axis) {
  Phases p = {.stride = s->window.strides.items[axis], .dilation = s->window.dilations.items[axis]};
  int64_t common = gcd_int(p.stride, p.dilation);
  p.tap_step = p.stride / common;
  p.window_step = p.dilation / common;
  p.count = dim_min_int(s->kernel.at[axis], p.tap_step);
  p.taps = dim_ceildiv_int(s->kernel.at[axis], p.tap_step);
  return p;
}

typedef struct Landing {
  const Dim *phase, *window; // p and m
  const Dim *miss;           // positive where no tap can land
} Landing;

/// Solves position = m * stride + p * dilation, with 0 <= p < tap_step.
static Landing landing_on(Phases p, const Dim *position) {
  int64_t common = p.stride / p.tap_step, inverse = 1;
  while ((inverse * p.window_step - 1) % p.tap_step) inverse++;
  const Dim *steps = dim_floordiv_int(position, common);
  const Dim *phase = dim_mod_int(dim_mul_int(steps, inverse), p.tap_step);
  const Dim *first = p.window_step == 1 ? steps : dim_sub(steps, dim_mul_int(phase, p.window_step));
  return (Landing){phase, dim_floordiv_int(first, p.tap_step), dim_mod_int(position, common)};
}

/// The size that the windows cover, less the padding, which `output_shape` and `auto_pad` may set.
static Shape transposed_space(Node *node, Sliding *s, Shape space) {
  Builder *b = node->b;
  Ints extra = window_attribute(node, "output_padding", space.rank, 0);
  int listed = ints_attribute(node, "output_shape").count; // some list the batch and channels too
  int skipped = listed == space.rank + 2 ? 2 : 0;
  Ints wanted = window_attribute(node, "output_shape", space.rank + skipped, 0);
  AutoPad mode = auto_pad_attribute(node);
  for (int k = 0; k < space.rank; k++) {
    int64_t stride = s->window.strides.items[k];
    const Dim *strided = dim_mul_int(space.at[k], stride);
    const Dim *covered = dim_add_int(dim_add(strided, window_span(s, k)), extra.items[k] - stride);
    if (!listed && (mode == PAD_AS_GIVEN || mode == PAD_VALID)) {
      space.at[k] = dim_sub(covered, dim_add(s->window.pad_before.at[k], s->pad_after.at[k]));
      require(b, holds(b, DIMS(space.at[k])), "the padding exceeds the result's size of {}",
              DIMS(covered));
      continue;
    }
    space.at[k] = listed ? number(b, wanted.items[skipped + k]) : dim_min(strided, covered);
    const Dim *total = dim_max_int(dim_sub(covered, space.at[k]), 0);
    s->window.pad_before.at[k] =
        (mode == PAD_SAME_UPPER ? dim_floordiv_int : dim_ceildiv_int)(total, 2);
  }
  return space;
}

/// Along each axis, a run of phases that have the same number of taps.
typedef struct Runs {
  Shape first, count, taps;
} Runs;

/// [groups, c, f, kernel...] as the weights of one convolution that computes these phases:
/// [taps..., c, groups, phases..., f], with the taps reversed.
static Value *weights_by_phase(Builder *b, Value *weights, const Sliding *s, const Runs *runs) {
  int count = s->kernel.rank;
  Index source =
      SHAPE(dim_axis(b->ctx, count + 1), dim_axis(b->ctx, count), dim_axis(b->ctx, 2 * count + 2));
  for (int k = 0; k < count; k++) {
    const Dim *phase = dim_add(runs->first.at[k], dim_axis(b->ctx, count + 2 + k));
    const Dim *tap = dim_sub(dim_add_int(runs->taps.at[k], -1), dim_axis(b->ctx, k));
    shape_push(&source, dim_add(phase, dim_mul_int(tap, phases_along(s, k).tap_step)));
  }
  Shape shape = shape_join(runs->taps, SHAPE(size_of(weights, 1), size_of(weights, 0)));
  shape = shape_join(shape, shape_join(runs->count, SHAPE(size_of(weights, 2))));
  return view_filled(b, weights, shape, source, (Scalar){0});
}

static Value *convolve_runs(Builder *b, Value *x, Value *weights, const Sliding *s,
                            const Runs *runs) {
  int count = s->kernel.rank;
  Window window = {0};
  for (int k = 0; k < count; k++) {
    Phases p = phases_along(s, k);
    PUSH(b->ctx->arena, window.strides, 1);
    PUSH(b->ctx->arena, window.dilations, p.window_step);
    shape_push(&window.pad_before, dim_mul_int(dim_add_int(runs->taps.at[k], -1), p.window_step));
    const Dim *overhang = dim_mul_int(dim_add_int(p.taps, -1), p.window_step);
    shape_push(&window.result, dim_add(size_of(x, 2 + k), overhang));
  }
  int64_t groups = size_of(weights, 0)->constant;
  weights = weights_by_phase(b, weights, s, runs);
  Shape filters = shape_slice(shape_of(weights), count + 1, rank_of(weights));
  Shape flat = shape_slice(shape_of(weights), 0, count + 1);
  shape_push(&flat, shape_product(b->ctx, filters));
  Value *y = conv(b, channels_last(b, x), reshape(b, weights, flat), window, groups);
  return reshape(b, y, shape_join(shape_slice(shape_of(y), 0, count + 1), filters));
}

/// [n, windows..., groups, phases..., f], for the runs chosen so far and all phases of the other
/// axes. The last phases of an axis may have a tap fewer, and get a convolution of their own: a
/// weight of 0 in that tap's place would carry a NaN to results that it does not reach.
static Value *convolve_phases(Builder *b, Value *x, Value *weights, const Sliding *s, Runs runs) {
  int axis = runs.taps.rank;
  if (b->ctx->failed) return b->ctx->poison;
  if (axis == s->kernel.rank) return convolve_runs(b, x, weights, s, &runs);
  Phases p = phases_along(s, axis);
  const Dim *full = dim_add_int(dim_mod_int(dim_add_int(s->kernel.at[axis], -1), p.tap_step), 1);
  shape_push(&runs.first, number(b, 0));
  shape_push(&runs.count, full);
  shape_push(&runs.taps, p.taps);
  Value *y = convolve_phases(b, x, weights, s, runs);
  if (dim_proves_le(p.count, full)) return y;
  runs.first.at[axis] = full;
  runs.count.at[axis] = dim_max_int(dim_sub(p.count, full), 0);
  runs.taps.at[axis] = dim_max_int(dim_add_int(p.taps, -1), 1);
  Value *rest = convolve_phases(b, x, weights, s, runs);
  return concat(b, VALUES(y, rest), s->kernel.rank + 2 + axis);
}

/// Whether every tap lands in a phase of the same length, and a window's row of phases is whole
/// vectors. The convolution can then store its results where they belong.
static bool has_even_phases(const Value *weights, const Sliding *s) {
  enum { LANES = 32 };
  int last = s->kernel.rank - 1;
  for (int k = 0; k <= last; k++)
    if (s->window.dilations.items[k] != 1 ||
        !dim_is(dim_mod_int(s->kernel.at[k], s->window.strides.items[k]), 0))
      return false;
  const Dim *row = dim_mul_int(size_of(weights, 2), s->window.strides.items[last]);
  return last > 0 && dim_is(size_of(weights, 0), 1) && dim_is(dim_mod_int(row, LANES), 0);
}

/// [n, windows..., 1, phases..., f] to [n, space..., f]
static Value *interleave_evenly(Builder *b, Value *y, const Sliding *s, Shape space) {
  Shape covered = SHAPE(size_of(y, 0));
  Ints order = {0};
  PUSH(b->ctx->arena, order, 0);
  Index source = identity_index(b->ctx, space.rank + 2);
  for (int k = 1; k <= space.rank; k++) {
    PUSH(b->ctx->arena, order, k);
    PUSH(b->ctx->arena, order, space.rank + 1 + k);
    shape_push(&covered, dim_mul(size_of(y, k), size_of(y, space.rank + 1 + k)));
    source.at[k] = dim_add(source.at[k], s->window.pad_before.at[k - 1]);
  }
  PUSH(b->ctx->arena, order, space.rank + 1);
  PUSH(b->ctx->arena, order, rank_of(y) - 1);
  Shape filters = SHAPE(size_of(y, -1));
  y = reshape(b, copy_tensor(b, transpose(b, y, order)), shape_join(covered, filters));
  return view_filled(b, y, shape_join(shape_join(SHAPE(covered.at[0]), space), filters), source,
                     (Scalar){0});
}

/// An ordinary convolution for each phase, whose results are interleaved.
static Value *gather_phases(Builder *b, Value *x, Value *weights, const Sliding *s, Shape space) {
  const Dim *groups = size_of(weights, 0), *filters = size_of(weights, 2);
  Value *y = convolve_phases(b, x, weights, s, (Runs){0});
  if (!b->ctx->failed && has_even_phases(weights, s)) return interleave_evenly(b, y, s, space);
  Index windows = identity_index(b->ctx, 1), phases = NO_SHAPE;
  for (int k = 0; k < space.rank; k++) {
    Phases p = phases_along(s, k);
    Landing at = landing_on(p, dim_add(dim_axis(b->ctx, 1 + k), s->window.pad_before.at[k]));
    shape_push(&windows, at.window);
    shape_push(&phases, dim_add(at.phase, dim_mul_int(at.miss, p.tap_step)));
  }
  shape_push(&windows, dim_axis(b->ctx, space.rank + 1));
  shape_push(&phases, dim_axis(b->ctx, space.rank + 2));
  Shape front = shape_join(SHAPE(size_of(x, 0)), space);
  y = view_filled(b, y, shape_join(front, SHAPE(groups, filters)), shape_join(windows, phases),
                  (Scalar){0});
  return reshape(b, y, shape_join(front, SHAPE(dim_mul(filters, groups))));
}

/// [n, c, kernel..., windows...] to [n, c, space...]: each position sums the taps of its phase.
static Value *sum_landings(Builder *b, Value *x, const Sliding *s, Shape space) {
  int count = space.rank;
  Index taps = identity_index(b->ctx, 2), windows = NO_SHAPE;
  Shape image = shape_join(shape_slice(shape_of(x), 0, 2), space), shape = image;
  for (int k = 0; k < count; k++) {
    Phases p = phases_along(s, k);
    Landing at = landing_on(p, dim_add(dim_axis(b->ctx, 2 + k), s->window.pad_before.at[k]));
    const Dim *step = dim_axis(b->ctx, 2 + count + k);
    const Dim *first = dim_add(at.phase, dim_mul(at.miss, s->kernel.at[k]));
    shape_push(&shape, p.taps);
    shape_push(&taps, dim_add(first, dim_mul_int(step, p.tap_step)));
    shape_push(&windows, dim_sub(at.window, dim_mul_int(step, p.window_step)));
  }
  Value *met = view_filled(b, x, shape, shape_join(taps, windows), (Scalar){0});
  return reshape(b, reduce(b, OP_ADD, met, axes_between(b, image.rank, shape.rank)), image);
}

/// Whether the phases would be several convolutions, each with too few filters to fill a vector.
static bool is_better_scattered(const Value *weights, const Sliding *s) {
  enum { FEW_FILTERS = 4, MOST_PLANES = 128 };
  bool is_ragged = false;
  for (int k = 0; k < s->kernel.rank; k++) {
    Phases p = phases_along(s, k);
    is_ragged |= dim_mul(p.count, p.taps) != s->kernel.at[k];
  }
  const Dim *filters = size_of(weights, 2);
  const Dim *planes = dim_mul(filters, shape_product(filters->ctx, s->kernel));
  return is_ragged && dim_is(size_of(weights, 0), 1) && filters->range.high <= FEW_FILTERS &&
         planes->range.high <= MOST_PLANES;
}

/// One matmul gives a plane for each filter and tap, and those are added up where they land.
static Value *scatter_taps(Builder *b, Value *x, Value *weights, const Sliding *s, Shape space) {
  Shape planes = shape_slice(shape_of(weights), 2, rank_of(weights)), pixels = space_of(x);
  weights = reshape(b, weights, SHAPE(size_of(x, 1), shape_product(b->ctx, planes)));
  x = reshape(b, x, SHAPE(size_of(x, 0), size_of(x, 1), shape_product(b->ctx, pixels)));
  Value *y = matrix_product(b, transpose(b, weights, INTS(1, 0)), x);
  y = reshape(b, y, shape_join(shape_join(SHAPE(size_of(x, 0)), planes), pixels));
  return b->ctx->failed ? y : channels_last(b, sum_landings(b, y, s, space));
}

static void read_pads_input(Node *node, Sliding *s) {
  Dims pads = list_argument(node, 2, "pads");
  int rank = s->kernel.rank;
  if (pads.count && pads.count != 2 * rank)
    reject(node, "it has %d pads for %d axes", pads.count, rank);
  for (int k = 0; k < pads.count && !has_failed(node); k++)
    (k < rank ? &s->window.pad_before : &s->pad_after)->at[k % rank] =
        checked_size(node->b, pads.items[k]);
}

static Value *import_conv_transpose(Node *node) {
  Builder *b = node->b;
  Value *x = image_input(node, 0), *weights = checked_weights(node, x, input(node, 1));
  int64_t groups = group_attribute(node);
  require_equal(b, size_of(x, 1), size_of(weights, 0),
                "the input has {} channels, but the weights are for {}");
  if (has_failed(node)) return weights;
  Sliding s = read_steps(node, space_of(weights));
  bool has_pads_input = node->variant;
  if (has_pads_input) read_pads_input(node, &s);
  Shape space = transposed_space(node, &s, space_of(x));
  const Dim *channels = size_of(weights, 0);
  Shape grouped = with_size(shape_of(weights), 0, dim_floordiv_int(channels, groups));
  weights = reshape(b, weights, with_new_axis(grouped, 0, number(b, groups)));
  if (has_failed(node)) return weights;
  Value *y = is_better_scattered(weights, &s) ? scatter_taps(b, x, weights, &s, space)
                                              : gather_phases(b, x, weights, &s, space);
  return channels_first(b, add_bias(b, y, optional_input(node, 2 + has_pads_input)));
}

static Value *import_col2im(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank(node, 0, 3);
  Shape space = shape_argument(node, 1, "image_shape");
  Shape kernel = shape_argument(node, 2, "block_shape");
  int count = space.rank;
  if (count != kernel.rank || count > MAX_SPATIAL_RANK)
    return reject(node, "it has %d block sizes for %d spatial axes", kernel.rank, count);
  for (int k = 0; k < count; k++) {
    space.at[k] = checked_size(b, space.at[k]);
    require(b, holds_le(b, number(b, 1), kernel.at[k]), "a block has size {}", DIMS(kernel.at[k]));
    kernel.at[k] = dim_max_int(kernel.at[k], 1);
  }
  Sliding s = read_sliding(node, space, kernel);
  Shape shape = SHAPE(size_of(x, 0), dim_floordiv(size_of(x, 1), shape_product(b->ctx, kernel)));
  require_equal(b, size_of(x, 2), shape_product(b->ctx, s.window.result),
                "the input has {} blocks, but the image has room for {}");
  x = reshape(b, x, shape_join(shape, shape_join(kernel, s.window.result)));

  return sum_landings(b, x, &s, space);
}

const Operator convolution_operators[] = {
    OPERATOR("Col2Im", 3, 3, import_col2im, .widens = true),
    OPERATOR("Conv", 2, 3, import_conv, .widens = true),
    OPERATOR("ConvTranspose", 2, 3, import_conv_transpose, .widens = true),
    OPERATOR("ConvTransposeWithDynamicPads", 2, 4, import_conv_transpose, .widens = true,
             .variant = true, .domain = MICROSOFT),
    {0},
};
