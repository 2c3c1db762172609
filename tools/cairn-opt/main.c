// cairn-opt: reads IR, runs passes on it, and prints it. See docs/passes.md.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "arguments.h"
#include "expected.h"
#include "label.h"
#include "streams.h"

static const char SEPARATOR[] = "// -----";

static const Command command = {
    .name = "cairn-opt",
    .operand = "[FILE] [--PASS[=OPTION=N,...]]...",
    .summary = "Read textual IR or an ONNX model, run passes on it, and print it",
    .details =
        "With no FILE it reads standard input. The passes of -O0 to -O3 run first, and then\n"
        "those that are named. The IR is verified at first and after each pass.\n",
    .options = OPTIONS(
        {"o", "FILE", "write there, and large constants to FILE.data"},
        {"pass-pipeline", "PASSES", "run these passes, such as cse,tile{size=4}"},
        {"list-passes", NULL, "list the passes and their options"},
        {"print-pipeline", NULL, "print the passes in place of running them"},
        {"split-input-file", NULL, "take the text between lines of // ----- one chunk at a time"},
        {"verify-diagnostics", NULL, "compare with // expected-error and expected-remark {{text}}"},
        {"version", NULL, "print the version"}),
    .is_opt = true,
};

typedef struct Job {
  Arguments arguments;
  const char *input, *output; // NULL for the standard streams
  char *pipeline;             // from --pass-pipeline and the flags that name a pass
  bool has_level, splits, compares;
} Job;

static const char *unless_dash(const char *path) {
  return path && strcmp(path, "-") != 0 ? path : NULL;
}

/// The flag `--tile=size=4` is the pass `tile{size=4}`. NULL if there is no memory.
static char *join_passes(const Arguments *arguments) {
  char *pipeline = NULL;
  size_t size;
  FILE *text = open_memstream(&pipeline, &size);
  if (!text) return NULL;
  for (int k = 0; k < arguments->setting_count; k++) {
    Setting setting = arguments->settings[k];
    bool is_flag = !strcmp(setting.name, PASS_FLAG);
    if (!is_flag && (strcmp(setting.name, "pass-pipeline") != 0 || !*setting.value)) continue;
    if (ftell(text)) fputc(',', text);
    int name = (int)strcspn(setting.value, "={");
    if (is_flag && setting.value[name] == '=')
      fprintf(text, "%.*s{%s}", name, setting.value, setting.value + name + 1);
    else
      fputs(setting.value, text);
  }
  (void)fclose(text);
  return pipeline;
}

/// Reports the context's failure, if it has one.
static Status conclude(cairn_context *context) {
  const cairn_diagnostic *error = cairn_context_error(context);
  Problem problem = {0};
  if (error) adopt_diagnostic(&problem, error);
  return report(&problem);
}

static void print_passes(cairn_context *context) {
  const cairn_pass_info *pass;
  for (int k = 0; (pass = cairn_pass_at(context, k)); k++) {
    printf("%-20s %s\n", pass->name, pass->summary);
    for (const char *line = pass->options; *line; line = strchr(line, '\n') + 1)
      printf("%22s %.*s\n", "", (int)strcspn(line, "\n"), line);
  }
}

/// Finds mistakes in the options before any input is waited for, and serves the listings.
static Status check_options(const Job *job) {
  cairn_context *context = cairn_context_create();
  cairn_options *options = options_of(context, &job->arguments);
  if (option_given(&job->arguments, "list-passes")) print_passes(context);
  const char *level = job->has_level ? cairn_options_pipeline(options) : "";
  if (cairn_options_set(options, "pass-pipeline", job->pipeline) &&
      option_given(&job->arguments, "print-pipeline"))
    printf("%s%s%s\n", level, *level && *job->pipeline ? "," : "", job->pipeline);
  Status status = conclude(context);
  cairn_context_destroy(context);
  return status;
}

