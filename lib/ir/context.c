#include "ir/context.h"

#include <stdlib.h>

#include "ir/op.h"

Context *context_create(void) {
  Context *ctx = calloc(1, sizeof *ctx);
  if (!ctx) return NULL;
  ctx->arena = &ctx->storage;
  GUARDED(guard, ctx->arena) {
    context_destroy(ctx);
    return NULL;
  }
  ctx->poison = value_create(tensor_type(ctx, F32, NO_SHAPE));
  return ctx;
}

void context_destroy(Context *ctx) {
  if (!ctx) return;
  for (int k = ctx->cleanups.count - 1; k >= 0; k--) {
    Cleanup cleanup = ctx->cleanups.items[k];
    if (cleanup.run) cleanup.run(cleanup.data, cleanup.size);
  }
  arena_release(ctx->arena);
  free(ctx);
}

Cleanup *context_defer(Context *ctx) {
  PUSH(ctx->arena, ctx->cleanups, (Cleanup){0});
  return &ctx->cleanups.items[ctx->cleanups.count - 1];
}

static void announce_failure(Context *ctx) {
  void (*tell)(Context *) = ctx->on_failure;
  if (!tell || !ctx->failed || ctx->holds) return;
  ctx->on_failure = NULL;
  tell(ctx);
}

void hold_failure(Context *ctx) { ctx->holds++; }

bool release_failure(Context *ctx) {
  ctx->holds--;
  announce_failure(ctx);
  return !ctx->failed;
}

void fail_with(Context *ctx, Fault fault, const Location *at, const char *pattern, va_list values) {
  if (ctx->failed) return;
  Text message = {.arena = ctx->arena};
  text_vprintf(&message, pattern, values);
  ctx->error = (Diagnostic){fault, at, text_string(&message)};
  ctx->failed = true;
  announce_failure(ctx);
}

bool fail(Context *ctx, const Location *at, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  fail_with(ctx, FAULT_INPUT, at, pattern, values);
  va_end(values);
  return false;
}

bool fail_as(Context *ctx, Fault fault, const Location *at, const char *pattern, ...) {
  va_list values;
  va_start(values, pattern);
  fail_with(ctx, fault, at, pattern, values);
  va_end(values);
  return false;
}

void fail_after_escape(Context *ctx, const Guard *guard, int holds) {
  ctx->holds = holds;
  if (*guard->cause) {
    fail_as(ctx, FAULT_BUG, NULL, "LLVM gave up: %s", guard->cause);
  } else {
    arena_exhaust(ctx->arena);
    ctx->error = (Diagnostic){FAULT_INPUT, NULL, "out of memory"};
    ctx->failed = true;
  }
  announce_failure(ctx);
}

const char *location_text(Context *ctx, const Location *at) {
  if (!at) return "";
  if (at->node && at->node_kind)
    return arena_printf(ctx->arena, "%s node '%s'", at->node_kind, at->node);
  if (!at->file) return "";
  return at->line ? arena_printf(ctx->arena, "%s:%d:%d", at->file, at->line, at->column) : at->file;
}
