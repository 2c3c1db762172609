// Functions: their signatures, their ends, calls, and launches of tasks.

#include <inttypes.h>

#include "runtime/format.h"
#include "support/integer.h"
#include "target/c/writer.h"

enum { TASK_CAPTURES = 2 }; // a task's arguments before them are its index and its worker

/// The nodes that a kernel computes: those of the trace that follows its first call.
static Texts nodes_of(const Writer *w, const Op *function) {
  const Op *trace = map_get(&w->catalog->traces, function);
  return trace ? get_texts(trace, "nodes") : (Texts){0};
}

/// No other name in the file has two underscores in a row after `kernel`.
static const char *c_function(Writer *w, const Op *function) {
  Texts nodes = nodes_of(w, function);
  const char *name = function_name(w->catalog, function);
  if (!nodes.count) return format(w, "kernel__%s", name);
  return format(w, "kernel__%s__%.48s", name, plain_name(w->arena, nodes.items[0]));
}

static const char *signature(Writer *w, const Op *function) {
  const char *common = "cairn_run_context *context, const cairn_value *inputs, int32_t input_count";
  const Artifact *artifact = w->catalog->artifact;
  if (function == w->catalog->entry)
    return format(w, "int32_t %s(%s,\n    cairn_value *outputs, int32_t output_count)",
                  export_symbol(artifact, "run"), common);
  if (function == w->catalog->arena_query)
    return format(w, "int32_t %s(%s,\n    uint64_t *bytes)", export_symbol(artifact, "arena_size"),
                  common);
  Text list = {.arena = w->arena};
  FOR_EACH (value, body_of(function)->args) {
    bool is_alone = is_buffer(value->type) && !has_attr(function, "may_alias");
    text_printf(&list, ",\n    %s",
                is_alone ? format(w, "unsigned char *restrict %s", name_of(w, value))
                         : declarator(w, value));
  }
  const Op *end = body_of(function)->last;
  for (int k = 0; k < end->dims.count + end->operands.count; k++) {
    int position = k - end->dims.count;
    text_printf(&list, ",\n    %s *result%d",
                position < 0 ? "int64_t" : c_type(w, operand(end, position)->type), k);
  }
  return format(w, "static %s %s(cairn_run_context *context%s)",
                catalog_can_fail(w->catalog, function) ? "bool" : "void", c_function(w, function),
                text_string(&list));
}

// --- Calls

static void write_call(Writer *w, const Op *op, const Op *callee) {
  Texts arguments = c_flow(w, op, 0, 0);
  // Empty buffers may share an address, and GCC warns if it sees one name for two `restrict`s.
  FOR_EACH (value, op->operands) {
    const char **argument = &arguments.items[op->dims.count + value_at];
    if (is_buffer(value->type) && find_value(op->operands, value) < value_at)
      *argument = format(w, "%s(%s, 0, 1)", routine(w, "view"), *argument);
  }
  int symbols = body_of(callee)->last->dims.count;
  FOR_EACH (value, op->results) {
    if (value->position < symbols)
      line(w, "int64_t %s = 0;", c_value(w, value));
    else
      define(w, value, "0");
    PUSH(w->arena, arguments, format(w, "&%s", c_value(w, value)));
  }
  const char *text = format(w, "%s(context%s%s)", c_function(w, callee),
                            arguments.count ? ", " : "", join(w, arguments));
  if (catalog_can_fail(w->catalog, callee))
    attempt(w, text);
  else
    line(w, "%s;", text);
}

/// The closure of a task, and the `cairn_task` that unpacks it.
static void write_unpacker(Writer *w, const Op *task) {
  const char *name = c_function(w, task);
  Values captures = values_from(body_of(task)->args, TASK_CAPTURES);
  Text arguments = {.arena = w->arena};
  line(w, "struct closure_of_%s {", name);
  line(w, "cairn_run_context *context;");
  line(w, "int64_t begin;");
  FOR_EACH (value, captures) {
    line(w, "%s;", declarator(w, value));
    text_printf(&arguments, ", c->%s", name_of(w, value));
  }
  line(w, "};");
  line(w, "static void unpack_%s(void *closure, int64_t index, int32_t worker) {", name);
  line(w, "const struct closure_of_%s *c = closure;", name);
  if (catalog_can_fail(w->catalog, task))
    line(w, "if (!%s(c->context)) return;", routine(w, "is_sound"));
  line(w, "%s(c->context, c->begin + index, worker%s);", name, text_string(&arguments));
  line(w, "}");
}

static void write_launch(Writer *w, const Op *op, const Op *task) {
  // The flow starts with the begin and the end, whose places the closure's first fields take.
  Texts fields = c_flow(w, op, 0, 0);
  const char *name = c_function(w, task), *begin = fields.items[0], *end = fields.items[1];
  fields.items[0] = "context";
  fields.items[1] = begin;
  line(w, "%s(context, unpack_%s, &(struct closure_of_%s){%s}, %s - %s);", routine(w, "launch"),
       name, name, join(w, fields), end, begin);
  if (catalog_can_fail(w->catalog, task))
    attempt(w, format(w, "%s(context)", routine(w, "is_sound")));
}

