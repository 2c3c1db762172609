// When each buffer of the entry function holds something.
//
// Ops are numbered in the order of the text, and a buffer lives from its first use to its last,
// through any views. A use in a loop counts as the whole loop unless the buffer is allocated in it.
// The arms of an `if` follow each other, so what is private to each can share memory.
#include "passes/memory/plan/planner.h"

/// The moments at which an op starts and ends. They differ only if it has regions.
typedef struct Span {
  int start, end;
} Span;

static void number_ops(Liveness *liveness, Op *op, int *clock) {
  Span *span = NEW(op->ctx->arena, Span);
  map_put(op->ctx->arena, &liveness->spans, op, span);
  span->start = ++*clock;
  for (int k = 0; k < op->info->regions; k++) {
    FOR_OPS (inner, &op->regions[k]) number_ops(liveness, inner, clock);
  }
  span->end = op->info->regions ? ++*clock : span->start;
}

static Span span_of(const Liveness *liveness, const Op *op) {
  return *(const Span *)map_get(&liveness->spans, op);
}

int moment_of_symbol(const Liveness *liveness, const Value *symbol) {
  return symbol->op ? span_of(liveness, symbol->op).end
                    : span_of(liveness, symbol->region->owner).start;
}

static void live_through(const Liveness *liveness, Buffer *buffer, Op *op) {
  Span span = span_of(liveness, op);
  if (!buffer->first_op || span.start < buffer->first) {
    buffer->first_op = op;
    buffer->first = span.start;
  }
  if (!buffer->last_op || span.end > buffer->last) {
    buffer->last_op = op;
    buffer->last = span.end;
  }
}

/// The outermost loop that repeats `user` but not `alloc`, or else `user`.
static Op *extent_of_use(Op *user, const Op *alloc) {
  Op *extent = user;
  for (Op *op = user; op->parent != alloc->parent;) {
    op = parent_op(op);
    if (op->kind != OP_IF) extent = op;
  }
  return extent;
}

/// Whether the buffer could come out of `user` under another name.
static bool passes_on(const Op *user) {
  FOR_EACH (value, user->results)
    if (is_buffer(value->type)) return true;
  return has_trait(user, TERMINATOR);
}

static void follow_uses(const Liveness *liveness, Buffer *buffer) {
  Context *ctx = buffer->alloc->ctx;
  Values names = {0};
  PUSH(ctx->arena, names, result(buffer->alloc, 0));
  FOR_EACH (name, names) {
    FOR_EACH (user, name->users) {
      if (user->kind == OP_SUBVIEW)
        PUSH(ctx->arena, names, result(user, 0));
      else if (passes_on(user))
        fail(ctx, user->location,
             "a planned buffer cannot pass through '%s'\n"
             "  allocate it outside, or hold it in a slot",
             user->info->name);
      else
        live_through(liveness, buffer, extent_of_use(user, buffer->alloc));
    }
  }
}

Liveness find_liveness(Op *entry) {
  Liveness liveness = {0};
  int clock = -1;
  number_ops(&liveness, entry, &clock);
  FOR_NESTED (op, entry) {
    if (op->kind != OP_ALLOC) continue;
    Buffer *buffer = NEW(entry->ctx->arena, Buffer);
    buffer->alloc = op;
    buffer->first = buffer->last = span_of(&liveness, op).start;
    follow_uses(&liveness, buffer);
    PUSH(entry->ctx->arena, liveness.buffers, buffer);
  }
  return liveness;
}
