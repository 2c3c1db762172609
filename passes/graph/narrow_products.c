// narrow-products: multiplies quantised tensors in 8 or 16 bits, where the target has
// instructions.
//
//   %a = (%x - %zx) * %sx : f32            %a = %x - %zx : i16
//   %b = (%w - %zw) * %sw : f32      =>    %b = %w - %zw : i16
//   %y = graph.matmul %a, %b : f32         %s = graph.matmul %a, %b : i32
//                                          %y = %s * (%sx * %sw) : f32
//
// Integer sums stay exact. With bytes, the zero points are taken out of the sum instead:
// Σ (x - zx)(w - zw) = Σ x w - zx Σ w - zw Σ (x - zx).
#include <math.h>

#include "dialect/access.h"
#include "dialect/multiply.h"
#include "ir/remark.h"
#include "passes/analysis/constants.h"
#include "passes/analysis/domain.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { OPTION_ANY_TARGET };
enum { BYTE_SHIFT = 128, DEEPEST_EXACT = INT32_MAX / (255 * 255) };

typedef struct Narrower {
  Builder b;
  Op *op;
  Target target;
  bool any_target;
  bool has_weights; // the right side is constant
} Narrower;

/// (codes - zero) * scale, each in the operand's shape. An integer product has no scale.
typedef struct Factor {
  Value *codes, *zero, *scale;
} Factor;

// --- Reading a factor

/// If the tensor is a movement of such an op's result, the same movement of its operand.
static Value *behind(Builder *b, Value *tensor, OpKind kind, int k) {
  const Op *op = tensor ? defined_by(source_tensor(tensor), kind) : NULL;
  return op ? moved_like(b, tensor, operand(op, k)) : NULL;
}

static Interval range_of_type(Element element) {
  return (Interval){scalar_lowest(element).integer, scalar_highest(element).integer};
}

/// Of a tensor of integers.
static Interval range_of(Value *tensor) {
  Value *source = source_tensor(tensor),
        *inner = defined_by(source, OP_CAST) ? operand(source->op, 0) : NULL;
  if (inner && element_of(source) == I32 && is_integer(element_of(inner)) &&
      element_bytes(element_of(inner)) == 1)
    return range_of(inner);
  Scalar x;
  if (known_uniform(source, &x)) return (Interval){x.integer, x.integer};
  Interval range = {INT32_MAX, INT32_MIN};
  int64_t count = shape_static_count(shape_of(source)), k = 0;
  for (; k < count && known_element(source, k, &x); k++)
    range = (Interval){min_int(range.low, x.integer), max_int(range.high, x.integer)};
  return k == count ? range : range_of_type(element_of(source));
}

static bool read_factor(Builder *b, Value *x, Factor *f) {
  *f = (Factor){.scale = behind(b, x, OP_MUL, 1)};
  if (element_of(x) == F32) x = behind(b, behind(b, x, OP_MUL, 0), OP_CAST, 0);
  if (!x || element_of(x) != I32) return false;
  f->zero = behind(b, x, OP_SUB, 1);
  f->codes = behind(b, f->zero ? behind(b, x, OP_SUB, 0) : x, OP_CAST, 0);
  if (!f->codes || !is_integer(element_of(f->codes)) || element_bytes(element_of(f->codes)) != 1)
    return false;
  if (!f->zero) f->zero = constant_int(b, x->type, 0);
  Interval zero = range_of(f->zero), codes = range_of_type(element_of(f->codes));
  return zero.low >= codes.low && zero.high <= codes.high;
}

/// The tensor without its first `count` axes, if it is the same all along them.
static Value *same_along(Builder *b, Value *tensor, int count) {
  Shape shape = shape_of(tensor), rest = shape_slice(shape, count, shape.rank);
  Index variables = variable_index(b->ctx, shape), first = {0};
  Access access = trace_access(tensor, variables);
  for (int k = 0; k < count; k++) {
    if (!defined_by(access.tensor, OP_CONSTANT) && !dim_is_constant(variables.at[k]) &&
        shape_uses(access.position, variables.at[k]))
      return NULL;
    shape_push(&first, number(b, 0));
  }
  return view(b, tensor, rest, shape_join(first, identity_index(b->ctx, rest.rank)));
}

