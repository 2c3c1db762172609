// Writing the description that an artifact carries. Its layout is in runtime/format.h.

#include <string.h>

#include "cairn/abi.h"
#include "dialect/target.h"
#include "runtime/format.h"
#include "target/artifact.h"
#include "target/remarks.h"

static void write_number(Text *out, int64_t number) {
  for (int k = 0; k < NUMBER_SIZE; k++)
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
    write_text(out, get_text(op, "name"));
    write_number(out, get_int(op, "low"));
    write_number(out, get_int(op, "high"));
  }
}

/// Returns how many tensors stand for the value, of which `op` is the first.
static int write_value(Text *out, const Op *op, const char *kind_name) {
  bool is_optional = strstr(kind_name, "optional"), has_sequence = strstr(kind_name, "sequence");
  cairn_kind item_kind = has_sequence ? CAIRN_SEQUENCE : CAIRN_TENSOR;
  cairn_kind kind = is_optional ? CAIRN_OPTIONAL : item_kind;
  const char *dtype = get_text(op, "dtype");
  Texts shape = kind == CAIRN_TENSOR ? get_texts(op, "shape") : (Texts){0};
  write_text(out, get_text(op, "name"));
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

static void write_kernels(Text *out, Ops traces) {
  Map positions = {0}; // by number
  FOR_EACH (trace, traces) {
    int64_t number = get_int(trace, "number");
    map_put_bytes(out->arena, &positions, &number, sizeof number, &traces.items[trace_at]);
  }
  write_number(out, traces.count);
  FOR_EACH (trace, traces) {
    write_text(out, get_text(trace, "kernel"));
    write_texts(out, get_texts(trace, "nodes"));
    Ints numbers = get_ints(trace, "sources"), sources = {0};
    FOR_EACH (number, numbers) {
      Op **source = map_get_bytes(&positions, &number, sizeof number);
      if (source) PUSH(out->arena, sources, source - traces.items);
    }
    write_number(out, sources.count);
    FOR_EACH (source, sources) write_number(out, source);
  }
}

static void write_remarks(Text *out, const Catalog *catalog) {
  KernelRemarks remarks = kernel_remarks(catalog);
  write_number(out, remarks.count);
  FOR_EACH (remark, remarks) {
    write_number(out, remark.kernel);
    write_text(out, remark.text);
  }
}

static void write_origin(Text *out, const Artifact *artifact, Target target) {
  const Recipe *recipe = &artifact->recipe;
  Text cpus = {.arena = out->arena};
  FOR_EACH (module, recipe->modules)
    text_printf(&cpus, "%s%s", cpus.length ? "," : "", target_of(module).cpu);
  write_text(out, CAIRN_VERSION);
  write_text(out, artifact->name);
  write_text(out, recipe->options ? recipe->options : "");
  write_text(out, artifact->model_hash);
  write_text(out, target.triple);
  write_text(out, target.cpu);
  write_text(out, target.features);
  write_text(out, text_string(&cpus));
  write_text(out, artifact->weights_apart && recipe->weights_file ? recipe->weights_file : "");
  write_number(out, (int64_t)artifact->weight_bytes);
  write_number(out, (int64_t)artifact->weights_stamp);
  Texts metadata = get_texts(recipe->modules.items[0], "metadata"); // keys and values in turn
  write_number(out, metadata.count / 2);
  for (int k = 0; k < metadata.count / 2 * 2; k++) write_text(out, metadata.items[k]);
}

static void write_body(Text *out, const Catalog *catalog) {
  write_origin(out, catalog->artifact, target_of(catalog->module));
  const Op *entry = catalog->entry;
  write_symbols(out, declarations(entry, OP_ABI_SYMBOL));
  write_values(out, declarations(entry, OP_ABI_INPUT), get_texts(entry, "input_kinds"));
  write_values(out, declarations(entry, OP_ABI_OUTPUT), get_texts(entry, "output_kinds"));
  write_kernels(out, catalog->kernels);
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
  write_remarks(out, catalog);
}

Text describe_artifact(const Artifact *artifact) {
  Text all = {.arena = artifact->ctx->arena};
  FOR_EACH (catalog, artifact->variants) {
    Text body = {.arena = all.arena};
    write_body(&body, catalog);
    text_append_bytes(&all, DESCRIPTION_MAGIC, MAGIC_SIZE);
    write_number(&all, CAIRN_FORMAT_VERSION);
    write_number(&all, (int64_t)(MAGIC_SIZE + 2 * NUMBER_SIZE + body.length));
    text_append_bytes(&all, body.chars, body.length);
  }
  return all;
}
