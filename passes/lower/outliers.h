// The steps that `split-outliers` has taken out of a product's panels.
#pragma once

#include "passes/lower/microkernel.h"
#include "passes/schedule/contraction.h"

/// Adds them to the sums of a tile in this panel, counting those of all groups. `left_offset` is
/// that of the tile's first row, at the first step of the whole depth.
void add_outliers(Lowering *l, const Contraction *c, const Tile *tile, const Dim *panel,
                  const Dim *left_offset, Value *sums);
