// The memory of an output, which arrays look at. When the last of them goes, a large block returns
// to its model, so that the next call writes to pages that are already mapped.
#include "native.h"

/// Smaller blocks are as well off with malloc.
enum { WORTH_KEEPING = 64 << 10 };

typedef struct Block {
  PyObject base;
  void *data;
  uint64_t capacity; // 0 unless `data` is the runtime's
  size_t size;
  PyObject *spares;
  Py_ssize_t position;
} Block;

static Block *block_create(PyTypeObject *type) { return (Block *)PyType_GenericAlloc(type, 0); }

static void release(void *data, uint64_t capacity) {
  cairn_value_release(
      &(cairn_value){.tensor = {.allocated = 1, .capacity = capacity, .data = data}});
}

/// A model that has gone leaves its list empty.
static void shelve(const Block *block) {
  bool is_wanted = block->spares && block->position < PyList_Size(block->spares);
  Block *spare = is_wanted ? block_create(Py_TYPE((PyObject *)block)) : NULL;
  if (!spare) {
    if (is_wanted) PyErr_Clear();
    release(block->data, block->capacity);
    return;
  }
  spare->data = block->data;
  spare->capacity = block->capacity;
  PyList_SetItem(block->spares, block->position, &spare->base);
}

static void block_destroy(PyObject *self) {
  Block *block = (Block *)self;
  PyTypeObject *type = Py_TYPE(self);
  if (block->capacity) shelve(block);
  Py_XDECREF(block->spares);
  PyObject_Free(self);
  Py_DECREF(type);
}

static int block_view(PyObject *self, Py_buffer *view, int flags) {
  const Block *block = (Block *)self;
  return PyBuffer_FillInfo(view, self, block->data, (Py_ssize_t)block->size, 0, flags);
}

static PyType_Slot block_slots[] = {
    {Py_tp_dealloc, block_destroy}, {Py_bf_getbuffer, block_view}, {0, NULL}};

PyType_Spec block_spec = {.name = "cairn.Block",
                          .basicsize = sizeof(Block),
                          .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                          .slots = block_slots};

PyObject *block_adopt(PyTypeObject *type, cairn_tensor *tensor, size_t size, PyObject *spares,
                      Py_ssize_t position) {
  Block *block = block_create(type);
  if (!block) return NULL;
  block->data = tensor->data;
  block->capacity = tensor->capacity;
  block->size = size;
  tensor->allocated = 0;
  if (block->capacity < WORTH_KEEPING) return &block->base;
  block->spares = Py_XNewRef(spares);
  block->position = position;
  if (size >= block->capacity / 2) return &block->base;

  // A small result must not hold on to the block of an earlier, large one.
  PyObject *copy = PyByteArray_FromStringAndSize(block->data, (Py_ssize_t)size);
  Py_DECREF(&block->base);
  return copy;
}

void block_reuse(PyObject *spares, Py_ssize_t position, cairn_tensor *tensor) {
  PyObject *item = PyList_GetItem(spares, position);
  if (item == Py_None) return;
  Block *spare = (Block *)item;
  *tensor = (cairn_tensor){.allocated = 1, .capacity = spare->capacity, .data = spare->data};
  spare->capacity = 0;
  PyList_SetItem(spares, position, Py_NewRef(Py_None));
}
