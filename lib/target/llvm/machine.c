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
#include "target/llvm/fatal.h"
#include "target/llvm/library.h"
#include "target/llvm/llvm.h"

typedef struct Architecture {
  const char *name;
  Family family;
  int index_bits;
  const char *systems; // what may follow the name in a normalised triple, each between spaces
  const char *example;
} Architecture;

#define ELF_SYSTEMS                                                                                \
  "  -unknown-linux-gnu -pc-linux-gnu -unknown-linux-musl -pc-linux-musl -unknown-linux "          \
  "-unknown-none-elf -unknown-unknown-elf "

static const Architecture architectures[] = {
    {"x86_64", FAMILY_X86, 64, ELF_SYSTEMS, "-linux-gnu"},
    {"x86_64", FAMILY_X86, 64, " -pc-windows-msvc -pc-windows-gnu -w64-windows-gnu ",
     "-pc-windows-msvc"},
    {"aarch64", FAMILY_AARCH64, 64, ELF_SYSTEMS, "-linux-gnu"},
    {"aarch64", FAMILY_AARCH64, 64, " -apple-macos -apple-macosx -apple-ios ", "-apple-macos"},
    {"wasm32", FAMILY_WASM, 32,
     "  -unknown-unknown -unknown-wasi -unknown-wasip1 -unknown-emscripten ", ""},
    {"thumbv7m", FAMILY_CORTEX_M, 32, " -unknown-none-eabi ", "-none-eabi"},
    {"thumbv7em", FAMILY_CORTEX_M, 32, " -unknown-none-eabi -unknown-none-eabihf ", "-none-eabihf"},
    {"thumbv8m.main", FAMILY_CORTEX_M, 32, " -unknown-none-eabi -unknown-none-eabihf ",
     "-none-eabihf"},
};

// LLVM's own default names whoever built it, as in x86_64-redhat-linux-gnu.
#if defined(__x86_64__)
#define HOST_TRIPLE "x86_64-pc-linux-gnu"
#else
#define HOST_TRIPLE "aarch64-unknown-linux-gnu"
#endif

/// A NULL name finds the default.
static const Processor *find_cpu(const char *triple, const char *name) {
  for (const Processor *cpu = PROCESSORS; cpu->name; cpu++)
    if (cairn_cpu_triple_is(triple, cpu->architecture) && (!name || strcmp(name, cpu->name) == 0))
      return cpu;
  return NULL;
}

static void dispose_message(void *message) { LLVMDisposeMessage(message); }

static const char *take_message(Context *ctx, char *message) {
  if (!message) escape(NULL);
  DEFER(dispose_message, message);
  return arena_copy_text(ctx->arena, message, strlen(message));
}

/// Apple's triples end with the oldest version of the system that may run the code.
static int version_at(const char *triple) {
  int at = (int)strlen(triple);
  while (cairn_file_format(triple) == FORMAT_MACH_O && strchr("0123456789.", triple[at - 1])) at--;
  return at;
}

/// Apple has other names for AArch64 and for macOS, and its linker wants a version.
static const char *normalise_triple(Context *ctx, const char *given) {
  const char *triple = take_message(ctx, LLVMNormalizeTargetTriple(given));
  if (cairn_file_format(triple) != FORMAT_MACH_O) return triple;
  if (cairn_cpu_triple_is(triple, "arm64"))
    triple = arena_printf(ctx->arena, "aarch64%s", strchr(triple, '-'));
  if (strcmp(triple, "aarch64-apple-darwin") == 0) triple = "aarch64-apple-macos";
  if (triple[version_at(triple)]) return triple;
  return arena_printf(ctx->arena, "%s%s", triple, strstr(triple, "-ios") ? "14.0" : "11.0");
}

/// NULL for a triple that Cairn does not compile for.
static const Architecture *find_architecture(Context *ctx, const char *triple) {
  int start = (int)strcspn(triple, "-");
  const char *system =
      arena_printf(ctx->arena, " %.*s ", version_at(triple) - start, triple + start);
  for (int k = 0; k < COUNT_OF(architectures); k++)
    if (cairn_cpu_triple_is(triple, architectures[k].name) && !strchr(triple, ' ') &&
        strstr(architectures[k].systems, system))
      return &architectures[k];
  return NULL;
}

