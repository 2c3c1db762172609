// RNN, GRU and LSTM. In each direction, one product gives every step its share of the gates, biases
// included. What is left for the loop is a product with the recurrent weights, and the gates.
#include <math.h>

#include "frontends/onnx/node.h"
#include "frontends/onnx/ops/activation.h"
#include "frontends/onnx/ops/quantization.h"

enum { X, W, R, B, SEQUENCE_LENS, INITIAL_H, INITIAL_C, P, W_SCALE, W_ZERO, R_SCALE, R_ZERO };
enum { MOST_ACTIVATIONS = 3 };

// --- One step

/// [features, gates * hidden]. With a scale, these are centered integers.
typedef struct Weights {
  Value *matrix, *scale;
} Weights;

static Value *times(Builder *b, Value *x, Weights w) {
  return w.scale ? dynamic_product(b, x, w.matrix, w.scale) : matrix_product(b, x, w.matrix);
}

/// One direction of a layer.
typedef struct Direction {
  Node *node;
  const Dim *hidden;
  Activation f, g, h;
  double clip;
  Weights weights;
  Value *late_bias; // the part of the recurrent bias that cannot be added beforehand
  Value *peepholes;
} Direction;

/// Takes the inputs' share of the gates and the state, and gives the next state, H first.
typedef Values Cell(const Direction *d, Value *gates, Values state);

static Value *gated(const Direction *d, Activation a, Value *x) {
  Builder *b = d->node->b;
  return activate(b, a, isfinite(d->clip) ? clamp(b, x, -d->clip, d->clip) : x);
}

static Value *gates_between(const Direction *d, Value *all, int begin, int end) {
  return slice(d->node->b, all, rank_of(all) - 1, dim_mul_int(d->hidden, begin),
               dim_mul_int(d->hidden, end - begin));
}

static Value *gate(const Direction *d, Value *all, int k) {
  return gates_between(d, all, k, k + 1);
}

static Values state_of(Builder *b, Value *h, Value *c) {
  Values state = {0};
  PUSH(b->ctx->arena, state, h);
  if (c) PUSH(b->ctx->arena, state, c);
  return state;
}

static Values simple_cell(const Direction *d, Value *gates, Values state) {
  Builder *b = d->node->b;
  Value *sum = add(b, times(b, state.items[0], d->weights), gates);
  return state_of(b, gated(d, d->f, sum), NULL);
}

static Values gru_cell(const Direction *d, Value *gates, Values state) {
  Builder *b = d->node->b;
  Value *h = state.items[0], *weights = d->weights.matrix;
  Value *product = matmul(b, h, d->late_bias ? weights : gates_between(d, weights, 0, 2));
  Value *update = gated(d, d->f, add(b, gate(d, product, 0), gate(d, gates, 0)));
  Value *reset = gated(d, d->f, add(b, gate(d, product, 1), gate(d, gates, 1)));
  Value *recalled = d->late_bias ? multiply(b, reset, add(b, gate(d, product, 2), d->late_bias))
                                 : matmul(b, multiply(b, reset, h), gate(d, weights, 2));
  Value *fresh = gated(d, d->g, add(b, recalled, gate(d, gates, 2)));
  Value *kept = multiply(b, update, h);
  return state_of(b, add(b, multiply(b, real_binary(b, OP_SUB, 1, update), fresh), kept), NULL);
}

static Value *lstm_gate(const Direction *d, Value *sums, int k, Value *c) {
  Builder *b = d->node->b;
  Value *sum = gate(d, sums, k);
  if (d->peepholes) sum = add(b, sum, multiply(b, c, gate(d, d->peepholes, k)));
  return gated(d, d->f, sum);
}

static Values lstm_cell(const Direction *d, Value *gates, Values state) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  Builder *b = d->node->b;
  Value *sums = add(b, times(b, state.items[0], d->weights), gates), *c = state.items[1];
  Value *admit = lstm_gate(d, sums, INPUT, c);
  Value *keep = int_attribute(d->node, "input_forget", 0) ? real_binary(b, OP_SUB, 1, admit)
                                                          : lstm_gate(d, sums, FORGET, c);
  Value *fresh = gated(d, d->g, gate(d, sums, CANDIDATE));
  c = add(b, multiply(b, keep, c), multiply(b, admit, fresh));
  return state_of(b, multiply(b, lstm_gate(d, sums, OUTPUT, c), activate(b, d->h, c)), c);
}

// --- A layer

typedef struct Kind {
  Cell *cell;
  int gates, states, activations;
  const char *defaults[MOST_ACTIVATIONS];
} Kind;

