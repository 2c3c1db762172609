// Strings. The code moves their handles about, and asks the runtime's helpers for the rest.
#include "frontends/onnx/ops/text.h"

#include <string.h>

#include "frontends/onnx/ops/regex.h"
#include "frontends/onnx/ops/selection.h"

static const char *failure_of(cairn_helper helper) {
  switch (helper) {
  case CAIRN_MATCHES: return "its pattern is wrong or too costly, or libpcre2-8 is not installed";
  case CAIRN_SEARCH:
    return "its pattern is wrong or too costly, its text is not UTF-8, or libpcre2-8 is not "
           "installed";
  default: return "there is no memory for its strings, or the call has no helpers";
  }
}

Value *ask(Builder *b, cairn_helper helper, Values arguments) {
  Values words = {0};
  for (int k = 0; k < 3; k++)
    PUSH(b->ctx->arena, words,
         k < arguments.count ? bitcast(b, arguments.items[k], I64) : scalar(b, I64, 0));
  Value *answer = emit_value(b, OP_HELPER, words, NO_DIMS, scalar_type(b->ctx, I64));
  set_int(answer->op, "which", helper);
  if (helper != CAIRN_TO_NUMBER)
    require(b, real_binary(b, OP_LE, 0, answer), failure_of(helper), NO_DIMS);
  return answer;
}

/// Asks about each element of x, and of y, which broadcasts to it.
static Value *ask_each(Builder *b, cairn_helper helper, Value *x, Value *y, Element answers) {
  if (y) y = broadcast_to(b, y, shape_of(x));
  if (b->ctx->failed) return b->ctx->poison;
  Procedure p = begin_procedure(b, TYPES(type_with_element(x->type, I64)));
  Nest each = begin_nest(b, LOOP_SERIAL, shape_of(x), NO_VALUES);
  Value *first = extract(b, x, each.index);
  store(b, ask(b, helper, VALUES(first, y ? extract(b, y, each.index) : first)), p.buffers.items[0],
        each.index);
  end_nest(b, &each, NO_VALUES);
  return (answers == BOOL ? cast : bitcast)(b, end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0],
                                            answers);
}

static Value *text_input(Node *node, int k) {
  Value *x = input(node, k);
  return element_of(x) == STRING
             ? x
             : reject(node, "input %d must hold strings, not %s", k, element_name(element_of(x)));
}

Value *text_constant(Node *node, const Type *type, const char *text) {
  return constant(node->b, type_with_element(type, STRING),
                  (Scalar){.integer = string_handle(node, text)});
}

// --- Numbers

static Element widest_like(Element e) { return is_float(e) ? F64 : e == U64 ? U64 : I64; }

Value *format_numbers(Builder *b, Value *x) {
  Element widest = widest_like(element_of(x));
  Element style = widest == F64 && element_of(x) != F64 ? F32 : widest;
  return ask_each(b, CAIRN_OF_NUMBER, cast(b, x, widest), filled(b, I64, NO_SHAPE, style), STRING);
}

Value *parse_numbers(Builder *b, Value *x, Element to) {
  Value *sound = flatten(b, ask_each(b, CAIRN_IS_NUMBER, x, NULL, BOOL));
  require(b, scalar_of(b, reduce(b, OP_AND, sound, INTS(0))), "a string is not a number", NO_DIMS);
  return ask_each(b, CAIRN_TO_NUMBER, x, filled(b, I64, NO_SHAPE, widest_like(to)),
                  widest_like(to));
}

// --- Whole strings

static Value *import_concat(Node *node) {
  Builder *b = node->b;
  Value *x = text_input(node, 0), *y = text_input(node, 1);
  return ask_each(b, CAIRN_JOIN, broadcast_to(b, x, broadcast_shapes(b, shape_of(x), shape_of(y))),
                  y, STRING);
}

static Value *import_match(Node *node) {
  Value *x = text_input(node, 0);
  const char *pattern = translate_regex(node, text_attribute(node, "pattern", ""));
  return ask_each(node->b, CAIRN_MATCHES, x, text_constant(node, x->type, pattern), BOOL);
}

/// Cairn changes case as Unicode does by default, which is right for letters one by one
/// in all languages but Turkish and Azeri.
static void check_locale(Node *node) {
  const char *locale = text_attribute(node, "locale", "");
  if (strcspn(locale, "_-.") == 2 && (!strncmp(locale, "az", 2) || !strncmp(locale, "tr", 2)))
    unsupported(node, "its locale, '%s', has rules of case that are not supported", locale);
}

