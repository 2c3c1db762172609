// What every back end starts from: a model's code for one or more CPUs, and the weights that those
// share. A back end writes no files. It returns their contents, as blobs that each go to their
// `offset`, in order, with zeros between them.
#pragma once

#include "runtime/cpu.h"
#include "target/externals.h"

typedef struct Recipe {
  Ops modules;         // legal, one for each CPU, the most capable first
  const char *name;    // the prefix of all symbols; NULL for "model"
  const char *options; // as on a command line; may be NULL
  const Blob *source;  // the model's file; may be NULL

  /// Weights of more bytes than this stay apart from the code, which gets them through the call's
  /// context. -1 keeps all apart.
  int64_t most_inside;
  const char *weights_file; // what the loader then looks for; NULL if there will be no file
  bool is_shared;           // whether it becomes a shared library
  bool perf_map;            // whether code in memory gets names for `perf`
} Recipe;

typedef struct Weight {
  const Blob *blob;
  uint64_t offset;            // among all the weights; a multiple of CAIRN_ALIGNMENT
  const struct Weight *rival; // an earlier one with the same size and the same first bytes
} Weight;

struct Artifact {
  Context *ctx;
  Recipe recipe;
  const char *name, *model_hash;
  VEC(const Catalog *) variants;
  VEC(const Weight *) weights; // each distinct constant once
  uint64_t weight_bytes, weights_stamp, weights_checksum;
  bool weights_apart;
  Map weight_of_op;
  Externals externals;
};

/// NULL, with a failure, unless the modules are ready to be translated.
const Artifact *artifact_create(Context *ctx, Recipe recipe);

FileFormat format_of(const Artifact *artifact);
bool is_dll(const Artifact *artifact);

/// NAME_`suffix`.
const char *export_symbol(const Artifact *artifact, const char *suffix);

/// Where the constant of a buffer.constant lies: among the weights inside the code, or else in the
/// weights file.
uint64_t weight_offset(const Artifact *artifact, const Op *op);
void add_piece(Context *ctx, Blobs *file, const void *bytes, size_t size, uint64_t offset);
/// Adds `weight_bytes` to a file, from `offset` on.
void add_weights(const Artifact *artifact, Blobs *file, uint64_t offset);
/// For weights that are apart.
Blobs weights_file_contents(const Artifact *artifact);

/// The description that the artifact carries, in the layout of runtime/format.h.
Text describe_artifact(const Artifact *artifact);
/// The C header that goes with it. It includes no other of Cairn's.
Blobs header_contents(const Artifact *artifact);
/// Text from a model, made safe for a comment in C or C++.
const char *comment_text(Arena *arena, const char *text);

enum { DIGEST_SIZE = 32 };
/// BLAKE3 of the blobs' bytes, one after another.
void digest_blobs(Blobs blobs, unsigned char digest[DIGEST_SIZE]);
