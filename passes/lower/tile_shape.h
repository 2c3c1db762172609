// The cost model of the register tile, which packing and lowering share.
#pragma once

#include "dialect/target.h"

/// The width of the panels into which a right side with these many columns is cut.
int choose_tile_width(Target target, Element element, const Dim *columns);

/// How many rows a tile of this width takes at once.
int choose_tile_height(Target target, Element element, int width, const Dim *rows);
