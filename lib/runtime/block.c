// Small blocks come from malloc. Large ones are mapped, so that they go back to the system when
// they are released and can lie on huge pages.

#include "runtime/block.h"

#include "runtime/system.h"

enum { LARGE_BLOCK = 4 << 20 };

void *cairn_block_allocate(void *user, uint64_t size) {
  (void)user;
  if (size > PTRDIFF_MAX) return NULL;
  if (size >= LARGE_BLOCK) return cairn_map_pages(size);
  return cairn_aligned_allocate(CAIRN_ALIGNMENT,
                                (size + CAIRN_ALIGNMENT - 1) / CAIRN_ALIGNMENT * CAIRN_ALIGNMENT);
}

void cairn_block_release(void *user, void *block, uint64_t size) {
  (void)user;
  if (block && size >= LARGE_BLOCK)
    cairn_unmap(block, size);
  else
    cairn_aligned_free(block);
}
