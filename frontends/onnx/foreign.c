// Nodes as embedders see them: a graph.node, for their own operators and their code generators.
#include "dialect/extension.h"
#include "frontends/onnx/importer.h"

/// NULL if an input is a sequence or an optional.
static Op *build_node_op(Node *node) {
  Context *ctx = node->b->ctx;
  Values operands = {0};
  Ints positions = {0};
  FOR_EACH (datum, node->inputs) {
    if (datum.sequence) return NULL;
    if (!datum.tensor) continue;
    PUSH(ctx->arena, operands, datum.tensor);
    PUSH(ctx->arena, positions, datum_at);
  }
  Op *op = emit(node->b, OP_NODE, operands, NO_DIMS);
  copy_attributes(node, op);
  set_text(op, "onnx_operator", node->kind);
  if (*node->proto->domain) set_text(op, "onnx_domain", node->proto->domain);
  set_int(op, "onnx_opset", node->opset);
  set_int(op, "onnx_outputs", node->outputs.count);
  set_ints(op, "onnx_inputs", positions);
  return op;
}

Value *import_custom(Node *node) {
  const CustomOperator *custom = &extensions_of(node->b->ctx)->operators.items[node->variant];
  Op *op = build_node_op(node);
  if (!op) return unsupported(node, "a custom operator takes only tensors");
  Builder b = *node->b;
  Value **results = run_expansion(&b, op, node->outputs.count, custom->import, custom->user);
  for (int k = 0; results && k < node->outputs.count; k++) set_exact_output(node, k, results[k]);
  op_erase(op);

  return NULL;
}

bool offer_node(Node *node, Data inputs) {
  if (!extensions_of(node->b->ctx)->generators.count || has_failed(node) || !inputs.count)
    return false;
  FOR_EACH (datum, node->outputs)
    if (!datum.tensor) return false;
  FOR_EACH (attribute, node->attributes)
    if (attribute.proto->g) return false;
  node->inputs = inputs;
  Op *op = build_node_op(node);
  if (!op) return false;
  FOR_EACH (datum, node->outputs) add_result(op, datum.tensor->type);
  const char *generator = generator_for(op);
  if (!generator) {
    op_erase(op);
    return false;
  }
  set_text(op, "codegen", generator);
  FOR_EACH (value, op->results) node->outputs.items[value_at].tensor = value;
  return true;
}
