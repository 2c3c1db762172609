// Only element types are settled here. The compiled model checks the shapes itself.
#include "inputs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "label.h"
#include "tensor.h"

typedef struct Inputs {
  const cairn_value_info *infos;
  cairn_value *values;
  int count;
  Problem *problem;
} Inputs;

static bool is_given(const Inputs *inputs, int k) {
  return inputs->values[k].tensor.data || inputs->values[k].items;
}

/// Finishes an input that was read from `path`, or says where its problem lies.
static bool settle(Inputs *inputs, int k, bool was_read, const char *path) {
  const cairn_value_info *info = &inputs->infos[k];
  cairn_tensor *tensor = &inputs->values[k].tensor;
  int32_t stored = inputs->values[k].kind == CAIRN_TENSOR ? tensor->dtype : info->dtype;
  if (!was_read || (stored != info->dtype && !tensor_convert(tensor, info->dtype, inputs->problem)))
    return prepend(inputs->problem, "cannot read input '%s' from '%s': ", label(info->name).text,
                   label(path).text);
  if (stored != info->dtype)
    note("input '%s' was converted from %s to %s", label(info->name).text, cairn_dtype_name(stored),
         cairn_dtype_name(info->dtype));
  return true;
}

// --- One file for each input

static bool parse_file(Bytes file, const cairn_value_info *info, cairn_value *value,
                       Problem *problem) {
  if (info->kind != CAIRN_TENSOR) return proto_read_list(file, info->kind, value, problem);
  cairn_tensor *tensor = &value->tensor;
  if (!file.size) return refuse(problem, "it is empty");
  if (is_zip(file)) return refuse(problem, "it is a zip file\n  give a .npz file to --inputs");
  if (is_npy(file)) return npy_read(file, info->dtype, tensor, problem);
  return proto_read(file, tensor, problem);
}

bool value_read(const char *path, const cairn_value_info *info, cairn_value *value,
                Problem *problem) {
  Contents contents;
  bool ok =
      contents_read(&contents, path, problem) && parse_file(contents.bytes, info, value, problem);
  contents_release(&contents);
  return ok;
}

static bool read_file(Inputs *inputs, int k, const char *path) {
  return settle(inputs, k, value_read(path, &inputs->infos[k], &inputs->values[k], inputs->problem),
                path);
}

static bool unknown_input(const Inputs *inputs, const char *text) {
  Label name = {0};
  label_append(&name, "%.*s", (int)strcspn(text, "="), text);
  if (strchr(text, '='))
    misuse(inputs->problem, "the model has no input '%s'", label(name.text).text);
  else
    misuse(inputs->problem, "--input takes NAME=FILE, not '%s'", label(text).text);
  Guess guess = {.typed = name.text};
  for (int k = 0; k < inputs->count; k++) {
    const char *known = inputs->infos[k].name;
    append(inputs->problem, "%s%s", k ? ", " : "\n  its inputs are: ", label(known).text);
    guess_consider(&guess, known);
  }
  return append_guess(inputs->problem, &guess, "");
}

/// Reads NAME=FILE. Either may hold an equals sign, so the longest name that matches is taken.
static bool read_named(Inputs *inputs, const char *text) {
  int found = -1;
  const char *path = text;
  for (int k = 0; k < inputs->count; k++) {
    size_t length = strlen(inputs->infos[k].name);
    if (strncmp(text, inputs->infos[k].name, length) != 0 || text[length] != '=') continue;
    if (text + length < path) continue;
    found = k;
    path = text + length + 1;
  }
  if (inputs->count == 1 && !strchr(text, '=')) found = 0;
  if (found < 0) return unknown_input(inputs, text);
  if (is_given(inputs, found))
    return misuse(inputs->problem, "--input gives '%s' twice",
                  label(inputs->infos[found].name).text);
  return read_file(inputs, found, path);
}

// --- All inputs in one place

static bool read_folder(Inputs *inputs, const char *folder) {
  bool ok = true;
  for (int k = 0; ok && k <= inputs->count; k++) {
    Label name = {0};
    label_append(&name, "input_%d.pb", k);
    char *path = join_path(folder, name.text);
    if (!path) return out_of_memory(inputs->problem);
    if (k < inputs->count)
      ok = is_given(inputs, k) || read_file(inputs, k, path);
    else if (!access(path, F_OK))
      note("'%s' is not used: the model has %d input%s", label(path).text, k, plural(k));
    free(path);
  }
  return ok;
}

static bool read_array(Inputs *inputs, const Npz *npz, size_t array, const char *path) {
  Guess guess = {.typed = npz->names[array]};
  for (int k = 0; k < inputs->count; k++) {
    const cairn_value_info *info = &inputs->infos[k];
    guess_consider(&guess, info->name);
    if (strcmp(info->name, npz->names[array]) != 0) continue;
    if (is_given(inputs, k)) return true;
    bool ok = npz_read(npz, array, info->dtype, &inputs->values[k].tensor, inputs->problem);
    return settle(inputs, k, ok, path);
  }
  Label hint = {0};
  if (guess.best) label_append(&hint, "; did you mean '%s'?", label(guess.best).text);
  note("the array '%s' is not an input of the model%s", label(npz->names[array]).text, hint.text);
  return true;
}

