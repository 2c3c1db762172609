// Compiling the model with some choices, and timing it beside others.
#include <math.h>
#include <stdlib.h>

#include "clock.h"
#include "tune/tuner.h"

enum { LEAST_TURNS = 5, MS_FOR_EACH = 750 };

static bool compile(cairn_module *module, void *data) {
  Trial *trial = data;
  trial->code = cairn_module_compile(module);
  return trial->code;
}

bool trial_compile(const Tuner *t, Trial *trial) {
  trial_close(trial);
  return with_choices(t, NULL, compile, trial);
}

bool trial_call(const Tuner *t, Trial *trial, const cairn_value *inputs) {
  const cairn_description *d = cairn_model_description(trial->code);
  if (!trial->runner) trial->runner = cairn_runner_create(trial->code, t->session.pool);
  if (!trial->outputs) trial->outputs = calloc((size_t)d->output_count + 1, sizeof(cairn_value));
  if (!trial->runner || !trial->outputs) return out_of_memory(t->problem);
  return !cairn_run(trial->runner, inputs, d->input_count, trial->outputs, d->output_count) ||
         refuse(t->problem, "%s", cairn_runner_error(trial->runner));
}

/// `sums` has a zero for each subject, before and after.
static bool time_call(const Tuner *t, Trial *trial, double *sums) {
  const cairn_description *d = cairn_model_description(trial->code);
  cairn_runner_set_profiling(trial->runner, true);
  double start = now_ms();
  if (!trial_call(t, trial, t->samples[0])) return false;
  trial->ms = fmin(trial->ms, now_ms() - start);
  for (int k = 0; k < d->kernel_count; k++) {
    int subject = d->kernels[k].node_count ? find_subject(t, d->kernels[k].nodes[0]) : -1;
    if (subject >= 0) sums[subject] += cairn_runner_profile(trial->runner)[k].seconds;
  }
  for (int k = 0; k < t->subject_count; k++) {
    trial->seconds[k] = fmin(trial->seconds[k], sums[k]);
    sums[k] = 0;
  }
  return true;
}

static bool warm_up(const Tuner *t, Trial *trial) {
  free(trial->seconds);
  trial->seconds = calloc((size_t)t->subject_count + 1, sizeof(double));
  if (!trial->seconds) return out_of_memory(t->problem);
  trial->ms = INFINITY;
  for (int k = 0; k < t->subject_count; k++) trial->seconds[k] = INFINITY;
  return trial_call(t, trial, t->samples[0]);
}

bool time_trials(const Tuner *t, Trial *trials, int count) {
  double *sums = calloc((size_t)t->subject_count + 1, sizeof *sums);
  bool ok = sums || out_of_memory(t->problem);
  for (int k = 0; ok && k < count; k++) ok = warm_up(t, &trials[k]);
  double end = now_ms() + count * MS_FOR_EACH;
  for (int call = 0; ok && (call < count * LEAST_TURNS || now_ms() < end); call++)
    ok = time_call(t, &trials[call % count], sums);
  free(sums);
  return ok;
}

void trial_close(Trial *trial) {
  for (int k = 0; trial->outputs && k < cairn_model_description(trial->code)->output_count; k++)
    cairn_value_release(&trial->outputs[k]);
  free(trial->outputs);
  free(trial->seconds);
  cairn_runner_destroy(trial->runner);
  if (!trial->is_borrowed) cairn_model_destroy(trial->code);
  *trial = (Trial){0};
}