static bool refuse_triple(Context *ctx, Fault fault, const char *triple) {
  Text known = {.arena = ctx->arena};
  for (int k = 0; k < COUNT_OF(architectures); k++)
    text_printf(&known, "%s%s%s", k ? ", " : "", architectures[k].name, architectures[k].example);
  return fail_as(ctx, fault, NULL,
                 "cannot compile for the target '%s'\n  the targets are %s\n"
                 "  for any other, try --emit c",
                 triple, text_string(&known));
}

static bool refuse_cpu(Context *ctx, const char *triple, const char *name) {
  Text known = {.arena = ctx->arena};
  for (const Processor *cpu = PROCESSORS; cpu->name; cpu++)
    if (cairn_cpu_triple_is(triple, cpu->architecture))
      text_printf(&known, "%s%s", known.length ? ", " : "", cpu->name);
  return fail_as(ctx, FAULT_USAGE, NULL, "there is no CPU '%s' for %s\n  the CPUs are %s", name,
                 triple, text_string(&known));
}

static int cache_bytes(int query, int fallback) {
  long bytes = sysconf(query);
  return bytes > 0 && bytes <= INT32_MAX ? (int)bytes : fallback;
}

static void describe_host(Context *ctx, Target *target) {
  Text features = {.arena = ctx->arena};
  CpuWords here = cairn_cpu_probe();
  const char *name;
  for (int k = 0; (name = cairn_cpu_feature_at(&here, k)); k++)
    if (*name) text_printf(&features, "%s+%s", features.length ? "," : "", name);
  target->cpu = take_message(ctx, LLVMGetHostCPUName());
  target->features = text_string(&features);
  target->l1_bytes = cache_bytes(_SC_LEVEL1_DCACHE_SIZE, target->l1_bytes);
  target->l2_bytes = cache_bytes(_SC_LEVEL2_CACHE_SIZE, target->l2_bytes);
}

static bool describe_cpu(Context *ctx, const char *triple, const char *name, Target *target) {
  if (name && strcmp(name, "native") == 0) name = NULL;
  if (!name && strstr(triple, "-apple-macos")) name = "apple-m1"; // the oldest that runs it
  const Processor *cpu = find_cpu(triple, name);
  if (!cpu && name && name[0] == 'v')
    cpu = find_cpu(triple, arena_printf(ctx->arena, "x86-64-%s", name));
  if (!cpu) return refuse_cpu(ctx, triple, name);

  *target = (Target){.triple = triple,
                     .cpu = cpu->name,
                     .features = cpu->features,
                     .l1_bytes = cpu->l1_kb * 1024,
                     .l2_bytes = cpu->l2_kb * 1024,
                     .index_bits = find_architecture(ctx, triple)->index_bits};
  // A core's floating-point unit is optional, and only the ABI that needs one vouches for it.
  if (strstr(triple, "-eabi") && !strstr(triple, "-eabihf")) target->features = "+soft-float";
  if (!name && cairn_cpu_runs_triple(triple)) describe_host(ctx, target);
  describe_vectors(target);
  return true;
}

/// Wider vectors first, and then the longer list of features.
static bool is_more_capable(Target a, Target b) {
  if (a.vector_bits != b.vector_bits) return a.vector_bits > b.vector_bits;
  return strlen(a.features) > strlen(b.features);
}

/// A CPU with the features of an earlier one would never be chosen.
static void insert_target(Context *ctx, Targets *targets, Target target) {
  FOR_EACH (other, *targets)
    if (strcmp(other.features, target.features) == 0) return;
  PUSH(ctx->arena, *targets, target);
  for (int k = targets->count - 1; k > 0 && is_more_capable(target, targets->items[k - 1]); k--) {
    targets->items[k] = targets->items[k - 1];
    targets->items[k - 1] = target;
  }
}

