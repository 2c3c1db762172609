// Adding ops, passes, ONNX operators and code generators to a context, from a program or a plugin.
// See docs/embedding.md and docs/external-codegen.md.
//
// Register them before you make options. Names are copied, and `user` is handed back as it is. A
// callback runs on the thread that uses the context, and fails by calling `cairn_context_fail`.
#ifndef CAIRN_EXTEND_H
#define CAIRN_EXTEND_H

#include "cairn/ir.h"

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// Records a failure at the op, which may be NULL. Returns false.
bool cairn_context_fail(cairn_context *context, const cairn_op *op, const char *message);

/// A copy of the text that lasts as long as the context.
const char *cairn_context_keep(cairn_context *context, const char *text);

/// Builds what `op` computes from its operands and attributes, and fills in `results`.
typedef void cairn_expansion(cairn_builder *builder, const cairn_op *op, cairn_ssa **results,
                             void *user);

/// An op on tensors that has no effects. Its name has a dot, as in "toy.square". Unless a code
/// generator takes it, the pass `expand-custom` replaces it. Either callback may be NULL.
bool cairn_register_op(cairn_context *context, const char *name,
                       void (*verify)(const cairn_op *op, void *user), cairn_expansion *expand,
                       void *user);

/// A pass that pipelines can name. It gets the op `module`, which is verified afterwards.
bool cairn_register_pass(cairn_context *context, const char *name, const char *summary,
                         void (*run)(cairn_op *module, void *user), void *user);

/// An ONNX operator, which takes the place of any that Cairn has by that name. `import` gets the
/// node as a `graph.node` with no results, and room for as many as its {onnx_outputs} says.
bool cairn_register_operator(cairn_context *context, const char *domain, const char *name,
                             cairn_expansion *import, void *user);

// --- Code generators

/// What a generator makes. `buffers` are the function's tensors, then its results, all dense, and
/// then the scratch. `sizes` are its symbols, then the shape of each tensor and result in turn.
/// Anything but 0 fails the call. Several threads may be in it at once.
typedef int32_t cairn_kernel_function(void *const *buffers, const int64_t *sizes, void *state);

/// The generator's answer, which starts out zeroed. Set one of `source`, `object` and `function`.
/// Cairn copies what it points to as soon as `generate` returns.
typedef struct cairn_kernel {
  const char *source; // C, which defines the function. All of a model's go into one file
  const void *object; // a relocatable object for the module's target, which defines it
  size_t object_size;
  cairn_kernel_function *function; // serves only a model that is compiled in memory
  void *state;                     // for `function`; it must outlive the model. The others get NULL
  const char *const *libraries;    // as the dynamic linker knows them, ending with NULL
  const cairn_dim *scratch_bytes;  // in terms of the function's symbols
} cairn_kernel;

/// Whether the generator wants an op on tensors: a primitive, a custom op or a `graph.node`.
typedef bool cairn_acceptor(const cairn_op *op, void *user);
/// Makes the code of a `func`, under the C name `name`. The operands of `call` show which of its
/// arguments are constants.
typedef void cairn_generator(const cairn_op *function, const cairn_op *call, const char *name,
                             cairn_kernel *kernel, void *user);

/// With a NULL `accepts`, it gets only the functions that are marked {codegen = NAME}.
bool cairn_register_generator(cairn_context *context, const char *name, cairn_acceptor *accepts,
                              cairn_generator *generate, void *user);

// --- Plugins

/// Of these headers. A library loads the plugins of its own version and of earlier ones.
#define CAIRN_PLUGIN_VERSION 1

typedef struct cairn_plugin {
  int32_t version;
  void (*start)(cairn_context *context);
} cairn_plugin;

/// What the option "load-plugin" looks for in a shared library, which then stays loaded:
///
///   const cairn_plugin cairn_plugin_entry = {CAIRN_PLUGIN_VERSION, start};
extern const cairn_plugin cairn_plugin_entry;

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
