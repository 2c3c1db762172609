#include "dialect/cell.h"

#include <stdlib.h>

#include "ir/print.h"

static Cell cell_of_dim(const Dim *d) {
  return dim_is_constant(d) ? (Cell){.scalar.integer = d->constant} : (Cell){.dim = d};
}

static const Dim *dim_of_cell(Context *ctx, Cell cell) {
  return cell.dim ? cell.dim : dim_constant(ctx, cell.scalar.integer);
}

int small_count(Shape shape) {
  int64_t count = shape_static_count(shape);
  return count <= SMALL_TENSOR ? (int)count : -1;
}

// --- Reading

bool known_cell(const Value *tensor, int64_t position, Cell *cell) {
  *cell = (Cell){0};
  if (known_uniform(tensor, &cell->scalar)) return true;
  if (position < 0 || position >= shape_static_count(shape_of(tensor))) return false;
  if (defined_by(tensor, OP_DIMS)) {
    *cell = cell_of_dim(tensor->op->dims.items[position]);
    return true;
  }
  const Blob *data = defined_by(tensor, OP_DATA) ? get_blob(tensor->op, "data") : NULL;
  if (!data || !data->bytes) return false;
  cell->scalar = scalar_load(element_of(tensor), data->bytes, position);
  return true;
}

bool known_cells(const Value *tensor, Cell *cells) {
  int count = small_count(shape_of(tensor));
  for (int k = 0; k < count; k++)
    if (!known_cell(tensor, k, &cells[k])) return false;
  return count >= 0;
}

bool known_element(const Value *tensor, int64_t position, Scalar *element) {
  Cell cell;
  bool known = known_cell(tensor, position, &cell) && !cell.dim;
  *element = cell.scalar;
  return known;
}

bool known_dims(const Value *tensor, Dims *elements) {
  Context *ctx = tensor->type->ctx;
  Cell cells[SMALL_TENSOR];
  *elements = NO_DIMS;
  if (is_float(element_of(tensor)) || !known_cells(tensor, cells)) return false;
  for (int k = 0; k < small_count(shape_of(tensor)); k++)
    PUSH(ctx->arena, *elements, dim_of_cell(ctx, cells[k]));
  return true;
}

Dims as_dims(Builder *b, Value *tensor) {
  enum { LONGEST_LIST = 4096 };
  int64_t count = shape_static_count(shape_of(tensor));
  if (count < 0 || count > LONGEST_LIST)
    refuse(b, "a list of sizes or axes must have a fixed, modest length, but this one is %s",
           type_text(tensor->type));
  Dims dims = {0};
  for (int64_t k = 0; k < count && !b->ctx->failed; k++) {
    Value *element = extract(b, tensor, unravel_offset(number(b, k), shape_of(tensor)));
    PUSH(b->ctx->arena, dims, bind(b, element));
  }
  return dims;
}

// --- Building

Value *tensor_of_cells(Builder *b, const Type *type, const Cell *cells) {
  int count = small_count(type->shape);
  bool constants = true, uniform = true;
  for (int k = 0; k < count; k++) {
    constants = constants && !cells[k].dim;
    uniform = uniform && cells[k].scalar.integer == cells[0].scalar.integer;
  }
  if (constants && uniform) return constant(b, type, count > 0 ? cells[0].scalar : (Scalar){0});
  if (!constants) {
    Op *op = emit(b, OP_DIMS, NO_VALUES, NO_DIMS);
    for (int k = 0; k < count; k++) add_dim(op, dim_of_cell(b->ctx, cells[k]));
    return add_result(op, type);
  }
  int64_t bytes[SMALL_TENSOR];
  for (int k = 0; k < count; k++) scalar_store(type->element, bytes, k, cells[k].scalar);
  Value *tensor = emit_value(b, OP_DATA, NO_VALUES, NO_DIMS, type);
  size_t size = (size_t)count * (size_t)element_bytes(type->element);
  set_blob(tensor->op, "data", blob_copy(b->ctx, bytes, size));
  return tensor;
}

Value *tensor_of_blob(Builder *b, Element element, Shape shape, const Blob *data) {
  if (b->ctx->failed) return b->ctx->poison;
  const Type *type = tensor_type(b->ctx, element, shape);
  int count = small_count(shape);
  if (count >= 0 && (data->bytes || !count)) {
    Cell cells[SMALL_TENSOR] = {0};
    for (int k = 0; k < count; k++) cells[k].scalar = scalar_load(element, data->bytes, k);
    return tensor_of_cells(b, type, cells);
  }
  Value *tensor = emit_value(b, OP_DATA, NO_VALUES, NO_DIMS, type);
  set_blob(tensor->op, "data", data);
  return tensor;
}

Value *tensor_of_bytes(Builder *b, Element element, Shape shape, const void *elements) {
  if (b->ctx->failed) return b->ctx->poison;
  size_t size = (size_t)shape_static_count(shape) * (size_t)element_bytes(element);
  return tensor_of_blob(b, element, shape, blob_copy(b->ctx, elements, size));
}

