// The C header of a compiled model: its signature in a comment, a copy of abi.h, and its symbols.

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "abi.h.text"
#include "cairn/runtime.h"
#include "runtime/format.h"
#include "runtime/plan.h"
#include "support/integer.h"
#include "target/artifact.h"

enum { MOST_WORKERS = 1024, LONGEST_COMMENT = 200 };

/// Nothing in the result can end a comment, start one, join two lines or form a trigraph.
const char *comment_text(Arena *arena, const char *text) {
  Text safe = {.arena = arena};
  const char *at = text;
  for (; *at && safe.length < LONGEST_COMMENT; at++) {
    bool is_pair = at > text && ((at[-1] == '*' && *at == '/') || (at[-1] == '/' && *at == '*') ||
                                 (at[-1] == '?' && *at == '?'));
    if (*at < ' ' || *at > '~' || *at == '\\' || is_pair)
      text_printf(&safe, "\\x%02x", (unsigned char)*at);
    else
      text_append_bytes(&safe, at, 1);
  }
  if (*at) text_append(&safe, "...");
  return text_string(&safe);
}

static void print_values(Text *out, const char *heading, const cairn_value_info *values,
                         int count) {
  static const char *const kinds[] = {
      [CAIRN_TENSOR] = "", [CAIRN_SEQUENCE] = "a sequence of ", [CAIRN_OPTIONAL] = "an optional "};
  text_printf(out, "//\n// %s:%s\n", heading, count ? "" : " none");
  for (int k = 0; k < count; k++) {
    text_printf(out, "//   %d  %s: %s%s[", k, comment_text(out->arena, values[k].name),
                kinds[values[k].kind], cairn_dtype_name(values[k].dtype));
    for (int axis = 0; axis < values[k].rank; axis++)
      text_printf(out, "%s%s", axis ? ", " : "",
                  comment_text(out->arena, values[k].axes[axis].text));
    text_append(out, "]\n");
  }
}

static void print_signature(Text *out, const cairn_description *d) {
  text_printf(out, "// Cairn %s compiled the model '%s'", d->compiler_version, d->name);
  if (strcmp(d->triple, PORTABLE_TARGET) != 0)
    text_printf(out, " for %s on %s", comment_text(out->arena, d->cpus), d->triple);
  text_append(out, ".\n");
  print_values(out, "Inputs", d->inputs, d->input_count);
  print_values(out, "Outputs", d->outputs, d->output_count);
  if (d->symbol_count) text_append(out, "//\n// Dimensions, which the inputs' shapes give:\n");
  for (const cairn_symbol_info *s = d->symbols; s < d->symbols + d->symbol_count; s++) {
    text_printf(out, "//   %s: %" PRId64, comment_text(out->arena, s->name), s->low);
    if (s->high == INT64_MAX)
      text_append(out, " or more\n");
    else
      text_printf(out, " to %" PRId64 "\n", s->high);
  }
}

static void print_arena_macros(Text *out, const Artifact *artifact, const char *prefix) {
  int64_t first = 0, further = 0;
  FOR_EACH (catalog, artifact->variants) {
    const Blob *stored = get_blob(catalog->module, "plan");
    Plan plan;
    int64_t own_first, own_further;
    if (!stored || !stored->bytes || !plan_open(&plan, stored->bytes, stored->size) ||
        !plan_bound_arena(&plan, MOST_WORKERS, &own_first, &own_further)) {
      text_append(out,
                  "// The arena's size follows the inputs. With every dimension bounded, as by\n"
                  "// --dim batch=1..8, it is a macro here.\n\n");
      return;
    }
    first = max_int(first, own_first);
    further = max_int(further, own_further);
  }
  // C has no array of size 0.
  text_printf(
      out,
      "/// An arena that serves any inputs: on one thread, and on up to %d.\n"
      "#define %s_ARENA_SIZE %" PRId64 "\n"
      "#define %s_ARENA_SIZE_FOR(workers) (%s_ARENA_SIZE + ((workers) - 1) * INT64_C(%" PRId64
      "))\n\n",
      MOST_WORKERS, prefix, max_int(first, CAIRN_ALIGNMENT), prefix, prefix, further);
}

static void print_declarations(Text *out, const Artifact *artifact, size_t description_size) {
  const char *name = artifact->name;
  text_printf(out,
              "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
              "/// Runs the model, and returns a cairn_status.\n"
              "CAIRN_API cairn_run_function %s_run;\n"
              "/// The size of the arena that a run on inputs of these shapes needs.\n"
              "CAIRN_API cairn_arena_size_function %s_arena_size;\n"
              "/// For the runtime library's `cairn_description_parse` and `cairn_error_text`.\n"
              "%s extern const unsigned char %s_description[%zu];\n\n"
              "#ifdef __cplusplus\n}\n#endif\n",
              name, name, is_dll(artifact) ? "__declspec(dllimport)" : "CAIRN_API", name,
              description_size);
}

static void print_header(Text *out, const Artifact *artifact, const cairn_description *d,
                         size_t description_size) {
  char *prefix = plain_name(out->arena, artifact->name);
  for (char *at = prefix; *at; at++) *at = (char)toupper((unsigned char)*at);

  print_signature(out, d);
  if (artifact->externals.libraries.count) text_append(out, "//\n// It needs these libraries:\n");
  FOR_EACH (name, artifact->externals.libraries) text_printf(out, "//   %s\n", name);
  text_printf(out, "#ifndef CAIRN_MODEL_%s\n#define CAIRN_MODEL_%s\n\n%s\n", d->name, d->name,
              abi_h_text);
  text_printf(out,
              "#if CAIRN_FORMAT_VERSION != %d\n#error \"Compile all models of a program with one "
              "version of Cairn, that of its runtime.\"\n#endif\n\n",
              CAIRN_FORMAT_VERSION);
  text_printf(out, "#define %s_INPUT_COUNT %d\n#define %s_OUTPUT_COUNT %d\n\n", prefix,
              d->input_count, prefix, d->output_count);
  print_arena_macros(out, artifact, prefix);
  if (artifact->weights_apart)
    text_printf(out,
                "/// Map or read the file '%s', and give it as the context's `weights`.\n"
                "#define %s_WEIGHTS_SIZE %" PRIu64 "\n\n",
                comment_text(out->arena, d->weights_file), prefix,
                WEIGHTS_HEADER_SIZE + artifact->weight_bytes);
  print_declarations(out, artifact, description_size);
  text_append(out, "\n#endif\n");
}

Blobs header_contents(const Artifact *artifact) {
  Text bytes = describe_artifact(artifact), text = {.arena = bytes.arena};
  cairn_reason why;
  cairn_description *description = cairn_description_parse(bytes.chars, bytes.length, &why);
  if (description)
    print_header(&text, artifact, description, bytes.length);
  else
    fail(artifact->ctx, NULL, "cannot describe the model: %s", why.text);
  cairn_description_destroy(description);
  Blobs file = {0};
  add_piece(artifact->ctx, &file, text.chars, text.length, 0);
  return file;
}
