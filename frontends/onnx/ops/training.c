// Losses, and the steps of optimisers.
#include "frontends/onnx/ops/normalization.h"

// --- Losses

static Value *total(Builder *b, Value *x) {
  return reshape(b, reduce(b, OP_ADD, flatten(b, x), INTS(0)), NO_SHAPE);
}

static Value *likelihood_loss(Node *node, Value *logs) {
  enum { MEAN, SUM, NONE };
  Builder *b = node->b;
  const Dim *classes = size_of(logs, 1);
  Value *labels = cast(b, index_input(node, 1), I64);
  labels = with_shape(b, labels, without_axis(shape_of(logs), 1), "the tensor of labels");
  Value *counts = filled(b, BOOL, shape_of(labels), 1);
  if (has_attribute(node, "ignore_index"))
    counts = binary_int(b, OP_NE, labels, int_attribute(node, "ignore_index", 0));
  labels = checked_positions(b, where(b, counts, labels, like(b, labels, 0)), classes);
  if (has_failed(node)) return logs;

  Generate g = begin_generate(b, element_of(logs), shape_of(labels));
  const Dim *label = bind(b, extract(b, labels, g.index));
  Value *loss =
      unary(b, OP_NEG, end_generate(b, g, extract(b, logs, with_new_axis(g.index, 1, label))));
  Value *weights = like(b, loss, 1), *zero = like(b, loss, 0);
  if (has_input(node, 2))
    weights = take(b, with_shape(b, input(node, 2), SHAPE(classes), "the weight"), 0, labels);
  loss = where(b, counts, multiply(b, loss, weights), zero);
  int reduction = choice_attribute(node, "reduction", CHOICES("mean", "sum", "none"));
  if (reduction == MEAN)
    return divide(b, total(b, loss), total(b, where(b, counts, weights, zero)));
  return reduction == SUM ? total(b, loss) : loss;
}

static Value *import_likelihood_loss(Node *node) {
  return likelihood_loss(node, input_of_rank_at_least(node, 0, 2));
}

static Value *import_cross_entropy_loss(Node *node) {
  Value *logs = log_softmax(node->b, input_of_rank_at_least(node, 0, 2), 1);
  set_output(node, 1, logs);
  return likelihood_loss(node, logs);
}

// --- Optimisers. After the rate and the step's number come all the tensors, then all their
// gradients, and then each kind of state.

typedef struct Step {
  Value *rate, *number; // scalars
  Value *x, *gradient, *state[2];
} Step;

static Value *blend(Builder *b, Value *old, double weight, Value *new) {
  return add(b, scaled(b, old, weight), scaled(b, new, 1 - weight));
}

static Value *over_root(Node *node, Value *x, Value *squares) {
  Builder *b = node->b;
  double epsilon = real_attribute(node, "epsilon", 1e-6F);
  return divide(b, x, binary_real(b, OP_ADD, unary(b, OP_SQRT, squares), epsilon));
}

static void adagrad(Node *node, Step *s) {
  Builder *b = node->b;
  Value *decay = scaled(b, s->number, real_attribute(node, "decay_factor", 0));
  Value *rate = divide(b, s->rate, binary_real(b, OP_ADD, decay, 1));
  s->state[0] = add(b, s->state[0], square(b, s->gradient));
  s->x = subtract(b, s->x, over_root(node, multiply(b, rate, s->gradient), s->state[0]));
}

static void adam(Node *node, Step *s) {
  Builder *b = node->b;
  double alpha = real_attribute(node, "alpha", 0.9F), beta = real_attribute(node, "beta", 0.999F);
  s->state[0] = blend(b, s->state[0], alpha, s->gradient);
  s->state[1] = blend(b, s->state[1], beta, square(b, s->gradient));
  Value *first = real_binary(b, OP_SUB, 1, real_binary(b, OP_POW, alpha, s->number));
  Value *second = real_binary(b, OP_SUB, 1, real_binary(b, OP_POW, beta, s->number));
  Value *corrected = multiply(b, s->rate, divide(b, unary(b, OP_SQRT, second), first));
  Value *rate = choose(b, real_binary(b, OP_LT, 0, s->number), corrected, s->rate);
  s->x = subtract(b, s->x, multiply(b, rate, over_root(node, s->state[0], s->state[1])));
  s->x = scaled(b, s->x, 1 - real_attribute(node, "norm_coefficient_post", 0));
}

static void momentum(Node *node, Step *s) {
  Builder *b = node->b;
  double alpha = real_attribute(node, "alpha", 0), beta = real_attribute(node, "beta", 0);
  Value *share = choose(b, real_binary(b, OP_LT, 0, s->number), like(b, s->number, beta),
                        like(b, s->number, 1));
  Value *move = s->state[0] =
      add(b, scaled(b, s->state[0], alpha), multiply(b, share, s->gradient));
  if (choice_attribute(node, "mode", CHOICES("standard", "nesterov")))
    move = add(b, s->gradient, scaled(b, move, alpha));
  s->x = subtract(b, s->x, multiply(b, s->rate, move));
}

static Value *optimize(Node *node, void (*take_step)(Node *, Step *), int states) {
  Builder *b = node->b;
  int count = (node->inputs.count - 2) / (2 + states);
  if (node->inputs.count != 2 + count * (2 + states))
    return reject(node, "it needs %d inputs for each tensor", 2 + states);
  for (int k = 0; k < count; k++) {
    Step s = {.x = input(node, 2 + k)};
    s.rate = cast(b, scalar_input(node, 0), element_of(s.x));
    s.number = cast(b, scalar_input(node, 1), element_of(s.x));
    s.gradient = add(b, scaled(b, s.x, real_attribute(node, "norm_coefficient", 0)),
                     input(node, 2 + count + k));
    for (int j = 0; j < states; j++) s.state[j] = input(node, 2 + (2 + j) * count + k);
    take_step(node, &s);
    set_output(node, k, s.x);
    for (int j = 0; j < states; j++) set_output(node, (1 + j) * count + k, s.state[j]);
  }
  return NULL;
}

static Value *import_adagrad(Node *node) { return optimize(node, adagrad, 1); }
static Value *import_adam(Node *node) { return optimize(node, adam, 2); }
static Value *import_momentum(Node *node) { return optimize(node, momentum, 1); }

const Operator training_operators[] = {
    OPERATOR("NegativeLogLikelihoodLoss", 2, 3, import_likelihood_loss, .widens = true),
    OPERATOR("SoftmaxCrossEntropyLoss", 2, 3, import_cross_entropy_loss, .widens = true),
    OPERATOR("Adagrad", 5, ANY, import_adagrad, .domain = TRAINING),
    OPERATOR("Adam", 6, ANY, import_adam, .domain = TRAINING),
    OPERATOR("Momentum", 5, ANY, import_momentum, .domain = TRAINING),
    {0},
};
