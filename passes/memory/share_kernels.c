// share-kernels: makes one function of kernels that differ only in their symbolic sizes, in the
// part of a larger buffer that they read, or in the nodes that their errors name.
//
//   func @a(%n: index, %x: buffer<[n - 2]>)        func @a(%m: index, %x: buffer<[m]>)
//   func @b(%n: index, %x: buffer<[n - 4]>)   =>   call @a %x [n - 2]
//   call @a %x [n]                                 call @a %y [n - 4]
//   call @b %y [n]
//
// Each kernel is copied with arguments in place of those, and copies that are twins replace their
// originals. A kernel that is like no other stays as it is. Schedules are chosen before, for each
// layer's own sizes, and kernels whose schedules differ stay apart.
#include "dialect/target.h"
#include "ir/clone.h"
#include "ir/print.h"
#include "passes/analysis/twins.h"
#include "passes/memory/own_sizes.h"
#include "passes/passes.h"
#include "support/integer.h"

/// A smaller offset may be a neighbour's, whose loads are best planned together.
enum { LEAST_OFFSET = 64 };

typedef struct Kernel Kernel;
typedef VEC(Kernel *) Kernels;

struct Kernel {
  Op *original, *general;
  Dims passed;   // for the symbols of `general`, in terms of those of `original`
  Texts wheres;  // of its asserts, in order
  Kernels twins; // in the first of them, all
};

// --- The general form

static const Dim *bound_at(Context *ctx, int64_t end) {
  return end == UNBOUNDED_BELOW || end == UNBOUNDED_ABOVE ? NULL : dim_constant(ctx, end);
}

static const Dim *add_parameter(Kernel *k, const char *name, const Dim *passed, Interval range) {
  Context *ctx = passed->ctx;
  PUSH(ctx->arena, k->passed, passed);
  return add_symbol_arg(body_of(k->general), name, bound_at(ctx, range.low),
                        bound_at(ctx, range.high));
}

/// The bounds are loose enough to be the same in each layer.
static void generalize_symbol(Kernel *k, Value *symbol, Mapping *mapping) {
  const Dim *size = own_size(k->original, symbol);
  if (size == dim_symbol(symbol)) {
    PUSH(size->ctx->arena, k->passed, size);
    adopt_value(mapping, symbol, add_arg(body_of(k->general), symbol->type));
    return;
  }
  Interval range = {size->range.low < 0 ? UNBOUNDED_BELOW : 0,
                    max_int(size->range.high, dim_symbol(symbol)->range.high)};
  map_symbol(mapping, symbol,
             symbol_from_size(size, add_parameter(k, dim_text(size), size, range)));
}

/// Whether a view's position along an axis is far into a buffer, for elementwise ops to read.
static bool is_far_offset(const Op *op, const Dim *position) {
  if (op->kind != OP_VIEW || has_attr(op, "fill") || !defined_by(operand(op, 0), OP_READ))
    return false;
  FOR_EACH (user, result(op, 0)->users)
    if (!has_trait(user, ELEMENTWISE)) return false;
  return position->constant >= LEAST_OFFSET && !position->newest;
}

static Dims add_offsets(Kernel *k) {
  Dims offsets = {0};
  FOR_OPS (op, body_of(k->original)) {
    FOR_EACH (position, op->dims) {
      if (!is_far_offset(op, position)) continue;
      PUSH(op->ctx->arena, offsets,
           add_parameter(k, "offset", dim_constant(op->ctx, position->constant),
                         (Interval){0, UNBOUNDED_ABOVE}));
    }
  }
  return offsets;
}

static bool has_assert(const Op *function) {
  FOR_NESTED (op, function)
    if (op->kind == OP_ASSERT) return true;
  return false;
}

