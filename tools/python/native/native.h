// The extension, on Python's stable ABI. It moves values and holds handles, and leaves types and
// words to the Python beside it. `Extension` in _native.py gives its functions' signatures.
#pragma once

#include <Python.h>
#include <string.h>

#include "cairn/runtime.h"

/// The names of the capsules.
#define MODEL "cairn.model"
#define POOL "cairn.pool"
#define RUNNER "cairn.runner"

typedef struct ModuleState {
  PyTypeObject *block_type;
  PyObject *array_type, *dtype_name; // NumPy's ndarray, and the text "dtype"
} ModuleState;

/// Bytes that are not UTF-8 become surrogates, and so come back whole.
static inline PyObject *decode(const char *text) {
  return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "surrogateescape");
}

/// Puts a new reference into a new list. If there is none, the list is dropped.
static inline void fill_slot(PyObject **list, Py_ssize_t position, PyObject *item) {
  if (!item || PyList_SetItem(*list, position, item) < 0) Py_CLEAR(*list);
}

// block.c
extern PyType_Spec block_spec;
/// Takes over an output's memory, of which `size` bytes are in use. `spares` is NULL, or a list
/// with a place for each output, where the memory may wait for the next call.
PyObject *block_adopt(PyTypeObject *type, cairn_tensor *tensor, size_t size, PyObject *spares,
                      Py_ssize_t position);
/// Gives an output the memory that waits for it, if any.
void block_reuse(PyObject *spares, Py_ssize_t position, cairn_tensor *tensor);

// call.c
PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t count);

// describe.c
PyObject *describe(PyObject *module, PyObject *model);

// interrupt.c
/// The bits of a call's cancel flag.
enum { TERMINATED = 1, INTERRUPTED = 2 };
/// Between the two, SIGINT also sets INTERRUPTED. Only the main thread calls them, and the second
/// only if the first returned true.
bool watch_interrupts(int32_t *flag);
void unwatch_interrupts(void);

// results.c
/// A list of what each of the `readers` makes. If those are None, it has each output as it is.
PyObject *take_results(const ModuleState *state, cairn_value *outputs, int32_t count,
                       PyObject *spares, PyObject *readers);
