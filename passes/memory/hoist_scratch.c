// Moves the buffers that kernels allocate into the entry function, where they can be planned.
//
//   func @kernel(%n: index) {              func @kernel(%n: index, %t: buffer<[n], f32>) {
//     %t = buffer.alloc : buffer<[n], f32>   ...
//     ...                            ->    }
//   }                                      %t = buffer.alloc : buffer<[n], f32>
//   call @kernel [n]                       call @kernel %t [n]
//
// In a parallel loop, a buffer first becomes each worker's slice of one outside the loop. A size
// that varies is replaced by its upper bound. Where there is none, the buffer lives in a slot.
#include "dialect/loop.h"
#include "ir/clone.h"
#include "passes/memory/size_bound.h"
#include "passes/passes.h"

enum { ALIGNMENT = 64 };

/// A bound past this many elements stands for "no limit" rather than for a size.
static const int64_t LARGEST_BOUND = INT64_C(1) << 28;

typedef struct Function {
  Op *op;
  Ops calls; // of it
  bool visited, uses_allocator;
  const Dim *workers; // the argument added for it, if any
} Function;

typedef struct Hoister {
  Context *ctx;
  Map functions; // by name
} Hoister;

static Function *callee_of(const Hoister *self, const Op *op) {
  return op->kind == OP_CALL ? map_get_text(&self->functions, op->symbol) : NULL;
}

static Op *parallel_loop_around(const Op *op) {
  Op *loop = enclosing(op, OP_FOR);
  while (loop && loop_kind(loop) != LOOP_PARALLEL) loop = enclosing(loop, OP_FOR);
  return loop;
}

/// Enough elements for `alloc` every time that it runs in `scope`, or NULL.
static const Dim *room_for(const Op *alloc, Op *scope) {
  const Dim *count = shape_product(alloc->ctx, shape_of(result(alloc, 0)));
  const Dim *room = bound_before(count, scope);
  bool is_vast = room && room->range.low > LARGEST_BOUND && count->range.low <= LARGEST_BOUND;
  return is_vast ? NULL : room;
}

/// Only the calling thread may use the allocator, so such a loop gives up its threads.
static void run_on_one_thread(Op *loop) {
  set_loop_kind(loop, LOOP_INDEPENDENT);
  Mapping mapping = {.ctx = loop->ctx};
  Ops inside = nested_ops(loop);
  FOR_EACH (op, inside) {
    if (op->kind != OP_WORKER) continue;
    map_symbol(&mapping, result(op, 0), dim_constant(loop->ctx, 0));
    op_erase(op);
  }
  remap_op(loop, &mapping);
}

static void replace_with_view(Op *alloc, Value *whole, const Dim *offset) {
  const Type *type = result(alloc, 0)->type;
  Builder b = builder_before(alloc);
  bool is_all = whole->type == type && dim_is(offset, 0);
  replace_op(alloc, is_all ? whole : emit_value(&b, OP_SUBVIEW, VALUES(whole), DIMS(offset), type));
}

static const Dim *current_worker(Op *loop, const Dim *workers) {
  Op *first = body_of(loop)->first;
  if (first->kind == OP_WORKER) return dim_symbol(result(first, 0));
  Builder b = builder_at_start(body_of(loop));
  Op *op = emit(&b, OP_WORKER, NO_VALUES, NO_DIMS);
  const Dim *worker = add_symbol_result(op, number(&b, 0), dim_add_int(workers, -1));
  result(op, 0)->name = "worker";
  return worker;
}

/// Slices start on cache lines, so that no two workers share one.
static void slice_per_worker(Op *alloc, Op *loop) {
  Element element = element_of(result(alloc, 0));
  int per_line = ALIGNMENT / element_bytes(element);
  const Dim *room = dim_max_int(room_for(alloc, loop), 0);
  const Dim *stride = dim_mul_int(dim_ceildiv_int(room, per_line), per_line);
  Builder b = builder_before(loop);
  b.location = alloc->location;
  const Dim *workers = shared_worker_count(enclosing(loop, OP_FUNC));
  Value *all = alloc_buffer(&b, element, SHAPE(dim_mul(workers, stride)));
  all->name = result(alloc, 0)->name;
  replace_with_view(alloc, all, dim_mul(current_worker(loop, workers), stride));
}

static void hold_in_slot(Function *function, Op *alloc) {
  Builder b = builder_at_start(body_of(function->op));
  b.location = alloc->location;
  Value *slot = emit_value(&b, OP_SLOT, NO_VALUES, NO_DIMS, slot_type(b.ctx));
  b = builder_before(alloc);
  Value *block = emit_value(&b, OP_RESIZE, VALUES(slot), NO_DIMS, result(alloc, 0)->type);
  set_text(block->op, "where", location_text(b.ctx, alloc->location));
  replace_op(alloc, block);
}

