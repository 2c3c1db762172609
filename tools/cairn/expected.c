#include "expected.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "files.h"
#include "inputs.h"
#include "tensor.h"

// --- Reading

static bool make_room(Expected *expected, size_t count, Problem *problem) {
  expected->names = calloc(count + 1, sizeof(char *));
  expected->values = calloc(count + 1, sizeof(cairn_value));
  return (expected->names && expected->values) || out_of_memory(problem);
}

static bool add_name(Expected *expected, const char *name, Problem *problem) {
  return (expected->names[expected->count++] = strdup(name)) || out_of_memory(problem);
}

static bool read_folder(Expected *expected, const char *folder, const cairn_description *d,
                        Problem *problem) {
  bool ok = make_room(expected, (size_t)d->output_count, problem);
  for (int k = 0; ok && k < d->output_count; k++) {
    Label name = {0};
    label_append(&name, "output_%d.pb", k);
    char *path = join_path(folder, name.text);
    ok = (path || out_of_memory(problem)) && add_name(expected, d->outputs[k].name, problem) &&
         (value_read(path, &d->outputs[k], &expected->values[k], problem) ||
          prepend(problem, "%s: ", name.text));
    free(path);
  }
  return ok;
}

static bool read_archive(Expected *expected, const char *path, const cairn_description *d,
                         Problem *problem) {
  Contents contents;
  Npz npz = {0};
  bool ok = contents_read(&contents, path, problem) &&
            (is_zip(contents.bytes) || refuse(problem, "it is neither a .npz file nor a folder")) &&
            npz_open(&npz, contents.bytes, problem) && make_room(expected, npz.count, problem);
  int outputs = 0;
  for (size_t i = 0; ok && i < npz.count; i++) {
    int32_t dtype = 0;
    for (int k = 0; k < d->output_count; k++)
      if (!strcmp(d->outputs[k].name, npz.names[i])) dtype = d->outputs[k].dtype;
    outputs += dtype != 0;
    ok = add_name(expected, npz.names[i], problem) &&
         npz_read(&npz, i, dtype, &expected->values[i].tensor, problem);
  }
  npz_close(&npz);
  contents_release(&contents);
  return ok && (outputs || !d->output_count ||
                refuse(problem, "none of its arrays is named as an output, such as '%s'",
                       label(d->outputs[0].name).text));
}

bool expected_read(Expected *expected, const char *path, const cairn_description *description,
                   Problem *problem) {
  return (is_folder(path) ? read_folder : read_archive)(expected, path, description, problem) ||
         prepend(problem, "cannot read what is expected from '%s': ", label(path).text);
}

const cairn_value *expected_value(const Expected *expected, const char *name) {
  for (int k = 0; k < expected->count; k++)
    if (!strcmp(expected->names[k], name)) return &expected->values[k];
  return NULL;
}

void expected_free(Expected *expected) {
  for (int k = 0; k < expected->count; k++) {
    free(expected->names[k]);
    value_free(&expected->values[k]);
  }
  free((void *)expected->names);
  free(expected->values);
}

// --- Comparing

static Label position_label(const cairn_tensor *tensor, size_t at) {
  Label position = label("[");
  size_t stride = tensor_count(tensor);
  for (int axis = 0; axis < tensor->rank; axis++) {
    stride /= (size_t)tensor->shape[axis];
    label_append(&position, "%s%zu", axis ? ", " : "", at / stride % (size_t)tensor->shape[axis]);
  }
  label_append(&position, "]");
  return position;
}

static Number distance(const cairn_tensor *got, const cairn_tensor *wanted, size_t at) {
  if (got->dtype == CAIRN_STRING)
    return strcmp(tensor_strings(got)[at], tensor_strings(wanted)[at]) != 0;
  Number x = tensor_get(got, at), y = tensor_get(wanted, at);
  if (x == y || (isnan(x) && isnan(y))) return 0;
  return isnan(x - y) ? INFINITY : fabsl(x - y);
}

static bool tensors_agree(const cairn_tensor *got, const cairn_tensor *wanted, double tolerance,
                          Label *verdict) {
  if (got->rank != wanted->rank ||
      (got->dtype == CAIRN_STRING) != (wanted->dtype == CAIRN_STRING) ||
      memcmp(got->shape, wanted->shape, (size_t)got->rank * sizeof *got->shape) != 0) {
    label_append(verdict, "is %s, not %s", tensor_label(got).text, tensor_label(wanted).text);
    return false;
  }
  size_t count = tensor_count(got), wrong = 0, worst = 0;
  Number largest = 0, error = 0;
  for (size_t i = 0; dtype_is_float(got->dtype) && i < count; i++)
    if (isfinite(tensor_get(wanted, i))) largest = fmaxl(largest, fabsl(tensor_get(wanted, i)));
  tolerance += got->dtype == CAIRN_F16 ? 0x1p-10 : got->dtype == CAIRN_BF16 ? 0x1p-7 : 0;
  for (size_t i = 0; i < count; i++) {
    Number here = distance(got, wanted, i);
    wrong += here > tolerance * largest;
    if (here > error) worst = i;
    error = fmaxl(error, here);
  }
  if (!wrong) label_append(verdict, "agrees, with an error of at most %.2Lg", error);
  if (wrong)
    label_append(verdict, "differs in %zu of %zu elements, most at %s", wrong, count,
                 position_label(got, worst).text);
  if (wrong && got->dtype != CAIRN_STRING)
    label_append(verdict, ": %.8Lg should be %.8Lg", tensor_get(got, worst),
                 tensor_get(wanted, worst));
  return !wrong;
}

bool values_agree(const cairn_value *got, const cairn_value *wanted, double tolerance,
                  Label *verdict) {
  *verdict = (Label){0};
  if (got->kind == CAIRN_TENSOR && wanted->kind == CAIRN_TENSOR)
    return tensors_agree(&got->tensor, &wanted->tensor, tolerance, verdict);
  if (got->kind != wanted->kind || got->count != wanted->count) {
    label_append(verdict, "has %d items, not %d", got->count, wanted->count);
    return false;
  }
  for (int k = 0; k < got->count; k++) {
    if (values_agree(&got->items[k], &wanted->items[k], tolerance, verdict)) continue;
    label_append(verdict, ", in item %d", k);
    return false;
  }
  *verdict = label("agrees");
  return true;
}
