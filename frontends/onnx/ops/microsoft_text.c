// The com.microsoft operators that scikit-learn's converter writes for text.
#include "frontends/onnx/ops/regex.h"
#include "frontends/onnx/ops/text.h"

// --- Tokenizer

typedef struct Tokenizer {
  Node *node;
  Texts separators; // if there are none, the tokens are the matches of `token`
  const char *token;
  int64_t shortest; // in letters
  Value *pieces;    // NULL while they are only counted
  Index row;
} Tokenizer;

/// Where `count` letters of UTF-8 from `at` end, which is past the text if it lacks them.
static Value *after_letters(Builder *b, Value *text, Value *at, int64_t count) {
  While loop = begin_while(b, number(b, count), constant_bool(b, true), VALUES(at), (Ints){0});
  at = loop.carried.items[0];
  Value *byte = ask(b, CAIRN_BYTE, VALUES(text, at));
  at = binary_int(b, OP_ADD, at, 1);
  for (int lead = 0xC0; lead <= 0xF0; lead = lead / 2 + 0x80)
    at = add(b, at, cast(b, real_binary(b, OP_LE, lead, byte), I64));
  return end_while(b, &loop, binary_int(b, OP_NE, byte, 0), VALUES(at), NO_VALUES).items[0];
}

static Value *add_token(const Tokenizer *t, Value *token, Value *count) {
  Builder *b = t->node->b;
  if (t->pieces) store(b, token, t->pieces, shape_join(t->row, SHAPE(bind(b, count))));
  return binary_int(b, OP_ADD, count, 1);
}

static Value *add_tokens(const Tokenizer *t, Value *text, int stage, Value *count);

/// What one separator leaves, the next divides further.
static Value *add_piece(const Tokenizer *t, Value *text, Value *begin, Value *end, int stage,
                        Value *count) {
  Builder *b = t->node->b;
  Op *branch = begin_if(b, binary(b, OP_LE, after_letters(b, text, begin, t->shortest), end));
  Value *piece = bitcast(b, ask(b, CAIRN_SLICE, VALUES(text, begin, end)), STRING);
  Value *more = stage + 1 < t->separators.count ? add_tokens(t, piece, stage + 1, count)
                                                : add_token(t, piece, count);
  begin_else(b, branch, VALUES(more));
  return end_if(b, branch, VALUES(count)).items[0];
}

static Value *add_tokens(const Tokenizer *t, Value *text, int stage, Value *count) {
  Builder *b = t->node->b;
  bool separates = t->separators.count;
  const char *expression = separates ? t->separators.items[stage] : t->token;
  Value *pattern = text_constant(t->node, text->type, translate_regex(t->node, expression));
  Value *length = ask(b, CAIRN_LENGTH, VALUES(text));
  While loop = begin_while(b, number(b, INT64_MAX), constant_bool(b, true),
                           VALUES(scalar(b, I64, 0), count), (Ints){0});
  Value *at = loop.carried.items[0], *before = loop.carried.items[1];
  Value *found = ask(b, CAIRN_SEARCH, VALUES(text, pattern, at));
  Value *begin = binary_int(b, OP_SHR, found, 32), *end = binary_int(b, OP_AND, found, UINT32_MAX);
  count = add_piece(t, text, separates ? at : begin, separates ? begin : end, stage, before);
  // A match that is of no use may hide one that starts a letter later.
  Value *is_used = separates ? less(b, begin, end) : less(b, before, count);
  at = choose(b, is_used, end, after_letters(b, text, begin, 1));
  return end_while(b, &loop, less(b, at, length), VALUES(at, count), NO_VALUES).items[1];
}

static Value *tokenize_one(Node *node, Value *text, Value *pieces, Index row) {
  enum { MOST_SEPARATORS = 64 };
  Builder *b = node->b;
  Tokenizer t = {node,
                 texts_attribute(node, "separators"),
                 text_attribute(node, "tokenexp", ""),
                 required_int_attribute(node, "mincharnum"),
                 pieces,
                 row};
  if (t.shortest < 1 || (!t.separators.count && !*t.token))
    return reject(node, "it needs a 'mincharnum' of 1 or more, and 'separators' or 'tokenexp'");
  if (t.separators.count > MOST_SEPARATORS)
    return unsupported(node, "it has over %d separators", MOST_SEPARATORS);
  if (t.separators.count ? t.separators.count == 1 && !*t.separators.items[0]
                         : t.token[0] == '.' && !t.token[1]) {
    t.separators.count = 0;
    t.token = "(?s).";
  }
  bool marks = required_int_attribute(node, "mark");
  Value *count = scalar(b, I64, 0);
  if (marks) count = add_token(&t, text_constant(node, text->type, "\2"), count);
  count = add_tokens(&t, text, 0, count);
  return marks ? add_token(&t, text_constant(node, text->type, "\3"), count) : count;
}

