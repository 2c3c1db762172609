// The readers of what Cairn itself writes: tuning records, and an artifact's description and plan.
#include "cairn/runtime.h"
#include "dialect/core.h"
#include "driver/driver.h"
#include "fuzzer.h"

static void read_description(const uint8_t *bytes, size_t size) {
  cairn_description *description = cairn_description_parse(bytes, size, NULL);
  if (!description) return;
  int64_t *sizes = calloc((size_t)description->symbol_count + 1, sizeof *sizes);
  for (int k = 0; k < description->symbol_count; k++) sizes[k] = 3 + k;
  cairn_memory_plan_destroy(cairn_memory_plan_create(description, sizes, 2, NULL));
  cairn_error_text(description, &(cairn_error){.status = CAIRN_CHECK_FAILED}, &(cairn_reason){0});
  free(sizes);
  cairn_description_destroy(description);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  read_description(bytes, size);
  cairn_context *context = cairn_context_create();
  apply_tuning(module_create(context), &(Blob){.bytes = bytes, .size = size}, "record");
  return finish(context);
}
