#include "model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "cairn/cache.h"
#include "clock.h"
#include "label.h"

bool is_artifact(const char *path) {
  const char *extension = strrchr(path, '.');
  if (extension && !strcasecmp(extension, ".onnx")) return false;
  // Looking into a pipe would use its bytes up.
  struct stat status;
  if (stat(path, &status) || !S_ISREG(status.st_mode)) return false;
  FILE *file = fopen(path, "rb");
  if (!file) return false;
  char magic[4];
  // ELF, WebAssembly, Mach-O, a DLL, and an object for Windows.
  bool is_code =
      fread(magic, sizeof magic, 1, file) &&
      (!memcmp(magic, "\177ELF", sizeof magic) || !memcmp(magic, "\0asm", sizeof magic) ||
       !memcmp(magic, "\xcf\xfa\xed\xfe", sizeof magic) || !memcmp(magic, "MZ", 2) ||
       !memcmp(magic, "\x64\x86", 2));
  (void)fclose(file);
  return is_code;
}

// --- Models

/// A compile that ends within half a second shows nothing.
static void show_stage(const char *stage, void *start) {
  double ms = now_ms() - *(double *)start;
  if (ms > 500) progress("compiling: %s (%.0f s)", label(stage).text, ms / 1000);
}

static bool load_from_cache(const cairn_options *options, const char *path, cairn_model **code) {
  const char *artifact = cairn_cache_artifact(options, path, NULL, 0);
  *code = artifact ? cairn_model_load(artifact, NULL) : NULL;
  return *code;
}

/// With `cached`, the action is taken only if the cache cannot put the model there.
static bool act(const Arguments *arguments, cairn_model **cached, ModuleAction *action, void *data,
                Problem *problem) {
  cairn_context *context = cairn_context_create();
  if (!context) return out_of_memory(problem);
  cairn_options *options = options_of(context, arguments);
  double start = now_ms();
  // IR that is printed as it goes would run into the line.
  if (!option_given(arguments, "print-ir-after-all") && !option_given(arguments, "time-passes") &&
      strcmp(option_value(arguments, "o", ""), "-") != 0)
    cairn_options_set_progress(options, show_stage, &start);
  bool ok = (cached && load_from_cache(options, arguments->path, cached)) ||
            action(cairn_module_load_file(options, arguments->path), data);
  if (now_ms() - start > 500) progress("%s", "");
  if (!ok) adopt_diagnostic(problem, cairn_context_error(context));
  cairn_context_destroy(context);
  return ok;
}

bool with_module(const Arguments *arguments, ModuleAction *action, void *data, Problem *problem) {
  return act(arguments, NULL, action, data, problem);
}

static bool compile_in_memory(cairn_module *module, void *data) {
  Model *model = data;
  model->code = cairn_module_compile(module);
  return model->code;
}

// --- Artifacts

static bool open_artifact(Model *model, const Arguments *arguments, bool load, Problem *problem) {
  for (int i = 0; i < arguments->setting_count; i++) {
    const Setting *setting = &arguments->settings[i];
    if (setting->is_for_compiler && strcmp(setting->name, "dim") != 0)
      return misuse(problem,
                    "--%s is for compiling, but '%s' is compiled already\n"
                    "  give the option to `cairn compile`, or name the model here",
                    setting->name, label(arguments->path).text);
  }
  cairn_reason why;
  if (load)
    model->code = cairn_model_load(arguments->path, &why);
  else
    model->read_description = cairn_description_read(arguments->path, &why);
  if (model->code || model->read_description) return true;
  refuse(problem, "%s", why.text);
  return false;
}

static bool unknown_symbol(const cairn_description *description, const char *name,
                           Problem *problem) {
  misuse(problem, "--dim names '%s', but the artifact has no such dimension", label(name).text);
  if (!description->symbol_count) return append(problem, "\n  all of its sizes are fixed");
  Guess guess = {.typed = name};
  for (int i = 0; i < description->symbol_count; i++) {
    append(problem, "%s%s", i ? ", " : "\n  it has: ", label(description->symbols[i].name).text);
    guess_consider(&guess, description->symbols[i].name);
  }
  return append_guess(problem, &guess, "");
}

static bool set_size(Model *model, const char *name, int64_t size, Problem *problem) {
  for (int i = 0; i < model->description->symbol_count; i++) {
    const cairn_symbol_info *symbol = &model->description->symbols[i];
    if (strcmp(symbol->name, name) != 0) continue;
    if (size < symbol->low || size > symbol->high)
      return misuse(problem,
                    "--dim gives '%s' the size %" PRId64 ", but it was compiled for %" PRId64
                    "..%" PRId64,
                    label(name).text, size, symbol->low, symbol->high);
    model->sizes[i] = size;
    return true;
  }
  return unknown_symbol(model->description, name, problem);
}

static bool read_sizes(Model *model, const Arguments *arguments, Problem *problem) {
  const char *text;
  for (int position = 0; (text = option_next(arguments, "dim", &position));) {
    const char *equals = strrchr(text, '=');
    int64_t size;
    if (!equals || !parse_integer(equals + 1, &size) || size < 0)
      return misuse(problem, "on an artifact, --dim takes one size, as in batch=8, not '%s'",
                    label(text).text);
    while (equals > text && equals[-1] == ' ') equals--;
    char *name = strndup(text, (size_t)(equals - text));
    bool ok = name ? set_size(model, name, size, problem) : out_of_memory(problem);
    free(name);
    if (!ok) return false;
  }
  return true;
}

// --- Either

static bool open_either(Model *model, const Arguments *arguments, bool load, Problem *problem) {
  *model = (Model){0};
  bool is_compiled = is_artifact(arguments->path);
  if (is_compiled ? !open_artifact(model, arguments, load, problem)
                  : !act(arguments, &model->code, compile_in_memory, model, problem))
    return false;
  model->description = model->code ? cairn_model_description(model->code) : model->read_description;
  model->sizes = calloc((size_t)model->description->symbol_count + 1, sizeof *model->sizes);
  if (!model->sizes) return out_of_memory(problem);
  for (int i = 0; i < model->description->symbol_count; i++) model->sizes[i] = NO_SIZE;
  return !is_compiled || read_sizes(model, arguments, problem);
}

bool model_open(Model *model, const Arguments *arguments, Problem *problem) {
  return open_either(model, arguments, true, problem);
}

bool model_open_description(Model *model, const Arguments *arguments, Problem *problem) {
  return open_either(model, arguments, false, problem);
}

void model_close(Model *model) {
  free(model->sizes);
  cairn_model_destroy(model->code);
  cairn_description_destroy(model->read_description);
}

void model_assume_sizes(Model *model) {
  Label assumed = {0};
  for (int i = 0; i < model->description->symbol_count; i++) {
    if (model->sizes[i] != NO_SIZE) continue;
    const cairn_symbol_info *symbol = &model->description->symbols[i];
    model->sizes[i] = symbol->low > 1 ? symbol->low : symbol->high < 1 ? symbol->high : 1;
    label_append(&assumed, "%s%s=%" PRId64, *assumed.text ? ", " : "", label(symbol->name).text,
                 model->sizes[i]);
  }
  if (*assumed.text) note("assuming %s; --dim NAME=SIZE gives another size", assumed.text);
}