/// With NULL for the text, the input is loaded as a file, so that a model's weights are mapped.
static Status process(const Job *job, const char *text, size_t size) {
  const char *name = job->input ? job->input : "<stdin>";
  cairn_context *context = cairn_context_create();
  cairn_options *options = options_of(context, &job->arguments);
  if (!option_given(&job->arguments, "verify-each"))
    cairn_options_set(options, "verify-each", NULL);
  char *log = NULL;
  size_t log_size;
  FILE *log_stream = job->compares ? open_memstream(&log, &log_size) : NULL;
  if (log_stream) {
    cairn_options_set(options, "remarks", NULL);
    cairn_options_set_log(options, write_to_stream, log_stream);
  }
  cairn_module *module = text ? cairn_module_load_memory(options, text, size, name)
                              : cairn_module_load_file(options, name);
  if (job->has_level) cairn_module_run_passes(module, NULL);
  if (*job->pipeline || !job->has_level) cairn_module_run_passes(module, job->pipeline);
  if (job->output)
    cairn_module_print_file(module, job->output);
  else
    cairn_module_print(module, write_to_stream, stdout);

  if (log_stream) (void)fclose(log_stream);
  Outcome outcome = {cairn_context_error(context), log ? log : "",
                     option_given(&job->arguments, "remarks")};
  Status status = DONE;
  if (!job->compares || (outcome.error && outcome.error->fault == CAIRN_FAULT_BUG)) {
    (void)fputs(outcome.log, stderr);
    status = conclude(context);
  } else if (!check_expected(name, text, size, outcome)) {
    status = REFUSED;
  }
  free(log);
  cairn_context_destroy(context);
  return status;
}

static bool is_separator(const char *line, const char *end) {
  size_t length = strlen(SEPARATOR);
  return (size_t)(end - line) >= length && !memcmp(line, SEPARATOR, length);
}

/// Each chunk is blanked once it is done, so the next is read with its true line numbers.
static Status process_chunks(const Job *job, char *text, size_t size) {
  Status status = DONE;
  char *end = text + size, *chunk = text;
  for (char *line = text;;) {
    char *newline = memchr(line, '\n', (size_t)(end - line));
    line = newline ? newline + 1 : end;
    if (line < end && !is_separator(line, end)) continue;
    if (chunk > text) puts(SEPARATOR);
    Status outcome = process(job, text, (size_t)(line - text));
    if (outcome > status) status = outcome;
    if (line == end) return status;
    for (; chunk < line; chunk++)
      if (*chunk != '\n') *chunk = ' ';
  }
}

static Status process_input(const Job *job, Problem *problem) {
  if (job->input && !job->splits && !job->compares) return process(job, NULL, 0);
  FILE *stream = job->input ? fopen(job->input, "rb") : stdin;
  size_t size = 0;
  char *text = stream ? read_to_end(stream, &size) : NULL;
  if (!text)
    refuse(problem, "cannot read '%s': %s", job->input ? label(job->input).text : "<stdin>",
           strerror(errno));
  if (stream && job->input) (void)fclose(stream);
  if (!text) return report(problem);
  Status status = job->splits ? process_chunks(job, text, size) : process(job, text, size);
  free(text);
  return status;
}

static bool read_job(Job *job, int count, char **words, Problem *problem) {
  const Arguments *arguments = &job->arguments;
  if (!arguments_parse(&job->arguments, &command, count, words, problem)) return false;
  job->input = unless_dash(arguments->path);
  job->output = unless_dash(option_value(arguments, "o", NULL));
  job->has_level = option_given(arguments, "opt-level");
  job->splits = option_given(arguments, "split-input-file");
  job->compares = option_given(arguments, "verify-diagnostics");
  if (job->output && job->splits)
    return misuse(problem, "-o cannot be combined with --split-input-file");
  job->pipeline = join_passes(arguments);
  return job->pipeline || out_of_memory(problem);
}

int main(int count, char **words) {
  Job job = {0};
  Problem problem = {0};
  Status status = DONE;
  if (!read_job(&job, count - 1, words + 1, &problem))
    status = report(&problem);
  else if (job.arguments.wants_help)
    print_command_help(&command);
  else if (option_given(&job.arguments, "version"))
    printf("cairn-opt %s\n", cairn_compiler_version());
  else if ((status = check_options(&job)) == DONE &&
           !option_given(&job.arguments, "print-pipeline") &&
           !option_given(&job.arguments, "list-passes"))
    status = process_input(&job, &problem);
  arguments_release(&job.arguments);
  free(job.pipeline);
  return (int)status;
}
