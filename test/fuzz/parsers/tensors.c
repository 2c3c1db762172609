// The readers of .npy, .npz and .pb files. Each gets every input.
#include "formats/formats.h"
#include "fuzzer.h"
#include "tensor.h"

static Problem problem;

static void convert_and_free(cairn_value *value, bool was_read) {
  if (was_read && value->kind == CAIRN_TENSOR) tensor_convert(&value->tensor, CAIRN_F16, &problem);
  value_free(value);
  *value = (cairn_value){0};
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  Bytes file = {bytes, size};
  cairn_value value = {0};
  convert_and_free(&value, npy_read(file, CAIRN_BF16, &value.tensor, &problem));
  convert_and_free(&value, proto_read(file, &value.tensor, &problem));
  convert_and_free(&value, proto_read_list(file, CAIRN_SEQUENCE, &value, &problem));
  convert_and_free(&value, proto_read_list(file, CAIRN_OPTIONAL, &value, &problem));
  Npz npz = {0};
  bool is_open = npz_open(&npz, file, &problem);
  for (size_t k = 0; is_open && k < npz.count; k++)
    convert_and_free(&value, npz_read(&npz, k, CAIRN_F32, &value.tensor, &problem));
  npz_close(&npz);
  return 0;
}
