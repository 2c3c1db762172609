// Winograd's transforms along one axis, as scalar code. Each replaces its line by the result.
#pragma once

#include "dialect/arith.h"
#include "passes/schedule/winograd_matrices.h"

typedef Value *Line[WINOGRAD_LARGEST];

void transform_input_line(Builder *b, const WinogradMatrices *m, Line x);
void transform_output_line(Builder *b, const WinogradMatrices *m, Line x);
/// Of three integer taps. It gives twice their transform, which has no halves.
void transform_weight_line(Builder *b, const WinogradMatrices *m, Line x);
