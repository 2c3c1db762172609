// Reads and evaluates a stored memory plan. `plan_open` checks every reference in the bytes, so
// that nothing after it has to.
#include "runtime/plan.h"

#include <stdlib.h>

enum { WORD_BYTES = 4, ALIGNMENT = 64 };
enum { STEP_OPERATION, STEP_LEFT, STEP_RIGHT };
enum { BUFFER_NAME, BUFFER_FIRST, BUFFER_LAST, BUFFER_SIZE, BUFFER_OFFSET };

static uint32_t word(const unsigned char *words, size_t position) {
  const unsigned char *at = words + position * WORD_BYTES;
  return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

static uint32_t step_field(const Plan *plan, int step, int field) {
  return word(plan->steps, (size_t)step * PLAN_STEP_WORDS + field);
}

static uint32_t buffer_field(const Plan *plan, int buffer, int field) {
  return word(plan->buffers, (size_t)buffer * PLAN_BUFFER_WORDS + field);
}

typedef struct Reader {
  const unsigned char *next;
  size_t left;
} Reader;

static bool take_table(Reader *reader, uint32_t rows, size_t row_words, const unsigned char **table,
                       int *count) {
  size_t row_bytes = row_words * WORD_BYTES;
  if (rows > INT32_MAX || rows > reader->left / row_bytes) return false;
  *table = reader->next;
  *count = (int)rows;
  reader->next += rows * row_bytes;
  reader->left -= rows * row_bytes;
  return true;
}

static bool is_valid_step(const Plan *plan, int step) {
  uint32_t operation = step_field(plan, step, STEP_OPERATION);
  uint32_t left = step_field(plan, step, STEP_LEFT), right = step_field(plan, step, STEP_RIGHT);
  if (operation == PLAN_SYMBOL) return left < (uint32_t)plan->symbol_count;
  if (operation < PLAN_ADD) return true;
  return operation < PLAN_OPERATION_COUNT && left < (uint32_t)step && right < (uint32_t)step;
}

static bool is_valid_buffer(const Plan *plan, int buffer, size_t names_size) {
  uint32_t last = buffer_field(plan, buffer, BUFFER_LAST);
  return buffer_field(plan, buffer, BUFFER_NAME) < names_size &&
         buffer_field(plan, buffer, BUFFER_FIRST) <= last && last < INT32_MAX &&
         buffer_field(plan, buffer, BUFFER_SIZE) < (uint32_t)plan->step_count &&
         buffer_field(plan, buffer, BUFFER_OFFSET) < (uint32_t)plan->step_count;
}

static bool is_consistent(const Plan *plan, size_t names_size) {
  if (names_size && plan->names[names_size - 1]) return false;
  for (int k = 0; k < plan->symbol_count; k++)
    if (word(plan->symbols, k) >= names_size) return false;
  for (int k = 0; k < plan->node_count; k++)
    if (word(plan->nodes, k) >= names_size) return false;
  for (int k = 0; k < plan->step_count; k++)
    if (!is_valid_step(plan, k)) return false;
  for (int k = 0; k < plan->buffer_count; k++)
    if (!is_valid_buffer(plan, k, names_size)) return false;
  return plan->arena_step < (uint32_t)plan->step_count;
}

bool plan_open(Plan *plan, const void *bytes, size_t size) {
  const unsigned char *header = bytes;
  size_t header_bytes = (size_t)PLAN_HEADER_WORDS * WORD_BYTES;
  if (size < header_bytes || word(header, 0) != PLAN_MAGIC || word(header, 1) != PLAN_VERSION)
    return false;
  Reader rest = {header + header_bytes, size - header_bytes};
  if (!take_table(&rest, word(header, 2), 1, &plan->symbols, &plan->symbol_count) ||
      !take_table(&rest, word(header, 3), PLAN_STEP_WORDS, &plan->steps, &plan->step_count) ||
      !take_table(&rest, word(header, 4), PLAN_BUFFER_WORDS, &plan->buffers, &plan->buffer_count) ||
      !take_table(&rest, word(header, 5), 1, &plan->nodes, &plan->node_count))
    return false;
  plan->arena_step = word(header, 6);
  plan->names = (const char *)rest.next;
  return is_consistent(plan, rest.left);
}

const char *plan_symbol_name(const Plan *plan, int position) {
  return plan->names + word(plan->symbols, position);
}

const char *plan_allocating_node(const Plan *plan, int position) {
  return plan->names + word(plan->nodes, position);
}

/// False if it overflows.
static bool apply(uint32_t operation, int64_t x, int64_t y, int64_t *value) {
  switch (operation) {
  case PLAN_ADD: return !__builtin_add_overflow(x, y, value);
  case PLAN_MUL: return !__builtin_mul_overflow(x, y, value);
  case PLAN_FLOORDIV: *value = y > 0 ? x / y - (x % y < 0) : 0; break;
  case PLAN_MOD: *value = y > 0 ? x % y + (x % y < 0 ? y : 0) : 0; break;
  case PLAN_MIN: *value = x < y ? x : y; break;
  case PLAN_MAX: *value = x > y ? x : y; break;
  default: *value = x == 1 ? y : x; break;
  }
  return true;
}

static bool run_steps(const Plan *plan, const int64_t *symbols, int64_t workers, int64_t *values) {
  for (int k = 0; k < plan->step_count; k++) {
    uint32_t operation = step_field(plan, k, STEP_OPERATION);
    uint32_t left = step_field(plan, k, STEP_LEFT), right = step_field(plan, k, STEP_RIGHT);
    switch (operation) {
    case PLAN_CONSTANT: values[k] = (int64_t)((uint64_t)right << 32 | left); break;
    case PLAN_SYMBOL: values[k] = symbols[left]; break;
    case PLAN_WORKERS: values[k] = workers; break;
    default:
      if (!apply(operation, values[left], values[right], &values[k])) return false;
    }
  }
  return true;
}

/// At this moment, so many bytes begin to live or, if negative, have ceased to.
typedef struct Change {
  int64_t moment, bytes;
} Change;

static int compare_changes(const void *left, const void *right) {
  const Change *a = left, *b = right;
  if (a->moment != b->moment) return a->moment < b->moment ? -1 : 1;
  return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

static PlanBuffer read_buffer(const Plan *plan, int position, const int64_t *values) {
  return (PlanBuffer){
      .name = plan->names + buffer_field(plan, position, BUFFER_NAME),
      .first = (int)buffer_field(plan, position, BUFFER_FIRST),
      .last = (int)buffer_field(plan, position, BUFFER_LAST),
      .offset = values[buffer_field(plan, position, BUFFER_OFFSET)],
      .size = values[buffer_field(plan, position, BUFFER_SIZE)],
  };
}

/// `changes` has room for two per buffer. False if a sum overflows.
static bool find_peak(const Plan *plan, const int64_t *values, Change *changes, int64_t *peak) {
  size_t count = 0;
  for (int k = 0; k < plan->buffer_count; k++) {
    PlanBuffer buffer = read_buffer(plan, k, values);
    if (buffer.size < 0 || buffer.size > INT64_MAX - ALIGNMENT) return false;
    int64_t bytes = (buffer.size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    changes[count++] = (Change){buffer.first, bytes};
    changes[count++] = (Change){buffer.last + 1, -bytes};
  }
  qsort(changes, count, sizeof *changes, compare_changes);
  int64_t alive = 0;
  *peak = 0;
  for (size_t k = 0; k < count; k++) {
    if (__builtin_add_overflow(alive, changes[k].bytes, &alive)) return false;
    if (alive > *peak) *peak = alive;
  }
  return true;
}

PlanStatus plan_evaluate(const Plan *plan, const int64_t *symbols, int64_t workers,
                         PlanTotals *totals, PlanBuffer *buffers) {
  int64_t *values = calloc(plan->step_count, sizeof *values);
  Change *changes = calloc((size_t)plan->buffer_count + 1, 2 * sizeof *changes);
  PlanStatus status = values && changes ? PLAN_OK : PLAN_NO_MEMORY;
  if (status == PLAN_OK && !(run_steps(plan, symbols, workers, values) &&
                             find_peak(plan, values, changes, &totals->live_bytes)))
    status = PLAN_OVERFLOW;
  if (status == PLAN_OK) {
    totals->arena_bytes = values[plan->arena_step];
    for (int k = 0; buffers && k < plan->buffer_count; k++)
      buffers[k] = read_buffer(plan, k, values);
  }
  free(values);
  free(changes);
  return status;
}

/// `values` has room for one per step.
static bool arena_needs_symbols(const Plan *plan, int64_t *values) {
  for (int k = 0; k < plan->step_count; k++) {
    uint32_t operation = step_field(plan, k, STEP_OPERATION);
    values[k] = operation < PLAN_ADD ? operation == PLAN_SYMBOL
                                     : values[step_field(plan, k, STEP_LEFT)] |
                                           values[step_field(plan, k, STEP_RIGHT)];
  }
  return values[plan->arena_step];
}

bool plan_bound_arena(const Plan *plan, int64_t most_workers, int64_t *first, int64_t *further) {
  int64_t *values = calloc((size_t)plan->step_count + plan->symbol_count, sizeof *values);
  bool is_fixed = values && !arena_needs_symbols(plan, values);
  *first = *further = 0;
  for (int64_t others = 0; is_fixed && others < most_workers; others++) {
    is_fixed = run_steps(plan, values + plan->step_count, others + 1, values);
    int64_t bytes = values[plan->arena_step];
    if (!others) *first = bytes;
    if (others && bytes > *first + others * *further) *further = (bytes - *first - 1) / others + 1;
  }
  free(values);
  return is_fixed;
}
