// The runtime's allocator, for arenas, outputs and what cannot be planned.
#pragma once

#include "cairn/abi.h"

/// The two halves of a `cairn_allocator`. They ignore `user`, and a NULL block.
void *cairn_block_allocate(void *user, uint64_t size);
void cairn_block_release(void *user, void *block, uint64_t size);
