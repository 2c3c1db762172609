// Gives every buffer of the entry function a place in one arena, for any sizes.
//
//   %a = buffer.alloc : buffer<[16*n], f32>        %arena = buffer.arena : buffer<[128*n], u8>
//   %b = buffer.alloc : buffer<[16*n], f32>        %a = buffer.view %arena [0]
//   call @f %a, %b [n]                       ->    %b = buffer.view %arena [64*n]
//   %c = buffer.alloc : buffer<[16*n], f32>        call @f %a, %b [n]
//   call @f %b, %c [n]                             %c = buffer.view %arena [0]
//
// Sizes that cannot be bounded at the entry are planned in later slabs, each in a slot. The pass
// also leaves a function marked {arena_size}, and the plan as bytes in the module's {plan}. Its
// parts are in plan/; see docs/memory.md.
#include "ir/clone.h"
#include "passes/memory/plan/planner.h"
#include "passes/memory/size_bound.h"
#include "passes/passes.h"

enum { OPTION_POISON };
enum { MAX_NODES_SHOWN = 8 };

static bool check_hoisted(const Op *module, const Op *entry) {
  FOR_NESTED (op, module) {
    if (op->kind != OP_ALLOC) continue;
    const Op *owner = parent_op(op);
    while (owner->kind != OP_FUNC && !(owner->kind == OP_FOR && loop_kind(owner) == LOOP_PARALLEL))
      owner = parent_op(owner);
    if (owner != entry)
      return fail(op->ctx, op->location,
                  "plan-memory takes no 'buffer.alloc' in a kernel or in a parallel loop\n"
                  "  run hoist-scratch first");
  }
  return true;
}

static bool starts_work(const Op *op) {
  FOR_EACH (value, op->operands)
    if (defined_by(value, OP_ALLOC)) return true;
  return op->kind == OP_CALL || op->info->regions;
}

/// After the leading asserts, so that bad sizes get their own message and not one about the arena.
static Builder place_for_arena(const Op *entry) {
  Builder b = builder_at_start(body_of(entry));
  for (Op *op = body_of(entry)->first; op && !starts_work(op); op = op->next)
    if (op->kind == OP_ASSERT || op->kind == OP_WORKERS || is_leading_name(op)) b.before = op->next;
  return b;
}

static void replace_allocs(const Slab *slab, Value *block) {
  FOR_EACH (buffer, slab->buffers) {
    Builder b = builder_before(buffer->alloc);
    const Type *type = result(buffer->alloc, 0)->type;
    replace_op(buffer->alloc,
               emit_value(&b, OP_SUBVIEW, VALUES(block), DIMS(buffer->offset), type));
  }
}

static const Type *block_type(const Slab *slab) {
  return buffer_type(slab->bytes->ctx, U8, SHAPE(slab->bytes));
}

/// In a loop the block is kept for the next iteration, and released only once the loop is over.
static void release_after_use(const Op *entry, const Slab *slab, Value *slot) {
  const Buffer *latest = slab->buffers.items[0];
  FOR_EACH (buffer, slab->buffers)
    if (buffer->last > latest->last) latest = buffer;
  Op *last = latest->last_op;
  while (parent_op(last) != entry) last = parent_op(last);
  Builder b = builder_after(last);
  emit(&b, OP_RELEASE, VALUES(slot), NO_DIMS);
}

static Value *open_late_slab(const Op *entry, Slab *slab) {
  Op *first = slab->buffers.items[0]->alloc;
  Builder top = builder_at_start(body_of(entry)), b = builder_before(first);
  top.location = first->location;
  Value *slot = emit_value(&top, OP_SLOT, NO_VALUES, NO_DIMS, slot_type(b.ctx));
  lay_out_slab(&b, slab);
  Value *block = emit_value(&b, OP_RESIZE, VALUES(slot), NO_DIMS, block_type(slab));
  block->name = "slab";
  set_flag(block->op, "planned");
  set_text(block->op, "where", location_text(b.ctx, first->location));
  release_after_use(entry, slab, slot);
  return block;
}

/// NULL if there is nothing to put in it.
static Value *open_arena(const Op *entry, Slab *slab) {
  Builder b = place_for_arena(entry);
  lay_out_slab(&b, slab);
  if (!slab->buffers.count) return NULL;
  Value *block = emit_value(&b, OP_ARENA, NO_VALUES, NO_DIMS, block_type(slab));
  block->name = "arena";
  // An alloc among the leading asserts is not used there, and has to follow the arena.
  FOR_OPS (op, b.region) {
    if (op == block->op) break;
    if (op->kind == OP_ALLOC) op_insert(op, b.region, b.before);
  }
  return block;
}

