// One call of a model. A tensor of numbers comes in as a buffer, and a tensor of strings as a shape
// and a tuple of bytes. Anything else is a list. Each goes out as a shape and its contents, unless
// it has a reader.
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

// --- The call

typedef struct Call {
  cairn_runner *runner;
  const cairn_description *description;
  cairn_value *inputs, *outputs;
  int32_t *flag;
  Loan *loans;
} Call;

static bool make_room(Call *call) {
  const cairn_description *d = call->description;
  size_t count = (size_t)d->input_count + (size_t)d->output_count;
  if (!(call->inputs = borrow_memory(&call->loans, count * sizeof(cairn_value)))) return false;
  call->outputs = call->inputs + d->input_count;
  return true;
}

static bool pass_input(Call *call, Py_ssize_t k, PyObject *given) {
  const cairn_value_info *info = &call->description->inputs[k];
  return pass_value(&call->loans, given, info, info->kind, &call->inputs[k]);
}

static bool pass_list(Call *call, PyObject *inputs) {
  if (PyList_Size(inputs) != call->description->input_count)
    return PyErr_Format(PyExc_ValueError, "the inputs do not match the model");
  for (int k = 0; k < call->description->input_count; k++)
    if (!pass_input(call, k, PyList_GetItem(inputs, k))) return false;
  return true;
}

static bool is_array_of(const ModuleState *state, PyObject *given, PyObject *dtype) {
  if (!given || dtype == Py_None || (PyObject *)Py_TYPE(given) != state->array_type) return false;
  PyObject *own = PyObject_GetAttr(given, state->dtype_name);
  bool is_same = own && PyObject_RichCompareBool(own, dtype, Py_EQ) == 1;
  Py_XDECREF(own);
  return is_same;
}

/// False with no exception, unless the feed has just the arrays that can be passed as they are.
static bool pass_feed(Call *call, const ModuleState *state, PyObject *feed, PyObject *dtypes) {
  Py_ssize_t count = call->description->input_count;
  if (!PyDict_CheckExact(feed) || PyDict_Size(feed) != count || PyDict_Size(dtypes) != count)
    return false;
  PyObject *name, *dtype;
  for (Py_ssize_t at = 0, k = 0; PyDict_Next(dtypes, &at, &name, &dtype); k++) {
    PyObject *given = PyDict_GetItem(feed, name);
    const cairn_tensor *tensor = &call->inputs[k].tensor;
    if (!is_array_of(state, given, dtype) || !pass_input(call, k, given) || tensor->strided ||
        (uintptr_t)tensor->data % cairn_dtype_size(tensor->dtype))
      return false;
  }
  return true;
}

static bool pass_outputs(Call *call, PyObject *buffers, PyObject *spares) {
  const cairn_description *d = call->description;
  if (PyList_Size(spares) != d->output_count)
    return PyErr_Format(PyExc_ValueError, "the spares do not match the model");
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

PyObject *run(PyObject *module, PyObject *const *arguments, Py_ssize_t count) {
  enum { OWN_RUNNER, INPUTS, DTYPES, BUFFERS, READERS, SPARES, FLAG, SEED, IS_MAIN_THREAD, COUNT };
  if (count != COUNT) return PyErr_Format(PyExc_TypeError, "run takes %d arguments", COUNT);
  PyObject *runner = arguments[OWN_RUNNER], *spares = arguments[SPARES], *results = NULL;
  Call call = {.runner = PyCapsule_GetPointer(runner, RUNNER), .flag = &(int32_t){0}};
  uint64_t seed = call.runner ? PyLong_AsUnsignedLongLongMask(arguments[SEED]) : 0;
  if (PyErr_Occurred()) return NULL;
  cairn_runner_set_seed(call.runner, seed);
  call.description =
      cairn_model_description(PyCapsule_GetPointer(PyCapsule_GetContext(runner), MODEL));

  const ModuleState *state = PyModule_GetState(module);
  int32_t outputs = call.description->output_count;
  bool is_passed =
      make_room(&call) && (arguments[DTYPES] == Py_None
                               ? pass_list(&call, arguments[INPUTS])
                               : pass_feed(&call, state, arguments[INPUTS], arguments[DTYPES]));
  if (is_passed && (arguments[FLAG] == Py_None || borrow_flag(&call, arguments[FLAG])) &&
      pass_outputs(&call, arguments[BUFFERS], spares) &&
      perform(&call, arguments[IS_MAIN_THREAD] == Py_True))
    results = take_results(state, call.outputs, outputs, spares, arguments[READERS]);
  for (int k = 0; call.outputs && k < outputs; k++) cairn_value_release(&call.outputs[k]);
  end_loans(call.loans);
  return results || PyErr_Occurred() ? results : Py_NewRef(Py_None);
}
