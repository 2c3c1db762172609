#include "dialect/ops.h"

#include "dialect/schedule.h"
#include "dialect/upgrade.h"

/// The variable of a `loop.for` runs over [begin, end), and that of a `loop` over [0, trips).
static void bound_args(Op *op) {
  Values args = op->regions[0].args;
  if (op->kind == OP_GENERATE && op->results.count) {
    for (int k = 0; k < args.count; k++) {
      args.items[k]->lower = dim_constant(op->ctx, 0);
      args.items[k]->upper = dim_add_int(size_of(result(op, 0), k), -1);
    }
  } else if (args.count && op->dims.count > (op->kind == OP_FOR)) {
    bool from_zero = op->kind != OP_FOR;
    args.items[0]->lower = from_zero ? dim_constant(op->ctx, 0) : op->dims.items[0];
    args.items[0]->upper = dim_add_int(op->dims.items[from_zero ? 0 : 1], -1);
  }
}

#define BOUNDS(id) ((id) == OP_FOR || (id) == OP_LOOP || (id) == OP_GENERATE ? bound_args : NULL)

// The words with which a row declares its attributes.
#define NEEDS(word, type) {#word, ATTR_##type, .is_required = true}
#define MAY(word, type) {#word, .kind = ATTR_##type}
#define DEFAULT(word, value) {#word, ATTR_INTEGER, .integer = (value)}
#define DEFAULT_TEXT(word, value) {#word, ATTR_TEXT, .text = (value)}
/// Of an op that a kernel's loops may follow.
#define ROOT                                                                                       \
  MAY(schedule.kind, TEXT), MAY(schedule.multiply, TEXT),                                          \
      SCHEDULE_PARAMETERS(PARAMETER) MAY(root, FLAG)
#define PARAMETER(word, most) MAY(schedule.word, INTEGER),

/// A list cannot be empty, so each starts with a blank.
#define ATTRS(...) ((const AttrInfo[]){{0}, __VA_ARGS__})
#define OP(id, name, least, most, results, regions, traits, ...)                                   \
  [OP_##id] = {OP_##id,                                                                            \
               name,                                                                               \
               DIALECT,                                                                            \
               least,                                                                              \
               most,                                                                               \
               results,                                                                            \
               regions,                                                                            \
               traits,                                                                             \
               VERIFY,                                                                             \
               BOUNDS(OP_##id),                                                                    \
               &ATTRS(__VA_ARGS__)[1],                                                             \
               COUNT_OF(ATTRS(__VA_ARGS__)) - 1},

static const OpInfo OPS[OP_KIND_COUNT] = {
#define DIALECT DIALECT_CORE
#define VERIFY verify_core_op
#include "dialect/core.def"
#undef DIALECT
#undef VERIFY

#define DIALECT DIALECT_GRAPH
#define VERIFY verify_graph_op
#include "dialect/graph.def"
#undef DIALECT
#undef VERIFY

#define DIALECT DIALECT_BUFFER
#define VERIFY verify_buffer_op
#include "dialect/buffer.def"
#undef DIALECT
#undef VERIFY

#define DIALECT DIALECT_LOOP
#define VERIFY verify_loop_op
#include "dialect/loop.def"
#undef DIALECT
#undef VERIFY

#define DIALECT DIALECT_ABI
#define VERIFY verify_abi_op
#include "dialect/abi.def"
#undef DIALECT
#undef VERIFY
};

const OpInfo *op_info(OpKind kind) { return &OPS[kind]; }

void register_dialects(Context *ctx) {
  ctx->upgrade = upgrade_op;
  for (int kind = 0; kind < OP_CUSTOM; kind++)
    map_put_text(ctx->arena, &ctx->ops, OPS[kind].name, &OPS[kind]);
}

Op *emit(Builder *b, OpKind kind, Values operands, Dims dims) {
  return insert_op(b, op_info(kind), operands, dims);
}

Value *emit_value(Builder *b, OpKind kind, Values operands, Dims dims, const Type *type) {
  return add_result(emit(b, kind, operands, dims), type);
}

int scalar_cost(const Op *op) {
  if (op->kind == OP_POW || (op->kind >= OP_EXP && op->kind <= OP_ATANH)) return 16;
  if (op->kind == OP_DIV || op->kind == OP_REM || op->kind == OP_SQRT) return 6;
  return op->kind != OP_CONSTANT && !has_trait(op, TERMINATOR);
}
