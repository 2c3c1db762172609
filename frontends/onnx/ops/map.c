// Maps. The IR knows of none: a map is a list of keys and a list of values, and the maps that end a
// classifier are its labels and a row of values for each map.
#include "frontends/onnx/ops/dictionary.h"
#include "frontends/onnx/ops/scores.h"
#include "frontends/onnx/ops/selection.h"
#include "frontends/onnx/ops/text.h"

static Datum map_input(Node *node) {
  Datum map = datum_input(node, 0);
  if (map.kind == DATUM_MAP && rank_of(map.values) == 1) return map;
  Value *poison = reject(node, "input 0 must be one map");
  return (Datum){.kind = DATUM_MAP, .keys = poison, .values = poison};
}

static Value *import_zip_map(Node *node) {
  Builder *b = node->b;
  Value *keys = class_labels(node, "classlabels_int64s"), *rows = cast(b, rows_input(node), F32);
  require_equal(b, size_of(keys, 0), size_of(rows, 1), "it has {} labels for {} classes");
  rows = with_shape(b, rows, SHAPE(size_of(rows, 0), size_of(keys, 0)), "its input");
  set_datum(node, 0, (Datum){.kind = DATUM_MAP, .keys = keys, .values = rows});
  return NULL;
}

/// [1, width], with each value at its place, unless that lies outside, and elsewhere zeros.
static Value *spread_out(Builder *b, Value *values, Value *places, const Dim *width) {
  if (b->ctx->failed) return b->ctx->poison;
  Element element = element_of(values);
  Procedure p = begin_procedure(b, TYPES(tensor_type(b->ctx, element, SHAPE(width))));
  For k = begin_count(b, LOOP_INDEPENDENT, width);
  store(b, constant(b, scalar_type(b->ctx, element), (Scalar){0}), p.buffers.items[0], SHAPE(k.i));
  end_for(b, k, NO_VALUES);
  k = begin_count(b, LOOP_SERIAL, size_of(values, 0));
  const Dim *place = bind(b, extract(b, places, SHAPE(k.i)));
  Op *branch = begin_if(b, holds_within(b, place, width));
  store(b, extract(b, values, SHAPE(k.i)), p.buffers.items[0], SHAPE(place));
  end_if(b, branch, NO_VALUES);
  end_for(b, k, NO_VALUES);
  return unsqueeze(b, end_procedure(b, &p, NO_DIMS, NO_DIMS).items[0], 0);
}

static Value *import_dict_vectorizer(Node *node) {
  Builder *b = node->b;
  Datum map = map_input(node);
  const char *name = element_of(map.keys) == STRING ? "string_vocabulary" : "int64_vocabulary";
  required_attribute(node, name);
  Value *words = element_of(map.keys) == STRING ? list_of_texts(node, texts_attribute(node, name))
                                                : list_of_ints(b, ints_attribute(node, name));
  Value *y = spread_out(b, map.values, places_in(node, words, map.keys), size_of(words, 0));
  // A word that is listed twice has its value in both places.
  return take(b, y, 1, places_in(node, words, words));
}

static Value *converted(Builder *b, Value *x, Element to) {
  if (element_of(x) == to) return x;
  if (to == STRING) return format_numbers(b, x);
  return cast(b, element_of(x) == STRING ? parse_numbers(b, x, to) : x, to);
}

static Value *import_cast_map(Node *node) {
  static const Element types[] = {F32, STRING, I64};
  Builder *b = node->b;
  Datum map = map_input(node);
  Element to =
      types[choice_attribute(node, "cast_to", CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"))];
  int64_t width = int_attribute(node, "max_map", 1);
  if (element_of(map.keys) != I64) return reject(node, "the keys of its map must be int64");
  Value *values = converted(b, map.values, to);
  if (!choice_attribute(node, "map_form", CHOICES("DENSE", "SPARSE")))
    return unsqueeze(
        b, take(b, values, 0, sorted_positions(b, map.keys, size_of(values, 0), false)), 0);
  Value *is_natural = reduce(b, OP_AND, real_binary(b, OP_LE, 0, map.keys), INTS(0));
  require(b, scalar_of(b, is_natural), "a key of its map is negative", NO_DIMS);
  return spread_out(b, values, map.keys, checked_size(b, number(b, width)));
}

const Operator map_operators[] = {
    OPERATOR("CastMap", 1, 1, import_cast_map, .domain = ML, .takes_maps = true),
    OPERATOR("DictVectorizer", 1, 1, import_dict_vectorizer, .domain = ML, .takes_maps = true),
    OPERATOR("ZipMap", 1, 1, import_zip_map, .domain = ML),
    {0},
};
