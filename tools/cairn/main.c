// The `cairn` program: finds the command, runs it, and turns its problem into an exit status.
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "cairn/compiler.h"
#include "commands.h"
#include "label.h"

static const Command *const commands[] = {
    &compile_command, &run_command,  &bench_command, &inspect_command,
    &verify_command,  &tune_command, &cache_command, NULL};

static void print_help(FILE *stream) {
  fputs("usage: cairn COMMAND FILE [OPTION]...\n"
        "       cairn --version\n\n"
        "Cairn compiles ONNX models, with fixed or symbolic shapes, to native code.\n\n"
        "Commands:\n",
        stream);
  for (const Command *const *command = commands; *command; command++)
    fprintf(stream, "  %-9s %s\n", (*command)->name, (*command)->summary);
  fputs("\nA MODEL is an ONNX file or Cairn's textual IR. An ARTIFACT is what compile writes.\n"
        "`cairn COMMAND --help` lists a command's options.\n\n"
        "Exit status: 0 done, 1 the model or its input was refused, 2 the command line was\n"
        "wrong, 70 a bug in Cairn.\n",
        stream);
}

static const Command *find_command(const char *name, Problem *problem) {
  Guess guess = {.typed = name + strspn(name, "-")};
  for (const Command *const *command = commands; *command; command++) {
    if (!strcmp((*command)->name, name)) return *command;
    guess_consider(&guess, (*command)->name);
  }
  misuse(problem, "there is no command '%s'", label(name).text);
  append_guess(problem, &guess, "");
  append(problem, "\n  `cairn --help` lists the commands");
  return NULL;
}

static bool dispatch(int count, char **words, Problem *problem) {
  if (!strcmp(words[0], "--version")) {
    printf("cairn %s\n", cairn_compiler_version());
    return true;
  }
  bool is_help =
      !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
  if (is_help && count == 1) {
    print_help(stdout);
    return true;
  }
  const Command *command = find_command(words[is_help], problem);
  if (!command) return false;

  Arguments arguments = {.wants_help = is_help};
  bool ok = is_help || arguments_parse(&arguments, command, count - 1, words + 1, problem);
  if (ok && arguments.wants_help)
    print_command_help(command);
  else if (ok)
    ok = command->run(&arguments, problem);
  arguments_release(&arguments);
  return ok;
}

static bool flush_output(Problem *problem) {
  if (!fflush(stdout) && !ferror(stdout)) return true;
  return refuse(problem, "cannot write to standard output: %s", strerror(errno));
}

/// A script that was saved on Windows, or text that was pasted, leaves these around its words.
static char *without_strays(char *word) {
  if (!strncmp(word, "\xef\xbb\xbf", 3)) word += 3;
  word += strspn(word, " \t");
  for (char *end = strchr(word, '\0'); end > word && strchr(" \t\r\n", end[-1]);) *--end = '\0';
  return word;
}

int main(int count, char **words) {
  int kept = 0;
  for (int k = 0; k < count; k++) {
    bool is_meant = !*words[k] || !access(words[k], F_OK);
    if (is_meant || *(words[k] = without_strays(words[k]))) words[kept++] = words[k];
  }
  count = kept;
  if (count < 2) {
    print_help(stderr);
    return MISUSED;
  }
  // A file that grows past its limit is then a failed write, which can be cleaned up after.
  (void)signal(SIGXFSZ, SIG_IGN);
  Problem problem = {0};
  if (dispatch(count - 1, words + 1, &problem) && flush_output(&problem)) return DONE;
  return (int)report(&problem);
}
