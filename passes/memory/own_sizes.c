// A size is solved for its symbol by a guess: t = floordiv(n, 2) - 1 gives n = 2 * t + 2. The guess
// stands if each dim of the kernel, with that in place of n and then the size in place of t, is the
// dim that it was.
#include "passes/memory/own_sizes.h"

#include "dialect/core.h"
#include "support/integer.h"

const Dim *symbol_from_size(const Dim *size, const Dim *variable) {
  const Atom *atom = dim_as_atom(dim_add_int(size, -size->constant));
  if (!atom) return NULL;
  variable = dim_add_int(variable, -size->constant);
  if (atom->symbol) return variable;
  if (!atom->left || !dim_is_constant(atom->right) || atom->kind == ATOM_MOD) return NULL;
  return symbol_from_size(atom->left,
                          atom->kind == ATOM_FLOORDIV ? dim_mul(variable, atom->right) : variable);
}

/// The dims that mention one symbol, each once.
typedef struct Mentions {
  const Dim *symbol;
  Map seen;
  Dims all;
} Mentions;

static void note_dim(Mentions *m, const Dim *d) {
  if (!d || !dim_uses(d, m->symbol) || map_get(&m->seen, d)) return;
  map_put(d->ctx->arena, &m->seen, d, d);
  PUSH(d->ctx->arena, m->all, d);
}

static void note_values(Mentions *m, Values values) {
  FOR_EACH (value, values) {
    const Type *type = value->type;
    for (int k = 0; k < type->shape.rank; k++) note_dim(m, type->shape.at[k]);
    for (int k = 0; k < type->strides.rank; k++) note_dim(m, type->strides.at[k]);
    note_dim(m, value->lower);
    note_dim(m, value->upper);
  }
}

static Dims find_mentions(const Op *kernel, Value *symbol) {
  Mentions m = {.symbol = dim_symbol(symbol)};
  for (const Op *op = kernel; op; op = next_nested(op, kernel)) {
    FOR_EACH (d, op->dims) note_dim(&m, d);
    note_values(&m, op->results);
    for (int k = 0; k < op->info->regions; k++) note_values(&m, op->regions[k].args);
  }
  return m.all;
}

static bool determines(const Dim *size, Value *symbol, Dims mentions) {
  Value *variable = value_create(symbol->type);
  const Dim *guess = symbol_from_size(size, dim_symbol(variable));
  if (!guess) return false;
  FOR_EACH (d, mentions)
    if (dim_substitute(dim_substitute(d, symbol, guess), variable, size) != d) return false;
  return true;
}

/// 8 * n + 18 gives n + 2: a kernel does well to know that its size is a multiple. NULL unless the
/// size is one atom in the symbol, scaled and shifted by numbers that are safe to compute with.
static const Dim *unscaled(const Dim *size, Value *symbol) {
  if (size->count != 1 || size->terms[0].count != 1 || size->terms[0].coefficient < 1) return NULL;
  if (size->constant < INT32_MIN || size->constant > INT32_MAX) return NULL;
  if (!dim_uses(size, dim_symbol(symbol))) return NULL;
  return dim_add_int(dim_of_atom(size->ctx, size->terms[0].factors[0]),
                     floor_div(size->constant, size->terms[0].coefficient));
}

const Dim *own_size(const Op *kernel, Value *symbol) {
  const Dim *least = NULL;
  if ((symbol->lower && symbol->lower->count) || (symbol->upper && symbol->upper->count))
    return dim_symbol(symbol);
  Dims mentions = find_mentions(kernel, symbol);
  FOR_EACH (value, body_of(kernel)->args) {
    for (int axis = 0; axis < rank_of(value); axis++) {
      const Dim *size = unscaled(size_of(value, axis), symbol);
      if (size && (!least || dim_proves_lt(size, least)) && determines(size, symbol, mentions))
        least = size;
    }
  }
  return least ? least : dim_symbol(symbol);
}
