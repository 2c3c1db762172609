// Prints docs/operators.md from the importer's tables, and what they lack of the schemas.
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "frontends/onnx/node.h"
#include "frontends/onnx/omissions.h"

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

static const Operator *row_named(const char *domain, const char *name) {
  for (const Family *family = families; family < families + COUNT_OF(families); family++)
    for (const Operator *row = family->rows; row->name; row++)
      if (!strcmp(domain_of(row), domain) && !strcmp(row->name, name)) return row;
  return NULL;
}

/// The inputs past those that a row takes. NULL if there is none.
static const char *inputs_past(const char *inputs, int most) {
  for (int k = 0; k != most && *inputs; k++) {
    inputs += strcspn(inputs, " ");
    inputs += *inputs == ' ';
  }
  return *inputs ? inputs : NULL;
}

/// The operators that have a schema and no row here or among the omissions, and the inputs that a
/// row has no room for.
static void print_left_out(const char *domain) {
  enum { LONGEST = 4096 };
  FILE *schemas = fopen(SCHEMAS, "r");
  if (!schemas) {
    perror(SCHEMAS);
    exit(EXIT_FAILURE);
  }
  char line[LONGEST], own[LONGEST], name[LONGEST], inputs[LONGEST], last[LONGEST] = "";
  int count = 0;
  while (fgets(line, sizeof line, schemas)) {
    *inputs = '\0';
    if (sscanf(line, "%s %s %*s | %[^|]", own, name, inputs) < 2 || strcmp(own, domain) != 0)
      continue;
    const Operator *row = row_named(domain, name);
    const char *past = row ? inputs_past(inputs, row->most_inputs) : NULL;
    if ((row ? !past : omission_of(domain, name) != NULL) || !strcmp(name, last)) continue;
    printf("%s%s", count++ ? ", " : "\nLeft out: ", name);
    if (past) printf("'s inputs from `%.*s` on", (int)strcspn(past, " ?*"), past);
    memcpy(last, name, sizeof last);
  }
  if (count) puts(".");
  fclose(schemas);
}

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
  print_left_out(domain);
}

static void print_omissions(void) {
  puts("\n## Also left out\n\n| Operators | Why | Way out |\n|---|---|---|");
  for (const Omission *o = omissions; o->domain; o++) {
    printf("| ");
    if (!o->operators) printf("All of %s", o->domain);
    for (const char *c = o->operators; c && *c; c++) printf(*c == ' ' ? ",%c" : "%c", *c);
    printf(" | %s | %c%s |\n", o->reason, toupper(*o->way_out), o->way_out + 1);
  }
}

int main(void) {
  static const char *const domains[] = {"ai.onnx", MICROSOFT, ML, "ai.onnx.preview",
                                        "ai.onnx.preview.training"};
  puts(
      "# Operators\n\n"
      "Cairn reads opsets 1 to 29, and a model's own functions. Every operator takes symbolic\n"
      "sizes. A model that uses others is refused with a list of them.\n\n"
      "Nothing in a node is ignored: an attribute or input that Cairn does not read is refused by\n"
      "name. [unread.c](../frontends/onnx/unread.c) lists those that are safe to skip, and why.\n\n"
      "What is left out is what the [schemas](../test/frontends/onnx/schemas.txt) of the `onnx`\n"
      "and `onnxruntime` packages have beyond these tables. [Limits](limits.md) has the options\n"
      "that are not supported, and [Adding an operator](adding-an-operator.md) says how to make\n"
      "this page again.");
  for (int k = 0; k < COUNT_OF(domains); k++) print_domain(domains[k]);
  print_omissions();
  return EXIT_SUCCESS;
}
