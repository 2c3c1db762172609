// The cost model of the register tile, which packing and lowering share.
#pragma once

#include "dialect/target.h"

/// Whether a step on such parts is a product and then an addition, rather than one instruction.
bool adds_apart(Target target, Element part);
/// The target as a tile of such parts sees it: a product that is added apart takes a register.
Target target_for_parts(Target target, Element part);

/// Whether no register is left for a load of the next step.
bool fills_registers(Target target, int height, int vectors);

/// The width of the panels into which a right side with these many columns is cut.
int choose_tile_width(Target target, Element element, const Dim *rows, const Dim *columns);

/// How many rows a tile of this width takes at once.
int choose_tile_height(Target target, Element element, int width, const Dim *rows);

/// The same for a product that may have the hint {vectors} or {height}.
int hinted_tile_width(const Op *op, Target target, const Dim *rows, const Dim *columns);
int hinted_tile_height(const Op *op, Target target, int width, const Dim *rows);
/// A hint, kept between 1 and `most`, or else the fallback.
int64_t hint_of(const Op *op, const char *name, int64_t fallback, int64_t most);

/// The fewest rows that a tile gets when they are divided evenly into tiles of at most this height.
int shortest_tile(const Dim *rows, int height);

/// About the smallest that a size gets without being 0.
int64_t least_size(const Dim *size);