static Value *import_tokenizer(Node *node) {
  required_attribute(node, "pad_value");
  return split_each(node, tokenize_one, text_attribute(node, "pad_value", "")).pieces;
}

// --- MurmurHash3, in its form of 32 bits

static Value *rotated(Builder *b, Value *x, int bits) {
  return either(b, binary_int(b, OP_SHL, x, bits), binary_int(b, OP_SHR, x, 32 - bits));
}

static Value *with_tail(Builder *b, Value *hash, Value *word) {
  word = rotated(b, binary_int(b, OP_MUL, word, 0xCC9E2D51), 15);
  return binary(b, OP_XOR, hash, binary_int(b, OP_MUL, word, 0x1B873593));
}

static Value *with_word(Builder *b, Value *hash, Value *word) {
  hash = rotated(b, with_tail(b, hash, word), 13);
  return binary_int(b, OP_ADD, binary_int(b, OP_MUL, hash, 5), 0xE6546B64);
}

static Value *folded(Builder *b, Value *x, int bits) {
  return binary(b, OP_XOR, x, binary_int(b, OP_SHR, x, bits));
}

static Value *finished(Builder *b, Value *hash, Value *length) {
  hash = binary_int(b, OP_MUL, folded(b, binary(b, OP_XOR, hash, length), 16), 0x85EBCA6B);
  return folded(b, binary_int(b, OP_MUL, folded(b, hash, 13), 0xC2B2AE35), 16);
}

/// Past the end, the bytes are 0.
static Value *word_of_text(Builder *b, Value *text, const Dim *word) {
  Value *bytes = scalar(b, U32, 0);
  for (int k = 0; k < 4; k++) {
    Value *at = dim_value(b, dim_add_int(dim_mul_int(word, 4), k), I64);
    Value *byte = cast(b, ask(b, CAIRN_BYTE, VALUES(text, at)), U32);
    bytes = either(b, bytes, binary_int(b, OP_SHL, byte, 8 * k));
  }
  return bytes;
}

static Value *hash_text(Builder *b, Value *hash, Value *text) {
  Value *length = ask(b, CAIRN_LENGTH, VALUES(text));
  const Dim *words = dim_floordiv_int(bind(b, length), 4);
  For k = begin_for(b, LOOP_SERIAL, number(b, 0), words, VALUES(hash));
  hash =
      end_for(b, k, VALUES(with_word(b, k.carried.items[0], word_of_text(b, text, k.i)))).items[0];
  return finished(b, with_tail(b, hash, word_of_text(b, text, words)), cast(b, length, U32));
}

static Value *hash_number(Builder *b, Value *hash, Value *x) {
  int bytes = element_bytes(element_of(x));
  Value *bits = bitcast(b, x, bytes == 4 ? U32 : U64);
  hash = with_word(b, hash, cast(b, bits, U32));
  if (bytes == 8) hash = with_word(b, hash, cast(b, binary_int(b, OP_SHR, bits, 32), U32));
  return finished(b, hash, like(b, hash, bytes));
}

static Value *import_hash(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  if (element_bytes(element_of(x)) < 4)
    return reject(node, "it cannot hash %s", element_name(element_of(x)));
  Procedure p = begin_procedure(b, TYPES(type_with_element(x->type, U32)));
  Nest each = begin_nest(b, LOOP_SERIAL, shape_of(x), NO_VALUES);
  Value *seed = constant_int(b, scalar_type(b->ctx, U32), (uint32_t)int_attribute(node, "seed", 0));
  Value *hash =
      (element_of(x) == STRING ? hash_text : hash_number)(b, seed, extract(b, x, each.index));
  store(b, hash, p.buffers.items[0], each.index);
  end_nest(b, &each, NO_VALUES);
  return cast(b, end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0],
              int_attribute(node, "positive", 1) ? U32 : I32);
}

const Operator microsoft_text_operators[] = {
    OPERATOR("MurmurHash3", 1, 1, import_hash, .domain = MICROSOFT),
    OPERATOR("Tokenizer", 1, 1, import_tokenizer, .domain = MICROSOFT),
    {0},
};
