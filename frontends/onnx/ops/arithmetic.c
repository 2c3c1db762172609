// Operators that are one arithmetic primitive.
#include "frontends/onnx/node.h"

static Value *import_binary(Node *node) {
  return apply(node->b, node->variant, input(node, 0), input(node, 1));
}

const Operator arithmetic_operators[] = {
    OPERATOR("Add", 2, 2, import_binary, .widens = true, .variant = OP_ADD),
    {0},
};
