// lld runs as a program of its own, with no shell, in a temporary folder. Its output is mapped, and
// the folder removed.

#include "target/llvm/link.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <llvm-c/Core.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/format.h"
#include "target/llvm/machine.h"

typedef struct Command {
  Context *ctx;
  const char *folder;
  Texts words;
  Texts files; // to remove afterwards
} Command;

#define WORDS(...) LIST_OF(Texts, const char *, __VA_ARGS__)

static void add_words(Command *command, Texts words) {
  FOR_EACH (word, words) PUSH(command->ctx->arena, command->words, word);
}

static const char *temporary_path(Command *command, const char *name) {
  const char *path = arena_printf(command->ctx->arena, "%s/%s", command->folder, name);
  PUSH(command->ctx->arena, command->files, path);
  return path;
}

static void add_file(Command *command, const char *name, const void *bytes, size_t size) {
  const char *path = temporary_path(command, name);
  FILE *file = fopen(path, "we");
  bool written = file && fwrite(bytes, 1, size, file) == size;
  if ((file && fclose(file) != 0) || !written)
    fail(command->ctx, NULL, "cannot write '%s' for the linker: %s", path, strerror(errno));
  add_words(command, WORDS(name));
}

/// A library with nothing in it makes the output ask for libm, and for no version of it. So an
/// artifact depends neither on this machine's C library nor on having the target's at hand.
static void add_libm(Command *command, LLVMMemoryBufferRef object) {
  Elf64_Ehdr header;
  memcpy(&header, LLVMGetBufferStart(object), sizeof header);
  header.e_type = ET_DYN;
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  add_file(command, "libm.so.6", &header, sizeof header);
}

static void run_linker(Command *command) {
  Context *ctx = command->ctx;
  const char *log = temporary_path(command, "log");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT, 0600);
  posix_spawn_file_actions_addchdir_np(&actions, command->folder);
  add_words(command, WORDS(NULL));
  pid_t child;
  int status = 0, error = posix_spawn(&child, CAIRN_LLD, &actions, NULL,
                                      (char *const *)command->words.items, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error) {
    fail(ctx, NULL, "cannot run the linker %s: %s\n  install lld 19, or use --emit c", CAIRN_LLD,
         strerror(error));
    return;
  }
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return;
  const Blob *said = blob_map_file(ctx, log);
  int length = said && said->size ? (int)(said->size < 1024 ? said->size - 1 : 1024) : 0;
  fail(ctx, NULL, "the linker failed in %s: %.*s", command->folder, length,
       length ? (const char *)said->bytes : "");
}

static void add_inputs(Command *command, Products objects, Family family, bool shared) {
  add_words(command,
            WORDS(family == FAMILY_WASM ? "wasm-ld" : "ld.lld", "--threads=1", "-o", "out"));
  if (!shared)
    add_words(command, WORDS("-r"));
  else if (family != FAMILY_WASM)
    add_words(command, WORDS("-shared", "-znow"));
  else
    add_words(command, WORDS("--no-entry", "--export-dynamic", "--export=__heap_base",
                             "--export-table", "--growable-table", "--import-undefined",
                             "--stack-first", "-zstack-size=1048576"));
  for (int k = 0; k < objects.count; k++)
    add_file(command, arena_printf(command->ctx->arena, "%d.o", k),
             LLVMGetBufferStart(objects.items[k]), LLVMGetBufferSize(objects.items[k]));
  if (shared && family != FAMILY_WASM) add_libm(command, objects.items[0]);
}

static Linked read_output(Context *ctx, const char *path, bool has_hole) {
  Linked linked = {.file = blob_map_file(ctx, path)};
  int file = open(path, O_RDONLY | O_CLOEXEC);
  if (!linked.file || file < 0)
    fail(ctx, NULL, "cannot read the linker's output '%s': %s", path, strerror(errno));
  else if (has_hole && cairn_section_find(file, WEIGHTS_SECTION, &linked.weights) != SECTION_FOUND)
    fail_as(ctx, FAULT_BUG, NULL, "the linker left no place for the weights");
  if (file >= 0) close(file);
  return ctx->failed ? (Linked){0} : linked;
}

Linked link_objects(const Artifact *artifact, Products objects, bool shared) {
  Context *ctx = artifact->ctx;
  const char *parent = getenv("TMPDIR");
  if (!parent || !*parent) parent = P_tmpdir;
  Command command = {ctx, .folder =
                              mkdtemp((char *)arena_printf(ctx->arena, "%s/cairn-XXXXXX", parent))};
  Linked linked = {0};
  if (!command.folder) {
    fail(ctx, NULL, "cannot make a folder for the linker in '%s': %s\n  TMPDIR names another place",
         parent, strerror(errno));
    return linked;
  }
  Family family = family_of(target_of(artifact->variants.items[0]->module));
  const char *output = temporary_path(&command, "out");
  add_inputs(&command, objects, family, shared);
  if (!ctx->failed) run_linker(&command);
  if (!ctx->failed)
    linked = read_output(ctx, output, !artifact->weights_apart && family != FAMILY_WASM);
  FOR_EACH (path, command.files) unlink(path);
  rmdir(command.folder);
  return linked;
}
