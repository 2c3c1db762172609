//   %y = graph.matmul %x, %w : f32    =>    %a = round(%x / %row_units) : i16
//                                           %b = round(%w / %column_units) : i16
//                                           %s = graph.matmul %a, %b : i32
//                                           %y = %s * %column_units * %row_units : f32
//
// The rows are rounded by ordinary ops, which `fuse` puts with a norm that comes before them.
// A convolution's windows overlap, so those of an image share the unit of its longest.
#include "passes/schedule/round_factors.h"

#include <math.h>

#include "ir/remark.h"
#include "passes/analysis/rounding.h"
#include "passes/schedule/operands.h"
#include "passes/schedule/tile_shape.h"
#include "passes/schedule/unfold.h"

enum {
  BYTE_STEPS = 255,
  SMALL_WEIGHT = 64,
  DEEPEST_BYTES = INT32_MAX / (2 * BYTE_STEPS * INT8_MAX)
};

static int64_t depth_of(const Value *weights, int first) {
  return shape_static_count(shape_slice(shape_of(weights), first, rank_of(weights) - 1));
}

static bool has_windows(const Op *op) {
  return op->kind == OP_CONV && depth_of(operand(op, 1), 0) > size_of(operand(op, 1), -2)->constant;
}

// --- Choosing

static const char *objection(const Site *site, const Multiply *m) {
  const Op *op = site->op;
  const Value *weights = operand(op, 1);
  if (!is_constant(site->constants, weights)) return "its weights are not constant";
  if (outgrows_source(site->constants, weights, m->right))
    return "its weights are narrower already";
  if (depth_of(weights, 0) > (m->right == I8 ? DEEPEST_BYTES : DEEPEST_ROUNDED))
    return "its sums are too long";
  bool is_grouped = op->kind == OP_CONV && get_int(op, "groups") > 1;
  return is_grouped && size_of(weights, -2)->constant % multiply_depth(m)
             ? "its groups do not fill whole lanes"
             : NULL;
}

static const Multiply *best_for(const Site *site, Precision precision) {
  const Multiply *given = site->given.multiply;
  if (given && given != &FMA && precision_of_multiply(given) == precision) return given;
  if (precision != PRECISION_INT8)
    return find_multiply(site->target, precision == PRECISION_BF16 ? BF16 : I16, false);
  const Multiply *m = find_multiply(site->target, I8, false);
  return m ? m : find_multiply(site->target, U8, true);
}

static bool may_round(const Op *op) {
  return element_of(operand(op, 0)) == F32 && !is_depthwise(op) &&
         shape_static_count(shape_of(operand(op, 1)));
}

bool can_round_to(Op *module, const Constants *constants, Op *op, Precision precision) {
  Site site = {module, op, constants, .target = target_of(module)};
  const Multiply *m = may_round(op) ? best_for(&site, precision) : NULL;
  return m && !objection(&site, m);
}

Multiplies find_roundings(const Site *site) {
  const Op *op = site->op;
  Multiplies found = {0};
  if (!site->constants || !may_round(op)) return found;
  Precision allowed = precision_of(site->module, op);
  for (Precision p = PRECISION_INT16; p < PRECISION_COUNT; p++) {
    const Multiply *m = best_for(site, p);
    if (m ? !precision_allows(allowed, m) : p != allowed) continue;
    const char *reason = m ? objection(site, m) : "the target has no instruction for that";
    if (reason)
      remark(op, "does not multiply in %s: %s", precision_name(p), reason);
    else
      PUSH(op->ctx->arena, found, m);
  }
  return found;
}

double product_cycles(const Site *site, double multiplies, double weights) {
  const Multiply *m = site->rounding;
  if (!m) {
    // Weights that came narrow are so few bytes that reading them does not count.
    double bytes = element_of(operand(site->op, 1)) == F32 ? 4 * weights : 0;
    return overlapped_cycles(site->target, multiplies, bytes);
  }
  int64_t channels = size_of(operand(site->op, 1), -2)->constant, depth = multiply_depth(m);
  double steps = ceil((double)channels / (double)depth) / (double)channels;
  // A product that must be added apart shares the core with that addition.
  double each = m->spare_registers ? 1 + (double)depth / 8 : 1;
  return overlapped_cycles(site->target, multiplies * steps * each, 4 * weights * steps);
}

static double typical_rows(const Site *site, const Value *x) {
  double rows = 1;
  for (int k = site->op->kind == OP_CONV; k < rank_of(x) - 1; k++)
    rows *= (double)typical_size(site->module, size_of(x, k));
  return rows;
}

