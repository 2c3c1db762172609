// Random operators. Compiled code keeps no state, so each number is a hash of the call's seed, the
// node's, the iterations of the loops around it and its own position.
#include <math.h>
#include <string.h>

#include "frontends/onnx/importer.h"

/// The output function of the SplitMix64 generator, for the `count`-th step after `state`.
static Value *mix(Builder *b, Value *state, Value *count) {
  static const uint64_t factors[] = {0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 1};
  static const int shifts[] = {30, 27, 31};
  count = binary_int(b, OP_ADD, cast(b, count, U64), 1);
  Value *x = add(b, binary_int(b, OP_MUL, count, (int64_t)0x9e3779b97f4a7c15), state);
  for (int k = 0; k < COUNT_OF(shifts); k++)
    x = binary_int(b, OP_MUL, binary(b, OP_XOR, x, binary_int(b, OP_SHR, x, shifts[k])),
                   (int64_t)factors[k]);
  return x;
}

/// Without a seed, a node's stream follows from how many nodes came before it. Its name would not
/// do: that is the same in each call of a function, and may be in two subgraphs.
static Value *stream_of(Node *node) {
  Builder *b = node->b;
  int place = node->scope->importer->nodes_imported;
  uint64_t seed = hash_bytes(&place, sizeof place);
  if (has_attribute(node, "seed") && !strcmp(node->kind, "Dropout"))
    seed = (uint64_t)int_attribute(node, "seed", 0);
  else if (has_attribute(node, "seed"))
    seed = scalar_bits(F32, (Scalar){.real = real_attribute(node, "seed", 0)});
  Value *state = emit_value(b, OP_SEED, NO_VALUES, NO_DIMS, scalar_type(b->ctx, U64));
  if (has_attribute(node, "seed")) state = binary_int(b, OP_AND, state, UINT32_MAX);
  // The factor keeps the next call's stream apart from that of a node with the next seed.
  state = binary_int(b, OP_MUL, state, (int64_t)0xd1342543de82ef95);
  state = binary_int(b, OP_ADD, state, (int64_t)seed);
  for (const Op *op = b->region->owner; op; op = parent_op(op))
    if (op->kind == OP_LOOP)
      state = mix(b, state, dim_value(b, dim_symbol(arg(body_of(op), 0)), I64));
  return state;
}

/// In [0, 1), with as many bits as the wide type of `element` has. Each `draw` gives other numbers.
static Value *uniform(Node *node, Element element, Shape shape, int draw) {
  Builder *b = node->b;
  Element real = element == F64 ? F64 : F32;
  int bits = element_info(real)->mantissa_bits + 1;
  Value *state = mix(b, stream_of(node), scalar(b, I64, draw));
  Value *word = mix(b, state, reshape(b, iota(b, shape_product(b->ctx, shape)), shape));
  word = cast(b, binary_int(b, OP_SHR, word, 64 - bits), real == F64 ? I64 : I32);
  return scaled(b, cast(b, word, real), ldexp(1, -bits));
}

/// By the method of Box and Muller.
static Value *normal(Node *node, Element element, Shape shape) {
  Builder *b = node->b;
  Value *log = unary(b, OP_LOG, real_binary(b, OP_SUB, 1, uniform(node, element, shape, 0)));
  Value *angle = scaled(b, uniform(node, element, shape, 1), 2 * M_PI);
  return multiply(b, unary(b, OP_SQRT, scaled(b, log, -2)), unary(b, OP_COS, angle));
}

static Value *import_random(Node *node) {
  Builder *b = node->b;
  Value *model = optional_input(node, 0);
  Shape shape = model ? shape_of(model) : shape_argument(node, 0, "shape");
  for (int k = 0; k < shape.rank && !model; k++) shape.at[k] = checked_size(b, shape.at[k]);
  Element element = element_attribute(node, "dtype", model ? element_of(model) : F32);
  bool is_normal = node->variant;
  double start = real_attribute(node, is_normal ? "mean" : "low", 0);
  double scale =
      is_normal ? real_attribute(node, "scale", 1) : real_attribute(node, "high", 1) - start;
  Value *x = is_normal ? normal(node, element, shape) : uniform(node, element, shape, 0);
  return cast(b, binary_real(b, OP_ADD, scaled(b, x, scale), start), element);
}

static Value *import_bernoulli(Node *node) {
  Builder *b = node->b;
  Value *p = widen(b, input(node, 0));
  Value *hit = less(b, uniform(node, element_of(p), shape_of(p), 0), p);
  return cast(b, hit, element_attribute(node, "dtype", element_of(input(node, 0))));
}

/// Each sample goes through the classes until their weights have used up its draw.
static Value *import_multinomial(Node *node) {
  Builder *b = node->b;
  Value *chances = softmax(b, input_of_rank(node, 0, 2), 1);
  const Dim *samples = checked_size(b, number(b, int_attribute(node, "sample_size", 1)));
  Value *draws = uniform(node, element_of(chances), SHAPE(size_of(chances, 0), samples), 0);
  if (has_failed(node)) return draws;
  Generate g = begin_generate(b, I64, shape_of(draws));
  Value *draw = extract(b, draws, g.index);
  For k =
      begin_for(b, LOOP_SERIAL, number(b, 0), size_of(chances, 1), VALUES(draw, scalar(b, I64, 0)));
  Value *left = k.carried.items[0], *chance = extract(b, chances, SHAPE(g.index.at[0], k.i));
  Value *takes = both(b, real_binary(b, OP_LE, 0, left), real_binary(b, OP_LT, 0, chance));
  Value *chosen = choose(b, takes, dim_value(b, k.i, I64), k.carried.items[1]);
  chosen = end_for(b, k, VALUES(subtract(b, left, chance), chosen)).items[1];
  return cast(b, end_generate(b, g, chosen), element_attribute(node, "dtype", I32));
}

/// It drops nothing unless an input turns training on. Before opset 10, the mask holds numbers.
static Value *import_dropout(Node *node) {
  Builder *b = node->b;
  Value *x = input(node, 0);
  Value *trains = has_input(node, 2) ? scalar_input(node, 2) : constant_bool(b, false);
  if (is_uniformly(trains, 0)) {
    set_output(node, 1, filled(b, node->opset < 10 ? element_of(x) : BOOL, shape_of(x), 1));
    return x;
  }
  Value *wide = widen(b, x), *ratio = scalar(b, element_of(wide), 0.5);
  if (has_input(node, 1)) ratio = cast(b, scalar_input(node, 1), element_of(wide));
  ratio = choose(b, trains, ratio, like(b, ratio, 0));
  Value *kept = apply(b, OP_LE, ratio, uniform(node, element_of(wide), shape_of(x), 0));
  set_output(node, 1, kept);
  wide = multiply(b, wide, reciprocal(b, real_binary(b, OP_SUB, 1, ratio)));
  return cast(b, where(b, kept, wide, like(b, wide, 0)), element_of(x));
}

const Operator random_operators[] = {
    OPERATOR("Bernoulli", 1, 1, import_bernoulli),
    OPERATOR("Dropout", 1, 3, import_dropout),
    OPERATOR("Multinomial", 1, 1, import_multinomial, .widens = true),
    OPERATOR("RandomNormal", 0, 0, import_random, .variant = true),
    OPERATOR("RandomNormalLike", 1, 1, import_random, .variant = true),
    OPERATOR("RandomUniform", 0, 0, import_random),
    OPERATOR("RandomUniformLike", 1, 1, import_random),
    {0},
};
