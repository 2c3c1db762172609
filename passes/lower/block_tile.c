// As in microkernel.c, a tile is scalar code inside a loop over the lanes of one vector.
#include "passes/lower/block_tile.h"

#include "dialect/blocks.h"
#include "passes/lower/sides.h"
#include "support/integer.h"

enum {
  LONGEST_RUN = 128,
  STRETCH = 32, // codes whose steps are written out. So many 4-bit products fit 16 bits
  LARGEST_BYTE = 127,
  EACH_BYTE = 0x01010101,
  HALF_WORD = 16,
};

static bool is_f32(const Blocks *p) { return p->multiply == &FMA; }
static bool has_zeros(const Blocks *p) { return p->op->operands.count > BLOCK_ZEROS; }
static Element sum_element(const Blocks *p) { return is_f32(p) ? F32 : I32; }

/// What is taken off 8-bit codes, for an instruction that wants them signed.
static int code_offset(const Blocks *p) {
  return p->bits == 8 && p->multiply->left == I8 ? 128 : 0;
}

static Value *number_like(Builder *b, Element element, int64_t value) {
  return constant_int(b, scalar_type(b->ctx, element), value);
}

Blocks open_blocks(Lowering *l, Op *op) {
  Blocks p = {l, op, l->schedule.multiply, .bits = (int)get_int(op, "bits")};
  const Value *scales = operand(op, BLOCK_SCALES);
  p.width = (int)size_of(scales, 2)->constant;
  p.run = gcd_int(get_int(op, "block"), LONGEST_RUN);
  p.runs = size_of(scales, 1)->constant * (get_int(op, "block") / p.run);
  return p;
}

// --- The left side

/// In f32, a code is masked but not shifted out of its half of a word. This is the power of two by
/// which the code at `k` is then too large, or its reciprocal for a `sign` of -1.
static Value *place_value(Blocks *p, const Dim *k, int sign) {
  enum { EXPONENT_BIAS = 127, MANTISSA_BITS = 23 };
  Builder *b = &p->l->b;
  if (has_attr(p->op, "levels")) return number_like(b, F32, 1);
  Value *bit =
      binary_int(b, OP_AND, bit_of_code_at(b, p->bits, dim_value(b, k, I32)), HALF_WORD - 1);
  Value *exponent = binary_int(b, OP_ADD, binary_int(b, OP_MUL, bit, sign), EXPONENT_BIAS);
  return bitcast(b, binary_int(b, OP_SHL, exponent, MANTISSA_BITS), F32);
}

/// Returns what rounds the run to bytes. Comparing bits lets a NaN or an infinity reach the scale.
static Value *store_scale(Blocks *p, Value *values, const Dim *run) {
  Builder *b = &p->l->b;
  For k =
      begin_for(b, LOOP_REDUCTION, number(b, 0), number(b, p->run), VALUES(number_like(b, I32, 0)));
  Value *size = binary_int(b, OP_AND, bitcast(b, load(b, values, SHAPE(k.i)), I32), INT32_MAX);
  Value *largest = end_for(b, k, VALUES(binary(b, OP_MAX, size, k.carried.items[0]))).items[0];
  largest = bitcast(b, largest, F32);
  store(b, binary_real(b, OP_MUL, largest, 1.0 / LARGEST_BYTE), p->left_scales, SHAPE(run));
  Value *is_usable = real_binary(b, OP_LT, 1e-36, largest);
  Value *factor = real_binary(b, OP_DIV, LARGEST_BYTE, largest);
  return choose(b, is_usable, factor, number_like(b, F32, 0));
}

/// The low bits of a sum with 1.5 * 2²³ are the nearest integer, and any bits will do for a NaN.
static Value *nearest_integer(Builder *b, Value *x, Value *factor) {
  enum { ROUNDER = 0x4b400000 };
  Value *sum = multiply_add(b, x, factor, constant_real(b, x->type, 0x1.8p23));
  return binary_int(b, OP_SUB, bitcast(b, sum, I32), ROUNDER);
}

