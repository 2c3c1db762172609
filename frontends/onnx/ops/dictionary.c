// Operators that look values up in a table of the model's, by binary search.
#include "frontends/onnx/ops/dictionary.h"

#include <math.h>
#include <stdlib.h>

#include "support/integer.h"

typedef struct Entry {
  int64_t key, value;
} Entry;
typedef VEC(Entry) Entries;

static int compare_entries(const void *left, const void *right) {
  const Entry *x = left, *y = right;
  if (x->key != y->key) return x->key < y->key ? -1 : 1;
  return (x->value > y->value) - (x->value < y->value);
}

/// The value for each of the i64 `keys`, or `missing`. Of equal keys, the greatest value counts.
static Value *look_up(Builder *b, Entries entries, Value *keys, int64_t missing) {
  if (!entries.count || b->ctx->failed) return filled(b, I64, shape_of(keys), (double)missing);
  qsort(entries.items, (size_t)entries.count, sizeof(Entry), compare_entries);
  Value *table =
      tensor_of_bytes(b, I64, shape_of_ints(b->ctx, INTS(entries.count, 2)), entries.items);
  Generate g = begin_generate(b, I64, shape_of(keys));
  Value *key = extract(b, keys, g.index), *low = scalar(b, I64, 0);
  for (int left = entries.count; left > 1; left -= left / 2) {
    Value *middle = binary_int(b, OP_ADD, low, left / 2);
    low = choose(b, binary(b, OP_LE, extract(b, table, SHAPE(bind(b, middle), number(b, 0))), key),
                 middle, low);
  }
  const Dim *at = bind(b, low);
  Value *is_there = equal(b, extract(b, table, SHAPE(at, number(b, 0))), key);
  return end_generate(b, g,
                      choose(b, is_there, extract(b, table, SHAPE(at, number(b, 1))),
                             like(b, key, (double)missing)));
}

// Equal elements have equal keys, and so do all NaNs.

static int64_t key_of(Element element, Scalar x) {
  if (!is_float(element)) return x.integer;
  return isnan(x.real) ? -1 : (int64_t)scalar_bits(F64, (Scalar){.real = x.real == 0 ? 0 : x.real});
}

static Value *keys_of(Builder *b, Value *x) {
  if (!is_float(element_of(x))) return (element_of(x) == STRING ? bitcast : cast)(b, x, I64);
  x = cast(b, x, F64);
  Value *bits = bitcast(b, choose(b, binary_real(b, OP_EQ, x, 0), like(b, x, 0), x), I64);
  return choose(b, is_nan(b, x), like(b, bits, -1), bits);
}

/// The attribute whose name starts with `stem`, and ends in the type of its elements.
static Value *typed_list(Node *node, const char *stem) {
  Builder *b = node->b;
  Arena *arena = b->ctx->arena;
  const char *name = arena_printf(arena, "%s_strings", stem);
  if (has_attribute(node, name)) return list_of_texts(node, texts_attribute(node, name));
  name = arena_printf(arena, "%s_int64s", stem);
  if (has_attribute(node, name)) return list_of_ints(b, ints_attribute(node, name));
  name = arena_printf(arena, "%s_floats", stem);
  if (has_attribute(node, name)) return list_of_reals(b, reals_attribute(node, name));
  return flatten(b, tensor_attribute(node, arena_printf(arena, "%s_tensor", stem)));
}

static Ints known_keys(Node *node, const Value *list, const Value *x) {
  Ints keys = {0};
  if ((element_of(list) == STRING) != (element_of(x) == STRING) ||
      is_float(element_of(list)) != is_float(element_of(x)))
    reject(node, "its keys are %s, but its input is %s", element_name(element_of(list)),
           element_name(element_of(x)));
  Scalar key;
  for (int64_t k = 0;
       !has_failed(node) && k < size_of(list, 0)->constant && known_element(list, k, &key); k++)
    PUSH(node->b->ctx->arena, keys, key_of(element_of(list), key));
  return keys;
}

/// Converters write the defaults of the other types too.
static Value *default_label(Node *node, Element element) {
  Builder *b = node->b;
  double real = real_attribute(node, "default_float", -0.0);
  int64_t integer = int_attribute(node, "default_int64", -1);
  const char *text = text_attribute(node, "default_string", "_Unused");
  if (has_attribute(node, "default_tensor"))
    return flatten(b, tensor_attribute(node, "default_tensor"));
  const Type *type = tensor_type(b->ctx, element, SHAPE(number(b, 1)));
  if (is_float(element)) return constant_real(b, type, real);
  if (element != STRING) return constant_int(b, type, integer);
  return constant(b, type, (Scalar){.integer = string_handle(node, text)});
}

