// The compiler enables no feature but those below, so that all a model needs can be checked.

#include "runtime/cpu.h"

#include <string.h>

#if defined(__x86_64__)
#include <cpuid.h>
#define HOST "x86_64"
#elif defined(__aarch64__)
#include <sys/auxv.h>
#define HOST "aarch64"
#else
#define HOST "unknown"
#endif

#ifdef _WIN32
#define HOST_FORMAT FORMAT_COFF
#else
#define HOST_FORMAT FORMAT_ELF
#endif

typedef struct Feature {
  const char *architectures; // how their triples start
  const char *name;
  CpuWords needs;
} Feature;

/// Bits of XCR0: the system saves the 256-bit registers, or the 512-bit ones and the masks too.
enum { YMM = 0x06, ZMM = 0xe6 };

#define X86(name, word, bit, saved)                                                                \
  {                                                                                                \
    "x86_64", name, {                                                                              \
      {                                                                                            \
        [word] = 1U << (bit), [CPU_XCR0] = (saved)                                                 \
      }                                                                                            \
    }                                                                                              \
  }
#define ARM(name, word, bit)                                                                       \
  {                                                                                                \
    "aarch64", name, {                                                                             \
      {                                                                                            \
        [word] = 1U << (bit)                                                                       \
      }                                                                                            \
    }                                                                                              \
  }
/// One that every processor has, or that only the target's own tools can check.
#define UNCHECKED(architectures, name)                                                             \
  {                                                                                                \
    architectures, name, {{0}}                                                                     \
  }

static const Feature FEATURES[] = {
    UNCHECKED("x86_64", "sse2"),
    X86("sse3", CPU_1_ECX, 0, 0),
    X86("ssse3", CPU_1_ECX, 9, 0),
    X86("sse4.1", CPU_1_ECX, 19, 0),
    X86("sse4.2", CPU_1_ECX, 20, 0),
    X86("popcnt", CPU_1_ECX, 23, 0),
    X86("avx", CPU_1_ECX, 28, YMM),
    X86("avx2", CPU_7_EBX, 5, YMM),
    X86("fma", CPU_1_ECX, 12, YMM),
    X86("f16c", CPU_1_ECX, 29, YMM),
    X86("bmi", CPU_7_EBX, 3, 0),
    X86("bmi2", CPU_7_EBX, 8, 0),
    X86("avxvnni", CPU_7_1_EAX, 4, YMM),
    X86("avx512f", CPU_7_EBX, 16, ZMM),
    X86("avx512cd", CPU_7_EBX, 28, ZMM),
    X86("avx512dq", CPU_7_EBX, 17, ZMM),
    X86("avx512bw", CPU_7_EBX, 30, ZMM),
    X86("avx512vl", CPU_7_EBX, 31, ZMM),
    X86("avx512vnni", CPU_7_ECX, 11, ZMM),
    X86("avx512vbmi", CPU_7_ECX, 1, ZMM),
    X86("avx512bf16", CPU_7_1_EAX, 5, ZMM),
    UNCHECKED("aarch64", "neon"),
    ARM("dotprod", CPU_HWCAP, 20),
    ARM("i8mm", CPU_HWCAP2, 13),
    ARM("bf16", CPU_HWCAP2, 14),
    UNCHECKED("wasm32", "simd128"),
    UNCHECKED("wasm32", "bulk-memory"),
    UNCHECKED("wasm32", "nontrapping-fptoint"),
    UNCHECKED("thumb", "soft-float"),
    UNCHECKED("thumb", "vfp4d16sp"),
    UNCHECKED("thumb", "fp-armv8d16sp"),
    UNCHECKED("thumb", "fp-armv8d16"),
};
enum { FEATURE_COUNT = sizeof FEATURES / sizeof FEATURES[0] };

CpuWords cairn_cpu_probe(void) {
  CpuWords words = {{0}};
#if defined(__x86_64__)
  enum { OSXSAVE = 1 << 27 };
  unsigned unused, subleaves = 0, *at = words.at;
  __get_cpuid(1, &unused, &unused, &at[CPU_1_ECX], &unused);
  __get_cpuid_count(7, 0, &subleaves, &at[CPU_7_EBX], &at[CPU_7_ECX], &unused);
  if (subleaves) __get_cpuid_count(7, 1, &at[CPU_7_1_EAX], &unused, &unused, &unused);
  if (at[CPU_1_ECX] & OSXSAVE) __asm__ volatile("xgetbv" : "=a"(at[CPU_XCR0]) : "c"(0) : "edx");
#elif defined(__aarch64__)
  words.at[CPU_HWCAP] = (uint32_t)getauxval(AT_HWCAP);
  words.at[CPU_HWCAP2] = (uint32_t)getauxval(AT_HWCAP2);
#endif
  return words;
}

static bool belongs_to(const Feature *feature, const char *triple) {
  return strncmp(triple, feature->architectures, strlen(feature->architectures)) == 0;
}

static bool is_present(const Feature *feature, const CpuWords *here) {
  for (int k = 0; k < CPU_WORD_COUNT; k++)
    if (feature->needs.at[k] & ~here->at[k]) return false;
  return true;
}

const char *cairn_cpu_feature_at(const CpuWords *here, int position) {
  if (position >= FEATURE_COUNT) return NULL;
  const Feature *feature = &FEATURES[position];
  return belongs_to(feature, HOST) && is_present(feature, here) ? feature->name : "";
}

bool cairn_cpu_triple_is(const char *triple, const char *architecture) {
  size_t length = strcspn(triple, "-");
  return length == strlen(architecture) && memcmp(triple, architecture, length) == 0;
}

FileFormat cairn_file_format(const char *triple) {
  if (strstr(triple, "-windows")) return FORMAT_COFF;
  if (strstr(triple, "-apple-")) return FORMAT_MACH_O;
  return cairn_cpu_triple_is(triple, "wasm32") ? FORMAT_WASM : FORMAT_ELF;
}

bool cairn_cpu_runs_triple(const char *triple) {
  return cairn_cpu_triple_is(triple, HOST) && cairn_file_format(triple) == HOST_FORMAT;
}

static const Feature *find_feature(const char *triple, const char *item) {
  size_t length = strcspn(item, ",");
  for (const Feature *feature = FEATURES; feature < FEATURES + FEATURE_COUNT; feature++)
    if (*item == '+' && belongs_to(feature, triple) && strlen(feature->name) == length - 1 &&
        memcmp(feature->name, item + 1, length - 1) == 0)
      return feature;
  return NULL;
}

static const char *next_item(const char *item) {
  item += strcspn(item, ",");
  return item + (*item == ',');
}

const char *cairn_cpu_find_missing(const char *triple, const char *features, const CpuWords *here) {
  for (const char *item = features; *item; item = next_item(item)) {
    const Feature *feature = find_feature(triple, item);
    if (!feature || (here && !is_present(feature, here))) return item;
  }
  return NULL;
}

CpuWords cairn_cpu_needs(const char *triple, const char *features) {
  CpuWords needs = {{0}};
  for (const char *item = features; *item; item = next_item(item)) {
    const Feature *feature = find_feature(triple, item);
    for (int k = 0; feature && k < CPU_WORD_COUNT; k++) needs.at[k] |= feature->needs.at[k];
  }
  return needs;
}