static void prepare_run(Blocks *p, Value *values, const Dim *run) {
  Builder *b = &p->l->b;
  Value *factor = is_f32(p) ? NULL : store_scale(p, values, run);
  For k = begin_for(b, LOOP_REDUCTION, number(b, 0), number(b, p->run),
                    VALUES(number_like(b, sum_element(p), 0)));
  Value *x = load(b, values, SHAPE(k.i));
  if (factor) x = nearest_integer(b, x, factor);
  store(b, factor ? cast(b, x, I8) : binary(b, OP_MUL, x, place_value(p, k.i, -1)), p->left,
        SHAPE(dim_add(dim_mul_int(run, p->run), k.i)));
  Value *sum = end_for(b, k, VALUES(binary(b, OP_ADD, x, k.carried.items[0]))).items[0];
  sum = binary_int(b, OP_MUL, sum, has_zeros(p) ? -1 : code_offset(p) - get_int(p->op, "zero"));
  store(b, cast(b, sum, element_of(p->left_sums)), p->left_sums, SHAPE(run));
}

void prepare_left(Blocks *p, const Dim *rows) {
  Builder *b = &p->l->b;
  Value *x = operand(p->op, BLOCK_LEFT);
  const Dim *runs = dim_mul_int(rows, p->runs);
  p->left = alloc_buffer(b, is_f32(p) ? F32 : I8, SHAPE(dim_mul_int(runs, p->run)));
  p->left_sums = alloc_buffer(b, has_zeros(p) ? F32 : sum_element(p), SHAPE(runs));
  if (!is_f32(p)) p->left_scales = alloc_buffer(b, F32, SHAPE(runs));

  For row = begin_count(b, LOOP_INDEPENDENT, rows);
  const Dim *last = dim_add_int(size_of(x, 0), -1);
  const Dim *source = name_dim(b, "row", dim_min(row.i, last), number(b, 0), last);
  For run = begin_count(b, LOOP_SERIAL, number(b, p->runs));
  Value *values = local_buffer(b, F32, SHAPE(number(b, p->run)));
  For k = begin_count(b, LOOP_INDEPENDENT, number(b, p->run));
  const Dim *column = dim_add(dim_mul_int(run.i, p->run), k.i);
  Op *inside = p->runs * p->run > size_of(x, 1)->constant
                   ? begin_if(b, holds_within(b, column, size_of(x, 1)))
                   : NULL;
  Value *value = element(p->l, x, SHAPE(source, column));
  if (inside) {
    begin_else(b, inside, VALUES(value));
    value = end_if(b, inside, VALUES(number_like(b, F32, 0))).items[0];
  }
  store(b, value, values, SHAPE(k.i));
  end_for(b, k, NO_VALUES);
  prepare_run(p, values, dim_add(dim_mul_int(row.i, p->runs), run.i));
  end_for(b, run, NO_VALUES);
  end_for(b, row, NO_VALUES);
  p->left = as_packed(b, p->left, multiply_depth(p->multiply));
}

// --- The weights

static Value *field(Builder *b, Value *word, int shift, int64_t mask) {
  return binary_int(b, OP_AND, shift ? binary_int(b, OP_SHR, word, shift) : word, mask);
}

/// Chooses among `count` levels by the bits of a word from `bit` up.
static Value *level_of_code(Builder *b, const double *levels, int count, Value *word, int bit) {
  if (count == 1) return constant_real(b, scalar_type(b->ctx, F32), *levels);
  Value *is_low =
      binary_int(b, OP_EQ, binary_int(b, OP_AND, word, (int32_t)((uint32_t)count / 2 << bit)), 0);
  Value *low = level_of_code(b, levels, count / 2, word, bit);
  return choose(b, is_low, low, level_of_code(b, levels + count / 2, count / 2, word, bit));
}

/// What one step multiplies by: four codes as bytes, or one in f32, times its `place_value`.
static Value *step_of_word(Blocks *p, Value *word, int step) {
  Builder *b = &p->l->b;
  int64_t mask = (1 << p->bits) - 1;
  if (is_f32(p)) {
    int bit = bit_of_code(p->bits, step);
    const Attr *levels = find_attr(p->op, "levels");
    if (levels) return level_of_code(b, levels->reals.items, levels->reals.count, word, bit);
    return cast(b, field(b, word, bit - bit % HALF_WORD, mask << bit % HALF_WORD), F32);
  }
  if (p->bits < 8) return field(b, word, step * p->bits, mask * EACH_BYTE);
  return code_offset(p) ? binary_int(b, OP_XOR, word, (int32_t)0x80808080) : word;
}

static int steps_in_word(const Blocks *p) {
  return WORD_BITS / p->bits / multiply_depth(p->multiply);
}

static Value *of_run(Blocks *p, int part, const Dim *panel, const Dim *run, const Dim *column) {
  const Dim *block = dim_floordiv_int(run, get_int(p->op, "block") / p->run);
  return cast(&p->l->b, element(p->l, operand(p->op, part), SHAPE(panel, block, column)), F32);
}