/// Where no word is left, the result is one empty string.
static Value *import_normalizer(Node *node) {
  Builder *b = node->b;
  Value *x = text_input(node, 0), *words = flatten(b, x),
        *stops = list_of_texts(node, texts_attribute(node, "stopwords"));
  check_locale(node);
  if (rank_of(x) != 1) with_shape(b, x, SHAPE(number(b, 1), size_of(x, -1)), "the input");
  if (!dim_is(size_of(stops, 0), 0)) {
    Value *plain = words;
    if (!int_attribute(node, "is_case_sensitive", 0)) {
      plain = ask_each(b, CAIRN_LOWER, words, NULL, STRING);
      stops = ask_each(b, CAIRN_LOWER, stops, NULL, STRING);
    }
    Value *is_kept = reduce(b, OP_AND, apply(b, OP_NE, unsqueeze(b, plain, 1), stops), INTS(1));
    words = take(b, words, 0, true_positions(b, flatten(b, is_kept)));
  }
  int change = choice_attribute(node, "case_change_action", CHOICES("NONE", "LOWER", "UPPER"));
  if (change) words = ask_each(b, change == 1 ? CAIRN_LOWER : CAIRN_UPPER, words, NULL, STRING);
  if (has_failed(node)) return words;
  return view_filled(b, words,
                     with_size(shape_of(x), rank_of(x) - 1, dim_max_int(size_of(words, 0), 1)),
                     SHAPE(dim_axis(b->ctx, rank_of(x) - 1)), (Scalar){0});
}

// --- StringSplit

/// The first position from `at` on whose byte is white space, or is not, or else the end.
static Value *next_place(Builder *b, Value *text, Value *at, bool is_space) {
  While loop = begin_while(b, number(b, INT64_MAX), constant_bool(b, true),
                           VALUES(binary_int(b, OP_SUB, at, 1)), (Ints){0});
  at = binary_int(b, OP_ADD, loop.carried.items[0], 1);
  Value *byte = ask(b, CAIRN_BYTE, VALUES(text, at));
  Value *is_control = both(b, real_binary(b, OP_LE, '\t', byte), binary_int(b, OP_LE, byte, '\r'));
  Value *found = either(b, binary_int(b, OP_EQ, byte, ' '), is_control);
  Value *go = both(b, binary_int(b, OP_NE, byte, 0), is_space ? unary(b, OP_NOT, found) : found);
  return end_while(b, &loop, go, VALUES(at), NO_VALUES).items[0];
}

static Value *split_one(Node *node, Value *text, Value *pieces, Index row) {
  Builder *b = node->b;
  const char *delimiter = text_attribute(node, "delimiter", "");
  Value *length = ask(b, CAIRN_LENGTH, VALUES(text)), *at = scalar(b, I64, 0);
  if (!*delimiter) at = next_place(b, text, at, false);
  While loop =
      begin_while(b, number(b, INT64_MAX),
                  *delimiter ? constant_bool(b, true) : less(b, at, length), VALUES(at), (Ints){0});
  at = loop.carried.items[0];
  Value *end =
      *delimiter ? ask(b, CAIRN_FIND, VALUES(text, text_constant(node, text->type, delimiter), at))
                 : next_place(b, text, at, true);
  end = choose(
      b,
      binary_int(b, OP_EQ, dim_value(b, loop.iteration, I64), int_attribute(node, "maxsplit", -1)),
      length, end);
  if (pieces)
    store(b, bitcast(b, ask(b, CAIRN_SLICE, VALUES(text, at, end)), STRING), pieces,
          shape_join(row, SHAPE(loop.iteration)));
  at = *delimiter ? binary_int(b, OP_ADD, end, (int64_t)strlen(delimiter))
                  : next_place(b, text, end, false);
  end_while(b, &loop, less(b, *delimiter ? end : at, length), VALUES(at), NO_VALUES);
  return dim_value(b, loop.count, I64);
}

Split split_each(Node *node, Splitter *splitter, const char *padding) {
  Builder *b = node->b;
  Value *x = text_input(node, 0);
  if (has_failed(node)) return (Split){x, x};
  Procedure p = begin_procedure(b, TYPES(type_with_element(x->type, I64)));
  Nest each = begin_nest(b, LOOP_SERIAL, shape_of(x), NO_VALUES);
  store(b, splitter(node, extract(b, x, each.index), NULL, each.index), p.buffers.items[0],
        each.index);
  end_nest(b, &each, NO_VALUES);
  Value *counts = end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];

  const Dim *most =
      as_size(b, bind(b, scalar_of(b, reduce(b, OP_MAX, flatten(b, counts), INTS(0)))));
  Shape shape = shape_join(shape_of(x), SHAPE(most));
  if (has_failed(node)) return (Split){x, x};
  p = begin_procedure(b, TYPES(tensor_type(b->ctx, STRING, shape)));
  each = begin_nest(b, LOOP_SERIAL, shape, NO_VALUES);
  store(b, text_constant(node, scalar_type(b->ctx, STRING), padding), p.buffers.items[0],
        each.index);
  end_nest(b, &each, NO_VALUES);
  each = begin_nest(b, LOOP_SERIAL, shape_of(x), NO_VALUES);
  splitter(node, extract(b, x, each.index), p.buffers.items[0], each.index);
  end_nest(b, &each, NO_VALUES);
  return (Split){end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0], counts};
}

static Value *import_split(Node *node) {
  Split split = split_each(node, split_one, "");
  set_output(node, 1, split.counts);
  return split.pieces;
}

const Operator text_operators[] = {
    OPERATOR("RegexFullMatch", 1, 1, import_match),
    OPERATOR("StringConcat", 2, 2, import_concat),
    OPERATOR("StringNormalizer", 1, 1, import_normalizer),
    OPERATOR("StringSplit", 1, 1, import_split),
    {0},
};