static Value *per_tensor(Builder *b, Value *x) { return same_along(b, x, rank_of(x)); }
static Value *per_column(Builder *b, Value *x) { return same_along(b, x, rank_of(x) - 1); }

// --- Building the product

/// About which share of the vectors of weights have a pair that `split-outliers` must set apart.
static double share_of_outliers(const Narrower *n, Value *codes) {
  enum { SAMPLES = 1 << 13, SCATTER = 1000003 };
  Layout layout = layout_of(codes);
  Shape shape = shape_of(codes);
  int64_t strides[MAX_RANK], count = shape_static_count(shape), outliers = 0;
  for (int k = 0; k < shape.rank && layout.offset; k++) strides[k] = layout.strides.at[k]->constant;
  if (!layout.offset || count <= 0) return 1;
  int64_t samples = min_int(count, SAMPLES), middle = element_of(codes) == U8 ? BYTE_SHIFT : 0;
  for (int64_t sample = 0; sample < samples; sample++) {
    int64_t rest = sample * SCATTER % count, at = layout.offset->constant, step = 0;
    for (int k = shape.rank - 1; k >= 0; rest /= shape.at[k--]->constant) {
      int64_t position = rest % shape.at[k]->constant;
      at += position * strides[k];
      if (k == shape.rank - 2 && (position ^ 1) < shape.at[k]->constant)
        step = position % 2 ? -strides[k] : strides[k];
    }
    Scalar first, second;
    if (!known_element(layout.source, at, &first) ||
        !known_element(layout.source, at + step, &second))
      return 1;
    outliers += step && may_saturate((int)(first.integer - middle), (int)(second.integer - middle));
  }
  return 1 - pow(1 - (double)outliers / (double)samples, 2 * target_lanes(n->target, I32));
}

/// Bytes by an instruction that saturates are a third faster than 16 bits, but slower than those
/// are by Winograd's algorithm.
static bool saturating_pays(const Narrower *n, Value *codes) {
  enum { WINOGRAD_CHANNELS = 32 };
  if (count_three_tap_axes(n->op) == 2 && n->op->dims.count == 2 &&
      size_of(codes, -2)->constant >= WINOGRAD_CHANNELS)
    return false;
  return n->has_weights && share_of_outliers(n, codes) < 0.36;
}

/// The instruction for such a left side, or NULL. Groups cannot be padded to fill its lanes.
static const Multiply *multiply_for(const Narrower *n, Element left, bool has_small_weights) {
  const Multiply *m =
      n->any_target ? narrow_multiply(left) : find_multiply(n->target, left, has_small_weights);
  int64_t depth = size_of(operand(n->op, 1), -2)->constant;
  bool is_grouped = n->op->kind == OP_CONV && get_int(n->op, "groups") > 1;
  return m && !dim_is(size_of(operand(n->op, 1), -2), 0) &&
                 (!is_grouped || depth % multiply_depth(m) == 0)
             ? m
             : NULL;
}

static Value *hold_back(const Narrower *n, const char *reason) {
  remark(n->op, "is not multiplied in narrow integers: %s", reason);
  return NULL;
}

/// Casts where the elements are stored, and moves them afterwards.
static Value *cast_at_source(Builder *b, Value *x, Element to) {
  return moved_like(b, x, cast(b, source_tensor(x), to));
}

static Value *centered(Builder *b, Factor f, Element to) {
  Interval zero = range_of(f.zero);
  if (!zero.low && !zero.high) return cast_at_source(b, f.codes, to);
  Value *source = source_tensor(f.codes), *one = per_tensor(b, f.zero);
  if (one)
    return moved_like(b, f.codes,
                      binary(b, OP_SUB, cast(b, source, to),
                             broadcast_to(b, cast(b, one, to), shape_of(source))));
  return binary(b, OP_SUB, cast(b, f.codes, to), cast_at_source(b, f.zero, to));
}

static int64_t shift_into(const Value *codes, Element to) {
  Interval range = range_of_type(element_of(codes)), room = range_of_type(to);
  return range.low < room.low ? BYTE_SHIFT : range.high > room.high ? -BYTE_SHIFT : 0;
}

