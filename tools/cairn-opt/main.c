// cairn-opt: reads IR, runs passes on it, and prints it. See docs/passes.md.
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "opt.h"

static const char SEPARATOR[] = "// -----";

static bool write_stream(void *stream, const void *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) == size && fflush(stream) == 0;
}

static cairn_options *make_options(cairn_context *context, const Command *command) {
  cairn_options *options = cairn_options_create(context);
  cairn_options_set(options, "verify-each", NULL);
  for (int k = 0; k < command->setting_count; k++)
    cairn_options_set(options, command->settings[k].name, command->settings[k].value);
  cairn_options_set_log(options, write_stream, stderr);
  return options;
}

static int report(const cairn_diagnostic *error) {
  if (!error) return 0;
  (void)fprintf(stderr, "%s\n", error->text);
  return error->fault == CAIRN_FAULT_INPUT   ? EXIT_REFUSED
         : error->fault == CAIRN_FAULT_USAGE ? EXIT_USAGE
                                             : EXIT_BUG;
}

/// Finds mistakes in the options before any input is waited for, and serves the listings.
static int check_options(const Command *command) {
  cairn_context *context = cairn_context_create();
  cairn_options *options = make_options(context, command);
  if (command->list_passes) print_passes(context);
  const char *level = command->has_level ? cairn_options_pipeline(options) : "";
  if (cairn_options_set(options, "pass-pipeline", command->pipeline) && command->print_pipeline)
    printf("%s%s%s\n", level, *level && *command->pipeline ? "," : "", command->pipeline);
  int status = report(cairn_context_error(context));
  cairn_context_destroy(context);
  return status;
}

/// With NULL for the text, the input is loaded as a file, so that a model's weights are mapped.
static int process(const Command *command, const char *text, size_t size) {
  const char *name = command->input ? command->input : "<stdin>";
  cairn_context *context = cairn_context_create();
  cairn_options *options = make_options(context, command);
  cairn_module *module = text ? cairn_module_load_memory(options, text, size, name)
                              : cairn_module_load_file(options, name);
  if (command->has_level) cairn_module_run_passes(module, NULL);
  if (*command->pipeline || !command->has_level) cairn_module_run_passes(module, command->pipeline);
  if (command->output)
    cairn_module_print_file(module, command->output);
  else
    cairn_module_print(module, write_stream, stdout);

  const cairn_diagnostic *error = cairn_context_error(context);
  bool compares = command->verify_diagnostics && !(error && error->fault == CAIRN_FAULT_BUG);
  int status = !compares                                 ? report(error)
               : check_expected(name, text, size, error) ? 0
                                                         : EXIT_REFUSED;
  cairn_context_destroy(context);
  return status;
}

static bool is_separator(const char *line, const char *end) {
  size_t length = strlen(SEPARATOR);
  return (size_t)(end - line) >= length && !memcmp(line, SEPARATOR, length);
}

/// Each part is blanked once it is done, so the next is read with its true line numbers.
static int process_parts(const Command *command, char *text, size_t size) {
  int status = 0;
  char *end = text + size, *part = text;
  for (char *line = text;;) {
    char *newline = memchr(line, '\n', (size_t)(end - line));
    line = newline ? newline + 1 : end;
    if (line < end && !is_separator(line, end)) continue;
    if (part > text) puts(SEPARATOR);
    int outcome = process(command, text, (size_t)(line - text));
    if (outcome > status) status = outcome;
    if (line == end) return status;
    for (; part < line; part++)
      if (*part != '\n') *part = ' ';
  }
}

/// NULL with `errno` set on failure.
static char *read_all(FILE *stream, size_t *size) {
  char *text = NULL, piece[16384];
  FILE *copy = open_memstream(&text, size);
  if (!copy) return NULL;
  bool copied = true;
  while (copied && !feof(stream) && !ferror(stream))
    copied = write_stream(copy, piece, fread(piece, 1, sizeof piece, stream));
  if (fclose(copy) == 0 && copied && !ferror(stream)) return text;
  free(text);
  return NULL;
}

static int process_input(const Command *command) {
  if (command->input && !command->split_input && !command->verify_diagnostics)
    return process(command, NULL, 0);
  FILE *stream = command->input ? fopen(command->input, "rb") : stdin;
  size_t size = 0;
  char *text = stream ? read_all(stream, &size) : NULL;
  if (!text)
    (void)fprintf(stderr, "error: cannot read '%s': %s\n",
                  command->input ? command->input : "<stdin>", strerror(errno));
  if (stream && command->input) (void)fclose(stream);
  if (!text) return EXIT_REFUSED;
  int status =
      command->split_input ? process_parts(command, text, size) : process(command, text, size);
  free(text);
  return status;
}

static int run(const Command *command) {
  if (command->help)
    print_help();
  else if (command->version)
    printf("cairn-opt %s\n", cairn_compiler_version());

  else {
    int status = check_options(command);
    return status || command->print_pipeline || command->list_passes ? status
                                                                     : process_input(command);
  }
  return 0;
}

int main(int argc, char **argv) {
  Command command;
  int status = parse_command(argc, argv, &command) ? run(&command) : EXIT_USAGE;
  release_command(&command);
  return status;
}