Value *tensor_of_dims(Builder *b, Element element, Shape shape, Dims elements) {
  if (b->ctx->failed) return b->ctx->poison;
  const Type *type = tensor_type(b->ctx, element, shape);
  if (shape_static_count(shape) != elements.count)
    return refuse(b, "%d elements cannot fill %s", elements.count, type_text(type));
  if (small_count(shape) < 0) return emit_value(b, OP_DIMS, NO_VALUES, elements, type);
  Cell cells[SMALL_TENSOR] = {0};
  for (int k = 0; k < elements.count; k++) {
    cells[k] = cell_of_dim(elements.items[k]);
    if (!cells[k].dim) cells[k].scalar = scalar_of_integer(element, cells[k].scalar.integer);
  }
  return tensor_of_cells(b, type, cells);
}

// --- Arithmetic

/// Whether sums and products with `d` stay in range for any size that fits in memory, so that the
/// algebra, which does not wrap, still models them.
static bool is_modest(const Dim *d, Element element) {
  int64_t limit = element == I32 ? 1 << 16 : (int64_t)1 << 30;
  for (int k = 0; k < d->count; k++)
    if (d->terms[k].coefficient > limit || d->terms[k].coefficient < -limit) return false;
  return d->constant <= 1 << 30 && d->constant >= -(1 << 30);
}

static const Dim *truncating_div(const Dim *x, const Dim *y) {
  if (dim_is_constant(y) && y->constant < 0)
    return truncating_div(dim_mul_int(x, -1), dim_mul_int(y, -1));
  if (y->range.low < 1) return NULL;
  const Dim *exact = dim_exact_div(x, y);
  if (exact) return exact;
  return dim_sub(dim_floordiv(dim_max_int(x, 0), y),
                 dim_floordiv(dim_max_int(dim_mul_int(x, -1), 0), y));
}

static const Dim *complement(const Dim *flag) { return dim_add_int(dim_mul_int(flag, -1), 1); }

static const Dim *fold_arithmetic(OpKind kind, const Dim *x, const Dim *y) {
  switch (kind) {
  case OP_ADD: return dim_add(x, y);
  case OP_SUB: return dim_sub(x, y);
  case OP_MUL: return dim_mul(x, y);
  case OP_NEG: return dim_mul_int(x, -1);
  case OP_ABS: return dim_max(x, dim_mul_int(x, -1));
  case OP_DIV: return truncating_div(x, y);
  case OP_REM: {
    if (x->range.low >= 0 && y->range.low >= 1) return dim_mod(x, y);
    const Dim *quotient = truncating_div(x, y);
    return quotient ? dim_sub(x, dim_mul(quotient, y)) : NULL;
  }
  case OP_EQ: return dim_equals(x, y);
  case OP_NE: return complement(dim_equals(x, y));
  case OP_LE: return dim_step(dim_sub(y, x));
  case OP_LT: return complement(dim_step(dim_sub(x, y)));
  default: return NULL;
  }
}

static const Dim *fold_logic(OpKind kind, const Dim *x, const Dim *y) {
  switch (kind) {
  case OP_AND: return dim_min(x, y);
  case OP_OR: return dim_max(x, y);
  case OP_NOT: return complement(x);
  case OP_XOR: return complement(dim_equals(x, y));
  default: return NULL;
  }
}

static const Dim *fold_dims(OpKind kind, Element from, Element to, const Dim *const *x) {
  if (kind == OP_MIN || kind == OP_MAX) return (kind == OP_MIN ? dim_min : dim_max)(x[0], x[1]);
  if (kind == OP_SELECT && dim_is_constant(x[0])) return x[0]->constant ? x[1] : x[2];
  if (!is_modest(x[0], from) || !is_modest(x[1], from) || !is_modest(x[2], from)) return NULL;
  if (kind == OP_SELECT) return dim_select(x[0], x[1], x[2]);
  if (kind == OP_CAST)
    return to == BOOL ? complement(dim_equals(x[0], dim_constant(x[0]->ctx, 0))) : x[0];
  return (from == BOOL ? fold_logic : fold_arithmetic)(kind, x[0], x[1]);
}

static bool can_be_symbolic(Element e) { return e == I64 || e == I32 || e == BOOL; }

bool fold_cells(Context *ctx, OpKind kind, Element from, Element to, const Cell *operands,
                Cell *folded) {
  Scalar scalars[3] = {0};
  bool symbolic = false;
  int count = op_info(kind)->min_operands;
  for (int k = 0; k < count; k++) {
    scalars[k] = operands[k].scalar;
    symbolic = symbolic || operands[k].dim;
  }
  if (!symbolic) {
    *folded = (Cell){.scalar = fold_scalar(kind, from, to, scalars)};
    return true;
  }
  if (!can_be_symbolic(from) || !can_be_symbolic(to)) return false;
  const Dim *dims[3];
  for (int k = 0; k < 3; k++) dims[k] = dim_of_cell(ctx, operands[k < count ? k : 0]);
  const Dim *d = fold_dims(kind, from, to, dims);
  bool picks_an_operand = kind == OP_MIN || kind == OP_MAX || kind == OP_SELECT;
  if (!d || (!picks_an_operand && !is_modest(d, to))) return false;
  *folded = cell_of_dim(d);
  return true;
}
