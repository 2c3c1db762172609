// `cairn run`: calls a model once, prints a line about each output, and may write them to files.
#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "files.h"
#include "json.h"
#include "label.h"
#include "session.h"
#include "tensor.h"

enum { MOST_SHOWN_WHOLE = 16, SHOWN_OF_MORE = 4, LONGEST_FILE_STEM = 200 };

// --- Printing

static Label number_label(Number number, bool is_integer) {
  Label result = {0};
  // A NaN's sign differs between processors, and means nothing.
  label_append(&result, "%.*Lg", is_integer ? 20 : 6, isnan(number) ? fabsl(number) : number);
  return result;
}

static void print_statistics(const cairn_tensor *tensor) {
  Number low = INFINITY, high = -INFINITY, sum = 0;
  size_t count = tensor_count(tensor), nans = 0;
  for (size_t i = 0; i < count; i++) {
    Number number = tensor_get(tensor, i);
    if (isnan(number)) {
      nans++;
      continue;
    }
    if (number < low) low = number;
    if (number > high) high = number;
    sum += number;
  }
  if (nans == count) {
    printf(" (all NaN)");
    return;
  }
  bool is_integer = !dtype_is_float(tensor->dtype);
  printf(" (min %s, max %s, mean %s", number_label(low, is_integer).text,
         number_label(high, is_integer).text,
         number_label(sum / (Number)(count - nans), false).text);
  if (nans) printf(", %zu NaN", nans);
  putchar(')');
}

static void print_tensor(const cairn_tensor *tensor) {
  size_t count = tensor_count(tensor), shown = count > MOST_SHOWN_WHOLE ? SHOWN_OF_MORE : count;
  printf("%s%s", tensor_label(tensor).text, count ? " =" : "");
  for (size_t i = 0; i < shown; i++)
    if (tensor->dtype == CAIRN_STRING)
      printf(" \"%s\"", label(tensor_strings(tensor)[i]).text);
    else
      printf(" %s", number_label(tensor_get(tensor, i), !dtype_is_float(tensor->dtype)).text);
  if (shown < count) printf(" ...");
  if (shown < count && tensor->dtype != CAIRN_STRING) print_statistics(tensor);
  putchar('\n');
}

static void print_output(const char *name, const cairn_value *value) {
  if (value->kind == CAIRN_OPTIONAL && value->count) value = value->items;
  printf("%s: ", label(name).text);
  if (value->kind == CAIRN_TENSOR) print_tensor(&value->tensor);
  if (value->kind == CAIRN_OPTIONAL) puts("none");
  if (value->kind != CAIRN_SEQUENCE) return;
  printf("a sequence of %d tensor%s\n", value->count, plural(value->count));
  for (int k = 0; k < value->count && k < MOST_SHOWN_WHOLE; k++) {
    printf("  %d: ", k);
    print_tensor(&value->items[k].tensor);
  }
}

// --- Writing

typedef struct Output {
  const char *name;
  const cairn_value *value;
  Label file;
} Output;

static bool write_npy(FILE *file, const void *data, Problem *problem) {
  const Output *output = data;
  if (output->value->kind != CAIRN_TENSOR)
    return refuse(problem, "a .npy file holds only a tensor\n  use --output-format pb");
  npy_write(file, &output->value->tensor);
  return true;
}

static bool write_proto(FILE *file, const void *data, Problem *problem) {
  const Output *output = data;
  return proto_write(file, output->name, output->value, problem);
}

/// The name as part of a file's name: one that stays in its folder, and is neither hidden nor
/// taken for an option.
static Label file_stem(const char *name) {
  Label stem = {0};
  for (size_t used = 0; *name && used < LONGEST_FILE_STEM; used = strlen(stem.text)) {
    size_t length = printable_length(name);
    bool is_safe = length > 1 || isalnum((unsigned char)*name) || (used && strchr(".-", *name));
    label_append(&stem, "%.*s", is_safe ? (int)length : 1, is_safe ? name : "_");
    name += length ? length : 1;
  }
  return *stem.text ? stem : label("_");
}

static Label file_name(const Staging *staging, const char *name, const char *extension) {
  Label stem = file_stem(name), file = stem;
  label_append(&file, ".%s", extension);
  for (int copy = 2; staging_has(staging, file.text); copy++) {
    file = stem;
    label_append(&file, "-%d.%s", copy, extension);
  }
  return file;
}

