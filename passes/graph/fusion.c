// Which ops share a kernel. Three rules, in this order:
//
// 1. Forward: an op joins the group of an operand if it fits that group's domain. This gives
//    products their epilogues, and puts a norm's or a softmax's sweeps over a row together.
// 2. Backward: a group of elementwise work that only one group reads, each element once, is
//    computed where it is read.
// 3. Attention: a matmul, work on its rows, and a matmul of those rows become one group.
#include "passes/graph/fusion.h"

#include "ir/clone.h"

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
static bool can_host(const Group *group, const Op *op, Groups producers, int barrier) {
  if (group->ops.count >= MOST_OPS) return false;
  if (op->kind == OP_REDUCE && is_anchor(group->domain.root)) return false;
  // A cache is extended in place, which work on all of it would defeat.
  const Op *root = group->domain.root;
  if (root->kind == OP_CONCAT && !operand(root, 0)->op) return false;
  if (!group->is_used) return true;
  FOR_EACH (other, producers)
    if (other->order > group->order) return false;
  return group->order > barrier;
}

static Group *find_host(Op *op, Groups producers, int barrier) {
  for (int k = 0; k < producers.count; k++) {
    for (int j = k + 1; j < producers.count; j++) {
      Group *other = producers.items[j];
      if (!is_better_host(other, producers.items[k])) continue;
      producers.items[j] = producers.items[k];
      producers.items[k] = other;
    }
    Group *group = producers.items[k];
    if (can_host(group, op, producers, barrier) && place_op(&group->domain, op)) return group;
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
      host = alone ? NULL : find_host(op, producers, barrier);
      if (!host) {
        host = NEW(arena, Group);
        host->domain = open_domain(op);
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

static void inline_into_reader(Fusion *fusion, Group *group) {
  bool is_plain = true;
  FOR_EACH (op, group->ops) {
    if (is_anchor(op) || op->kind == OP_REDUCE || op->kind == OP_COPY) return;
    is_plain = is_plain && has_trait(op, ELEMENTWISE);
  }
  Handover h = find_handover(fusion, group);
  if (!h.reader || group->ops.count + h.reader->ops.count > MOST_OPS) return;
  if (!h.is_direct && (h.uses.count > 1 || h.uses.items[0].may_repeat)) return;
  if (!is_plain && is_anchor(h.reader->domain.root)) return; // it might not vectorize
  // Of the products' operands, only a right side is computed as it is packed.
  FOR_EACH (use, h.uses)
    if (is_anchor(use.user) && (use.user->kind == OP_CONV || use.user->kind == OP_WINOGRAD ||
                                source_tensor(operand(use.user, 0)) == h.value))
      return;
  merge_into(fusion, group, h.reader);
}

// --- Attention

/// Whether the group hands all of its domain over, as it is.
static bool hands_over_domain(const Group *group, Handover h) {
  return h.reader && h.is_direct && shapes_equal(shape_of(h.value), group->domain.shape) &&
         shapes_equal(*position_in(&group->domain, h.value), group->domain.variables);
}

static void join_attention(Fusion *fusion, Group *scores) {
  FOR_EACH (op, scores->ops)
    if (is_anchor(op) && (op != scores->domain.root || op->kind != OP_MATMUL)) return;
  if (!is_anchor(scores->domain.root)) return;
  Handover first = find_handover(fusion, scores);
  if (!hands_over_domain(scores, first)) return;
  Group *rows = first.reader;
  if (rows->domain.row_axis != rows->domain.shape.rank - 1 ||
      !shapes_equal(rows->domain.shape, scores->domain.shape))
    return;
  Handover second = find_handover(fusion, rows);
  if (!hands_over_domain(rows, second) || second.uses.count != 1) return;
  Op *last = second.uses.items[0].user;
  if (last->kind != OP_MATMUL || operand(last, 0) != second.value) return;

  Domain joined = open_domain(scores->domain.root);
  FOR_EACH (op, scores->domain.members)
    if (op != joined.root) place_op(&joined, op);
  FOR_EACH (op, rows->domain.members)
    if (!place_op(&joined, op)) return;
  FOR_EACH (use, first.uses)
    if (!position_in(&joined, result(use.user, 0))) return;
  merge_into(fusion, scores, rows);
  merge_into(fusion, rows, second.reader);
  second.reader->domain = joined;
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
    if (!group->is_gone) join_attention(fusion, group);
}
