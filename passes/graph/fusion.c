// Which ops share a kernel. Four rules, in this order:
//
// 1. Forward: an op joins the group of an operand if it fits that group's domain. This gives
//    products their epilogues, and puts a norm's or a softmax's sweeps over a row together.
// 2. Backward: a group of elementwise work that only one group reads, each element once, is
//    computed where it is read.
// 3. Attention: a matmul, work on its rows, and a matmul of those rows become one group.
// 4. Widening: a value that a group would store widened, such as a dequantised one, is stored
//    narrow and widened where it is read. So is one that is quickly made of another that is stored.
#include "passes/graph/fusion.h"

#include "ir/clone.h"
#include "ir/remark.h"

/// Keeps kernels, and the recursion over them, small.
enum { MOST_OPS = 96 };

typedef VEC(Group *) Groups;

bool floats_in(const Fusion *fusion, const Op *op) {
  return is_recomputed(op) && !map_get(&fusion->pinned, op);
}

bool computes_tensor(const Op *op) {
  if (op->results.count != 1 || !is_tensor(result(op, 0)->type) || is_recomputed(op)) return false;
  return has_trait(op, ELEMENTWISE) || is_anchor(op) || op->kind == OP_CONCAT ||
         op->kind == OP_GENERATE || op->kind == OP_REDUCE || op->kind == OP_COPY;
}

static Group *group_of(const Fusion *fusion, const Op *op) {
  return op ? map_get(&fusion->group_of, op) : NULL;
}

// --- Forward

static Groups producers_of(const Fusion *fusion, const Op *op) {
  Groups producers = {0};
  Values inputs = inputs_of(op);
  FOR_EACH (value, inputs) {
    while (floats_in(fusion, value->op) && value->op->operands.count) value = operand(value->op, 0);
    Group *group = group_of(fusion, value->op);
    if (group) PUSH(fusion->ctx->arena, producers, group);
  }
  return producers;
}

/// Products first, as their epilogues are free, and then whatever was computed last.
static bool is_better_host(const Group *a, const Group *b) {
  if (is_anchor(a->domain.root) != is_anchor(b->domain.root)) return is_anchor(a->domain.root);
  return a->order > b->order;
}

/// A group that has a user stays where it is, so all that the op needs must be ready there.
static const char *why_not_host(const Group *group, const Op *op, Groups producers, int barrier) {
  if (group->ops.count >= MOST_OPS) return "that kernel is full";
  if (op->kind == OP_REDUCE && is_anchor(group->domain.root)) return "that is a product";
  // A cache is extended in place, which work on all of it would defeat.
  const Op *root = group->domain.root;
  if (root->kind == OP_CONCAT && !operand(root, 0)->op) return "that may grow in place";
  if (!group->is_used) return NULL;
  FOR_EACH (other, producers)
    if (other->order > group->order) return "that is needed before another operand is ready";
  return group->order > barrier ? NULL : "that is needed before a check or control flow";
}

/// If there is none, `why_not` is the best producer's reason.
static Group *find_host(Op *op, Groups producers, int barrier, const char **why_not) {
  for (int k = 0; k < producers.count; k++) {
    for (int j = k + 1; j < producers.count; j++) {
      Group *other = producers.items[j];
      if (!is_better_host(other, producers.items[k])) continue;
      producers.items[j] = producers.items[k];
      producers.items[k] = other;
    }
    Group *group = producers.items[k];
    const char *objection = why_not_host(group, op, producers, barrier);
    if (!objection && place_op(&group->domain, op)) return group;
    if (!k) *why_not = objection ? objection : "it repeats or moves the elements";
  }
  return NULL;
}

static void group_forward(Fusion *fusion, bool alone) {
  Arena *arena = fusion->ctx->arena;
  int order = 0, barrier = 0; // the last op that is in no kernel, such as an assert
  FOR_OPS (op, fusion->region) {
    order++;
    if (floats_in(fusion, op)) continue;
    Groups producers = producers_of(fusion, op);
    Group *host = NULL;
    if (computes_tensor(op)) {
      const char *why_not = NULL;
      host = alone ? NULL : find_host(op, producers, barrier, &why_not);
      if (!host) {
        host = NEW(arena, Group);
        host->domain = open_domain(op);
        host->why_not_forward = why_not;
        PUSH(arena, fusion->groups, host);
      }
      if (!host->is_used) {
        host->place = op;
        host->order = order;
      }
      PUSH(arena, host->ops, op);
      map_put(arena, &fusion->group_of, op, host);
    } else {
      barrier = order;
    }
    FOR_EACH (producer, producers) producer->is_used = producer->is_used || producer != host;
  }
}