static bool read_archive(Inputs *inputs, const char *path) {
  Contents contents;
  Npz npz = {0};
  bool ok = contents_read(&contents, path, inputs->problem);
  if (ok && !is_zip(contents.bytes))
    ok = refuse(inputs->problem, "it is neither a .npz file nor a folder\n"
                                 "  give a single tensor with --input NAME=FILE");
  ok = (ok && npz_open(&npz, contents.bytes, inputs->problem)) ||
       prepend(inputs->problem, "cannot read inputs from '%s': ", label(path).text);
  for (size_t i = 0; ok && i < npz.count; i++) ok = read_array(inputs, &npz, i, path);
  npz_close(&npz);
  contents_release(&contents);
  return ok;
}

// --- Checks

static bool check_all_given(const Inputs *inputs) {
  int missing = 0;
  for (int k = 0; k < inputs->count; k++) missing += !is_given(inputs, k);
  if (!missing) return true;
  refuse(inputs->problem, "%d of the model's inputs %s missing", missing,
         missing == 1 ? "is" : "are");
  for (int k = 0; k < inputs->count; k++)
    if (!is_given(inputs, k))
      append(inputs->problem, "\n  %s: %s", label(inputs->infos[k].name).text,
             type_label(&inputs->infos[k]).text);
  return append(inputs->problem, "\n  add --input NAME=FILE, or give no inputs to use random data");
}

/// An artifact knows nothing of a --dim that is given to it, so it cannot check this.
static bool check_sizes(const Inputs *inputs, const Model *model) {
  for (int k = 0; k < inputs->count; k++) {
    const cairn_value_info *info = &inputs->infos[k];
    const cairn_tensor *tensor = &inputs->values[k].tensor;
    for (int axis = 0; tensor->rank == info->rank && axis < info->rank; axis++) {
      int symbol = info->axes[axis].symbol;
      int64_t size = symbol < 0 ? NO_SIZE : model->sizes[symbol];
      if (size != NO_SIZE && size != tensor->shape[axis])
        return refuse(inputs->problem, "input '%s' is %s, but --dim gives '%s' the size %" PRId64,
                      label(info->name).text, tensor_label(tensor).text,
                      label(info->axes[axis].text).text, size);
    }
  }
  return true;
}

// --- Random data

/// The top bits of Knuth's linear congruential generator, as a fraction in [0, 1).
static double next_fraction(uint64_t *state) {
  *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
  return (double)(*state >> 40) / (1 << 24);
}

static bool make_random(Inputs *inputs, int k, const int64_t *sizes, uint64_t *state) {
  const cairn_value_info *info = &inputs->infos[k];
  cairn_tensor *tensor = &inputs->values[k].tensor;
  if (info->kind != CAIRN_TENSOR || info->dtype == CAIRN_STRING)
    return refuse(
        inputs->problem,
        "there is no random data for input '%s', %s\n  give the inputs with --input or --inputs",
        label(info->name).text, type_label(info).text);
  tensor->dtype = info->dtype;
  tensor->rank = info->rank;
  for (int axis = 0; axis < info->rank; axis++) {
    const cairn_axis_info *declared = &info->axes[axis];
    tensor->shape[axis] = declared->symbol < 0 ? declared->size : sizes[declared->symbol];
  }
  if (!tensor_allocate(tensor, inputs->problem))
    return prepend(inputs->problem, "cannot make input '%s': ", label(info->name).text);

  bool is_mask = strcasestr(info->name, "mask"), is_float = dtype_is_float(info->dtype);
  for (size_t i = 0, count = tensor_count(tensor); i < count; i++) {
    double fraction = next_fraction(state);
    tensor_set(tensor, i, is_mask ? 1 : is_float ? fraction : fraction >= 0.5);
  }
  return true;
}

static bool make_all_random(Inputs *inputs, Model *model) {
  if (inputs->count) note("no inputs were given, so they are random");
  model_assume_sizes(model);
  uint64_t state = 0;
  for (int k = 0; k < inputs->count; k++)
    if (!make_random(inputs, k, model->sizes, &state)) return false;
  return true;
}

bool inputs_gather(cairn_value *values, Model *model, const Arguments *arguments,
                   Problem *problem) {
  Inputs inputs = {model->description->inputs, values, model->description->input_count, problem};
  if (!option_given(arguments, "input") && !option_given(arguments, "inputs"))
    return make_all_random(&inputs, model);

  // An input keeps the first value that it gets, so --input overrides --inputs.
  const char *text;
  for (int position = 0; (text = option_next(arguments, "input", &position));)
    if (!read_named(&inputs, text)) return false;
  for (int position = 0; (text = option_next(arguments, "inputs", &position));)
    if (is_folder(text) ? !read_folder(&inputs, text) : !read_archive(&inputs, text)) return false;
  return check_all_given(&inputs) && check_sizes(&inputs, model);
}
