#include "support/guard.h"

#include <stdio.h>
#include <stdlib.h>

static _Thread_local Guard *innermost;

Guard *innermost_guard(void) { return innermost; }

void guard_begin(Guard *guard, Arena *arena) {
  guard->outer = innermost;
  guard->arena = arena;
  guard->deferred = NULL;
  guard->from_llvm = false;
  innermost = guard;
}

void guard_end(Guard *guard) { innermost = guard->outer; }

void deferred_begin(Deferred *deferred) {
  if (!innermost) return;
  deferred->outer = innermost->deferred;
  innermost->deferred = deferred;
}

void deferred_end(Deferred *deferred) {
  if (innermost) innermost->deferred = deferred->outer;
  deferred->run(deferred->data);
}

void escape(const char *cause) {
  if (!innermost) abort();
  (void)snprintf(innermost->cause, sizeof innermost->cause, "%s", cause ? cause : "");
  while (innermost->deferred) deferred_end(innermost->deferred);
  longjmp(innermost->landing, 1);
}
