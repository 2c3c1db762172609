// Products and determinants of matrices.
#include "frontends/onnx/ops/matrix.h"

static Value *import_matmul(Node *node) {
  Value *x = input_of_rank_at_least(node, 0, 1);
  return matrix_product(node->b, x, input_of_rank_at_least(node, 1, 1));
}

/// As in ONNX Runtime, a first factor of rank 1 is a row. x.squeeze() leaves that of a batch of 1.
Value *gemm_factor(Node *node, int k, const char *transposed) {
  bool is_row = k == 0 && rank_of(input(node, k)) == 1;
  Value *x = is_row ? unsqueeze(node->b, input(node, k), 0) : input_of_rank(node, k, 2);
  return int_attribute(node, transposed, 0) ? transpose(node->b, x, INTS(1, 0)) : x;
}

/// From opset 29 on, the left factor has any rank.
static Value *left_factor(Node *node) {
  if (node->opset < 29) return gemm_factor(node, 0, "transA");
  Value *x = input_of_rank_at_least(node, 0, 1);
  int last = rank_of(x) - 1;
  return int_attribute(node, "transA", 0) && last ? move_axis(node->b, x, last, last - 1) : x;
}

Value *gemm(Node *node) {
  Builder *b = node->b;
  double alpha = real_attribute(node, "alpha", 1), beta = real_attribute(node, "beta", 1);
  Value *left = left_factor(node);
  Value *y = matrix_product(b, left, gemm_factor(node, 1, "transB"));
  Element element = element_of(y);
  Element real = is_float(element) || (alpha == 1 && beta == 1) ? element : F64;
  y = scaled(b, cast(b, y, real), alpha);
  if (has_input(node, 2) && beta != 0)
    y = add(b, y, broadcast_to(b, scaled(b, cast(b, input(node, 2), real), beta), shape_of(y)));
  return cast(b, y, element);
}

// --- Det and Inverse, by Gaussian elimination with row exchanges

/// The row from k on whose entry in column k is largest.
static const Dim *pivot_row(Builder *b, Value *work, const Dim *k) {
  Value *none = scalar(b, element_of(work), -1);
  For row = begin_for(b, LOOP_SERIAL, k, size_of(work, 0), VALUES(none, dim_value(b, k, I64)));
  Value *size = unary(b, OP_ABS, load(b, work, SHAPE(row.i, k)));
  Value *is_larger = less(b, row.carried.items[0], size);
  Value *largest = choose(b, is_larger, size, row.carried.items[0]);
  Value *best = choose(b, is_larger, dim_value(b, row.i, I64), row.carried.items[1]);
  return bind(b, end_for(b, row, VALUES(largest, best)).items[1]);
}

/// Clears column k below the diagonal, and returns this step's factor of the determinant. Any
/// columns to the right of the square take part.
static Value *eliminate(Builder *b, Value *work, const Dim *k) {
  const Dim *n = size_of(work, 0), *chosen = pivot_row(b, work, k), *next = dim_add_int(k, 1);
  For swap = begin_for(b, LOOP_SERIAL, k, size_of(work, 1), NO_VALUES);
  Value *upper = load(b, work, SHAPE(k, swap.i));
  Value *lower = load(b, work, SHAPE(chosen, swap.i));
  store(b, upper, work, SHAPE(chosen, swap.i));
  store(b, lower, work, SHAPE(k, swap.i));
  end_for(b, swap, NO_VALUES);

  Value *pivot = load(b, work, SHAPE(k, k));
  Value *divisor = choose(b, binary_real(b, OP_EQ, pivot, 0), like(b, pivot, 1), pivot);
  For row = begin_for(b, LOOP_SERIAL, next, n, NO_VALUES);
  Value *ratio = divide(b, load(b, work, SHAPE(row.i, k)), divisor);
  For column = begin_for(b, LOOP_INDEPENDENT, next, size_of(work, 1), NO_VALUES);
  Index at = SHAPE(row.i, column.i);
  Value *part = multiply(b, ratio, load(b, work, SHAPE(k, column.i)));
  store(b, subtract(b, load(b, work, at), part), work, at);
  end_for(b, column, NO_VALUES);
  end_for(b, row, NO_VALUES);
  return choose(b, holds_equal(b, chosen, k), pivot, unary(b, OP_NEG, pivot));
}

