#include "arguments.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "label.h"
#include "streams.h"

/// As one types it: "cairn run", or "cairn-opt".
static Label title(const Command *command) {
  Label text = {0};
  label_append(&text, "%s%s", command->is_opt ? "" : "cairn ", command->name);
  return text;
}

static const char *dashes(const char *name) { return name[0] && !name[1] ? "-" : "--"; }

// --- Parsing

static const cairn_option_info *own_option(const Command *command, const char *name) {
  for (const cairn_option_info *option = command->options; option->name; option++)
    if (!strcmp(option->name, name)) return option;
  return NULL;
}

static const cairn_option_info *compiler_option(const char *name) {
  const cairn_option_info *option;
  for (int i = 0; (option = cairn_option_at(i)); i++)
    if (!strcmp(option->name, name)) break;
  return option;
}

static bool unknown_option(const Command *command, const char *typed, Problem *problem) {
  Guess guess = {.typed = typed + strspn(typed, "-")};
  const cairn_option_info *option;
  for (option = command->options; option->name; option++) guess_consider(&guess, option->name);
  for (int i = 0; (option = cairn_option_at(i)); i++) guess_consider(&guess, option->name);
  guess_consider(&guess, "help");
  misuse(problem, "%s has no option '%s'", title(command).text, label(typed).text);
  if (guess.best) return append_guess(problem, &guess, dashes(guess.best));
  return append(problem, "\n  try: %s --help", title(command).text);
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
  const cairn_option_info *own = own_option(command, name);
  const cairn_option_info *option = own ? own : compiler_option(name);
  if (!option && command->is_opt && word[1] == '-') {
    *setting = (Setting){PASS_FLAG, word + 2, false};
    return true;
  }
  if (!option || (size_t)(name - typed.text) != strlen(dashes(name)))
    return unknown_option(command, typed.text, problem);

  *setting = (Setting){option->name, *equals ? equals + 1 : NULL, !own};
  // The compiler's flags may be given "true" or "false".
  if (!option->value) return !*equals || !own || misuse(problem, "%s takes no value", typed.text);
  if (!*equals && *at + 1 < count) setting->value = words[++*at];
  if (setting->value && (*setting->value || command->is_opt)) return true;
  return misuse(problem, "%s needs a value: %s %s", typed.text, typed.text, option->value);
}

static bool continues_list(const Arguments *arguments, const Command *command) {
  return arguments->path && command->listed && arguments->setting_count &&
         !strcmp(arguments->settings[arguments->setting_count - 1].name, command->listed);
}

bool arguments_parse(Arguments *arguments, const Command *command, int count, char **words,
                     Problem *problem) {
  *arguments = (Arguments){.settings = calloc((size_t)count + 1, sizeof(Setting))};
  if (!arguments->settings) return out_of_memory(problem);
  bool options_ended = false;
  for (int at = 0; at < count; at++) {
    const char *word = words[at];
    bool is_operand = options_ended || word[0] != '-' || !word[1];
    if (is_operand && continues_list(arguments, command)) {
      arguments->settings[arguments->setting_count++] = (Setting){command->listed, word, false};
    } else if (is_operand) {
      if (arguments->path)
        return misuse(problem, "%s takes one file, but got '%s' and '%s'", title(command).text,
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
  return arguments->path || command->is_opt || command->takes_no_model ||
         misuse(problem, "cairn %s needs a %s\n  try: cairn %s --help", command->name,
                command->operand, command->name);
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

cairn_options *options_of(cairn_context *context, const Arguments *arguments) {
  cairn_options *options = cairn_options_create(context);
  cairn_options_set_log(options, write_to_stream, stderr);
  // Plugins come first, as other options may name their passes.
  for (int plugins = 1; plugins >= 0; plugins--) {
    for (int i = 0; i < arguments->setting_count; i++) {
      const Setting *setting = &arguments->settings[i];
      if (setting->is_for_compiler && plugins == !strcmp(setting->name, "load-plugin"))
        cairn_options_set(options, setting->name, setting->value);
    }
  }
  return options;
}

// --- Help

enum { HELP_COLUMN = 28 };

static void print_option(const cairn_option_info *option) {
  int column =
      printf("  %s%s %s", dashes(option->name), option->name, option->value ? option->value : "");
  if (column >= HELP_COLUMN) {
    putchar('\n');
    column = 0;
  }
  printf("%*s%s\n", HELP_COLUMN - column, "", option->help);
}

void print_command_help(const Command *command) {
  printf("usage: %s %s [OPTION]...\n\n%s.\n%s\nOptions:\n", title(command).text, command->operand,
         command->summary, command->details);
  const cairn_option_info *option;
  for (option = command->options; option->name; option++) print_option(option);
  print_option(&(cairn_option_info){"help", NULL, "print this"});
  if (command->takes_no_model) return;
  printf("\nOptions for compiling a MODEL:\n%-*sShort for --opt-level\n", HELP_COLUMN,
         "  -O0 -O1 -O2 -O3");
  for (int i = 0; (option = cairn_option_at(i)); i++)
    if (!own_option(command, option->name)) print_option(option);
}
