// A plugin with an ONNX operator, an op and a pass.
//
//   cairn compile model.onnx --load-plugin libsnake.so --add-pass start=cancel-negations
//
// The operator example.Snake, x + sin(alpha x)² / alpha, is imported as the op `snake.apply`, which
// expands to arithmetic. The pass `cancel-negations` turns neg(neg(x)) into x.
#include <cairn/extend.h>
#include <string.h>

static double alpha_of(const cairn_op *op) {
  cairn_attr alpha = cairn_op_attr(op, "alpha");
  return alpha.kind == CAIRN_ATTR_REAL ? alpha.reals[0] : 1;
}

static void import_snake(cairn_builder *b, const cairn_op *node, cairn_ssa **results, void *user) {
  (void)user;
  cairn_ssa *x = cairn_op_operand(node, 0);
  cairn_op *op = cairn_build(b, "snake.apply", 1, &x, 0, NULL);
  cairn_op_set_attr(op, "alpha", cairn_op_attr(node, "alpha"));
  results[0] = cairn_op_add_result(op, cairn_ssa_type(x));
}

static void verify_snake(const cairn_op *op, void *user) {
  (void)user;
  if (alpha_of(op) == 0) cairn_context_fail(cairn_op_context(op), op, "alpha must not be 0");
}

static cairn_ssa *apply(cairn_builder *b, const char *name, cairn_ssa *x, cairn_ssa *y) {
  return cairn_build_arithmetic(b, name, y ? 2 : 1, (cairn_ssa *[]){x, y});
}

static void expand_snake(cairn_builder *b, const cairn_op *op, cairn_ssa **results, void *user) {
  (void)user;
  cairn_ssa *x = cairn_op_operand(op, 0);
  cairn_ssa *alpha = cairn_build_constant(b, cairn_ssa_type(x), alpha_of(op));
  cairn_ssa *sine = apply(b, "sin", apply(b, "mul", alpha, x), NULL);
  results[0] = apply(b, "add", x, apply(b, "div", apply(b, "mul", sine, sine), alpha));
}

static void cancel_negation(cairn_op *op, void *user) {
  (void)user;
  cairn_op *inner = cairn_ssa_op(cairn_op_operand(op, 0));
  if (strcmp(cairn_op_name(op), "neg") != 0 || strcmp(cairn_op_name(inner), "neg") != 0) return;
  cairn_ssa_replace(cairn_op_result(op, 0), cairn_op_operand(inner, 0));
  cairn_op_erase(op);
}

static void cancel_negations(cairn_op *module, void *user) {
  cairn_op_walk(module, cancel_negation, user);
}

static void start(cairn_context *context) {
  cairn_register_operator(context, "example", "Snake", import_snake, NULL);
  cairn_register_op(context, "snake.apply", verify_snake, expand_snake, NULL);
  cairn_register_pass(context, "cancel-negations", "Remove pairs of negations", cancel_negations,
                      NULL);
}

const cairn_plugin cairn_plugin_entry = {CAIRN_PLUGIN_VERSION, start};
