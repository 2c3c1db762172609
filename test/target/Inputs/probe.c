// Calls a model's stack probe as a function with a large frame does. It must keep the registers.
#include <stdint.h>

int main(void) {
#ifdef _WIN32
  for (uint64_t size = 4096; size < 1 << 20; size = 3 * size + 8) {
    uint64_t rax = size, rcx = ~size;
    __asm__ volatile("call model.$probe; sub %0, %%rsp; movb $0, (%%rsp); add %0, %%rsp"
                     : "+a"(rax), "+c"(rcx)
                     :
                     : "memory");
    if (rax != size || rcx != ~size) return 1;
  }
#endif
  return 0;
}
