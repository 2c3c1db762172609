#include "tune/tuner.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "inputs.h"
#include "label.h"
#include "tensor.h"

const char *const PRECISION_NAMES[PRECISION_COUNT] = {"f32", "int16", "bf16", "int8"};

// --- Samples

/// The command line with only the k-th --inputs.
static bool arguments_of_sample(Arguments *own, const Tuner *t, int k) {
  if (!arguments_extend(own, t->arguments, NULL, 0, t->problem)) return false;
  own->setting_count = 0;
  for (int i = 0, seen = 0; i < t->arguments->setting_count; i++) {
    Setting setting = t->arguments->settings[i];
    if (strcmp(setting.name, "inputs") != 0 || t->sample_count == 1 || seen++ == k)
      own->settings[own->setting_count++] = setting;
  }
  return true;
}

static bool read_sample(Tuner *t, int k) {
  Session *s = &t->session;
  Arguments own;
  bool ok = arguments_of_sample(&own, t, k);
  if (ok && !k) {
    ok = session_open(s, &own, t->problem);
    t->samples[k] = s->inputs;
  } else if (ok) {
    t->samples[k] = calloc((size_t)s->model.description->input_count + 1, sizeof(cairn_value));
    ok = t->samples[k] ? inputs_gather(t->samples[k], &s->model, &own, t->problem)
                       : out_of_memory(t->problem);
  }
  arguments_release(&own);
  return ok;
}

bool tuner_open(Tuner *t, bool are_apart) {
  for (int at = 0; are_apart && option_next(t->arguments, "inputs", &at);) t->sample_count++;
  if (!t->sample_count) t->sample_count = 1;
  t->samples = (cairn_value **)calloc((size_t)t->sample_count, sizeof *t->samples);
  bool ok = t->samples || out_of_memory(t->problem);
  for (int k = 0; ok && k < t->sample_count; k++) ok = read_sample(t, k);
  return ok;
}

void tuner_close(Tuner *t) {
  for (int k = 1; t->samples && k < t->sample_count && t->samples[k]; k++) {
    for (int i = 0; i < t->session.model.description->input_count; i++)
      value_free(&t->samples[k][i]);
    free(t->samples[k]);
  }
  free((void *)t->samples);
  for (int k = 0; k < t->subject_count; k++) free(t->subjects[k].node);
  free(t->subjects);
  session_close(&t->session);
}

// --- The record

int find_subject(const Tuner *t, const char *node) {
  for (int k = 0; k < t->subject_count; k++)
    if (!strcmp(t->subjects[k].node, node)) return k;
  return -1;
}

int add_subject(Tuner *t, const char *node) {
  int known = find_subject(t, node);
  if (known >= 0) return known;
  Subject *more = reallocarray(t->subjects, (size_t)t->subject_count + 1, sizeof *more);
  if (!more) return -1;
  t->subjects = more;
  more[t->subject_count] = (Subject){.node = strdup(node)};
  return more[t->subject_count].node ? t->subject_count++ : -1;
}

bool write_record(FILE *file, const void *tuner, Problem *problem) {
  (void)problem;
  const Tuner *t = tuner;
  int version = 1;
  for (int k = 0; k < t->subject_count; k++)
    if (t->subjects[k].has_precision) version = 2;
  fprintf(file, "cairn-tuning %d\n# Measured on %s\n", version, t->session.model.description->cpu);
  for (int k = 0; k < t->subject_count; k++) {
    const Subject *s = &t->subjects[k];
    if (s->has_precision) fprintf(file, "precision=%s ", PRECISION_NAMES[s->precision]);
    if (s->has_precision || *s->schedule.text)
      fprintf(file, "%snode=%s\n", s->schedule.text, s->node);
  }
  return true;
}

bool with_choices(const Tuner *t, const Setting *more, ModuleAction *action, void *data) {
  int descriptor = memfd_create("tuning", MFD_CLOEXEC);
  FILE *file = descriptor < 0 ? NULL : fdopen(descriptor, "w");
  if (!file) return out_of_memory(t->problem);
  write_record(file, t, t->problem);
  Label path = {0};
  label_append(&path, "/proc/self/fd/%d", descriptor);
  Setting settings[2] = {{"tuning", path.text, true}};
  if (more) settings[1] = *more;
  Arguments arguments = {0};
  bool ok = (!fflush(file) || out_of_memory(t->problem)) &&
            arguments_extend(&arguments, t->arguments, settings, more ? 2 : 1, t->problem) &&
            with_module(&arguments, action, data, t->problem);
  arguments_release(&arguments);
  (void)fclose(file);
  return ok;
}
