// The compiler enables no feature but those below, so the loader can check all that a model needs.

#include "runtime/cpu.h"

#include <string.h>

#if defined(__x86_64__)
#define HOST "x86_64"
#define HAS_X86(name) (__builtin_cpu_supports(name) != 0)
#elif defined(__aarch64__)
#define HOST "aarch64"
#define HAS_X86(name) false
#else
#define HOST "unknown"
#define HAS_X86(name) false
#endif

#define X86(name) {"x86_64", name, HAS_X86(name)}

bool cairn_cpu_feature_at(int position, CpuFeature *feature) {
  const CpuFeature features[] = {
      X86("sse2"),       X86("sse3"),
      X86("ssse3"),      X86("sse4.1"),
      X86("sse4.2"),     X86("popcnt"),
      X86("avx"),        X86("avx2"),
      X86("fma"),        X86("f16c"),
      X86("bmi"),        X86("bmi2"),
      X86("avxvnni"),    X86("avx512f"),
      X86("avx512cd"),   X86("avx512dq"),
      X86("avx512bw"),   X86("avx512vl"),
      X86("avx512vnni"), X86("avx512vbmi"),
      X86("avx512bf16"), {"aarch64", "neon", cairn_cpu_runs_triple("aarch64")},
  };
  if ((size_t)position >= sizeof features / sizeof features[0]) return false;
  *feature = features[position];
  return true;
}

bool cairn_cpu_triple_is(const char *triple, const char *architecture) {
  size_t length = strcspn(triple, "-");
  return length == strlen(architecture) && memcmp(triple, architecture, length) == 0;
}

bool cairn_cpu_runs_triple(const char *triple) { return cairn_cpu_triple_is(triple, HOST); }

static bool has_feature(const char *triple, const char *name, size_t length, bool here) {
  CpuFeature feature;
  for (int k = 0; cairn_cpu_feature_at(k, &feature); k++)
    if (cairn_cpu_triple_is(triple, feature.architecture) && strlen(feature.name) == length &&
        memcmp(feature.name, name, length) == 0)
      return feature.present || !here;
  return false;
}

const char *cairn_cpu_find_missing(const char *triple, const char *features, bool here) {
  for (const char *item = features; *item; item += *item == ',') {
    size_t length = strcspn(item, ",");
    if (*item != '+' || !has_feature(triple, item + 1, length - 1, here)) return item;
    item += length;
  }
  return NULL;
}