double rounding_cycles(const Site *site) {
  enum { LAUNCH = 1000, ROW = 30, VECTOR = 5 };
  const Op *op = site->op;
  if (!site->rounding) return 0;
  const Value *x = operand(op, 0), *y = result(op, 0);
  double lanes = target_lanes(site->target, F32), rows = typical_rows(site, y);
  double vectors = ceil((double)size_of(x, -1)->constant / lanes);
  double read = has_windows(op) ? typical_rows(site, x) : rows;
  if (site->rounding->left == BF16) return read * vectors * VECTOR / 2;
  double scaling = rows * (double)size_of(y, -1)->constant / lanes;
  double once = LAUNCH + read * (ROW + vectors * VECTOR);
  if (!has_windows(op)) return once + scaling;
  double taps = (double)depth_of(operand(op, 1), 0) / (double)size_of(operand(op, 1), -2)->constant;
  return 2 * (once + LAUNCH) + rows * taps + scaling;
}

// --- The weights

static Value *reduce_between(Builder *b, OpKind kind, Value *x, int begin, int end) {
  Ints axes = {0};
  for (int k = begin; k < end; k++) PUSH(b->ctx->arena, axes, k);
  return reduce(b, kind, x, axes);
}

static Value *spread(Builder *b, Value *x, const Value *over) {
  return broadcast_to(b, x, shape_of(over));
}

Columns round_columns(Builder *b, Value *weights, int first, const Multiply *m) {
  int end = rank_of(weights) - 1;
  int64_t most = m->right == I16 ? INT16_MAX : m->needs_small_weights ? SMALL_WEIGHT : INT8_MAX;
  Value *largest = reduce_between(b, OP_MAX, unary(b, OP_ABS, weights), first, end);
  Value *units =
      m->right == I16
          ? unit_of_column(b, reduce_between(b, OP_ADD, square_of(b, weights), first, end), largest,
                           depth_of(weights, first))
          : usable_unit(b, binary_real(b, OP_DIV, largest, (double)most));
  Value *scales = spread(b, scale_of_unit(b, units), weights);
  return (Columns){round_to_codes(b, weights, scales, NULL, m->right, (Interval){-most, most}),
                   units};
}

// --- The rows

typedef struct Rounder {
  Builder b;
  Op *op;
  const Multiply *multiply;
  Value *x;      // what is rounded: with windows, the padded images
  Value *finite; // with windows: whether each holds only finite values
} Rounder;

/// A view of the input with a row for each of the result's, and then the axes of a window.
static Value *windows_of(Builder *b, const Op *op, Value *x, Shape taps) {
  int space = op->dims.count;
  Shape shape = shape_slice(shape_of(result(op, 0)), 0, space + 1);
  Index source = SHAPE(dim_axis(b->ctx, 0));
  for (int k = 0; k < space; k++)
    shape_push(&source, tap_position(op, k, dim_axis(b->ctx, k + 1),
                                     taps.rank ? dim_axis(b->ctx, space + 2 + k) : number(b, 0)));
  shape_push(&shape, size_of(x, -1));
  shape_push(&source, dim_axis(b->ctx, space + 1));
  return view_filled(b, x, shape_join(shape, taps), source, (Scalar){0});
}

/// Combines the values of each row, or takes the extreme of that among an image's finite windows.
static Value *measure(Rounder *r, OpKind kind, Value *values) {
  Builder *b = &r->b;
  int rank = rank_of(values);
  Value *rows = reduce_between(b, kind, values, rank - 1, rank);
  if (!has_windows(r->op)) return rows;
  Value *taps = windows_of(b, r->op, rows, shape_slice(shape_of(operand(r->op, 1)), 0, rank - 2));
  Value *windows = reshape(b, reduce_between(b, kind, taps, rank, rank_of(taps)),
                           shape_slice(shape_of(taps), 0, rank));
  Value *finite = binary_real(b, OP_LT, unary(b, OP_ABS, windows), INFINITY);
  r->finite = r->finite ? binary(b, OP_AND, r->finite, finite) : finite;
  windows = choose(b, finite, windows, constant_real(b, windows->type, 0));
  return reduce_between(b, kind == OP_ADD ? OP_MAX : kind, windows, 1, rank);
}

typedef struct Rows {
  Value *codes, *units, *zeros;
} Rows;

static Rows round_by_length(Rounder *r, Value *measured) {
  Builder *b = &r->b;
  Value *units =
      unit_of_row(b, measure(r, OP_ADD, square_of(b, measured)), depth_of(operand(r->op, 1), 0));
  Value *scales = spread(b, scale_of_unit(b, units), r->x);
  return (Rows){round_to_codes(b, r->x, scales, NULL, I16, (Interval){-INT16_MAX, INT16_MAX}),
                units, NULL};
}

