// cairn-opt's command line.
#include <stdlib.h>
#include <string.h>

#include "opt.h"

void print_help(void) {
  puts(
      "usage: cairn-opt [FILE] [--PASS[=OPTION=N,...]]... [OPTIONS]\n\n"
      "Reads textual IR or an ONNX model, from standard input if there is no FILE, runs passes on\n"
      "it and prints it. The IR is verified at first and after each pass.\n\n"
      "  -o FILE                     Writes there, and large constants to FILE.data\n"
      "  -O0 ... -O3                 Runs the level's passes, and then any that are named\n"
      "  --list-passes               Lists the passes and their options\n"
      "  --print-pipeline            Prints the passes in place of running them\n"
      "  --split-input-file          Takes the text between lines of // ----- one part at a time\n"
      "  --verify-diagnostics        Compares errors with // expected-error {{text}} comments\n"
      "  --help, --version");
  const cairn_option_info *option;
  for (int k = 0; (option = cairn_option_at(k)); k++)
    printf("  --%s %-*s %s\n", option->name, 24 - (int)strlen(option->name),
           option->value ? option->value : "", option->help);
}

void print_passes(cairn_context *context) {
  const cairn_pass_info *pass;
  for (int k = 0; (pass = cairn_pass_at(context, k)); k++) {
    printf("%-20s %s\n", pass->name, pass->summary);
    for (const char *line = pass->options; *line; line = strchr(line, '\n') + 1)
      printf("%22s %.*s\n", "", (int)strcspn(line, "\n"), line);
  }
}

static bool is_named(const char *flag, const char *name) {
  size_t length = strcspn(flag, "={");
  return strlen(name) == length && !strncmp(flag, name, length);
}

static const cairn_option_info *find_option(const char *flag) {
  const cairn_option_info *option;
  for (int k = 0; (option = cairn_option_at(k)); k++)
    if (is_named(flag, option->name)) break;
  return option;
}

static bool *find_switch(Command *command, const char *word) {
  if (!strcmp(word, "--help") || !strcmp(word, "-h")) return &command->help;
  if (!strcmp(word, "--version")) return &command->version;
  if (!strcmp(word, "--list-passes")) return &command->list_passes;
  if (!strcmp(word, "--print-pipeline")) return &command->print_pipeline;
  if (!strcmp(word, "--split-input-file")) return &command->split_input;
  if (!strcmp(word, "--verify-diagnostics")) return &command->verify_diagnostics;
  return NULL;
}

static bool refuse(const char *why, const char *word) {
  (void)fprintf(stderr, "error: %s '%s'\n  try: cairn-opt --help\n", why, word);
  return false;
}

/// The pipeline was given room for all the words.
static void add_passes(Command *command, const char *passes, bool is_flag) {
  char *end = command->pipeline + strlen(command->pipeline);
  if (end > command->pipeline && *passes) *end++ = ',';
  int name = (int)strcspn(passes, "={");
  size_t room = strlen(passes) + sizeof "}";
  if (is_flag && passes[name] == '=')
    (void)snprintf(end, room, "%.*s{%s}", name, passes, passes + name + 1);
  else
    (void)snprintf(end, room, "%s", passes);
}

/// `--name`, `--name=value` or `--name value`, where the words end in NULL. Any other name is a
/// pass.
static bool parse_long_option(Command *command, char ***words) {
  const char *word = **words, *flag = word + 2, *equals = strchr(flag, '=');
  const cairn_option_info *option = find_option(flag);
  if (!option) {
    add_passes(command, flag, true);
    return true;
  }
  const char *value = equals ? equals + 1 : option->value ? *++*words : NULL;
  if (option->value && !value) return refuse("a value must follow", word);
  if (!strcmp(option->name, "pass-pipeline"))
    add_passes(command, value, false);
  else
    command->settings[command->setting_count++] = (Setting){option->name, value};
  command->has_level |= !strcmp(option->name, "opt-level");
  return true;
}

static bool parse_word(Command *command, char ***words) {
  const char *word = **words;
  bool *on = find_switch(command, word);
  if (on) {
    *on = true;
  } else if (!strcmp(word, "-o")) {
    if (!(command->output = *++*words)) return refuse("a file must follow", word);
  } else if (!strncmp(word, "-O", 2)) {
    command->settings[command->setting_count++] = (Setting){"opt-level", word + 2};
    command->has_level = true;
  } else if (!strncmp(word, "--", 2)) {
    return parse_long_option(command, words);
  } else if (word[0] == '-' && word[1]) {
    return refuse("there is no option", word);
  } else {
    if (command->input) return refuse("there is a second input,", word);
    command->input = word;
  }
  return true;
}

bool parse_command(int argc, char **argv, Command *command) {
  size_t room = 1;
  for (int k = 1; k < argc; k++) room += strlen(argv[k]) + sizeof ",}";
  *command =
      (Command){.settings = calloc((size_t)argc, sizeof(Setting)), .pipeline = calloc(room, 1)};
  if (!command->settings || !command->pipeline) return refuse("there is no memory for", argv[0]);
  for (char **words = argv + 1; *words; words++)
    if (!parse_word(command, &words)) return false;
  if (command->input && !strcmp(command->input, "-")) command->input = NULL;
  if (command->output && !strcmp(command->output, "-")) command->output = NULL;
  if (command->output && command->split_input)
    return refuse("-o cannot be combined with", "--split-input-file");
  return true;
}

void release_command(Command *command) {
  free(command->settings);
  free(command->pipeline);
}
