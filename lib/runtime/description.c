// Reading a stored description, whose layout is in format.h. Any bytes are safe to try.

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/format.h"
#include "runtime/model.h"
#include "runtime/reason.h"

typedef struct Allocation {
  struct Allocation *next;
  max_align_t items[];
} Allocation;

/// The texts point into `bytes`.
typedef struct Description {
  cairn_description public;
  Allocation *allocations;
  size_t size;
  unsigned char bytes[];
} Description;

/// Once `damaged`, it gives zeros and empty texts, so callers check only at the end.
typedef struct Reader {
  Description *description;
  const unsigned char *at, *end;
  bool damaged, lacked_memory;
} Reader;

static size_t bytes_left(const Reader *r) { return r->damaged ? 0 : (size_t)(r->end - r->at); }

static int64_t read_number(Reader *r, int64_t least, int64_t most) {
  uint64_t bits = 0;
  r->damaged |= bytes_left(r) < NUMBER_SIZE;
  for (int k = 0; k < NUMBER_SIZE && !r->damaged; k++) bits |= (uint64_t)*r->at++ << 8 * k;
  r->damaged |= (int64_t)bits < least || (int64_t)bits > most;
  return r->damaged ? 0 : (int64_t)bits;
}

static const char *read_text(Reader *r) {
  const unsigned char *start = r->at, *end = memchr(start, 0, bytes_left(r));
  r->damaged |= !end;
  if (!end) return "";
  r->at = end + 1;
  return (const char *)start;
}

/// Every item takes at least a byte, which bounds what a damaged count can ask for.
static int32_t read_count(Reader *r) {
  int64_t count = read_number(r, 0, INT32_MAX);
  r->damaged |= (size_t)count > bytes_left(r);
  return r->damaged ? 0 : (int32_t)count;
}

/// Reads a list's count, and returns room for its items.
static void *begin_list(Reader *r, int32_t *count, size_t item_size) {
  *count = read_count(r);
  Allocation *allocation = calloc(1, sizeof *allocation + (size_t)*count * item_size);
  if (!allocation) {
    r->damaged = r->lacked_memory = true;
    *count = 0;
    return NULL;
  }
  allocation->next = r->description->allocations;
  r->description->allocations = allocation;
  return allocation->items;
}

static const cairn_property *read_metadata(Reader *r, int32_t *count) {
  cairn_property *properties = begin_list(r, count, sizeof *properties);
  for (int k = 0; k < *count; k++) {
    properties[k].key = read_text(r);
    properties[k].value = read_text(r);
  }
  return properties;
}

static const cairn_symbol_info *read_symbols(Reader *r, int32_t *count) {
  cairn_symbol_info *symbols = begin_list(r, count, sizeof *symbols);
  for (int k = 0; k < *count; k++) {
    symbols[k].name = read_text(r);
    symbols[k].low = read_number(r, 0, INT64_MAX);
    symbols[k].high = read_number(r, INT64_MIN, INT64_MAX);
  }
  return symbols;
}

static void read_value(Reader *r, cairn_value_info *value) {
  value->name = read_text(r);
  value->kind = (int32_t)read_number(r, CAIRN_TENSOR, CAIRN_OPTIONAL);
  value->item_kind = (int32_t)read_number(r, CAIRN_TENSOR, CAIRN_SEQUENCE);
  value->dtype = (int32_t)read_number(r, 0, INT32_MAX);
  r->damaged |= !cairn_dtype_name(value->dtype);
  value->rank = (int32_t)read_number(r, 0, CAIRN_MAX_RANK);
  for (int k = 0; k < value->rank; k++) {
    value->axes[k].text = read_text(r);
    value->axes[k].size = read_number(r, -1, INT64_MAX);
    value->axes[k].symbol = (int32_t)read_number(r, -1, r->description->public.symbol_count - 1);
  }
}

static const cairn_value_info *read_values(Reader *r, int32_t *count) {
  cairn_value_info *values = begin_list(r, count, sizeof *values);
  for (int k = 0; k < *count && !r->damaged; k++) read_value(r, &values[k]);
  return values;
}

static const char *const *read_texts(Reader *r, int32_t *count) {
  const char **texts = begin_list(r, count, sizeof *texts);
  for (int k = 0; k < *count; k++) texts[k] = read_text(r);
  return texts;
}

