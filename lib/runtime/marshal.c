#include "runtime/marshal.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/block.h"
#include "runtime/reason.h"
#include "runtime/strings.h"

enum { ELEMENTS, TABLE, PRESENT, MOST_TENSORS };

static int count_tensors(const cairn_value_info *info) {
  return info->kind == CAIRN_TENSOR ? 1 : info->kind == CAIRN_SEQUENCE ? PRESENT : MOST_TENSORS;
}

static bool is_plain(const cairn_value_info *info) {
  return info->kind == CAIRN_TENSOR && info->dtype != CAIRN_STRING;
}

bool cairn_needs_marshalling(const cairn_description *d) {
  bool needs = d->string_count > 0;
  for (int k = 0; k < d->input_count; k++) needs = needs || !is_plain(&d->inputs[k]);
  for (int k = 0; k < d->output_count; k++) needs = needs || !is_plain(&d->outputs[k]);
  return needs;
}

/// Negative if the shape is not sound.
static int64_t count_elements(const cairn_tensor *tensor) {
  int64_t count = tensor->rank >= 0 && tensor->rank <= CAIRN_MAX_RANK ? 1 : -1;
  for (int axis = 0; count >= 0 && axis < tensor->rank; axis++)
    if (tensor->shape[axis] < 0 || __builtin_mul_overflow(count, tensor->shape[axis], &count))
      count = -1;
  return count > INT64_MAX / 16 ? -1 : count; // so that its bytes can be counted, and two added
}

static cairn_status out_of_memory(const Marshaller *m) {
  cairn_explain(m->why, "there is no memory for the model's sequences and strings");
  return CAIRN_OUT_OF_MEMORY;
}

/// Gives the tensor memory for its elements, and `extra` bytes after them.
static bool allocate(cairn_tensor *tensor, uint64_t extra) {
  tensor->capacity = (uint64_t)count_elements(tensor) * cairn_dtype_size(tensor->dtype) + extra + 1;
  tensor->data = cairn_block_allocate(NULL, tensor->capacity);
  tensor->allocated = tensor->data != NULL;
  return tensor->data;
}

// --- Inputs

static cairn_status bad_input(const Marshaller *m, const cairn_value_info *info, const char *rule) {
  static const char *const kinds[] = {"a tensor", "a sequence", "an optional"};
  cairn_explain(m->why, "input '%s' must be %s of %s%s", info->name, kinds[info->kind],
                cairn_dtype_name(info->dtype), rule);
  return CAIRN_BAD_ARGUMENT;
}

static bool fits(const cairn_value *value, const cairn_value_info *info, bool has_data) {
  const cairn_tensor *tensor = &value->tensor;
  int64_t count = count_elements(tensor);
  return value->kind == CAIRN_TENSOR && tensor->dtype == info->dtype && count >= 0 &&
         !tensor->strided && (tensor->data || !count || !has_data);
}

static bool copy_in(const Marshaller *m, const cairn_tensor *from, cairn_tensor *to, int64_t at) {
  size_t size = cairn_dtype_size(from->dtype), count = (size_t)count_elements(from);
  if (from->dtype != CAIRN_STRING && count)
    memcpy((char *)to->data + (size_t)at * size, from->data, count * size);
  for (size_t i = 0; from->dtype == CAIRN_STRING && i < count; i++) {
    const char *text = ((const char *const *)from->data)[i];
    int64_t handle = text ? cairn_strings_add(m->helpers.user, text, strlen(text)) : 0;
    if (handle < 0) return false;
    ((int64_t *)to->data)[(size_t)at + i] = handle;
  }
  return true;
}