// --- Uses

typedef struct Use {
  Op *user; // in the region itself
  bool is_direct, may_repeat;
} Use;
typedef VEC(Use) Uses;

static void collect_uses(const Fusion *fusion, const Value *value, Use path, Uses *uses) {
  FOR_EACH (user, value->users) {
    Use use = {user, path.is_direct, path.may_repeat || user->parent != fusion->region};
    while (use.user && use.user->parent != fusion->region) use.user = parent_op(use.user);
    if (!use.user) continue;
    if (floats_in(fusion, use.user) && use.user == user)
      collect_uses(fusion, result(user, 0), (Use){NULL, false, use.may_repeat || may_repeat(user)},
                   uses);
    else
      PUSH(fusion->ctx->arena, *uses, use);
  }
}

static Uses uses_outside(const Fusion *fusion, const Group *group, const Value *value) {
  Uses uses = {0};
  collect_uses(fusion, value, (Use){.is_direct = true}, &uses);
  int kept = 0;
  FOR_EACH (use, uses)
    if (group_of(fusion, use.user) != group) uses.items[kept++] = use;
  uses.count = kept;
  return uses;
}

Values group_outputs(const Fusion *fusion, const Group *group) {
  Values outputs = {0};
  FOR_EACH (op, group->ops)
    if (uses_outside(fusion, group, result(op, 0)).count)
      PUSH(fusion->ctx->arena, outputs, result(op, 0));
  return outputs;
}

/// A group's only output, if one other group makes all the uses of it.
typedef struct Handover {
  Value *value;
  Group *reader; // NULL if there is no such group
  Uses uses;
  bool is_direct;
} Handover;

static Handover find_handover(const Fusion *fusion, const Group *group) {
  Values outputs = group_outputs(fusion, group);
  if (outputs.count != 1) return (Handover){0};
  Handover h = {.value = outputs.items[0], .is_direct = true};
  h.uses = uses_outside(fusion, group, h.value);
  h.reader = group_of(fusion, h.uses.items[0].user);
  FOR_EACH (use, h.uses) {
    if (group_of(fusion, use.user) != h.reader) return (Handover){0};
    h.is_direct = h.is_direct && use.is_direct && !use.may_repeat;
  }
  return h;
}

static void merge_into(Fusion *fusion, Group *group, Group *reader) {
  FOR_EACH (op, group->ops) map_put(fusion->ctx->arena, &fusion->group_of, op, reader);
  FOR_EACH (op, reader->ops) PUSH(fusion->ctx->arena, group->ops, op);
  reader->ops = group->ops;
  group->is_gone = true;
}

// --- Backward

/// Of the products' operands, only a side that is packed or rounded may be computed as it is.
static bool packs_as_it_goes(const Op *anchor, const Value *value) {
  if (anchor->kind == OP_BLOCK_PRODUCT) return true;
  if (anchor->kind == OP_CONV || source_tensor(operand(anchor, 0)) == value) return false;
  return anchor->kind != OP_WINOGRAD || is_integer(element_of(operand(anchor, 0)));
}

/// Whether the op only picks whole rows of a tensor, as a Gather does an expert's weights.
static bool picks_rows(const Op *op) {
  if (op->kind != OP_GENERATE || !rank_of(result(op, 0))) return false;
  const Region *body = body_of(op);
  const Op *read = defined_by(operand(body->last, 0), OP_EXTRACT);
  Value *column = arg(body, body->args.count - 1);
  if (!read || !read->dims.count || dim_as_symbol(read->dims.items[read->dims.count - 1]) != column)
    return false;
  FOR_OPS (inner, body) {
    if (inner->kind == OP_ASSERT || inner->info->regions) return false;
    FOR_EACH (d, inner->dims)
      if (inner != read && dim_uses(d, dim_symbol(column))) return false;
  }
  return true;
}

/// Whether the group only widens stored weights, of which the reader picks rows.
static bool widens_table(const Fusion *fusion, const Group *group, Handover h) {
  FOR_EACH (op, group->ops) {
    if (!has_trait(op, ELEMENTWISE) || scalar_cost(op) > 1) return false;
    FOR_EACH (value, op->operands) {
      const Op *source = source_tensor(value)->op;
      if (!source || (source->kind != OP_DATA && source->kind != OP_CONSTANT &&
                      group_of(fusion, source) != group))
        return false;
    }
  }
  return h.uses.count == 1 && picks_rows(h.uses.items[0].user);
}

