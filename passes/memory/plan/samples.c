// The sizes at which plans are compared. Nothing says which symbol is a batch and which a length,
// so each in turn is made the large one, and the small one. A poor sample only wastes memory.
#include <math.h>
#include <string.h>

#include "passes/memory/plan/planner.h"

enum { SMALL = 1, MEDIUM = 32, LARGE = 512, SKEWS = 4 };

static double within_bounds(Value *symbol, double value) {
  Interval range = dim_symbol(symbol)->range;
  return fmax(fmin(value, (double)range.high), (double)range.low);
}

/// Unless there is one like it already.
static void add_sample(Samples *samples, double *values, double importance) {
  for (int k = 0; k < samples->symbols.count; k++)
    values[k] = within_bounds(samples->symbols.items[k], values[k]);
  for (int s = 0; s < samples->count; s++) {
    int k = 0;
    while (k < samples->symbols.count && samples->values[s][k] == values[k]) k++;
    if (k == samples->symbols.count) return;
  }
  samples->values[samples->count] = values;
  samples->importance[samples->count++] = importance;
}

/// Every SKEWS-th symbol from `odd_one` on is `odd`, and the others are `usual`.
static double *skewed(Context *ctx, Values symbols, int odd_one, double odd, double usual,
                      double workers) {
  double *values = NEW_ARRAY(ctx->arena, double, symbols.count);
  int sizes = 0;
  for (int k = 0; k < symbols.count; k++) {
    if (defined_by(symbols.items[k], OP_WORKERS))
      values[k] = workers;
    else
      values[k] = sizes++ % SKEWS == odd_one ? odd : usual;
  }
  return values;
}

static double *uniform(Context *ctx, Values symbols, double value, double workers) {
  return skewed(ctx, symbols, 0, value, value, workers);
}

/// The user's hints, if any of them is about these symbols.
static void add_typical_sample(Samples *samples, const Op *module) {
  Texts names = get_texts(module, "typical_names");
  Ints sizes = get_ints(module, "typical_sizes");
  double *values = uniform(module->ctx, samples->symbols, MEDIUM, 4);
  bool any = false;
  for (int k = 0; k < samples->symbols.count; k++) {
    const char *name = samples->symbols.items[k]->name;
    for (int hint = 0; name && hint < names.count && hint < sizes.count; hint++) {
      if (strcmp(name, names.items[hint]) != 0) continue;
      values[k] = (double)sizes.items[hint];
      any = true;
    }
  }
  if (any) add_sample(samples, values, MAX_SAMPLES);
}

Values free_symbols(Buffers buffers) {
  Values all = {0}, symbols = {0};
  FOR_EACH (buffer, buffers) dim_collect_symbols(buffer->bytes, &all);
  FOR_EACH (symbol, all) {
    if (defined_by(symbol, OP_DIM))
      dim_collect_symbols(symbol->op->dims.items[0], &all);
    else
      PUSH(symbol->type->ctx->arena, symbols, symbol);
  }
  return symbols;
}

Samples choose_samples(const Op *module, Values symbols) {
  _Static_assert(4 + 2 * SKEWS <= MAX_SAMPLES, "there is room for every sample");
  Context *ctx = module->ctx;
  Samples samples = {.symbols = symbols, .named = NEW(ctx->arena, Map)};
  add_typical_sample(&samples, module);
  add_sample(&samples, uniform(ctx, symbols, LARGE, 4), 1);
  add_sample(&samples, uniform(ctx, symbols, MEDIUM, 16), 1);
  add_sample(&samples, uniform(ctx, symbols, SMALL, 1), 1);
  for (int k = 0; k < SKEWS; k++) {
    add_sample(&samples, skewed(ctx, symbols, k, LARGE, SMALL, 4), 1);
    add_sample(&samples, skewed(ctx, symbols, k, SMALL, LARGE, 4), 1);
  }
  return samples;
}

Samples uniform_sample(Context *ctx, Values symbols, double value) {
  Samples samples = {.symbols = symbols, .named = NEW(ctx->arena, Map)};
  add_sample(&samples, uniform(ctx, symbols, value, 1), 1);
  return samples;
}

static double evaluate_name(const Op *name, const Samples *samples, int sample) {
  double *values = map_get(samples->named, name);
  if (values) return values[sample];
  values = NEW_ARRAY(name->ctx->arena, double, samples->count);
  for (int s = 0; s < samples->count; s++) values[s] = evaluate_at(name->dims.items[0], samples, s);
  map_put(name->ctx->arena, samples->named, name, values);
  return values[sample];
}

static double evaluate_atom(const Atom *atom, const Samples *samples, int sample) {
  if (atom->symbol && defined_by(atom->symbol, OP_DIM))
    return evaluate_name(atom->symbol->op, samples, sample);
  if (!atom->left) {
    for (int k = 0; k < samples->symbols.count; k++)
      if (samples->symbols.items[k] == atom->symbol) return samples->values[sample][k];
    return 0;
  }
  double x = evaluate_at(atom->left, samples, sample);
  double y = evaluate_at(atom->right, samples, sample);
  switch (atom->kind) {
  case ATOM_FLOORDIV: return y > 0 ? floor(x / y) : 0;
  case ATOM_MOD: return y > 0 ? x - y * floor(x / y) : 0;
  case ATOM_MIN: return fmin(x, y);
  case ATOM_MAX: return fmax(x, y);
  default: return x == 1 ? y : x;
  }
}

// In doubles, since a product of samples may be far past any real size.
double evaluate_at(const Dim *d, const Samples *samples, int sample) {
  double sum = (double)d->constant;
  for (const Term *term = d->terms; term < d->terms + d->count; term++) {
    double product = (double)term->coefficient;
    for (int k = 0; k < term->count; k++)
      product *= evaluate_atom(term->factors[k], samples, sample);
    sum += product;
  }
  return sum;
}
