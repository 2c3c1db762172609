// A plugin that reaches what the examples do not:
//
// - `nested` compiles its function with Cairn, and answers with a function pointer. It accepts the
//   ops that have the flag {nested}.
// - `leaky` takes whole LeakyRelu and PRelu nodes, and writes their constants into its C. If
//   LEAKY_OBJECT names a file, it answers with that object.
// - `sabotage` is a pass that turns each `sub` round.
#include <cairn/extend.h>
#include <cairn/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 64 };

typedef struct Nested {
  cairn_model *model;
  int symbols;
} Nested;

static Nested nested[MOST];
static int nested_count;

static int32_t run_nested(void *const *buffers, const int64_t *sizes, void *state) {
  const Nested *self = state;
  const cairn_description *d = cairn_model_description(self->model);
  cairn_value values[MOST] = {0};
  sizes += self->symbols;
  for (int k = 0; k < d->input_count + d->output_count; k++) {
    const cairn_value_info *info =
        k < d->input_count ? &d->inputs[k] : &d->outputs[k - d->input_count];
    cairn_tensor *tensor = &values[k].tensor;
    *tensor = (cairn_tensor){info->dtype, info->rank, .capacity = INT64_MAX, .data = buffers[k]};
    for (int axis = 0; axis < info->rank; axis++) tensor->shape[axis] = *sizes++;
  }
  cairn_runner *runner = cairn_runner_create(self->model, NULL);
  cairn_status status =
      cairn_run(runner, values, d->input_count, values + d->input_count, d->output_count);
  cairn_runner_destroy(runner);
  return status;
}

static bool has_flag(const cairn_op *op, void *user) {
  return cairn_op_attr(op, user).kind == CAIRN_ATTR_FLAG;
}

static void remove_flag(cairn_op *op, void *user) { cairn_op_set_attr(op, user, (cairn_attr){0}); }

static void generate_nested(const cairn_op *function, const cairn_op *call, const char *name,
                            cairn_kernel *kernel, void *user) {
  (void)name;
  cairn_module *module = cairn_module_create(cairn_options_create(cairn_op_context(function)));
  cairn_op *entry =
      cairn_build_copy(cairn_builder_at_end(cairn_op_region(cairn_module_op(module), 0)), function);
  remove_flag(entry, "codegen");
  cairn_op_walk(entry, remove_flag, user);
  cairn_op_set_attr(entry, "entry", (cairn_attr){.kind = CAIRN_ATTR_FLAG});
  Nested *self = &nested[nested_count++ % MOST];
  *self = (Nested){.model = cairn_module_compile(module)};
  while (cairn_op_dim(call, self->symbols)) self->symbols++;
  *kernel = (cairn_kernel){.function = run_nested, .state = self};
}

static bool is_leaky(const cairn_op *op, void *user) {
  (void)user;
  cairn_attr kind = cairn_op_attr(op, "onnx_operator");
  if (!kind.count || cairn_type_rank(cairn_ssa_type(cairn_op_operand(op, 0))) != 1) return false;
  return !strcmp(kind.texts[0], "LeakyRelu") ||
         (!strcmp(kind.texts[0], "PRelu") && cairn_ssa_data(cairn_op_operand(op, 1), NULL));
}

static void generate_leaky(const cairn_op *function, const cairn_op *call, const char *name,
                           cairn_kernel *kernel, void *user) {
  (void)user;
  static char text[1 << 16];
  const char *path = getenv("LEAKY_OBJECT");
  FILE *object = path ? fopen(path, "rb") : NULL;
  if (object) {
    *kernel = (cairn_kernel){.object = text, .object_size = fread(text, 1, sizeof text, object)};
    (void)fclose(object);
    return;
  }
  cairn_attr alpha = cairn_op_attr(cairn_region_first(cairn_op_region(function, 0)), "alpha");
  float slope = alpha.count ? (float)alpha.reals[0] : 0;
  const void *constant = cairn_ssa_data(cairn_op_operand(call, 1), NULL);
  if (constant) memcpy(&slope, constant, sizeof slope);
  (void)snprintf(text, sizeof text,
                 "#include <stdint.h>\n"
                 "int32_t %s(void *const *buffers, const int64_t *sizes, void *state) {\n"
                 "  const float *x = buffers[0];\n  float *y = buffers[%d];\n"
                 "  for (int64_t i = 0; i < sizes[0]; i++) y[i] = x[i] < 0 ? x[i] * %.9ff : x[i];\n"
                 "  return state || sizes[0] == 13 ? 7 : 0;\n}\n",
                 name, constant ? 2 : 1, slope);
  kernel->source = text;
}

static void swap_operands(cairn_op *op, void *user) {
  cairn_ssa *first = cairn_op_operand(op, 0);
  if (strcmp(cairn_op_name(op), user) != 0) return;
  cairn_op_set_operand(op, 0, cairn_op_operand(op, 1));
  cairn_op_set_operand(op, 1, first);
}

static void sabotage(cairn_op *module, void *user) { cairn_op_walk(module, swap_operands, user); }

static void start(cairn_context *context) {
  cairn_register_generator(context, "nested", has_flag, generate_nested, "nested");
  cairn_register_generator(context, "leaky", is_leaky, generate_leaky, NULL);
  cairn_register_pass(context, "sabotage", "Turn each subtraction round", sabotage, "sub");
}

const cairn_plugin cairn_plugin_entry = {CAIRN_PLUGIN_VERSION, start};
