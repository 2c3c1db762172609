#include "dialect/blocks.h"

#include "dialect/arith.h"
#include "dialect/checks.h"

Value *bit_of_code_at(Builder *b, int bits, Value *k) {
  Value *byte = binary_int(b, OP_MUL, binary_int(b, OP_AND, k, CODES_IN_STEP - 1), 8);
  Value *step = binary_int(b, OP_AND, binary_int(b, OP_SHR, k, 2), 8 / bits - 1);
  return binary(b, OP_ADD, byte, binary_int(b, OP_MUL, step, bits));
}

static bool check_panels(const Op *op, int k, Element element, Shape shape) {
  return check_agrees(op, "operand", operand_type(op, k), tensor_type(op->ctx, element, shape));
}

bool verify_block_product(const Op *op) {
  const Value *x = operand(op, BLOCK_LEFT), *codes = operand(op, BLOCK_CODES), *y = result(op, 0);
  int64_t bits = get_int(op, "bits"), block = get_int(op, "block"), zero = get_int(op, "zero");
  if (bits != 2 && bits != 4 && bits != 8) return invalid(op, "needs {bits} of 2, 4 or 8");
  if (block < 1 || block % SMALLEST_BLOCK)
    return invalid(op, "needs a {block} that is a multiple of %d", SMALLEST_BLOCK);
  if (zero < 0 || zero > UINT8_MAX) return invalid(op, "needs a {zero} from 0 to 255");
  const Attr *levels = find_attr(op, "levels");
  if (levels && (levels->reals.count != 1 << bits || bits != 4 || has_attr(op, "rounds_left")))
    return invalid(op, "takes 16 {levels}, with {bits} of 4 and without {rounds_left}");
  if (rank_of(x) != 2 || element_of(x) != F32 || !dim_is_constant(size_of(x, 1)))
    return invalid(op, "needs a matrix of f32 with rows of a fixed length");
  const Dim *width = size_of(codes, 2), *columns = size_of(y, 1);
  if (!dim_is_constant(width) || width->constant < 1 || width->constant > 256 ||
      !dim_is_constant(columns))
    return invalid(op, "needs a fixed number of panels, of a width from 1 to 256");

  const Dim *panels = dim_ceildiv(columns, width), *blocks = dim_ceildiv_int(size_of(x, 1), block);
  const Dim *words = dim_mul_int(blocks, block / (WORD_BITS / bits));
  for (int k = BLOCK_SCALES; k < op->operands.count; k++)
    if (!check_panels(op, k, element_of(operand(op, k)), SHAPE(panels, blocks, width)))
      return false;
  return check_panels(op, BLOCK_CODES, I32, SHAPE(panels, words, width)) &&
         check_agrees(op, "result", y->type,
                      tensor_type(op->ctx, F32, SHAPE(size_of(x, 0), columns)));
}
