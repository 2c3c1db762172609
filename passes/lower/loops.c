// Plain loop nests, and rows. Each reduction of a row is one sweep over it, and a last sweep
// writes the outputs, all while the row is in the cache. That covers softmax and every norm.
#include "passes/lower/lowering.h"

/// Everything is read before anything is written, since an output may overwrite an input.
static void emit_outputs(Lowering *l, const LoopBody *body, Index point, bool per_row) {
  Builder *b = &l->b;
  Values scalars = {0};
  for (int writing = 0; writing < 2; writing++) {
    int next = 0;
    FOR_EACH (output, body->outputs) {
      if (is_per_row(&body->domain, output.tensor) != per_row) continue;
      Index position = position_at(&body->domain, output.tensor, point);
      if (writing)
        store(b, scalars.items[next++], output.storage.buffer,
              index_at(output.storage.position, position));
      else
        PUSH(b->ctx->arena, scalars, element(l, output.tensor, position));
    }
  }
}

void emit_point(Lowering *l, const LoopBody *body, Index point) {
  emit_outputs(l, body, point, false);
}

/// Whether a later sweep would have to compute the reduction's operand again.
static bool is_worth_keeping(const Lowering *l, const Op *reduction) {
  Value *row = operand(reduction, 0);
  const Storage *storage = map_get(&l->stored, row);
  if ((storage && storage->buffer) || defined_by(source_tensor(row), OP_READ)) return false;
  return row->users.count > 1;
}

/// An output that can hold a long row until the last sweep overwrites it, which spares the cache a
/// third copy of the row. Nothing else may use it: no input under it, and no earlier sweep.
static const Storage *spare_output(const Lowering *l, const LoopBody *body, Value *row,
                                   Shape extents) {
  const Domain *domain = &body->domain;
  int64_t length =
      typical_size(enclosing(domain->root, OP_MODULE), shape_product(l->b.ctx, extents));
  if (l->schedule.kind != &loops_schedule ||
      length < l->target.l1_bytes / element_bytes(element_of(row)))
    return NULL;
  FOR_EACH (output, body->outputs) {
    bool is_spare = output.tensor->type == row->type &&
                    shapes_equal(*position_in(domain, output.tensor), domain->variables);
    FOR_EACH (user, root_buffer(output.storage.buffer)->users)
      is_spare = is_spare && user->kind == OP_WRITE;
    if (is_spare) return &body->outputs.items[output_at].storage;
  }
  return NULL;
}

static void emit_sweep(Lowering *l, const LoopBody *body, Op *reduction, Index outer,
                       Values *kept) {
  Builder *b = &l->b;
  Value *row = operand(reduction, 0);
  Shape extents = shape_slice(body->domain.shape, outer.rank, body->domain.shape.rank);
  Storage place = {0};
  if (is_worth_keeping(l, reduction)) {
    const Storage *spare = spare_output(l, body, row, extents);
    Index axes = identity_index(b->ctx, rank_of(row));
    place = spare ? *spare
                  : (Storage){alloc_buffer(b, element_of(row), extents),
                              shape_slice(axes, outer.rank, axes.rank)};
  }
  Nest nest = begin_nest(b, LOOP_REDUCTION, extents, VALUES(initial_total(b, reduction)));
  Index point = shape_join(outer, nest.index);
  Value *x = element(l, row, point);
  if (place.buffer) store(b, x, place.buffer, index_at(place.position, point));
  Values total = end_nest(b, &nest, VALUES(accumulate(b, reduction, nest.carried.items[0], x)));
  hold(l, result(reduction, 0), total.items[0]);
  if (!place.buffer) return;
  keep_in(l, row, place);
  PUSH(b->ctx->arena, *kept, row);
}

void emit_row(Lowering *l, const LoopBody *body, Index outer) {
  Builder *b = &l->b;
  const Domain *domain = &body->domain;
  Shape extents = shape_slice(domain->shape, outer.rank, domain->shape.rank);
  Values kept = {0};
  FOR_EACH (op, domain->members)
    if (op->kind == OP_REDUCE && is_per_row(domain, result(op, 0)))
      emit_sweep(l, body, op, outer, &kept);

  int per_row = 0;
  FOR_EACH (output, body->outputs) per_row += is_per_row(domain, output.tensor);
  if (per_row < body->outputs.count) {
    Nest nest = begin_nest(b, LOOP_INDEPENDENT, extents, NO_VALUES);
    emit_point(l, body, shape_join(outer, nest.index));
    end_nest(b, &nest, NO_VALUES);
  }
  emit_outputs(l, body, outer, true);
  FOR_EACH (row, kept) keep_in(l, row, (Storage){0});
}

void emit_stored_rows(Lowering *l, const LoopBody *body, const Dim *first, const Dim *count,
                      Storage stored) {
  Builder *b = &l->b;
  Nest nest = begin_nest(b, LOOP_INDEPENDENT, SHAPE(count, body->domain.shape.at[1]), NO_VALUES);
  hold(l, result(body->domain.root, 0),
       load(b, stored.buffer, index_at(stored.position, nest.index)));
  emit_point(l, body, SHAPE(dim_add(first, nest.index.at[0]), nest.index.at[1]));
  end_nest(b, &nest, NO_VALUES);
}

void emit_loops(Lowering *l, const LoopBody *body) {
  Shape outer = shape_slice(body->domain.shape, 0, body->domain.row_axis);
  Nest nest = begin_nest(&l->b, LOOP_INDEPENDENT, outer, NO_VALUES);
  emit_row(l, body, nest.index);
  end_nest(&l->b, &nest, NO_VALUES);
}
