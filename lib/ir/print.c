// The printer's ops, regions and names.
#include <string.h>

#include "ir/printer.h"

// --- Names

static NameSlot *slot_of(Printer *p, Map *slots, const char *name) {
  NameSlot *slot = map_get_text(slots, name);
  if (!slot) map_put_text(p->arena, slots, name, slot = NEW(p->arena, NameSlot));
  return slot;
}

/// Changes to the slot last until the end of the region.
static NameSlot *borrow_slot(Printer *p, Map *slots, const char *name) {
  NameSlot *slot = slot_of(p, slots, name);
  PUSH(p->arena, p->undo, (NameUndo){slot, *slot});
  return slot;
}

/// `stem` with the first free number after it, counting on from `*next`.
static const char *free_name(Printer *p, Map *slots, const char *stem, int *next, int first) {
  for (;;) {
    const char *name = arena_printf(p->arena, "%s%d", stem, first + (*next)++);
    if (!slot_of(p, slots, name)->taken) return name;
  }
}

/// Numbers are dealt out afresh, except to a function's arguments: a model's input may be "0".
static bool keeps_name(const Printer *p, const Value *value) {
  if (p->options.anonymous || !value->name) return false;
  if (value->region && has_trait(value->region->owner, ISOLATED)) return true;
  return value->name[strspn(value->name, "0123456789")] != '\0';
}

static void give_name(Printer *p, const Value *value) {
  Map *slots = is_index(value->type) ? &p->symbol_slots : &p->value_slots;
  const char *name = value->name;
  if (keeps_name(p, value)) {
    if (slot_of(p, slots, name)->taken) {
      const char *stem = arena_printf(p->arena, "%s_", name);
      name = free_name(p, slots, stem, &borrow_slot(p, slots, stem)->next_suffix, 1);
    }
  } else if (is_index(value->type)) {
    const char *stem = value->region && value->region->owner->info->bound_args ? "i" : "n";
    name = free_name(p, slots, stem, &borrow_slot(p, slots, stem)->next_suffix, 0);
  } else {
    name = free_name(p, slots, "", &p->next_number, 0);
  }
  borrow_slot(p, slots, name)->taken = true;
  map_put(p->arena, &p->names, value, name);
}

static void release_names(Printer *p, int mark) {
  while (p->undo.count > mark) {
    NameUndo undo = p->undo.items[--p->undo.count];
    *undo.slot = undo.before;
  }
}

const char *value_name(Printer *p, const Value *value) {
  const char *name = map_get(&p->names, value);
  if (name) return name;
  if (value->name && !p->options.anonymous) return value->name;
  return arena_printf(p->arena, "%s%u", is_index(value->type) ? "n" : "v", (unsigned)value->id);
}

static void print_values(Printer *p, Text *out, Values values) {
  for (int k = 0; k < values.count; k++)
    print_name(out, k ? ", %" : "%", value_name(p, values.items[k]));
}

// --- Regions

static void print_nested(Printer *p, Text *out, const Op *op, int depth);

/// How many leading arguments have just the bounds that the op implies. It asks on a copy.
static int count_implied(Printer *p, const Region *region) {
  const Op *op = region->owner;
  int symbols = count_symbols(region->args);
  if (!op->info->bound_args || op->info->regions != 1 || !symbols) return 0;
  Op copy = *op;
  Region body = {.owner = &copy};
  copy.regions = &body;
  FOR_EACH (original, region->args) {
    Value *unbounded = NEW(p->arena, Value);
    *unbounded = *original;
    unbounded->dim = NULL;
    unbounded->lower = unbounded->upper = NULL;
    PUSH(p->arena, body.args, unbounded);
  }
  op->info->bound_args(&copy);
  int k = 0;
  while (k < symbols && arg(&body, k)->lower == arg(region, k)->lower &&
         arg(&body, k)->upper == arg(region, k)->upper)
    k++;
  return k;
}

