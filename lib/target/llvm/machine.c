// The machines that Cairn compiles for.
//
// LLVM is given an architecture's baseline and an explicit list of features. A CPU's name only
// tunes the code. So the list is exactly what the code may use, and what the loader checks.

#include "target/llvm/machine.h"

#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "runtime/cpu.h"
#include "target/llvm/llvm.h"

typedef struct Cpu {
  const char *architecture, *name, *features;
  int l1_kb, l2_kb;
} Cpu;

#define V1 "+sse2"
#define V2 V1 ",+sse3,+ssse3,+sse4.1,+sse4.2,+popcnt"
#define V3 V2 ",+avx,+avx2,+fma,+f16c,+bmi,+bmi2"
#define V4 V3 ",+avx512f,+avx512cd,+avx512dq,+avx512bw,+avx512vl"
#define ICELAKE V4 ",+avx512vnni,+avx512vbmi"

/// The first of each architecture is its baseline.
static const Cpu cpus[] = {
    {"x86_64", "x86-64", V1, 32, 256},
    {"x86_64", "x86-64-v2", V2, 32, 256},
    {"x86_64", "x86-64-v3", V3, 32, 512},
    {"x86_64", "x86-64-v4", V4, 32, 1024},
    {"x86_64", "nehalem", V2, 32, 256},
    {"x86_64", "sandybridge", V2 ",+avx", 32, 256},
    {"x86_64", "haswell", V3, 32, 256},
    {"x86_64", "broadwell", V3, 32, 256},
    {"x86_64", "skylake", V3, 32, 256},
    {"x86_64", "alderlake", V3 ",+avxvnni", 48, 1280},
    {"x86_64", "skylake-avx512", V4, 32, 1024},
    {"x86_64", "cascadelake", V4 ",+avx512vnni", 32, 1024},
    {"x86_64", "icelake-client", ICELAKE, 48, 512},
    {"x86_64", "icelake-server", ICELAKE, 48, 1280},
    {"x86_64", "sapphirerapids", ICELAKE ",+avx512bf16,+avxvnni", 48, 2048},
    {"x86_64", "emeraldrapids", ICELAKE ",+avx512bf16,+avxvnni", 48, 2048},
    {"x86_64", "znver1", V3, 32, 512},
    {"x86_64", "znver2", V3, 32, 512},
    {"x86_64", "znver3", V3, 32, 512},
    {"x86_64", "znver4", ICELAKE ",+avx512bf16", 32, 1024},
    {"x86_64", "znver5", ICELAKE ",+avx512bf16,+avxvnni", 48, 1024},
    {"aarch64", "generic", "+neon", 32, 512},
    {"aarch64", "cortex-a53", "+neon", 32, 128},
    {"aarch64", "cortex-a72", "+neon", 32, 256},
    {"aarch64", "cortex-a76", "+neon", 64, 512},
    {"aarch64", "neoverse-n1", "+neon", 64, 1024},
    {"aarch64", "neoverse-v1", "+neon", 64, 1024},
    {"aarch64", "neoverse-v2", "+neon", 64, 1024},
};

/// A NULL name finds the baseline.
static const Cpu *find_cpu(const char *triple, const char *name) {
  for (int k = 0; k < COUNT_OF(cpus); k++)
    if (cairn_cpu_triple_is(triple, cpus[k].architecture) &&
        (!name || strcmp(name, cpus[k].name) == 0))
      return &cpus[k];
  return NULL;
}

static const char *take_message(Context *ctx, char *message) {
  const char *copy = arena_copy_text(ctx->arena, message, strlen(message));
  LLVMDisposeMessage(message);
  return copy;
}

/// Artifacts are ELF files, for Linux or for no system at all.
static bool is_supported(const char *triple) {
  static const char *const endings[] = {
      "-unknown-linux-gnu", "-pc-linux-gnu",     "-unknown-linux-musl",  "-pc-linux-musl",
      "-unknown-linux",     "-unknown-none-elf", "-unknown-unknown-elf", "",
  };
  const char *ending = triple + strcspn(triple, "-");
  for (int k = 0; k < COUNT_OF(endings); k++)
    if (strcmp(ending, endings[k]) == 0) return find_cpu(triple, NULL);
  return false;
}

