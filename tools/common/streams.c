#include "streams.h"

#include <stdlib.h>

bool write_to_stream(void *stream, const void *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) == size && fflush(stream) == 0;
}

char *read_to_end(FILE *stream, size_t *size) {
  char *bytes = NULL, piece[16384];
  FILE *copy = open_memstream(&bytes, size);
  if (!copy) return NULL;
  bool copied = true;
  while (copied && !feof(stream) && !ferror(stream))
    copied = write_to_stream(copy, piece, fread(piece, 1, sizeof piece, stream));
  if (fclose(copy) == 0 && copied && !ferror(stream)) return bytes;
  free(bytes);
  return NULL;
}
