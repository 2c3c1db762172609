// Prints docs/operators.md from the importer's tables.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontends/onnx/node.h"

typedef struct Family {
  const char *name;
  const Operator *rows;
} Family;

static const Family families[] = {
#define FAMILY(name) {#name, name##_operators},
#include "frontends/onnx/ops/families.def"
#undef FAMILY
};

static const char *domain_of(const Operator *row) { return row->domain ? row->domain : "ai.onnx"; }

static void print_domain(const char *domain) {
  printf("\n## %s\n\n| Family | Operators |\n|---|---|\n", domain);
  for (const Family *family = families; family < families + COUNT_OF(families); family++) {
    int count = 0;
    for (const Operator *row = family->rows; row->name; row++) {
      if (strcmp(domain_of(row), domain) != 0) continue;
      if (!count++) printf("| [%s](../frontends/onnx/ops/%s.c) |", family->name, family->name);
      printf("%s %s", count > 1 ? "," : "", row->name);
    }
    if (count) puts(" |");
  }
}

int main(void) {
  static const char *const domains[] = {"ai.onnx", MICROSOFT, ML, "ai.onnx.preview",
                                        "ai.onnx.preview.training"};
  puts("# Operators\n\n"
       "Cairn reads opsets 1 to 27, and a model's own functions. Every operator takes symbolic "
       "sizes.\n"
       "A model that uses others is refused with a list of them. [Limits](limits.md) has the "
       "options\n"
       "that are not supported, and [Adding an operator](adding-an-operator.md) says how to make "
       "this\n"
       "page again from the importer's tables.");
  for (int k = 0; k < COUNT_OF(domains); k++) print_domain(domains[k]);
  return EXIT_SUCCESS;
}