Value *unpack_panel(Blocks *p, const Dim *panel) {
  Builder *b = &p->l->b;
  int steps = steps_in_word(p);
  int64_t words = p->run * p->bits / WORD_BITS;
  Value *unpacked =
      alloc_buffer(b, sum_element(p), SHAPE(number(b, p->runs * words * steps * p->width)));
  For run = begin_count(b, LOOP_SERIAL, number(b, p->runs));
  For each = begin_count(b, LOOP_SERIAL, number(b, words));
  const Dim *at = dim_add(dim_mul_int(run.i, words), each.i);
  For column = begin_count(b, LOOP_INDEPENDENT, number(b, p->width));
  Value *word = element(p->l, operand(p->op, BLOCK_CODES), SHAPE(panel, at, column.i));
  for (int step = 0; step < steps; step++) {
    Value *x = step_of_word(p, word, step);
    if (is_f32(p)) {
      Value *zero = has_zeros(p) ? of_run(p, BLOCK_ZEROS, panel, run.i, column.i)
                                 : number_like(b, F32, get_int(p->op, "zero"));
      x = binary(b, OP_SUB, x, binary(b, OP_MUL, zero, place_value(p, number(b, step), 1)));
      x = binary(b, OP_MUL, x, of_run(p, BLOCK_SCALES, panel, run.i, column.i));
    }
    const Dim *row = dim_add_int(dim_mul_int(at, steps), step);
    store(b, x, unpacked, SHAPE(dim_add(dim_mul_int(row, p->width), column.i)));
  }
  end_for(b, column, NO_VALUES);
  end_for(b, each, NO_VALUES);
  end_for(b, run, NO_VALUES);
  return unpacked;
}

// --- The tile

typedef struct BlockTile {
  Blocks *p;
  const Dim *panel, *first_row, *lane;
  Value *bytes;
  int height, lanes, vectors;
} BlockTile;

static const Dim *column_of(const BlockTile *t, int sum) {
  return dim_add_int(t->lane, (int64_t)(sum % t->vectors) * t->lanes);
}

static Value *of_row(const BlockTile *t, Value *buffer, int sum, int64_t length, const Dim *at) {
  const Dim *row = dim_add_int(t->first_row, sum / t->vectors);
  return load(&t->p->l->b, buffer, SHAPE(dim_add(dim_mul_int(row, length), at)));
}

static Values zero_sums(const BlockTile *t, Element element) {
  Values sums = {0};
  Value *zero = number_like(&t->p->l->b, element, 0);
  while (sums.count < t->height * t->vectors) PUSH(zero->type->ctx->arena, sums, zero);
  return sums;
}

/// `first` is a multiple of the steps in a word.
static Value *weights_at(const BlockTile *t, const Dim *first, int step, int vector) {
  Blocks *p = t->p;
  const Dim *column = column_of(t, vector), *at = dim_add_int(first, step);
  if (t->bytes) return load(&p->l->b, t->bytes, SHAPE(dim_add(dim_mul_int(at, p->width), column)));
  Index word = SHAPE(t->panel, dim_floordiv_int(at, steps_in_word(p)), column);
  return step_of_word(p, element(p->l, operand(p->op, BLOCK_CODES), word), step % steps_in_word(p));
}

/// Adds one step to the sums. With a `nibble` of 0 or 1, it takes only that half of each byte.
static void add_step(const BlockTile *t, const Dim *first, int step, int nibble, Values sums) {
  Blocks *p = t->p;
  Builder *b = &p->l->b;
  Values weights = {0};
  for (int v = 0; v < t->vectors; v++) {
    Value *w = weights_at(t, first, step, v);
    PUSH(b->ctx->arena, weights, nibble < 0 ? w : field(b, w, 4 * nibble, 0xfL * EACH_BYTE));
  }
  Value *x = NULL;
  FOR_EACH (sum, sums) {
    if (sum_at % t->vectors == 0)
      x = of_row(t, p->left, sum_at, p->runs * p->run / multiply_depth(p->multiply),
                 dim_add_int(first, step));
    sums.items[sum_at] = multiply_with(b, p->multiply, weights.items[sum_at % t->vectors], x, sum);
  }
}