static bool write_transfer(Writer *w, const Op *op) {
  if (op->kind != OP_CALL && op->kind != OP_ABI_LAUNCH) return false;
  const Op *callee = catalog_callee(w->catalog, op);
  if (catalog_is_exported(w->catalog, callee)) return false;
  (op->kind == OP_CALL ? write_call : write_launch)(w, op, callee);
  return true;
}

void write_prototypes(Writer *w) {
  FOR_OPS (function, body_of(w->catalog->module)) {
    w->function = function;
    w->name_count = 0;
    if (!catalog_is_exported(w->catalog, function)) line(w, "%s;", signature(w, function));
  }
  Map unpacked = {0};
  FOR_NESTED (op, w->catalog->module) {
    const Op *task = op->kind == OP_ABI_LAUNCH ? catalog_callee(w->catalog, op) : NULL;
    if (!task || map_get(&unpacked, task)) continue;
    map_put(w->arena, &unpacked, task, task);
    text_append(&w->out, "\n");
    write_unpacker(w, task);
  }
}

// --- Bodies

void write_region(Writer *w, const Region *region) {
  for (const Op *op = region->first; op != region->last && !w->ctx->failed; op = op->next) {
    if (!write_arithmetic(w, op) && !write_memory(w, op) && !write_control(w, op) &&
        !write_interface(w, op) && !write_transfer(w, op))
      fail(w->ctx, op->location, "this %s has no translation to C: a pass is missing",
           op->info->name);
  }
}

/// Slots come before all else, as any may be released by a failure before its op is reached.
static void declare_storage(Writer *w) {
  w->slots.count = 0;
  FOR_NESTED (op, w->function) {
    if (op->kind == OP_SLOT) {
      line(w, "struct slot %s[1] = {{0, 0}};", c_value(w, result(op, 0)));
      PUSH(w->arena, w->slots, result(op, 0));
    } else if (op->kind == OP_LOCAL) {
      const Value *local = result(op, 0);
      int64_t bytes = shape_static_count(shape_of(local)) * element_bytes(element_of(local));
      line(w, "unsigned char %s[%" PRId64 "] = {0};", name_of(w, local), max_int(bytes, 1));
      excuse_if_unused(w, local);
    }
  }
}

static void begin_exported(Writer *w) {
  const Artifact *artifact = w->catalog->artifact;
  bool is_entry = w->function == w->catalog->entry;
  line(w, "(void)inputs%s;", is_entry ? ", (void)outputs" : "");
  line(w, "if (context->size < offsetof(cairn_run_context, seed)) return CAIRN_BAD_CONTEXT;");
  line(w, "context->error.status = CAIRN_OK;");
  if (is_entry && artifact->weights_apart)
    line(w, "if (!%s(context, %" PRIu64 "u, %" PRIu64 "u)) return context->error.status;",
         routine(w, "check_weights"), WEIGHTS_HEADER_SIZE + artifact->weight_bytes,
         artifact->weights_stamp);
}

static void write_body(Writer *w) {
  const Region *body = body_of(w->function);
  bool is_exported = catalog_is_exported(w->catalog, w->function);
  bool has_flag = !is_exported && catalog_can_fail(w->catalog, w->function);
  line(w, "%s {", signature(w, w->function));
  if (is_exported)
    begin_exported(w);
  else
    line(w, "%s", has_flag ? "bool ok = false;\n  (void)context;" : "(void)context;");
  FOR_EACH (value, body->args) excuse_if_unused(w, value);
  declare_storage(w);
  write_region(w, body);

  Texts results = c_flow(w, body->last, 0, 0);
  if (w->function == w->catalog->arena_query && results.count)
    line(w, "%s(context, %s, bytes);", routine(w, "report_size"), results.items[0]);
  for (int k = 0; !is_exported && k < results.count; k++)
    line(w, "*result%d = %s;", k, results.items[k]);
  if (has_flag) line(w, "ok = true;");
  if (w->can_leave_early) text_append(&w->out, "done:\n");
  FOR_EACH (slot, w->slots) line(w, "%s(context, %s);", routine(w, "empty_slot"), name_of(w, slot));
  if (is_exported || has_flag) line(w, "return %s;", has_flag ? "ok" : "context->error.status");
  line(w, "}");
}

/// It is written twice: the first draft finds out which values are read.
void write_function(Writer *w, const Op *function) {
  Arena scratch = {0};
  Writer own = {w->ctx,
                &scratch,
                w->catalog,
                {.arena = &scratch},
                .routines = w->routines,
                .function = function};
  write_body(&own);
  own.out.length = 0;
  Texts nodes = nodes_of(w, function);
  text_append(&w->out, "\n");
  FOR_EACH (node, nodes) line(w, "// node %s", comment_text(&scratch, node));
  write_body(&own);
  text_append_bytes(&w->out, own.out.chars, own.out.length);
  w->routines = own.routines;
  arena_release(&scratch);
}
