// Toom-Cook's construction, over a few finite points and infinity.
#include "passes/schedule/winograd_matrices.h"

#include <math.h>

/// The coefficients of the product of (x - point) over all points but `skipped`.
static void expand_product(const double *points, int count, int skipped, double *coefficients) {
  coefficients[0] = 1;
  for (int k = 0, degree = 0; k < count; k++) {
    if (k == skipped) continue;
    for (int j = ++degree; j >= 0; j--)
      coefficients[j] = (j ? coefficients[j - 1] : 0) - points[k] * coefficients[j];
  }
  for (int j = 0; j <= count; j++)
    if (fabs(coefficients[j]) < 1e-12) coefficients[j] = 0;
}

WinogradMatrices winograd_matrices(int tile) {
  // ±1/√2 and ±√2 give half the rounding error of the textbook's ±1 and ±2.
  static const double POINTS[][WINOGRAD_LARGEST] = {
      {0, 1, -1}, {0, M_SQRT1_2, -M_SQRT1_2, M_SQRT2, -M_SQRT2}, {0, 1, -1, 2, -2, 0.5, -0.5}};
  if (tile == 1) return (WinogradMatrices){1, 1, {{1}}, {{1}}, {{1}}};
  const double *points = POINTS[tile / 2 - 1];
  int finite = tile + 1;
  WinogradMatrices m = {.tile = tile, .span = tile + 2};
  for (int k = 0; k <= finite; k++) expand_product(points, finite, k, m.input[k]);
  for (int k = 0; k < finite; k++) {
    double scale = 1, power = 1;
    for (int j = 0; j < finite; j++) scale *= j == k ? 1 : points[k] - points[j];
    for (int j = 0; j < WINOGRAD_LARGEST; j++, power *= points[k]) {
      if (j < 3) m.weights[k][j] = power / scale;
      if (j < tile) m.output[j][k] = power;
    }
  }
  m.weights[finite][2] = m.output[tile - 1][finite] = 1;
  return m;
}
