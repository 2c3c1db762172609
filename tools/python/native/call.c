// One call of a model. A tensor of numbers comes in as a buffer, and a tensor of strings as a shape
// and a tuple of bytes. Each goes out as a shape and its contents. Anything else is a list.
#include "native.h"

/// What an argument points to, until the call ends.
typedef struct Loan {
  struct Loan *next;
  Py_buffer view;
  void *memory;
} Loan;

static Loan *add_loan(Loan **loans, size_t bytes) {
  Loan *loan = PyMem_Calloc(1, sizeof *loan + bytes);
  if (!loan) return (Loan *)PyErr_NoMemory();
  loan->next = *loans;
  loan->memory = loan + 1;
  return *loans = loan;
}

static void *borrow_memory(Loan **loans, size_t bytes) {
  Loan *loan = add_loan(loans, bytes);
  return loan ? loan->memory : NULL;
}

static const Py_buffer *borrow_view(Loan **loans, PyObject *object, int flags) {
  Loan *loan = add_loan(loans, 0);
  return loan && PyObject_GetBuffer(object, &loan->view, flags) == 0 ? &loan->view : NULL;
}

static void end_loans(Loan *loan) {
  for (Loan *next; loan; loan = next) {
    next = loan->next;
    PyBuffer_Release(&loan->view);
    PyMem_Free(loan);
  }
}

// --- Arguments

static bool set_rank(cairn_tensor *tensor, Py_ssize_t rank) {
  tensor->rank = (int32_t)rank;
  return rank <= CAIRN_MAX_RANK ||
         PyErr_Format(PyExc_RuntimeError, "an array has %zd dimensions; the limit is %d", rank,
                      CAIRN_MAX_RANK);
}

static bool pass_numbers(Loan **loans, PyObject *array, bool is_output, cairn_tensor *tensor) {
  const Py_buffer *view = borrow_view(loans, array, is_output ? PyBUF_STRIDED : PyBUF_STRIDED_RO);
  if (!view || !set_rank(tensor, view->ndim)) return false;
  tensor->data = view->buf;
  tensor->capacity = (uint64_t)view->len;
  tensor->strided = is_output || !PyBuffer_IsContiguous(view, 'C');
  for (int axis = 0; axis < view->ndim; axis++) {
    tensor->shape[axis] = view->shape[axis];
    tensor->strides[axis] = view->strides[axis] / view->itemsize;
  }
  return true;
}

