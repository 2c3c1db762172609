// Pack and Unpack: small codes in a stream of bits, lowest bit first. Each is two steps. Codes are
// the digits of a group's number, and the stream of groups is cut again into words.
#include <inttypes.h>

#include "frontends/onnx/node.h"
#include "support/integer.h"

typedef struct Coding {
  int width; // of a group, in bits
  int64_t radix;
  Element work; // holds a group or a word
  Ints powers;  // of the radix, one for each digit of a group
} Coding;

static Coding read_coding(Node *node) {
  enum { MOST_BITS = 8 };
  int64_t digits = 1, limit = 1;
  Coding c = {.width = 1};
  if (has_attribute(node, "bits") == has_attribute(node, "radix"))
    reject(node, "it needs either bits, or radix and group_size");
  if (has_attribute(node, "bits")) {
    int64_t bits = int_attribute(node, "bits", 1);
    if (bits < 1 || bits > MOST_BITS) reject(node, "its bits must be between 1 and %d", MOST_BITS);
    c.radix = has_failed(node) ? 2 : 1 << bits;
  } else {
    c.radix = required_int_attribute(node, "radix");
    digits = required_int_attribute(node, "group_size");
  }
  if (c.radix < 2 || c.radix > 1 << MOST_BITS || digits < 1)
    reject(node, "its radix must be between 2 and 256, and its group_size positive");
  while (c.powers.count < digits && !has_failed(node)) {
    PUSH(node->b->ctx->arena, c.powers, limit);
    if (__builtin_mul_overflow(limit, c.radix, &limit))
      reject(node, "a group of %" PRId64 " codes does not fit in 63 bits", digits);
  }
  while (!has_failed(node) && (limit - 1) >> c.width) c.width++;
  c.work = c.width <= 32 ? U32 : U64;
  return c;
}

/// The bits of the fields along the last axis, `from` in each, as `count` fields of `to` bits.
static Value *recut(Builder *b, Value *x, int from, int to, const Dim *count) {
  int last = rank_of(x) - 1;
  int64_t most_met = (from - gcd_int(from, to) + to + from - 1) / from;
  Shape meetings = SHAPE(count, number(b, most_met));

  Generate g = begin_generate(b, I32, meetings);
  const Dim *start = dim_mod_int(dim_mul_int(g.index.at[0], to), from);
  Value *up =
      end_generate(b, g, dim_value(b, dim_sub(dim_mul_int(g.index.at[1], from), start), I32));

  const Dim *first = dim_floordiv_int(dim_mul_int(dim_axis(b->ctx, last), to), from);
  Index source =
      with_size(identity_index(b->ctx, last + 1), last, dim_add(first, dim_axis(b->ctx, last + 1)));
  Value *met = view_filled(b, x, shape_join(shape_slice(shape_of(x), 0, last), meetings), source,
                           (Scalar){0});
  met = where(b, binary_int(b, OP_LT, up, 0),
              apply(b, OP_SHR, met, cast(b, unary(b, OP_NEG, up), element_of(x))),
              apply(b, OP_SHL, met, cast(b, up, element_of(x))));
  Value *fields = pick(b, reduce(b, OP_ADD, met, INTS(last + 1)), last + 1, number(b, 0));
  return binary_int(b, OP_AND, fields, (int64_t)((UINT64_C(1) << to) - 1));
}

static int word_bits(Node *node, Element word) {
  if (word != U8 && word != U32)
    reject(node, "its words must be uint8 or uint32, not %s", element_name(word));
  return word == U32 ? 32 : 8;
}

static Value *import_pack(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  int axis = axis_attribute(node, -1, rank_of(x)), last = rank_of(x) - 1;
  Element word = element_attribute(node, "output_type", U8);
  int bits = word_bits(node, word);
  Coding c = read_coding(node);
  if (element_of(x) != U8) reject(node, "its codes must be uint8");
  if (has_failed(node)) return x;

  x = cast(b, move_axis(b, x, axis, last), c.work);
  const Dim *groups = dim_ceildiv_int(size_of(x, last), c.powers.count);
  Shape shape = with_size(shape_of(x), last, groups);
  const Dim *digit =
      dim_add(dim_mul_int(dim_axis(b->ctx, last), c.powers.count), dim_axis(b->ctx, last + 1));
  x = view_filled(b, x, with_new_axis(shape, last + 1, number(b, c.powers.count)),
                  with_size(identity_index(b->ctx, last + 1), last, digit), (Scalar){0});
  x = multiply(b, x, cast(b, list_of_ints(b, c.powers), c.work));
  x = reshape(b, reduce(b, OP_ADD, x, INTS(last + 1)), shape);
  if (has_failed(node)) return x;
  x = recut(b, x, c.width, bits, dim_ceildiv_int(dim_mul_int(groups, c.width), bits));
  return move_axis(b, cast(b, x, word), last, axis);
}

static Value *import_unpack(Node *node) {
  Builder *b = node->b;
  Value *x = input_of_rank_at_least(node, 0, 1);
  int axis = axis_attribute(node, -1, rank_of(x)), last = rank_of(x) - 1;
  int bits = word_bits(node, element_of(x));
  Coding c = read_coding(node);
  const Dim *count = checked_size(b, dim_input(node, 1));
  if (has_failed(node)) return x;

  const Dim *groups = dim_ceildiv_int(count, c.powers.count);
  require_equal(b, size_of(x, axis), dim_ceildiv_int(dim_mul_int(groups, c.width), bits),
                "a row has {} words, but its count of codes takes {}");
  if (has_failed(node)) return x;
  x = recut(b, cast(b, move_axis(b, x, axis, last), c.work), bits, c.width, groups);
  if (has_failed(node)) return x;
  if (c.powers.count > 1) {
    x = divide(b, unsqueeze(b, x, last + 1), cast(b, list_of_ints(b, c.powers), c.work));
    Index source = identity_index(b->ctx, last);
    shape_push(&source, dim_floordiv_int(dim_axis(b->ctx, last), c.powers.count));
    shape_push(&source, dim_mod_int(dim_axis(b->ctx, last), c.powers.count));
    x = view(b, binary_int(b, OP_REM, x, c.radix),
             with_size(shape_slice(shape_of(x), 0, last + 1), last, count), source);
  }
  return move_axis(b, cast(b, x, U8), last, axis);
}

const Operator packing_operators[] = {
    OPERATOR("Pack", 1, 1, import_pack),
    OPERATOR("Unpack", 2, 2, import_unpack),
    {0},
};
