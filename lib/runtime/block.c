// Small blocks come from malloc. Large ones are mapped, so that they go back to the system when
// they are released and can lie on huge pages.

#include "runtime/block.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20, LARGE_BLOCK = 2 * HUGE_PAGE };

static size_t round_size(size_t size, size_t multiple) {
  return (size + multiple - 1) / multiple * multiple;
}

/// The block starts on a huge page but ends on a small one, so it takes no more than its size.
void *cairn_block_map(uint64_t size) {
  size = round_size(size, (size_t)sysconf(_SC_PAGESIZE));
  char *wide =
      mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (wide == MAP_FAILED) return NULL;
  size_t before = round_size((uintptr_t)wide, HUGE_PAGE) - (uintptr_t)wide;
  if (before) munmap(wide, before);
  munmap(wide + before + size, HUGE_PAGE - before);
  madvise(wide + before, size, MADV_HUGEPAGE);
  return wide + before;
}

void *cairn_block_allocate(void *user, uint64_t size) {
  (void)user;
  if (size > PTRDIFF_MAX) return NULL;
  if (size >= LARGE_BLOCK) return cairn_block_map(size);
  return aligned_alloc(CAIRN_ALIGNMENT, round_size(size, CAIRN_ALIGNMENT));
}

void cairn_block_release(void *user, void *block, uint64_t size) {
  (void)user;
  if (block && size >= LARGE_BLOCK)
    munmap(block, size);
  else
    free(block);
}
