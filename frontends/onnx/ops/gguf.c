// DequantizePacked: the block formats of GGUF. A tensor is rows of bytes, one for each block, and
// each format is a function that says where in a row its codes and scales lie.
#include <math.h>

#include "frontends/onnx/node.h"

/// Every value here is [blocks, something].
typedef struct Blocks {
  Builder *b;
  Value *bytes;
} Blocks;

// --- Fields

static Value *columns(Builder *b, Value *x, int first, int count) {
  return slice(b, x, 1, number(b, first), number(b, count));
}

static Value *bytes_at(Blocks k, int offset, int count) {
  return cast(k.b, columns(k.b, k.bytes, offset, count), I32);
}

static Value *signed_at(Blocks k, int offset, int count) {
  return cast(k.b, bitcast(k.b, columns(k.b, k.bytes, offset, count), I8), I32);
}

static Value *as_rows(Builder *b, Value *x) {
  return reshape(b, x, SHAPE(size_of(x, 0), size_between(x, 1, rank_of(x))));
}

/// Each run of `run` bytes gives their lowest `bits` first, then their next ones, and so on.
static Value *fields_at(Blocks k, int offset, int count, int bits, int run) {
  Builder *b = k.b;
  Shape runs = SHAPE(size_of(k.bytes, 0), number(b, count / run), number(b, 1), number(b, run));
  Value *shifts = progression(b, I32, number(b, 0), number(b, bits), number(b, 8 / bits));
  Value *x =
      apply(b, OP_SHR, reshape(b, bytes_at(k, offset, count), runs), unsqueeze(b, shifts, 1));
  return as_rows(b, binary_int(b, OP_AND, x, (1 << bits) - 1));
}

static Value *joined(Builder *b, Value *low, int bits, Value *high) {
  return either(b, low, binary_int(b, OP_SHL, high, bits));
}

static Value *float_at(Blocks k, int offset, Element element) {
  Value *word = bytes_at(k, offset, 1);
  for (int j = 1; j < element_bytes(element); j++)
    word = joined(k.b, word, 8 * j, bytes_at(k, offset + j, 1));
  return widen(k.b, bitcast(k.b, cast(k.b, word, element == F16 ? U16 : U32), element));
}

static Value *half_at(Blocks k, int offset) { return float_at(k, offset, F16); }

static Value *looked_up(Builder *b, Value *codes, const float *table, int count) {
  return take(b, tensor_of_bytes(b, F32, SHAPE(number(b, count)), table), 0, codes);
}

// --- Scales

/// Combines each of a row's `factors` with its equal share of the row of x.
static Value *by_share(Builder *b, OpKind kind, Value *x, Value *factors) {
  Shape shares =
      with_new_axis(shape_of(factors), 2, dim_floordiv(size_of(x, 1), size_of(factors, 1)));
  return as_rows(b, apply(b, kind, reshape(b, x, shares), unsqueeze(b, factors, 2)));
}

/// (codes - zero) * scales
static Value *decoded(Builder *b, Value *codes, int zero, Value *scales) {
  if (zero) codes = binary_int(b, OP_SUB, codes, zero);
  return by_share(b, OP_MUL, cast(b, codes, F32), scales);
}

/// For the formats whose parts each have a scale and a least value. Both are small integers, in
/// units of the two halves at `offset`.
static Value *with_minima(Blocks k, Value *codes, Value *scales, Value *minima, int offset) {
  Builder *b = k.b;
  Value *x = decoded(b, codes, 0, decoded(b, scales, 0, half_at(k, offset)));
  return by_share(b, OP_SUB, x, decoded(b, minima, 0, half_at(k, offset + 2)));
}

// --- Blocks with one scale

static Value *nibbles_at(Blocks k, int offset) { return fields_at(k, offset, 16, 4, 16); }

static Value *five_bits_at(Blocks k, int offset) {
  return joined(k.b, nibbles_at(k, offset + 4), 4, fields_at(k, offset, 4, 1, 1));
}

static Value *q1_0(Blocks k) {
  return decoded(k.b, binary_int(k.b, OP_MUL, fields_at(k, 2, 16, 1, 1), 2), 1, half_at(k, 0));
}

