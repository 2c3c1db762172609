// The rules that hold for every op: counts, order, and the scopes of values and symbols.
#include "ir/verify.h"

#include <string.h>

#include "ir/level.h"
#include "ir/print.h"

typedef struct Verifier {
  Arena arena;
  Map visible;        // for each value in scope, the isolated op that it belongs to
  const Op *function; // the isolated op being checked
  bool legal;
} Verifier;

bool invalid(const Op *op, const char *pattern, ...) {
  Text message = {.arena = op->ctx->arena};
  va_list values;
  va_start(values, pattern);
  text_vprintf(&message, pattern, values);
  va_end(values);
  return fail(op->ctx, op->location, "%s %s", op->info->name, text_string(&message));
}

bool in_legal_module(const Op *op) {
  while (parent_op(op)) op = parent_op(op);
  return level_of(op) == LEVEL_LEGAL;
}

static const char *label(const Value *value) {
  return value->name ? arena_printf(value->type->ctx->arena, "%%%s", value->name) : "a value";
}

static bool check_visible(const Verifier *v, const Op *op, const Value *value) {
  return map_get(&v->visible, value) == v->function ||
         invalid(op, "uses %s, which is not defined before it", label(value));
}

// --- Dims and types

static bool check_symbol(const Verifier *v, const Op *op, const Value *symbol) {
  if (!check_visible(v, op, symbol)) return false;
  const Type *type = symbol->type;
  bool is_word = type->kind == TYPE_SCALAR && (type->element == I64 || type->element == I32);
  if (v->legal ? is_word : is_index(type)) return true;
  return invalid(op, "uses %s as a symbol, but it is %s, not %s", label(symbol), type_text(type),
                 v->legal ? "i32 or i64" : "index");
}

static bool check_dim(const Verifier *v, const Op *op, const Dim *dim, bool allows_axes) {
  for (const Term *term = dim->terms; term < dim->terms + dim->count; term++) {
    for (int k = 0; k < term->count; k++) {
      const Atom *atom = term->factors[k];
      if (atom->kind == ATOM_AXIS && !allows_axes)
        return invalid(op, "uses $%d outside the position of a view", atom->axis);
      if (atom->kind == ATOM_SYMBOL && !check_symbol(v, op, atom->symbol)) return false;
      if (atom->kind == ATOM_AXIS || atom->kind == ATOM_SYMBOL) continue;
      if (!check_dim(v, op, atom->left, allows_axes) || !check_dim(v, op, atom->right, allows_axes))
        return false;
    }
  }
  return true;
}

static bool check_op_dim(const Verifier *v, const Op *op, const Dim *dim) {
  if (!check_dim(v, op, dim,
                 !strcmp(op->info->name, "graph.view") || !strcmp(op->info->name, "graph.product")))
    return false;
  if (!v->legal || dim_is_constant(dim)) return true;
  const Term *term = &dim->terms[0];
  if (dim->count == 1 && term->coefficient == 1 && term->count == 1 && term->factors[0]->symbol)
    return true;
  return invalid(op, "has the dim %s, but a legal module allows only a value plus a constant",
                 dim_text(dim));
}

static bool check_type(const Verifier *v, const Op *op, const Type *type) {
  if (is_index(type) && v->legal) return invalid(op, "has an index left in a legal module");
  if (is_index(type) && type->kind != TYPE_SCALAR)
    return invalid(op, "has the type %s, but index is no element type", type_text(type));
  for (int k = 0; k < type->shape.rank; k++) {
    const Dim *size = type->shape.at[k];
    if (!check_dim(v, op, size, false)) return false;
    if (is_buffer(type) && !check_dim(v, op, type->strides.at[k], false)) return false;
    if (dim_is_constant(size) && size->constant < 0)
      return invalid(op, "has the type %s, with a negative size", type_text(type));
  }
  return true;
}

// --- Values

/// A type or a bound may mention the values before it in the same list.
static bool define(Verifier *v, const Op *op, Values values) {
  for (int k = 0; k < values.count; k++) {
    const Value *value = values.items[k];
    if (k && is_index(value->type) && !is_index(values.items[k - 1]->type))
      return invalid(op, "defines %s after other values, but symbols come first", label(value));
    if (!check_type(v, op, value->type)) return false;
    if (is_index(value->type) && value->lower && !check_dim(v, op, value->lower, false))
      return false;
    if (is_index(value->type) && value->upper && !check_dim(v, op, value->upper, false))
      return false;
    map_put(&v->arena, &v->visible, value, v->function);
  }
  return true;
}

static void hide(Verifier *v, Values values) {
  FOR_EACH (value, values) map_put(&v->arena, &v->visible, value, NULL);
}

// --- Ops