enum { SIMPLE, GRU, LSTM, QUANTIZED_LSTM };
static const Kind kinds[] = {
    [SIMPLE] = {simple_cell, 1, 1, 1, {"Tanh"}},
    [GRU] = {gru_cell, 3, 1, 2, {"Sigmoid", "Tanh"}},
    [LSTM] = {lstm_cell, 4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
    [QUANTIZED_LSTM] = {lstm_cell, 4, 2, 3, {"Sigmoid", "Tanh", "Tanh"}},
};

typedef struct Layer {
  Node *node;
  const Kind *kind;
  bool batch_first;
  const Dim *directions, *hidden;
  Value *x;       // [steps, batch, features]
  Value *lengths; // [batch, 1], or NULL
} Layer;

/// The functions take their parameters off the two lists in turn.
static void read_activations(const Layer *l, int direction, Direction *d) {
  Node *node = l->node;
  Texts names = texts_attribute(node, "activations");
  Reals alphas = reals_attribute(node, "activation_alpha");
  Reals betas = reals_attribute(node, "activation_beta");
  Activation *places[MOST_ACTIVATIONS] = {&d->f, &d->g, &d->h};
  int each = l->kind->activations, count = (direction + 1) * each;
  if (names.count && names.count < count) reject(node, "it has too few activations");
  for (int k = 0, alpha = 0, beta = 0; k < count; k++) {
    Activation a =
        activation_named(node, k < names.count ? names.items[k] : l->kind->defaults[k % each]);
    if (a.parameters > 0 && alpha < alphas.count) a.alpha = alphas.items[alpha++];
    if (a.parameters > 1 && beta < betas.count) a.beta = betas.items[beta++];
    *places[k % each] = a;
  }
}

/// One direction's part of an input, which has `shape`.
static Value *parameter(const Layer *l, int k, int direction, Shape shape, const char *name) {
  Builder *b = l->node->b;
  Value *all = input_of_rank(l->node, k, shape.rank + 1);
  if (l->batch_first && (k == INITIAL_H || k == INITIAL_C)) all = move_axis(b, all, 1, 0);
  all = with_shape(b, all, with_new_axis(shape, 0, l->directions), name);
  return pick(b, all, 0, number(b, direction));
}

/// A direction's scale or zero point: one, or one for each column.
static Value *column_parameter(const Layer *l, int k, int direction, const Dim *columns) {
  Shape shape = rank_of(input(l->node, k)) == 2 ? SHAPE(columns) : NO_SHAPE;
  return parameter(l, k, direction, shape, "a scale or zero point");
}

/// W or R. Quantised weights are stored transposed.
static Weights read_weights(const Layer *l, int k, int direction, const Dim *features) {
  Builder *b = l->node->b;
  const Dim *width = dim_mul_int(l->hidden, l->kind->gates);
  const char *name = k == W ? "W" : "R";
  if (l->node->variant != QUANTIZED_LSTM)
    return (Weights){move_axis(b, parameter(l, k, direction, SHAPE(width, features), name), 0, 1),
                     NULL};
  Value *codes = parameter(l, k, direction, SHAPE(features, width), name);
  Value *zero = column_parameter(l, k == W ? W_ZERO : R_ZERO, direction, width);
  Value *scale = column_parameter(l, k == W ? W_SCALE : R_SCALE, direction, width);
  return (Weights){centered(b, codes, zero), scale};
}

/// The inputs' share of the gates, for all steps.
static Value *input_gates(const Layer *l, int direction, Direction *d) {
  Node *node = l->node;
  Builder *b = node->b;
  int gates = l->kind->gates;
  const Dim *width = dim_mul_int(l->hidden, gates);
  Value *product = times(b, l->x, read_weights(l, W, direction, size_of(l->x, 2)));
  Value *biases = filled(b, element_of(l->x), SHAPE(dim_mul_int(width, 2)), 0);
  if (has_input(node, B)) biases = parameter(l, B, direction, shape_of(biases), "B");
  Value *recurrent = gates_between(d, biases, gates, 2 * gates);
  if (node->variant == GRU && int_attribute(node, "linear_before_reset", 0)) {
    d->late_bias = gate(d, recurrent, 2);
    recurrent = view_filled(b, gates_between(d, recurrent, 0, 2), SHAPE(width),
                            identity_index(b->ctx, 1), (Scalar){0});
  }
  if (!has_input(node, B)) return product;
  return add(b, product, add(b, gates_between(d, biases, 0, gates), recurrent));
}

/// Gives the final state, and then H at every step if that is wanted.
static Values run_direction(const Layer *l, int direction, bool backwards) {
  Node *node = l->node;
  Builder *b = node->b;
  Direction d = {.node = node, .hidden = l->hidden, .clip = real_attribute(node, "clip", INFINITY)};
  read_activations(l, direction, &d);
  Value *gates = input_gates(l, direction, &d);
  d.weights = read_weights(l, R, direction, l->hidden);
  if (has_input(node, P))
    d.peepholes = parameter(l, P, direction, SHAPE(dim_mul_int(l->hidden, 3)), "P");
  Shape shape = SHAPE(size_of(l->x, 1), l->hidden);
  Values state = {0};
  for (int k = INITIAL_H; k < INITIAL_H + l->kind->states; k++)
    PUSH(b->ctx->arena, state,
         has_input(node, k) ? parameter(l, k, direction, shape, "an initial state")
                            : filled(b, element_of(l->x), shape, 0));
  if (has_failed(node)) return NO_VALUES;

  const Dim *steps = size_of(l->x, 0);
  Value *go = constant_bool(b, true);
  While loop = begin_while(b, steps, go, state, (Ints){0});
  const Dim *t = backwards ? dim_sub(dim_add_int(steps, -1), loop.iteration) : loop.iteration;
  Values next = l->kind->cell(&d, pick(b, gates, 0, t), loop.carried);
  Value *row = next.items[0];
  if (l->lengths) {
    Value *active = less(b, dim_value(b, t, I64), l->lengths);
    FOR_EACH (value, next)
      next.items[value_at] = where(b, active, value, loop.carried.items[value_at]);
    row = where(b, active, row, like(b, row, 0));
  }
  Values results = end_while(b, &loop, go, next, wants_output(node, 0) ? VALUES(row) : NO_VALUES);
  Values ordered = {0};
  FOR_EACH (value, results)
    PUSH(b->ctx->arena, ordered, backwards && value_at == state.count ? flip(b, value, 0) : value);
  return ordered;
}

static Value *checked_lengths(Node *node, Value *x) {
  Builder *b = node->b;
  Value *lengths = cast(b, index_input(node, SEQUENCE_LENS), I64);
  lengths = with_shape(b, lengths, SHAPE(size_of(x, 1)), "sequence_lens");
  if (has_failed(node)) return NULL;
  Value *sound = both(b, binary(b, OP_LE, like(b, lengths, 0), lengths),
                      apply(b, OP_LE, lengths, dim_value(b, size_of(x, 0), I64)));
  require(b, scalar_of(b, reduce(b, OP_AND, sound, INTS(0))),
          "sequence_lens must lie between 0 and the number of steps, {}", DIMS(size_of(x, 0)));
  return unsqueeze(b, lengths, 1);
}

static Value *import_recurrent(Node *node) {
  enum { FORWARD, REVERSE, BIDIRECTIONAL };
  Builder *b = node->b;
  int way = choice_attribute(node, "direction", CHOICES("forward", "reverse", "bidirectional"));
  Layer l = {node, &kinds[node->variant], .batch_first = int_attribute(node, "layout", 0),
             .directions = number(b, way == BIDIRECTIONAL ? 2 : 1)};
  l.hidden = size_of(input_of_rank(node, R, 3), node->variant == QUANTIZED_LSTM ? 1 : 2);
  if (has_attribute(node, "hidden_size"))
    l.hidden = require_equal(b, l.hidden, number(b, int_attribute(node, "hidden_size", 0)),
                             "R is for a hidden size of {}, but hidden_size is {}");
  l.x = move_axis(b, input_of_rank(node, X, 3), l.batch_first, 0);
  if (has_input(node, SEQUENCE_LENS)) l.lengths = checked_lengths(node, l.x);

  Values outputs[3] = {0}; // Y, Y_h and Y_c, each by direction
  int states = l.kind->states, state_axis = l.batch_first, y_axis = 1 + l.batch_first;
  for (int k = 0; k < l.directions->constant && !has_failed(node); k++) {
    Values results = run_direction(&l, k, way == REVERSE || k == 1);
    FOR_EACH (value, results) {
      if (value_at < states)
        PUSH(b->ctx->arena, outputs[1 + value_at], unsqueeze(b, value, state_axis));
      else
        PUSH(b->ctx->arena, outputs[0],
             unsqueeze(b, move_axis(b, value, 0, l.batch_first), y_axis));
    }
  }
  for (int k = 0; k <= states && !has_failed(node); k++)
    if (wants_output(node, k)) set_output(node, k, concat(b, outputs[k], k ? state_axis : y_axis));
  return NULL;
}

const Operator recurrent_operators[] = {
    OPERATOR("GRU", 3, 6, import_recurrent, .widens = true, .variant = GRU),
    OPERATOR("LSTM", 3, 8, import_recurrent, .widens = true, .variant = LSTM),
    OPERATOR("RNN", 3, 6, import_recurrent, .widens = true, .variant = SIMPLE),
    OPERATOR("DynamicQuantizeLSTM", 3, 12, import_recurrent, .domain = MICROSOFT,
             .variant = QUANTIZED_LSTM),
    {0},
};
