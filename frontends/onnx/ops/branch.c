// If. The branch that runs is imported in the node's place, so its shapes stay exact. Where only
// the run can tell which one that is, each is a case; see cases.h.
#include "frontends/onnx/node.h"

static Value *import_if(Node *node) {
  import_in_place(node, takes_then_branch(node, input(node, 0)) ? "then_branch" : "else_branch");
  return NULL;
}

const Operator branch_operators[] = {OPERATOR("If", 1, 1, import_if), {0}};
