// The formats of tensor files. A reader takes any bytes, and its messages speak of the file as
// "it". The caller frees the `data` of the tensor that it fills in, even after a failure.
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "cairn/runtime.h"
#include "message.h"

typedef struct Bytes {
  const unsigned char *start;
  size_t size;
} Bytes;

// --- NumPy's .npy

bool is_npy(Bytes file);
/// NumPy saves the floats that it lacks, such as bfloat16, as plain bytes. They are taken to be of
/// the `expected` type if that has their size.
bool npy_read(Bytes file, int32_t expected, cairn_tensor *tensor, Problem *problem);
void npy_write(FILE *file, const cairn_tensor *tensor);

// --- NumPy's .npz: a zip file with a NAME.npy for each array

/// Borrows the file's bytes.
typedef struct Npz {
  struct zip *zip;
  char **names; // without ".npy"
  size_t count, size;
} Npz;

bool is_zip(Bytes file);
/// Close it even after a failure.
bool npz_open(Npz *npz, Bytes file, Problem *problem);
bool npz_read(const Npz *npz, size_t k, int32_t expected, cairn_tensor *tensor, Problem *problem);
void npz_close(Npz *npz);

// --- ONNX's TensorProto, SequenceProto and OptionalProto

bool proto_read(Bytes file, cairn_tensor *tensor, Problem *problem);
/// A sequence or an optional, as `kind` says.
bool proto_read_list(Bytes file, int32_t kind, cairn_value *value, Problem *problem);
bool proto_write(FILE *file, const char *name, const cairn_value *value, Problem *problem);