/// Bytes span the row's range, which is widened to hold 0 exactly.
static Rows round_by_range(Rounder *r, Value *measured) {
  Builder *b = &r->b;
  Element to = r->multiply->left;
  Interval range = {scalar_lowest(to).integer, scalar_highest(to).integer};
  Value *low = measure(r, OP_MIN, measured), *high = measure(r, OP_MAX, measured);
  low = binary_real(b, OP_MUL, binary_real(b, OP_MIN, low, 0), 1.0 / BYTE_STEPS);
  high = binary_real(b, OP_MUL, binary_real(b, OP_MAX, high, 0), 1.0 / BYTE_STEPS);
  Value *units = usable_unit(b, binary(b, OP_SUB, high, low)), *scales = scale_of_unit(b, units);
  Value *zeros =
      unary(b, OP_ROUND, binary_real(b, OP_MUL, binary(b, OP_MUL, low, scales), -BYTE_STEPS));
  zeros = binary_real(b, OP_ADD, zeros, (double)range.low);
  return (Rows){round_to_codes(b, r->x, spread(b, scales, r->x), spread(b, zeros, r->x), to, range),
                units, zeros};
}

/// In the shape in which they were computed, so that one kernel can do both.
static Value *rows_at_source(Value *x) {
  Value *source = source_tensor(x);
  bool same_rows =
      is_reshape_of_source(x) && rank_of(source) && size_of(source, -1) == size_of(x, -1);
  return same_rows ? source : x;
}

static Value *with_rows_of(Builder *b, Value *x, const Value *like) {
  Shape shape = shape_of(like);
  shape.at[shape.rank - 1] = size_of(x, -1);
  return reshape(b, x, shape);
}

static Rows round_rows(Rounder *r) {
  Builder *b = &r->b;
  const Op *op = r->op;
  Value *x = operand(op, 0);
  if (op->kind == OP_CONV && !has_windows(op)) x = windows_of(b, op, x, (Shape){0});
  r->x = has_windows(op) ? padded_input(b, op) : with_dense_channels(b, rows_at_source(x));
  Value *measured = has_windows(op) ? x : r->x;
  Rows rows = r->multiply->left == I16 ? round_by_length(r, measured) : round_by_range(r, measured);
  if (r->finite) {
    Value *units = spread(b, rows.units, r->finite);
    rows.units = choose(b, r->finite, units, constant_real(b, units->type, NAN));
    return rows;
  }
  return (Rows){with_rows_of(b, rows.codes, x), with_rows_of(b, rows.units, x),
                rows.zeros ? with_rows_of(b, rows.zeros, x) : NULL};
}

// --- The product

/// The rounded input is padded already, and without windows it has only the pixels that are read.
static void drop_padding(Builder *b, Op *conv_op, bool keeps_strides) {
  Dims zeros = {0};
  Ints ones = {0};
  for (int k = 0; k < conv_op->dims.count; k++) {
    PUSH(b->ctx->arena, zeros, number(b, 0));
    PUSH(b->ctx->arena, ones, 1);
  }
  conv_op->dims = zeros;
  if (!keeps_strides) set_ints(conv_op, "strides", ones);
}

static Value *scale_sums(Builder *b, Value *sums, Rows rows, Columns columns) {
  Value *y = cast(b, sums, F32);
  if (rows.zeros) {
    Value *totals =
        reduce_between(b, OP_ADD, cast(b, columns.codes, I32), 0, rank_of(columns.codes) - 1);
    totals = spread(b, unary(b, OP_NEG, cast(b, totals, F32)), y);
    y = multiply_add(b, spread(b, rows.zeros, y), totals, y);
  }
  y = binary(b, OP_MUL, y, spread(b, columns.units, y));
  return binary(b, OP_MUL, y, spread(b, rows.units, y));
}

static Value *in_bf16(Builder *b, Value *x) {
  return reshape(b, cast(b, rows_at_source(x), BF16), shape_of(x));
}

Op *round_factors(Op *op, const Multiply *m) {
  Rounder r = {builder_before(op), op, m, NULL, NULL};
  Builder *b = &r.b;
  Value *sums, *y;
  if (m->left == BF16) {
    Value *left = in_bf16(b, operand(op, 0));
    y = sums = narrow_product(b, op, left, in_bf16(b, operand(op, 1)));
  } else {
    Rows rows = round_rows(&r);
    Columns columns = round_columns(b, operand(op, 1), 0, m);
    sums = narrow_product(b, op, rows.codes, columns.codes);
    if (op->kind == OP_CONV) drop_padding(b, sums->op, has_windows(op));
    if (m->needs_small_weights) set_flag(sums->op, "small_weights");
    y = scale_sums(b, sums, rows, columns);
  }
  remove_attr(sums->op, "precision");
  replace_op(op, y);
  return sums->op;
}
