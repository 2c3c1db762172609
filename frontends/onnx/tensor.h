// Turns a model's stored tensors into constants.
#pragma once

#include "dialect/graph.h"
#include "frontends/onnx/wire.h"

/// Where tensors' bytes are.
typedef struct Storage {
  const Blob *file;
  const char *path; // of that file, or NULL
  Map external;     // the Blob of each external file that has been mapped, by its location
  Texts strings;    // those that the model holds, by handle
  Map handles;      // the reverse
} Storage;

/// The handle of the empty string is 0.
int64_t intern_string(Context *ctx, Storage *storage, const char *text);

/// The element type that ONNX gives this number. If Cairn has none, fails and blames `what`.
Element read_element(Builder *b, int64_t number, const char *what);

Value *read_tensor(Builder *b, Storage *storage, const TensorProto *tensor);
Value *read_sparse_tensor(Builder *b, Storage *storage, const SparseTensorProto *sparse);
