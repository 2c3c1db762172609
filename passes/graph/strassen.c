// strassen: computes a large matmul by constant weights from seven products of quarters, not eight.
//
//   %y = graph.matmul %x, %w    =>    %a = seven sums of quarters of %x, side by side
//                                     %b = seven sums of quarters of %w, side by side
//                                     %p = graph.conv %a, %b {groups = 7}
//                                     %y = four sums of parts of %p
//
// The rows are divided by parity, so their number may be symbolic. The weights grow by three
// quarters, which only many rows make up for.
#include "dialect/access.h"
#include "dialect/precision.h"
#include "ir/remark.h"
#include "passes/analysis/constants.h"
#include "passes/passes.h"

enum { OPTION_ROWS, OPTION_SIDE };
enum { PRODUCTS = 7, QUARTERS = 4 };

/// The sign of each quarter, in row-major order, in each product's sides and of each product in it.
static const int LEFT[PRODUCTS][QUARTERS] = {{1, 0, 0, 1}, {0, 0, 1, 1}, {1, 0, 0, 0},
                                             {0, 0, 0, 1}, {1, 1, 0, 0}, {-1, 0, 1, 0},
                                             {0, 1, 0, -1}};
static const int RIGHT[PRODUCTS][QUARTERS] = {{1, 0, 0, 1},  {1, 0, 0, 0}, {0, 1, 0, -1},
                                              {-1, 0, 1, 0}, {0, 0, 0, 1}, {1, 1, 0, 0},
                                              {0, 0, 1, 1}};
static const int RESULT[QUARTERS][PRODUCTS] = {
    {1, 0, 0, 1, -1, 0, 1}, {0, 0, 1, 0, 1, 0, 0}, {0, 1, 0, 1, 0, 0, 0}, {1, -1, 1, 0, 0, 1, 0}};

static Value *signed_sum(Builder *b, const int *signs, Value *const *terms, int count) {
  Value *sum = NULL;
  for (int sign = 1; sign >= -1; sign -= 2)
    for (int k = 0; k < count; k++)
      if (signs[k] == sign)
        sum = sum ? binary(b, sign > 0 ? OP_ADD : OP_SUB, sum, terms[k]) : terms[k];
  return sum;
}

static Value *seven_sums(Builder *b, const int signs[][QUARTERS], Value *const *quarters,
                         int axis) {
  Values sums = {0};
  for (int k = 0; k < PRODUCTS; k++)
    PUSH(b->ctx->arena, sums, signed_sum(b, signs[k], quarters, QUARTERS));
  return concat(b, sums, axis);
}

static Value *by_strassen(Builder *b, const Op *op) {
  Value *x = operand(op, 0), *w = operand(op, 1), *left[QUARTERS], *right[QUARTERS];
  const Dim *pairs = dim_ceildiv_int(size_of(x, 0), 2), *one = number(b, 1);
  const Dim *depth = dim_floordiv_int(size_of(w, 0), 2),
            *width = dim_floordiv_int(size_of(w, 1), 2);
  for (int k = 0; k < QUARTERS; k++) {
    Index at = SHAPE(dim_add_int(dim_mul_int(dim_axis(b->ctx, 0), 2), k / 2),
                     dim_add(dim_axis(b->ctx, 2), dim_mul_int(depth, k % 2)));
    left[k] = view_filled(b, x, SHAPE(pairs, one, depth), at, (Scalar){0});
    right[k] = slice(b, slice(b, w, 0, dim_mul_int(depth, k / 2), depth), 1,
                     dim_mul_int(width, k % 2), width);
  }
  Value *sides =
      reshape(b, seven_sums(b, LEFT, left, 1), SHAPE(one, pairs, dim_mul_int(depth, PRODUCTS)));
  Value *weights = copy_tensor(b, seven_sums(b, RIGHT, right, 1));
  weights = reshape(b, weights, shape_join(SHAPE(one), shape_of(weights)));
  Window window = {INTS(1), INTS(1), SHAPE(number(b, 0)), SHAPE(pairs)};
  Value *all = conv(b, sides, weights, window, PRODUCTS), *products[PRODUCTS];
  all = reshape(b, all, SHAPE(pairs, number(b, PRODUCTS), width));
  for (int k = 0; k < PRODUCTS; k++) products[k] = slice(b, all, 1, number(b, k), one);
  Values quarters = {0};
  for (int k = 0; k < QUARTERS; k++)
    PUSH(b->ctx->arena, quarters, signed_sum(b, RESULT[k], products, PRODUCTS));
  Value *y = reshape(b, concat(b, quarters, 1), SHAPE(dim_mul_int(pairs, 2), size_of(w, 1)));
  return slice(b, y, 0, number(b, 0), size_of(x, 0));
}

static void strassen(PassRun *run) {
  Constants constants = {0};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    note_constants(&constants, op);
    if (op->kind != OP_MATMUL || rank_of(operand(op, 1)) != 2) continue;
    const Value *w = operand(op, 1);
    if (element_of(w) != F32 || !is_constant(&constants, w) || stays_narrow(&constants, w) ||
        precision_of(run->module, op) != PRECISION_F32)
      continue;
    int64_t depth = size_of(w, 0)->constant, width = size_of(w, 1)->constant;
    if (depth < run->options[OPTION_SIDE] || width < run->options[OPTION_SIDE] ||
        typical_size(run->module, size_of(operand(op, 0), 0)) < run->options[OPTION_ROWS])
      continue;
    Builder b = builder_before(op);
    if (depth % 2 || width % 2)
      remark(op, "is not computed by Strassen's algorithm: its weights have an odd size");
    else if (modest_size(run->module, size_of(operand(op, 0), 0)) < run->options[OPTION_ROWS])
      remark(op, "is not computed by Strassen's algorithm: it may have few rows, unless --typical "
                 "says otherwise");
    else
      replace_op(op, by_strassen(&b, op));
  }
}

const Pass strassen_pass = {
    .name = "strassen",
    .summary = "Compute a large matmul by weights from seven products of quarters",
    .takes = AT(GRAPH),
    .options = {{"rows", 256, "the fewest rows"}, {"side", 768, "the least depth and width"}},
    .run = strassen,
};
