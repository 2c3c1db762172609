// The cost model of the register tile, which packing and lowering share.
#pragma once

#include "dialect/target.h"

/// The width of the panels into which a right side with these many columns is cut.
int choose_tile_width(Target target, Element element, const Dim *rows, const Dim *columns);

/// How many rows a tile of this width takes at once.
int choose_tile_height(Target target, Element element, int width, const Dim *rows);

/// The fewest rows that a tile gets when they are divided evenly into tiles of at most this height.
int shortest_tile(const Dim *rows, int height);

/// About the smallest that a size gets without being 0.
int64_t least_size(const Dim *size);