/// Moves the codes into the range of `to`, and the zero point with them.
static Factor as_bytes(Builder *b, Factor f, Element to) {
  int64_t shift = shift_into(f.codes, to);
  f.codes =
      moved_like(b, f.codes, binary_int(b, OP_ADD, cast(b, source_tensor(f.codes), to), shift));
  f.zero = moved_like(b, f.zero, binary_int(b, OP_ADD, source_tensor(f.zero), shift));
  return f;
}

static Value *sum_along(Builder *b, Value *x, int begin, int end) {
  Ints axes = {0};
  for (int k = begin; k < end; k++) PUSH(b->ctx->arena, axes, k);
  return reduce(b, OP_ADD, x, axes);
}

static Value *less_product(Builder *b, Value *sums, Value *x, Value *y) {
  x = broadcast_to(b, x, shape_of(sums));
  return binary(b, OP_SUB, sums, binary(b, OP_MUL, x, broadcast_to(b, y, shape_of(sums))));
}

static bool lies_in_rows(Value *x) {
  Layout layout = layout_of(x);
  return layout.offset && !is_recomputed(layout.source->op) &&
         dim_is(layout.strides.at[rank_of(x) - 1], 1);
}

/// A kernel interleaves the rows of a right side that is not constant, so they must be dense.
static Value *product_of(Narrower *n, Value *left, Value *right) {
  Op *op = narrow_product(&n->b, n->op, left, right)->op;
  Builder b = builder_before(op);
  if (!n->has_weights && !lies_in_rows(operand(op, 1)))
    set_operand(op, 1, copy_tensor(&b, operand(op, 1)));
  return result(op, 0);
}

/// A convolution must pad with its zero point, so it needs a constant one.
static Value *byte_product(Narrower *n, const Multiply *m, Factor x, Factor w) {
  Builder *b = &n->b;
  Factor left = as_bytes(b, x, m->left), right = as_bytes(b, w, m->right);
  Value *x_zero = per_tensor(b, left.zero), *w_zero = per_column(b, right.zero);
  Interval x_range = range_of(x.zero), w_range = range_of(w.zero);
  bool is_conv = n->op->kind == OP_CONV;
  bool is_symmetric =
      w_range.low == w_range.high && w_range.low == (element_of(w.codes) == U8 ? BYTE_SHIFT : 0);
  if (!x_zero || !w_zero || (is_conv && (x_range.low != x_range.high || !is_symmetric)))
    return NULL;
  Value *sums = product_of(n, left.codes, right.codes);
  if (is_conv) set_int(sums->op, "fill", x_range.low + shift_into(x.codes, m->left));
  int last = rank_of(right.codes) - 1;
  sums = less_product(b, sums, x_zero,
                      sum_along(b, cast(b, right.codes, I32), is_conv ? 0 : last - 1, last));
  return is_symmetric
             ? sums
             : less_product(b, sums, w_zero, sum_along(b, centered(b, x, I32), last, last + 1));
}

/// A depthwise convolution has no channels to pack into a lane, and its short sums are exact in
/// f32.
static Value *depthwise_product(Narrower *n, Factor x, Factor w) {
  enum { MOST_TAPS = (1 << 24) / (255 * 255) };
  Builder *b = &n->b;
  if (shape_static_count(shape_slice(shape_of(w.codes), 0, n->op->dims.count)) > MOST_TAPS)
    return hold_back(n, "its window is too large for exact sums");
  Value *left = centered(b, x, F32);
  Value *sums = narrow_product(b, n->op, left, copy_tensor(b, centered(b, w, F32)));
  set_flag(sums->op, "centered_bytes");
  return sums;
}

static Value *dense_product(Narrower *n, Factor x, Factor w) {
  Builder *b = &n->b;
  const Multiply *bytes = multiply_for(n, U8, false);
  if (!bytes) bytes = multiply_for(n, I8, false);
  if (!bytes && multiply_for(n, U8, true) && saturating_pays(n, w.codes))
    bytes = multiply_for(n, U8, true);
  Value *sums = bytes ? byte_product(n, bytes, x, w) : NULL;
  if (!sums) {
    if (!multiply_for(n, I16, false))
      return hold_back(n, "the target has no instruction that suits it");
    Value *left = centered(b, x, I16);
    sums = product_of(n, left, centered(b, w, I16));
    if (n->op->kind == OP_CONV) set_flag(sums->op, "centered_bytes");
  }
  return sums;
}