static const cairn_kernel_info *read_kernels(Reader *r, int32_t *count) {
  cairn_kernel_info *kernels = begin_list(r, count, sizeof *kernels);
  for (int k = 0; k < *count && !r->damaged; k++) {
    kernels[k].name = read_text(r);
    kernels[k].nodes = read_texts(r, &kernels[k].node_count);
    int32_t *sources = begin_list(r, &kernels[k].source_count, sizeof *sources);
    for (int j = 0; j < kernels[k].source_count; j++)
      sources[j] = (int32_t)read_number(r, 0, *count - 1);
    kernels[k].sources = sources;
  }
  return kernels;
}

static const cairn_site_info *read_sites(Reader *r, int32_t *count) {
  cairn_site_info *sites = begin_list(r, count, sizeof *sites);
  for (int k = 0; k < *count; k++) {
    sites[k].where = read_text(r);
    sites[k].message = read_text(r);
  }
  return sites;
}

static const cairn_remark *read_remarks(Reader *r, int32_t *count) {
  cairn_remark *remarks = begin_list(r, count, sizeof *remarks);
  for (int k = 0; k < *count; k++) {
    remarks[k].kernel = (int32_t)read_number(r, 0, r->description->public.kernel_count - 1);
    remarks[k].text = read_text(r);
  }
  return remarks;
}

static void read_body(Reader *r, cairn_description *d) {
  d->compiler_version = read_text(r);
  d->name = read_text(r);
  d->options = read_text(r);
  d->model_hash = read_text(r);
  d->triple = read_text(r);
  d->cpu = read_text(r);
  d->features = read_text(r);
  d->cpus = read_text(r);
  d->weights_file = read_text(r);
  d->weight_bytes = (uint64_t)read_number(r, 0, INT64_MAX);
  d->weights_stamp = (uint64_t)read_number(r, INT64_MIN, INT64_MAX);
  d->metadata = read_metadata(r, &d->metadata_count);
  d->symbols = read_symbols(r, &d->symbol_count);
  d->inputs = read_values(r, &d->input_count);
  d->outputs = read_values(r, &d->output_count);
  d->kernels = read_kernels(r, &d->kernel_count);
  d->sites = read_sites(r, &d->site_count);
  d->strings = read_texts(r, &d->string_count);
  d->plan_size = (size_t)read_count(r);
  d->plan = r->at;
  r->at += d->plan_size;
  if (bytes_left(r)) d->remarks = read_remarks(r, &d->remark_count);
}

static cairn_description *parse_first(const void *bytes, size_t size, cairn_reason *why) {
  if (size < MAGIC_SIZE || memcmp(bytes, DESCRIPTION_MAGIC, MAGIC_SIZE) != 0)
    return cairn_explain(why, "it holds no description of a Cairn model");
  const unsigned char *start = bytes;
  Reader r = {.at = start + MAGIC_SIZE, .end = start + size};
  int64_t version = read_number(&r, 0, INT64_MAX);
  if (!r.damaged && version != CAIRN_FORMAT_VERSION)
    return cairn_explain(why,
                         "it has format version %" PRId64 ", but this runtime reads version %d\n"
                         "  compile the model again with the Cairn that is to run it",
                         version, CAIRN_FORMAT_VERSION);
  int64_t least = r.at - start + NUMBER_SIZE;
  size_t total = (size_t)read_number(&r, least, INT32_MAX);
  if (r.damaged || total > size) return cairn_explain(why, "its description is cut short");

  Description *d = calloc(1, sizeof *d + total);
  if (!d) return cairn_explain(why, "out of memory");
  d->size = total;
  memcpy(d->bytes, bytes, total);
  r = (Reader){.description = d, .at = d->bytes + least, .end = d->bytes + total};
  read_body(&r, &d->public);
  if (!r.damaged) return &d->public;
  cairn_description_destroy(&d->public);
  return cairn_explain(why, r.lacked_memory ? "out of memory" : "its description is damaged");
}

cairn_description *cairn_description_parse(const void *bytes, size_t size, cairn_reason *why) {
  for (size_t used = 0;;) {
    cairn_description *description = parse_first((const char *)bytes + used, size - used, why);
    if (!description) return NULL;
    used += ((Description *)description)->size;
    if (size - used < MAGIC_SIZE || cairn_model_runs_here(description, NULL)) return description;
    cairn_description_destroy(description);
  }
}

void cairn_description_destroy(cairn_description *description) {
  Description *d = (Description *)description;
  while (d && d->allocations) {
    Allocation *next = d->allocations->next;
    free(d->allocations);
    d->allocations = next;
  }
  free(d);
}
