// Turns an ONNX model into a module of the graph dialect.
#pragma once

#include "ir/op.h"

enum { ANY_SIZE = -1 };

/// One axis of a `--shape`: a named symbol if `name` is set, else a number or ANY_SIZE.
typedef struct SizeOption {
  const char *name;
  int64_t size;
} SizeOption;

/// `--shape INPUT=...`, which replaces the shape that the model declares. ANY_SIZE keeps the name
/// that the model gives the axis, if it gives one.
typedef struct ShapeOption {
  const char *input; // NULL stands for the only input
  VEC(SizeOption) sizes;
} ShapeOption;

/// `--dim NAME=low..high`. Equal bounds make the dimension a constant.
typedef struct DimOption {
  const char *name;
  int64_t low, high; // inclusive; `high` may be UNBOUNDED_ABOVE
} DimOption;

/// A zeroed one imports the model as it stands. Of two options for one name, the later counts.
typedef struct ImportOptions {
  VEC(ShapeOption) shapes;
  VEC(DimOption) dims;
  Texts overrides;  // `--override`: inputs whose initializers are set aside
  Texts outputs;    // `--output`: values to return after the model's own outputs
  bool all_outputs; // after those, all that the graph's nodes give, in the order of their import
  Texts last_positions; // `--last-position`: outputs of which only the end of axis 1 is wanted
} ImportOptions;

/// A module with one function, the entry; or NULL, with the failure recorded. An option that names
/// nothing in the model is a FAULT_USAGE. Constants point into `model`, which must outlive the
/// module. External data is looked for beside `path`, which is NULL for a model from memory.
///
/// The entry's symbols are named as the model and the options name them. An axis that has no name
/// gets one from its input and its position, such as `x_0`.
Op *import_onnx(Context *ctx, const Blob *model, const char *path, const ImportOptions *options);
