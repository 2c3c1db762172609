// Just enough of the zip format to read what NumPy writes. A record at the end of the file locates
// a directory, whose entries locate the members. A number too large for its field is all ones
// there, and stands in a "zip64" record instead.
#define ZLIB_CONST
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "formats/formats.h"

enum {
  MEMBER_SIGNATURE = 0x04034b50,
  ENTRY_SIGNATURE = 0x02014b50,
  END_SIGNATURE = 0x06054b50,
  END64_SIGNATURE = 0x06064b50,
  LOCATOR64_SIGNATURE = 0x07064b50,
  ENTRY_SIZE = 46,
  END_SIZE = 22,
  LOCATOR64_SIZE = 20,
  LONGEST_COMMENT = 0xffff,
  ZIP64_FIELD = 1,
  ENCRYPTED_FLAG = 1,
  STORED = 0,
  DEFLATED = 8,
  BEST_DEFLATE_RATIO = 1032,
};

/// Reading past the end gives zeros and sets `failed`, so a record is checked once.
typedef struct Reader {
  Bytes bytes;
  uint64_t at;
  bool failed;
} Reader;

static Bytes take_bytes(Reader *reader, uint64_t size) {
  reader->failed |= reader->at > reader->bytes.size || size > reader->bytes.size - reader->at;
  if (reader->failed) return (Bytes){reader->bytes.start, 0};
  reader->at += size;
  return (Bytes){reader->bytes.start + reader->at - size, size};
}

static uint64_t take_number(Reader *reader, size_t size) {
  Bytes bytes = take_bytes(reader, size);
  uint64_t number = 0;
  for (size_t i = bytes.size; i--;) number = number << 8 | bytes.start[i];
  return number;
}

static bool damaged(Problem *problem) {
  return refuse(problem, "it is a zip file that is damaged or cut short");
}

// --- The directory

static bool has_signature(Bytes file, uint64_t at, uint64_t signature) {
  return take_number(&(Reader){.bytes = file, .at = at}, 4) == signature;
}

static bool find_end(Bytes file, uint64_t *at) {
  for (size_t comment = 0; comment <= LONGEST_COMMENT && END_SIZE + comment <= file.size;
       comment++) {
    *at = file.size - END_SIZE - comment;
    if (has_signature(file, *at, END_SIGNATURE)) return true;
  }
  return false;
}

/// Leaves the reader at the first entry.
static bool find_directory(Reader *reader, uint64_t *count) {
  uint64_t end;
  if (!find_end(reader->bytes, &end)) return false;
  bool is_zip64 = end >= LOCATOR64_SIZE &&
                  has_signature(reader->bytes, end - LOCATOR64_SIZE, LOCATOR64_SIGNATURE);
  if (is_zip64) {
    reader->at = end - LOCATOR64_SIZE + 8;
    reader->at = take_number(reader, 8);
    if (take_number(reader, 4) != END64_SIGNATURE) return false;
    take_bytes(reader, 28); // its size, versions, disks, and the count on this disk
  } else {
    reader->at = end + 10;
  }
  *count = take_number(reader, is_zip64 ? 8 : 2);
  take_bytes(reader, is_zip64 ? 8 : 4); // the directory's size
  reader->at = take_number(reader, is_zip64 ? 8 : 4);
  return !reader->failed && *count <= reader->bytes.size / ENTRY_SIZE;
}

static void read_large_numbers(Bytes fields, NpzEntry *entry) {
  for (Reader reader = {.bytes = fields}; !reader.failed;) {
    uint64_t kind = take_number(&reader, 2);
    Reader field = {.bytes = take_bytes(&reader, take_number(&reader, 2))};
    if (kind != ZIP64_FIELD) continue;
    if (entry->size == UINT32_MAX) entry->size = take_number(&field, 8);
    if (entry->packed_size == UINT32_MAX) entry->packed_size = take_number(&field, 8);
    if (entry->offset == UINT32_MAX) entry->offset = take_number(&field, 8);
  }
}

