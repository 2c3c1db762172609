// From functions to machine code. All that touches Cairn's IR happens on the calling thread. Then
// each unit, which has an LLVM context of its own, is optimised and compiled as a task.

#include "target/llvm/unit.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/BitReader.h>
#include <llvm-c/BitWriter.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Linker.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

#include "cairn/runtime.h"
#include "prelude.ll.text"
#include "support/integer.h"
#include "target/llvm/fatal.h"
#include "target/llvm/gate.h"
#include "target/llvm/invariants.h"
#include "target/llvm/machine.h"
#include "target/llvm/translate.h"
#include "target/llvm/windows.h"

/// Cairn's passes have shaped the loops. LLVM only tidies up before it selects instructions.
static const char llvm_passes[] =
    "always-inline,globaldce,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

enum {
  LEAST_OPS_PER_UNIT = 1500,
  MOST_UNITS = 64,
  // LLVM's best register allocator takes quadratic time. A function of this many ops is a list of
  // thousands of calls, which loses little by the quick one.
  VAST_FUNCTION = 20000,
  // An entry with no loop runs each op once, so the quick one costs it about a microsecond for
  // this many, where the best takes a tenth of a second.
  LONG_ENTRY = 1000,
};

typedef struct Unit {
  LLVMContextRef llvm;
  LLVMModuleRef module;
  const char *features, *tuning;
  FileFormat format;
  const char *stack_probe; // for Windows
  LLVMTargetMachineRef machine;
  Product product;
  LLVMMemoryBufferRef output;
  char error[512]; // the first, or ""
  bool lacked_memory;
} Unit;

typedef VEC(Unit *) Units;

static void record_error(Unit *unit, const char *message) {
  if (!unit->error[0]) snprintf(unit->error, sizeof unit->error, "%s", message);
}

static void record_diagnostic(LLVMDiagnosticInfoRef info, void *unit) {
  if (LLVMGetDiagInfoSeverity(info) != LLVMDSError) return;
  char *message = LLVMGetDiagInfoDescription(info);
  record_error(unit, message);
  LLVMDisposeMessage(message);
}

static bool is_text(Product product) {
  return product == PRODUCT_ASSEMBLY || product == PRODUCT_IR;
}

static Unit *add_unit(Units *units, const Artifact *artifact, Target target, Product product,
                      LLVMCodeGenOptLevel level, const char *text) {
  Context *ctx = artifact->ctx;
  Unit *unit = NEW(ctx->arena, Unit);
  PUSH(ctx->arena, *units, unit);
  unit->features = code_features(ctx->arena, target);
  unit->tuning = tuning_of(ctx->arena, target);
  unit->format = format_of(artifact);
  unit->stack_probe = stack_probe_symbol(artifact);
  unit->product = product;
  unit->machine = create_machine(target, level);
  unit->llvm = LLVMContextCreate();
  LLVMContextSetDiagnosticHandler(unit->llvm, record_diagnostic, unit);
  LLVMMemoryBufferRef source =
      LLVMCreateMemoryBufferWithMemoryRange(text, strlen(text), artifact->name, true);
  char *message = NULL;
  if (LLVMParseIRInContext(unit->llvm, source, &unit->module, &message)) {
    fail_as(ctx, FAULT_BUG, NULL, "LLVM cannot read the prelude: %s", message);
    LLVMDisposeMessage(message);
    return unit;
  }
  LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(unit->machine);
  LLVMSetModuleDataLayout(unit->module, layout);
  LLVMDisposeTargetData(layout);
  LLVMSetTarget(unit->module, target.triple);
  LLVMContextSetDiscardValueNames(unit->llvm, product != PRODUCT_IR);
  return unit;
}

static int count_ops(const Op *root) {
  int count = 0;
  FOR_NESTED (op, root) count++;
  return count;
}

static bool has_loop(const Op *function) {
  FOR_NESTED (op, function)
    if (op->kind == OP_FOR || op->kind == OP_LOOP) return true;
  return false;
}

/// The quick register allocator takes more stack and more code, which small targets lack.
static bool is_vast(const Catalog *catalog, const Op *function, int ops) {
  return ops >= VAST_FUNCTION ||
         (ops >= LONG_ENTRY && catalog_is_exported(catalog, function) &&
          target_of(catalog->module).index_bits == 64 && !has_loop(function));
}

