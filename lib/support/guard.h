// The way out of a failure that no code reads straight through: there is no memory for an arena,
// or LLVM has given up. It leads back to the thread's innermost guard. Each public function sets
// one, so it never crosses a caller's frames.
//
//   GUARDED(guard, arena) return false; // where an escape lands
//   FILE *file = fopen(...);
//   DEFER(close_file, file);            // for what no arena owns
#pragma once

#include <setjmp.h>
#include <stdbool.h>

#include "support/arena.h"

typedef struct Deferred {
  void (*run)(void *data);
  void *data;
  struct Deferred *outer;
} Deferred;

typedef struct Guard {
  jmp_buf landing;
  struct Guard *outer;
  Arena *arena; // in the end, frees the scratch arenas that an escape leaves behind. May be NULL
  Deferred *deferred;
  bool from_llvm;  // the escape left LLVM half way, so what it was working on must not be touched
  char cause[256]; // "" if it is a lack of memory
} Guard;

/// Sets a guard until the end of the block. The statement that follows runs after an escape.
#define GUARDED(guard, its_arena)                                                                  \
  Guard guard __attribute__((cleanup(guard_end)));                                                 \
  guard_begin(&(guard), its_arena);                                                                \
  if (setjmp((guard).landing))

/// Runs `run(data)` at the end of the block, or as an escape leaves it. It must not allocate.
#define DEFER(run, data)                                                                           \
  Deferred deferred_##run __attribute__((cleanup(deferred_end))) = {run, data, NULL};              \
  deferred_begin(&deferred_##run)

/// NULL if the thread has none.
Guard *innermost_guard(void);
/// `cause` is NULL for a lack of memory. With no guard, this aborts.
_Noreturn void escape(const char *cause);

void guard_begin(Guard *guard, Arena *arena);
void guard_end(Guard *guard);
void deferred_begin(Deferred *deferred);
void deferred_end(Deferred *deferred);
