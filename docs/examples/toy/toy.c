// A small language of matrices that compiles through Cairn.
//
//   toy FILE [SIZE]...     runs it on the inputs 1, 2, 3, ..., with these sizes for its names
//   toy FILE --emit KIND   prints its code
//
//   program = { "in" name "[" size "," size "]" | ["out"] name "=" sum }
//   sum     = product { ("+" | "-") product }
//   product = factor { ("*" | "/" | "@") factor }
//   factor  = (number | matrix | name | name "(" sum ")" | "(" sum ")") { "'" }
//
// It never checks what a call to Cairn gives. The first failure, its own or Cairn's, is recorded on
// the context, and all calls after it do nothing.
#include <cairn/extend.h>
#include <cairn/runtime.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 64, LONGEST = 32 };

typedef struct Name {
  char text[LONGEST];
  cairn_ssa *value;      // of a variable
  const cairn_dim *size; // of a symbolic size
  const cairn_type *input;
} Name;

typedef struct Parser {
  cairn_context *context;
  cairn_builder *b;
  cairn_op *function;
  const char *file, *start, *at;
  Name names[MOST];
  int name_count;
} Parser;

// --- Words

static bool goes_on(Parser *p) {
  while (isspace((unsigned char)*p->at) || *p->at == '#')
    p->at += *p->at == '#' ? strcspn(p->at, "\n") : 1;
  return *p->at && !cairn_context_error(p->context);
}

static void locate(Parser *p, const char *place) {
  int line = 1, column = 1;
  for (const char *c = p->start; c < place; c++) {
    line += *c == '\n';
    column = *c == '\n' ? 1 : column + 1;
  }
  cairn_builder_locate(p->b, p->file, line, column);
}

/// A message takes its place from an op.
static void *complain(Parser *p, const char *message) {
  locate(p, p->at);
  cairn_context_fail(p->context, cairn_build(p->b, "yield", 0, NULL, 0, NULL), message);
  return NULL;
}

static bool accept(Parser *p, char c) {
  bool found = goes_on(p) && *p->at == c;
  p->at += found;
  return found;
}

static void expect(Parser *p, char c) {
  char message[] = "expected '?'";
  message[sizeof message - 3] = c;
  if (!accept(p, c)) complain(p, message);
}

static Name *read_name(Parser *p) {
  Name *name = &p->names[p->name_count];
  int length = 0;
  if (goes_on(p)) (void)sscanf(p->at, "%31[a-z_0-9]%n", name->text, &length);
  if (!length || p->name_count == MOST - 1) complain(p, "expected a name, of at most 63");
  p->at += length;
  for (Name *known = p->names; known < name; known++)
    if (!strcmp(known->text, name->text)) return known;
  p->name_count += p->name_count < MOST - 1;
  return name;
}

static float read_number(Parser *p) {
  char *end = NULL;
  float number = goes_on(p) ? strtof(p->at, &end) : 0;
  if (!end || end == p->at) complain(p, "expected a number");
  if (end) p->at = end;
  return number;
}

// --- Expressions

static const cairn_type *matrix_type(Parser *p, int rows, int columns) {
  const cairn_dim *sizes[] = {cairn_dim_constant(p->context, rows),
                              cairn_dim_constant(p->context, columns)};
  return cairn_tensor_type(p->context, CAIRN_F32, 2, sizes);
}

static cairn_ssa *read_matrix(Parser *p) {
  float elements[MOST];
  int count = 0, rows = 0, columns = 0;
  do {
    expect(p, '[');
    do elements[count++ % MOST] = read_number(p);
    while (accept(p, ','));
    expect(p, ']');
    if (!rows++) columns = count;
    if (count > MOST || count != rows * columns) complain(p, "the rows are ragged, or too long");
  } while (accept(p, ','));
  expect(p, ']');
  return cairn_build_data(p->b, matrix_type(p, rows, columns), elements);
}

static cairn_ssa *read_sum(Parser *p);

static cairn_ssa *read_enclosed(Parser *p) {
  cairn_ssa *x = read_sum(p);
  expect(p, ')');
  return x;
}

static cairn_ssa *read_primary(Parser *p) {
  if (accept(p, '(')) return read_enclosed(p);
  if (accept(p, '[')) return read_matrix(p);
  if (!isalpha((unsigned char)*p->at))
    return cairn_build_constant(p->b, matrix_type(p, 1, 1), read_number(p));
  const Name *name = read_name(p);
  if (!accept(p, '(')) return name->value ? name->value : complain(p, "this name has no value");
  cairn_ssa *x = read_enclosed(p);
  if (!strcmp(name->text, "sum")) return cairn_build_reduce(p->b, "add", x, 1);
  return cairn_build_arithmetic(p->b, name->text, 1, &x);
}

static cairn_ssa *read_factor(Parser *p) {
  cairn_ssa *x = read_primary(p);
  while (accept(p, '\'')) x = cairn_build_transpose(p->b, x, (int[]){1, 0});
  return x;
}

static cairn_ssa *read_chain(Parser *p, const char *signs, cairn_ssa *(*read)(Parser *)) {
  static const char *const ops[] = {['+'] = "add", ['-'] = "sub", ['*'] = "mul", ['/'] = "div"};
  cairn_ssa *x = read(p);
  while (goes_on(p) && strchr(signs, *p->at)) {
    const char *sign = p->at++;
    cairn_ssa *both[] = {x, read(p)};
    locate(p, sign);
    x = *sign == '@' ? cairn_build_matmul(p->b, both[0], both[1])
                     : cairn_build_arithmetic(p->b, ops[(int)*sign], 2, both);
  }
  return x;
}