/// Whether a few elementwise ops and movements lead from x to a reduction, in either direction.
static bool meets_reduction(const Value *x, bool is_forward, int *budget) {
  Ops next = is_forward ? x->users : (Ops){(Op **)&x->op, !!x->op, 0};
  FOR_EACH (op, next) {
    if (op->kind == OP_REDUCE) return true;
    if (--*budget < 0 || (!has_trait(op, ELEMENTWISE) && !is_plain_movement(op))) continue;
    if (is_forward && meets_reduction(result(op, 0), true, budget)) return true;
    for (int k = 0; k < op->operands.count && !is_forward; k++)
      if (meets_reduction(operand(op, k), false, budget)) return true;
  }
  return false;
}

/// Why a matmul of two activations is better as it is, or NULL.
static const char *why_stay_wide(const Op *op) {
  enum { FEW = 8, NEAR = 48 };
  const Value *y = result(op, 0);
  if (min_int(size_of(y, -2)->range.high, size_of(y, -1)->range.high) <= FEW)
    return "it has too few rows or columns to be worth packing";
  bool is_attention = element_of(y) == F32 && rank_of(y) > 2 &&
                      (meets_reduction(y, true, &(int){NEAR}) ||
                       meets_reduction(operand(op, 0), false, &(int){NEAR}));
  return is_attention ? "attention does better as one kernel, in f32" : NULL;
}

static Value *integer_product(Narrower *n) {
  Builder *b = &n->b;
  Value *y = result(n->op, 0), *x_scale = NULL, *w_scale = NULL;
  Factor x, w;
  if (!read_factor(b, operand(n->op, 0), &x) || !read_factor(b, operand(n->op, 1), &w)) return NULL;
  const char *reason = n->has_weights ? NULL : why_stay_wide(n->op);
  if (reason) return hold_back(n, reason);
  if (element_of(y) == F32) {
    x_scale = per_tensor(b, x.scale);
    w_scale = per_column(b, w.scale);
    Shape depth = shape_slice(shape_of(w.codes), n->op->kind == OP_CONV ? 0 : rank_of(w.codes) - 2,
                              rank_of(w.codes) - 1);
    if (!x_scale || !w_scale) return hold_back(n, "its scales vary along the sum");
    if (shape_product(b->ctx, depth)->range.high > DEEPEST_EXACT)
      return hold_back(n, "its sums could overflow");
  }
  // Codes that share their bytes are taken apart once, and not in each call.
  if (defined_by(source_tensor(w.codes), OP_CAST) && element_info(element_of(w.codes))->bits < 8)
    w.codes = moved_like(b, w.codes, copy_tensor(b, source_tensor(w.codes)));
  Value *sums = (is_depthwise(n->op) ? depthwise_product : dense_product)(n, x, w);
  if (!sums) return NULL;
  if (!x_scale) return cast(b, sums, I32);
  Value *scale = binary(b, OP_MUL, broadcast_to(b, x_scale, shape_of(w_scale)), w_scale);
  return binary(b, OP_MUL, cast(b, sums, F32), broadcast_to(b, scale, shape_of(y)));
}

static void narrow_products(PassRun *run) {
  Narrower n = {.target = target_of(run->module), .any_target = run->options[OPTION_ANY_TARGET]};
  Constants constants = {0};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    note_constants(&constants, op);
    if (op->kind != OP_CONV && op->kind != OP_MATMUL) continue;
    n.has_weights = is_constant(&constants, operand(op, 1)) &&
                    (op->kind == OP_CONV || rank_of(operand(op, 1)) == 2);
    if (op->kind == OP_CONV && !n.has_weights) continue;
    n.op = op;
    n.b = builder_before(op);
    Value *y = integer_product(&n);
    if (y) replace_op(op, y);
  }
}

const Pass narrow_products_pass = {
    .name = "narrow-products",
    .summary = "Multiply quantised tensors in 8 or 16 bits",
    .takes = AT(GRAPH),
    .options = {{"any-target", 0, "do so even where the products have no instructions"}},
    .run = narrow_products,
};