/// The next level adds only a second scheduler, whose work every x86 processor does by itself.
static LLVMCodeGenOptLevel usual_level(Target target) {
  return family_of(target) == FAMILY_X86 ? LLVMCodeGenLevelLess : LLVMCodeGenLevelDefault;
}

static void translate_variant(const Catalog *catalog, Product product, Units *units) {
  Context *ctx = catalog->module->ctx;
  int64_t share = max_int(LEAST_OPS_PER_UNIT, count_ops(catalog->module) / MOST_UNITS), taken = 0;
  Target target = target_of(catalog->module);
  Unit *unit = NULL;
  FOR_OPS (function, body_of(catalog->module)) {
    int ops = count_ops(function);
    bool is_hurried = !is_text(product) && is_vast(catalog, function, ops);
    if (!unit || is_hurried || (!is_text(product) && taken >= share)) {
      unit = add_unit(units, catalog->artifact, target, product,
                      is_hurried ? LLVMCodeGenLevelNone : usual_level(target), prelude_ll_text);
      taken = 0;
    }
    if (ctx->failed) break;
    translate_function(catalog, unit->module, function);
    taken += is_hurried ? share : ops;
  }
}

static void add_gate(const Artifact *artifact, Product product, Units *units) {
  Context *ctx = artifact->ctx;
  Target target = target_of(artifact->variants.items[0]->module);
  if (family_of(target) == FAMILY_X86) target.features = "+sse2";
  if (family_of(target) == FAMILY_AARCH64) target.features = "+neon";
  Unit *unit = add_unit(units, artifact, target, product, LLVMCodeGenLevelDefault,
                        arena_printf(ctx->arena, "%s%s", prelude_ll_text, gate_source(artifact)));
  if (ctx->failed) return;
  name_exports(artifact, unit->module);
  if (product == PRODUCT_OBJECTS) add_data(artifact, unit->module);
}

static void set_function_option(LLVMValueRef function, const char *name, const char *value) {
  LLVMContextRef llvm = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateStringAttribute(llvm, name, strlen(name), value, strlen(value)));
}

/// Both systems' conventions require that a stack can be walked.
static void follow_conventions(const Unit *unit, LLVMValueRef function) {
  enum { AT_ANY_INSTRUCTION = 2 };
  if (unit->format == FORMAT_MACH_O) set_function_option(function, "frame-pointer", "non-leaf");
  if (unit->format != FORMAT_COFF) return;
  unsigned tables = LLVMGetEnumAttributeKindForName("uwtable", strlen("uwtable"));
  LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                          LLVMCreateEnumAttribute(unit->llvm, tables, AT_ANY_INSTRUCTION));
  set_function_option(function, "probe-stack", unit->stack_probe);
}

static void set_function_options(const Unit *unit) {
  for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
       function = LLVMGetNextFunction(function)) {
    add_attribute(function, LLVMAttributeFunctionIndex, "nounwind");
    if (LLVMIsDeclaration(function)) continue;
    set_function_option(function, "target-features", unit->features);
    set_function_option(function, "tune-cpu", unit->tuning);
    // Tuning for some processors would otherwise split 512-bit vectors in two.
    set_function_option(function, "prefer-vector-width", "512");
    follow_conventions(unit, function);
  }
}

static void run_passes(void *data) {
  Unit *unit = data;
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(unit->module, llvm_passes, unit->machine, options);
  LLVMDisposePassBuilderOptions(options);
  if (!error) return;
  char *message = LLVMGetErrorMessage(error);
  record_error(unit, message);
  LLVMDisposeErrorMessage(message);
}

static void optimise(Unit *unit) {
  char *message = NULL;
  if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message)) record_error(unit, message);
  LLVMDisposeMessage(message);
  if (unit->error[0]) return;
  call_llvm_apart(run_passes, unit); // the pass manager's timers are in such a list
  hide_invariants(unit->module);
}

static void generate(Unit *unit) {
  char *text = NULL;
  if (unit->product == PRODUCT_IR) {
    text = LLVMPrintModuleToString(unit->module);
    unit->output = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
  } else {
    LLVMCodeGenFileType type = is_text(unit->product) ? LLVMAssemblyFile : LLVMObjectFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &text,
                                            &unit->output))
      record_error(unit, text);
  }
  LLVMDisposeMessage(text);
  unit->lacked_memory = !unit->output && !unit->error[0]; // LLVM does not report this one
}