/// An argument's type cannot mention a symbol of the body, so callers pass the worker count.
static const Dim *workers_argument(Function *function) {
  if (function->workers) return function->workers;
  Region *body = body_of(function->op);
  int position = count_symbols(body->args);
  function->workers = add_symbol_arg(body, "threads", dim_constant(function->op->ctx, 1), NULL);
  Value *added = arg(body, body->args.count - 1);
  for (int k = body->args.count - 1; k > position; k--) body->args.items[k] = arg(body, k - 1);
  body->args.items[position] = added;
  renumber(body->args);
  FOR_EACH (site, function->calls) add_dim(site, shared_worker_count(enclosing(site, OP_FUNC)));
  return function->workers;
}

static const Dim *workers_as_argument(const Atom *leaf, void *function) {
  return leaf->symbol && defined_by(leaf->symbol, OP_WORKERS) ? workers_argument(function) : NULL;
}

static void pass_as_argument(Function *function, Op *alloc, const Dim *room) {
  Context *ctx = alloc->ctx;
  Region *body = body_of(function->op);
  Element element = element_of(result(alloc, 0));
  const char *name = result(alloc, 0)->name ? result(alloc, 0)->name : "scratch";
  room = dim_replace(room, workers_as_argument, function);
  Value *scratch = add_arg(body, buffer_type(ctx, element, SHAPE(room)));
  replace_with_view(alloc, scratch, dim_constant(ctx, 0));
  scratch->name = name;
  FOR_EACH (site, function->calls) {
    Mapping mapping = {.ctx = ctx};
    for (int k = 0; k < site->dims.count; k++)
      map_symbol(&mapping, arg(body, k), site->dims.items[k]);
    Builder b = builder_before(site);
    Value *memory = alloc_buffer(&b, element, SHAPE(mapped_dim(&mapping, room)));
    memory->name = name;
    add_operand(site, memory);
  }
}

static Ops find_allocs(const Op *function) {
  Ops allocs = {0};
  FOR_NESTED (op, function)
    if (op->kind == OP_ALLOC) PUSH(function->ctx->arena, allocs, op);
  return allocs;
}

static bool uses_allocator(const Hoister *self, const Op *op) {
  const Function *callee = callee_of(self, op);
  return op->kind == OP_RESIZE || (callee && callee->uses_allocator);
}

static void hoist_from_parallel_loops(const Hoister *self, Op *function) {
  Ops ops = nested_ops(function);
  FOR_EACH (op, ops) {
    if (op->kind != OP_ALLOC && !uses_allocator(self, op)) continue;
    Op *loop = parallel_loop_around(op);
    if (loop && (op->kind != OP_ALLOC || !room_for(op, loop))) run_on_one_thread(loop);
  }
  Ops allocs = find_allocs(function);
  FOR_EACH (alloc, allocs) {
    Op *loop = parallel_loop_around(alloc);
    if (loop && !self->ctx->failed) slice_per_worker(alloc, loop);
  }
}

static void hoist_to_callers(Function *function) {
  Ops allocs = find_allocs(function->op);
  FOR_EACH (alloc, allocs) {
    const Dim *room = room_for(alloc, function->op);
    if (room)
      pass_as_argument(function, alloc, room);
    else
      hold_in_slot(function, alloc);
  }
}

/// Callees come first, since what they hand up may have to go further.
static void visit(const Hoister *self, Function *function) {
  if (!function || function->visited) return;
  function->visited = true;
  Ops ops = nested_ops(function->op);
  FOR_EACH (op, ops) visit(self, callee_of(self, op));
  hoist_from_parallel_loops(self, function->op);
  if (!has_attr(function->op, "entry")) hoist_to_callers(function);
  FOR_NESTED (op, function->op) function->uses_allocator |= uses_allocator(self, op);
}

static void run(PassRun *pass) {
  Arena *arena = pass->ctx->arena;
  Hoister self = {.ctx = pass->ctx};
  FOR_OPS (op, body_of(pass->module)) {
    Function *function = NEW(arena, Function);
    function->op = op;
    map_put_text(arena, &self.functions, op->symbol, function);
  }
  FOR_NESTED (op, pass->module) {
    Function *callee = callee_of(&self, op);
    if (callee) PUSH(arena, callee->calls, op);
  }
  FOR_OPS (op, body_of(pass->module)) visit(&self, map_get_text(&self.functions, op->symbol));
}

const Pass hoist_scratch_pass = {
    .name = "hoist-scratch",
    .summary = "Have the entry function allocate the kernels' scratch, one slice per worker",
    .takes = AT(LOOP),
    .run = run,
};