static Value *q2_0(Blocks k) { return decoded(k.b, fields_at(k, 2, 16, 2, 1), 1, half_at(k, 0)); }
static Value *q4_0(Blocks k) { return decoded(k.b, nibbles_at(k, 2), 8, half_at(k, 0)); }
static Value *q5_0(Blocks k) { return decoded(k.b, five_bits_at(k, 2), 16, half_at(k, 0)); }
static Value *q8_0(Blocks k) { return decoded(k.b, signed_at(k, 2, 32), 0, half_at(k, 0)); }
static Value *q8_1(Blocks k) { return decoded(k.b, signed_at(k, 4, 32), 0, half_at(k, 0)); }
static Value *q8_k(Blocks k) { return decoded(k.b, signed_at(k, 4, 256), 0, float_at(k, 0, F32)); }

static Value *q4_1(Blocks k) {
  return add(k.b, decoded(k.b, nibbles_at(k, 4), 0, half_at(k, 0)), half_at(k, 2));
}

static Value *q5_1(Blocks k) {
  return add(k.b, decoded(k.b, five_bits_at(k, 4), 0, half_at(k, 0)), half_at(k, 2));
}

/// A byte is a fraction of 256, whose first digits in base 3 are the codes.
static Value *trits_at(Blocks k, int offset, int count, int digits) {
  Builder *b = k.b;
  static const int32_t powers[] = {1, 3, 9, 27, 81};
  Value *shifted =
      multiply(b, unsqueeze(b, bytes_at(k, offset, count), 1),
               tensor_of_bytes(b, I32, SHAPE(number(b, digits), number(b, 1)), powers));
  Value *fraction = binary_int(b, OP_AND, shifted, UINT8_MAX);
  return as_rows(b, binary_int(b, OP_SHR, binary_int(b, OP_MUL, fraction, 3), 8));
}

static Value *tq1_0(Blocks k) {
  Values parts = VALUES(trits_at(k, 0, 32, 5), trits_at(k, 32, 16, 5), trits_at(k, 48, 4, 4));
  return decoded(k.b, concat(k.b, parts, 1), 1, half_at(k, 52));
}

static Value *tq2_0(Blocks k) {
  return decoded(k.b, fields_at(k, 0, 64, 2, 32), 1, half_at(k, 64));
}

// --- Blocks of 256, whose parts have scales of their own

static Value *q2_k(Blocks k) {
  Value *both = nibbles_at(k, 0);
  return with_minima(k, fields_at(k, 16, 64, 2, 32), columns(k.b, both, 0, 16),
                     columns(k.b, both, 16, 16), 80);
}

static Value *q3_k(Blocks k) {
  Builder *b = k.b;
  Value *codes = joined(b, fields_at(k, 32, 64, 2, 32), 2, fields_at(k, 0, 32, 1, 32));
  Value *scales = joined(b, fields_at(k, 96, 8, 4, 8), 4, fields_at(k, 104, 4, 2, 4));
  return decoded(b, codes, 4, decoded(b, scales, 32, half_at(k, 108)));
}

/// The eight scales (0) or minima (1) of 6 bits. Four have a byte each, and the others a nibble
/// and the top of those bytes.
static Value *six_bits(Blocks k, int which) {
  Builder *b = k.b;
  Value *own = bytes_at(k, 4 + 4 * which, 4);
  Value *nibbles = columns(b, fields_at(k, 12, 4, 4, 4), 4 * which, 4);
  Value *rest = joined(b, nibbles, 4, binary_int(b, OP_SHR, own, 6));
  return concat(b, VALUES(binary_int(b, OP_AND, own, 63), rest), 1);
}

static Value *q4_k(Blocks k) {
  return with_minima(k, fields_at(k, 16, 128, 4, 32), six_bits(k, 0), six_bits(k, 1), 0);
}

static Value *q5_k(Blocks k) {
  Value *codes = joined(k.b, fields_at(k, 48, 128, 4, 32), 4, fields_at(k, 16, 32, 1, 32));
  return with_minima(k, codes, six_bits(k, 0), six_bits(k, 1), 0);
}

static Value *q6_k(Blocks k) {
  Value *codes = joined(k.b, fields_at(k, 0, 128, 4, 64), 4, fields_at(k, 128, 64, 2, 32));
  return decoded(k.b, codes, 32, decoded(k.b, signed_at(k, 192, 16), 0, half_at(k, 208)));
}

// --- Nibbles that stand for unevenly spaced levels

static const float uneven[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};

static Value *iq4_nl(Blocks k) {
  return decoded(k.b, looked_up(k.b, nibbles_at(k, 2), uneven, 16), 0, half_at(k, 0));
}

static Value *iq4_xs(Blocks k) {
  Builder *b = k.b;
  Value *scales = joined(b, fields_at(k, 4, 4, 4, 1), 4, fields_at(k, 2, 2, 2, 1));
  return decoded(b, looked_up(b, fields_at(k, 8, 128, 4, 16), uneven, 16), 0,
                 decoded(b, scales, 32, half_at(k, 0)));
}