static Value *import_det(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  const Dim *n = require_equal(b, size_of(x, -2), size_of(x, -1), "a {}x{} matrix is not square");
  Shape batch = shape_slice(shape_of(x), 0, rank_of(x) - 2);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, element_of(x), batch)));
  Value *work = alloc_buffer(b, F64, SHAPE(n, n));
  Nest matrix = begin_nest(b, LOOP_SERIAL, batch, NO_VALUES);
  Nest copy = begin_nest(b, LOOP_INDEPENDENT, SHAPE(n, n), NO_VALUES);
  store(b, cast(b, extract(b, x, shape_join(matrix.index, copy.index)), F64), work, copy.index);
  end_nest(b, &copy, NO_VALUES);

  For step = begin_for(b, LOOP_SERIAL, number(b, 0), n, VALUES(scalar(b, F64, 1)));
  Value *product = multiply(b, step.carried.items[0], eliminate(b, work, step.i));
  product = end_for(b, step, VALUES(product)).items[0];
  store(b, cast(b, product, element_of(x)), p.buffers.items[0], matrix.index);
  end_nest(b, &matrix, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

/// Solves the triangle that elimination has left for each column to its right, in place.
static void substitute_back(Builder *b, Value *work) {
  const Dim *n = size_of(work, 0), *end = size_of(work, 1);
  For step = begin_count(b, LOOP_SERIAL, n);
  const Dim *row = dim_sub(dim_add_int(n, -1), step.i);
  For column = begin_for(b, LOOP_SERIAL, n, end, NO_VALUES);
  Value *wanted = load(b, work, SHAPE(row, column.i));
  For term = begin_for(b, LOOP_SERIAL, dim_add_int(row, 1), n, VALUES(wanted));
  Value *factor = load(b, work, SHAPE(row, term.i));
  Value *part = multiply(b, factor, load(b, work, SHAPE(term.i, column.i)));
  Value *rest = end_for(b, term, VALUES(subtract(b, term.carried.items[0], part))).items[0];
  store(b, divide(b, rest, load(b, work, SHAPE(row, row))), work, SHAPE(row, column.i));
  end_for(b, column, NO_VALUES);
  end_for(b, step, NO_VALUES);
}

static Value *import_inverse(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 2);
  const Dim *n = require_equal(b, size_of(x, -2), size_of(x, -1), "a {}x{} matrix is not square");
  Procedure p = begin_procedure(b, TYPES(x->type));
  Value *work = alloc_buffer(b, F64, SHAPE(n, dim_mul_int(n, 2)));
  Nest matrix = begin_nest(b, LOOP_SERIAL, shape_slice(shape_of(x), 0, rank_of(x) - 2), NO_VALUES);
  Nest in = begin_nest(b, LOOP_SERIAL, SHAPE(n, n), NO_VALUES);
  store(b, cast(b, extract(b, x, shape_join(matrix.index, in.index)), F64), work, in.index);
  store(b, cast(b, holds_equal(b, in.index.at[0], in.index.at[1]), F64), work,
        SHAPE(in.index.at[0], dim_add(n, in.index.at[1])));
  end_nest(b, &in, NO_VALUES);

  For step = begin_count(b, LOOP_SERIAL, n);
  eliminate(b, work, step.i);
  end_for(b, step, NO_VALUES);
  substitute_back(b, work);

  Nest out = begin_nest(b, LOOP_INDEPENDENT, SHAPE(n, n), NO_VALUES);
  Value *entry = load(b, work, SHAPE(out.index.at[0], dim_add(n, out.index.at[1])));
  store(b, cast(b, entry, element_of(x)), p.buffers.items[0], shape_join(matrix.index, out.index));
  end_nest(b, &out, NO_VALUES);
  end_nest(b, &matrix, NO_VALUES);
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

const Operator matrix_operators[] = {
    OPERATOR("Det", 1, 1, import_det, .widens = true),
    OPERATOR("Gemm", 2, 3, gemm, .widens = true),
    OPERATOR("MatMul", 2, 2, import_matmul, .widens = true),
    OPERATOR("Inverse", 1, 1, import_inverse, .domain = MICROSOFT, .widens = true),
    {0},
};
