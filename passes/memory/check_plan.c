// Checks a memory plan, and shares no reasoning with the planner. It changes nothing.
//
// It rehearses the entry function at several sizes, taking both arms of each `if` and two turns
// of each loop. The first use of a buffer spoils any other on the same bytes, and to use a spoiled
// buffer is the error. It must run right after `plan-memory`, while each buffer is still one view
// of the arena or of a {planned} block.
#include <inttypes.h>

#include "dialect/loop.h"
#include "ir/print.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { ALIGNMENT = 64, MAX_REPEATED_DEPTH = 8 };

/// How far above its least value a symbol is put, unless its upper bound is nearer.
static const int64_t STEPS[] = {0, 1, 2, 3, 7, 16, 17, 64, 100, 1000};

/// One buffer, for one run of the op that makes it.
typedef struct Tenant {
  const Value *view;
  int64_t begin, end;
  bool used;
  const struct Tenant *spoiled_by;
  struct Block *block;
} Tenant;

typedef struct Block {
  int64_t size;
  bool released;
  VEC(Tenant *) intact;
} Block;

typedef struct Rehearsal {
  Context *ctx;
  Arena arena;
  int round;
  uint64_t random;
  const Dim *workers;
  Map values;  // of symbols, as constant dims
  Map blocks;  // by buffer, and by slot
  Map tenants; // by view, and by any view of that
  Text sizes;  // the entry's symbols, for messages
} Rehearsal;

static const Dim *value_of(const Atom *leaf, void *rehearsal) {
  return map_get(&((Rehearsal *)rehearsal)->values, leaf->symbol);
}

static int64_t evaluate(Rehearsal *self, const Dim *d) {
  return dim_replace(d, value_of, self)->constant;
}

static int64_t bytes_of(Rehearsal *self, const Value *buffer) {
  const Dim *count = shape_product(self->ctx, shape_of(buffer));
  return max_int(evaluate(self, dim_mul_int(count, element_bytes(element_of(buffer)))), 0);
}

/// The first rounds give all symbols the same step; later ones mix the smaller steps.
static int64_t next_step(Rehearsal *self) {
  self->random = self->random * 2862933555777941757U + 3037000493U;
  if (self->round < COUNT_OF(STEPS)) return STEPS[self->round];
  return STEPS[(self->random >> 33) % (COUNT_OF(STEPS) - 1)];
}

/// False if no value meets the bounds, so that the code from here on cannot run.
static bool choose_values(Rehearsal *self, Values values) {
  FOR_EACH (symbol, values) {
    if (!is_index(symbol->type)) continue;
    int64_t high = symbol->upper ? evaluate(self, symbol->upper) : INT64_MAX;
    int64_t low = symbol->lower ? evaluate(self, symbol->lower) : min_int(high, 0);
    if (low > high) return false;
    low = max_int(low, min_int(high, -1));
    const Dim *value =
        dim_constant(self->ctx, low + min_int(next_step(self), high - max_int(low, 0)));
    if (defined_by(symbol, OP_DIM))
      value = dim_constant(self->ctx, evaluate(self, symbol->op->dims.items[0]));
    if (defined_by(symbol, OP_WORKERS)) value = self->workers;
    map_put(&self->arena, &self->values, symbol, value);
  }
  return true;
}

static const char *describe(const Rehearsal *self, const Tenant *tenant) {
  return arena_printf(self->ctx->arena, "%%%s (bytes %" PRId64 " to %" PRId64 ")",
                      tenant->view->name ? tenant->view->name : "?", tenant->begin, tenant->end);
}

static void report(const Rehearsal *self, const Op *op, const Tenant *tenant, const char *fault) {
  fail_as(self->ctx, FAULT_BUG, op->location, "the memory plan is wrong: %s %s%s",
          describe(self, tenant), fault, text_string(&self->sizes));
}

static void open_block(Rehearsal *self, const Op *op) {
  Block *block = NEW(&self->arena, Block);
  block->size = bytes_of(self, result(op, 0));
  map_put(&self->arena, &self->blocks, result(op, 0), block);
  if (op->kind == OP_RESIZE) map_put(&self->arena, &self->blocks, operand(op, 0), block);
}

