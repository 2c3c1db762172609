// IR to text. `parse.h` reads it back.
#pragma once

#include "ir/op.h"

typedef struct PrintOptions {
  bool locations;
  bool anonymous; // number all values and leave out the function's name, so that twins print the
                  // same
} PrintOptions;

void print_op(Text *out, const Op *op, PrintOptions options);

/// Whether a blob of `op` prints as its elements, rather than as a reference to its file.
bool prints_in_full(const Op *op, const Blob *blob);

// For messages. Symbols appear under their own names.
const char *dim_text(const Dim *dim);
/// Cut short if it is long, as the sizes in shapes and types are.
const char *brief_dim_text(const Dim *dim);
const char *shape_text(Context *ctx, Shape shape); // "[batch, 3]"
const char *type_text(const Type *type);
