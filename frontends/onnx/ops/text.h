// Conversions between strings and numbers.
#pragma once

#include "frontends/onnx/node.h"

Value *format_numbers(Builder *b, Value *x);
Value *parse_numbers(Builder *b, Value *x, Element to);
