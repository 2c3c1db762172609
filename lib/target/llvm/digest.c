// LLVM comes with BLAKE3, which reads several gigabytes a second.

#include <llvm-c/blake3.h>

#include "target/artifact.h"

void digest_blobs(Blobs blobs, unsigned char digest[DIGEST_SIZE]) {
  llvm_blake3_hasher hasher;
  llvm_blake3_hasher_init(&hasher);
  FOR_EACH (blob, blobs) llvm_blake3_hasher_update(&hasher, blob->bytes, blob->size);
  llvm_blake3_hasher_finalize(&hasher, digest, DIGEST_SIZE);
}
