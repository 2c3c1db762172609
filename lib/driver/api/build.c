// Builders, for embedders. They check what Cairn's own take for granted.
#include "dialect/access.h"
#include "dialect/graph.h"
#include "driver/api/api.h"
#include "ir/clone.h"
#include "ir/print.h"

static Builder *keep_builder(Builder b) {
  Builder *kept = NEW(b.ctx->arena, Builder);
  *kept = b;
  return kept;
}

cairn_builder *cairn_builder_at_end(cairn_region *region) {
  ENTER(context_of_region(region), NULL);
  return keep_builder(builder_at_end(region));
}

cairn_builder *cairn_builder_before(cairn_op *op) {
  ENTER(CONTEXT_OF(op), NULL);
  return CHECK_CALL(op->ctx, op->parent) ? keep_builder(builder_before(op)) : NULL;
}

void cairn_builder_locate(cairn_builder *builder, const char *file, int line, int column) {
  ENTER(CONTEXT_OF(builder));
  Location *at = NEW(builder->ctx->arena, Location);
  *at = (Location){.file = keep_text(builder->ctx, file), .line = line, .column = column};
  builder->location = at;
}

/// Whether the builder can be used, and the arguments are sound.
#define CAN_BUILD(b, holds)                                                                        \
  (!(b)->ctx->failed &&                                                                            \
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
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, name && is_full(operand_count, (const void *const *)operands) &&
                              is_full(dim_count, (const void *const *)dims)))
    return NULL;
  const OpInfo *info = op_named(builder, name);
  return info ? insert_op(builder, info, (Values){(Value **)operands, operand_count, 0},
                          (Dims){(const Dim **)dims, dim_count, 0})
              : NULL;
}

cairn_op *cairn_build_copy(cairn_builder *builder, const cairn_op *op) {
  ENTER(CONTEXT_OF(builder), NULL);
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
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, holds_numbers(type))) return NULL;
  return unless_failed(builder, constant_real(builder, type, value));
}

cairn_ssa *cairn_build_data(cairn_builder *builder, const cairn_type *type, const void *elements) {
  ENTER(CONTEXT_OF(builder), NULL);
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
  ENTER(CONTEXT_OF(builder), NULL);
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
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, x && holds_numbers(x->type) && is_dtype(to))) return NULL;
  return unless_failed(builder, cast(builder, x, (Element)to));
}

cairn_ssa *cairn_build_reshape(cairn_builder *builder, cairn_ssa *x, int rank,
                               const cairn_dim *const *sizes) {
  ENTER(CONTEXT_OF(builder), NULL);
  Shape shape = NO_SHAPE;
  if (!CAN_BUILD(builder, is_a_tensor(x) && read_shape(rank, sizes, &shape))) return NULL;
  return unless_failed(builder, reshape(builder, x, shape));
}

cairn_ssa *cairn_build_transpose(cairn_builder *builder, cairn_ssa *x, const int *order) {
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, is_a_tensor(x) && order)) return NULL;
  Ints axes = {0};
  for (unsigned seen = 0; axes.count < rank_of(x); seen |= 1U << order[axes.count - 1]) {
    int axis = order[axes.count];
    if (!CAN_BUILD(builder, axis >= 0 && axis < rank_of(x) && !(seen >> axis & 1))) return NULL;
    PUSH(builder->ctx->arena, axes, axis);
  }
  return unless_failed(builder, transpose(builder, x, axes));
}

/// The bound of a position over all of a view's elements. NULL if none is known.
static const Dim *highest(const Dim *position, Index variables) {
  for (int k = 0; position && k < variables.rank; k++) {
    Value *variable = dim_as_symbol(variables.at[k]);
    if (variable) position = dim_upper_bound(position, variable);
  }
  return position;
}

static void require_inside(Builder *b, const Value *x, Shape shape, Index positions) {
  Index variables = variable_index(b->ctx, shape), at = index_at(positions, variables);
  for (int k = 0; k < at.rank && !b->ctx->failed; k++) {
    const Dim *size = size_of(x, k);
    if (dim_proves_nonnegative(at.at[k]) && dim_proves_lt(at.at[k], size)) continue;
    const Dim *last = highest(at.at[k], variables);
    const Dim *first = highest(dim_mul_int(at.at[k], -1), variables);
    if (!first || !last) {
      refuse(b, "the position %s may lie outside the tensor\n  give the view a fill",
             dim_text(positions.at[k]));
      return;
    }
    first = dim_mul_int(first, -1);
    Value *inside = holds_within(b, first, size);
    inside = binary(b, OP_AND, inside, holds_within(b, last, size));
    Value *is_empty = holds_equal(b, shape_product(b->ctx, shape), dim_constant(b->ctx, 0));
    require(b, binary(b, OP_OR, is_empty, inside),
            "a view with no fill reads positions {} to {} of an axis of size {}",
            DIMS(first, last, size));
  }
}

