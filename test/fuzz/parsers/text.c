// The parser of textual IR, and the passes on whatever the verifier accepts.
#include "driver/driver.h"
#include "fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  cairn_context *context = cairn_context_create();
  cairn_options *options = cairn_options_create(context);
  options->manager.evaluate = NULL; // IR is a program, and this would run parts of it
  cairn_module_run_passes(cairn_module_load_memory(options, bytes, size, "/absent/a.cairn"), NULL);
  return finish(context);
}
