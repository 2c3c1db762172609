#include "passes/schedule/quantized.h"

#include <string.h>

#include "dialect/blocks.h"
#include "ir/clone.h"
#include "support/integer.h"

enum { LARGEST_BLOCK = 1024, LONGEST_DECODING = 12 };

bool is_decoding(const Op *op) { return op && has_trait(op, ELEMENTWISE) && scalar_cost(op) <= 1; }

/// For a generate that looks up each element of a tensor among 16 floats: that tensor, and those.
static Value *looked_up(const Op *op, const Blob **levels) {
  enum { LEVELS = 16 };
  const Op *code = op && op->kind == OP_GENERATE ? body_of(op)->first : NULL;
  if (!code || code->kind != OP_EXTRACT || code->next->kind != OP_BIND ||
      code->next->next->kind != OP_EXTRACT || code->next->next->next != body_of(op)->last)
    return NULL;
  const Op *position = code->next, *entry = position->next;
  const Op *table = defined_by(operand(entry, 0), OP_DATA);
  if (!table ||
      result(table, 0)->type != tensor_type(op->ctx, F32, SHAPE(dim_constant(op->ctx, LEVELS))) ||
      operand(position, 0) != result(code, 0) ||
      dim_as_symbol(entry->dims.items[0]) != result(position, 0) ||
      operand(entry->next, 0) != result(entry, 0) ||
      !shapes_equal(shape_of(operand(code, 0)), shape_of(result(op, 0))))
    return NULL;
  FOR_EACH (at, code->dims)
    if (dim_as_symbol(at) != arg(body_of(op), at_at)) return NULL;
  *levels = get_blob(table, "data");
  return (*levels)->bytes ? operand(code, 0) : NULL;
}

static bool is_decoded_within(Value *tensor, int *ops) {
  Op *op = source_tensor(tensor)->op;
  if (!op || shape_static_count(shape_of(tensor)) < 0) return false;
  if (op->kind == OP_DATA) return get_blob(op, "data")->bytes;
  if (op->kind == OP_CONSTANT) return true;
  if (!is_decoding(op) || --*ops < 0) return false;
  FOR_EACH (value, op->operands)
    if (!is_decoded_within(value, ops)) return false;
  return true;
}

bool is_decoded(Value *tensor) { return is_decoded_within(tensor, &(int){2 * LONGEST_DECODING}); }

/// The same element of an operand, if an op of this kind gives the tensor.
static Access behind(Access x, OpKind kind, int k) {
  if (!x.tensor || !defined_by(x.tensor, kind)) return (Access){0};
  return trace_access(operand(x.tensor->op, k), x.position);
}

static bool is_code(Element element) { return is_integer(element) && element_bytes(element) == 1; }

/// Goes back through the casts that keep every value.
static Access before_widening(Access x) {
  Access inner = behind(x, OP_CAST, 0);
  if (!inner.tensor) return x;
  Element from = element_of(inner.tensor), to = element_of(x.tensor);
  if ((to == F32 || to == I32) && is_code(from)) return inner;
  if (to == F32 && (from == F16 || from == BF16)) return inner;
  if (to == F32 && from == I32 && is_code(element_of(before_widening(inner).tensor)))
    return before_widening(inner);
  return x;
}

// --- Blocks

static bool moves_with(Access x, const Dim *variable) {
  if (!x.tensor || defined_by(x.tensor, OP_CONSTANT)) return false;
  return shape_uses(x.position, variable);
}

static Access access_at(Access x, Index position) {
  return (Access){x.tensor, index_at(x.position, position)};
}

static bool is_block(Context *ctx, const Quantized *q, int64_t block) {
  Index at =
      variable_index(ctx, shape_of_ints(ctx, INTS(ceil_div(q->depth, block), block, q->columns)));
  Index position = SHAPE(dim_add(dim_mul_int(at.at[0], block), at.at[1]), at.at[2]);
  return !moves_with(access_at(q->scales, position), at.at[1]) &&
         !moves_with(access_at(q->zeros, position), at.at[1]);
}

