// What the parts of `cairn tune` share: the samples, and the choices that make up the record.
#pragma once

#include "session.h"

/// In the order of the pass `switch-precisions`.
typedef enum Precision { F32, INT16, BF16, INT8, PRECISION_COUNT } Precision;
extern const char *const PRECISION_NAMES[PRECISION_COUNT];

/// Choices as a record has them, such as "vectors=2 height=6 ".
typedef struct Choices {
  char text[128];
} Choices;

/// A node that a product starts with.
typedef struct Subject {
  char *node;
  bool has_precision;
  Precision precision;
  Choices schedule;
} Subject;

typedef struct Tuner {
  const Arguments *arguments;
  Session session;       // the untuned model, with the first sample
  cairn_value **samples; // the inputs of each
  int sample_count;
  Subject *subjects;
  int subject_count;
  Problem *problem;
} Tuner;

/// With `are_apart`, each --inputs is a sample of its own. Close the tuner even after a failure.
bool tuner_open(Tuner *t, bool are_apart);
void tuner_close(Tuner *t);

/// Its position, or -1.
int find_subject(const Tuner *t, const char *node);
/// The same, but a new node is added. -1 if there is no memory.
int add_subject(Tuner *t, const char *node);

/// A `FileWriter` for the tuner's choices as they stand.
bool write_record(FILE *file, const void *tuner, Problem *problem);
/// Acts on the model with those choices, and with `more` if that is not NULL.
bool with_choices(const Tuner *t, const Setting *more, ModuleAction *action, void *data);

// --- trial.c

/// A compiled model with its outputs. Close it even after a failure.
typedef struct Trial {
  cairn_model *code;
  bool is_borrowed; // the code
  cairn_runner *runner;
  cairn_value *outputs;
  double ms, *seconds; // the least that a call took, and the least for each subject
} Trial;

/// Compiles the model with the choices as they stand.
bool trial_compile(const Tuner *t, Trial *trial);
bool trial_call(const Tuner *t, Trial *trial, const cairn_value *inputs);
/// Calls them in turns, as a machine's speed drifts, with the first sample.
bool time_trials(const Tuner *t, Trial *trials, int count);
void trial_close(Trial *trial);

// --- schedules.c and budget.c, which change the subjects' choices

bool search_schedules(Tuner *t, int seconds);
bool search_precisions(Tuner *t, double max_error, int seconds);
