#include "passes/loop/nest.h"

static bool lists_match(Values a, Values b) {
  for (int k = 0; k < a.count && a.count == b.count; k++)
    if (a.items[k] != b.items[k]) return false;
  return a.count == b.count;
}

/// The loop that is all of `outer`'s body, and carries its values straight through.
static Op *only_inner_loop(const Op *outer) {
  const Region *body = body_of(outer);
  Op *inner = body->first;
  if (inner->kind != OP_FOR || inner->next != body->last || loop_kind(inner) != loop_kind(outer))
    return NULL;
  bool passes_through = lists_match(inner->operands, values_from(body->args, 1)) &&
                        lists_match(inner->results, body->last->operands);
  return passes_through ? inner : NULL;
}

PerfectNest perfect_nest(Op *loop) {
  PerfectNest nest = {0};
  for (; loop && nest.depth < MAX_RANK && dim_is(loop_begin(loop), 0);
       loop = only_inner_loop(loop)) {
    for (int k = 0; k < nest.depth; k++)
      if (dim_uses(loop_end(loop), dim_symbol(loop_variable(nest.loops[k])))) return nest;
    nest.loops[nest.depth++] = loop;
    shape_push(&nest.sizes, dim_max_int(loop_end(loop), 0));
  }
  return nest;
}

Values clone_nest_body(Builder *b, const PerfectNest *nest, Index index, Values carried) {
  Mapping mapping = {.ctx = b->ctx};
  for (int k = 0; k < nest->depth; k++)
    map_symbol(&mapping, loop_variable(nest->loops[k]), index.at[k]);
  const Region *body = nest_body(nest);
  map_flow(&mapping, values_from(body->args, 1), NO_DIMS, carried);
  clone_body(b, body, &mapping);
  return mapped_values(&mapping, body->last->operands);
}

void clone_loop_body(Builder *b, Op *loop, const Dim *i) {
  clone_nest_body(b, &(PerfectNest){.depth = 1, .loops = {loop}}, SHAPE(i), NO_VALUES);
}

void replace_loop(Op *loop, Values results) {
  for (int k = 0; k < results.count; k++) replace_uses(result(loop, k), results.items[k]);
  op_erase(loop);
}

const Dim *access_stride(const Op *access, const Op *loop) {
  if ((access->kind != OP_LOAD && access->kind != OP_STORE) || access->dims.count != 1) return NULL;
  return dim_slope(access->dims.items[0], dim_symbol(loop_variable(loop)));
}

const Op *combining_op(const Op *loop, int k) {
  const Region *body = body_of(loop);
  const Value *total = arg(body, k + 1), *next = operand(body->last, k);
  if (total->users.count != 1 || next->users.count != 1 || total->users.items[0] != next->op)
    return NULL;
  if (next->op->kind == OP_FMA) return operand(next->op, 2) == total ? next->op : NULL;
  bool combines =
      has_trait(next->op, COMMUTATIVE) && next->op->kind != OP_EQ && next->op->kind != OP_NE;
  return combines && next->op->kind != OP_XOR ? next->op : NULL;
}

bool contains_loop(const Op *op, LoopKind kind) {
  FOR_NESTED (inner, op)
    if (inner->kind == OP_FOR && loop_kind(inner) == kind) return true;
  return false;
}

bool is_innermost_independent(const Op *op) {
  return op->kind == OP_FOR && loop_kind(op) == LOOP_INDEPENDENT && !op->operands.count &&
         dim_is(loop_begin(op), 0) && !contains_loop(op, LOOP_INDEPENDENT) &&
         !contains_loop(op, LOOP_VECTOR) && !contains_loop(op, LOOP_PARALLEL);
}

static void collect_atoms(const Dim *d, const Dim *leaf, Atoms *atoms) {
  for (const Term *term = d->terms; term < d->terms + d->count; term++)
    for (int k = 0; k < term->count; k++) {
      const Atom *atom = term->factors[k];
      if (!atom->left || !(dim_uses(atom->left, leaf) || dim_uses(atom->right, leaf))) continue;
      PUSH(d->ctx->arena, *atoms, atom);
      collect_atoms(atom->left, leaf, atoms);
      collect_atoms(atom->right, leaf, atoms);
    }
}

Atoms atoms_of_variable(const Op *loop) {
  Atoms atoms = {0};
  FOR_NESTED (op, loop)
    FOR_EACH (d, op->dims) collect_atoms(d, dim_symbol(loop_variable(loop)), &atoms);
  return atoms;
}

int odd_period(const Op *loop) {
  Atoms atoms = atoms_of_variable(loop);
  FOR_EACH (atom, atoms) {
    if ((atom->kind != ATOM_FLOORDIV && atom->kind != ATOM_MOD) || !dim_is_constant(atom->right))
      continue;
    int64_t period = atom->right->constant;
    if (period <= LONGEST_PERIOD && period & (period - 1))
      return (int)(period >> __builtin_ctzll(period));
  }
  return 1;
}

const Dim *least_in_iteration(const Dim *d, const Op *loop) {
  Values symbols = {0};
  dim_collect_symbols(d, &symbols);
  FOR_EACH (symbol, symbols) {
    if (symbol == loop_variable(loop) || !is_defined_inside(symbol, loop)) continue;
    if (symbol->op || symbol->region->owner->kind != OP_FOR) return NULL;
    const Dim *most = dim_upper_bound(dim_mul_int(d, -1), symbol);
    return most ? least_in_iteration(dim_mul_int(most, -1), loop) : NULL;
  }
  return d;
}