/// Whether the positions are there, and use only the axes of a result of this rank.
static bool read_positions(const Value *x, const Dim *const *positions, int rank, Index *index) {
  for (index->rank = 0; index->rank < rank_of(x); index->rank++) {
    const Dim *position = index->at[index->rank] = positions ? positions[index->rank] : NULL;
    if (!position) return false;
    for (int axis = rank; axis < MAX_RANK; axis++)
      if (dim_uses(position, dim_axis(position->ctx, axis))) return false;
  }
  return true;
}

cairn_ssa *cairn_build_view(cairn_builder *builder, cairn_ssa *x, int rank,
                            const cairn_dim *const *sizes, const cairn_dim *const *positions,
                            const double *fill) {
  ENTER(CONTEXT_OF(builder), NULL);
  Shape shape = NO_SHAPE;
  Index source = {0};
  if (!CAN_BUILD(builder, is_a_tensor(x) && read_shape(rank, sizes, &shape) &&
                              read_positions(x, positions, rank, &source)))
    return NULL;
  if (fill)
    return unless_failed(
        builder, view_filled(builder, x, shape, source, scalar_of_real(element_of(x), *fill)));
  require_inside(builder, x, shape, source);
  return unless_failed(builder, view(builder, x, shape, source));
}

cairn_ssa *cairn_build_concat(cairn_builder *builder, int count, cairn_ssa *const *tensors,
                              int axis) {
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, count > 0 && tensors)) return NULL;
  for (int k = 0; k < count; k++)
    if (!CAN_BUILD(builder, is_a_tensor(tensors[k]) && axis >= 0 && axis < rank_of(tensors[k])))
      return NULL;
  return unless_failed(builder, concat(builder, (Values){(Value **)tensors, count, 0}, axis));
}

cairn_ssa *cairn_build_reduce(cairn_builder *builder, const char *combine, cairn_ssa *x, int axis) {
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, combine && is_a_tensor(x) && axis >= 0 && axis < rank_of(x))) return NULL;
  Op *probe = op_create(builder->ctx, op_info(OP_REDUCE), NULL);
  set_text(probe, "combine", combine);
  OpKind kind = get_combiner(probe);
  if (!CAN_BUILD(builder, kind != OP_KIND_COUNT)) return NULL;
  return unless_failed(builder, reduce(builder, kind, x, INTS(axis)));
}

cairn_ssa *cairn_build_matmul(cairn_builder *builder, cairn_ssa *x, cairn_ssa *y) {
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, is_a_tensor(x) && is_a_tensor(y))) return NULL;
  if (rank_of(x) < 2 || rank_of(x) != rank_of(y))
    refuse(builder, "a matmul takes tensors of one rank, at least 2, not %d and %d", rank_of(x),
           rank_of(y));
  return builder->ctx->failed ? NULL : unless_failed(builder, matmul(builder, x, y));
}

static bool is_step(int64_t step) { return step >= 1 && step <= INT32_MAX; }

cairn_ssa *cairn_build_conv(cairn_builder *builder, cairn_ssa *x, cairn_ssa *weights,
                            const int64_t *strides, const int64_t *dilations,
                            const cairn_dim *const *pads, int64_t groups) {
  ENTER(CONTEXT_OF(builder), NULL);
  if (!CAN_BUILD(builder, is_a_tensor(x) && is_a_tensor(weights) && is_step(groups))) return NULL;
  Context *ctx = builder->ctx;
  int axes = rank_of(x) - 2;
  if (axes < 1 || rank_of(weights) != rank_of(x))
    refuse(builder, "a convolution takes tensors of one rank, at least 3, not %d and %d",
           rank_of(x), rank_of(weights));
  const Dim *zero = dim_constant(ctx, 0);
  Window window = {0};
  for (int k = 0; k < axes; k++) {
    int64_t stride = strides ? strides[k] : 1, dilation = dilations ? dilations[k] : 1;
    const Dim *before = pads ? pads[k] : zero, *after = pads ? pads[axes + k] : zero;
    if (!CAN_BUILD(builder, is_step(stride) && is_step(dilation) && before && after)) return NULL;
    require(builder, holds_le(builder, zero, dim_min(before, after)),
            "the padding {} and {} must not be negative", DIMS(before, after));
    const Dim *padded = dim_add(size_of(x, k + 1), dim_add(before, after));
    const Dim *span = dim_add_int(dim_mul_int(dim_add_int(size_of(weights, k), -1), dilation), 1);
    require(builder, holds_within(builder, dim_add_int(span, -1), padded),
            "a window of {} does not fit in a padded size of {}", DIMS(span, padded));
    PUSH(ctx->arena, window.strides, stride);
    PUSH(ctx->arena, window.dilations, dilation);
    shape_push(&window.pad_before, before);
    shape_push(&window.result,
               dim_max_int(dim_add_int(dim_floordiv_int(dim_sub(padded, span), stride), 1), 0));
  }
  return ctx->failed ? NULL : unless_failed(builder, conv(builder, x, weights, window, groups));
}
