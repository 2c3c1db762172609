// A call's outputs as Python's objects. A small model takes less time than Python would need for
// the usual ones, which are arrays and a classifier's dicts, so those are finished here.
#include "native.h"

typedef struct Taker {
  const ModuleState *state;
  PyObject *spares; // NULL inside a sequence or an optional
} Taker;

static Py_ssize_t count_elements(const cairn_tensor *tensor) {
  Py_ssize_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++) count *= (Py_ssize_t)tensor->shape[axis];
  return count;
}

static PyObject *shape_of(const cairn_tensor *tensor) {
  PyObject *shape = PyList_New(tensor->rank);
  for (int axis = 0; shape && axis < tensor->rank; axis++)
    fill_slot(&shape, axis, PyLong_FromLongLong(tensor->shape[axis]));
  return shape;
}

/// Of strings or of int64.
static PyObject *list_of(const cairn_tensor *tensor) {
  Py_ssize_t count = count_elements(tensor);
  PyObject *list = PyList_New(count);
  for (Py_ssize_t k = 0; list && k < count; k++)
    fill_slot(&list, k,
              tensor->dtype == CAIRN_STRING
                  ? decode(((const char **)tensor->data)[k])
                  : PyLong_FromLongLong(((const int64_t *)tensor->data)[k]));
  return list;
}

static PyObject *take_contents(Taker taker, cairn_tensor *tensor, Py_ssize_t position) {
  if (tensor->dtype == CAIRN_STRING) return list_of(tensor);
  if (!tensor->allocated) Py_RETURN_NONE; // it is in the caller's buffer
  size_t size = (size_t)count_elements(tensor) * cairn_dtype_size(tensor->dtype);
  return block_adopt(taker.state->block_type, tensor, size, taker.spares, position);
}

static PyObject *take_value(Taker taker, cairn_value *value, Py_ssize_t position) {
  if (value->kind == CAIRN_TENSOR)
    return Py_BuildValue("NN", shape_of(&value->tensor),
                         take_contents(taker, &value->tensor, position));
  PyObject *list = PyList_New(value->count);
  for (int k = 0; list && k < value->count; k++)
    fill_slot(&list, k, take_value((Taker){taker.state, NULL}, &value->items[k], k));
  return list;
}

// --- Readers

static PyObject *take_array(Taker taker, cairn_tensor *tensor, Py_ssize_t position,
                            PyObject *dtype) {
  PyObject *shape = shape_of(tensor), *array = NULL;
  PyObject *contents = shape ? take_contents(taker, tensor, position) : NULL;
  if (contents)
    array = PyObject_CallFunctionObjArgs(taker.state->array_type, shape, dtype, contents, NULL);
  Py_XDECREF(shape);
  Py_XDECREF(contents);
  return array;
}

/// A copy of a dict that has its keys already is quicker than a new one.
static PyObject *zip_row(PyObject *earlier, PyObject *keys, const float *values) {
  PyObject *row = earlier ? PyDict_Copy(earlier) : PyDict_New();
  for (Py_ssize_t k = 0, count = PyList_Size(keys); row && k < count; k++) {
    PyObject *value = PyFloat_FromDouble(values[k]);
    if (!value || PyDict_SetItem(row, PyList_GetItem(keys, k), value) < 0) Py_CLEAR(row);
    Py_XDECREF(value);
  }
  return row;
}

static PyObject *zip_rows(const cairn_tensor *values, const cairn_tensor *labels) {
  if (values->dtype != CAIRN_F32 || values->rank != 2 ||
      values->shape[1] != count_elements(labels) ||
      (labels->dtype != CAIRN_I64 && labels->dtype != CAIRN_STRING))
    return PyErr_Format(PyExc_RuntimeError, "the model's metadata calls a map what is none");
  PyObject *keys = list_of(labels), *rows = keys ? PyList_New((Py_ssize_t)values->shape[0]) : NULL;
  for (Py_ssize_t k = 0; rows && k < values->shape[0]; k++)
    fill_slot(&rows, k,
              zip_row(k ? PyList_GetItem(rows, 0) : NULL, keys,
                      (const float *)values->data + k * values->shape[1]));
  Py_XDECREF(keys);
  return rows;
}

/// See `Reading` in _native.py.
enum { AS_ARRAY, AS_DICTS, BY_FUNCTION, PAIR_BY_FUNCTION };

static PyObject *read_output(Taker taker, cairn_value *outputs, int32_t count, PyObject *reader) {
  if (PyTuple_Size(reader) != 3) return PyErr_Format(PyExc_ValueError, "a reader has three parts");
  long k = PyLong_AsLong(PyTuple_GetItem(reader, 0)),
       way = PyLong_AsLong(PyTuple_GetItem(reader, 1));
  PyObject *means = PyTuple_GetItem(reader, 2);
  if (k < 0 || k + (way == AS_DICTS || way == PAIR_BY_FUNCTION) >= count)
    return PyErr_Format(PyExc_ValueError, "a reader does not match the model");
  switch (way) {
  case AS_ARRAY: return take_array(taker, &outputs[k].tensor, k, means);
  case AS_DICTS: return zip_rows(&outputs[k].tensor, &outputs[k + 1].tensor);
  case BY_FUNCTION: return PyObject_CallFunction(means, "(N)", take_value(taker, &outputs[k], k));
  default:
    return PyObject_CallFunction(means, "NN", take_value(taker, &outputs[k], k),
                                 take_value(taker, &outputs[k + 1], k + 1));
  }
}

PyObject *take_results(const ModuleState *state, cairn_value *outputs, int32_t count,
                       PyObject *spares, PyObject *readers) {
  Taker taker = {state, spares};
  Py_ssize_t length = readers == Py_None ? count : PyList_Size(readers);
  PyObject *list = length < 0 ? NULL : PyList_New(length);
  for (Py_ssize_t k = 0; list && k < length; k++)
    fill_slot(&list, k,
              readers == Py_None ? take_value(taker, &outputs[k], k)
                                 : read_output(taker, outputs, count, PyList_GetItem(readers, k)));
  return list;
}
