// `cairn tune`: measures other choices than the compiler's own, and records the best.
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "files.h"
#include "label.h"
#include "tune/tuner.h"

enum { DEFAULT_SECONDS = 120, MOST_SECONDS = 1000000, ENOUGH_SAMPLES = 8 };

/// 0 if it is not given.
static bool read_max_error(const Arguments *arguments, double *max_error, Problem *problem) {
  const char *text = option_value(arguments, "max-error", NULL);
  char *end = NULL;
  *max_error = text ? strtod(text, &end) : 0;
  if (!text) return true;
  if (end[strspn(end, " ")] || !(*max_error > 0 && *max_error < 1))
    return misuse(problem,
                  "--max-error takes a share of an output's largest value, above 0 and below 1, "
                  "such as 0.02, not '%s'",
                  label(text).text);
  return !option_given(arguments, "precision") ||
         misuse(problem,
                "--max-error chooses each product's precision, so it takes no --precision");
}

static void warn_of_samples(const Tuner *t) {
  if (!option_given(t->arguments, "inputs") && !option_given(t->arguments, "input"))
    fprintf(stderr, "warning: the error on random inputs says little of that on real ones\n"
                    "  give real samples: --inputs A.npz B.npz ...\n");
  else if (t->sample_count < ENOUGH_SAMPLES)
    fprintf(stderr,
            "warning: with %d sample%s, the error may not hold on others\n"
            "  give %d or more: --inputs A.npz B.npz ...\n",
            t->sample_count, plural(t->sample_count), ENOUGH_SAMPLES);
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
  double max_error;
  if (!option_count(arguments, "seconds", MOST_SECONDS, &seconds, problem) ||
      !read_max_error(arguments, &max_error, problem))
    return false;
  if (!seconds) seconds = DEFAULT_SECONDS;
  if (!path || is_same_file(path, arguments->path))
    return misuse(problem, "cairn tune needs a file of its own for the record: -o FILE");
  if (is_artifact(arguments->path) || option_given(arguments, "tuning"))
    return misuse(problem, "cairn tune starts from a model, without --tuning");
  Tuner t = {.arguments = arguments, .problem = problem};
  bool has_budget = max_error > 0, ok = tuner_open(&t, has_budget);
  if (ok && has_budget) warn_of_samples(&t);
  ok = ok &&
       (has_budget ? search_precisions(&t, max_error, seconds) : search_schedules(&t, seconds));
  ok = ok && save(&t, path);
  tuner_close(&t);
  return ok;
}

const Command tune_command = {
    .name = "tune",
    .operand = "MODEL",
    .summary = "Measure other schedules and precisions for a model, and record the best",
    .details = "With --max-error, each of --inputs is a sample of real data, and products are\n"
               "narrowed as far as the outputs allow. Run it on an idle machine.\n\n"
               "  cairn tune model.onnx --inputs samples/*.npz --max-error 0.02 -o model.tuning\n"
               "  cairn compile model.onnx --tuning model.tuning\n",
    .options = OPTIONS(
        INPUT_OPTIONS, {"o", "FILE", "where to write the record"},
        {"max-error", "X", "how far an output may be off, as a share of its largest value"},
        {"seconds", "N", "try no further schedule after this long. Default: 120"}, THREADS_OPTION),
    .listed = "inputs",
    .run = tune,
};