static bool check_counts(const Op *op) {
  const OpInfo *info = op->info;
  int operands = op->operands.count;
  bool few = operands < info->min_operands;
  if (few || (info->max_operands != ANY && operands > info->max_operands)) {
    int limit = few ? info->min_operands : info->max_operands;
    const char *how = info->min_operands == info->max_operands ? ""
                      : few                                    ? "at least "
                                                               : "at most ";
    return invalid(op, "takes %s%d operand%s, not %d", how, limit, limit == 1 ? "" : "s", operands);
  }
  if (info->results != ANY && op->results.count != info->results)
    return invalid(op, "has %d result%s, not %d", info->results, info->results == 1 ? "" : "s",
                   op->results.count);
  return !has_trait(op, TERMINATOR) || !op->next ||
         invalid(op, "must be the last op of its region");
}

// --- Attributes

static bool check_kind_of(const Op *op, const AttrInfo *info) {
  static const char *const names[] = {[ATTR_FLAG] = "a flag",
                                      [ATTR_INTEGER] = "an integer",
                                      [ATTR_REAL] = "a number",
                                      [ATTR_TEXT] = "a text",
                                      [ATTR_INTS] = "a list of integers",
                                      [ATTR_REALS] = "a list of reals",
                                      [ATTR_TEXTS] = "a list of strings",
                                      [ATTR_BLOB] = "dense[...] or file(...)"};
  const Attr *attr = find_attr(op, info->name);
  if (attr && attr->kind == info->kind) return true;
  if (attr && attr->kind == ATTR_INTEGER && info->kind == ATTR_REAL) return true;
  // The text `[]` does not say which kind of list it is.
  if (attr && attr->kind == ATTR_INTS && !attr->ints.count &&
      (info->kind == ATTR_TEXTS || info->kind == ATTR_REALS))
    return true;
  return invalid(op, "needs the attribute {%s}, as %s", info->name, names[info->kind]);
}

/// Lists the op's attributes or, for the field of a group, that group's fields.
static bool refuse_attr(const Op *op, const char *name) {
  Text known = {.arena = op->ctx->arena};
  size_t group = strcspn(name, ".");
  const char *last = "";
  for (const AttrInfo *info = op->info->attrs; info < op->info->attrs + op->info->attr_count;
       info++) {
    size_t length = strcspn(info->name, ".");
    bool is_sibling = name[group] && !strncmp(info->name, name, group + 1);
    if (is_sibling || strncmp(info->name, last, length + 1) != 0)
      text_printf(&known, "%s%.*s", known.length ? ", " : "",
                  (int)(is_sibling ? strlen(info->name) : length), info->name);
    last = info->name;
  }
  return invalid(op, "has no attribute {%s}; it takes %s", name,
                 known.length ? text_string(&known) : "none");
}

static bool check_attrs(const Op *op) {
  FOR_EACH (attr, op->attrs) {
    const AttrInfo *info = attr_info(op, attr.name);
    if (info ? !check_kind_of(op, info)
             : !attr.is_foreign && !has_trait(op, OPEN) && !refuse_attr(op, attr.name))
      return false;
  }
  for (int k = 0; k < op->info->attr_count; k++)
    if (op->info->attrs[k].is_required && !check_kind_of(op, &op->info->attrs[k])) return false;
  return true;
}

// --- Regions

static bool check_uses(const Verifier *v, const Op *op) {
  FOR_EACH (value, op->operands) {
    if (!check_visible(v, op, value)) return false;
    if (is_index(value->type))
      return invalid(op,
                     "takes the symbol %s as an operand; use it as a dim, or convert it with 'dim'",
                     label(value));
  }
  FOR_EACH (dim, op->dims)
    if (!check_op_dim(v, op, dim)) return false;
  return true;
}

static bool check_op(Verifier *v, Op *op);

static bool check_region(Verifier *v, const Region *region) {
  const Op *outer = v->function;
  if (has_trait(region->owner, ISOLATED)) v->function = region->owner;
  if (!define(v, region->owner, region->args)) return false;
  FOR_OPS (op, region)
    if (!check_op(v, op)) return false;
  FOR_OPS (op, region) hide(v, op->results);
  hide(v, region->args);
  v->function = outer;
  return true;
}

static bool check_op(Verifier *v, Op *op) {
  if (!check_counts(op) || !check_attrs(op) || !check_uses(v, op)) return false;
  for (int k = 0; k < op->info->regions; k++)
    if (!check_region(v, &op->regions[k])) return false;
  return define(v, op, op->results) && op->info->verify(op);
}

bool verify_module(Op *module) {
  Verifier verifier = {.function = module, .legal = level_of(module) == LEVEL_LEGAL};
  bool valid = check_op(&verifier, module);
  arena_release(&verifier.arena);
  return valid && !module->ctx->failed;
}
