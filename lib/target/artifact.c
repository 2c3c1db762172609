// Gathers the weights of all of a model's variants, and decides where they go.

#include "target/artifact.h"

#include <string.h>

#include "cairn/abi.h"
#include "dialect/target.h"
#include "runtime/checksum.h"
#include "runtime/format.h"
#include "support/integer.h"

FileFormat format_of(const Artifact *artifact) {
  return cairn_file_format(target_of(artifact->variants.items[0]->module).triple);
}

bool is_dll(const Artifact *artifact) {
  return artifact->recipe.is_shared && format_of(artifact) == FORMAT_COFF;
}

const char *export_symbol(const Artifact *artifact, const char *suffix) {
  return arena_printf(artifact->ctx->arena, "%s_%s", artifact->name, suffix);
}

/// Weights are told apart by their first bytes, so most of them are never read here.
static const Weight *add_weight(Artifact *artifact, const Op *op, Map *seen) {
  const Blob *blob = get_blob(op, "data");
  if (!blob || (blob->size && !blob->bytes)) {
    fail(op->ctx, op->location, "the data of a constant is missing%s%s",
         blob && blob->file ? ": it was in " : "", blob && blob->file ? blob->file : "");
    return NULL;
  }
  uint64_t key[] = {blob->size, hash_bytes(blob->bytes, blob->size < 1024 ? blob->size : 1024)};
  const Weight *rival = map_get_bytes(seen, key, sizeof key);
  for (const Weight *other = rival; other; other = other->rival)
    if (!blob->size || other->blob->bytes == blob->bytes ||
        memcmp(other->blob->bytes, blob->bytes, blob->size) == 0)
      return other;

  Arena *arena = op->ctx->arena;
  Weight *weight = NEW(arena, Weight);
  *weight = (Weight){blob, artifact->weight_bytes, rival};
  artifact->weight_bytes += (uint64_t)round_up((int64_t)blob->size, CAIRN_ALIGNMENT);
  map_put_bytes(arena, seen, key, sizeof key, weight);
  PUSH(arena, artifact->weights, weight);
  return weight;
}

uint64_t weight_offset(const Artifact *artifact, const Op *op) {
  const Weight *weight = map_get(&artifact->weight_of_op, op);
  return weight->offset + (artifact->weights_apart ? WEIGHTS_HEADER_SIZE : 0);
}

void add_piece(Context *ctx, Blobs *file, const void *bytes, size_t size, uint64_t offset) {
  Blob *piece = NEW(ctx->arena, Blob);
  *piece = (Blob){.bytes = size ? bytes : "", .size = size, .offset = offset};
  PUSH(ctx->arena, *file, piece);
}

void add_weights(const Artifact *artifact, Blobs *file, uint64_t offset) {
  FOR_EACH (weight, artifact->weights)
    add_piece(artifact->ctx, file, weight->blob->bytes, weight->blob->size,
              offset + weight->offset);
  add_piece(artifact->ctx, file, NULL, 0, offset + artifact->weight_bytes);
}

Blobs weights_file_contents(const Artifact *artifact) {
  Blobs file = {0};
  add_piece(artifact->ctx, &file, WEIGHTS_MAGIC, MAGIC_SIZE, 0);
  add_piece(artifact->ctx, &file, &artifact->weights_stamp, NUMBER_SIZE, WEIGHTS_STAMP_AT);
  add_piece(artifact->ctx, &file, &artifact->weights_checksum, NUMBER_SIZE, WEIGHTS_CHECKSUM_AT);
  add_weights(artifact, &file, WEIGHTS_HEADER_SIZE);
  return file;
}

static const char *hash_in_hexadecimal(Arena *arena, const Blob *source) {
  unsigned char digest[DIGEST_SIZE];
  digest_blobs(LIST_OF(Blobs, const Blob *, source), digest);
  Text text = {.arena = arena};
  for (int k = 0; k < DIGEST_SIZE; k++) text_printf(&text, "%02x", digest[k]);
  return text_string(&text);
}

static uint64_t checksum_of(const Artifact *artifact) {
  static const char padding[CAIRN_ALIGNMENT];
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  FOR_EACH (weight, artifact->weights) {
    XXH3_64bits_update(&state, weight->blob->bytes, weight->blob->size);
    XXH3_64bits_update(&state, padding, -weight->blob->size % CAIRN_ALIGNMENT);
  }
  return stored_checksum(XXH3_64bits_digest(&state));
}

/// It covers the description, which has the options and the model's hash, and the weights.
static uint64_t stamp_of(const Artifact *artifact) {
  Text description = describe_artifact(artifact);
  Blobs all = {0};
  add_piece(artifact->ctx, &all, description.chars, description.length, 0);
  add_piece(artifact->ctx, &all, &artifact->weights_checksum, NUMBER_SIZE, 0);
  unsigned char digest[DIGEST_SIZE];
  digest_blobs(all, digest);
  uint64_t stamp;
  memcpy(&stamp, digest, sizeof stamp);
  return stamp;
}

const Artifact *artifact_create(Context *ctx, Recipe recipe) {
  Artifact *artifact = NEW(ctx->arena, Artifact);
  *artifact = (Artifact){ctx, recipe, recipe.name ? recipe.name : "model", .model_hash = ""};
  if (strcmp(artifact->name, "cairn") == 0)
    fail_as(ctx, FAULT_USAGE, NULL,
            "the prefix 'cairn' is the runtime's own; choose another --name");
  Map seen = {0};
  FOR_EACH (module, recipe.modules) {
    PUSH(ctx->arena, artifact->variants, catalog_create(artifact, module));
    FOR_NESTED (op, module) {
      if (op->kind == OP_WEIGHT)
        map_put(ctx->arena, &artifact->weight_of_op, op, add_weight(artifact, op, &seen));
    }
  }
  if (ctx->failed) return NULL;
  artifact->externals = find_externals(recipe.modules);
  if (recipe.source) artifact->model_hash = hash_in_hexadecimal(ctx->arena, recipe.source);
  artifact->weights_apart = (int64_t)artifact->weight_bytes > recipe.most_inside;
  if (artifact->weights_apart && recipe.weights_file) {
    artifact->weights_checksum = checksum_of(artifact);
    artifact->weights_stamp = stamp_of(artifact);
  }
  return artifact;
}
