// requantize: keeps a quantised model in integers from one layer to the next.
//
//   %a = cast(%sums) * %s + %bias             %a = fma cast(%sums), (%s / %t), (%bias / %t + 128)
//   %q = cast(round(%a / %t) + 128) : u8  =>  %q = cast(round(%a)) : u8
//
// Quantising keeps the order of values, so it moves up through views, concatenations and maxima.
// Where it meets a sum of scaled integers, all the scales fold into one factor for each term. Where
// that undoes a dequantisation, nothing is left. Any other tensor is still divided, as ONNX says.
#include <math.h>

#include "dialect/access.h"
#include "ir/clone.h"
#include "ir/remark.h"
#include "passes/analysis/constants.h"
#include "passes/passes.h"

enum { LONGEST_CHAIN = 16, MOST_TERMS = 4 };

/// cast(round(x / scale) + zero)
typedef struct Quantizer {
  Builder b;
  const Constants *constants;
  Element codes;
  double scale, zero;
} Quantizer;

static bool is_byte(Element element) { return element == U8 || element == I8; }

static bool known_real(const Value *x, double *real) {
  Scalar value;
  if (!known_uniform(x, &value)) return false;
  *real = scalar_real(element_of(x), value);
  return true;
}

/// If x is this op of something and a uniform constant, that something.
static Value *beside_number(Value *x, OpKind kind, double *number) {
  const Op *op = defined_by(x, kind);
  if (op && known_real(operand(op, 1), number)) return operand(op, 0);
  return op && has_trait(op, COMMUTATIVE) && known_real(operand(op, 0), number) ? operand(op, 1)
                                                                                : NULL;
}

/// Leaves out what this pass has built on trial, and not used.
static bool has_several_users(const Value *x) {
  int count = 0;
  FOR_EACH (user, x->users) count += !user->results.count || result(user, 0)->users.count;
  return count > 1;
}

// --- Sums of scaled integers

/// Σ factors[k] * terms[k] + offset. The factors and the offset are constants.
typedef struct Sum {
  Values terms, factors;
  Value *offset;
} Sum;

static bool is_fixed(const Quantizer *q, Value *x) {
  return defined_by(source_tensor(x), OP_CONSTANT) || is_constant(q->constants, source_tensor(x));
}

static bool add_term(Quantizer *q, Sum *sum, Value *term, Value *factor) {
  PUSH(q->b.ctx->arena, sum->terms, term);
  PUSH(q->b.ctx->arena, sum->factors, factor);
  return sum->terms.count <= MOST_TERMS;
}

/// Codes that were computed just now need not be packed into bytes, and unpacked again.
static Value *as_real(Builder *b, Value *codes) {
  Value *real = defined_by(codes, OP_CAST) ? operand(codes->op, 0) : NULL, *rounded = real;
  if (real && defined_by(real, OP_ADD)) rounded = beside_number(real, OP_ADD, &(double){0});
  if (!rounded || !defined_by(rounded, OP_ROUND) || !defined_by(operand(rounded->op, 0), OP_FMA))
    return cast(b, codes, F32);
  for (int is_upper = 0; is_upper < 2; is_upper++) {
    Scalar limit = (is_upper ? scalar_highest : scalar_lowest)(element_of(codes));
    real = binary_real(b, is_upper ? OP_MIN : OP_MAX, real, (double)limit.integer);
  }
  return real;
}

/// A zero point leaves bytes with no loss, unlike that of sums, which may be far larger than they.
static bool add_integers(Quantizer *q, Sum *sum, Value *x, Value *factor, bool is_shared) {
  Builder *b = &q->b;
  double zero = 0;
  Value *wide = beside_number(x, OP_SUB, &zero);
  if (!wide) wide = x;
  Value *codes = defined_by(wide, OP_CAST) ? operand(wide->op, 0) : wide;
  if (!is_byte(element_of(codes)) || element_of(x) != I32)
    return add_term(q, sum, cast(b, x, F32), factor);
  sum->offset = binary(b, OP_SUB, sum->offset, binary_real(b, OP_MUL, factor, zero));
  is_shared |= has_several_users(codes);
  return add_term(q, sum, is_shared ? cast(b, codes, F32) : as_real(b, codes), factor);
}

/// Whether it is a depthwise convolution of integers, which is computed in f32.
static bool is_whole(Value *x) {
  const Op *op = source_tensor(x)->op;
  return op && op->kind == OP_CONV && has_attr(op, "centered_bytes");
}

/// Adds x * factor, if x is made of integers and constants.
static bool add_scaled(Quantizer *q, Sum *sum, Value *x, Value *factor, int depth, bool is_shared) {
  Builder *b = &q->b;
  const Op *op = x->op;
  if (is_fixed(q, x)) {
    sum->offset = binary(b, OP_ADD, sum->offset, binary(b, OP_MUL, x, factor));
    return true;
  }
  if (is_whole(x)) return add_term(q, sum, x, factor);
  if (!op || depth++ > LONGEST_CHAIN) return false;
  is_shared |= has_several_users(x);
  switch (op->kind) {
  case OP_CAST:
    return is_integer(element_of(operand(op, 0))) &&
           add_integers(q, sum, operand(op, 0), factor, is_shared);
  case OP_ADD:
  case OP_SUB:
    return add_scaled(q, sum, operand(op, 0), factor, depth, is_shared) &&
           add_scaled(q, sum, operand(op, 1),
                      op->kind == OP_ADD ? factor : unary(b, OP_NEG, factor), depth, is_shared);
  case OP_MUL: {
    int fixed = is_fixed(q, operand(op, 1));
    if (!is_fixed(q, operand(op, fixed))) return false;
    factor = binary(b, OP_MUL, operand(op, fixed), factor);
    return add_scaled(q, sum, operand(op, !fixed), factor, depth, is_shared);
  }
  default: return false;
  }
}

