// Reads pipelines such as "canonicalize,tile{size=4},dce", and runs them.
#pragma once

#include "ir/pass.h"
#include "ir/stopwatch.h"

typedef VEC(const Pass *) Passes;

typedef struct PassStep {
  const Pass *pass;
  int64_t options[MAX_PASS_OPTIONS];
} PassStep;
typedef VEC(PassStep) Pipeline;

/// Receives IR dumps, timings and remarks. Returning false is a failure.
typedef bool Logger(void *data, const void *bytes, size_t size);

typedef struct PassManager {
  Passes known;
  Evaluator *evaluate;
  bool verify_each, print_after_all, print_locations, time_passes, remarks;
  const char *stop_after; // a pass's name, or NULL
  Logger *log;            // may be NULL
  void *log_data;
  void (*progress)(const char *stage, void *data); // may be NULL
  void *progress_data;
} PassManager;

/// An unknown name is a FAULT_USAGE.
const Pass *find_pass(Context *ctx, Passes known, const char *name);
bool parse_pipeline(Context *ctx, Passes known, const char *text, Pipeline *pipeline);

bool run_pipeline(const PassManager *manager, Op *module, Pipeline pipeline);
/// Gives what is no pass, such as the importer, its line among the passes' times.
void log_stage(const PassManager *manager, Context *ctx, Stopwatch start, const char *stage);