Value *places_in(Node *node, const Value *list, Value *x) {
  Builder *b = node->b;
  Ints keys = known_keys(node, list, x);
  Entries entries = {0};
  FOR_EACH (key, keys) PUSH(b->ctx->arena, entries, (Entry){key, key_at});
  return look_up(b, entries, keys_of(b, x), keys.count);
}

static Value *translate(Node *node, Value *keys, Value *labels) {
  Builder *b = node->b;
  require_equal(b, size_of(keys, 0), size_of(labels, 0), "it has {} keys for {} values");
  Value *fallback =
      with_shape(b, default_label(node, element_of(labels)), SHAPE(number(b, 1)), "the default");
  return take(b, concat(b, VALUES(labels, fallback), 0), 0, places_in(node, keys, input(node, 0)));
}

/// From strings to integers, or back.
static Value *translate_either_way(Node *node, Value *texts, Value *integers) {
  return element_of(input(node, 0)) == STRING ? translate(node, texts, integers)
                                              : translate(node, integers, texts);
}

static Value *import_label_encoder(Node *node) {
  if (node->opset >= 2) {
    Value *keys = typed_list(node, "keys");
    return translate(node, keys, typed_list(node, "values"));
  }
  Texts classes = texts_attribute(node, "classes_strings");
  return translate_either_way(node, list_of_texts(node, classes),
                              list_of_ints(node->b, axes_between(node->b, 0, classes.count)));
}

static Value *import_category_mapper(Node *node) {
  return translate_either_way(node, list_of_texts(node, texts_attribute(node, "cats_strings")),
                              list_of_ints(node->b, ints_attribute(node, "cats_int64s")));
}

static Value *import_one_hot_encoder(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0), *categories = typed_list(node, "cats");
  const Dim *count = size_of(categories, 0);
  Value *places = places_in(node, categories, is_float(element_of(x)) ? cast(b, x, I64) : x);
  if (!int_attribute(node, "zeros", 1)) {
    Value *is_known = less(b, flatten(b, places), dim_value(b, count, I64));
    require(b, scalar_of(b, reduce(b, OP_AND, is_known, INTS(0))),
            "its input holds a category that it was not fitted to", NO_DIMS);
  }
  return cast(b, equal(b, unsqueeze(b, places, rank_of(x)), iota(b, count)), F32);
}

// --- TfIdfVectorizer. Its n-grams form a trie, which each position of the input walks down.

typedef struct Trie {
  Entries tokens, edges, grams; // a token's number; a node's child for a token; a node's n-gram
  Map known_tokens, known_edges;
  int64_t token_limit;
} Trie;

/// Numbers keys from 1 as they come.
static int64_t number_key(Context *ctx, Entries *entries, Map *known, int64_t key) {
  int64_t *found = map_get_bytes(known, &key, sizeof key);
  if (found) return *found;
  found = NEW(ctx->arena, int64_t);
  *found = entries->count + 1;
  map_put_bytes(ctx->arena, known, &key, sizeof key, found);
  PUSH(ctx->arena, *entries, (Entry){key, *found});
  return *found;
}

static Trie read_trie(Node *node, int count) {
  Context *ctx = node->b->ctx;
  Ints pool = known_keys(node, typed_list(node, "pool"), input(node, 0)),
       starts = ints_attribute(node, "ngram_counts");
  Trie t = {.token_limit = pool.count + 1};
  FOR_EACH (start, starts) {
    int length = start_at + 1;
    int64_t end = min_int(length < starts.count ? starts.items[length] : pool.count, pool.count);
    for (int64_t at = start; at >= 0 && at <= end - length && t.grams.count < count; at += length) {
      int64_t place = 0;
      for (int k = 0; k < length; k++) {
        int64_t token = number_key(ctx, &t.tokens, &t.known_tokens, pool.items[at + k]);
        place = number_key(ctx, &t.edges, &t.known_edges, place * t.token_limit + token);
      }
      Entry gram = {place, t.grams.count};
      PUSH(ctx->arena, t.grams, gram);
    }
  }
  if (t.grams.count != count)
    reject(node, "its pool has %d n-grams, but it has %d indexes", t.grams.count, count);
  return t;
}