/// For an instruction that sums in 16 bits, where a byte must count as two codes of 4 bits.
static void add_in_halves(const BlockTile *t, const Dim *first, int steps, Values sums) {
  Builder *b = &t->p->l->b;
  int nibbles = t->p->bits == 8 ? 2 : 1;
  for (int nibble = 0; nibble < nibbles; nibble++) {
    Values halves = zero_sums(t, I32);
    for (int step = 0; step < steps; step++)
      add_step(t, first, step, nibbles > 1 ? nibble : -1, halves);
    Value *worth = number_like(b, I32, 0x00010001 << 4 * nibble);
    const Multiply *widening = find_multiply(t->p->l->target, I16, false);
    FOR_EACH (sum, sums)
      sums.items[sum_at] = multiply_with(b, widening ? widening : narrow_multiply(I16),
                                         halves.items[sum_at], worth, sum);
  }
}

/// A multiply-add waits for the one before it, so a single row takes the steps in several chains.
static void add_in_chains(const BlockTile *t, const Dim *first, int steps, Values sums) {
  enum { MOST_CHAINS = 4 };
  int count = t->height == 1 && is_f32(t->p) ? MOST_CHAINS : 1;
  Values chains[MOST_CHAINS] = {sums};
  for (int k = 1; k < count; k++) chains[k] = zero_sums(t, sum_element(t->p));
  for (int step = 0; step < steps; step++) add_step(t, first, step, -1, chains[step % count]);
  for (int k = 1; k < count; k++)
    FOR_EACH (sum, sums)
      sums.items[sum_at] = binary(&t->p->l->b, OP_ADD, sum, chains[k].items[sum_at]);
}

static Values sum_run(const BlockTile *t, const Dim *run) {
  Blocks *p = t->p;
  Builder *b = &p->l->b;
  Values sums = zero_sums(t, sum_element(p));
  for (int k = 0; k < sums.count && !has_zeros(p); k++)
    sums.items[k] = k % t->vectors ? sums.items[k - 1] : of_row(t, p->left_sums, k, p->runs, run);
  int64_t codes = min_int(p->run, STRETCH), stretches = p->run / codes;
  int steps = (int)codes / multiply_depth(p->multiply);
  For stretch = begin_for(b, LOOP_SERIAL, number(b, 0), number(b, stretches), sums);
  const Dim *first = dim_mul_int(dim_add(dim_mul_int(run, stretches), stretch.i), steps);
  FOR_EACH (sum, stretch.carried) sums.items[sum_at] = sum;
  (p->multiply->sums_in_halves ? add_in_halves : add_in_chains)(t, first, steps, sums);
  return end_for(b, stretch, sums);
}

static Value *add_run(const BlockTile *t, const Dim *run, int k, Value *sum, Value *total) {
  Blocks *p = t->p;
  Builder *b = &p->l->b;
  sum = cast(b, sum, F32);
  if (has_zeros(p)) {
    Value *zero = of_run(p, BLOCK_ZEROS, t->panel, run, column_of(t, k));
    if (code_offset(p)) zero = binary_int(b, OP_SUB, zero, code_offset(p));
    sum = multiply_add(b, zero, of_row(t, p->left_sums, k, p->runs, run), sum);
  }
  if (p->left_scales) sum = binary(b, OP_MUL, sum, of_row(t, p->left_scales, k, p->runs, run));
  return multiply_add(b, sum, of_run(p, BLOCK_SCALES, t->panel, run, column_of(t, k)), total);
}

Value *emit_block_tile(Blocks *p, const Dim *panel, Value *bytes, const Dim *first_row,
                       int height) {
  Builder *b = &p->l->b;
  int lanes = (int)gcd_int(target_lanes(p->l->target, F32), p->width);
  Value *results = local_buffer(b, F32, shape_of_ints(b->ctx, INTS(height, p->width)));
  For lane = begin_count(b, LOOP_VECTOR, number(b, lanes));
  BlockTile t = {p, panel, first_row, lane.i, bytes, height, lanes, p->width / lanes};
  For run = begin_for(b, LOOP_SERIAL, number(b, 0), number(b, p->runs), zero_sums(&t, F32));
  Values sums = sum_run(&t, run.i), totals = {0};
  FOR_EACH (sum, sums)
    PUSH(b->ctx->arena, totals, add_run(&t, run.i, sum_at, sum, run.carried.items[sum_at]));
  totals = end_for(b, run, totals);
  FOR_EACH (total, totals)
    store(b, total, results, SHAPE(number(b, total_at / t.vectors), column_of(&t, total_at)));
  end_for(b, lane, NO_VALUES);
  return results;
}
