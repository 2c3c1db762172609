// Finds the fastest mix of precisions whose outputs stay within an error.
//
// One compile at each precision gives every product's time. The errors come from a single probe, a
// model whose last input sets each product's precision: first with one product narrow at a time,
// and then with whole mixes, to find by bisection how much noise the error allows. The mix is then
// compiled as it will be used, and checked, also on the samples that were held back.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cairn/ir.h"
#include "label.h"
#include "tune/error.h"
#include "tune/mix.h"

enum {
  HELD_BACK = 4, // one sample in so many
  PRICING_SAMPLES = 3,
  BISECTIONS = 9,
};
/// Unseen samples need room: this much beyond the worst, and so many deviations beyond the mean.
static const double HEADROOM = 1.2, DEVIATIONS = 3;

typedef struct Budget {
  Tuner *t;
  double max_error;
  cairn_value **wanted; // each sample's outputs in f32
  Trial probe;
  cairn_value *inputs; // of the probe
  int count;           // of its switches, which are the first subjects
  int32_t *mix;
  Price *prices;
  bool has_retreated; // because of the samples that were held back
} Budget;

static const cairn_description *description(const Budget *b) {
  return b->t->session.model.description;
}

static bool is_held_back(const Budget *b, int sample) {
  int count = b->t->sample_count;
  return count < HELD_BACK ? sample && sample == count - 1 : sample % HELD_BACK == HELD_BACK - 1;
}

static bool run_in_f32(Budget *b) {
  const cairn_description *d = description(b);
  cairn_runner *runner = b->t->session.runner;
  b->wanted = (cairn_value **)calloc((size_t)b->t->sample_count, sizeof *b->wanted);
  for (int k = 0; k < b->t->sample_count; k++) {
    if (b->wanted) b->wanted[k] = calloc((size_t)d->output_count + 1, sizeof(cairn_value));
    if (!b->wanted || !b->wanted[k]) return out_of_memory(b->t->problem);
    if (cairn_run(runner, b->t->samples[k], d->input_count, b->wanted[k], d->output_count))
      return refuse(b->t->problem, "sample %d: %s", k + 1, cairn_runner_error(runner));
  }
  return true;
}

// --- The probe

static bool compile_probe(cairn_module *module, void *data) {
  Budget *b = data;
  b->probe.code = cairn_module_compile(module);
  if (!b->probe.code) return false;
  cairn_attr nodes = cairn_op_attr(cairn_module_op(module), "switches");
  b->count = (int)nodes.count;
  for (size_t k = 0; k < nodes.count; k++) add_subject(b->t, nodes.texts[k]);
  return true;
}

static bool open_probe(Budget *b) {
  Tuner *t = b->t;
  cairn_context *context = cairn_context_create();
  const char *usual = context ? cairn_options_pipeline(options_of(context, t->arguments)) : NULL;
  const char *at = usual ? strstr(usual, ",schedule") : NULL;
  char *pipeline = NULL;
  bool ok =
      at ? asprintf(&pipeline, "%.*s,switch-precisions%s", (int)(at - usual), usual, at) > 0 ||
               out_of_memory(t->problem)
         : misuse(t->problem, "--max-error needs the schedules of -O1 or higher");
  cairn_context_destroy(context);
  if (!ok) return false;
  ok = with_choices(t, &(Setting){"pass-pipeline", pipeline, true}, compile_probe, b);
  free(pipeline);
  if (!ok) return false;
  b->inputs = calloc((size_t)description(b)->input_count + 1, sizeof *b->inputs);
  b->mix = calloc((size_t)b->count + 1, sizeof *b->mix);
  b->prices = calloc((size_t)b->count + 1, sizeof *b->prices);
  return (b->inputs && b->mix && b->prices && t->subject_count == b->count) ||
         out_of_memory(t->problem);
}

/// A call that fails only with narrow products has no bound on its error.
static Error error_of(Budget *b, Trial *trial, int sample) {
  int count = description(b)->input_count;
  memcpy(b->inputs, b->t->samples[sample], (size_t)count * sizeof *b->inputs);
  b->inputs[count].tensor =
      (cairn_tensor){.dtype = CAIRN_I32, .rank = 1, .shape = {b->count}, .data = b->mix};
  Tuner quiet = *b->t;
  quiet.problem = &(Problem){0};
  if (!trial_call(&quiet, trial, b->inputs)) return (Error){INFINITY, INFINITY};
  return error_between(trial->outputs, b->wanted[sample], description(b)->output_count);
}