static void dispose_unit(Unit *unit) {
  LLVMContextRef llvm = unit->llvm;
  if (!llvm) return;
  unit->llvm = NULL;
  LLVMContextDispose(llvm); // and with it the module
  LLVMDisposeTargetMachine(unit->machine);
}

static void compile_unit(void *units, int64_t index, int32_t worker) {
  (void)worker;
  Unit *unit = ((Units *)units)->items[index];
  GUARDED(guard, NULL) {
    record_error(unit, guard.cause);
    unit->lacked_memory = !*guard.cause;
    if (guard.from_llvm) unit->llvm = NULL;
    return;
  }
  USING_LLVM;
  optimise(unit);
  if (!unit->error[0]) generate(unit);
  dispose_unit(unit);
}

bool is_one_unit(const Artifact *artifact) {
  return !artifact->recipe.is_shared &&
         (format_of(artifact) == FORMAT_COFF || format_of(artifact) == FORMAT_MACH_O);
}

/// Moves all code into the last unit, the gate's. A function keeps the features of its variant.
static Units join_units(Units units) {
  Unit *whole = units.items[units.count - 1];
  for (int k = 0; k < units.count - 1 && !whole->error[0]; k++) {
    LLVMMemoryBufferRef bitcode = LLVMWriteBitcodeToMemoryBuffer(units.items[k]->module);
    LLVMModuleRef part;
    if (LLVMParseBitcodeInContext2(whole->llvm, bitcode, &part) ||
        LLVMLinkModules2(whole->module, part))
      record_error(whole, "its units cannot be joined");
    LLVMDisposeMemoryBuffer(bitcode);
    dispose_unit(units.items[k]);
  }
  return (Units){units.items + units.count - 1, 1, 1};
}

static void compile_all(Units units) {
  cairn_pool *pool = cairn_pool_create((int32_t)min_int(cairn_default_workers(), units.count));
  if (pool)
    cairn_pool_run(pool, compile_unit, &units, units.count);
  else
    for (int k = 0; k < units.count; k++) compile_unit(&units, k, 0);
  cairn_pool_destroy(pool);
}

/// Units are translated in turn, so only the last can be torn.
static void dispose_units(void *list) {
  Units units = *(Units *)list;
  if (is_llvm_torn() && units.count) units.count--;
  FOR_EACH (unit, units) {
    LLVMDisposeMemoryBuffer(unit->output);
    unit->output = NULL;
    dispose_unit(unit);
  }
}

Blobs compile_units(const Artifact *artifact, Product product) {
  Context *ctx = artifact->ctx;
  Units units = {0};
  USING_LLVM;
  DEFER(dispose_units, &units);
  check_externals(artifact->externals,
                  AS_SOURCE | AS_OBJECT | (product == PRODUCT_OBJECTS_FOR_JIT ? AS_POINTER : 0),
                  "a file\n  run the model without compiling it first");
  FOR_EACH (catalog, artifact->variants) {
    if (settle_target(catalog->module)) translate_variant(catalog, product, &units);
  }
  if (!ctx->failed && !is_text(product)) add_gate(artifact, product, &units);
  bool is_joined = product == PRODUCT_OBJECTS && is_one_unit(artifact);
  if (is_joined && artifact->externals.ops.count)
    fail(ctx, NULL,
         "an external generator's code can be put into an object only for ELF\n"
         "  try: --emit c");
  FOR_EACH (unit, units)
    if (!ctx->failed) set_function_options(unit);
  if (!ctx->failed) compile_all(is_joined ? join_units(units) : units);
  Blobs products = {0};
  FOR_EACH (unit, units) {
    if (unit->lacked_memory) escape(NULL);
    if (unit->error[0]) fail_as(ctx, FAULT_BUG, NULL, "LLVM refused the code: %s", unit->error);
    if (unit->output)
      PUSH(ctx->arena, products,
           blob_copy(ctx, LLVMGetBufferStart(unit->output), LLVMGetBufferSize(unit->output)));
  }
  if (!ctx->failed && !is_text(product)) add_external_objects(artifact, &products);
  return ctx->failed ? (Blobs){0} : products;
}
