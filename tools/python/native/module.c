// The module, and the runtime's handles as capsules.
#include "native.h"

static void destroy_model(PyObject *capsule) {
  cairn_model_destroy(PyCapsule_GetPointer(capsule, MODEL));
}

static PyObject *load(PyObject *module, PyObject *arguments) {
  (void)module;
  const char *path;
  if (!PyArg_ParseTuple(arguments, "y", &path)) return NULL;
  cairn_reason why;
  PyThreadState *thread = PyEval_SaveThread();
  cairn_model *model = cairn_model_load(path, &why);
  PyEval_RestoreThread(thread);
  if (model) return PyCapsule_New(model, MODEL, destroy_model);
  PyObject *reason = decode(why.text);
  if (reason) PyErr_SetObject(PyExc_RuntimeError, reason);
  Py_XDECREF(reason);
  return NULL;
}

/// A pool lasts as long as the process, since a daemon thread may be using it at the very end.
static PyObject *create_pool(PyObject *module, PyObject *arguments) {
  (void)module;
  int threads;
  if (!PyArg_ParseTuple(arguments, "i", &threads)) return NULL;
  cairn_pool *pool = cairn_pool_create(threads);
  return pool ? PyCapsule_New(pool, POOL, NULL) : Py_NewRef(Py_None);
}

static void destroy_runner(PyObject *capsule) {
  cairn_runner_destroy(PyCapsule_GetPointer(capsule, RUNNER));
  Py_XDECREF(PyCapsule_GetContext(capsule));
}

/// The runner's capsule keeps the model's as its context.
static PyObject *create_runner(PyObject *module, PyObject *arguments) {
  (void)module;
  PyObject *model, *pool;
  if (!PyArg_ParseTuple(arguments, "OO", &model, &pool)) return NULL;
  const cairn_model *loaded = PyCapsule_GetPointer(model, MODEL);
  cairn_pool *workers = PyCapsule_GetPointer(pool, POOL);
  if (!loaded || !workers) return NULL;
  cairn_runner *runner = cairn_runner_create(loaded, workers);
  PyObject *capsule = runner ? PyCapsule_New(runner, RUNNER, destroy_runner) : PyErr_NoMemory();
  if (capsule) PyCapsule_SetContext(capsule, Py_NewRef(model));
  return capsule;
}

static PyObject *address(PyObject *module, PyObject *array) {
  (void)module;
  Py_buffer view;
  if (PyObject_GetBuffer(array, &view, PyBUF_STRIDES) < 0) return NULL;
  PyObject *number = PyLong_FromVoidPtr(view.buf);
  PyBuffer_Release(&view);
  return number;
}

static int initialize(PyObject *module) {
  ModuleState *state = PyModule_GetState(module);
  state->block_type = (PyTypeObject *)PyType_FromSpec(&block_spec);
  PyObject *numpy = state->block_type ? PyImport_ImportModule("numpy") : NULL;
  state->array_type = numpy ? PyObject_GetAttrString(numpy, "ndarray") : NULL;
  Py_XDECREF(numpy);
  state->dtype_name = state->array_type ? PyUnicode_InternFromString("dtype") : NULL;
  return state->dtype_name ? PyModule_AddStringConstant(module, "version", CAIRN_VERSION) : -1;
}

static PyMethodDef functions[] = {
    {"load", load, METH_VARARGS, NULL},
    {"describe", describe, METH_O, NULL},
    {"create_pool", create_pool, METH_VARARGS, NULL},
    {"create_runner", create_runner, METH_VARARGS, NULL},
    {"run", (PyCFunction)(void (*)(void))run, METH_FASTCALL, NULL},
    {"address", address, METH_O, NULL},
    {0},
};

static PyModuleDef_Slot slots[] = {{Py_mod_exec, initialize}, {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_cairn",
                                 .m_size = sizeof(ModuleState), .m_methods = functions,
                                 .m_slots = slots};

PyMODINIT_FUNC PyInit__cairn(void);
PyMODINIT_FUNC PyInit__cairn(void) { return PyModuleDef_Init(&definition); }
