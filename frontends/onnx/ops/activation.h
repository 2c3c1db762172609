// The activation functions that other families use too. Each takes a tensor or a scalar.
#pragma once

#include "frontends/onnx/node.h"

/// log(1 + x), accurate for a small x too. Not for an infinite one.
Value *log_one_plus(Builder *b, Value *x);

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

/// A function that an attribute names, as in a recurrent layer or a fused product.
typedef struct Activation {
  int function;
  int parameters; // how many of alpha and beta it takes. Selu's gamma is its beta
  double alpha, beta;
} Activation;
/// With its default parameters.
Activation activation_named(Node *node, const char *name);
Value *activate(Builder *b, Activation a, Value *x);
