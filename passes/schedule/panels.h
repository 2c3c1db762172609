// The layout in which the register tile reads a right side.
#pragma once

#include "ir/builder.h"
#include "passes/analysis/constants.h"

/// [front..., depth..., n] as [front..., panels, depth..., width]. With several `packed` into a
/// lane, that many neighbours along the last axis of the depth lie side by side in each column.
///
/// Weights that are computed from narrower ones stay so: only what they are made of is stored.
Value *cut_into_panels(Builder *b, const Constants *constants, Value *weights, int front, int width,
                       int packed);
