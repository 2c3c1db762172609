// `cairn compile`: writes an artifact, or the IR at some level.
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "commands.h"
#include "files.h"
#include "label.h"
#include "model.h"
#include "streams.h"

typedef struct Output {
  const char *kind;
  const char *path; // NULL for standard output
  bool for_windows;
  bool is_partial; // IR from the middle of the pipeline, whatever the kind
} Output;

static bool is_kind(const Output *output, const char *kind) {
  return !output->is_partial && !strcmp(output->kind, kind);
}

static bool check_kind(const char *kind, Problem *problem) {
  Guess guess = {.typed = kind};
  Label kinds = {0};
  const char *known;
  for (int i = 0; (known = cairn_emit_kind_at(i)); i++) {
    if (!strcmp(known, kind)) return true;
    guess_consider(&guess, known);
    label_append(&kinds, "%s%s", i ? ", " : "", known);
  }
  misuse(problem, "--emit has no kind '%s'\n  it has: %s", label(kind).text, kinds.text);
  return append_guess(problem, &guess, "");
}

static Label extension_for(const Output *output) {
  if (is_kind(output, "shared")) return label(output->for_windows ? ".dll" : ".so");
  if (is_kind(output, "object")) return label(output->for_windows ? ".obj" : ".o");
  if (is_kind(output, "c")) return label(".c");
  if (is_kind(output, "asm")) return label(".s");
  if (is_kind(output, "llvm")) return label(".ll");
  Label extension = {0};
  label_append(&extension, ".%s.cairn", output->is_partial ? "partial" : output->kind);
  return extension;
}

/// In the current folder, as a C compiler's is.
static Label default_path(const char *model, const Output *output) {
  const char *slash = strrchr(model, '/');
  const char *name = slash ? slash + 1 : model;
  const char *dot = strrchr(name, '.');
  int length = (int)(dot && dot != name ? (size_t)(dot - name) : strlen(name));
  Label path = {0};
  label_append(&path, "%.*s%s", length, name, extension_for(output).text);
  return path;
}

static bool check_output(const Output *output, const char *model, Problem *problem) {
  if (output->path && is_same_file(output->path, model))
    return misuse(problem, "the output would replace the model '%s'\n  name another file with -o",
                  label(model).text);
  bool is_binary = is_kind(output, "shared") || is_kind(output, "object");
  if (!output->path && is_binary && isatty(STDOUT_FILENO))
    return misuse(problem, "'-o -' would print a binary file to the terminal\n"
                           "  name a file, or ask for text, as with --emit graph");
  return true;
}

static bool emit(cairn_module *module, void *data) {
  const Output *output = data;
  if (output->path) return cairn_module_emit_file(module, output->kind, output->path);
  return cairn_module_emit(module, output->kind, write_to_stream, stdout);
}

static void print_closing_line(const Output *output, const Arguments *arguments) {
  struct stat status;
  if (!output->path || stat(output->path, &status) || !S_ISREG(status.st_mode)) return;
  Label path = shell_label(output->path);
  fprintf(stderr, "wrote %s (%s)", path.text, bytes_label((uint64_t)status.st_size).text);
  if (is_kind(output, "shared") && output->for_windows) fputs(", its import library", stderr);
  if (is_kind(output, "shared") || is_kind(output, "object") || is_kind(output, "c"))
    fputs(" and its header", stderr);
  if (is_kind(output, "shared") && !option_given(arguments, "target"))
    fprintf(stderr, "; try it with: cairn run %s", path.text);
  else if (is_kind(output, "shared") || is_kind(output, "object"))
    fprintf(stderr, "; see what it takes with: cairn inspect %s", path.text);
  else if (is_kind(output, "c"))
    fputs("; build it as C99, and link it with -lm", stderr);
  fputc('\n', stderr);
}

static bool compile(const Arguments *arguments, Problem *problem) {
  const char *target = option_value(arguments, "target", "");
  Output output = {.kind = option_value(arguments, "emit", "shared"),
                   .for_windows = strstr(target, "-windows") || strstr(target, "-mingw"),
                   .is_partial = option_given(arguments, "stop-after")};
  if (!check_kind(output.kind, problem)) return false;
  if (is_artifact(arguments->path))
    return refuse(problem, "'%s' is native code, not a model\n  try: cairn run %s",
                  label(arguments->path).text, shell_label(arguments->path).text);

  Label fallback = default_path(arguments->path, &output);
  const char *path = option_value(arguments, "o", fallback.text);
  if (strcmp(path, "-") != 0) output.path = path;
  if (!check_output(&output, arguments->path, problem)) return false;
  if (!with_module(arguments, emit, &output, problem)) return false;
  print_closing_line(&output, arguments);
  return true;
}

const Command compile_command = {
    .name = "compile",
    .operand = "MODEL",
    .summary = "Compile a model to a shared library, an object file or text",
    .details = "Symbolic dimensions stay symbolic unless --shape or --dim fixes them.\n\n"
               "  cairn compile model.onnx -o model.so\n"
               "  cairn compile model.onnx --dim batch=1..64 --cpu x86-64-v3\n"
               "  cairn compile model.onnx --emit graph -o -\n",
    .options =
        OPTIONS({"o", "FILE", "where to write; - is standard output. Default: the model's name"},
                {"emit", "KIND", "shared (default), object, c, asm, llvm, graph, buffer or loop"}),
    .run = compile,
};