/// Says which file holds which value, as names are changed to suit a file system.
static bool write_index(FILE *file, const void *data, Problem *problem) {

  bool failed;
  Json root = json_create(&failed), values = json_array(root, "values");
  for (const Output *output = data; output->name; output++) {
    Json entry = json_object(values, NULL);
    json_text(entry, "name", output->name);
    json_text(entry, "file", output->file.text);
  }
  return json_finish(root, file, problem);
}

static bool write_outputs(const Session *session, const char *folder, bool as_proto, bool is_dump,
                          Problem *problem) {
  const cairn_description *description = session->model.description;
  Output *outputs = calloc((size_t)description->output_count + 1, sizeof *outputs);
  if (!outputs) return out_of_memory(problem);
  Staging staging;
  bool ok = staging_begin(&staging, folder, problem);
  for (int k = 0; ok && k < description->output_count; k++) {
    Output *output = &outputs[k];
    *output = (Output){description->outputs[k].name, &session->outputs[k], .file = {""}};
    if (as_proto && !is_dump)
      label_append(&output->file, "output_%d.pb", k);
    else
      output->file = file_name(&staging, output->name, as_proto ? "pb" : "npy");
    size_t length = strlen(output->name);
    if (!as_proto && !is_dump &&
        (strncmp(output->file.text, output->name, length) != 0 ||
         strcmp(output->file.text + length, ".npy") != 0))
      note("output '%s' is written as %s", label(output->name).text, output->file.text);
    ok = staging_add(&staging, output->file.text, as_proto ? write_proto : write_npy, output,
                     problem);
  }
  ok = ok && (!is_dump || staging_add(&staging, "index.json", write_index, outputs, problem)) &&
       staging_commit(&staging, problem);
  staging_end(&staging);
  free(outputs);
  return ok;
}

/// From a second compile, so that the outputs themselves are those of the fused model.
static bool dump_values(const Session *first, const Arguments *arguments, bool as_proto,
                        Problem *problem) {
  Session session;
  const char *folder = option_value(arguments, "dump-values", NULL);
  bool ok = session_open_beside(&session, first, arguments, &(Setting){"all-outputs", NULL, true},
                                1, problem) &&
            session_call(&session, problem) &&
            write_outputs(&session, folder, as_proto, true, problem);
  if (ok)
    note("wrote %d values to %s", session.model.description->output_count,
         shell_label(folder).text);
  session_close(&session);
  return ok;
}

static bool run(const Arguments *arguments, Problem *problem) {
  const char *folder = option_value(arguments, "output-dir", NULL);
  const char *format = option_value(arguments, "output-format", "npy");
  bool as_proto = !strcmp(format, "pb");
  if (!as_proto && strcmp(format, "npy") != 0)
    return misuse(problem, "--output-format takes npy or pb, not '%s'", label(format).text);
  bool dumps = option_given(arguments, "dump-values");
  if (dumps && is_artifact(arguments->path))
    return misuse(problem,
                  "--dump-values compiles the model anew, so it needs the model, not an artifact");
  if (!folder && !dumps && option_given(arguments, "output-format"))
    return misuse(problem, "--output-format needs --output-dir, to say where the files go");

  Session session;
  bool ok = session_open(&session, arguments, problem) && session_call(&session, problem) &&
            (!folder || write_outputs(&session, folder, as_proto, false, problem)) &&
            (!dumps || dump_values(&session, arguments, as_proto, problem));
  for (int k = 0; ok && k < session.model.description->output_count; k++)
    print_output(session.model.description->outputs[k].name, &session.outputs[k]);
  session_close(&session);
  return ok;
}

const Command run_command = {
    .name = "run",
    .operand = "MODEL|ARTIFACT",
    .summary = "Run a model once, and print or save its outputs",
    .details = "With no inputs it uses seeded random data, at the sizes that --dim gives.\n"
               "An artifact is native code: run only one that you trust.\n\n"
               "  cairn run model.so --input images=cats.npy --output-dir results\n"
               "  cairn run model.onnx --inputs test_data_set_0\n"
               "  cairn run model.so --dim batch=8\n",
    .options =
        OPTIONS(INPUT_OPTIONS,
                {"output-dir", "DIR", "write the outputs to this folder, creating it if need be"},
                {"output-format", "npy|pb", "write NAME.npy (default) or output_K.pb"},
                {"dump-values", "DIR", "write every value of a MODEL to this folder, by its name"},
                THREADS_OPTION),
    .run = run,
};
