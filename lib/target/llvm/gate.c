// The gate's code is in gate.ll. This adds the parts that differ by model and by architecture.

#include "target/llvm/gate.h"

#include <inttypes.h>
#include <string.h>

#include "aarch64.ll.text"
#include "cairn/abi.h"
#include "gate.ll.text"
#include "runtime/cpu.h"
#include "runtime/format.h"
#include "target/llvm/machine.h"
#include "target/llvm/translate.h"
#include "target/llvm/windows.h"
#include "variants.ll.text"
#include "x86.ll.text"

static const char one_variant_text[] =
    "define internal ptr @choose_variant() alwaysinline { ret ptr @variants }\n";

/// WebAssembly has one floating-point mode, and firmware owns its processor's.
static const char plain_text[] =
    "define internal i64 @reset_mode() alwaysinline { ret i64 0 }\n"
    "define internal void @restore_mode(i64 %mode) alwaysinline { ret void }\n";

static Family family_in(const Artifact *artifact) {
  return family_of(target_of(artifact->variants.items[0]->module));
}

static void print_variant(const Catalog *catalog, Text *declarations, Text *table) {
  const char *run = function_symbol(catalog, catalog->entry);
  const char *query = function_symbol(catalog, catalog->arena_query);
  text_printf(declarations, "declare hidden i32 @%s(ptr, ptr, i32, ptr, i32)\n", run);
  text_printf(declarations, "declare hidden i32 @%s(ptr, ptr, i32, ptr)\n", query);
  Target target = target_of(catalog->module);
  CpuWords needs = cairn_cpu_needs(target.triple, target.features);
  text_printf(table, "%%variant { ptr @%s, ptr @%s, <%d x i32> <", run, query, CPU_WORD_COUNT);
  for (int k = 0; k < CPU_WORD_COUNT; k++)
    text_printf(table, "%si32 %" PRId32, k ? ", " : "", (int32_t)needs.at[k]);
  text_append(table, "> }, ");
}

const char *gate_source(const Artifact *artifact) {
  Text text = {.arena = artifact->ctx->arena}, table = text;
  Family family = family_in(artifact);
  text_append(&text, gate_ll_text);
  text_append(&text, can_probe(target_of(artifact->variants.items[0]->module)) ? variants_ll_text
                                                                               : one_variant_text);
  text_append(&text, family == FAMILY_X86       ? x86_ll_text
                     : family == FAMILY_AARCH64 ? aarch64_ll_text
                                                : plain_text);
  FOR_EACH (catalog, artifact->variants) print_variant(catalog, &text, &table);
  text_printf(&text,
              "@variants = internal constant [%d x %%variant] [%s%%variant zeroinitializer]\n"
              "@weights_size = private constant i64 %" PRIu64 "\n"
              "@weights_stamp = private constant i64 %" PRId64 "\n",
              artifact->variants.count + 1, text_string(&table),
              artifact->weights_apart ? WEIGHTS_HEADER_SIZE + artifact->weight_bytes : 0,
              (int64_t)artifact->weights_stamp);
  return text_string(&text);
}

void name_exports(const Artifact *artifact, LLVMModuleRef module) {
  const char *const suffixes[] = {"run", "arena_size"};
  for (int k = 0; k < COUNT_OF(suffixes); k++) {
    const char *symbol = export_symbol(artifact, suffixes[k]);
    LLVMSetValueName2(LLVMGetNamedFunction(module, suffixes[k]), symbol, strlen(symbol));
  }
}

static LLVMValueRef add_bytes(LLVMModuleRef module, const char *name, const char *bytes,
                              size_t size) {
  LLVMValueRef array = LLVMConstStringInContext2(LLVMGetModuleContext(module), bytes, size, true);
  LLVMValueRef global = LLVMAddGlobal(module, LLVMTypeOf(array), name);
  LLVMSetInitializer(global, array);
  LLVMSetGlobalConstant(global, true);
  return global;
}

/// The section takes no room in the object. One real byte after it makes the linker leave a hole
/// in its output, which output.c fills.
static void reserve_weights(const Artifact *artifact, LLVMModuleRef module) {
  const char *symbol = weights_symbol(artifact);
  const char *assembly = arena_printf(
      artifact->ctx->arena,
      ".section %s,\"a\",%%nobits\n.balign %d\n.globl %s\n.hidden %s\n%s:\n.zero %" PRIu64 "\n"
      ".section %s,\"a\",%%progbits,unique,1\n.byte 0\n",
      WEIGHTS_SECTION, CAIRN_ALIGNMENT, symbol, symbol, symbol, artifact->weight_bytes,
      WEIGHTS_SECTION);
  LLVMSetModuleInlineAsm2(module, assembly, strlen(assembly));
}

/// Only ELF's linker leaves such a hole.
static void copy_weights(const Artifact *artifact, LLVMModuleRef module) {
  const Blob *all = blob_allocate(artifact->ctx, NULL, artifact->weight_bytes);
  if (!all) return;
  FOR_EACH (weight, artifact->weights) {
    if (weight->blob->size)
      memcpy((char *)all->bytes + weight->offset, weight->blob->bytes, weight->blob->size);
  }
  LLVMValueRef global = add_bytes(module, weights_symbol(artifact), all->bytes, all->size);
  LLVMSetAlignment(global, CAIRN_ALIGNMENT);
  LLVMSetVisibility(global, LLVMHiddenVisibility);
}

void add_data(const Artifact *artifact, LLVMModuleRef module) {
  static const char *const sections[] = {[FORMAT_ELF] = DESCRIPTION_SECTION,
                                         [FORMAT_COFF] = COFF_DESCRIPTION_SECTION,
                                         [FORMAT_MACH_O] = ("__TEXT," MACH_O_DESCRIPTION_SECTION),
                                         [FORMAT_WASM] = NULL};
  FileFormat format = format_of(artifact);
  Text bytes = describe_artifact(artifact);
  LLVMValueRef description =
      add_bytes(module, export_symbol(artifact, "description"), bytes.chars, bytes.length);
  LLVMSetAlignment(description, 1);
  if (sections[format]) LLVMSetSection(description, sections[format]);
  if (format == FORMAT_COFF) add_stack_probe(artifact, module);
  if (!artifact->weights_apart)
    (format == FORMAT_ELF ? reserve_weights : copy_weights)(artifact, module);
}
