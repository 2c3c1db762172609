// Files and text. An artifact is first made with an empty place for its weights, which are then
// written straight into it, so neither LLVM nor the linker ever holds them.

#include <errno.h>
#include <fcntl.h>
#include <llvm-c/Core.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/format.h"
#include "runtime/section.h"
#include "support/integer.h"
#include "target/llvm/link.h"
#include "target/llvm/llvm.h"

/// In an object the weights' section has no bytes yet, and gets them at the end of the file.
static bool give_bytes(int file, Section *section) {
  struct stat status;
  if (fstat(file, &status) != 0) return false;
  Elf64_Shdr *header = &section->header;
  header->sh_type = SHT_PROGBITS;
  header->sh_offset = (uint64_t)round_up(status.st_size, CAIRN_ALIGNMENT);
  return ftruncate(file, (off_t)(header->sh_offset + header->sh_size)) == 0 &&
         write_at(file, header, sizeof *header, section->header_offset);
}

// These return false with `errno` set.

static bool write_weights(const Catalog *catalog, int file) {
  Section section;
  if (cairn_section_find(file, WEIGHTS_SECTION, &section) != SECTION_FOUND) {
    errno = ENOEXEC;
    return false;
  }
  if (section.header.sh_type == SHT_NOBITS && !give_bytes(file, &section)) return false;
  FOR_EACH (weight, catalog->weights) {
    uint64_t offset = section.header.sh_offset + weight->offset;
    if (!write_at(file, weight->blob->bytes, weight->blob->size, offset)) return false;
  }
  return true;
}

static bool fill_file(const Catalog *catalog, Products objects, bool shared, const char *path) {
  if (shared && !link_shared(catalog->module, objects, path)) return false;
  int file = open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return false;
  LLVMMemoryBufferRef only = objects.items[0];
  bool written = (shared || write_at(file, LLVMGetBufferStart(only), LLVMGetBufferSize(only), 0)) &&
                 write_weights(catalog, file);
  return close(file) == 0 && written;
}

/// A new, empty file beside `path`. NULL if there can be none.
static const char *create_draft(Context *ctx, const char *path) {
  for (int attempt = 0;; attempt++) {
    const char *draft = arena_printf(ctx->arena, "%s.%d.%d.tmp", path, (int)getpid(), attempt);
    int file = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file >= 0) return close(file) == 0 ? draft : NULL;
    if (errno != EEXIST) return NULL;
  }
}

static bool write_artifact(Op *module, LlvmOptions options, bool shared, const char *path) {
  Context *ctx = module->ctx;
  struct stat status;
  if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
    return fail(ctx, NULL, "cannot write '%s': it is not a regular file", path);
  const Catalog *catalog = prepare_module(module, options.name);
  if (!catalog) return false;
  Products objects =
      compile_units(catalog, (UnitOptions){PRODUCT_OBJECT, .divided = shared, .has_data = true});
  if (!objects.count) return false;

  const char *draft = create_draft(ctx, path);
  if (!draft || !fill_file(catalog, objects, shared, draft) || rename(draft, path) != 0) {
    fail(ctx, NULL, "cannot write '%s': %s", path, strerror(errno));
    if (draft) unlink(draft);
  }
  dispose_products(objects);
  return !ctx->failed;
}

bool llvm_write_shared(Op *module, LlvmOptions options, const char *path) {
  return write_artifact(module, options, true, path);
}

bool llvm_write_object(Op *module, LlvmOptions options, const char *path) {
  return write_artifact(module, options, false, path);
}

static bool print_code(Op *module, LlvmOptions options, Product product, Text *out) {
  const Catalog *catalog = prepare_module(module, options.name);
  if (!catalog) return false;
  Products texts = compile_units(catalog, (UnitOptions){.product = product});
  FOR_EACH (text, texts) text_append_bytes(out, LLVMGetBufferStart(text), LLVMGetBufferSize(text));
  dispose_products(texts);
  return !module->ctx->failed;
}

bool llvm_print_assembly(Op *module, LlvmOptions options, Text *out) {
  return print_code(module, options, PRODUCT_ASSEMBLY, out);
}

bool llvm_print_ir(Op *module, LlvmOptions options, Text *out) {
  return print_code(module, options, PRODUCT_IR, out);
}