// --- Prices

static bool measure_times(Budget *b) {
  Tuner *t = b->t;
  Trial trials[PRECISION_COUNT] = {0};
  bool ok = true;
  for (Precision p = F32; ok && p < PRECISION_COUNT; p++) {
    progress("timing the products in %s", PRECISION_NAMES[p]);
    for (int k = 0; k < b->count; k++) {
      t->subjects[k].has_precision = true;
      t->subjects[k].precision = p;
    }
    ok = trial_compile(t, &trials[p]);
  }
  ok = ok && time_trials(t, trials, PRECISION_COUNT);
  for (Precision p = F32; p < PRECISION_COUNT; p++) {
    for (int k = 0; ok && k < b->count; k++) b->prices[k].seconds[p] = trials[p].seconds[k];
    trial_close(&trials[p]);
  }
  return ok;
}

/// One that is no faster than a more accurate one is not worth measuring.
static bool is_contender(const Price *price, Precision p) {
  for (Precision wider = F32; wider < p; wider++)
    if (price->seconds[wider] <= price->seconds[p]) return false;
  return true;
}

static double noise_of_mix(Budget *b) {
  double sum = 0;
  int count = 0;
  for (int k = 0; k < b->t->sample_count && count < PRICING_SAMPLES; k++) {
    if (is_held_back(b, k)) continue;
    sum += error_of(b, &b->probe, k).mean_square;
    count++;
  }
  return count ? sum / count : 0;
}

static void measure_noises(Budget *b) {
  for (int k = 0; k < b->count; k++) {
    progress("measuring the error of product %d of %d", k + 1, b->count);
    Price *price = &b->prices[k];
    for (Precision p = INT16; p < PRECISION_COUNT; p++) {
      b->mix[k] = (int32_t)p;
      price->noise[p] = is_contender(price, p) ? noise_of_mix(b) : INFINITY;
      // Where the compiler declined to round, any gain in time is the clock's.
      if (price->noise[p] == 0 || (p > INT16 && price->noise[p] == price->noise[INT16]))
        price->noise[p] = INFINITY;
    }
    b->mix[k] = F32;
  }
}

// --- The search

typedef struct Errors {
  double worst, likely; // on these samples, and on others of their kind
  int count;
} Errors;

static Errors errors_on(Budget *b, Trial *trial, bool held_back) {
  Errors e = {0};
  double sum = 0, squares = 0;
  for (int k = 0; k < b->t->sample_count; k++) {
    if (is_held_back(b, k) != held_back) continue;
    double error = error_of(b, trial, k).largest;
    e.worst = fmax(e.worst, error);
    sum += error;
    squares += error * error;
    e.count++;
  }
  double deviation = e.count > 1 ? sqrt(fmax(squares - sum * sum / e.count, 0) / (e.count - 1)) : 0;
  e.likely = fmax(HEADROOM * e.worst, e.count ? sum / e.count + DEVIATIONS * deviation : 0);
  return e;
}

static bool fits(Budget *b, double noise) {
  choose_mix(b->prices, b->count, noise, b->mix);
  return errors_on(b, &b->probe, false).likely <= b->max_error;
}

/// An error is at least the root of its mean square, and hardly ever a thousand times that.
static double most_noise(Budget *b) {
  double high = b->max_error * b->max_error, low = high * 1e-6;
  if (fits(b, high)) return high;
  for (int step = 0; step < BISECTIONS; step++) {
    progress("trying mix %d of %d", step + 1, BISECTIONS);
    double middle = sqrt(low) * sqrt(high);
    *(fits(b, middle) ? &low : &high) = middle;
  }
  return low;
}

