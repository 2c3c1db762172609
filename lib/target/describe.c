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

static void write_texts(Text *out, Texts texts) {
  write_number(out, texts.count);
  FOR_EACH (text, texts) write_text(out, text);
}

static Ops declarations(const Op *entry, int kind) {
  Ops ops = {0};
  FOR_OPS (op, body_of(entry))
    if (op->kind == kind) PUSH(entry->ctx->arena, ops, op);
  return ops;
}

static void write_symbols(Text *out, Ops symbols) {
  write_number(out, symbols.count);
  FOR_EACH (op, symbols) {
    write_text(out, get_text(op, "name", ""));
    write_number(out, get_int(op, "low", 0));
    write_number(out, get_int(op, "high", INT64_MAX));
  }
}

/// Returns how many tensors stand for the value, of which `op` is the first.
static int write_value(Text *out, const Op *op, const char *kind_name) {
  bool is_optional = strstr(kind_name, "optional"), has_sequence = strstr(kind_name, "sequence");
  cairn_kind item_kind = has_sequence ? CAIRN_SEQUENCE : CAIRN_TENSOR;
  cairn_kind kind = is_optional ? CAIRN_OPTIONAL : item_kind;
  const char *dtype = get_text(op, "dtype", "");
  Texts shape = kind == CAIRN_TENSOR ? get_texts(op, "shape") : (Texts){0};
  write_text(out, get_text(op, "name", ""));
  write_number(out, kind);
  write_number(out, is_optional ? item_kind : CAIRN_TENSOR);
  write_number(out, element_named(dtype, strlen(dtype)));
  write_number(out, shape.count);
  for (int k = 0; k < shape.count; k++) {
    write_text(out, shape.items[k]);
    write_number(out, get_ints(op, "sizes").items[k]);
    write_number(out, get_ints(op, "symbols").items[k]);
  }
  return is_optional ? 3 : has_sequence ? 2 : 1;
}

static void write_values(Text *out, Ops parts, Texts kinds) {
  Text list = {.arena = out->arena};
  int count = 0;
  for (int k = 0; k < parts.count; count++)
    k += write_value(&list, parts.items[k], count < kinds.count ? kinds.items[count] : "tensor");
  write_number(out, count);
  if (count) text_append_bytes(out, list.chars, list.length);
}

static void write_kernel(Text *out, const Op *trace) {
  write_text(out, get_text(trace, "kernel", ""));
  write_texts(out, get_texts(trace, "nodes"));
}

static void write_body(Text *out, const Catalog *catalog) {
  Target target = target_of(catalog->module);
  write_text(out, CAIRN_VERSION);
  write_text(out, catalog->name);
  write_text(out, target.triple);
  write_text(out, target.cpu);
  write_text(out, target.features);
  write_number(out, (int64_t)catalog->weight_bytes);
  const Op *entry = catalog->entry;
  write_symbols(out, declarations(entry, OP_ABI_SYMBOL));
  write_values(out, declarations(entry, OP_ABI_INPUT), get_texts(entry, "input_kinds"));
  write_values(out, declarations(entry, OP_ABI_OUTPUT), get_texts(entry, "output_kinds"));
  write_number(out, catalog->kernels.count);
  FOR_EACH (trace, catalog->kernels) write_kernel(out, trace);
  write_number(out, catalog->sites.count);
  FOR_EACH (site, catalog->sites) {
    write_text(out, site.where);
    write_text(out, site.message);
  }
  write_texts(out, get_texts(entry, "strings"));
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
