// lld runs as a program of its own, with no shell. It reads the objects from files in memory, so
// nothing is left behind.

#include "target/llvm/link.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <llvm-c/Core.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dialect/target.h"
#include "runtime/cpu.h"

typedef struct Command {
  Context *ctx;
  Texts words;
  posix_spawn_file_actions_t actions;
  Ints files; // to close afterwards
} Command;

bool write_at(int file, const void *bytes, uint64_t size, uint64_t offset) {
  for (uint64_t done = 0; done < size;) {
    ssize_t count = pwrite(file, (const char *)bytes + done, size - done, (off_t)(offset + done));
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) done += (uint64_t)count;
  }
  return true;
}

static void add_word(Command *command, const char *word) {
  PUSH(command->ctx->arena, command->words, word);
}

static int add_memory_file(Command *command, const void *bytes, size_t size) {
  int file = memfd_create("cairn", MFD_CLOEXEC);
  if (file >= 0) PUSH(command->ctx->arena, command->files, file);
  if (file < 0 || !write_at(file, bytes, size, 0))
    fail(command->ctx, NULL, "cannot make a file in memory for the linker: %s", strerror(errno));
  return file;
}

static void add_object(Command *command, LLVMMemoryBufferRef object) {
  int file = add_memory_file(command, LLVMGetBufferStart(object), LLVMGetBufferSize(object));
  posix_spawn_file_actions_adddup2(&command->actions, file, file); // keeps it open for lld
  add_word(command, arena_printf(command->ctx->arena, "/proc/self/fd/%d", file));
}

/// Links to the copy of a system library that this process uses. Without it, a reference would
/// bind to the oldest version of a function, or to nothing in a program that lacks the library.
static void add_system_library(Command *command, const char *name) {
  void *library = dlopen(name, RTLD_LAZY);
  const struct link_map *loaded;
  if (!library) return;
  if (dlinfo(library, RTLD_DI_LINKMAP, (void *)&loaded) == 0)
    add_word(command, arena_printf(command->ctx->arena, "%s", loaded->l_name));
  dlclose(library);
}

static void run_linker(Command *command) {
  int log = add_memory_file(command, NULL, 0), status = 0;
  if (command->ctx->failed) return;
  posix_spawn_file_actions_adddup2(&command->actions, log, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&command->actions, log, STDERR_FILENO);
  add_word(command, NULL);
  pid_t child;
  int error = posix_spawn(&child, CAIRN_LLD, &command->actions, NULL,
                          (char *const *)command->words.items, environ);
  if (error) {
    fail(command->ctx, NULL, "cannot run the linker %s: %s\n  install lld 19, or use --emit object",
         CAIRN_LLD, strerror(error));
    return;
  }
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return;
  char output[1024];
  ssize_t length = pread(log, output, sizeof output, 0);
  if (length > 0 && output[length - 1] == '\n') length--;
  fail(command->ctx, NULL, "the linker failed: %.*s", length > 0 ? (int)length : 0, output);
}

bool link_shared(const Op *module, Products objects, const char *path) {
  Command command = {.ctx = module->ctx};
  posix_spawn_file_actions_init(&command.actions);
  const char *words[] = {"ld.lld", "-shared", "--as-needed", "--threads=1", "-znow", "-o", path};
  for (int k = 0; k < COUNT_OF(words); k++) add_word(&command, words[k]);
  FOR_EACH (object, objects) add_object(&command, object);
  if (cairn_cpu_runs_triple(target_of(module).triple)) {
    add_system_library(&command, "libm.so.6");
    add_system_library(&command, "libc.so.6");
  }
  run_linker(&command);
  posix_spawn_file_actions_destroy(&command.actions);
  FOR_EACH (file, command.files) close((int)file);
  return !module->ctx->failed;
}
