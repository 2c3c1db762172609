#include "target/externals.h"

#include "dialect/extension.h"

Externals find_externals(Ops modules) {
  Externals found = {0};
  Map functions = {0}, libraries = {0};
  FOR_EACH (module, modules) {
    Arena *arena = module->ctx->arena;
    FOR_NESTED (op, module) {
      if (op->kind != OP_EXTERNAL || map_get_text(&functions, get_text(op, "function"))) continue;
      map_put_text(arena, &functions, get_text(op, "function"), op);
      PUSH(arena, found.ops, op);
      Texts needed = get_texts(op, "libraries");
      FOR_EACH (name, needed) {
        if (!map_get_text(&libraries, name)) PUSH(arena, found.libraries, name);
        map_put_text(arena, &libraries, name, name);
      }
    }
  }
  return found;
}

const char *external_sources(Context *ctx, Externals externals) {
  Text text = {.arena = ctx->arena};
  FOR_EACH (op, externals.ops)
    if (has_attr(op, "source")) text_printf(&text, "\n%s\n", get_text(op, "source"));
  return text_string(&text);
}

bool check_externals(Externals externals, unsigned forms, const char *use) {
  FOR_EACH (op, externals.ops) {
    const Blob *object = get_blob(op, "object");
    bool is_here = map_get_text(&extensions_of(op->ctx)->kernels, get_text(op, "function"));
    CodeForm form = has_attr(op, "source") ? AS_SOURCE : object ? AS_OBJECT : AS_POINTER;
    if (form == AS_POINTER ? !is_here : object && !object->bytes)
      return fail(op->ctx, op->location,
                  "the code from the generator '%s' is not in this text\n"
                  "  compile the model itself, with the generator's plugin",
                  get_text(op, "codegen"));
    if (!(form & forms))
      return fail(op->ctx, op->location, "the code generator '%s' gave %s, which cannot go into %s",
                  get_text(op, "codegen"), form == AS_OBJECT ? "an object" : "a function pointer",
                  use);
  }
  return true;
}
