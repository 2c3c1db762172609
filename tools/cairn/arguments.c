#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cairn/compiler.h"
#include "label.h"

typedef struct Option {
  OptionGroup group;
  cairn_option_info info;
} Option;

static const Option own_options[] = {
    {FOR_COMPILE, {"o", "FILE", "where to write; - is standard output. Default: the model's name"}},
    {FOR_COMPILE,
     {"emit", "KIND", "shared (default), object, c, asm, llvm, graph, buffer or loop"}},
    {FOR_INPUTS, {"input", "NAME=FILE", "one input, from a .npy file or a TensorProto .pb"}},
    {FOR_INPUTS, {"inputs", "PATH", "all inputs, from a .npz file or a folder of input_K.pb"}},
    {FOR_RUN, {"output-dir", "DIR", "write the outputs to this folder, creating it if need be"}},
    {FOR_RUN, {"output-format", "npy|pb", "write NAME.npy (default) or output_K.pb"}},
    {FOR_RUN, {"dump-values", "DIR", "write every value of a MODEL to this folder, by its name"}},
    {FOR_BENCH, {"runs", "N", "how many calls to time. Default: about a second's worth"}},
    {FOR_BENCH, {"profile", NULL, "also time each kernel, and name the nodes fused into it"}},
    {FOR_BENCH, {"trace", "FILE", "also write a timeline of a few calls, which Perfetto opens"}},
    {FOR_INSPECT, {"html", "FILE", "write a page with the graph and the memory plan"}},
    {FOR_INSPECT, {"timings", "FILE", "for the page: what `bench --profile --json` printed"}},
    {FOR_VERIFY, {"expect", "PATH", "the right outputs: a .npz file or a folder of output_K.pb"}},
    {FOR_VERIFY,
     {"tolerance", "1e-4", "the error allowed, as a part of an output's largest value"}},
    {FOR_TUNE, {"o", "FILE", "where to write the record"}},
    {FOR_TUNE, {"seconds", "N", "start no trial after this long. Default: 120"}},
    {FOR_THREADS, {"threads", "N", "how many threads a call uses. Default: one per processor"}},
    {FOR_JSON, {"json", NULL, "print one JSON object"}},
};

/// The command's own options, from position 0; NULL past the last.
static const cairn_option_info *own_option_at(const Command *command, int position) {
  for (size_t i = 0; i < sizeof own_options / sizeof *own_options; i++)
    if ((own_options[i].group & command->groups) && !position--) return &own_options[i].info;
  return NULL;
}

static const char *dashes(const char *name) { return name[0] && !name[1] ? "-" : "--"; }

// --- Parsing

static const cairn_option_info *find_option(const Command *command, const char *name,
                                            bool *is_for_compiler) {
  const cairn_option_info *option;
  *is_for_compiler = false;
  for (int i = 0; (option = own_option_at(command, i)); i++)
    if (!strcmp(option->name, name)) return option;
  *is_for_compiler = true;
  for (int i = 0; (option = cairn_option_at(i)); i++)
    if (!strcmp(option->name, name)) return option;
  return NULL;
}

static bool unknown_option(const Command *command, const char *typed, Problem *problem) {
  Guess guess = {.typed = typed + strspn(typed, "-")};
  const cairn_option_info *option;
  for (int i = 0; (option = own_option_at(command, i)); i++) guess_consider(&guess, option->name);
  for (int i = 0; (option = cairn_option_at(i)); i++) guess_consider(&guess, option->name);
  guess_consider(&guess, "help");
  misuse(problem, "cairn %s has no option '%s'", command->name, label(typed).text);
  if (guess.best) return append_guess(problem, &guess, dashes(guess.best));
  return append(problem, "\n  try: cairn %s --help", command->name);
}

/// Reads the option at `words[*at]`, and moves on to its value if that is the next word.
static bool parse_option(Setting *setting, const Command *command, int count, char **words, int *at,
                         Problem *problem) {
  const char *word = words[*at];
  if (word[1] == 'O') {
    *setting = (Setting){"opt-level", word + 2, true};
    return true;
  }
  Label typed = {0};
  const char *equals = word + strcspn(word, "=");
  label_append(&typed, "%.*s", (int)(equals - word), word);
  const char *name = typed.text + (word[1] == '-' ? 2 : 1);
  const cairn_option_info *option = find_option(command, name, &setting->is_for_compiler);
  if (!option || (size_t)(name - typed.text) != strlen(dashes(name)))
    return unknown_option(command, typed.text, problem);

  setting->name = option->name;
  if (!option->value) return !*equals || misuse(problem, "%s takes no value", typed.text);
  if (*equals)
    setting->value = equals + 1;
  else if (*at + 1 < count)
    setting->value = words[++*at];
  if (setting->value && *setting->value) return true;
  return misuse(problem, "%s needs a value: %s %s", typed.text, typed.text, option->value);
}

