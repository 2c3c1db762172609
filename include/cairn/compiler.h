// Cairn's compiler: from an ONNX model or textual IR to a file, or to a model that runs in memory.
//
//   cairn_context *context = cairn_context_create();
//   cairn_options *options = cairn_options_create(context);
//   cairn_options_set(options, "dim", "batch=1..64");
//   cairn_module *module = cairn_module_load_file(options, "model.onnx");
//   if (!cairn_module_emit_file(module, "shared", "model.so"))
//     fprintf(stderr, "%s\n", cairn_context_error(context)->text);
//   cairn_context_destroy(context);
//
// Ownership. A context owns the options, modules and strings that come from it, until it is
// destroyed. String arguments are copied.
//
// Errors. A function that fails returns false or NULL and records why on the context. From then on
// every call on that context fails at once, as does a call on a NULL handle, so it is enough to
// check the last one. To try again, make a new context.
//
// Threads. One thread at a time uses a context and what it owns. Contexts are independent.
#ifndef CAIRN_COMPILER_H
#define CAIRN_COMPILER_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

typedef struct cairn_context cairn_context;
typedef struct cairn_options cairn_options;
typedef struct cairn_module cairn_module;
struct cairn_model; // see runtime.h

/// Receives output piece by piece. Returning false makes the call fail.
typedef bool cairn_writer(void *data, const void *bytes, size_t size);

/// Such as "0.1.0".
const char *cairn_compiler_version(void);

// --- Contexts and errors

typedef enum cairn_fault {
  CAIRN_FAULT_INPUT, // the model, the text or a file was refused
  CAIRN_FAULT_USAGE, // an option or an argument was wrong
  CAIRN_FAULT_BUG    // Cairn broke one of its own rules
} cairn_fault;

typedef struct cairn_diagnostic {
  cairn_fault fault;
  const char *text;    // to show as it is: the place, "error: " and the message; no final newline
  const char *message; // the message alone, perhaps of several lines
  int line, column;    // in textual IR, from 1; otherwise 0
} cairn_diagnostic;

/// NULL if there is no memory.
cairn_context *cairn_context_create(void);
void cairn_context_destroy(cairn_context *context);

/// The first failure, or NULL if there was none.
const cairn_diagnostic *cairn_context_error(cairn_context *context);

/// Has `handler` told of that failure, once, before the call that fails returns.
typedef void cairn_handler(const cairn_diagnostic *diagnostic, void *user);
void cairn_context_set_handler(cairn_context *context, cairn_handler *handler, void *user);

// --- Options

typedef struct cairn_option_info {
  const char *name;  // "opt-level", "shape", ...: on a command line, `--name`
  const char *value; // how help shows its value, such as "NAME=8"; NULL for a flag
  const char *help;  // one line
} cairn_option_info;

/// The options that exist, from position 0; NULL past the last.
const cairn_option_info *cairn_option_at(int position);

/// All at their defaults: level 2, for this machine.
cairn_options *cairn_options_create(cairn_context *context);

/// Sets an option, or adds to one that repeats ("shape", "dim", "typical", "override", "output",
/// "load-plugin", "add-pass"). A flag takes NULL or "true", or "false". `-O2` is "opt-level" with
/// "2". Set options before loading a module.
bool cairn_options_set(cairn_options *options, const char *name, const char *value);

/// Where "print-ir-after-all" and "time-passes" write. By default, nowhere.
void cairn_options_set_log(cairn_options *options, cairn_writer *write, void *data);

/// Has `tell` told as each pass starts, and the making of code.
void cairn_options_set_progress(cairn_options *options, void (*tell)(const char *stage, void *user),
                                void *user);

// --- Modules

/// Reads and verifies an ONNX model or textual IR, told apart by content. The file is mapped, and
/// must not be changed in place while the context lives.
cairn_module *cairn_module_load_file(const cairn_options *options, const char *path);

/// The same from memory, which is borrowed until the context is destroyed. `name` stands for the
/// file in messages, and files that the module refers to are looked for beside it. It may be NULL.
cairn_module *cairn_module_load_memory(const cairn_options *options, const void *bytes, size_t size,
                                       const char *name);

/// The kinds of output, from position 0; NULL past the last. They are "shared", "object", "c",
/// "asm", "llvm", and the IR at the levels "graph", "buffer", "loop" and "kernel".
const char *cairn_emit_kind_at(int position);

/// Compiles the module, in place, from the level that it is at. With the option "stop-after", the
/// output is the IR after that pass, whatever the kind.
///
/// Files appear whole or not at all. Beside "shared", "object" and "c" go a header and perhaps the
/// weights: see docs/deploying.md. IR keeps large computed constants in `path`.data, and leaves
/// them out when it goes to a writer.
bool cairn_module_emit_file(cairn_module *module, const char *kind, const char *path);
bool cairn_module_emit(cairn_module *module, const char *kind, cairn_writer *write, void *data);

/// Compiles the module, in place, and loads the code into this process. The caller owns the model,
/// which outlives the context, and uses and frees it with the functions of runtime.h.
struct cairn_model *cairn_module_compile(cairn_module *module);

// --- Passes

typedef struct cairn_pass_info {
  const char *name;
  const char *summary;
  const char *options; // a line "name=default: help" for each, or ""
} cairn_pass_info;

/// The passes that exist, from position 0; NULL past the last.
const cairn_pass_info *cairn_pass_at(cairn_context *context, int position);

/// The pipeline that the options select, such as "canonicalize,cse,tile{size=4}": that of
/// "pass-pipeline", or else all of that of "opt-level".
const char *cairn_options_pipeline(const cairn_options *options);

/// Runs a pipeline on the module. NULL stands for the options' pipeline, from the module's level
/// on. Passes see the target that the module's text names, unless "target" or "cpu" is set.
bool cairn_module_run_passes(cairn_module *module, const char *pipeline);

/// The module as it stands, as textual IR. Constants are treated as by `cairn_module_emit_file`.
bool cairn_module_print(cairn_module *module, cairn_writer *write, void *data);
bool cairn_module_print_file(cairn_module *module, const char *path);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
