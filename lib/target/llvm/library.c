// Each of LLVM's functions is defined here, as a jump through a slot that loading fills in. The
// build lists them in "llvm.functions", and names the library and the linker. A name that is not
// absolute is that of a file beside Cairn's own library.

#include "target/llvm/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#if defined(__x86_64__)
#define JUMP(slot) "jmp *" slot "(%rip)"
#elif defined(__aarch64__)
#define JUMP(slot) "adrp x16, " slot "; ldr x16, [x16, :lo12:" slot "]; br x16"
#else
#error "Cairn's compiler runs on x86-64 and AArch64"
#endif

#define FUNCTION(name)                                                                             \
  static void *slot_##name __attribute__((used));                                                  \
  __asm__(".pushsection .text; .p2align 2; .globl " #name "; .hidden " #name "; .type " #name      \
          ", %function; " #name ": " JUMP("slot_" #name) "; .popsection");
#include "llvm.functions"
#undef FUNCTION

typedef struct Slot {
  const char *name;
  void **address;
} Slot;

static const Slot slots[] = {
#define FUNCTION(name) {#name, &slot_##name},
#include "llvm.functions"
};

static char library_file[PATH_MAX], linker_file[PATH_MAX];

static void locate(const char *name, char path[PATH_MAX]) {
  Dl_info self;
  bool is_beside = *name != '/' && dladdr(slots, &self);
  const char *own = is_beside ? self.dli_fname : "";
  (void)snprintf(path, PATH_MAX, "%.*s%s", (int)(basename(own) - own), own, name);
}

const char *load_llvm(void) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static void *library;
  const char *why = NULL;
  pthread_mutex_lock(&lock);
  if (!library) {
    locate(CAIRN_LLVM, library_file);
    locate(CAIRN_LLD, linker_file);
    library = dlopen(library_file, RTLD_LAZY | RTLD_LOCAL);
    if (!library) why = dlerror();
    for (int k = 0; library && k < COUNT_OF(slots); k++)
      *slots[k].address = dlsym(library, slots[k].name);
  }
  pthread_mutex_unlock(&lock);
  return why;
}

bool need_llvm(Context *ctx) {
  const char *why = load_llvm();
  return !why || fail(ctx, NULL,
                      "cannot load LLVM: %s\n"
                      "  compiling needs the package libllvm%d, and memory to load it",
                      why, LLVM_VERSION_MAJOR);
}

const char *linker_path(void) { return linker_file; }
