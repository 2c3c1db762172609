// What a model says about itself, as lists and tuples.
#include "native.h"

/// A number, an expression, or None where the data decides.
static PyObject *describe_axis(const cairn_axis_info *axis) {
  if (axis->size >= 0) return PyLong_FromLongLong(axis->size);
  return strcmp(axis->text, "?") != 0 ? decode(axis->text) : Py_NewRef(Py_None);
}

static PyObject *describe_value(const cairn_value_info *info) {
  PyObject *shape = PyList_New(info->rank);
  for (int k = 0; shape && k < info->rank; k++) fill_slot(&shape, k, describe_axis(&info->axes[k]));
  return Py_BuildValue("NiisN", decode(info->name), info->kind, info->item_kind,
                       cairn_dtype_name(info->dtype), shape);
}

static PyObject *describe_values(const cairn_value_info *infos, int32_t count) {
  PyObject *list = PyList_New(count);
  for (int k = 0; list && k < count; k++) fill_slot(&list, k, describe_value(&infos[k]));
  return list;
}

static PyObject *describe_properties(const cairn_property *properties, int32_t count) {
  PyObject *list = PyList_New(count);
  for (int k = 0; list && k < count; k++)
    fill_slot(&list, k,
              Py_BuildValue("NN", decode(properties[k].key), decode(properties[k].value)));
  return list;
}

PyObject *describe(PyObject *module, PyObject *model) {
  (void)module;
  const cairn_model *loaded = PyCapsule_GetPointer(model, MODEL);
  if (!loaded) return NULL;
  const cairn_description *d = cairn_model_description(loaded);
  return Py_BuildValue("{sN sN sN sN}", "inputs", describe_values(d->inputs, d->input_count),
                       "outputs", describe_values(d->outputs, d->output_count), "metadata",
                       describe_properties(d->metadata, d->metadata_count), "weights_file",
                       decode(d->weights_file));
}
