// The activation functions that other families use too. Each takes a tensor or a scalar.
#pragma once

#include "frontends/onnx/compose.h"

Value *relu(Builder *b, Value *x);
Value *leaky_relu(Builder *b, Value *x, double alpha);
Value *thresholded_relu(Builder *b, Value *x, double alpha);
Value *elu(Builder *b, Value *x, double alpha);
Value *sigmoid(Builder *b, Value *x);
Value *hard_sigmoid(Builder *b, Value *x, double alpha, double beta);
Value *softplus(Builder *b, Value *x);
Value *softsign(Builder *b, Value *x);
/// x * sigmoid(alpha * x)
Value *swish(Builder *b, Value *x, double alpha);
Value *gelu(Builder *b, Value *x);
/// The approximation of `gelu` by tanh.
Value *tanh_gelu(Builder *b, Value *x);