/// The codes that the sum only dequantises, if quantising it gives them back.
static Value *same_codes(const Quantizer *q, const Sum *sum) {
  double factor, offset;
  Value *term = sum->terms.items[0];
  if (sum->terms.count > 1 || !known_real(sum->factors.items[0], &factor) ||
      !known_real(sum->offset, &offset) || fabs(factor / q->scale - 1) > 1e-4 ||
      fabs(offset / q->scale + q->zero) > 1e-2)
    return NULL;
  Value *codes = defined_by(term, OP_CAST) ? operand(term->op, 0) : NULL;
  return codes && element_of(codes) == q->codes ? codes : NULL;
}

/// With `only_same`, gives NULL unless that takes no work.
static Value *quantize_sum(Quantizer *q, Value *x, bool only_same) {
  Builder *b = &q->b;
  Value *one = constant_real(b, x->type, 1), *zero = constant_real(b, x->type, 0);
  Sum stored = {.offset = zero}, sum = stored;
  if (!add_scaled(q, &stored, x, one, 0, true) || !stored.terms.count) return NULL;
  Value *same = same_codes(q, &stored);
  if (same || only_same) return same;

  add_scaled(q, &sum, x, one, 0, false);
  // Ties round to even, so an odd zero point must be added afterwards.
  double odd = fabs(fmod(q->zero, 2));
  Value *total =
      binary_real(b, OP_ADD, binary_real(b, OP_DIV, sum.offset, q->scale), q->zero - odd);
  FOR_EACH (term, sum.terms)
    total =
        multiply_add(b, term, binary_real(b, OP_DIV, sum.factors.items[term_at], q->scale), total);
  total = unary(b, OP_ROUND, total);
  return cast(b, odd != 0 ? binary_real(b, OP_ADD, total, odd) : total, q->codes);
}

// --- Moving up

static Scalar code_of(const Quantizer *q, double real) {
  Scalar steps = {.real = rintf((float)real / (float)q->scale) + q->zero};
  return fold_scalar(OP_CAST, F32, q->codes, &steps);
}

/// The same op on codes.
static Value *on_codes(Quantizer *q, const Op *op, Values operands) {
  Op *copy = clone_op(&q->b, op, &(Mapping){.ctx = op->ctx});
  set_operands(copy, operands);
  Value *codes = result(copy, 0);
  codes->type = type_with_element(codes->type, q->codes);
  codes->name = NULL;
  if (has_attr(op, "fill"))
    set_scalar(copy, "fill", q->codes, code_of(q, get_scalar(op, "fill", F32).real));
  return codes;
}

static bool keeps_order(const Op *op) {
  if (op->kind == OP_REDUCE) return get_combiner(op) == OP_MAX || get_combiner(op) == OP_MIN;
  if (op->kind == OP_VIEW) return !isnan(get_scalar(op, "fill", F32).real);
  return op->kind == OP_RESHAPE || op->kind == OP_CONCAT;
}

/// NULL if x does not come from integers.
static Value *quantize(Quantizer *q, Value *x, int depth, bool only_same) {
  const Op *op = x->op;
  if (!op || depth++ > LONGEST_CHAIN) return NULL;
  double limit;
  Value *limited =
      op->kind == OP_MAX || op->kind == OP_MIN ? beside_number(x, op->kind, &limit) : NULL;
  if (limited && !isnan(limit)) {
    Value *codes = quantize(q, limited, depth, only_same);
    int64_t code = code_of(q, limit).integer;
    if (!codes || code == identity_of(op->kind, q->codes).integer) return codes;
    return binary_int(&q->b, op->kind, codes, code);
  }
  if (!keeps_order(op)) return quantize_sum(q, x, only_same);
  Values operands = {0};
  FOR_EACH (value, op->operands) {
    // Each slice of a tensor would quantise all of it.
    bool is_shared = op->kind == OP_VIEW && has_several_users(value);
    Value *codes = quantize(q, value, depth, only_same || is_shared);
    if (!codes) return NULL;
    PUSH(op->ctx->arena, operands, codes);
  }
  return on_codes(q, op, operands);
}

/// The tensor that the op quantises with a constant scale, or NULL.
static Value *read_quantizer(Quantizer *q, const Op *op) {
  if (op->kind != OP_CAST || !is_tensor(result(op, 0)->type) || element_of(operand(op, 0)) != F32)
    return NULL;
  q->codes = element_of(result(op, 0));
  q->zero = 0;
  Value *steps = beside_number(operand(op, 0), OP_ADD, &q->zero);
  const Op *rounding = defined_by(steps ? steps : operand(op, 0), OP_ROUND);
  if (!is_byte(q->codes) || !rounding || q->zero != rint(q->zero) || fabs(q->zero) > UINT8_MAX)
    return NULL;
  Value *x = beside_number(operand(rounding, 0), OP_DIV, &q->scale);
  return x && q->scale > 1e-20 && q->scale < 1e20 ? x : NULL;
}

static void requantize(PassRun *run) {
  Constants constants = {0};
  Quantizer q = {.constants = &constants};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    note_constants(&constants, op);
    Value *x = read_quantizer(&q, op);
    if (!x || is_constant(&constants, x)) continue;
    q.b = builder_before(op);
    Value *codes = quantize(&q, x, 0, false);
    if (codes)
      replace_op(op, codes);
    else if (x->op)
      remark(op, "divides by its scale: what it quantises is not a sum of scaled integers");
  }
}

const Pass requantize_pass = {
    .name = "requantize",
    .summary = "Fold the scales between quantised layers, and move data as codes",
    .takes = AT(GRAPH),
    .run = requantize,
};