static cairn_status pack_items(const Marshaller *m, const cairn_value_info *info,
                               const cairn_value *items, int32_t count, cairn_value *packed) {
  cairn_tensor *elements = &packed[ELEMENTS].tensor, *table = &packed[TABLE].tensor;
  *elements = (cairn_tensor){.dtype = info->dtype, .rank = 1};
  *table = (cairn_tensor){.dtype = CAIRN_I64, .rank = 2, .shape = {count, CAIRN_TABLE_WIDTH}};
  for (int k = 0; k < count; k++) {
    if (!fits(&items[k], info, m->outputs) || count_elements(elements) < 0)
      return bad_input(m, info, ", whose items are dense tensors");
    elements->shape[0] += count_elements(&items[k].tensor);
  }
  if (!m->outputs) return CAIRN_OK;
  if (!allocate(elements, 0) || !allocate(table, 0)) return out_of_memory(m);
  int64_t(*rows)[CAIRN_TABLE_WIDTH] = memset(table->data, 0, table->capacity), offset = 0;
  for (int k = 0; k < count; k++) {
    const cairn_tensor *item = &items[k].tensor;
    rows[k][CAIRN_TABLE_OFFSET] = offset;
    rows[k][CAIRN_TABLE_RANK] = item->rank;
    memcpy(&rows[k][CAIRN_TABLE_SIZES], item->shape, (size_t)item->rank * sizeof(int64_t));
    if (!copy_in(m, item, elements, offset)) return out_of_memory(m);
    offset += count_elements(item);
  }
  return CAIRN_OK;
}

static cairn_status pack_strings(const Marshaller *m, const cairn_value_info *info,
                                 const cairn_value *value, cairn_tensor *handles) {
  if (!fits(value, info, m->outputs)) return bad_input(m, info, ", without strides");
  if (!m->outputs) return CAIRN_OK;
  bool ok = allocate(handles, 0) && copy_in(m, &value->tensor, handles, 0);
  return ok ? CAIRN_OK : out_of_memory(m);
}

static bool is_list(const cairn_value *value, int32_t kind) {
  return value->kind == kind && value->count >= 0 && (value->items || !value->count) &&
         (kind == CAIRN_SEQUENCE || value->count <= 1);
}

static cairn_status pack(const Marshaller *m, const cairn_value_info *info,
                         const cairn_value *value, cairn_value *packed) {
  static const uint8_t flags[] = {0, 1};
  if (info->kind == CAIRN_TENSOR) {
    *packed = (cairn_value){.kind = value->kind, .tensor = value->tensor};
    packed->tensor.allocated = 0;
    return is_plain(info) ? CAIRN_OK : pack_strings(m, info, value, &packed->tensor);
  }
  if (!is_list(value, info->kind)) return bad_input(m, info, "");
  if (info->kind == CAIRN_OPTIONAL) {
    packed[PRESENT].tensor =
        (cairn_tensor){.dtype = CAIRN_BOOL, .data = (void *)&flags[value->count]};
    if (value->count && info->item_kind == CAIRN_SEQUENCE) {
      value = value->items;
      if (!is_list(value, CAIRN_SEQUENCE)) return bad_input(m, info, ", holding a sequence");
    }
  }
  return pack_items(m, info, value->items, value->count, packed);
}

cairn_status cairn_marshal_open(Marshaller *m, const cairn_value *inputs, int32_t input_count,
                                cairn_value *outputs, int32_t output_count) {
  const cairn_description *d = m->description;
  if (input_count != d->input_count || (outputs && output_count != d->output_count)) {
    cairn_explain(m->why, "the model has %d inputs and %d outputs, but the call has %d and %d",
                  d->input_count, d->output_count, input_count, output_count);
    return CAIRN_BAD_ARGUMENT;
  }
  if (!*m->strings) *m->strings = cairn_strings_create(d);
  m->helpers = (cairn_helpers){cairn_strings_help, *m->strings};
  m->inputs = calloc((size_t)(input_count + output_count + 1) * MOST_TENSORS, sizeof *inputs);
  if (!m->helpers.user || !m->inputs) return out_of_memory(m);
  if (outputs) m->outputs = m->inputs + (size_t)input_count * MOST_TENSORS;

  for (int k = 0; outputs && k < output_count; k++) {
    if (is_plain(&d->outputs[k])) {
      m->outputs[m->output_count] = outputs[k];
      outputs[k].tensor.allocated = 0; // the marshaller owns it until it is delivered
    }
    m->output_count += count_tensors(&d->outputs[k]);
  }
  cairn_status status = CAIRN_OK;
  for (int k = 0; status == CAIRN_OK && k < input_count; k++) {
    status = pack(m, &d->inputs[k], &inputs[k], &m->inputs[m->input_count]);
    m->input_count += count_tensors(&d->inputs[k]);
  }
  return status;
}

