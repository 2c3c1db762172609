// Writing the description that an artifact carries. Its layout is in runtime/format.h.

#include <string.h>

#include "cairn/abi.h"
#include "dialect/target.h"
#include "runtime/format.h"
#include "target/catalog.h"

static void write_number(Text *out, int64_t number) {
  for (int k = 0; k < DESCRIPTION_NUMBER_SIZE; k++)
    text_append_bytes(out, &(unsigned char){(unsigned char)((uint64_t)number >> 8 * k)}, 1);
}

static void write_text(Text *out, const char *text) {
  text_append_bytes(out, text, strlen(text) + 1);
}

static void write_symbol(Text *out, const Op *op) {
  write_text(out, get_text(op, "name", ""));
  write_number(out, get_int(op, "low", 0));
  write_number(out, get_int(op, "high", INT64_MAX));
}

static void write_value(Text *out, const Op *op) {
  const char *dtype = get_text(op, "dtype", "");
  Texts shape = get_texts(op, "shape");
  write_text(out, get_text(op, "name", ""));
  write_number(out, CAIRN_TENSOR);
  write_number(out, element_named(dtype, strlen(dtype)));
  write_number(out, shape.count);
  for (int k = 0; k < shape.count; k++) {
    write_text(out, shape.items[k]);
    write_number(out, get_ints(op, "sizes").items[k]);
    write_number(out, get_ints(op, "symbols").items[k]);
  }
}

static void write_declarations(Text *out, const Op *entry, OpKind kind) {
  int count = 0;
  FOR_OPS (op, body_of(entry)) count += op->kind == (int)kind;
  write_number(out, count);
  FOR_OPS (op, body_of(entry)) {
    if (op->kind == (int)kind) (kind == OP_ABI_SYMBOL ? write_symbol : write_value)(out, op);
  }
}

static void write_kernel(Text *out, const Op *trace) {
  Texts nodes = get_texts(trace, "nodes");
  write_text(out, get_text(trace, "kernel", ""));
  write_number(out, nodes.count);
  FOR_EACH (node, nodes) write_text(out, node);
}

static void write_body(Text *out, const Catalog *catalog) {
  Target target = target_of(catalog->module);
  write_text(out, CAIRN_VERSION);
  write_text(out, catalog->name);
  write_text(out, target.triple);
  write_text(out, target.cpu);
  write_text(out, target.features);
  write_number(out, (int64_t)catalog->weight_bytes);
  write_declarations(out, catalog->entry, OP_ABI_SYMBOL);
  write_declarations(out, catalog->entry, OP_ABI_INPUT);
  write_declarations(out, catalog->entry, OP_ABI_OUTPUT);
  write_number(out, catalog->kernels.count);
  FOR_EACH (trace, catalog->kernels) write_kernel(out, trace);
  write_number(out, catalog->sites.count);
  FOR_EACH (site, catalog->sites) {
    write_text(out, site.where);
    write_text(out, site.message);
  }
  const Blob *plan = get_blob(catalog->module, "plan");
  size_t size = plan && plan->bytes ? plan->size : 0;
  write_number(out, (int64_t)size);
  if (size) text_append_bytes(out, plan->bytes, size);
}

Text describe_module(const Catalog *catalog) {
  Text body = {.arena = catalog->module->ctx->arena}, whole = body;
  write_body(&body, catalog);
  text_append_bytes(&whole, DESCRIPTION_MAGIC, DESCRIPTION_MAGIC_SIZE);
  write_number(&whole, CAIRN_FORMAT_VERSION);
  write_number(&whole, (int64_t)(whole.length + DESCRIPTION_NUMBER_SIZE + body.length));
  text_append_bytes(&whole, body.chars, body.length);
  return whole;
}
