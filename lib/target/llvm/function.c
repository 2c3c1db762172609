// Functions: their signatures, their ends, calls, and launches of tasks.

#include <string.h>

#include "dialect/target.h"
#include "target/llvm/translate.h"

typedef VEC(LLVMTypeRef) LlvmTypes;

const char *function_symbol(const Catalog *catalog, const Op *function) {
  const Artifact *artifact = catalog->artifact;
  Arena *arena = artifact->ctx->arena;
  const char *name = function_name(catalog, function);
  if (artifact->variants.count == 1) return arena_printf(arena, "%s.%s", artifact->name, name);
  return arena_printf(arena, "%s.%s.%s", artifact->name,
                      plain_name(arena, target_of(catalog->module).cpu), name);
}

/// No function's name holds a `$`.
const char *weights_symbol(const Artifact *artifact) {
  return arena_printf(artifact->ctx->arena, "%s.$weights", artifact->name);
}

static LLVMTypeRef exported_type(Translation *t, const Op *function) {
  LLVMTypeRef parameters[] = {t->pointer, t->pointer, t->i32, t->pointer, t->i32};
  return LLVMFunctionType(t->i32, parameters, function == t->catalog->entry ? 5 : 4, false);
}

static LLVMTypeRef internal_type(Translation *t, const Op *function) {
  const Op *end = body_of(function)->last;
  LlvmTypes parameters = {0}, results = {0};
  PUSH(t->arena, parameters, t->pointer);
  FOR_EACH (value, body_of(function)->args) PUSH(t->arena, parameters, llvm_type(t, value->type));
  if (catalog_can_fail(t->catalog, function)) PUSH(t->arena, results, t->i1);
  for (int k = 0; k < end->dims.count; k++) PUSH(t->arena, results, t->i64);
  FOR_EACH (value, end->operands) PUSH(t->arena, results, llvm_type(t, value->type));
  LLVMTypeRef returned = results.count
                             ? LLVMStructTypeInContext(t->llvm, results.items, results.count, false)
                             : LLVMVoidTypeInContext(t->llvm);
  return LLVMFunctionType(returned, parameters.items, parameters.count, false);
}

LLVMValueRef declare_function(Translation *t, const Op *function) {
  const char *symbol = function_symbol(t->catalog, function);
  LLVMValueRef declared = LLVMGetNamedFunction(t->module, symbol);
  if (declared) return declared;
  LLVMTypeRef type =
      (catalog_is_exported(t->catalog, function) ? exported_type : internal_type)(t, function);
  declared = LLVMAddFunction(t->module, symbol, type);
  LLVMSetVisibility(declared, LLVMHiddenVisibility);
  add_attribute(declared, LLVMAttributeFunctionIndex, "noinline");
  FOR_EACH (value, body_of(function)->args) {
    // Attributes count the parameters from 1, and the context comes first.
    if (is_buffer(value->type) && !has_attr(function, "may_alias"))
      add_attribute(declared, value->position + 2, "noalias");
  }
  return declared;
}

/// For a function that only hands values on, once for each task or launch. There are two of those
/// to a kernel, and LLVM spends as long on each as on a loop. Small targets need the shorter code.
static void compile_quickly(const Translation *t) {
  if (target_of(t->catalog->module).index_bits < 64) return;
  add_attribute(t->function, LLVMAttributeFunctionIndex, "noinline");
  add_attribute(t->function, LLVMAttributeFunctionIndex, "optnone");
}

static bool only_launches(const Op *function) {
  bool launches = false;
  FOR_NESTED (op, function) {
    if (op->kind == OP_FOR || op->kind == OP_LOOP || op->kind == OP_STORE) return false;
    launches = launches || op->kind == OP_ABI_LAUNCH;
  }
  return launches;
}

// --- Failure and return

void set_odds(Translation *t, LLVMValueRef branch, int odds) {
  LLVMMetadataRef weights[] = {LLVMMDStringInContext2(t->llvm, "branch_weights", 14),
                               LLVMValueAsMetadata(llvm_int(t->i32, odds)),
                               LLVMValueAsMetadata(llvm_int(t->i32, 1))};
  LLVMMetadataRef node = LLVMMDNodeInContext2(t->llvm, weights, COUNT_OF(weights));
  LLVMSetMetadata(branch, LLVMGetMDKindIDInContext(t->llvm, "prof", 4),
                  LLVMMetadataAsValue(t->llvm, node));
}

void continue_if(Translation *t, LLVMValueRef ok, LLVMBasicBlockRef otherwise) {
  LLVMBasicBlockRef next = add_block(t, "ok");
  set_odds(t, LLVMBuildCondBr(t->builder, ok, next, otherwise), 1 << 20);
  LLVMPositionBuilderAtEnd(t->builder, next);
}

