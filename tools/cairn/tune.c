// `cairn tune`: tries the alternatives to the cost model's choices, one at a time. Each trial
// compiles the whole model with that alternative for every kernel, and its profile tells which
// kernels gained. The trial and the best model so far run in turns, as a machine's speed drifts.
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "clock.h"
#include "commands.h"
#include "files.h"
#include "label.h"
#include "session.h"

typedef enum Choice { ALGORITHM, VECTORS, HEIGHT, CACHE, TASKS, CHOICE_COUNT } Choice;
static const char *const choice_names[] = {"algorithm", "vectors", "height", "cache", "tasks"};

typedef struct Alternative {
  Choice choice;
  int value;
} Alternative;

static const Alternative alternatives[] = {
    {ALGORITHM, 4}, {ALGORITHM, 2}, {ALGORITHM, 1}, {VECTORS, 2}, {VECTORS, 3}, {VECTORS, 4},
    {CACHE, 200},   {CACHE, 50},    {TASKS, 2},     {TASKS, 48},  {HEIGHT, 7},  {HEIGHT, 4},
    {HEIGHT, 8},    {HEIGHT, 5},    {VECTORS, 1},   {CACHE, 400},
};

enum { DEFAULT_SECONDS = 120, MOST_SECONDS = 1000000, LEAST_TURNS = 5, TURNS_MS = 1500 };
static const double least_gain = 1.03;

/// The node that a kernel starts with. Those whose kernels are equal share the choices of the
/// first.
typedef struct Subject {
  const char *node, *kernel;
  struct Subject *leader;
  int choices[CHOICE_COUNT], earlier; // 0 leaves it to the cost model
  double call_seconds, seconds[2];    // in one call, and the least with the best and the trial
} Subject;

typedef struct Tuner {
  const Arguments *arguments;
  Session session;
  Subject *subjects;
  int count;
  Problem *problem;
} Tuner;

static Subject *subject_of(const Tuner *t, const cairn_kernel_info *kernel) {
  for (int k = 0; k < t->count && kernel->node_count; k++)
    if (!strcmp(t->subjects[k].node, kernel->nodes[0])) return &t->subjects[k];
  return NULL;
}

static bool find_subjects(Tuner *t) {
  const cairn_description *d = t->session.model.description;
  cairn_runner_set_profiling(t->session.runner, true);
  t->subjects = calloc((size_t)d->kernel_count + 1, sizeof(Subject));
  if (!t->subjects) return out_of_memory(t->problem);
  if (!session_call(&t->session, t->problem)) return false;
  const cairn_kernel_profile *profile = cairn_runner_profile(t->session.runner);
  for (int k = 0; k < d->kernel_count; k++) {
    const cairn_kernel_info *kernel = &d->kernels[k];
    bool multiplies = profile[k].flops * 4 > profile[k].bytes;
    if (!multiplies || !kernel->node_count || subject_of(t, kernel) ||
        strpbrk(kernel->nodes[0], "\r\n"))
      continue;
    Subject *s = &t->subjects[t->count++];
    *s = (Subject){.node = kernel->nodes[0], .kernel = kernel->name, .leader = t->subjects};
    while (strcmp(s->leader->kernel, s->kernel) != 0) s->leader++;
  }
  return true;
}

static bool write_record(FILE *file, const void *tuner, Problem *problem) {
  (void)problem;
  const Tuner *t = tuner;
  fprintf(file, "cairn-tuning 1\n# Measured on %s\n", t->session.model.description->cpu);
  for (const Subject *s = t->subjects; s < t->subjects + t->count; s++) {
    int written = 0;
    for (int k = 0; k < CHOICE_COUNT; k++)
      if (s->leader->choices[k])
        written += fprintf(file, "%s=%d ", choice_names[k], s->leader->choices[k]);
    if (written) fprintf(file, "node=%s\n", s->node);
  }
  return true;
}

// --- Trials

/// Compiles the model with the choices as they stand.
static bool compile_choices(Tuner *t, Model *model) {
  int descriptor = memfd_create("tuning", MFD_CLOEXEC);
  FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
  if (!file) return out_of_memory(t->problem);
  write_record(file, t, t->problem);
  Label path = {0};
  label_append(&path, "/proc/self/fd/%d", descriptor);
  Arguments arguments = {0};
  bool ok = (!fflush(file) || out_of_memory(t->problem)) &&
            arguments_extend(&arguments, t->arguments, &(Setting){"tuning", path.text, true}, 1,
                             t->problem) &&
            model_open(model, &arguments, t->problem);
  arguments_release(&arguments);
  (void)fclose(file);
  return ok;
}

