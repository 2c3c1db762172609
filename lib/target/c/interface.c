// The ops that deal with the call's context and values. Most are a call into prelude.inc.

#include <inttypes.h>

#include "cairn/abi.h"
#include "dialect/abi.h"
#include "support/integer.h"
#include "target/c/writer.h"

static const char *value_at(Writer *w, const Op *op) {
  bool is_output = op->kind == OP_OUTPUT || abi_reads_outputs(op);
  return format(w, "%s[%" PRId64 "]", is_output ? "outputs" : "inputs", get_int(op, "position"));
}

#define MEMBER(id, name, structure, member) #member,
static const char *const members[] = {ABI_FIELDS(MEMBER)};

static const char *field_expression(Writer *w, const Op *op) {
  AbiField field = abi_field(op);
  const char *place =
      format(w, "%s.%s%s", value_at(w, op), field == FIELD_KIND ? "" : "tensor.", members[field]);
  if (abi_field_has_axis(field)) return format(w, "%s[%" PRId64 "]", place, get_int(op, "axis"));
  return format(w, "(int64_t)%s%s", field == FIELD_ADDRESS ? "(uintptr_t)" : "", place);
}

static void write_assert(Writer *w, const Op *op) {
  Texts values = c_flow(w, op, 0, 1);
  const char *choice =
      site_choice(op) ? format(w, " + (int32_t)(%s)", values.items[--values.count]) : "";
  values.count = (int)min_int(values.count, CAIRN_MAX_ERROR_VALUES);
  int site = catalog_number(w->catalog, op);
  line(w, "// %s", comment_text(w->arena, w->catalog->sites.items[site].message));
  attempt(w, format(w, "%s && !%s(context, %s, %d%s, (const int64_t[]){%s}, %d)",
                    c_operand(w, op, 0), routine(w, "fail"),
                    has_attr(op, "argument") ? "CAIRN_BAD_ARGUMENT" : "CAIRN_CHECK_FAILED", site,
                    choice, values.count ? join(w, values) : "0", values.count));
}

static void write_trace(Writer *w, const Op *op) {
  const char *work[2];
  for (int k = 0; k < 2; k++) work[k] = k < op->dims.count ? c_dim(w, op->dims.items[k]) : "0";
  line(w, "%s(context, %d, %s, %s);", routine(w, "trace"), catalog_number(w->catalog, op), work[0],
       work[1]);
}

/// Calls a routine that gets `what` as many bytes as the op needs.
static void claim(Writer *w, const Op *op, const char *name, const char *what) {
  attempt(w, format(w, "%s(context, %d, %s%s)", routine(w, name), catalog_number(w->catalog, op),
                    what, c_dim(w, bytes_needed(op))));
}

static const char *output_expression(Writer *w, const Op *op) {
  int rank = op->dims.count - 1;
  if (w->function != w->catalog->entry || op->results.count != 1 || rank > CAIRN_MAX_RANK)
    return NULL;
  const char *value = value_at(w, op);
  for (int k = 0; k < rank; k++)
    line(w, "%s.tensor.shape[%d] = %s;", value, k, c_dim(w, op->dims.items[k]));
  claim(w, op, "claim_output", format(w, "&%s, %d, %d, ", value, element_of(result(op, 0)), rank));
  return format(w, "%s.tensor.data", value);
}

static const char *external_expression(Writer *w, const Op *op) {
  Texts buffers = c_flow(w, op, op->dims.count, 0), sizes = c_flow(w, op, 0, op->operands.count);
  PUSH(w->arena, buffers, "NULL");
  PUSH(w->arena, sizes, "0");
  return format(w, "%s((void *const[]){%s}, (const int64_t[]){%s}, NULL)", get_text(op, "function"),
                join(w, buffers), join(w, sizes));
}

static const char *expression(Writer *w, const Op *op) {
  switch (op->kind) {
  case OP_ABI_COUNT: return abi_reads_outputs(op) ? "output_count" : "input_count";
  case OP_ABI_FIELD: return field_expression(w, op);
  case OP_ABI_DATA: return format(w, "%s.tensor.data", value_at(w, op));
  case OP_OUTPUT: return output_expression(w, op);
  case OP_HELPER:
    return format(w, "%s(context, %" PRId64 ", %s)", routine(w, "help"), get_int(op, "which"),
                  join(w, c_flow(w, op, 0, 0)));
  case OP_EXTERNAL: return external_expression(w, op);
  case OP_SEED: return "context->size > offsetof(cairn_run_context, seed) ? context->seed : 0";
  case OP_WORKERS: return "context->workers > 1 ? context->workers : 1";
  case OP_ARENA: claim(w, op, "claim_arena", ""); return "context->arena";
  case OP_RESIZE:
    claim(w, op, "resize_slot", format(w, "%s, ", c_operand(w, op, 0)));
    return format(w, "%s->block", c_operand(w, op, 0));
  default: return NULL;
  }
}

bool write_interface(Writer *w, const Op *op) {
  switch (op->kind) {
  case OP_ASSERT: write_assert(w, op); return true;
  case OP_TRACE: write_trace(w, op); return true;
  case OP_ABI_POLL: attempt(w, format(w, "%s(context)", routine(w, "goes_on"))); return true;
  case OP_RELEASE:
    line(w, "%s(context, %s);", routine(w, "empty_slot"), c_operand(w, op, 0));
    return true;
  case OP_SLOT: // declared where the function begins
  case OP_ABI_SYMBOL:
  case OP_ABI_INPUT:
  case OP_ABI_OUTPUT: return true;
  default: break;
  }
  const char *text = expression(w, op);
  if (text) define(w, result(op, 0), text);
  return text;
}
