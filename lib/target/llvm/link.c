// Linking with lld. Its output is mapped, so it outlasts its folder.

#include "target/llvm/link.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "runtime/format.h"
#include "target/llvm/command.h"
#include "target/llvm/library.h"
#include "target/llvm/machine.h"
#include "target/llvm/windows.h"

/// A library with nothing in it makes the output ask for that name, and for no version. So an
/// artifact depends neither on this machine's libraries nor on having the target's at hand.
static void add_library(Command *command, const char *name, const Blob *object) {
  Elf64_Ehdr header;
  memcpy(&header, object->bytes, sizeof header);
  header.e_type = ET_DYN;
  header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
  add_file(command, name, &header, sizeof header);
}

static void add_inputs(Command *command, const Artifact *artifact, Blobs objects, Family family,
                       bool shared) {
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
  if (shared && family == FAMILY_AARCH64) add_words(command, WORDS("--fix-cortex-a53-843419"));
  for (int k = 0; k < objects.count; k++)
    add_file(command, arena_printf(command->ctx->arena, "%d.o", k), objects.items[k]->bytes,
             objects.items[k]->size);
  if (!shared || family == FAMILY_WASM) return;
  add_library(command, "libm.so.6", objects.items[0]);
  FOR_EACH (name, artifact->externals.libraries)
    if (strcmp(name, "libm.so.6") != 0) add_library(command, name, objects.items[0]);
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

Linked link_objects(const Artifact *artifact, Blobs objects, bool shared) {
  Context *ctx = artifact->ctx;
  if (is_one_unit(artifact)) return (Linked){.file = objects.items[0]};
  if (is_dll(artifact)) return (Linked){.file = link_dll(artifact, objects)};
  Command command = begin_command(ctx);
  DEFER(end_command, &command);
  Family family = family_of(target_of(artifact->variants.items[0]->module));
  add_inputs(&command, artifact, objects, family, shared);
  const char *output = run_command(&command, linker_path(), "the linker",
                                   "install the package " LLD_PACKAGE ", or use --emit c");
  bool has_hole = !artifact->weights_apart && family != FAMILY_WASM;
  return output ? read_output(ctx, output, has_hole) : (Linked){0};
}