/// Whether the group only widens what a window slides over, which then stays narrow in memory.
static bool widens_samples(const Fusion *fusion, const Group *group, Handover h) {
  enum { LONGEST = 4 };
  const Op *user = h.uses.items[0].user, *first = group->ops.items[0];
  bool slides =
      is_depthwise(user) ? source_tensor(operand(user, 0)) == h.value : user->kind == OP_REDUCE;
  if (!slides || h.uses.count > 1 || group->ops.count > LONGEST || first->kind != OP_CAST ||
      !is_integer(element_of(operand(first, 0))) ||
      element_bytes(element_of(operand(first, 0))) > 1)
    return false;
  FOR_EACH (op, group->ops) {
    if (!has_trait(op, ELEMENTWISE) || scalar_cost(op) > 1) return false;
    FOR_EACH (value, op->operands)
      if (op != first && group_of(fusion, value->op) != group && !is_recomputed(value->op))
        return false;
  }
  return true;
}

static const char *why_not_inline(const Fusion *fusion, const Group *group, Handover h,
                                  bool is_plain) {
  if (!h.reader) return "no single kernel makes all the uses of it";
  if (group->ops.count + h.reader->ops.count > MOST_OPS) return "that kernel is full";
  if (widens_samples(fusion, group, h)) return NULL;
  if (!h.is_direct && (h.uses.count > 1 || h.uses.items[0].may_repeat) &&
      !widens_table(fusion, group, h))
    return "an element may be read more than once";
  if (!is_plain && is_anchor(h.reader->domain.root)) return "a product's loops must stay vectors";
  FOR_EACH (use, h.uses)
    if (is_anchor(use.user) && !packs_as_it_goes(use.user, h.value))
      return "a product reads this operand from memory";
  return NULL;
}

static bool inline_into_reader(Fusion *fusion, Group *group) {
  bool is_plain = true;
  FOR_EACH (op, group->ops) {
    if (is_anchor(op) || op->kind == OP_REDUCE || op->kind == OP_COPY) return false;
    is_plain = is_plain && (has_trait(op, ELEMENTWISE) || picks_rows(op));
  }
  Handover h = find_handover(fusion, group);
  group->why_not_backward = why_not_inline(fusion, group, h, is_plain);
  if (!group->why_not_backward) merge_into(fusion, group, h.reader);
  return group->is_gone;
}

// --- Attention

/// Whether the group hands all of its domain over, as it is.
static bool hands_over_domain(const Group *group, Handover h) {
  return h.reader && h.is_direct && shapes_equal(shape_of(h.value), group->domain.shape) &&
         shapes_equal(*position_in(&group->domain, h.value), group->domain.variables);
}

/// Returns NULL if it has joined them, or if the group is no matmul.
static const char *join_attention(Fusion *fusion, Group *scores) {
  FOR_EACH (op, scores->ops)
    if (is_anchor(op) && (op != scores->domain.root || op->kind != OP_MATMUL)) return NULL;
  if (!is_anchor(scores->domain.root)) return NULL;
  Handover first = find_handover(fusion, scores);
  if (!hands_over_domain(scores, first)) return "its scores are moved, or are also used elsewhere";
  Group *rows = first.reader;
  if (rows->domain.row_axis != rows->domain.shape.rank - 1 ||
      !shapes_equal(rows->domain.shape, scores->domain.shape))
    return "its scores are not reduced along their rows";
  Handover second = find_handover(fusion, rows);
  if (!hands_over_domain(rows, second) || second.uses.count != 1)
    return "its probabilities are moved, or are also used elsewhere";
  Op *last = second.uses.items[0].user;
  if (last->kind != OP_MATMUL || operand(last, 0) != second.value)
    return "its probabilities are not the left side of that";

  if (element_of(operand(scores->domain.root, 0)) != element_of(result(scores->domain.root, 0)) ||
      element_of(second.value) != element_of(result(last, 0)))
    return "its factors are narrow";

  Domain joined = open_domain(scores->domain.root);
  FOR_EACH (op, scores->domain.members)
    if (op != joined.root) place_op(&joined, op);
  FOR_EACH (op, rows->domain.members)
    if (!place_op(&joined, op)) return "the work between them does not fit one loop";
  FOR_EACH (use, first.uses)
    if (!position_in(&joined, result(use.user, 0))) return "its scores are read in another order";
  merge_into(fusion, scores, rows);
  merge_into(fusion, rows, second.reader);
  second.reader->domain = joined;
  return NULL;
}