LLVMBasicBlockRef failure_block(Translation *t) {
  if (!t->failure) t->failure = add_block(t, "failed");
  return t->failure;
}

/// A NULL `end` is the way out after a failure.
static void leave_function(Translation *t, const Op *end) {
  LlvmValues results = end ? llvm_flow(t, end, 0, NULL) : (LlvmValues){0};
  FOR_EACH (slot, t->slots) call_prelude(t, "release", LLVM_VALUES(slot));
  if (catalog_is_exported(t->catalog, t->source)) {
    if (t->source == t->catalog->arena_query && end && end->dims.count)
      call_prelude(t, "report_size", LLVM_VALUES(results.items[0], LLVMGetParam(t->function, 3)));
    LLVMBuildRet(t->builder, call_prelude(t, "status", (LlvmValues){0}));
    return;
  }
  LLVMTypeRef type = LLVMGetReturnType(LLVMGlobalGetValueType(t->function));
  if (LLVMGetTypeKind(type) == LLVMVoidTypeKind) {
    LLVMBuildRetVoid(t->builder);
    return;
  }
  LLVMValueRef all = LLVMConstNull(type);
  unsigned field = 0;
  if (catalog_can_fail(t->catalog, t->source))
    all = LLVMBuildInsertValue(t->builder, all, LLVMConstInt(t->i1, !!end, false), field++, "");
  FOR_EACH (value, results) all = LLVMBuildInsertValue(t->builder, all, value, field++, "");
  LLVMBuildRet(t->builder, all);
}

// --- Calls

static void translate_call(Translation *t, const Op *op, const Op *callee) {
  LlvmValues arguments = {0}, flow = llvm_flow(t, op, 0, body_of(callee)->args.items);
  PUSH(t->arena, arguments, t->context);
  FOR_EACH (value, flow) PUSH(t->arena, arguments, value);
  LLVMValueRef all = call_function(t, declare_function(t, callee), arguments);
  unsigned field = 0;
  if (catalog_can_fail(t->catalog, callee))
    continue_if(t, LLVMBuildExtractValue(t->builder, all, field++, ""), failure_block(t));
  FOR_EACH (value, op->results) {
    LLVMValueRef part = LLVMBuildExtractValue(t->builder, all, field++, "");
    bool is_symbol = value->position < body_of(callee)->last->dims.count;
    define_value(t, value, is_symbol ? resize_int(t, part, llvm_type(t, value->type)) : part);
  }
}

// A launch's closure holds the context, the first index, and then the task's captures.
enum { CLOSURE_CONTEXT, CLOSURE_BEGIN, CLOSURE_CAPTURES };

/// The `cairn_task` that unpacks a closure. The task itself stays a function of its own, as only
/// parameters can be noalias.
static LLVMValueRef build_unpacker(Translation t, const Op *task, LLVMTypeRef closure) {
  LLVMTypeRef parameters[] = {t.pointer, t.i64, t.i32};
  LLVMTypeRef type = LLVMFunctionType(LLVMVoidTypeInContext(t.llvm), parameters, 3, false);
  const char *name = arena_printf(t.arena, "%s.unpack", function_symbol(t.catalog, task));
  t.function = LLVMAddFunction(t.module, name, type);
  LLVMSetLinkage(t.function, LLVMInternalLinkage);
  compile_quickly(&t);
  LLVMBasicBlockRef launcher = LLVMGetInsertBlock(t.builder);
  LLVMPositionBuilderAtEnd(t.builder, add_block(&t, ""));
  LLVMBasicBlockRef done = add_block(&t, "done");

  int count = (int)LLVMCountStructElementTypes(closure);
  LLVMValueRef *fields = NEW_ARRAY(t.arena, LLVMValueRef, count);
  for (int k = 0; k < count; k++) {
    LLVMValueRef at = LLVMBuildStructGEP2(t.builder, closure, LLVMGetParam(t.function, 0), k, "");
    fields[k] = LLVMBuildLoad2(t.builder, LLVMStructGetTypeAtIndex(closure, k), at, "");
  }
  t.context = fields[CLOSURE_CONTEXT];
  if (catalog_can_fail(t.catalog, task))
    continue_if(&t, call_prelude(&t, "is_sound", (LlvmValues){0}), done);

  LlvmValues arguments = {0};
  LLVMValueRef index =
      LLVMBuildAdd(t.builder, fields[CLOSURE_BEGIN], LLVMGetParam(t.function, 1), "");
  PUSH(t.arena, arguments, t.context);
  PUSH(t.arena, arguments, resize_int(&t, index, llvm_type(&t, arg(body_of(task), 0)->type)));
  PUSH(t.arena, arguments,
       resize_int(&t, LLVMGetParam(t.function, 2), llvm_type(&t, arg(body_of(task), 1)->type)));
  for (int k = CLOSURE_CAPTURES; k < count; k++) PUSH(t.arena, arguments, fields[k]);
  call_function(&t, declare_function(&t, task), arguments);
  LLVMBuildBr(t.builder, done);
  LLVMPositionBuilderAtEnd(t.builder, done);
  LLVMBuildRetVoid(t.builder);
  LLVMPositionBuilderAtEnd(t.builder, launcher);
  return t.function;
}

