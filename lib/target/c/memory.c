// Buffers, and accesses to them.

#include <inttypes.h>

#include "dialect/loop.h"
#include "target/c/writer.h"

static const char *position_of(Writer *w, const Op *op) {
  return op->dims.count && check_flat(op) ? c_dim(w, op->dims.items[0]) : "0";
}

static const char *accessor(Writer *w, const char *verb, const Value *value) {
  return routine(w, format(w, "%s_%s", verb, element_name(element_of(value))));
}

static const char *load_expression(Writer *w, const Op *op) {
  const char *buffer = c_value(w, accessed_buffer(op));
  const char *loaded =
      format(w, "%s(%s, %s)", accessor(w, "load", result(op, 0)), buffer, position_of(w, op));
  return access_mask(op) ? format(w, "%s ? %s : 0", c_value(w, access_mask(op)), loaded) : loaded;
}

static void write_store(Writer *w, const Op *op) {
  const char *guard = access_mask(op) ? format(w, "if (%s) ", c_value(w, access_mask(op))) : "";
  line(w, "%s%s(%s, %s, %s);", guard, accessor(w, "store", operand(op, 0)),
       c_value(w, accessed_buffer(op)), position_of(w, op), c_operand(w, op, 0));
}

static const char *view_expression(Writer *w, const Op *op) {
  if (!op->dims.count || dim_is(op->dims.items[0], 0)) return c_operand(w, op, 0);
  return format(w, "%s(%s, %s, %d)", routine(w, "view"), c_operand(w, op, 0), position_of(w, op),
                element_bytes(element_of(operand(op, 0))));
}

static const char *weight_expression(Writer *w, const Op *op) {
  const Artifact *artifact = w->catalog->artifact;
  return format(w, "(unsigned char *)%s + %" PRIu64,
                artifact->weights_apart ? "context->weights" : routine(w, "weights"),
                weight_offset(artifact, op));
}

static const char *expression(Writer *w, const Op *op) {
  switch (op->kind) {
  case OP_LOAD:
  case OP_GATHER: return load_expression(w, op);
  case OP_SUBVIEW: return view_expression(w, op);
  case OP_WEIGHT: return weight_expression(w, op);
  case OP_SAME:
    return format(w, "%s(%s, %s)", routine(w, "same"), c_operand(w, op, 0), c_operand(w, op, 1));
  default: return NULL;
  }
}

bool write_memory(Writer *w, const Op *op) {
  switch (op->kind) {
  case OP_STORE:
  case OP_SCATTER: write_store(w, op); return true;
  case OP_LOCAL: // declared where the function begins
  case OP_PREFETCH: return true;
  default: break;
  }
  const char *text = expression(w, op);
  if (text) define(w, result(op, 0), text);
  return text;
}
