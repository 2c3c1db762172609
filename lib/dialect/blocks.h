// How a graph.block_product keeps its weights.
#pragma once

#include "dialect/ops.h"

enum { BLOCK_LEFT, BLOCK_CODES, BLOCK_SCALES, BLOCK_ZEROS };
enum { SMALLEST_BLOCK = 16, WORD_BITS = 32, CODES_IN_STEP = 4 };

/// A mask and a shift turn a word into the four bytes that one step of a multiply instruction
/// takes. So byte j of a word holds its codes j, j + 4, ..., from the low bits up.
static inline int bit_of_code(int bits, int k) {
  return 8 * (k % CODES_IN_STEP) + bits * (k / CODES_IN_STEP);
}

/// The same for an i32 position along the whole depth.
Value *bit_of_code_at(Builder *b, int bits, Value *k);

bool verify_block_product(const Op *op);
