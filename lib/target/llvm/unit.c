// From functions to machine code. All that touches Cairn's IR happens on the calling thread. Then
// each unit, which has an LLVM context of its own, is optimised and compiled as a task.

#include "target/llvm/unit.h"

#include <inttypes.h>
#include <llvm-c/Analysis.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdio.h>
#include <string.h>

#include "cairn/runtime.h"
#include "prelude.ll.h"
#include "runtime/format.h"
#include "support/integer.h"
#include "target/llvm/machine.h"
#include "target/llvm/translate.h"

/// Cairn's passes have shaped the loops. LLVM only tidies up before it selects instructions.
static const char llvm_passes[] =
    "always-inline,globaldce,function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg)";

enum { LEAST_OPS_PER_UNIT = 1500, MOST_UNITS = 64 };

typedef struct Unit {
  LLVMContextRef llvm;
  LLVMModuleRef module;
  LLVMTargetMachineRef machine;
  Product product;
  LLVMMemoryBufferRef output;
  char error[512]; // the first, or ""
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

static Unit *create_unit(const Catalog *catalog, Product product) {
  Context *ctx = catalog->module->ctx;
  Target target = target_of(catalog->module);
  Unit *unit = NEW(ctx->arena, Unit);
  *unit = (Unit){LLVMContextCreate(), NULL, create_machine(target), product, NULL, ""};
  LLVMContextSetDiagnosticHandler(unit->llvm, record_diagnostic, unit);
  LLVMMemoryBufferRef source = LLVMCreateMemoryBufferWithMemoryRange(
      prelude_text, strlen(prelude_text), catalog->name, true);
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

static Units translate_module(const Catalog *catalog, UnitOptions options) {
  Context *ctx = catalog->module->ctx;
  int64_t share = max_int(LEAST_OPS_PER_UNIT, count_ops(catalog->module) / MOST_UNITS), taken = 0;
  Units units = {0};
  FOR_OPS (function, body_of(catalog->module)) {
    if (!units.count || (options.divided && taken >= share)) {
      PUSH(ctx->arena, units, create_unit(catalog, options.product));
      taken = 0;
    }
    if (ctx->failed) break;
    translate_function(catalog, units.items[units.count - 1]->module, function);
    taken += count_ops(function);
  }
  return units;
}

static void set_function_option(LLVMValueRef function, const char *name, const char *value) {
  LLVMContextRef llvm = LLVMGetTypeContext(LLVMTypeOf(function));
  LLVMAddAttributeAtIndex(
      function, LLVMAttributeFunctionIndex,
      LLVMCreateStringAttribute(llvm, name, strlen(name), value, strlen(value)));
}

static void set_function_options(const Unit *unit, Target target) {
  for (LLVMValueRef function = LLVMGetFirstFunction(unit->module); function;
       function = LLVMGetNextFunction(function)) {
    add_attribute(function, LLVMAttributeFunctionIndex, "nounwind");
    if (LLVMIsDeclaration(function)) continue;
    set_function_option(function, "target-features", target.features);
    set_function_option(function, "tune-cpu", tuning_of(target));
    // Tuning for some processors would otherwise split 512-bit vectors in two.
    set_function_option(function, "prefer-vector-width", "512");
  }
}

/// The weights get a section that takes no room in the object, and are written into the finished
/// file: see output.c.
static void add_data(const Catalog *catalog, const Unit *unit) {
  Text description = describe_module(catalog);
  LLVMValueRef bytes =
      LLVMConstStringInContext2(unit->llvm, description.chars, description.length, true);
  LLVMValueRef global =
      LLVMAddGlobal(unit->module, LLVMTypeOf(bytes), export_symbol(catalog, "description"));
  LLVMSetInitializer(global, bytes);
  LLVMSetGlobalConstant(global, true);
  LLVMSetSection(global, DESCRIPTION_SECTION);

  Text assembly = {.arena = catalog->module->ctx->arena};
  text_printf(&assembly, ".section %s,\"a\",%%nobits\n.balign %d\n", WEIGHTS_SECTION,
              CAIRN_ALIGNMENT);
  FOR_EACH (weight, catalog->weights) {
    const char *symbol = weight_symbol(catalog, weight->number);
    text_printf(&assembly, ".globl %s\n.hidden %s\n%s:\n.zero %" PRId64 "\n", symbol, symbol,
                symbol, round_up((int64_t)weight->blob->size, CAIRN_ALIGNMENT));
  }
  // One real byte after them makes the linker leave a hole for the weights in its output.
  text_printf(&assembly, ".section %s,\"a\",%%progbits,unique,1\n.byte 0\n", WEIGHTS_SECTION);
  LLVMSetModuleInlineAsm2(unit->module, assembly.chars, assembly.length);
}

/// Strength reduction builds addresses anew, and hoists nothing that holds a division by a
/// variable. Behind a freeze it does not see one, so such arithmetic stays out of inner loops.
static void hide_divisions(Unit *unit, LLVMBasicBlockRef block) {
  LLVMBuilderRef builder = LLVMCreateBuilderInContext(unit->llvm);
  for (LLVMValueRef x = LLVMGetFirstInstruction(block); x; x = LLVMGetNextInstruction(x)) {
    LLVMOpcode opcode = LLVMGetInstructionOpcode(x);
    if ((opcode != LLVMUDiv && opcode != LLVMURem) || LLVMIsConstant(LLVMGetOperand(x, 1)))
      continue;
    LLVMPositionBuilderBefore(builder, LLVMGetNextInstruction(x));
    LLVMValueRef frozen = LLVMBuildFreeze(builder, x, "");
    LLVMReplaceAllUsesWith(x, frozen);
    LLVMSetOperand(frozen, 0, x);
  }
  LLVMDisposeBuilder(builder);
}

static void optimise(Unit *unit) {
  char *message = NULL;
  if (LLVMVerifyModule(unit->module, LLVMReturnStatusAction, &message)) record_error(unit, message);
  LLVMDisposeMessage(message);
  if (unit->error[0]) return;
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(unit->module, llvm_passes, unit->machine, options);
  LLVMDisposePassBuilderOptions(options);
  for (LLVMValueRef f = LLVMGetFirstFunction(unit->module); f; f = LLVMGetNextFunction(f))
    for (LLVMBasicBlockRef b = LLVMGetFirstBasicBlock(f); b; b = LLVMGetNextBasicBlock(b))
      hide_divisions(unit, b);
  if (!error) return;
  message = LLVMGetErrorMessage(error);
  record_error(unit, message);
  LLVMDisposeErrorMessage(message);
}

static void generate(Unit *unit) {
  char *text = NULL;
  if (unit->product == PRODUCT_IR) {
    text = LLVMPrintModuleToString(unit->module);
    unit->output = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
  } else {
    LLVMCodeGenFileType type = unit->product == PRODUCT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    if (LLVMTargetMachineEmitToMemoryBuffer(unit->machine, unit->module, type, &text,
                                            &unit->output))
      record_error(unit, text);
  }
  LLVMDisposeMessage(text);
}

static void dispose_unit(Unit *unit) {
  if (!unit->llvm) return;
  LLVMContextDispose(unit->llvm); // and with it the module
  LLVMDisposeTargetMachine(unit->machine);
  unit->llvm = NULL;
}

static void compile_unit(void *units, int64_t index, int32_t worker) {
  (void)worker;
  Unit *unit = ((Units *)units)->items[index];
  optimise(unit);
  if (!unit->error[0]) generate(unit);
  dispose_unit(unit);
}

static void compile_all(Units units) {
  cairn_pool *pool = cairn_pool_create((int32_t)min_int(cairn_default_workers(), units.count));
  if (pool)
    cairn_pool_run(pool, compile_unit, &units, units.count);
  else
    for (int k = 0; k < units.count; k++) compile_unit(&units, k, 0);
  cairn_pool_destroy(pool);
}

const Catalog *prepare_module(Op *module, const char *name) {
  return settle_target(module) ? catalog_create(module, name) : NULL;
}

Products compile_units(const Catalog *catalog, UnitOptions options) {
  Context *ctx = catalog->module->ctx;
  Units units = translate_module(catalog, options);
  if (!ctx->failed) {
    FOR_EACH (unit, units) set_function_options(unit, target_of(catalog->module));
    if (options.has_data) add_data(catalog, units.items[0]);
    compile_all(units);
  }
  Products products = {0};
  FOR_EACH (unit, units) {
    dispose_unit(unit);
    if (unit->error[0]) fail_as(ctx, FAULT_BUG, NULL, "LLVM refused the code: %s", unit->error);
    if (unit->output) PUSH(ctx->arena, products, unit->output);
  }
  if (!ctx->failed) return products;
  dispose_products(products);
  return (Products){0};
}

void dispose_products(Products products) {
  FOR_EACH (product, products) LLVMDisposeMemoryBuffer(product);
}
