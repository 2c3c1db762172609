// The ONNX reader and the importer.
#include "fuzzer.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  cairn_context *context = cairn_context_create();
  cairn_module_load_memory(cairn_options_create(context), bytes, size, "/absent/model.onnx");
  return finish(context);
}
