// The file is read, never mapped, so one that is cut short or changes meanwhile does no harm.

#include "runtime/section.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SECTION_NAME = 32 };

bool cairn_read_at(int file, void *bytes, uint64_t size, uint64_t offset) {
  for (uint64_t done = 0; done < size;) {
    ssize_t count = pread(file, (char *)bytes + done, size - done, (off_t)(offset + done));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    done += (uint64_t)count;
  }
  return true;
}

static bool read_section(int file, const Elf64_Ehdr *elf, unsigned position, Section *section) {
  section->header_offset = elf->e_shoff + position * sizeof(Elf64_Shdr);
  section->in_library = elf->e_type == ET_DYN;
  struct stat status;
  if (fstat(file, &status) != 0 ||
      !cairn_read_at(file, &section->header, sizeof section->header, section->header_offset))
    return false;
  const Elf64_Shdr *header = &section->header;
  uint64_t size = (uint64_t)status.st_size;
  return header->sh_type == SHT_NOBITS ||
         (header->sh_offset <= size && header->sh_size <= size - header->sh_offset);
}

SectionSearch cairn_section_find(int file, const char *name, Section *section) {
  Elf64_Ehdr elf;
  if (!cairn_read_at(file, &elf, SELFMAG, 0) || memcmp(elf.e_ident, ELFMAG, SELFMAG) != 0)
    return SECTION_NOT_ELF;
  if (!cairn_read_at(file, &elf, sizeof elf, 0)) return SECTION_DAMAGED;
  if (elf.e_ident[EI_CLASS] != ELFCLASS64 || elf.e_ident[EI_DATA] != ELFDATA2LSB)
    return SECTION_ABSENT;
  Section names;
  if (!read_section(file, &elf, elf.e_shstrndx, &names)) return SECTION_DAMAGED;

  char found[MAX_SECTION_NAME];
  size_t size = strlen(name) + 1;
  for (unsigned k = 0; k < elf.e_shnum && size <= sizeof found; k++) {
    if (!read_section(file, &elf, k, section)) return SECTION_DAMAGED;
    if (cairn_read_at(file, found, size, names.header.sh_offset + section->header.sh_name) &&
        memcmp(found, name, size) == 0)
      return SECTION_FOUND;
  }
  return SECTION_ABSENT;
}
