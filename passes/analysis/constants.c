#include "passes/analysis/constants.h"

#include "dialect/ops.h"
#include "ir/clone.h"
#include "support/integer.h"

#define HUGE_BYTES ((int64_t)1 << 56)

bool is_constant(const Constants *constants, const Value *value) {
  return map_get(&constants->sizes, value);
}

/// About how many bytes of data a constant is computed from.
static int64_t source_bytes(const Constants *constants, const Value *value) {
  return *(const int64_t *)map_get(&constants->sizes, value);
}

int64_t tensor_bytes(const Value *value) {
  return min_int(shape_static_count(shape_of(value)), HUGE_BYTES) *
         element_bytes(element_of(value));
}

bool outgrows_source(const Constants *constants, const Value *value, Element element) {
  enum { SMALL = 1 << 15, FORMULA = 1 << 12, TABLE = 1 << 20 };
  int64_t bytes = tensor_bytes(value) / element_bytes(element_of(value)) * element_bytes(element);
  int64_t source = source_bytes(constants, value);
  return bytes > (source <= FORMULA ? TABLE : SMALL) && bytes > source * 3 / 2;
}

bool stays_narrow(const Constants *constants, const Value *value) {
  return is_constant(constants, value) && is_tensor(value->type) &&
         outgrows_source(constants, value, element_of(value));
}

/// Inside a branch or a loop, a check that would fail may never be reached.
static bool may_fail_too_early(const Op *op) {
  if (parent_op(op)->kind == OP_FUNC) return false;
  FOR_NESTED (inner, op)
    if (inner->kind == OP_ASSERT) return true;
  return false;
}

static bool is_closed(const Op *op) {
  Values symbols = {0};
  collect_op_symbols(op, &symbols);
  if (symbols.count || (op->info->regions && find_captures(op).symbols.count)) return false;
  FOR_EACH (value, op->results)
    if (is_index(value->type) || shape_static_count(shape_of(value)) < 0 ||
        element_of(value) == STRING)
      return false;
  FOR_NESTED (inner, op)
    if (inner->kind == OP_HELPER || inner->kind == OP_SEED) return false;
  if (op->kind == OP_SEED) return false;
  return op->kind != OP_DATA || get_blob(op, "data")->bytes;
}

void note_constants(Constants *constants, const Op *op) {
  if (!has_trait(op, PURE) || !(op->info->dialect & (DIALECT_CORE | DIALECT_GRAPH))) return;
  int64_t bytes = op->kind == OP_DATA ? tensor_bytes(result(op, 0)) : 0;
  Values inputs = inputs_of(op);
  FOR_EACH (input, inputs) {
    if (!is_constant(constants, input)) return;
    bytes = min_int(bytes + source_bytes(constants, input), HUGE_BYTES);
  }
  if (!is_closed(op) || may_fail_too_early(op)) return;
  int64_t *stored = NEW(op->ctx->arena, int64_t);
  *stored = op->kind == OP_COPY ? tensor_bytes(result(op, 0)) : bytes;
  FOR_EACH (value, op->results) map_put(op->ctx->arena, &constants->sizes, value, stored);
}