static void print_args(Printer *p, Text *out, const Region *region) {
  int implied = count_implied(p, region);
  text_append(out, "(");
  for (int k = 0; k < region->args.count; k++) {
    const Value *value = arg(region, k);
    give_name(p, value);
    print_name(out, k ? ", %" : "%", value_name(p, value));
    if (k < implied) continue;
    text_append(out, ": ");
    print_type(p, out, value->type);
    bool overrides = k == implied && region->owner->info->bound_args;
    if (is_index(value->type) && (value->lower || value->upper || overrides))
      print_bounds(p, out, value);
  }
  text_append(out, ")");
}

static bool is_implicit_yield(const Op *op) {
  if (op->next || strcmp(op->info->name, "yield") != 0) return false;
  return !op->operands.count && !op->dims.count && !op->attrs.count;
}

static bool is_empty(const Region *region) {
  return !region->args.count && (!region->first || is_implicit_yield(region->first));
}

static void print_body(Printer *p, Text *out, const Region *region, int depth) {
  text_append(out, " {\n");
  FOR_OPS (op, region) {
    if (op->previous && has_trait(op, ISOLATED)) text_append(out, "\n");
    if (!is_implicit_yield(op)) print_nested(p, out, op, depth + 1);
  }
  text_printf(out, "%*s}", 2 * depth, "");
}

static void print_regions(Printer *p, Text *out, const Op *op, int depth) {
  int count = op->info->regions;
  while (count > 1 && is_empty(&op->regions[count - 1])) count--;
  for (int k = 0; k < count; k++) {
    int mark = p->undo.count;
    if (op->regions[k].args.count) {
      text_append(out, " ");
      print_args(p, out, &op->regions[k]);
    }
    print_body(p, out, &op->regions[k], depth);
    release_names(p, mark);
  }
}

// --- Ops

static void print_function(Printer *p, Text *out, const Op *op, int depth) {
  int mark = p->undo.count;
  p->next_number = 0;
  print_name(out, " @", p->options.anonymous && !depth ? "_" : op->symbol);
  print_args(p, out, &op->regions[0]);
  print_attrs(p, out, op);
  print_body(p, out, &op->regions[0], depth);
  release_names(p, mark);
}

static void print_parts(Printer *p, Text *out, const Op *op, int depth) {
  if (op->symbol) print_name(out, " @", op->symbol);
  if (op->operands.count) text_append(out, " ");
  print_values(p, out, op->operands);
  if (op->dims.count) {
    text_append(out, " ");
    print_dims(p, out, op->dims.items, op->dims.count);
  }
  print_attrs(p, out, op);
  for (int k = 0; k < op->results.count; k++) {
    const Value *value = result(op, k);
    text_append(out, k ? ", " : " : ");
    print_type(p, out, value->type);
    if (is_index(value->type) && (value->lower || value->upper)) print_bounds(p, out, value);
  }
  print_regions(p, out, op, depth);
}

static void print_location(Text *out, const Location *at) {
  if (!at || (!at->node && !at->file)) return;
  text_append(out, " loc(");
  if (at->node) {
    print_string(out, at->node_kind ? at->node_kind : "");
    text_append(out, ", ");
    print_string(out, at->node);
  } else {
    print_string(out, at->file);
    text_printf(out, ":%d:%d", at->line, at->column);
  }
  text_append(out, ")");
}

static void print_nested(Printer *p, Text *out, const Op *op, int depth) {
  text_printf(out, "%*s", 2 * depth, "");
  FOR_EACH (value, op->results) give_name(p, value);
  print_values(p, out, op->results);
  text_printf(out, "%s%s", op->results.count ? " = " : "", op->info->name);
  if (op->symbol && has_trait(op, ISOLATED))
    print_function(p, out, op, depth);
  else
    print_parts(p, out, op, depth);
  if (p->options.locations) print_location(out, op->location);
  text_append(out, "\n");
}

void print_op(Text *out, const Op *op, PrintOptions options) {
  Arena scratch = {0};
  print_nested(&(Printer){.arena = &scratch, .options = options}, out, op, 0);
  arena_release(&scratch);
}