/// Compiles the mix for this noise, and for ever less, until every sample is within the error.
static bool settle(Budget *b, double noise, Trial *trial) {
  enum { ATTEMPTS = 4 };
  for (int attempt = 1;; attempt++) {
    progress("checking the mix");
    double spent = choose_mix(b->prices, b->count, noise, b->mix);
    for (int k = 0; k < b->count; k++) b->t->subjects[k].precision = (Precision)b->mix[k];
    if (!trial_compile(b->t, trial)) return false;
    double held = errors_on(b, trial, true).worst,
           worst = fmax(held, errors_on(b, trial, false).worst);
    if (worst <= b->max_error || spent == 0) return true;
    b->has_retreated = b->has_retreated || held > b->max_error;
    double share = isfinite(worst) ? pow(b->max_error / (HEADROOM * worst), 2) : 0.1;
    noise = attempt < ATTEMPTS ? spent * share : 0;
  }
}

// --- The report

/// The seconds that a product would save at its fastest precision, which is stored in `fastest`.
static double forgone(const Budget *b, int k, Precision *fastest) {
  const Price *price = &b->prices[k];
  Price any = *price;
  for (Precision p = F32; p < PRECISION_COUNT; p++)
    any.noise[p] = price->noise[p] < INFINITY ? 0 : NAN;
  int32_t choice;
  choose_mix(&any, 1, 0, &choice);
  *fastest = (Precision)choice;
  return *fastest > (Precision)b->mix[k] ? price->seconds[b->mix[k]] - price->seconds[*fastest] : 0;
}

static void print_products(const Budget *b) {
  int counts[PRECISION_COUNT] = {0}, wide = 0;
  for (int k = 0; k < b->count; k++) counts[b->mix[k]]++;
  printf("products: %d in int8, %d in bf16, %d in int16 and %d in f32\n", counts[INT8],
         counts[BF16], counts[INT16], counts[F32]);
  for (int k = 0; k < b->count; k++) {
    Precision fastest;
    double seconds = forgone(b, k, &fastest);
    if (seconds <= 0) continue;
    if (!wide++)
      printf("\nkept wide for the error's sake:\n  kept   faster  saves ms  adds (rms)  node\n");
    printf("  %-5s  %-6s  %8.3f  %10.1e  %s\n", PRECISION_NAMES[b->mix[k]],
           PRECISION_NAMES[fastest], 1e3 * seconds, sqrt(b->prices[k].noise[fastest]),
           label(b->t->subjects[k].node).text);
  }
}

static bool report_on(Budget *b, Trial *tuned) {
  Trial trials[2] = {{.code = b->t->session.model.code, .is_borrowed = true}, *tuned};
  bool ok = time_trials(b->t, trials, 2);
  *tuned = trials[1];
  progress("%s", "");
  if (ok) {
    Errors chosen = errors_on(b, tuned, false), held = errors_on(b, tuned, true);
    print_products(b);
    printf("\n              ms  error on %d sample%s", chosen.count, plural(chosen.count));
    if (held.count) printf(", and on %d held back", held.count);
    printf("\nbefore  %8.4g  0\nafter   %8.4g  %-18.2e", trials[0].ms, tuned->ms, chosen.worst);
    if (held.count) printf("  %.2e", held.worst);
    printf("\n%.2f times as fast\n", trials[0].ms / tuned->ms);
    if (b->has_retreated)
      note("the first mix failed on the samples that were held back, so they have shaped this one\n"
           "  give more samples, to be sure that it holds on others");
  }
  trial_close(&trials[0]);
  return ok;
}

static void release(Budget *b) {
  for (int k = 0; b->wanted && k < b->t->sample_count && b->wanted[k]; k++) {
    for (int i = 0; i < description(b)->output_count; i++) cairn_value_release(&b->wanted[k][i]);
    free(b->wanted[k]);
  }
  free((void *)b->wanted);
  free(b->inputs);
  free(b->mix);
  free(b->prices);
  trial_close(&b->probe);
}

bool search_precisions(Tuner *t, double max_error, int seconds) {
  Budget b = {.t = t, .max_error = max_error};
  Trial tuned = {0};
  bool ok = run_in_f32(&b) && open_probe(&b) && measure_times(&b);
  if (ok) measure_noises(&b);
  ok = ok && settle(&b, most_noise(&b), &tuned);
  trial_close(&b.probe);
  ok = ok && search_schedules(t, seconds) && trial_compile(t, &tuned) && report_on(&b, &tuned);
  trial_close(&tuned);
  release(&b);
  return ok;
}