static bool read_entry(Reader *reader, NpzEntry *entry, Problem *problem) {
  if (take_number(reader, 4) != ENTRY_SIGNATURE) return damaged(problem);
  take_bytes(reader, 4); // versions
  entry->flags = take_number(reader, 2);
  entry->method = take_number(reader, 2);
  take_bytes(reader, 4); // time and date
  entry->checksum = take_number(reader, 4);
  entry->packed_size = take_number(reader, 4);
  entry->size = take_number(reader, 4);
  uint64_t name_size = take_number(reader, 2);
  uint64_t fields_size = take_number(reader, 2);
  uint64_t comment_size = take_number(reader, 2);
  take_bytes(reader, 8); // disk and attributes
  entry->offset = take_number(reader, 4);
  Bytes name = take_bytes(reader, name_size);
  read_large_numbers(take_bytes(reader, fields_size), entry);
  take_bytes(reader, comment_size);
  if (reader->failed) return damaged(problem);

  if (name.size >= 4 && !memcmp(name.start + name.size - 4, ".npy", 4)) name.size -= 4;
  entry->name = strndup((const char *)name.start, name.size);
  return entry->name || out_of_memory(problem);
}

bool is_zip(Bytes file) {
  return has_signature(file, 0, MEMBER_SIGNATURE) || has_signature(file, 0, END_SIGNATURE);
}

bool npz_open(Npz *npz, Bytes file, Problem *problem) {
  *npz = (Npz){.file = file};
  Reader reader = {.bytes = file};
  uint64_t count;
  if (!find_directory(&reader, &count)) return damaged(problem);
  npz->entries = calloc(count + 1, sizeof *npz->entries);
  if (!npz->entries) return out_of_memory(problem);
  for (; npz->count < count; npz->count++)
    if (!read_entry(&reader, &npz->entries[npz->count], problem)) return false;
  return true;
}

void npz_close(Npz *npz) {
  for (size_t i = 0; i < npz->count; i++) free(npz->entries[i].name);
  free(npz->entries);
}

// --- Members

static bool find_member(const Npz *npz, const NpzEntry *entry, Bytes *packed) {
  Reader reader = {.bytes = npz->file, .at = entry->offset};
  if (take_number(&reader, 4) != MEMBER_SIGNATURE) return false;
  take_bytes(&reader, 22); // what the directory says too
  uint64_t name_size = take_number(&reader, 2);
  take_bytes(&reader, name_size + take_number(&reader, 2));
  *packed = take_bytes(&reader, entry->packed_size);
  return !reader.failed;
}

/// zlib counts in 32 bits, so more than that is handed over in parts.
static uInt part_of(size_t size) { return size < UINT_MAX ? (uInt)size : UINT_MAX; }

static bool inflate_exactly(Bytes packed, void *plain, size_t size) {
  z_stream stream = {.next_in = packed.start, .next_out = plain};
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = part_of(packed.size - stream.total_in);
    stream.avail_out = part_of(size - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  inflateEnd(&stream);
  return status == Z_STREAM_END && stream.total_out == size;
}

static bool read_plain(Bytes plain, const NpzEntry *entry, int32_t expected, cairn_tensor *tensor,
                       Problem *problem) {
  if (crc32_z(0, plain.start, plain.size) != entry->checksum) return damaged(problem);
  return npy_read(plain, expected, tensor, problem);
}

bool npz_read(const Npz *npz, const NpzEntry *entry, int32_t expected, cairn_tensor *tensor,
              Problem *problem) {
  if ((entry->flags & ENCRYPTED_FLAG) || (entry->method != STORED && entry->method != DEFLATED))
    return refuse(problem, "it is encrypted, or compressed by another method than deflate\n"
                           "  save it with numpy.savez or numpy.savez_compressed");
  Bytes packed;
  if (!find_member(npz, entry, &packed)) return damaged(problem);
  if (entry->method == STORED) return read_plain(packed, entry, expected, tensor, problem);

  if (entry->size / BEST_DEFLATE_RATIO > packed.size) return damaged(problem);
  unsigned char *plain = malloc(entry->size + 1);
  if (!plain) return out_of_memory(problem);
  bool ok = inflate_exactly(packed, plain, entry->size)
                ? read_plain((Bytes){plain, entry->size}, entry, expected, tensor, problem)
                : damaged(problem);
  free(plain);
  return ok;
}