static bool pass_strings(Loan **loans, PyObject *pair, cairn_tensor *tensor) {
  PyObject *shape, *texts;
  if (!PyArg_ParseTuple(pair, "O!O!", &PyTuple_Type, &shape, &PyTuple_Type, &texts) ||
      !set_rank(tensor, PyTuple_Size(shape)))
    return false;
  for (int axis = 0; axis < tensor->rank; axis++)
    tensor->shape[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
  Py_ssize_t count = PyTuple_Size(texts);
  const char **pointers = borrow_memory(loans, (size_t)count * sizeof *pointers);
  for (Py_ssize_t k = 0; pointers && k < count; k++)
    pointers[k] = PyBytes_AsString(PyTuple_GetItem(texts, k));
  tensor->data = (void *)pointers;
  return !PyErr_Occurred();
}

static bool pass_value(Loan **loans, PyObject *given, const cairn_value_info *info, int32_t kind,
                       cairn_value *value) {
  value->kind = kind;
  if (kind == CAIRN_TENSOR) {
    value->tensor.dtype = info->dtype;
    return info->dtype == CAIRN_STRING ? pass_strings(loans, given, &value->tensor)
                                       : pass_numbers(loans, given, false, &value->tensor);
  }
  value->count = (int32_t)PyList_Size(given);
  if (value->count >= 0) value->items = borrow_memory(loans, (size_t)value->count * sizeof *value);
  int32_t item_kind = kind == CAIRN_OPTIONAL ? info->item_kind : CAIRN_TENSOR;
  for (int k = 0; value->items && k < value->count; k++)
    if (!pass_value(loans, PyList_GetItem(given, k), info, item_kind, &value->items[k]))
      return false;
  return value->items;
}

// --- Results

static PyObject *take_tensor(PyTypeObject *block_type, cairn_tensor *tensor, PyObject *spares,
                             Py_ssize_t position) {
  PyObject *shape = PyList_New(tensor->rank), *contents;
  size_t count = 1;
  for (int axis = 0; shape && axis < tensor->rank; axis++) {
    fill_slot(&shape, axis, PyLong_FromLongLong(tensor->shape[axis]));
    count *= (size_t)tensor->shape[axis];
  }
  if (tensor->dtype == CAIRN_STRING) {
    contents = PyList_New((Py_ssize_t)count);
    for (size_t k = 0; contents && k < count; k++)
      fill_slot(&contents, (Py_ssize_t)k, decode(((const char **)tensor->data)[k]));
  } else if (tensor->allocated) {
    size_t size = count * cairn_dtype_size(tensor->dtype);
    contents = block_adopt(block_type, tensor, size, spares, position);
  } else {
    contents = Py_NewRef(Py_None); // it is in the caller's buffer
  }
  return Py_BuildValue("NN", shape, contents);
}

static PyObject *take_values(PyTypeObject *block_type, cairn_value *values, int32_t count,
                             PyObject *spares) {
  PyObject *list = PyList_New(count);
  for (int k = 0; list && k < count; k++)
    fill_slot(&list, k,
              values[k].kind == CAIRN_TENSOR
                  ? take_tensor(block_type, &values[k].tensor, spares, k)
                  : take_values(block_type, values[k].items, values[k].count, NULL));
  return list;
}

// --- The call

typedef struct Call {
  cairn_runner *runner;
  const cairn_description *description;
  cairn_value *inputs, *outputs;
  int32_t *flag;
  Loan *loans;
} Call;

static bool prepare(Call *call, PyObject *inputs, PyObject *buffers, PyObject *spares) {
  const cairn_description *d = call->description;
  if (PyList_Size(inputs) != d->input_count || PyList_Size(spares) != d->output_count)
    return PyErr_Format(PyExc_ValueError, "the lists do not match the model");
  size_t count = (size_t)d->input_count + (size_t)d->output_count;
  if (!(call->inputs = borrow_memory(&call->loans, count * sizeof(cairn_value)))) return false;
  call->outputs = call->inputs + d->input_count;
  for (int k = 0; k < d->input_count; k++)
    if (!pass_value(&call->loans, PyList_GetItem(inputs, k), &d->inputs[k], d->inputs[k].kind,
                    &call->inputs[k]))
      return false;
  for (int k = 0; k < d->output_count; k++) {
    PyObject *buffer = buffers == Py_None ? Py_None : PyList_GetItem(buffers, k);
    if (buffer == Py_None)
      block_reuse(spares, k, &call->outputs[k].tensor);
    else if (!buffer || !pass_numbers(&call->loans, buffer, true, &call->outputs[k].tensor))
      return false;
  }
  return true;
}

/// A call that a signal cut short starts again, unless Python's handler raises.
static bool perform(const Call *call, bool is_main_thread) {
  const cairn_description *d = call->description;
  cairn_runner_set_cancel(call->runner, call->flag);
  for (;;) {
    bool is_watching = is_main_thread && watch_interrupts(call->flag);
    PyThreadState *thread = PyEval_SaveThread();
    cairn_status status =
        cairn_run(call->runner, call->inputs, d->input_count, call->outputs, d->output_count);
    if (is_watching) unwatch_interrupts();
    PyEval_RestoreThread(thread);
    if (status == CAIRN_OK) return true;
    if (status != CAIRN_CANCELLED || __atomic_load_n(call->flag, __ATOMIC_SEQ_CST) & TERMINATED) {
      PyObject *reason = Py_BuildValue("Ni", decode(cairn_runner_error(call->runner)), status);
      if (reason) PyErr_SetObject(PyExc_RuntimeError, reason);
      Py_XDECREF(reason);
      return false;
    }
    if (PyErr_CheckSignals() < 0) return false;
  }
}

static bool borrow_flag(Call *call, PyObject *flag) {
  const Py_buffer *view = borrow_view(&call->loans, flag, PyBUF_WRITABLE);
  if (!view) return false;
  call->flag = view->buf;
  return view->len == sizeof *call->flag || PyErr_Format(PyExc_ValueError, "a flag is one int32");
}

PyObject *run(PyObject *module, PyObject *arguments) {
  PyObject *runner, *inputs, *buffers, *spares, *flag, *results = NULL;
  unsigned long long seed;
  int is_main_thread;
  if (!PyArg_ParseTuple(arguments, "OO!OO!OKp", &runner, &PyList_Type, &inputs, &buffers,
                        &PyList_Type, &spares, &flag, &seed, &is_main_thread))
    return NULL;
  Call call = {.runner = PyCapsule_GetPointer(runner, RUNNER), .flag = &(int32_t){0}};
  if (!call.runner) return NULL;
  cairn_runner_set_seed(call.runner, seed);
  call.description =
      cairn_model_description(PyCapsule_GetPointer(PyCapsule_GetContext(runner), MODEL));

  const ModuleState *state = PyModule_GetState(module);
  int32_t count = call.description->output_count;
  if ((flag == Py_None || borrow_flag(&call, flag)) && prepare(&call, inputs, buffers, spares) &&
      perform(&call, is_main_thread))
    results = take_values(state->block_type, call.outputs, count, spares);
  for (int k = 0; call.outputs && k < count; k++) cairn_value_release(&call.outputs[k]);
  end_loans(call.loans);
  return results;
}
