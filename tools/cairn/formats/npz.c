// NumPy's .npz files, through libzip. Debian 12's minizip, which is smaller, misreads those of over
// 4 GiB.
#include <stdlib.h>
#include <string.h>
#include <zip.h>

#include "formats/formats.h"

enum { BEST_DEFLATE_RATIO = 1032 };

static bool damaged(Problem *problem) {
  return refuse(problem, "it is a zip file that is damaged or cut short");
}

bool is_zip(Bytes file) {
  return file.size >= 4 && (!memcmp(file.start, "PK\3\4", 4) || !memcmp(file.start, "PK\5\6", 4));
}

bool npz_open(Npz *npz, Bytes file, Problem *problem) {
  zip_source_t *source = zip_source_buffer_create(file.start, file.size, 0, NULL);
  *npz = (Npz){.size = file.size};
  if (!source) return out_of_memory(problem);
  npz->zip = zip_open_from_source(source, ZIP_RDONLY, NULL);
  if (!npz->zip) {
    zip_source_free(source);
    return damaged(problem);
  }
  size_t count = (size_t)zip_get_num_entries(npz->zip, 0);
  npz->names = (char **)calloc(count + 1, sizeof *npz->names);
  if (!npz->names) return out_of_memory(problem);
  for (; npz->count < count; npz->count++) {
    const char *name = zip_get_name(npz->zip, npz->count, ZIP_FL_ENC_RAW);
    if (!name) return damaged(problem);
    const char *extension = strrchr(name, '.');
    if (!extension || strcmp(extension, ".npy") != 0) extension = strchr(name, '\0');
    npz->names[npz->count] = strndup(name, (size_t)(extension - name));
    if (!npz->names[npz->count]) return out_of_memory(problem);
  }
  return true;
}

void npz_close(Npz *npz) {
  for (size_t k = 0; k < npz->count; k++) free(npz->names[k]);
  free((void *)npz->names);
  zip_discard(npz->zip);
}

bool npz_read(const Npz *npz, size_t k, int32_t expected, cairn_tensor *tensor, Problem *problem) {
  zip_stat_t entry;
  if (zip_stat_index(npz->zip, k, 0, &entry) || entry.size / BEST_DEFLATE_RATIO > npz->size)
    return damaged(problem);
  if (entry.encryption_method != ZIP_EM_NONE ||
      (entry.comp_method != ZIP_CM_STORE && entry.comp_method != ZIP_CM_DEFLATE))
    return refuse(problem, "it is encrypted, or compressed by another method than deflate\n"
                           "  save it with numpy.savez or numpy.savez_compressed");
  unsigned char *plain = malloc(entry.size + 1);
  if (!plain) return out_of_memory(problem);
  // The CRC is checked by the read that finds the end.
  zip_file_t *member = zip_fopen_index(npz->zip, k, 0);
  bool ok = member && zip_fread(member, plain, entry.size) == (zip_int64_t)entry.size &&
            zip_fread(member, plain + entry.size, 1) == 0;
  if (member) zip_fclose(member);
  ok = ok ? npy_read((Bytes){plain, entry.size}, expected, tensor, problem) : damaged(problem);
  free(plain);
  return ok;
}
