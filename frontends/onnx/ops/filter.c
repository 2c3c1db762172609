// The windows and filter banks of signal processing.
#include <math.h>

#include "frontends/onnx/node.h"

enum { HANN, HAMMING, BLACKMAN };

/// Σ weights[k] * cos(2πk i / n)
static Value *import_window(Node *node) {
  double weights[][3] = {
      [HANN] = {0.5, -0.5}, [HAMMING] = {25.0 / 46, -21.0 / 46}, [BLACKMAN] = {0.42, -0.5, 0.08}};
  Builder *b = node->b;
  if (node->variant == HAMMING && node->opset >= 29) {
    weights[HAMMING][0] = real_attribute(node, "alpha", 0.54F);
    weights[HAMMING][1] = -real_attribute(node, "beta", 0.46F);
  }
  const Dim *size = checked_size(b, dim_input(node, 0));
  const Dim *period = dim_add_int(size, int_attribute(node, "periodic", 1) ? 0 : -1);
  Value *angle =
      divide(b, scaled(b, cast(b, iota(b, size), F64), 2 * M_PI), scalar_of_dim(b, period, F64));
  Value *sum = like(b, angle, 0);
  for (int k = 0; k < 3; k++)
    sum = add(b, sum, scaled(b, unary(b, OP_COS, scaled(b, angle, k)), weights[node->variant][k]));
  return cast(b, sum, element_attribute(node, "output_datatype", F32));
}

enum { MEL_BREAK = 700 }; // hertz. The mel scale is a multiple of log(1 + f / MEL_BREAK)

static Value *mel_input(Node *node, int k) {
  Builder *b = node->b;
  Value *ratio = binary_real(b, OP_DIV, cast(b, scalar_input(node, k), F64), MEL_BREAK);
  return unary(b, OP_LOG, binary_real(b, OP_ADD, ratio, 1));
}

/// Triangles whose corners are evenly spaced in mels, and rounded down to frequency bins.
static Value *import_mel_weights(Node *node) {
  Builder *b = node->b;
  const Dim *bands = checked_size(b, dim_input(node, 0));
  const Dim *length = checked_size(b, dim_input(node, 1));
  Value *rate = cast(b, scalar_input(node, 2), F64);
  Value *low = mel_input(node, 3);
  const Dim *corners = dim_add_int(bands, 2);
  Value *step = divide(b, subtract(b, mel_input(node, 4), low), scalar_of_dim(b, corners, F64));
  Value *mels = add(b, multiply(b, cast(b, iota(b, corners), F64), step), low);
  Value *hertz = scaled(b, binary_real(b, OP_SUB, unary(b, OP_EXP, mels), 1), MEL_BREAK);
  Value *at = multiply(b, hertz, scalar_of_dim(b, dim_add_int(length, 1), F64));
  at = unary(b, OP_FLOOR, divide(b, at, rate));

  Value *bin = unsqueeze(b, cast(b, iota(b, dim_add_int(dim_floordiv_int(length, 2), 1)), F64), 1);
  Value *peak = slice(b, at, 0, number(b, 1), bands);
  Value *foot = where(b, less(b, bin, peak), slice(b, at, 0, number(b, 0), bands),
                      slice(b, at, 0, number(b, 2), bands));
  Value *height = divide(b, subtract(b, bin, foot), subtract(b, peak, foot));
  height = where(b, equal(b, peak, foot), cast(b, equal(b, bin, peak), F64),
                 binary_real(b, OP_MAX, height, 0));
  return cast(b, height, element_attribute(node, "output_datatype", F32));
}

const Operator filter_operators[] = {
    OPERATOR("BlackmanWindow", 1, 1, import_window, .variant = BLACKMAN),
    OPERATOR("HammingWindow", 1, 1, import_window, .variant = HAMMING),
    OPERATOR("HannWindow", 1, 1, import_window, .variant = HANN),
    OPERATOR("MelWeightMatrix", 5, 5, import_mel_weights),
    {0},
};
