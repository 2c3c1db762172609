// The parts of Gemm, which its fused and quantised forms use too.
#pragma once

#include "frontends/onnx/node.h"

/// Input k, transposed if the attribute of this name says so.
Value *gemm_factor(Node *node, int k, const char *transposed);
Value *gemm(Node *node);