static bool measure_call(Tuner *t, const Model *model, cairn_runner *runner, int side, double *ms) {
  const cairn_description *d = model->description;
  double start = now_ms();
  cairn_runner_set_profiling(runner, true);
  if (cairn_run(runner, t->session.inputs, d->input_count, t->session.outputs, d->output_count))
    return refuse(t->problem, "%s", cairn_runner_error(runner));
  *ms = fmin(*ms, now_ms() - start);
  for (int k = 0; k < d->kernel_count; k++) {
    Subject *s = subject_of(t, &d->kernels[k]);
    if (s) s->leader->call_seconds += cairn_runner_profile(runner)[k].seconds;
  }
  for (Subject *s = t->subjects; s < t->subjects + t->count; s++) {
    s->seconds[side] = fmin(s->seconds[side], s->call_seconds);
    s->call_seconds = 0;
  }
  return true;
}

/// Sets the subjects' `seconds`, and the least time of a call of each model.
static bool compare(Tuner *t, const Model *best, const Model *trial, double ms[2]) {
  const Model *models[] = {best, trial};
  cairn_runner *runners[2];
  for (int side = 0; side < 2; side++) {
    runners[side] = cairn_runner_create(models[side]->code, t->session.pool);
    ms[side] = INFINITY;
    for (int k = 0; k < t->count; k++) t->subjects[k].seconds[side] = INFINITY;
  }
  bool ok = (runners[0] && runners[1]) || out_of_memory(t->problem);
  double end = now_ms() + TURNS_MS;
  for (int call = 0; ok && (call < 2 * LEAST_TURNS || now_ms() < end); call++)
    ok = measure_call(t, models[call % 2], runners[call % 2], call % 2, &ms[call % 2]);
  for (int side = 0; side < 2; side++) cairn_runner_destroy(runners[side]);
  return ok;
}

static bool try_alternative(Tuner *t, Alternative a, Model *best) {
  for (Subject *s = t->subjects; s < t->subjects + t->count; s++) {
    s->earlier = s->choices[a.choice];
    s->choices[a.choice] = a.value;
  }
  Model trial = {0};
  bool ok = compile_choices(t, &trial) && compare(t, best, &trial, (double[2]){0}), gained = false;
  model_close(&trial);
  for (Subject *s = t->subjects; s < t->subjects + t->count; s++) {
    if (s->seconds[1] * least_gain < s->seconds[0])
      gained = true;
    else
      s->choices[a.choice] = s->earlier;
  }
  if (!ok || !gained) return ok;
  model_close(best);
  *best = (Model){0};
  return compile_choices(t, best);
}

/// A last comparison of whole calls throws out gains that were only noise.
static bool search(Tuner *t, int seconds) {
  enum { COUNT = sizeof alternatives / sizeof *alternatives };
  Model best = {0};
  double end = now_ms() + 1e3 * seconds, ms[2];
  bool ok = compile_choices(t, &best);
  int tried = 0;
  for (; ok && t->count && tried < COUNT && now_ms() < end; tried++) {
    progress("trying alternative %d of %d", tried + 1, COUNT);
    ok = try_alternative(t, alternatives[tried], &best);
  }
  progress("%s", "");
  ok = ok && compare(t, &t->session.model, &best, ms);
  model_close(&best);
  if (!ok) return false;
  printf("tried %d of %d alternatives: %.4g ms untuned, and %.4g ms tuned\n", tried, COUNT, ms[0],
         ms[1]);
  if (ms[1] >= ms[0]) t->count = 0;
  return true;
}

static bool save(const Tuner *t, const char *path) {
  bool ok = write_file(path, write_record, t, t->problem);
  if (ok)
    fprintf(stderr, "wrote %s; use it with: --tuning %s\n", shell_label(path).text,
            shell_label(path).text);
  return ok;
}

static bool tune(const Arguments *arguments, Problem *problem) {
  const char *path = option_value(arguments, "o", NULL);
  int seconds;
  if (!option_count(arguments, "seconds", MOST_SECONDS, &seconds, problem)) return false;
  if (!path || is_same_file(path, arguments->path))
    return misuse(problem, "cairn tune needs a file of its own for the record: -o FILE");
  if (is_artifact(arguments->path) || option_given(arguments, "tuning"))
    return misuse(problem, "cairn tune starts from a model, without --tuning");
  Tuner t = {.arguments = arguments, .problem = problem};
  bool ok = session_open(&t.session, arguments, problem) && find_subjects(&t) &&
            search(&t, seconds ? seconds : DEFAULT_SECONDS) && save(&t, path);
  session_close(&t.session);
  free(t.subjects);
  return ok;
}

const Command tune_command = {
    .name = "tune",
    .operand = "MODEL",
    .summary = "Measure other schedules for a model's products, and record the best",
    .details = "No model needs it. Give inputs of the sizes that matter, on an idle machine.\n\n"
               "  cairn tune model.onnx --inputs sample.npz -o model.tuning\n"
               "  cairn compile model.onnx --tuning model.tuning\n",
    .options =
        OPTIONS(INPUT_OPTIONS, {"o", "FILE", "where to write the record"},
                {"seconds", "N", "start no trial after this long. Default: 120"}, THREADS_OPTION),
    .run = tune,
};
