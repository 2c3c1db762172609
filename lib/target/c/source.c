// The whole file: the model's header, the routines that it needs, its data, and its functions.

#include <ctype.h>
#include <string.h>

#include "prelude.inc.text"
#include "runtime/format.h"
#include "target/c/c.h"
#include "target/c/writer.h"

Target portable_target(void) {
  return (Target){.triple = PORTABLE_TARGET,
                  .cpu = PORTABLE_TARGET,
                  .features = "",
                  .registers = 16,
                  .l1_bytes = 32 << 10,
                  .l2_bytes = 256 << 10,
                  .index_bits = 64};
}

// --- The prelude

/// Its paragraphs, and a load and a store for each type. A bool is any byte but 0.
static Texts prelude_paragraphs(Writer *w) {
  Texts paragraphs = {0};
  for (const char *at = strstr(prelude_inc_text, "\n\n"), *end; at; at = end) {
    end = strstr(at + 2, "\n\n");
    PUSH(w->arena, paragraphs, format(w, "%.*s", (int)(end ? end - at : INT16_MAX) - 1, at + 2));
  }
  for (Element element = F32; element < INDEX; element++) {
    const char *name = element_name(element);
    if (!name) continue;
    const char *type = element == BOOL ? "uint8_t" : c_element(element);
    PUSH(w->arena, paragraphs,
         format(w,
                "static inline %s load_%s(const unsigned char *buffer, int64_t at) {\n  %s value;\n"
                "  memcpy(&value, buffer + at * %d, sizeof value);\n  return value;\n}\n",
                c_element(element), name, type, element_bytes(element)));
    PUSH(w->arena, paragraphs,
         format(w,
                "static inline void store_%s(unsigned char *buffer, int64_t at, %s value) {\n"
                "  memcpy(buffer + at * %d, &value, sizeof value);\n}\n",
                name, type, element_bytes(element)));
  }
  return paragraphs;
}

/// The name before the parenthesis at `open`.
static const char *name_before(Writer *w, const char *open) {
  const char *start = open;
  while (isalnum((unsigned char)start[-1]) || start[-1] == '_') start--;
  return format(w, "%.*s", (int)(open - start), start);
}

/// Leaves out the routines that nothing calls. Each calls only those before it.
static void print_prelude(Writer *w, Text *out) {
  Texts paragraphs = prelude_paragraphs(w);
  for (int k = paragraphs.count - 1; k >= 0; k--) {
    const char *definition = strstr(paragraphs.items[k], "static ");
    const char *open = definition ? strchr(definition, '(') : NULL;
    if (open && !map_get_text(&w->routines, name_before(w, open)))
      paragraphs.items[k] = NULL;
    else
      while (open && (open = strchr(open + 1, '('))) routine(w, name_before(w, open));
  }
  FOR_EACH (paragraph, paragraphs)
    if (paragraph) text_printf(out, "\n%s", paragraph);
}

// --- Data

static void print_bytes(Text *out, const char *declaration, Blobs pieces) {
  enum { PER_LINE = 24 };
  text_printf(out, "\n%s = {", declaration);
  uint64_t count = 0;
  FOR_EACH (piece, pieces) {
    for (; count < piece->offset + piece->size; count++)
      text_printf(
          out, "%s%d,", count % PER_LINE ? "" : "\n  ",
          count < piece->offset ? 0 : ((const unsigned char *)piece->bytes)[count - piece->offset]);
  }
  text_append(out, count ? "\n};\n" : "0};\n");
}

static void print_data(Writer *w, const Artifact *artifact, Text *out) {
  Text bytes = describe_artifact(artifact);
  Blobs description = {0}, weights = {0};
  add_piece(w->ctx, &description, bytes.chars, bytes.length, 0);
  text_printf(out,
              "\n// Here the runtime library finds it, if this file is built as a shared library.\n"
              "#if defined(__GNUC__) && defined(__ELF__)\n__attribute__((section(\"%s\")))\n#endif",
              DESCRIPTION_SECTION);
  print_bytes(out, format(w, "const unsigned char %s[]", export_symbol(artifact, "description")),
              description);
  if (!map_get_text(&w->routines, "weights")) return;
  add_weights(artifact, &weights, 0);
  print_bytes(out, "static const unsigned char weights[]", weights);
}

Blobs c_emit_source(const Artifact *artifact) {
  Context *ctx = artifact->ctx;
  Writer w = {ctx, ctx->arena, artifact->variants.items[0], .out = {.arena = ctx->arena}};
  check_externals(artifact->externals, AS_SOURCE, "C source\n  try: --emit object");
  text_printf(&w.out, "%s\n", external_sources(ctx, artifact->externals));
  write_prototypes(&w);
  FOR_OPS (function, body_of(w.catalog->module))
    if (!ctx->failed) write_function(&w, function);

  Text start = {.arena = ctx->arena};
  print_prelude(&w, &start);
  print_data(&w, artifact, &start);
  Blobs file = header_contents(artifact);
  size_t header_size = file.items[0]->size;
  add_piece(ctx, &file, start.chars, start.length, header_size);
  add_piece(ctx, &file, w.out.chars, w.out.length, header_size + start.length);
  return file;
}
