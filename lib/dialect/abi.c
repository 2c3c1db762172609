// The abi dialect's attributes and its verifier.

#include "dialect/abi.h"

#include <string.h>

#include "dialect/core.h"
#include "ir/clone.h"
#include "ir/print.h"

#define NAME(id, name, ...) name,
static const char *const field_names[] = {ABI_FIELDS(NAME)};

const char *abi_field_name(AbiField field) { return field_names[field]; }

AbiField abi_field(const Op *op) {
  const char *name = get_text(op, "field");
  AbiField field = 0;
  while (field < FIELD_COUNT && strcmp(field_names[field], name) != 0) field++;
  return field;
}

bool abi_reads_outputs(const Op *op) { return strcmp(get_text(op, "of"), "outputs") == 0; }

static bool expect(const Op *op, bool holds, const char *what) {
  return holds || fail(op->ctx, op->location, "%s needs %s", op->info->name, what);
}

static bool verify_signature_value(const Op *op) {
  const char *dtype = get_text(op, "dtype");
  Element element = element_named(dtype, strlen(dtype));
  int rank = get_texts(op, "shape").count;
  return expect(op, element != NO_ELEMENT && element != INDEX, "an element type as its {dtype}") &&
         expect(op,
                rank <= MAX_RANK && get_ints(op, "sizes").count == rank &&
                    get_ints(op, "symbols").count == rank,
                "one entry per axis in each of {shape}, {sizes} and {symbols}");
}

/// What abi.count, abi.field and abi.data have in common.
static bool verify_reader(const Op *op) {
  const Op *function = enclosing(op, OP_FUNC);
  bool has_values = function && (has_attr(function, "entry") ||
                                 (has_attr(function, "arena_size") && !abi_reads_outputs(op)));
  if (!expect(op, has_values, "to be in a function that is given those values")) return false;
  if (op->kind != OP_ABI_COUNT && !expect(op, get_int(op, "position") >= 0, "a {position}"))
    return false;
  if (op->kind == OP_ABI_DATA) return expect(op, is_buffer(result(op, 0)->type), "a buffer type");
  return expect(op, abi_reads_outputs(op) || strcmp(get_text(op, "of"), "inputs") == 0,
                "{of = inputs} or {of = outputs}") &&
         expect(op, result(op, 0)->type == scalar_type(op->ctx, I64), "the type i64");
}

static bool verify_field(const Op *op) {
  int64_t axis = get_int(op, "axis");
  return verify_reader(op) && expect(op, abi_field(op) != FIELD_COUNT, "a known {field}") &&
         expect(op, axis >= 0 && axis < MAX_RANK, "an {axis} below the greatest rank");
}

static bool verify_launch(const Op *op) {
  const Op *module = enclosing(op, OP_MODULE);
  const Op *task = module && op->symbol ? find_function(module, op->symbol) : NULL;
  if (!expect(op, task, "the name of a function") ||
      !expect(op, op->dims.count >= 2, "[begin, end, symbols...]"))
    return false;
  Values args = body_of(task)->args;
  if (!expect(op, args.count == op->dims.count + op->operands.count,
              "a task with one argument for each of its dims and operands"))
    return false;

  Mapping mapping = {.ctx = op->ctx};
  for (int k = 0; k < op->dims.count; k++) {
    const Type *type = args.items[k]->type;
    bool is_number = type->kind == TYPE_SCALAR && (is_index(type) || is_signed(type->element));
    if (!expect(op, is_number, "a task that takes its dims as symbols")) return false;
    if (is_index(type)) map_symbol(&mapping, args.items[k], op->dims.items[k]);
  }
  for (int k = 0; k < op->operands.count; k++) {
    const Type *wanted = mapped_type(&mapping, args.items[op->dims.count + k]->type);
    if (!types_agree(wanted, operand(op, k)->type))
      return fail(op->ctx, op->location, "abi.launch passes %s where @%s takes %s",
                  type_text(operand(op, k)->type), op->symbol, type_text(wanted));
  }
  return true;
}

bool verify_abi_op(Op *op) {
  switch (op->kind) {
  case OP_ABI_SYMBOL: return expect(op, get_int(op, "low") >= 0, "a {low} of at least 0");
  case OP_ABI_INPUT:
  case OP_ABI_OUTPUT: return verify_signature_value(op);
  case OP_ABI_COUNT:
  case OP_ABI_DATA: return verify_reader(op);
  case OP_ABI_FIELD: return verify_field(op);
  case OP_ABI_LAUNCH: return verify_launch(op);
  default: return true;
  }
}
