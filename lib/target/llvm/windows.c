// A DLL has no entry point and imports only from the C library that comes with Windows, so linking
// one takes none of Microsoft's files.

#include "target/llvm/windows.h"

#include <errno.h>
#include <llvm-c/Core.h>
#include <string.h>

#include "target/llvm/command.h"
#include "target/llvm/library.h"
#include "target/llvm/llvm.h"

const char *stack_probe_symbol(const Artifact *artifact) {
  return arena_printf(artifact->ctx->arena, "%s.$probe", artifact->name);
}

/// A stack grows only when its pages are touched in turn. This touches the %rax bytes below its
/// caller's and changes no register. The usual one is in Microsoft's static library, and MinGW has
/// another of that name that also moves the stack pointer.
void add_stack_probe(const Artifact *artifact, LLVMModuleRef module) {
  const char *symbol = stack_probe_symbol(artifact);
  const char *assembly = arena_printf(artifact->ctx->arena,
                                      ".text\n.globl %s\n%s:\n"
                                      "  push %%rcx\n"
                                      "  push %%rax\n"
                                      "  lea 24(%%rsp), %%rcx\n"
                                      "  jmp 2f\n"
                                      "1:sub $4096, %%rcx\n"
                                      "  test %%al, (%%rcx)\n"
                                      "  sub $4096, %%rax\n"
                                      "2:cmp $4096, %%rax\n"
                                      "  ja 1b\n"
                                      "  sub %%rax, %%rcx\n"
                                      "  test %%al, (%%rcx)\n"
                                      "  pop %%rax\n"
                                      "  pop %%rcx\n"
                                      "  ret\n",
                                      symbol, symbol);
  LLVMSetModuleInlineAsm2(module, assembly, strlen(assembly));
}

static const Blob *run_linker(Command *command) {
  const char *output = run_command(command, linker_path(), "the linker",
                                   "install the package " LLD_PACKAGE ", or use --emit object");
  const Blob *file = output ? blob_map_file(command->ctx, output) : NULL;
  if (output && !file)
    fail(command->ctx, NULL, "cannot read the linker's output '%s': %s", output, strerror(errno));
  return file;
}

/// `exports` has a line for each symbol.
static const Blob *import_library(Context *ctx, const char *dll, const char *exports) {
  Command command = begin_command(ctx);
  DEFER(end_command, &command);
  const char *definition = arena_printf(ctx->arena, "LIBRARY \"%s\"\nEXPORTS\n%s", dll, exports);
  add_words(&command, WORDS("lld-link", "/machine:x64", "/implib:out", "/def:exports.def"));
  write_input(&command, "exports.def", definition, strlen(definition));
  return run_linker(&command);
}

/// All that generated code may call. The linker keeps those that it does.
static const Blob *c_library(Context *ctx) {
  static const char *const math[] = {"acos",  "acosh", "asin", "asinh", "atan", "atanh",
                                     "ceil",  "cos",   "cosh", "erf",   "exp",  "exp2",
                                     "floor", "fma",   "fmod", "log",   "pow",  "rint",
                                     "sin",   "sinh",  "sqrt", "tan",   "tanh", "trunc"};
  Text exports = {.arena = ctx->arena};
  text_append(&exports, "memcpy\nmemmove\nmemset\n");
  for (int k = 0; k < COUNT_OF(math); k++) text_printf(&exports, "%s\n%sf\n", math[k], math[k]);
  return import_library(ctx, "ucrtbase.dll", text_string(&exports));
}

static const char *model_exports(const Artifact *artifact) {
  return arena_printf(artifact->ctx->arena, "%s\n%s\n%s DATA\n", export_symbol(artifact, "run"),
                      export_symbol(artifact, "arena_size"),
                      export_symbol(artifact, "description"));
}

const Blob *link_dll(const Artifact *artifact, Blobs objects) {
  Context *ctx = artifact->ctx;
  FOR_EACH (name, artifact->externals.libraries)
    fail(ctx, NULL, "a DLL cannot be linked with the library '%s'\n  try: --emit c", name);
  const Blob *imports = ctx->failed ? NULL : c_library(ctx);
  if (!imports) return NULL;
  Command command = begin_command(ctx);
  DEFER(end_command, &command);
  add_words(&command, WORDS("lld-link", "/dll", "/noentry", "/nodefaultlib", "/noimplib", "/brepro",
                            "/threads:1", "/out:out", "/def:exports.def"));
  // Code with floats names this symbol, only so that Microsoft's linker adds support for them.
  add_words(&command, WORDS(arena_printf(ctx->arena, "/alternatename:_fltused=%s",
                                         stack_probe_symbol(artifact))));
  const char *definition = arena_printf(ctx->arena, "EXPORTS\n%s", model_exports(artifact));
  write_input(&command, "exports.def", definition, strlen(definition));
  for (int k = 0; k < objects.count; k++)
    add_file(&command, arena_printf(ctx->arena, "%d.obj", k), objects.items[k]->bytes,
             objects.items[k]->size);
  add_file(&command, "c.lib", imports->bytes, imports->size);
  return run_linker(&command);
}

Blobs llvm_emit_import_library(const Artifact *artifact, const char *dll) {
  Context *ctx = artifact->ctx;
  Blobs file = {0};
  if (strpbrk(dll, "\"\\<>:|?*\n") || !strchr(dll, '.')) {
    fail_as(ctx, FAULT_USAGE, NULL,
            "Windows would not find a DLL named '%s'\n  name it like model.dll", dll);
    return file;
  }
  const Blob *library = import_library(ctx, dll, model_exports(artifact));
  if (library) add_piece(ctx, &file, library->bytes, library->size, 0);
  return file;
}