// --- Widening

static bool has_one_user(const Value *value) {
  FOR_EACH (user, value->users)
    if (user != value->users.items[0]) return false;
  return true;
}

/// The group's ops that make `output` from a narrower value or another output, and do nothing else,
/// last first.
static Ops widening_ops(const Fusion *fusion, const Group *group, const Value *output) {
  enum { LONGEST = 4 }; // cast, subtract the zero point, cast, scale
  Ops ops = {0};
  for (Op *op = output->op; ops.count < LONGEST; op = operand(op, 0)->op) {
    if (op == group->domain.root || !has_trait(op, ELEMENTWISE) || scalar_cost(op) > 1 ||
        !has_one_user(result(op, 0)) || group_of(fusion, operand(op, 0)->op) != group)
      break;
    FOR_EACH (other, op->operands)
      if (other != operand(op, 0) && group_of(fusion, source_tensor(other)->op)) return (Ops){0};
    PUSH(fusion->ctx->arena, ops, op);
    int from = element_bytes(element_of(operand(op, 0))), to = element_bytes(element_of(output));
    if ((op->kind == OP_CAST && from < to) ||
        (from <= to && uses_outside(fusion, group, operand(op, 0)).count))
      return ops;
  }
  return (Ops){0};
}

static void leave_widening_to_reader(Fusion *fusion, Group *group, const Value *output) {
  Arena *arena = fusion->ctx->arena;
  Ops ops = widening_ops(fusion, group, output);
  if (!ops.count) return;
  Group tail = {0};
  for (int k = ops.count - 1; k >= 0; k--) PUSH(arena, tail.ops, ops.items[k]);
  FOR_EACH (op, ops) map_put(arena, &fusion->group_of, op, &tail);
  if (!inline_into_reader(fusion, &tail))
    FOR_EACH (op, ops) map_put(arena, &fusion->group_of, op, group);
  int kept = 0;
  FOR_EACH (op, group->ops)
    if (group_of(fusion, op) == group) group->ops.items[kept++] = op;
  group->ops.count = kept;
}

// --- Remarks

static Groups readers_of(const Fusion *fusion, const Group *group) {
  Groups readers = {0};
  FOR_EACH (op, group->ops) {
    Uses uses = uses_outside(fusion, group, result(op, 0));
    FOR_EACH (use, uses)
      if (group_of(fusion, use.user)) PUSH(fusion->ctx->arena, readers, group_of(fusion, use.user));
  }
  return readers;
}

/// Whether a reduction reads the group, and a matmul reads that.
static bool resembles_attention(const Fusion *fusion, const Group *scores) {
  Groups middle = readers_of(fusion, scores);
  FOR_EACH (rows, middle) {
    Groups last = rows->domain.root->kind == OP_REDUCE ? readers_of(fusion, rows) : (Groups){0};
    FOR_EACH (group, last)
      if (group->domain.root->kind == OP_MATMUL) return true;
  }
  return false;
}

/// A product or a reduction needs a kernel anyway, but elementwise work is then a pass over memory.
static void remark_on_group(const Fusion *fusion, const Group *group) {
  const Op *root = group->domain.root;
  if (group->why_not_attention && resembles_attention(fusion, group))
    remark(root, "is not fused with the next matmul as attention: %s", group->why_not_attention);
  if (!has_trait(root, ELEMENTWISE) || !group->why_not_backward) return;
  if (group->why_not_forward)
    remark(root, "is not fused with what computes its operand: %s", group->why_not_forward);
  if (readers_of(fusion, group).count)
    remark(root, "is not fused with what reads it: %s", group->why_not_backward);
}

void form_groups(Fusion *fusion, bool alone) {
  group_forward(fusion, alone);
  if (alone) return;
  // A group can only go into one that is placed later, so follow the places.
  FOR_OPS (op, fusion->region) {
    Group *group = group_of(fusion, op);
    if (group && group->place == op) inline_into_reader(fusion, group);
  }
  FOR_EACH (group, fusion->groups)
    if (!group->is_gone) group->why_not_attention = join_attention(fusion, group);
  FOR_EACH (group, fusion->groups) {
    Values outputs = group->is_gone ? (Values){0} : group_outputs(fusion, group);
    FOR_EACH (output, outputs) leave_widening_to_reader(fusion, group, output);
  }
  FOR_EACH (group, fusion->groups)
    if (!group->is_gone) remark_on_group(fusion, group);
}