static void generalize(Kernel *k) {
  Context *ctx = k->original->ctx;
  Mapping mapping = {.ctx = ctx};
  Values args = body_of(k->original)->args;
  k->general = op_create(ctx, k->original->info, k->original->location);
  FOR_EACH (attr, k->original->attrs) set_attr(k->general, attr);
  for (int n = 0; n < count_symbols(args); n++) generalize_symbol(k, args.items[n], &mapping);
  Dims offsets = add_offsets(k);
  if (has_assert(k->original))
    add_parameter(k, "layer", dim_constant(ctx, 0), (Interval){0, INT32_MAX});
  FOR_EACH (value, values_from(args, count_symbols(args)))
    adopt_value(&mapping, value, add_arg(body_of(k->general), mapped_type(&mapping, value->type)));

  Builder b = builder_at_end(body_of(k->general));
  int next = 0;
  FOR_OPS (op, body_of(k->original)) {
    Op *copy = clone_op(&b, op, &mapping);
    FOR_EACH (position, op->dims)
      if (is_far_offset(op, position))
        copy->dims.items[position_at] =
            dim_add(dim_add_int(position, -position->constant), offsets.items[next++]);
  }
  FOR_NESTED (op, k->general) {
    if (op->kind != OP_ASSERT) continue;
    PUSH(ctx->arena, k->wheres, get_text(op, "where"));
    remove_attr(op, "where");
  }
}

// --- One for all

/// The last symbol says which twin's call it is.
static void name_layers(Op *function, Kernels twins) {
  Context *ctx = function->ctx;
  int last = count_symbols(body_of(function)->args) - 1, next = 0;
  FOR_EACH (twin, twins) twin->passed.items[last] = dim_constant(ctx, twin_at);
  FOR_NESTED (op, function) {
    if (op->kind != OP_ASSERT) continue;
    Texts wheres = {0};
    FOR_EACH (twin, twins) PUSH(ctx->arena, wheres, twin->wheres.items[next]);
    set_texts(op, "where_among", wheres);
    add_dim(op, dim_symbol(arg(body_of(function), last)));
    next++;
  }
}

/// The passes on loops then plan for the first twin's sizes.
static void note_typical_sizes(Op *module, const Kernel *k) {
  FOR_EACH (size, k->passed) {
    if (dim_is_constant(size) || dim_as_symbol(size)) continue;
    set_typical_size(module, arg(body_of(k->general), size_at)->name, typical_size(module, size));
  }
}

static void redirect(Op *op, const Kernel *k) {
  if (op->kind == OP_TRACE) {
    set_text(op, "kernel", k->general->symbol);
    return;
  }
  Mapping mapping = {.ctx = op->ctx};
  map_flow(&mapping, body_of(k->original)->args, op->dims, NO_VALUES);
  op->dims = mapped_dims(&mapping, k->passed);
  op->symbol = k->general->symbol;
}

static void replace_twins(Op *module, const Kernel *first, Map *replaced) {
  if (first->wheres.count) name_layers(first->general, first->twins);
  note_typical_sizes(module, first);
  first->general->symbol = first->original->symbol;
  op_insert(first->general, body_of(module), first->original);
  FOR_EACH (twin, first->twins) {
    twin->general = first->general;
    map_put_text(module->ctx->arena, replaced, twin->original->symbol, twin);
    op_erase(twin->original);
  }
}

static bool is_shareable(const Op *function) {
  FOR_NESTED (op, function)
    if (has_attr(op, "where_among")) return false;
  return body_of(function)->last && !has_attr(function, "entry") && !has_attr(function, "codegen");
}

static void share_kernels(PassRun *run) {
  Arena *arena = run->ctx->arena;
  Map seen = {0}, by_general = {0}, replaced = {0};
  Kernels kernels = {0};
  FOR_OPS (function, body_of(run->module)) {
    if (!is_shareable(function)) continue;
    Kernel *k = NEW(arena, Kernel);
    k->original = function;
    generalize(k);
    map_put(arena, &by_general, k->general, k);
    Kernel *first = map_get(&by_general, first_twin(&seen, k->general));
    PUSH(arena, first->twins, k);
    PUSH(arena, kernels, k);
  }
  FOR_EACH (k, kernels)
    if (k->twins.count > 1) replace_twins(run->module, k, &replaced);
  FOR_NESTED (op, run->module) {
    if (op->kind != OP_CALL && op->kind != OP_TRACE) continue;
    const Kernel *k = map_get_text(&replaced, op->symbol ? op->symbol : get_text(op, "kernel"));
    if (k) redirect(op, k);
  }
}

const Pass share_kernels_pass = {
    .name = "share-kernels",
    .summary = "Make one function of kernels that differ only in sizes and offsets",
    .takes = AT(BUFFER),
    .run = share_kernels,
};
