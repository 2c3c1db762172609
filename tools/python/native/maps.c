// The dicts that end a classifier. There is one for each row, so Python is too slow to make them.
#include "native.h"

/// A copy of a dict that has its keys already is quicker than a new one.
static PyObject *zip_row(PyObject *blank, PyObject *keys, const float *values) {
  PyObject *row = PyDict_Copy(blank);
  for (Py_ssize_t k = 0, count = PyList_Size(keys); row && k < count; k++) {
    PyObject *value = PyFloat_FromDouble(values[k]);
    if (!value || PyDict_SetItem(row, PyList_GetItem(keys, k), value) < 0) Py_CLEAR(row);
    Py_XDECREF(value);
  }
  return row;
}

PyObject *zip_rows(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *keys;
  Py_buffer values;
  if (!PyArg_ParseTuple(arguments, "O!y*", &PyList_Type, &keys, &values)) return NULL;
  Py_ssize_t width = PyList_Size(keys);
  Py_ssize_t count = width ? values.len / (Py_ssize_t)sizeof(float) / width : 0;
  PyObject *blank = PyDict_New();
  for (Py_ssize_t k = 0; blank && k < width; k++)
    if (PyDict_SetItem(blank, PyList_GetItem(keys, k), Py_None) < 0) Py_CLEAR(blank);
  PyObject *rows = blank ? PyList_New(count) : NULL;
  for (Py_ssize_t k = 0; rows && k < count; k++)
    fill_slot(&rows, k, zip_row(blank, keys, (const float *)values.buf + k * width));
  Py_XDECREF(blank);
  PyBuffer_Release(&values);
  return rows;
}
