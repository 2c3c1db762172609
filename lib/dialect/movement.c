// Builders for the ops that move elements: reshape, view and concat, and what is made of them.
#include "dialect/access.h"
#include "dialect/cell.h"
#include "ir/print.h"

/// A view being built, over variables that know their bounds.
typedef struct Movement {
  Value *source;
  Shape shape;
  Index variables, position;
  const Scalar *fill;
} Movement;

static bool stays_inside(const Movement *m) { return lies_inside(m->source, m->position); }

/// Whether a position falls outside the view exactly when it falls outside the view's operand.
static bool keeps_edges(const Movement *m, const Op *inner) {
  for (int axis = 0; axis < m->position.rank; axis++) {
    bool kept = lies_inside_axis(m->source, m->position, axis);
    for (int k = 0; k < inner->dims.count && !kept; k++)
      kept = inner->dims.items[k] == dim_axis(inner->ctx, axis) &&
             size_of(operand(inner, 0), k) == size_of(m->source, axis);
    if (!kept) return false;
  }
  return true;
}

/// Reads from as far up the chain of movements as it can without a new division.
static bool skip_movements(Movement *m, Scalar *fill) {
  bool skipped = false, only_views = true;
  for (Movement further = *m; further.source->op;) {
    const Op *op = further.source->op;
    if (op->kind != OP_VIEW && op->kind != OP_RESHAPE) break;
    if (further.fill && (!is_plain_movement(op) || !keeps_edges(&further, op))) break;
    if (!is_plain_movement(op)) {
      *fill = get_scalar(op, "fill", element_of(further.source));
      further.fill = fill;
    }
    further.position = source_index(op, further.position);
    further.source = operand(op, 0);
    only_views = only_views && op->kind == OP_VIEW;
    if (!is_linear_in(further.position, m->variables) &&
        !(only_views && is_linear_in(m->position, m->variables)))
      continue;
    *m = further;
    skipped = true;
  }
  return skipped;
}

static Value *fold_small_view(Builder *b, const Movement *m, Index source) {
  Cell cells[SMALL_TENSOR];
  int count = small_count(m->shape);
  Shape sizes = shape_of(m->source);
  if (count < 0 || (count && shape_static_count(sizes) < 0)) return NULL;
  for (int k = 0; k < count; k++) {
    Movement one = *m;
    one.position = index_at(source, unravel_offset(number(b, k), m->shape));
    for (int axis = 0; axis < sizes.rank; axis++)
      if (!dim_is_constant(one.position.at[axis])) return NULL;
    const Dim *offset = linear_offset(b->ctx, one.position, dense_strides(b->ctx, sizes));
    if (!stays_inside(&one)) // with no fill, an assert has failed by the time it is read
      cells[k] = (Cell){.scalar = m->fill ? *m->fill : (Scalar){0}};
    else if (!known_cell(m->source, offset->constant, &cells[k]))
      return NULL;
  }
  return tensor_of_cells(b, tensor_type(b->ctx, element_of(m->source), m->shape), cells);
}

static Value *emit_view(Builder *b, Movement m) {
  const Type *type = tensor_type(b->ctx, element_of(m.source), m.shape);
  if (m.fill && stays_inside(&m)) m.fill = NULL;
  if (!m.fill && type == m.source->type && shapes_equal(m.position, m.variables)) return m.source;
  Scalar uniform;
  if (known_uniform(m.source, &uniform) && (!m.fill || m.fill->integer == uniform.integer))
    return constant(b, type, uniform);
  Index source = index_of_axes(m.position, m.variables);
  Value *v = fold_small_view(b, &m, source);
  if (v) return v;
  v = emit_value(b, OP_VIEW, VALUES(m.source), dims_of_shape(b->ctx, source), type);
  if (m.fill) set_scalar(v->op, "fill", type->element, *m.fill);
  return v;
}

/// Whether reading through the whole chain of movements would take too much arithmetic. Each one
/// may repeat the position before it, as a reflection does, and so double the expression.
static bool is_far_from_memory(const Movement *m) {
  enum { LONGEST_CHAIN = 16, HEAVIEST_POSITION = 256 };
  Index position = m->position;
  int length = 0;
  for (const Op *op = m->source->op; op && (op->kind == OP_VIEW || op->kind == OP_RESHAPE);
       op = operand(op, 0)->op) {
    if (++length > LONGEST_CHAIN) return true;
    position = source_index(op, position);
    for (int k = 0; k < position.rank; k++)
      if (position.at[k]->weight > HEAVIEST_POSITION) return true;
  }
  return false;
}