/// 0 if there is none.
static int64_t largest_block(Context *ctx, const Quantized *q) {
  int64_t whole = round_up(q->depth, 2 * (int64_t)SMALLEST_BLOCK);
  if (is_block(ctx, q, whole)) return whole;
  for (int64_t block = LARGEST_BLOCK; block >= SMALLEST_BLOCK; block /= 2)
    if (block < whole && is_block(ctx, q, block)) return block;
  return 0;
}

// --- Elements

/// A symmetric scale is a weight over a power of two, so it has as few digits as the weights had.
static Element narrowest_scale(const Value *scales) {
  const Op *data = defined_by(scales, OP_DATA);
  if (!data || element_of(scales) != F32) return element_of(scales);
  const Blob *blob = get_blob(data, "data");
  for (size_t k = 0; k < blob->size; k += sizeof(uint32_t)) {
    uint32_t bits;
    memcpy(&bits, (const char *)blob->bytes + k, sizeof bits);
    if (bits & UINT16_MAX) return F32;
  }
  return BF16;
}

static void read_zeros(Quantized *q) {
  Scalar uniform = {0};
  Element element = q->zeros.tensor ? element_of(q->zeros.tensor) : I32;
  if (!q->zeros.tensor ||
      (is_integer(element) && known_uniform(q->zeros.tensor, &uniform) &&
       uniform.integer + q->offset >= 0 && uniform.integer + q->offset <= UINT8_MAX)) {
    q->zero = uniform.integer + q->offset;
    q->zeros = (Access){0};
    return;
  }
  bool fits_byte = is_code(element) && scalar_lowest(element).integer + q->offset >= 0 &&
                   scalar_highest(element).integer + q->offset <= UINT8_MAX;
  q->zero_element = fits_byte ? U8 : F32;
}

const char *read_quantized(Value *weights, Quantized *q) {
  Context *ctx = weights->type->ctx;
  if (rank_of(weights) != 2 || element_of(weights) != F32 ||
      shape_static_count(shape_of(weights)) < 1)
    return "";
  Index variables = variable_index(ctx, shape_of(weights));
  Access product = trace_access(weights, variables), centered = behind(product, OP_MUL, 0);
  if (!centered.tensor) return "";
  if (behind(behind(centered, OP_CAST, 0), OP_SUB, 0).tensor)
    centered = behind(centered, OP_CAST, 0);
  const Blob *levels = NULL;
  Value *index = looked_up(centered.tensor->op, &levels);
  if (index) centered = trace_access(index, centered.position);
  Access zeros = index ? (Access){0} : behind(centered, OP_SUB, 1);
  *q = (Quantized){.codes = before_widening(zeros.tensor ? behind(centered, OP_SUB, 0) : centered),
                   .scales = before_widening(behind(product, OP_MUL, 1)),
                   .zeros = before_widening(zeros),
                   .levels = index ? levels : NULL,
                   .depth = size_of(weights, 0)->constant,
                   .columns = size_of(weights, 1)->constant};
  Element code = element_of(q->codes.tensor);
  if (!is_code(code) || (index && code != U4) || !is_decoded(q->codes.tensor) ||
      !is_decoded(q->scales.tensor) || (zeros.tensor && !is_decoded(q->zeros.tensor)))
    return "";
  q->codes.position = index_of_axes(q->codes.position, variables);
  q->scales.position = index_of_axes(q->scales.position, variables);
  q->zeros.position = index_of_axes(q->zeros.position, variables);
  q->bits = element_info(code)->bits;
  q->offset = (int)-scalar_lowest(code).integer;
  q->block = largest_block(ctx, q);
  if (!q->block) return "its scales are not for blocks of a multiple of 16 along the sum";
  read_zeros(q);
  q->scale_element = narrowest_scale(q->scales.tensor);
  return NULL;
}
