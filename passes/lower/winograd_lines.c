#include "passes/lower/winograd_lines.h"

static Value *add_multiple(Builder *b, Value *sum, double factor, Value *x) {
  if (!sum) return binary_real(b, OP_MUL, x, factor);
  if (factor == 1 || factor == -1) return binary(b, factor > 0 ? OP_ADD : OP_SUB, sum, x);
  return multiply_add(b, x, constant_real(b, x->type, factor), sum);
}

/// Σ factors[k] / unit * x[k] for k = last, last - step, ...
static Value *weighted_sum(Builder *b, const double *factors, double unit, const Line x, int last,
                           int step) {
  Value *sum = NULL;
  for (int pass = 0; pass < 2; pass++) // terms that need no multiply come first
    for (int k = last; k >= 0; k -= step)
      if (factors[k] != 0 && ((float)(factors[k] / unit) != 1) == pass)
        sum = add_multiple(b, sum, (float)(factors[k] / unit), x[k]);
  return sum;
}

void transform_input_line(Builder *b, const WinogradMatrices *m, Line x) {
  int last = m->span - 1;
  if (!last) return;
  Line y = {weighted_sum(b, m->input[0], 1, x, last, 1)};
  y[last] = weighted_sum(b, m->input[last], 1, x, last, 1);
  for (int k = 1; k < last; k += 2) {
    double unit = m->input[k][last - 2];
    Value *even = weighted_sum(b, m->input[k], 1, x, last - 1, 2);
    Value *odd = weighted_sum(b, m->input[k], unit, x, last, 2);
    y[k] = add_multiple(b, even, unit, odd);
    y[k + 1] = add_multiple(b, even, -unit, odd);
  }
  for (int k = 0; k <= last; k++) x[k] = y[k];
}

void transform_output_line(Builder *b, const WinogradMatrices *m, Line x) {
  int last = m->span - 1;
  if (!last) return;
  Line sums = {x[0]}, differences = {x[0]};
  sums[last] = differences[last] = x[last];
  for (int k = 1; k < last; k += 2) {
    sums[k] = binary(b, OP_ADD, x[k], x[k + 1]);
    differences[k] = binary(b, OP_SUB, x[k], x[k + 1]);
  }
  for (int row = 0; row < m->tile; row++) {
    double factors[WINOGRAD_LARGEST] = {0};
    for (int k = 0; k <= last; k++) factors[k] = k % 2 || !k ? m->output[row][k] : 0;
    x[row] = weighted_sum(b, factors, 1, row % 2 ? differences : sums, last, 1);
  }
}

void transform_weight_line(Builder *b, const WinogradMatrices *m, Line x) {
  Line taps = {x[0], x[1], x[2]};
  for (int k = 0; k < m->span; k++) x[k] = weighted_sum(b, m->weights[k], 0.5, taps, 2, 1);
}