static void translate_launch(Translation *t, const Op *op, const Op *task) {
  LLVMValueRef begin = llvm_dim(t, op->dims.items[0]), end = llvm_dim(t, op->dims.items[1]);
  // The flow starts with the begin and the end, whose places the closure's first fields take.
  LlvmValues fields = llvm_flow(t, op, 0, body_of(task)->args.items);
  fields.items[CLOSURE_CONTEXT] = t->context;
  fields.items[CLOSURE_BEGIN] = begin;
  LlvmTypes types = {0};
  FOR_EACH (field, fields) PUSH(t->arena, types, LLVMTypeOf(field));
  LLVMTypeRef type = LLVMStructTypeInContext(t->llvm, types.items, types.count, false);
  LLVMValueRef closure = stack_slot(t, type);
  for (int k = 0; k < fields.count; k++)
    LLVMBuildStore(t->builder, fields.items[k],
                   LLVMBuildStructGEP2(t->builder, type, closure, k, ""));

  LLVMValueRef count = LLVMBuildSub(t->builder, end, begin, "");
  call_prelude(t, "launch", LLVM_VALUES(build_unpacker(*t, task, type), closure, count));
  if (catalog_can_fail(t->catalog, task))
    continue_if(t, call_prelude(t, "is_sound", (LlvmValues){0}), failure_block(t));
}

// --- Bodies

static bool translate_transfer(Translation *t, const Op *op) {
  if (op->kind != OP_CALL && op->kind != OP_ABI_LAUNCH) return false;
  const Op *callee = catalog_callee(t->catalog, op);
  if (catalog_is_exported(t->catalog, callee)) return false;
  (op->kind == OP_CALL ? translate_call : translate_launch)(t, op, callee);
  return true;
}

void translate_region(Translation *t, const Region *region) {
  for (const Op *op = region->first; op != region->last && !t->ctx->failed; op = op->next) {
    FOR_EACH (value, op->results) llvm_type(t, value->type);
    if (t->ctx->failed || translate_arithmetic(t, op) || translate_memory(t, op) ||
        translate_control(t, op) || translate_interface(t, op) || translate_transfer(t, op))
      continue;
    fail(t->ctx, op->location, "this %s has no translation to native code: a pass is missing",
         op->info->name);
  }
}

/// All of them start empty, as any may be released by a failure before its op is reached.
static void create_slots(Translation *t) {
  LLVMTypeRef type = LLVMGetTypeByName2(t->llvm, "slot");
  FOR_NESTED (op, t->source) {
    if (op->kind != OP_SLOT) continue;
    LLVMValueRef slot = stack_slot(t, type);
    LLVMBuildStore(t->builder, LLVMConstNull(type), slot);
    define_value(t, result(op, 0), slot);
    PUSH(t->arena, t->slots, slot);
  }
}

static void translate_body(Translation *t) {
  const Region *body = body_of(t->source);
  t->function = declare_function(t, t->source);
  if (only_launches(t->source)) compile_quickly(t);
  t->context = LLVMGetParam(t->function, 0);
  LLVMSetValueName2(t->context, "context", strlen("context"));
  LLVMPositionBuilderAtEnd(t->builder, add_block(t, ""));
  create_slots(t);
  for (int k = 0; k < body->args.count; k++)
    define_value(t, arg(body, k), LLVMGetParam(t->function, k + 1));

  translate_region(t, body);
  if (t->ctx->failed) return;
  leave_function(t, body->last);
  if (!t->failure) return;
  LLVMPositionBuilderAtEnd(t->builder, t->failure);
  leave_function(t, NULL);
}

static void dispose_builder(void *builder) { LLVMDisposeBuilder(builder); }

void translate_function(const Catalog *catalog, LLVMModuleRef module, const Op *function) {
  LLVMContextRef llvm = LLVMGetModuleContext(module);
  Arena arena = {0};
  Translation t = {.ctx = function->ctx,
                   .arena = &arena,
                   .catalog = catalog,
                   .llvm = llvm,
                   .module = module,
                   .builder = LLVMCreateBuilderInContext(llvm),
                   .i1 = LLVMInt1TypeInContext(llvm),
                   .i8 = LLVMInt8TypeInContext(llvm),
                   .i32 = LLVMInt32TypeInContext(llvm),
                   .i64 = LLVMInt64TypeInContext(llvm),
                   .pointer = LLVMPointerTypeInContext(llvm, 0),
                   .source = function};
  DEFER(dispose_builder, t.builder);
  translate_body(&t);
  arena_release(&arena);
}