static void make_view(Rehearsal *self, const Op *op) {
  Tenant *tenant = map_get(&self->tenants, operand(op, 0));
  Block *block = map_get(&self->blocks, operand(op, 0));
  if (block) {
    int64_t begin = evaluate(self, op->dims.items[0]);
    tenant = NEW(&self->arena, Tenant);
    *tenant = (Tenant){.view = result(op, 0), .begin = begin, .block = block};
    tenant->end = begin + bytes_of(self, result(op, 0));
  }
  if (tenant) map_put(&self->arena, &self->tenants, result(op, 0), tenant);
}

static void move_in(Rehearsal *self, const Op *op, Tenant *tenant) {
  Block *block = tenant->block;
  tenant->used = true;
  if (tenant->begin % ALIGNMENT) report(self, op, tenant, "is not aligned");
  if (tenant->begin < 0 || tenant->end > block->size)
    report(self, op, tenant, "lies outside its block");
  if (tenant->begin == tenant->end) return;
  int kept = 0;
  FOR_EACH (other, block->intact) {
    if (other->begin < tenant->end && tenant->begin < other->end)
      other->spoiled_by = tenant;
    else
      block->intact.items[kept++] = other;
  }
  block->intact.count = kept;
  PUSH(&self->arena, block->intact, tenant);
}

static void use_operands(Rehearsal *self, const Op *op) {
  FOR_EACH (value, op->operands) {
    Tenant *tenant = map_get(&self->tenants, value);
    if (tenant && !tenant->used) move_in(self, op, tenant);
  }
  FOR_EACH (value, op->operands) {
    const Tenant *tenant = map_get(&self->tenants, value);
    if (tenant && tenant->block->released) report(self, op, tenant, "has been released");
    if (!tenant || !tenant->spoiled_by) continue;
    const char *other = describe(self, tenant->spoiled_by);
    report(self, op, tenant, arena_printf(self->ctx->arena, "overlaps %s", other));
  }
}

static void rehearse_op(Rehearsal *self, const Op *op) {
  if (op->kind == OP_RESIZE || op->kind == OP_RELEASE) {
    Block *earlier = map_get(&self->blocks, operand(op, 0));
    if (earlier) earlier->released = true;
  }
  if (op->kind == OP_ARENA || (op->kind == OP_RESIZE && has_attr(op, "planned")))
    open_block(self, op);
  else if (op->kind == OP_SUBVIEW)
    make_view(self, op);
  else
    use_operands(self, op);
}

/// `loops` is how many lie around the region.
static void rehearse_region(Rehearsal *self, const Region *region, int loops) {
  FOR_OPS (op, region) {
    bool is_loop = op->info->regions && op->kind != OP_IF;
    int turns = is_loop && loops < MAX_REPEATED_DEPTH ? 2 : 1;
    for (int k = 0; k < turns * op->info->regions; k++) {
      const Region *inner = &op->regions[k % op->info->regions];
      if (choose_values(self, inner->args)) rehearse_region(self, inner, loops + is_loop);
    }
    if (self->ctx->failed || !choose_values(self, op->results)) return;
    rehearse_op(self, op);
  }
}

static void rehearse(const Op *entry, int round) {
  Rehearsal self = {.ctx = entry->ctx, .round = round, .random = round};
  self.sizes.arena = &self.arena;
  self.workers = dim_constant(self.ctx, 1 + round % 7);
  Values args = body_of(entry)->args;
  if (choose_values(&self, args)) {
    for (int k = 0; k < count_symbols(args); k++) {
      const Dim *symbol = dim_symbol(args.items[k]);
      text_printf(&self.sizes, "%s %s = %" PRId64, k ? "," : " at", dim_text(symbol),
                  evaluate(&self, symbol));
    }
    rehearse_region(&self, body_of(entry), 0);
  }
  arena_release(&self.arena);
}

enum { OPTION_ROUNDS };

static void run(PassRun *pass) {
  const Op *entry = entry_function(pass->module);
  for (int round = 0; entry && round < pass->options[OPTION_ROUNDS] && !pass->ctx->failed; round++)
    rehearse(entry, round);
}

const Pass check_plan_pass = {
    .name = "check-plan",
    .summary = "Check that no two planned buffers overlap while both are alive",
    .takes = AT(LOOP),
    .options = {{"rounds", 24, "how many sets of sizes to try"}},
    .run = run,
};