/// Codes of F4E2M1, and scales of a byte each. GGUF doubles the first and halves the second, and
/// has no negative zero.
static Value *tiny_floats(Builder *b, Value *codes, Value *scales, double (*scale_of)(int code)) {
  float levels[16], halves[UINT8_MAX + 1];
  for (int code = 0; code < COUNT_OF(levels); code++)
    levels[code] = (float)(int)(2 * scalar_of_bits(F4E2M1, (uint64_t)code).real);
  for (int code = 0; code < COUNT_OF(halves); code++) halves[code] = (float)(scale_of(code) / 2);
  return decoded(b, looked_up(b, codes, levels, COUNT_OF(levels)), 0,
                 looked_up(b, scales, halves, COUNT_OF(halves)));
}

static double power_of_two(int code) { return ldexp(1, code - 127); }

/// F8E4M3FN without its sign. Of its two NaNs, one stands for 0, and one for what its fields say.
static double unsigned_e4m3(int code) {
  if (code == INT8_MAX || code == UINT8_MAX) return code == INT8_MAX ? 0 : 480;
  return fabs(scalar_of_bits(F8E4M3FN, (uint64_t)code).real);
}

static Value *mxfp4(Blocks k) {
  return tiny_floats(k.b, nibbles_at(k, 1), bytes_at(k, 0, 1), power_of_two);
}

static Value *nvfp4(Blocks k) {
  return tiny_floats(k.b, fields_at(k, 4, 32, 4, 8), bytes_at(k, 0, 4), unsigned_e4m3);
}

// --- The operator

typedef struct Format {
  const char *name;
  Value *(*decode)(Blocks k);
  int elements, bytes; // of a block
} Format;

#define FORMAT(id, elements, bytes) {"gguf:" #id, id, elements, bytes}

static const Format formats[] = {
    FORMAT(q1_0, 128, 18),  FORMAT(q2_0, 64, 18),     FORMAT(q4_0, 32, 18),
    FORMAT(q4_1, 32, 20),   FORMAT(q5_0, 32, 22),     FORMAT(q5_1, 32, 24),
    FORMAT(q8_0, 32, 34),   FORMAT(q8_1, 32, 36),     FORMAT(q2_k, 256, 84),
    FORMAT(q3_k, 256, 110), FORMAT(q4_k, 256, 144),   FORMAT(q5_k, 256, 176),
    FORMAT(q6_k, 256, 210), FORMAT(q8_k, 256, 292),   FORMAT(tq1_0, 256, 54),
    FORMAT(tq2_0, 256, 66), FORMAT(iq4_xs, 256, 136), FORMAT(iq4_nl, 32, 18),
    FORMAT(mxfp4, 32, 17),  FORMAT(nvfp4, 64, 36),
};

static const Format *format_attribute(Node *node) {
  const char *names[COUNT_OF(formats) + 1] = {0};
  for (int k = 0; k < COUNT_OF(formats); k++) names[k] = formats[k].name;
  if (!*text_attribute(node, "format", "")) reject(node, "attribute 'format' is missing");
  return &formats[choice_attribute(node, "format", names)];
}

static Value *import_dequantize_packed(Node *node) {
  Builder *b = node->b;
  const Format *format = format_attribute(node);
  Value *x = input_of_rank(node, 0, 1);
  Shape shape = shape_argument(node, 1, "shape");
  if (element_of(x) != U8 || !shape.rank)
    return reject(node, "it needs a list of uint8, and a shape with at least one axis");
  for (int k = 0; k < shape.rank; k++) shape.at[k] = checked_size(b, shape.at[k]);
  if (!dim_is(dim_mod_int(shape.at[shape.rank - 1], format->elements), 0))
    reject(node, "its last size must be a multiple of %d, as %s has blocks of so many",
           format->elements, format->name);
  const Dim *blocks = dim_floordiv_int(shape_product(b->ctx, shape), format->elements);
  require_equal(b, size_of(x, 0), dim_mul_int(blocks, format->bytes),
                "its input has {} bytes, but its shape takes {}");
  if (has_failed(node)) return x;
  Value *y = format->decode((Blocks){b, reshape(b, x, SHAPE(blocks, number(b, format->bytes)))});
  return cast(b, reshape(b, y, shape), element_attribute(node, "output_dtype", F32));
}

const Operator gguf_operators[] = {
    OPERATOR("DequantizePacked", 1, 1, import_dequantize_packed),
    {0},
};
