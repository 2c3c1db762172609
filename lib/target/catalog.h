// What a translator of a legal module must number or know about the whole of it: the places
// at which it can fail, and its kernels. None of this depends on LLVM.
#pragma once

#include "dialect/core.h"

typedef struct Artifact Artifact;

/// See `cairn_site_info`.
typedef struct Site {
  const char *where, *message;
} Site;

typedef struct Catalog {
  const Artifact *artifact;
  Op *module, *entry, *arena_query;
  VEC(Site) sites;
  Ops kernels; // the trace ops
  Map traces;  // by function, the trace that follows its first call or that of its launcher
  Map numbers, functions, names, fallible;
} Catalog;

/// NULL, with a failure, unless the module is ready to be translated.
Catalog *catalog_create(const Artifact *artifact, Op *module);

/// The position of an op's entry in `sites` or `kernels`.
int catalog_number(const Catalog *catalog, const Op *op);
/// The function that a call or a launch names.
Op *catalog_callee(const Catalog *catalog, const Op *op);
/// Whether it is the entry or the arena's query, which have the types of abi.h.
bool catalog_is_exported(const Catalog *catalog, const Op *function);
/// Whether a function can end the call with an error.
bool catalog_can_fail(const Catalog *catalog, const Op *function);

/// A name for the function that is its own in the module, of letters, digits and underscores.
const char *function_name(const Catalog *catalog, const Op *function);
/// The text with an underscore for each character that a C identifier cannot hold.
char *plain_name(Arena *arena, const char *text);

// What legal IR must hold. These fail where text has left a pass out.

/// The value of a dim that is a value plus a number. NULL for any other.
const Value *legal_symbol(const Op *function, const Dim *dim);
/// The last dim of an op that claims memory.
const Dim *bytes_needed(const Op *op);
/// Whether an access has one position at most.
bool check_flat(const Op *op);
/// What is added to an assert's number, where layers share it: its last dim. Else NULL.
const Dim *site_choice(const Op *assertion);