/// For each row, the number of the n-gram that starts at each place, with each skip, or -1.
static Values find_grams(Node *node, const Trie *t, Value *rows) {
  Builder *b = node->b;
  Value *tokens = look_up(b, t->tokens, keys_of(b, rows), 0);
  const Dim *skips = dim_min_int(
      size_of(rows, 1),
      max_int(min_int(required_int_attribute(node, "max_skip_count"), INT32_MAX), 0) + 1);
  int64_t shortest = required_int_attribute(node, "min_gram_length");
  int64_t longest = min_int(required_int_attribute(node, "max_gram_length"),
                            ints_attribute(node, "ngram_counts").count);
  Value *place = filled(b, I64, NO_SHAPE, 0);
  Values found = {0};
  for (int k = 0; k < longest; k++) {
    const Dim *at =
        dim_add(dim_axis(b->ctx, 2), dim_mul_int(dim_add_int(dim_axis(b->ctx, 1), 1), k));
    Value *next = view_filled(b, tokens, with_new_axis(shape_of(rows), 1, k ? skips : number(b, 1)),
                              SHAPE(dim_axis(b->ctx, 0), at), (Scalar){0});
    place = look_up(b, t->edges, add(b, binary_int(b, OP_MUL, place, t->token_limit), next), -1);
    if (k + 1 >= shortest) PUSH(b->ctx->arena, found, look_up(b, t->grams, place, -1));
  }
  return found;
}

/// Each n-gram that is found adds its weight to its column or, in mode IDF, puts it there.
static Value *count_columns(Node *node, Values found, Value *columns, Shape shape) {
  enum { TF, IDF };
  Builder *b = node->b;
  int mode = choice_attribute(node, "mode", CHOICES("TF", "IDF", "TFIDF"));
  Reals listed = reals_attribute(node, "weights");
  Value *weights =
      mode != TF && listed.count ? list_of_reals(b, listed) : filled(b, F32, shape_of(columns), 1);
  weights = with_shape(b, weights, shape_of(columns), "the list of weights");
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, F32, shape)));
  Value *counts = p.buffers.items[0];
  Nest each = begin_nest(b, LOOP_INDEPENDENT, shape, NO_VALUES);
  store(b, scalar(b, F32, 0), counts, each.index);
  end_nest(b, &each, NO_VALUES);
  FOR_EACH (grams, found) {
    each = begin_nest(b, LOOP_SERIAL, shape_of(grams), NO_VALUES);
    const Dim *gram = bind(b, extract(b, grams, each.index));
    Op *branch = begin_if(b, holds(b, DIMS(gram)));
    Index at = SHAPE(each.index.at[0], bind(b, extract(b, columns, SHAPE(gram))));
    Value *weight = extract(b, weights, SHAPE(gram));
    store(b, mode == IDF ? weight : add(b, load(b, counts, at), weight), counts, at);
    end_if(b, branch, NO_VALUES);
    end_nest(b, &each, NO_VALUES);
  }
  return end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0];
}

static Value *import_tf_idf(Node *node) {
  enum { MOST_COLUMNS = 1 << 26 };
  Builder *b = node->b;
  Value *x = input(node, 0),
        *rows = rank_of(x) == 1 ? unsqueeze(b, x, 0) : input_of_rank(node, 0, 2);
  Ints columns = ints_attribute(node, "ngram_indexes");
  int64_t width = 0;
  FOR_EACH (column, columns) {
    if (column < 0 || column >= MOST_COLUMNS)
      return reject(node, "an n-gram's index is out of range");
    width = max_int(width, column + 1);
  }
  Trie trie = read_trie(node, columns.count);
  Values found = find_grams(node, &trie, rows);
  if (has_failed(node)) return x;
  Value *y = count_columns(node, found, list_of_ints(b, columns),
                           SHAPE(size_of(rows, 0), number(b, width)));
  return reshape(b, y, with_size(shape_of(x), rank_of(x) - 1, number(b, width)));
}

const Operator dictionary_operators[] = {
    OPERATOR("TfIdfVectorizer", 1, 1, import_tf_idf),
    OPERATOR("CategoryMapper", 1, 1, import_category_mapper, .domain = ML),
    OPERATOR("LabelEncoder", 1, 1, import_label_encoder, .domain = ML),
    OPERATOR("OneHotEncoder", 1, 1, import_one_hot_encoder, .domain = ML),
    {0},
};