Targets llvm_find_targets(Context *ctx, const char *triple, const char *names) {
  if (!need_llvm(ctx)) return (Targets){0};
  USING_LLVM;
  const char *given = triple ? triple : HOST_TRIPLE;
  triple = normalise_triple(ctx, given);
  const Architecture *architecture = find_architecture(ctx, triple);
  if (!architecture) refuse_triple(ctx, FAULT_USAGE, given);
  Targets targets = {0};
  for (const char *at = names ? names : "native"; architecture && *(at += strspn(at, ", "));) {
    const char *name = arena_copy_text(ctx->arena, at, strcspn(at, ", "));
    at += strlen(name);
    Target target = {0};
    if (describe_cpu(ctx, triple, name, &target)) insert_target(ctx, &targets, target);
    if (targets.count > 1 && !can_probe(target))
      fail_as(ctx, FAULT_USAGE, NULL,
              "--cpu takes a list only for x86-64, and for AArch64 with Linux; name one CPU");
  }
  if (!targets.count) refuse_cpu(ctx, triple, names ? names : "native");
  return ctx->failed ? (Targets){0} : targets;
}

bool llvm_runs_here(Target target) {
  CpuWords here = cairn_cpu_probe();
  return cairn_cpu_runs_triple(target.triple) &&
         !cairn_cpu_find_missing(target.triple, target.features, &here);
}

bool settle_target(Op *module) {
  Target target = target_of(module);
  const Architecture *architecture = find_architecture(module->ctx, target.triple);
  if (!architecture) return refuse_triple(module->ctx, FAULT_INPUT, target.triple);
  if (target.index_bits > architecture->index_bits)
    return fail(module->ctx, module->location, "the module has %d-bit indices, too wide for %s",
                target.index_bits, target.triple);
  const char *unknown = cairn_cpu_find_missing(target.triple, target.features, NULL);
  return !unknown || fail(module->ctx, module->location, "the target %s has no feature '%.*s'",
                          target.triple, (int)strcspn(unknown, ","), unknown);
}

Family family_of(Target target) {
  const Architecture *architecture = architectures;
  while (!cairn_cpu_triple_is(target.triple, architecture->name)) architecture++;
  return architecture->family;
}

bool can_probe(Target target) {
  return family_of(target) == FAMILY_X86 ||
         (family_of(target) == FAMILY_AARCH64 && strstr(target.triple, "-linux"));
}

const char *tuning_of(Arena *arena, Target target) {
  if (!find_cpu(target.triple, target.cpu)) return "generic";
  return arena_copy_text(arena, target.cpu, strcspn(target.cpu, "+"));
}

const char *code_features(Arena *arena, Target target) {
  // Erratum 835769 spoils a 64-bit multiply-add after a load, and any core may be a Cortex-A53
  // unless the code needs more than that has.
  bool may_be_a53 = family_of(target) == FAMILY_AARCH64 && !target_has_feature(target, "dotprod");
  return may_be_a53 ? arena_printf(arena, "%s,+fix-cortex-a53-835769", target.features)
                    : target.features;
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
  INITIALIZE(WebAssembly);
  INITIALIZE(ARM);
}

LLVMTargetMachineRef create_machine(Target target, LLVMCodeGenOptLevel level) {
  // LLVM's registry of targets is the process's, and must not be filled by two threads at once.
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, initialize_llvm);
  LLVMTargetRef generator = NULL;
  LLVMGetTargetFromTriple(target.triple, &generator, NULL);
  Family family = family_of(target);
  const char *baseline = family == FAMILY_X86    ? "x86-64"
                         : family == FAMILY_WASM ? "mvp"
                                                 : "generic";
  bool is_fixed = family == FAMILY_WASM || family == FAMILY_CORTEX_M;
  return LLVMCreateTargetMachine(generator, target.triple, baseline, target.features, level,
                                 is_fixed ? LLVMRelocStatic : LLVMRelocPIC, LLVMCodeModelSmall);
}
