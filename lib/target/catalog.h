// What a translator of a {legal} module must number or know about the whole of it: its weights,
// the places at which it can fail, and its kernels. None of this depends on LLVM.
#pragma once

#include "dialect/core.h"

typedef struct Weight {
  const Blob *blob;
  uint64_t offset;            // among all the weights; a multiple of CAIRN_ALIGNMENT
  const struct Weight *rival; // an earlier one with the same size and the same first bytes
  int number;
} Weight;

/// See `cairn_site_info`.
typedef struct Site {
  const char *where, *message;
} Site;

typedef struct Catalog {
  Op *module, *entry, *arena_query;
  const char *name; // the prefix of all symbols: a C identifier
  VEC(const Weight *) weights;
  uint64_t weight_bytes;
  VEC(Site) sites;
  Ops kernels; // the trace ops
  Map numbers, functions, symbols, fallible;
} Catalog;

/// NULL, with a failure, unless the module is ready to be translated. A NULL name is "model".
Catalog *catalog_create(Op *module, const char *name);

/// The position of an op's entry in `weights`, `sites` or `kernels`.
int catalog_number(const Catalog *catalog, const Op *op);
/// The function that a call or a launch names.
Op *catalog_callee(const Catalog *catalog, const Op *op);
/// Whether a function can end the call with an error.
bool catalog_can_fail(const Catalog *catalog, const Op *function);

/// Names for the linker. All but the exported ones hold a dot, so they meet no name from C.
const char *function_symbol(const Catalog *catalog, const Op *function);
const char *weight_symbol(const Catalog *catalog, int number);
const char *export_symbol(const Catalog *catalog, const char *suffix);

/// The artifact's description, in the layout of runtime/format.h.
Text describe_module(const Catalog *catalog);
