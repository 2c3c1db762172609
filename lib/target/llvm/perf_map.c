#include "target/llvm/perf_map.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <llvm-c/Core.h>
#include <llvm-c/Object.h>
#include <string.h>
#include <unistd.h>

typedef struct Symbol {
  const char *name, *section;
  uint64_t offset, size;
} Symbol;

typedef VEC(Symbol) Symbols;

static Symbols functions_in(Context *ctx, const Blob *object) {
  Symbols symbols = {0};
  char *message = NULL;
  LLVMMemoryBufferRef bytes =
      LLVMCreateMemoryBufferWithMemoryRange(object->bytes, object->size, "", false);
  LLVMBinaryRef file = LLVMCreateBinary(bytes, NULL, &message); // the linker has read it already
  LLVMSymbolIteratorRef at = LLVMObjectFileCopySymbolIterator(file);
  LLVMSectionIteratorRef section = LLVMObjectFileCopySectionIterator(file);
  for (; at && !LLVMObjectFileIsSymbolIteratorAtEnd(file, at); LLVMMoveToNextSymbol(at)) {
    LLVMMoveToContainingSection(section, at);
    if (!LLVMGetSymbolSize(at) || LLVMObjectFileIsSectionIteratorAtEnd(file, section)) continue;
    Symbol symbol = {LLVMGetSymbolName(at), LLVMGetSectionName(section), LLVMGetSymbolAddress(at),
                     LLVMGetSymbolSize(at)}; // the names lie in the blob
    if (strstr(symbol.section, "text")) PUSH(ctx->arena, symbols, symbol);
  }
  LLVMDisposeSectionIterator(section);
  LLVMDisposeSymbolIterator(at);
  LLVMDisposeBinary(file);
  LLVMDisposeMemoryBuffer(bytes);
  return symbols;
}

/// The linker knows only the global symbols. Each of those tells where its section lies.
static void list_functions(Text *map, LLVMOrcLLJITRef linker, Symbols symbols) {
  Map starts = {0};
  FOR_EACH (symbol, symbols) {
    if (map_get_text(&starts, symbol.section)) continue;
    LLVMOrcExecutorAddress address = 0;
    LLVMConsumeError(LLVMOrcLLJITLookup(linker, &address, symbol.name));
    if (address) map_put_text(map->arena, &starts, symbol.section, (char *)address - symbol.offset);
  }
  FOR_EACH (symbol, symbols) {
    uintptr_t start = (uintptr_t)map_get_text(&starts, symbol.section);
    if (start)
      text_printf(map, "%" PRIx64 " %" PRIx64 " %s\n", start + symbol.offset, symbol.size,
                  symbol.name);
  }
}

void write_perf_map(Context *ctx, LLVMOrcLLJITRef linker, Blobs objects) {
  Text map = {.arena = ctx->arena};
  FOR_EACH (object, objects) list_functions(&map, linker, functions_in(ctx, object));
  // One write, as other threads and other compilers in this process may append too.
  const char *path = arena_printf(ctx->arena, "/tmp/perf-%d.map", (int)getpid());
  int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
  bool written = file >= 0 && write(file, text_string(&map), map.length) == (ssize_t)map.length;
  int cause = errno;
  if (file >= 0) close(file);
  if (!written) fail(ctx, NULL, "cannot write '%s': %s", path, strerror(cause));
}