static cairn_ssa *read_product(Parser *p) { return read_chain(p, "*/@", read_factor); }
static cairn_ssa *read_sum(Parser *p) { return read_chain(p, "+-", read_product); }

// --- The program

static const cairn_dim *read_size(Parser *p) {
  if (goes_on(p) && isdigit((unsigned char)*p->at))
    return cairn_dim_constant(p->context, (int64_t)read_number(p));
  Name *name = read_name(p);
  if (!name->size)
    name->size = cairn_region_add_symbol(cairn_op_region(p->function, 0), name->text);
  return name->size;
}

/// All sizes go before all tensors among the function's arguments.
static Name *read_inputs(Parser *p) {
  Name *word = read_name(p);
  for (; !strcmp(word->text, "in") && goes_on(p); word = read_name(p)) {
    Name *name = read_name(p);
    const cairn_dim *sizes[2];
    for (int axis = 0; axis < 2; axis++) {
      expect(p, axis ? ',' : '[');
      sizes[axis] = read_size(p);
    }
    expect(p, ']');
    name->input = cairn_tensor_type(p->context, CAIRN_F32, 2, sizes);
  }
  for (Name *name = p->names; name < p->names + p->name_count; name++)
    if (name->input)
      name->value = cairn_region_add_arg(cairn_op_region(p->function, 0), name->input, name->text);
  return word;
}

static void read_program(Parser *p, cairn_module *module) {
  cairn_region *top = cairn_op_region(cairn_module_op(module), 0);
  p->function = cairn_build(cairn_builder_at_end(top), "func", 0, NULL, 0, NULL);
  cairn_op_set_symbol(p->function, "main");
  cairn_op_set_attr(p->function, "entry", (cairn_attr){.kind = CAIRN_ATTR_FLAG});
  p->b = cairn_builder_at_end(cairn_op_region(p->function, 0));

  const char *names[MOST];
  cairn_ssa *outputs[MOST];
  int count = 0;
  for (Name *name = read_inputs(p);; name = read_name(p)) {
    bool is_output = !strcmp(name->text, "out") && count < MOST;
    if (is_output) name = read_name(p);
    expect(p, '=');
    name->value = read_sum(p);
    if (is_output) {
      names[count] = name->text;
      outputs[count++] = name->value;
    }
    if (!goes_on(p)) break;
  }
  cairn_build(p->b, "return", count, outputs, 0, NULL);
  cairn_op_set_attr(p->function, "outputs", (cairn_attr){CAIRN_ATTR_TEXTS, count, .texts = names});
}

// --- Running it

static int run(cairn_model *model, int size_count, char **sizes) {
  static cairn_value inputs[MOST], outputs[MOST];
  static float numbers[MOST * MOST];
  for (int k = 0; k < MOST * MOST; k++) numbers[k] = (float)k + 1;
  const cairn_description *d = cairn_model_description(model);
  for (int k = 0; k < d->input_count; k++) {
    inputs[k].tensor = (cairn_tensor){CAIRN_F32, 2, .data = numbers};
    for (int axis = 0; axis < 2; axis++) {
      cairn_axis_info info = d->inputs[k].axes[axis];
      if (info.symbol >= 0) info.size = info.symbol < size_count ? atoi(sizes[info.symbol]) : 1;
      inputs[k].tensor.shape[axis] = info.size < MOST ? info.size : MOST;
    }
  }
  cairn_runner *runner = cairn_runner_create(model, NULL);
  cairn_status status = cairn_run(runner, inputs, d->input_count, outputs, d->output_count);
  if (status) (void)fprintf(stderr, "error: %s\n", cairn_runner_error(runner));
  for (int k = 0; k < d->output_count; k++) {
    const cairn_tensor *y = &outputs[k].tensor;
    printf("%s =", d->outputs[k].name);
    for (int i = 0; !status && i < y->shape[0] * y->shape[1]; i++)
      printf("%s %g", i && i % y->shape[1] == 0 ? " ;" : "", ((float *)y->data)[i]);
    putchar('\n');
    cairn_value_release(&outputs[k]);
  }
  cairn_runner_destroy(runner);
  cairn_model_destroy(model);
  return status != CAIRN_OK;
}

static void show(const cairn_diagnostic *error, void *stream) {
  (void)fprintf(stream, "%s\n", error->text);
}

static bool print(void *stream, const void *bytes, size_t size) {
  return fwrite(bytes, 1, size, stream) == size;
}

int main(int count, char **words) {
  static char text[1 << 16];
  FILE *file = count > 1 ? fopen(words[1], "r") : NULL;
  if (!file) return fputs("usage: toy FILE [SIZE]... | toy FILE --emit KIND\n", stderr), 2;
  text[fread(text, 1, sizeof text - 1, file)] = '\0';
  (void)fclose(file);

  Parser parser = {cairn_context_create(), .file = words[1], .start = text, .at = text};
  cairn_context_set_handler(parser.context, show, stderr);
  cairn_module *module = cairn_module_create(cairn_options_create(parser.context));
  read_program(&parser, module);
  bool emits = count == 4 && !strcmp(words[2], "--emit");
  bool printed = emits && cairn_module_emit(module, words[3], print, stdout);
  cairn_model *model = emits ? NULL : cairn_module_compile(module);
  cairn_context_destroy(parser.context);
  return model ? run(model, count - 2, words + 2) : !printed;
}