bool arguments_parse(Arguments *arguments, const Command *command, int count, char **words,
                     Problem *problem) {
  *arguments = (Arguments){.settings = calloc((size_t)count + 1, sizeof(Setting))};
  if (!arguments->settings) return out_of_memory(problem);
  bool options_ended = false;
  for (int at = 0; at < count; at++) {
    const char *word = words[at];
    if (options_ended || word[0] != '-' || !word[1]) {
      if (arguments->path)
        return misuse(problem, "cairn %s takes one file, but got '%s' and '%s'", command->name,
                      label(arguments->path).text, label(word).text);
      arguments->path = word;
    } else if (!strcmp(word, "--")) {
      options_ended = true;
    } else if (!strcmp(word, "--help") || !strcmp(word, "-h")) {
      arguments->wants_help = true;
      return true;
    } else {
      Setting *setting = &arguments->settings[arguments->setting_count++];
      if (!parse_option(setting, command, count, words, &at, problem)) return false;
    }
  }
  return arguments->path || misuse(problem, "cairn %s needs a %s\n  try: cairn %s --help",
                                   command->name, command->operand, command->name);
}

bool arguments_extend(Arguments *copy, const Arguments *arguments, const Setting *more, int count,
                      Problem *problem) {
  *copy = *arguments;
  copy->setting_count += count;
  copy->settings = calloc((size_t)copy->setting_count + 1, sizeof(Setting));
  if (!copy->settings) return out_of_memory(problem);
  for (int k = 0; k < copy->setting_count; k++)
    copy->settings[k] =
        k < arguments->setting_count ? arguments->settings[k] : more[k - arguments->setting_count];
  return true;
}

void arguments_release(Arguments *arguments) { free(arguments->settings); }

// --- Looking settings up

bool option_given(const Arguments *arguments, const char *name) {
  for (int i = 0; i < arguments->setting_count; i++)
    if (!strcmp(arguments->settings[i].name, name)) return true;
  return false;
}

const char *option_next(const Arguments *arguments, const char *name, int *position) {
  while (*position < arguments->setting_count) {
    const Setting *setting = &arguments->settings[(*position)++];
    if (!strcmp(setting->name, name)) return setting->value;
  }
  return NULL;
}

const char *option_value(const Arguments *arguments, const char *name, const char *otherwise) {
  const char *last = otherwise, *value;
  for (int position = 0; (value = option_next(arguments, name, &position));) last = value;
  return last;
}

bool parse_integer(const char *text, int64_t *value) {
  char *end;
  errno = 0;
  *value = strtoll(text, &end, 10);
  if (errno || end == text) return false;
  while (isspace((unsigned char)*end)) end++;
  return !*end;
}

bool option_count(const Arguments *arguments, const char *name, int most, int *count,
                  Problem *problem) {
  const char *text = option_value(arguments, name, NULL);
  int64_t value = 0;
  if (text && (!parse_integer(text, &value) || value < 1 || value > most))
    return misuse(problem, "--%s takes a whole number from 1 to %d, not '%s'", name, most,
                  label(text).text);
  *count = (int)value;
  return true;
}

// --- Help

static void print_option(const cairn_option_info *option) {
  enum { HELP_COLUMN = 28 };
  int column =
      printf("  %s%s %s", dashes(option->name), option->name, option->value ? option->value : "");
  if (column >= HELP_COLUMN) {
    putchar('\n');
    column = 0;
  }
  printf("%*s%s\n", HELP_COLUMN - column, "", option->help);
}

void print_command_help(const Command *command) {
  printf("usage: cairn %s %s [OPTION]...\n\n%s.\n%s\nOptions:\n", command->name, command->operand,
         command->summary, command->details);
  const cairn_option_info *option;
  for (int i = 0; (option = own_option_at(command, i)); i++) print_option(option);
  puts("\nOptions for compiling a MODEL:");
  for (int i = 0; (option = cairn_option_at(i)); i++) print_option(option);
}
