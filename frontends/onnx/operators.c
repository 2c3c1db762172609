// Finds what a node means: a row in one of the families' tables, or a function of the model.
#include <string.h>

#include "dialect/extension.h"
#include "frontends/onnx/importer.h"

static const Operator *const families[] = {
#define FAMILY(name) name##_operators,
#include "frontends/onnx/ops/families.def"
#undef FAMILY
};

/// ONNX's own domain has two names.
static const char *plain_domain(const char *domain) {
  return domain && strcmp(domain, "ai.onnx") != 0 ? domain : "";
}

static const char *key_of(Importer *importer, const char *domain, const char *name,
                          const char *overload) {
  return arena_printf(importer->ctx->arena, "%s\n%s\n%s", plain_domain(domain), name, overload);
}

void index_operators(Importer *importer) {
  Arena *arena = importer->ctx->arena;
  for (int k = 0; k < COUNT_OF(families); k++)
    for (const Operator *row = families[k]; row->name; row++)
      map_put_text(arena, &importer->operators, key_of(importer, row->domain, row->name, ""), row);
  FOR_EACH (custom, extensions_of(importer->ctx)->operators) {
    Operator *row = NEW(arena, Operator);
    *row =
        (Operator)OPERATOR(custom.name, 0, ANY, import_custom, custom.domain, .variant = custom_at);
    map_put_text(arena, &importer->operators, key_of(importer, row->domain, row->name, ""), row);
  }
  for (size_t k = 0; k < importer->model->n_functions; k++) {
    const FunctionProto *f = importer->model->functions[k];
    map_put_text(arena, &importer->functions, key_of(importer, f->domain, f->name, f->overload), f);
  }
}

const Operator *operator_of(Importer *importer, const NodeProto *node) {
  return map_get_text(&importer->operators, key_of(importer, node->domain, node->op_type, ""));
}

const FunctionProto *function_of(Importer *importer, const NodeProto *node) {
  if (!importer->model->n_functions) return NULL;
  return map_get_text(&importer->functions,
                      key_of(importer, node->domain, node->op_type, node->overload));
}

Opsets model_opsets(const ModelProto *model) {
  return (Opsets){model->opset_import, model->n_opset_import};
}

Opsets function_opsets(const ModelProto *model, const FunctionProto *function) {
  if (!function->n_opset_import) return model_opsets(model);
  return (Opsets){function->opset_import, function->n_opset_import};
}

int64_t opset_version(Opsets opsets, const char *domain) {
  for (size_t k = opsets.count; k-- > 0;)
    if (!strcmp(plain_domain(opsets.items[k]->domain), plain_domain(domain)))
      return opsets.items[k]->version;
  // The first versions of the format had no opsets.
  return !opsets.count && !*plain_domain(domain) ? 1 : 0;
}
