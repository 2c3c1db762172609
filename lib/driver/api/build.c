// Builders, for embedders. They check what Cairn's own take for granted.
#include "dialect/graph.h"
#include "driver/api/api.h"
#include "ir/clone.h"

static Builder *keep_builder(Builder b) {
  Builder *kept = NEW(b.ctx->arena, Builder);
  *kept = b;
  return kept;
}

cairn_builder *cairn_builder_at_end(cairn_region *region) {
  return region ? keep_builder(builder_at_end(region)) : NULL;
}

cairn_builder *cairn_builder_before(cairn_op *op) {
  return op && CHECK_CALL(op->ctx, op->parent) ? keep_builder(builder_before(op)) : NULL;
}

void cairn_builder_locate(cairn_builder *builder, const char *file, int line, int column) {
  if (!builder) return;
  Location *at = NEW(builder->ctx->arena, Location);
  *at = (Location){.file = keep_text(builder->ctx, file), .line = line, .column = column};
  builder->location = at;
}

/// Whether the builder can be used, and the arguments are sound.
#define CAN_BUILD(b, holds)                                                                        \
  ((b) && !(b)->ctx->failed &&                                                                     \
   CHECK_CALL((b)->ctx, (!(b)->before || (b)->before->parent == (b)->region) && (holds)))

static Value *unless_failed(const Builder *b, Value *value) {
  return b->ctx->failed ? NULL : value;
}

static bool is_full(int count, const void *const *items) {
  for (int k = 0; k < count; k++)
    if (!items || !items[k]) return false;
  return count >= 0;
}

static const OpInfo *op_named(Builder *b, const char *name) {
  const OpInfo *info = map_get_text(&b->ctx->ops, name);
  if (!info) fail_as(b->ctx, FAULT_USAGE, b->location, "there is no op named '%s'", name);
  return info;
}

cairn_op *cairn_build(cairn_builder *builder, const char *name, int operand_count,
                      cairn_ssa *const *operands, int dim_count, const cairn_dim *const *dims) {
  if (!CAN_BUILD(builder, name && is_full(operand_count, (const void *const *)operands) &&
                              is_full(dim_count, (const void *const *)dims)))
    return NULL;
  const OpInfo *info = op_named(builder, name);
  return info ? insert_op(builder, info, (Values){(Value **)operands, operand_count, 0},
                          (Dims){(const Dim **)dims, dim_count, 0})
              : NULL;
}

cairn_op *cairn_build_copy(cairn_builder *builder, const cairn_op *op) {
  if (!CAN_BUILD(builder, op && op->ctx == builder->ctx && op != builder->region->owner &&
                              !is_inside(builder->region->owner, op)))
    return NULL;
  return clone_op(builder, op, &(Mapping){.ctx = op->ctx});
}

// --- Typed ops

static bool holds_numbers(const Type *type) {
  return type && (is_tensor(type) || (type->kind == TYPE_SCALAR && !is_index(type)));
}

static bool is_a_tensor(const Value *x) { return x && is_tensor(x->type); }

cairn_ssa *cairn_build_constant(cairn_builder *builder, const cairn_type *type, double value) {
  if (!CAN_BUILD(builder, holds_numbers(type))) return NULL;
  return unless_failed(builder, constant_real(builder, type, value));
}

cairn_ssa *cairn_build_data(cairn_builder *builder, const cairn_type *type, const void *elements) {
  int64_t count = type ? shape_static_count(type->shape) : -1;
  if (!CAN_BUILD(builder, count >= 0 && count < INT64_MAX / 8 && is_tensor(type) && elements))
    return NULL;
  Op *op = emit(builder, OP_DATA, NO_VALUES, NO_DIMS);
  size_t size = (size_t)count * element_bytes(type->element);
  cairn_op_set_attr(op, "data", (cairn_attr){CAIRN_ATTR_BYTES, size, .bytes = elements});
  return unless_failed(builder, add_result(op, type));
}

cairn_ssa *cairn_build_arithmetic(cairn_builder *builder, const char *name, int count,
                                  cairn_ssa *const *operands) {
  if (!CAN_BUILD(builder, name && is_full(count, (const void *const *)operands))) return NULL;
  const OpInfo *info = op_named(builder, name);
  if (!CAN_BUILD(builder, info->traits & ELEMENTWISE && count == info->min_operands &&
                              info->kind != OP_CAST && info->kind != OP_BITCAST))
    return NULL;
  Shape shape = NO_SHAPE;
  for (int k = 0; k < count && CAN_BUILD(builder, holds_numbers(operands[k]->type)); k++)
    shape = broadcast_shapes(builder, shape, shape_of(operands[k]));
  Value *wide[3];
  for (int k = 0; k < count && !builder->ctx->failed; k++)
    wide[k] = is_a_tensor(operands[k]) ? broadcast_to(builder, operands[k], shape) : operands[k];
  if (builder->ctx->failed) return NULL;
  return unless_failed(builder,
                       elementwise(builder, info->kind, (Values){wide, count, 0}, NO_ELEMENT));
}

cairn_ssa *cairn_build_cast(cairn_builder *builder, cairn_ssa *x, cairn_dtype to) {
  if (!CAN_BUILD(builder, x && holds_numbers(x->type) && is_dtype(to))) return NULL;
  return unless_failed(builder, cast(builder, x, (Element)to));
}

cairn_ssa *cairn_build_reshape(cairn_builder *builder, cairn_ssa *x, int rank,
                               const cairn_dim *const *sizes) {
  Shape shape = NO_SHAPE;
  if (!CAN_BUILD(builder, is_a_tensor(x) && read_shape(rank, sizes, &shape))) return NULL;
  return unless_failed(builder, reshape(builder, x, shape));
}

cairn_ssa *cairn_build_transpose(cairn_builder *builder, cairn_ssa *x, const int *order) {
  if (!CAN_BUILD(builder, is_a_tensor(x) && order)) return NULL;
  Ints axes = {0};
  for (unsigned seen = 0; axes.count < rank_of(x); seen |= 1U << order[axes.count - 1]) {
    int axis = order[axes.count];
    if (!CAN_BUILD(builder, axis >= 0 && axis < rank_of(x) && !(seen >> axis & 1))) return NULL;
    PUSH(builder->ctx->arena, axes, axis);
  }
  return unless_failed(builder, transpose(builder, x, axes));
}

cairn_ssa *cairn_build_reduce(cairn_builder *builder, const char *combine, cairn_ssa *x, int axis) {
  if (!CAN_BUILD(builder, combine && is_a_tensor(x) && axis >= 0 && axis < rank_of(x))) return NULL;
  Op *probe = op_create(builder->ctx, op_info(OP_REDUCE), NULL);
  set_text(probe, "combine", combine);
  OpKind kind = get_combiner(probe);
  if (!CAN_BUILD(builder, kind != OP_KIND_COUNT)) return NULL;
  return unless_failed(builder, reduce(builder, kind, x, INTS(axis)));
}

cairn_ssa *cairn_build_matmul(cairn_builder *builder, cairn_ssa *x, cairn_ssa *y) {
  if (!CAN_BUILD(builder, is_a_tensor(x) && is_a_tensor(y))) return NULL;
  if (rank_of(x) < 2 || rank_of(x) != rank_of(y))
    refuse(builder, "a matmul takes tensors of one rank, at least 2, not %d and %d", rank_of(x),
           rank_of(y));
  return builder->ctx->failed ? NULL : unless_failed(builder, matmul(builder, x, y));
}
