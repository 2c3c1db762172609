// The cost model of the register tile, which every product is made of.
#pragma once

#include "passes/schedule/schedule.h"

/// The instruction for the site's product: the given one if it suits, or else the target's best.
const Multiply *choose_multiply(const Site *site);

/// Adds `base` with each tile that is worth a try for these rows and columns, the best first and at
/// the cost of `base`. `rows` is NULL if they are many.
void propose_tiles(const Site *site, Schedule base, const Dim *rows, const Dim *columns,
                   Candidates *candidates);

/// The best of each, for a schedule that needs several tiles. `base` has the instruction.
int choose_tile_vectors(const Site *site, const Schedule *base, const Dim *rows,
                        const Dim *columns);
int choose_tile_height(const Site *site, const Schedule *base, int vectors, const Dim *rows);

/// In elements of the op's result.
int tile_width(Target target, const Op *op, int64_t vectors);
/// Of a product whose right side is packed already.
int packed_width(const Op *op, const Multiply *multiply);
/// Cycles for work whose arithmetic and whose reading from memory overlap.
double overlapped_cycles(Target target, double multiplies, double bytes);

/// Whether no register is left for a load of the next step.
bool fills_registers(Target target, const Multiply *multiply, int height, int vectors);
/// The fewest rows that a tile gets when they are divided evenly into tiles of at most this height.
int shortest_tile(const Dim *rows, int height);
