// The instruction sets that generated code may use, and which of them this processor has.
#pragma once

#include <stdbool.h>
#include <stdint.h>

/// The words in which an x86 processor reports its features: from `cpuid`, by leaf and register,
/// and the registers that the system saves. A model reads the same ones, see x86.ll.
enum { CPU_1_ECX, CPU_7_EBX, CPU_7_ECX, CPU_7_1_EAX, CPU_XCR0, CPU_WORD_COUNT };
/// The same for AArch64, as Linux reports them; see aarch64.ll.
enum { CPU_HWCAP, CPU_HWCAP2 };

typedef struct CpuWords {
  uint32_t at[CPU_WORD_COUNT];
} CpuWords;

/// The features of this processor, from position 0, as LLVM spells them. Some positions give "",
/// and those past the last NULL.
const char *cairn_cpu_feature_at(const CpuWords *here, int position);
/// All zeros on a processor that is neither of those.
CpuWords cairn_cpu_probe(void);

typedef enum FileFormat { FORMAT_ELF, FORMAT_COFF, FORMAT_MACH_O, FORMAT_WASM } FileFormat;
/// Of the objects and libraries of a normalised triple.
FileFormat cairn_file_format(const char *triple);

/// Whether the triple starts with this architecture.
bool cairn_cpu_triple_is(const char *triple, const char *architecture);
bool cairn_cpu_runs_triple(const char *triple);

/// The first item of a list such as "+avx2,+fma" that is no feature of the triple or, unless `here`
/// is NULL, that a processor with those words lacks. It ends at a comma or at the end. NULL if
/// there is none.
const char *cairn_cpu_find_missing(const char *triple, const char *features, const CpuWords *here);
/// The bits that a processor must have for the list.
CpuWords cairn_cpu_needs(const char *triple, const char *features);