// --- Outputs

/// Fills a tensor that has its type and shape. Its strings lie in its block, after the pointers.
static bool copy_out(const Marshaller *m, const cairn_tensor *from, int64_t at, cairn_tensor *to) {
  size_t size = cairn_dtype_size(to->dtype), count = (size_t)count_elements(to), extra = 0;
  size_t strings = to->dtype == CAIRN_STRING ? count : 0;
  const int64_t *handles = from->data;
  for (size_t i = 0; i < strings; i++)
    extra += strlen(cairn_strings_text(m->helpers.user, handles[(size_t)at + i])) + 1;
  if (!allocate(to, extra)) return false;
  if (count) memcpy(to->data, (const char *)from->data + (size_t)at * size, count * size);
  char *end = (char *)to->data + count * size;
  for (size_t i = 0; i < strings; i++) {
    ((char **)to->data)[i] = end;
    const char *text = cairn_strings_text(m->helpers.user, handles[(size_t)at + i]);
    size_t length = strlen(text) + 1;
    end = (char *)memcpy(end, text, length) + length;
  }
  return true;
}

static bool make_list(cairn_value *value, int32_t kind, int64_t count) {
  value->kind = kind;
  value->items = count < INT32_MAX ? calloc((size_t)count + 1, sizeof *value) : NULL;
  value->count = value->items ? (int32_t)count : 0;
  return value->items;
}

static bool unpack(const Marshaller *m, const cairn_value_info *info, const cairn_value *packed,
                   cairn_value *value) {
  const cairn_tensor *elements = &packed[ELEMENTS].tensor;
  cairn_value_release(value);
  if (info->kind == CAIRN_TENSOR) {
    value->tensor = *elements;
    return copy_out(m, elements, 0, &value->tensor);
  }
  if (info->kind == CAIRN_OPTIONAL) {
    if (!make_list(value, CAIRN_OPTIONAL, *(const uint8_t *)packed[PRESENT].tensor.data != 0))
      return false;
    if (!value->count) return true;
    if (info->item_kind == CAIRN_SEQUENCE) value = value->items;
  }
  if (!value->items && !make_list(value, CAIRN_SEQUENCE, packed[TABLE].tensor.shape[0]))
    return false;
  const int64_t(*rows)[CAIRN_TABLE_WIDTH] = packed[TABLE].tensor.data;
  for (int k = 0; k < value->count; k++) {
    cairn_tensor *item = &value->items[k].tensor;
    *item = (cairn_tensor){.dtype = info->dtype, .rank = (int32_t)rows[k][CAIRN_TABLE_RANK]};
    memcpy(item->shape, &rows[k][CAIRN_TABLE_SIZES], sizeof item->shape);
    if (!copy_out(m, elements, rows[k][CAIRN_TABLE_OFFSET], item)) return false;
  }
  return true;
}

cairn_status cairn_marshal_deliver(Marshaller *m, cairn_value *outputs) {
  cairn_value *packed = m->outputs;
  for (int k = 0; k < m->description->output_count; k++) {
    const cairn_value_info *info = &m->description->outputs[k];
    if (is_plain(info)) {
      outputs[k] = *packed;
      packed->tensor.allocated = 0;
    } else if (!unpack(m, info, packed, &outputs[k])) {
      return out_of_memory(m);
    }
    packed += count_tensors(info);
  }
  return CAIRN_OK;
}

void cairn_marshal_close(Marshaller *m) {
  for (int k = 0; k < m->input_count; k++) cairn_value_release(&m->inputs[k]);
  for (int k = 0; k < m->output_count; k++) cairn_value_release(&m->outputs[k]);
  free(m->inputs);
  *m->strings = cairn_strings_end_call(*m->strings);
}