static Value *build_view(Builder *b, Value *x, Shape shape, Index source, const Scalar *fill) {
  if (b->ctx->failed) return b->ctx->poison;
  Index variables = variable_index(b->ctx, shape);
  Movement m = {x, shape, variables, index_at(source, variables), fill};
  if (fill && stays_inside(&m)) m.fill = NULL;
  if (is_far_from_memory(&m)) m.source = copy_tensor(b, x);
  Scalar inner_fill;
  skip_movements(&m, &inner_fill);
  return emit_view(b, m);
}

Value *view(Builder *b, Value *x, Shape shape, Index source) {
  return build_view(b, x, shape, source, NULL);
}

Value *view_filled(Builder *b, Value *x, Shape shape, Index source, Scalar fill) {
  return build_view(b, x, shape, source, &fill);
}

// --- Reshape

static Value *build_reshape(Builder *b, Value *x, Shape shape) {
  if (b->ctx->failed) return b->ctx->poison;
  if (is_reshape_of_source(x)) x = source_tensor(x);
  const Type *type = tensor_type(b->ctx, element_of(x), shape);
  if (type == x->type) return x;

  Scalar scalar;
  Cell cells[SMALL_TENSOR];
  if (known_uniform(x, &scalar)) return constant(b, type, scalar);
  if (shape_static_count(shape) == shape_static_count(shape_of(x))) {
    if (defined_by(x, OP_DATA))
      return tensor_of_blob(b, type->element, shape, get_blob(x->op, "data"));
    if (known_cells(x, cells)) return tensor_of_cells(b, type, cells);
  }
  if (defined_by(x, OP_VIEW)) {
    Index variables = variable_index(b->ctx, shape);
    Movement m = {x, shape, variables, reshape_index(b->ctx, variables, shape, shape_of(x)), NULL};
    if (is_far_from_memory(&m))
      x = copy_tensor(b, x);
    else if (skip_movements(&m, &scalar))
      return emit_view(b, m);
  }
  return emit_value(b, OP_RESHAPE, VALUES(x), NO_DIMS, type);
}

Value *reshape(Builder *b, Value *x, Shape shape) {
  require_equal(b, shape_product(b->ctx, shape_of(x)), shape_product(b->ctx, shape),
                "{} elements cannot be reshaped to a shape that holds {}");
  return build_reshape(b, x, shape);
}

Value *rebuild_movement(Builder *b, const Op *op) {
  if (op->kind != OP_VIEW && op->kind != OP_RESHAPE) return NULL;
  Value *x = operand(op, 0);
  Shape shape = shape_of(result(op, 0));
  if (op->kind == OP_RESHAPE) return build_reshape(b, x, shape);
  Scalar fill = get_scalar(op, "fill", element_of(x));
  return build_view(b, x, shape, shape_of_dims(op->dims), has_attr(op, "fill") ? &fill : NULL);
}

// --- Views by other names

Value *transpose(Builder *b, Value *x, Ints order) {
  if (b->ctx->failed) return b->ctx->poison;
  Shape shape = {.rank = order.count};
  Index source = {.rank = order.count};
  for (int k = 0; k < order.count; k++) {
    shape.at[k] = size_of(x, (int)order.items[k]);
    source.at[order.items[k]] = dim_axis(b->ctx, k);
  }
  return view(b, x, shape, source);
}

Value *move_axis(Builder *b, Value *x, int from, int to) {
  int64_t order[MAX_RANK];
  for (int k = 0, next = 0; k < rank_of(x); k++) {
    next += next == from;
    order[k] = k == to ? from : next++;
  }
  return transpose(b, x, (Ints){order, rank_of(x), 0});
}

Value *slice(Builder *b, Value *x, int axis, const Dim *start, const Dim *size) {
  if (b->ctx->failed) return b->ctx->poison;
  Shape shape = shape_of(x);
  Index source = identity_index(b->ctx, shape.rank);
  shape.at[axis] = size;
  source.at[axis] = dim_add(source.at[axis], start);
  return view(b, x, shape, source);
}

static Value *holds_equal_or_one(Builder *b, const Dim *size, const Dim *target) {
  Value *equal = holds_equal(b, size, target);
  return binary(b, OP_OR, equal, holds_equal(b, size, number(b, 1)));
}

