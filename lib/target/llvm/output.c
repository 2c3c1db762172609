// The contents of files. An artifact is linked with a hole for its weights, whose own blobs then
// take the hole's place, so neither LLVM nor the linker ever holds them.

#include <string.h>

#include "runtime/format.h"
#include "target/llvm/link.h"
#include "target/llvm/llvm.h"
#include "target/llvm/machine.h"

static void append_leb128(Text *out, size_t number) {
  for (; number >= 0x80; number >>= 7) text_append_bytes(out, &(char){(char)(number | 0x80)}, 1);
  text_append_bytes(out, &(char){(char)number}, 1);
}

/// A WebAssembly module's data has no names, so a reader finds the description in a section.
static Text custom_section(const Artifact *artifact) {
  Text description = describe_artifact(artifact), section = {.arena = description.arena};
  size_t name_length = strlen(DESCRIPTION_SECTION);
  append_leb128(&section, 0);
  append_leb128(&section, 1 + name_length + description.length);
  append_leb128(&section, name_length);
  text_append(&section, DESCRIPTION_SECTION);
  text_append_bytes(&section, description.chars, description.length);
  return section;
}

static Blobs emit_binary(const Artifact *artifact, bool shared) {
  Context *ctx = artifact->ctx;
  Op *module = artifact->variants.items[0]->module;
  Blobs file = {0};
  if (!settle_target(module)) return file;
  Family family = family_of(target_of(module));
  if (shared && family == FAMILY_CORTEX_M) {
    fail_as(ctx, FAULT_USAGE, NULL, "%s has no shared libraries\n  try: --emit object",
            target_of(module).triple);
    return file;
  }
  if (shared && format_of(artifact) == FORMAT_MACH_O) {
    fail_as(ctx, FAULT_USAGE, NULL, "a library for %s needs Apple's linker\n  try: --emit object",
            target_of(module).triple);
    return file;
  }
  Blobs objects = compile_units(artifact, PRODUCT_OBJECTS);
  Linked linked = objects.count ? link_objects(artifact, objects, shared) : (Linked){0};
  if (!linked.file) return file;

  const char *bytes = linked.file->bytes;
  uint64_t rest = 0;
  if (linked.weights.size) {
    add_piece(ctx, &file, bytes, linked.weights.offset, 0);
    add_weights(artifact, &file, linked.weights.offset);
    rest = linked.weights.offset + artifact->weight_bytes;
  }
  add_piece(ctx, &file, bytes + rest, linked.file->size - rest, rest);
  if (family == FAMILY_WASM) {
    Text section = custom_section(artifact);
    add_piece(ctx, &file, section.chars, section.length, linked.file->size);
  }
  return file;
}

Blobs llvm_emit_shared(const Artifact *artifact) { return emit_binary(artifact, true); }
Blobs llvm_emit_object(const Artifact *artifact) { return emit_binary(artifact, false); }

Blobs llvm_emit_assembly(const Artifact *artifact) {
  return compile_units(artifact, PRODUCT_ASSEMBLY);
}
Blobs llvm_emit_ir(const Artifact *artifact) { return compile_units(artifact, PRODUCT_IR); }
