// Numbers of a few bits, as ONNX Runtime packs them into bytes.
#pragma once

#include "frontends/onnx/node.h"

/// 2, 4 or 8.
int bits_attribute(Node *node, const char *name, int fallback);
/// The first `count` fields of the bytes along the last axis, from each byte's low bits up or down.
Value *unpacked(Builder *b, Value *bytes, int bits, const Dim *count, bool high_first);
/// The same as integers of a type that has so many bits.
Value *unpacked_as(Builder *b, Value *bytes, Element element, const Dim *count, bool high_first);
/// Tells the matmul that gives y what the node's `accuracy_level` allows.
void allow_rounding(Node *node, Value *y);
