// Reads the messages of an ONNX file, and leaves its tensors' bytes where they are.
#pragma once

#include "ir/blob.h"
#include "onnx.pb-c.h"

typedef Onnx__AttributeProto AttributeProto;
typedef Onnx__FunctionProto FunctionProto;
typedef Onnx__GraphProto GraphProto;
typedef Onnx__ModelProto ModelProto;
typedef Onnx__NodeProto NodeProto;
typedef Onnx__SparseTensorProto SparseTensorProto;
typedef Onnx__TensorProto TensorProto;
typedef Onnx__ValueInfoProto ValueInfoProto;

/// A part of the file.
typedef struct Span {
  uint64_t offset, size;
} Span;

/// A model that has a graph, in the context's arena; or NULL, with a failure that calls the file
/// `title`. In each tensor, `raw_data` is an array of Spans. They stand for what the file has in
/// `raw_data`, `float_data` and `double_data`, which are all little-endian elements.
const ModelProto *read_model(Context *ctx, const Blob *file, const char *title);
