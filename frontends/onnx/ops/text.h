// The work on strings that other families use too.
#pragma once

#include "cairn/abi.h"
#include "frontends/onnx/node.h"

Value *format_numbers(Builder *b, Value *x);
Value *parse_numbers(Builder *b, Value *x, Element to);

/// Takes up to three scalars of 64 bits, and gives an i64.
Value *ask(Builder *b, cairn_helper helper, Values arguments);
/// The text, in the shape of `type`.
Value *text_constant(Node *node, const Type *type, const char *text);

/// Counts the pieces of one string and, unless `pieces` is NULL, stores them in that row.
typedef Value *Splitter(Node *node, Value *text, Value *pieces, Index row);
typedef struct Split {
  Value *pieces, *counts;
} Split;
/// Splits each string of input 0 along a new last axis.
Split split_each(Node *node, Splitter *splitter, const char *padding);
