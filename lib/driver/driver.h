// What stands behind the handles of cairn/compiler.h.
#pragma once

#include "cairn/compiler.h"
#include "frontends/onnx/import.h"
#include "ir/pass_manager.h"
#include "target/llvm/llvm.h"

struct cairn_options {
  Context *ctx;
  int opt_level;
  ImportOptions import;
  Texts typical_names;
  Ints typical_sizes;
  bool no_alloc, poison_memory;
  const char *precision;
  const char *triple, *cpu, *name, *pipeline, *tuning, *weights_file, *codegen; // NULL unless set
  const char *added_first, *added[LEVEL_COUNT]; // passes to run at the start, and at each level
  const char *record;  // those that shape the code, as on a command line; NULL if none was set
  PassManager manager; // this and what follows it do not shape the code
  bool perf_map, no_cache;
  bool has_side_effects; // an option asks for more than the code, so the cache cannot serve
};

struct cairn_module {
  Op *op;
  cairn_options options;
  const Blob *source; // what it was read from, if anything
  bool is_open;       // whether the embedder can reach its ops
  bool is_lowered;    // whether all that is left is to make the output
};

// pipelines.c
Passes all_passes(Context *ctx);
/// The passes that take a module from one level to a later one. The graph level is reached
/// anew, as a module that is just read is at it already.
const char *pipeline_between(const cairn_options *options, Level from, Level to);

// levels.c
/// NULL for NULL.
Context *context_of_module(const cairn_module *module);
bool is_usable(const cairn_module *module);
/// Verifies what the embedder may have changed.
bool is_ready(const cairn_module *module);
bool run_pipeline_text(const PassManager *manager, Op *module, const char *text);
bool lower_module(const cairn_options *options, Op *module, Target target, Level level);
Op *copy_module(const Op *module);

// api/extend.c
bool load_plugin(Context *ctx, const char *path);

// tuning.c
bool apply_tuning(Op *module, const Blob *file, const char *path);

// evaluate.c
Evaluator evaluate_on_host;

// constants.c
/// Fails if the bytes of one of the op's constants are not at hand.
bool check_constants_present(const Op *module);
bool check_blob_present(Context *ctx, const Location *at, const Blob *blob);
/// Makes the references to mapped files hold in any folder.
void anchor_constants(Op *module);
/// Makes the large constants that have no lasting file refer to one named `name`, and returns what
/// it must hold, in order.

Blobs move_constants_to(Op *module, const char *name);

// files.c
/// Each blob goes to its offset, and zeros between them. No file changes unless all were written.
typedef struct FileContents {
  const char *path;
  Blobs blobs;
} FileContents;
bool write_files(Context *ctx, const FileContents *files, int count);
bool send_blobs(Context *ctx, Blobs blobs, cairn_writer *write, void *data);

// paths.c
bool is_named_onnx(const char *path);
/// Whether something is there that is no regular file, such as a pipe.
bool is_device(const char *path);
const char *with_extension(Context *ctx, const char *path, const char *extension);
/// The way to `path` from the folder of `neighbour`.
const char *path_from(Context *ctx, const char *neighbour, const char *path);
/// The files that go with an artifact may replace only their own kind. `artifact` may be NULL.
bool check_companions(Context *ctx, const FileContents *files, int count, const char *artifact);