static bool refuse_triple(Context *ctx, Fault fault, const char *triple) {
  return fail_as(ctx, fault, NULL,
                 "cannot compile for the target '%s'\n"
                 "  the targets are x86_64-linux-gnu and aarch64-linux-gnu",
                 triple);
}

static bool refuse_cpu(Context *ctx, const char *triple, const char *name) {
  Text known = {.arena = ctx->arena};
  for (int k = 0; k < COUNT_OF(cpus); k++)
    if (cairn_cpu_triple_is(triple, cpus[k].architecture))
      text_printf(&known, "%s%s", known.length ? ", " : "", cpus[k].name);
  return fail_as(ctx, FAULT_USAGE, NULL, "there is no CPU '%s' for %s\n  the CPUs are %s", name,
                 triple, text_string(&known));
}

static int cache_bytes(int query, int fallback) {
  long bytes = sysconf(query);
  return bytes > 0 && bytes <= INT32_MAX ? (int)bytes : fallback;
}

static void describe_host(Context *ctx, Target *target) {
  Text features = {.arena = ctx->arena};
  CpuFeature feature;
  for (int k = 0; cairn_cpu_feature_at(k, &feature); k++)
    if (feature.present) text_printf(&features, "%s+%s", features.length ? "," : "", feature.name);
  target->cpu = take_message(ctx, LLVMGetHostCPUName());
  target->features = text_string(&features);
  target->l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, target->l1_bytes);
  target->l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, target->l2_bytes);
}

bool llvm_find_target(Context *ctx, const char *triple, const char *cpu, Target *target) {
  const char *given = triple ? triple : take_message(ctx, LLVMGetDefaultTargetTriple());
  triple = take_message(ctx, LLVMNormalizeTargetTriple(given));
  if (!is_supported(triple)) return refuse_triple(ctx, FAULT_USAGE, given);
  if (cpu && strcmp(cpu, "native") == 0) cpu = NULL;
  const Cpu *found = find_cpu(triple, cpu);
  if (!found) return refuse_cpu(ctx, triple, cpu);

  *target = (Target){.triple = triple,
                     .cpu = found->name,
                     .features = found->features,
                     .l1_bytes = found->l1_kb * 1024,
                     .l2_bytes = found->l2_kb * 1024,
                     .index_bits = 64};
  if (!cpu && cairn_cpu_runs_triple(triple)) describe_host(ctx, target);
  const char *features = target->features;
  target->vector_bits = strstr(features, "+avx512bw") ? 512 : strstr(features, "+avx") ? 256 : 128;
  target->registers = target->vector_bits == 512 || strstr(features, "+neon") ? 32 : 16;
  return true;
}

bool settle_target(Op *module) {
  Target target = target_of(module);
  if (!is_supported(target.triple)) return refuse_triple(module->ctx, FAULT_INPUT, target.triple);
  const Cpu *cpu = find_cpu(target.triple, target.cpu);
  if (!*target.features && cpu) set_text(module, "features", cpu->features);
  const char *unknown = cairn_cpu_find_missing(target.triple, target.features, false);
  return !unknown || fail(module->ctx, module->location, "the target %s has no feature '%.*s'",
                          target.triple, (int)strcspn(unknown, ","), unknown);
}

const char *tuning_of(Target target) {
  return find_cpu(target.triple, target.cpu) ? target.cpu : "generic";
}

#define INITIALIZE(Architecture)                                                                   \
  LLVMInitialize##Architecture##TargetInfo();                                                      \
  LLVMInitialize##Architecture##Target();                                                          \
  LLVMInitialize##Architecture##TargetMC();                                                        \
  LLVMInitialize##Architecture##AsmParser();                                                       \
  LLVMInitialize##Architecture##AsmPrinter()

static void initialize_llvm(void) {
  INITIALIZE(X86);
  INITIALIZE(AArch64);
}

LLVMTargetMachineRef create_machine(Target target) {
  // LLVM's registry of targets is the process's, and must not be filled by two threads at once.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_llvm);
  LLVMTargetRef generator = NULL;
  LLVMGetTargetFromTriple(target.triple, &generator, NULL);
  return LLVMCreateTargetMachine(generator, target.triple, find_cpu(target.triple, NULL)->name,
                                 target.features, LLVMCodeGenLevelDefault, LLVMRelocPIC,
                                 LLVMCodeModelSmall);
}