Shape broadcast_shapes(Builder *b, Shape x, Shape y) {
  Shape shape = x.rank > y.rank ? x : y;
  for (int k = 1; k <= x.rank && k <= y.rank; k++) {
    const Dim *p = x.at[x.rank - k], *q = y.at[y.rank - k];
    shape.at[shape.rank - k] = dim_broadcast(p, q);
    if (p == q || dim_is(p, 1) || dim_is(q, 1)) continue;
    Value *fits = holds_equal_or_one(b, p, q);
    fits = binary(b, OP_OR, fits, holds_equal(b, q, number(b, 1)));
    require(b, fits, "sizes {} and {} cannot be broadcast together", DIMS(p, q));
  }
  return shape;
}

/// 1 where an axis of this size is read in step with the target, and 0 where it is repeated.
static const Dim *broadcast_stride(Builder *b, const Dim *size, const Dim *target) {
  if (size == target) return number(b, 1);
  if (dim_is(size, 1)) return number(b, 0);
  if (dim_proves_equal(size, target)) return number(b, 1);
  require(b, holds_equal_or_one(b, size, target), "size {} cannot be broadcast to {}",
          DIMS(size, target));
  const Atom *capped = dim_as_atom(size);
  if (capped && capped->kind == ATOM_MIN && capped->left == target && capped->right->range.low > 1)
    return number(b, 1);
  return dim_step(dim_add_int(size, -2));
}

Value *broadcast_to(Builder *b, Value *x, Shape shape) {
  if (shapes_equal(shape_of(x), shape)) return x;
  int extra = shape.rank - rank_of(x);
  if (extra < 0)
    return refuse(b, "shape %s cannot be broadcast to %s", shape_text(b->ctx, shape_of(x)),
                  shape_text(b->ctx, shape));
  Index source = {.rank = rank_of(x)};
  for (int k = 0; k < source.rank; k++)
    source.at[k] = dim_mul(dim_axis(b->ctx, extra + k),
                           broadcast_stride(b, size_of(x, k), shape.at[extra + k]));
  return view(b, x, shape, source);
}

Value *copy_tensor(Builder *b, Value *x) {
  return emit_value(b, OP_COPY, VALUES(x), NO_DIMS, x->type);
}

// --- Concat

static Value *fold_small_concat(Builder *b, Values parts, int axis, const Type *type) {
  Cell cells[SMALL_TENSOR];
  if (small_count(type->shape) < 0) return NULL;
  int64_t outer = shape_static_count(shape_slice(type->shape, 0, axis));
  for (int64_t row = 0, count = 0; row < outer && small_count(type->shape); row++) {
    FOR_EACH (part, parts) {
      int64_t run = shape_static_count(shape_slice(shape_of(part), axis, MAX_RANK));
      if (run < 0 || count + run > SMALL_TENSOR) return NULL;
      for (int64_t k = 0; k < run; k++)
        if (!known_cell(part, row * run + k, &cells[count++])) return NULL;
    }
  }
  return tensor_of_cells(b, type, cells);
}

Value *concat(Builder *b, Values parts, int axis) {
  if (b->ctx->failed) return b->ctx->poison;
  Value *first = parts.items[0];
  Shape shape = shape_of(first);
  shape.at[axis] = number(b, 0);
  Values kept = {0};
  FOR_EACH (part, parts) {
    if (rank_of(part) != shape.rank || element_of(part) != element_of(first))
      return refuse(b, "%s and %s cannot be concatenated", type_text(first->type),
                    type_text(part->type));
    for (int k = 0; k < shape.rank; k++)
      shape.at[k] = k == axis
                        ? dim_add(shape.at[k], size_of(part, k))
                        : require_equal(b, shape.at[k], size_of(part, k),
                                        "the parts differ in size along another axis: {} and {}");
    if (!dim_is(size_of(part, axis), 0)) PUSH(b->ctx->arena, kept, part);
  }
  if (b->ctx->failed) return b->ctx->poison;
  if (kept.count <= 1) return kept.count ? kept.items[0] : first;
  const Type *type = tensor_type(b->ctx, element_of(first), shape);
  Value *v = fold_small_concat(b, kept, axis, type);
  if (v) return v;
  v = emit_value(b, OP_CONCAT, kept, NO_DIMS, type);
  set_int(v->op, "axis", axis);
  return v;
}
