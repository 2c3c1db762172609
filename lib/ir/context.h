// The context owns all IR and remembers the first failure. One thread uses it at a time.
//
// After a failure, builders return a poison value and accessors return harmless ones, so code
// reads straight through and checks `ctx->failed` once, at the end of a node or a pass.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "support/guard.h"
#include "support/map.h"
#include "support/text.h"
#include "support/vec.h"

typedef struct cairn_context Context;
typedef struct cairn_dim Dim;
typedef struct Extensions Extensions;
typedef struct Fact Fact;
typedef struct cairn_op Op;
typedef struct OpInfo OpInfo;
typedef struct cairn_region Region;
typedef struct cairn_type Type;
typedef struct cairn_ssa Value;

/// Where an op came from: a place in a text, or a node of a model. NULL means unknown.
typedef struct Location {
  const char *file;
  int line, column;
  const char *node;      // the node's name, or else that of its first output
  const char *node_kind; // its operator, such as "Conv"
} Location;

typedef enum Fault {
  FAULT_INPUT, // the model, the text or a file was refused
  FAULT_USAGE, // an option was wrong
  FAULT_BUG,   // Cairn broke one of its own rules
} Fault;

typedef struct Diagnostic {
  Fault fault;
  const Location *location;
  const char *message; // no "error:", no location and no final newline; may have several lines
} Diagnostic;

/// What a pass did not do, and why; see ir/remark.h.
typedef struct Remark {
  const Op *module;
  const Location *location;
  const char *function; // that the op was in, once kernels are functions; else NULL
  const char *subject;  // the op's name
  const char *text;     // what follows the subject
} Remark;

typedef struct Cleanup {
  void (*run)(void *data, size_t size);
  void *data;
  size_t size;
} Cleanup;

/// A file that `blob_map_file` opened, and its `file_version` then.
typedef struct FileRead {
  const char *path, *version;
} FileRead;

typedef VEC(FileRead) FilesRead;

struct cairn_context {
  Arena *arena; // points at `storage`
  Arena storage;
  bool failed;
  Diagnostic error; // the first one, once `failed`
  Value *poison;
  Map dims, products, atoms, types;       // the interned ones
  const struct cairn_dim *small_dims[16]; // the constants that most lookups are for
  VEC(const Fact *) facts;                // see `dim_assume`
  Map strongest_facts;                    // by subject
  Map ops;                                // OpInfo by name
  Extensions *extensions;                 // what an embedder has added; see dialect/extension.h
  void (*on_failure)(Context *ctx);       // if set, told of the failure once it is final
  int holds;                              // see `hold_failure`
  VEC(Remark) remarks;
  void (*upgrade)(Op *op, int64_t version); // see dialect/upgrade.h
  uint32_t value_count;
  VEC(Cleanup) cleanups;
  FilesRead files_read;
};

/// Knows no ops yet: see `register_dialects`. NULL if there is no memory.
Context *context_create(void);
void context_destroy(Context *ctx);

/// An empty cleanup, which is run when the context is destroyed. Ask for it first, and then acquire
/// the resource and fill it in.
Cleanup *context_defer(Context *ctx);

/// Records a failure, unless there is one already. Returns false, for `return fail(...)`.
bool fail(Context *ctx, const Location *at, const char *pattern, ...) PRINTF_LIKE(3, 4);
bool fail_as(Context *ctx, Fault fault, const Location *at, const char *pattern, ...)
    PRINTF_LIKE(4, 5);
void fail_with(Context *ctx, Fault fault, const Location *at, const char *pattern, va_list values)
    PRINTF_LIKE(4, 0);

/// Between these two, a failure may still be withdrawn or reworded, so `on_failure` waits.
/// `release_failure` returns false if there is one.
void hold_failure(Context *ctx);
bool release_failure(Context *ctx);

/// Starts each public function that may allocate. The function returns the further argument, if
/// any, for a NULL context and once memory has run out, which may have left the IR torn.
#define ENTER(context, ...)                                                                        \
  Context *const entered = (context);                                                              \
  if (!entered || entered->arena->exhausted) return __VA_ARGS__;                                   \
  const int entered_holds = entered->holds;                                                        \
  GUARDED(guard, entered->arena) {                                                                 \
    fail_after_escape(entered, &guard, entered_holds);                                             \
    return __VA_ARGS__;                                                                            \
  }
#define CONTEXT_OF(handle) ((handle) ? (handle)->ctx : NULL)
void fail_after_escape(Context *ctx, const Guard *guard, int holds);

/// "Conv node 'stem'", "model.cairn:3:7", or "" for an unknown place.
const char *location_text(Context *ctx, const Location *at);