static void add_size_function(Op *entry, const Slab *arena) {
  Op *function = add_function(parent_op(entry), "arena_size", entry->location);
  set_flag(function, "arena_size");
  Mapping mapping = {.ctx = entry->ctx};
  FOR_EACH (value, body_of(entry)->args)
    if (is_index(value->type))
      adopt_value(&mapping, value, add_arg(body_of(function), value->type));
  Builder b = builder_at_end(body_of(function));
  FOR_OPS (op, body_of(entry))
    if (op->kind == OP_WORKERS) clone_op(&b, op, &mapping);
  FOR_EACH (step, arena->steps) clone_op(&b, step, &mapping);
  emit(&b, OP_RETURN, NO_VALUES, DIMS(mapped_dim(&mapping, arena->bytes)));
}

static void note_node(Context *ctx, Texts *nodes, Map *seen, const char *node) {
  if (!*node) node = "a buffer of unknown origin";
  if (map_get_text(seen, node)) return;
  map_put_text(ctx->arena, seen, node, node);
  PUSH(ctx->arena, *nodes, node);
}

static Texts find_allocating_nodes(const Op *module, Slabs slabs) {
  Context *ctx = module->ctx;
  Texts nodes = {0};
  Map seen = {0};
  FOR_NESTED (op, module)
    if (op->kind == OP_RESIZE)
      note_node(ctx, &nodes, &seen,
                has_attr(op, "where") ? get_text(op, "where") : location_text(ctx, op->location));
  for (int k = 1; k < slabs.count; k++) {
    FOR_EACH (buffer, slabs.items[k]->buffers)
      note_node(ctx, &nodes, &seen, location_text(ctx, buffer->alloc->location));
  }
  return nodes;
}

static void refuse_allocation(Context *ctx, Texts nodes) {
  Text list = {.arena = ctx->arena};
  for (int k = 0; k < nodes.count && k < MAX_NODES_SHOWN; k++)
    text_printf(&list, "\n  %s", nodes.items[k]);
  if (nodes.count > MAX_NODES_SHOWN)
    text_printf(&list, "\n  and %d more", nodes.count - MAX_NODES_SHOWN);
  fail(ctx, NULL,
       "--no-alloc is given, but these need memory whose size has no bound before the call:%s\n"
       "  make such sizes constants of the model, or drop --no-alloc",
       text_string(&list));
}

static void run(PassRun *pass) {
  Op *module = pass->module, *entry = entry_function(module);
  if (!check_hoisted(module, entry) || !entry || has_attr(module, "plan")) return;
  Ops names = lead_with_names(entry);
  Liveness liveness = find_liveness(entry);
  Slabs slabs = assign_slabs(entry, &liveness);
  Texts allocating = find_allocating_nodes(module, slabs);
  if (allocating.count && has_attr(module, "no_alloc")) refuse_allocation(pass->ctx, allocating);
  if (pass->ctx->failed) return;

  Slab *arena = slabs.items[0];
  arena->steps = names;
  Values blocks = {0};
  FOR_EACH (slab, slabs)
    PUSH(pass->ctx->arena, blocks,
         slab == arena ? open_arena(entry, slab) : open_late_slab(entry, slab));
  if (pass->ctx->failed) return;
  set_blob(module, "plan", store_plan(entry, arena, allocating));
  add_size_function(entry, arena);

  bool debugs = pass->options[OPTION_POISON] || has_attr(module, "poison_memory");
  if (debugs) {
    FOR_EACH (buffer, liveness.buffers) poison_buffer(buffer);
  }
  for (int k = 0; k < slabs.count; k++)
    if (blocks.items[k]) replace_allocs(slabs.items[k], blocks.items[k]);
  if (debugs)
    check_plan_pass.run(
        &(PassRun){pass->ctx, module, .options = {check_plan_pass.options[0].fallback}});
}

const Pass plan_memory_pass = {
    .name = "plan-memory",
    .summary = "Place the entry function's buffers in one arena, for any sizes",
    .takes = AT(LOOP),
    .options = {{"poison", 0,
                 "run check-plan, and fill fresh and dead buffers with bytes of 0xff"}},
    .run = run,
};
