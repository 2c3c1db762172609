// C evaluates arguments in any order, so add(b, f(b), g(b)) emits f before g under one compiler and
// after it under another. This puts a node's ops in one order: each after what it uses, depth
// first, and none across an op that has effects. What folding left unused goes too.
#include <stdlib.h>

#include "frontends/onnx/importer.h"

typedef struct Place {
  Op *op;
  int stretch; // twice the number of effects before it, and one more for an effect itself
  int turn;    // in the depth-first walk, from 1; 0 if the walk has not reached it
} Place;

typedef struct Tidy {
  Map places;
  int turns;
} Tidy;

static void visit(Tidy *tidy, Op *op);

static void visit_uses(Tidy *tidy, const Op *op) {
  Values symbols = {0};
  collect_op_symbols(op, &symbols);
  FOR_EACH (symbol, symbols) visit(tidy, symbol->op);
  FOR_EACH (value, op->operands) visit(tidy, value->op);
}

static void visit(Tidy *tidy, Op *op) {
  Place *place = op ? map_get(&tidy->places, op) : NULL;
  if (!place || place->turn) return;
  place->turn = -1; // the types of an op's results may mention its own symbols
  visit_uses(tidy, op);
  FOR_NESTED (inner, op) visit_uses(tidy, inner);
  place->turn = ++tidy->turns;
}

static int compare_places(const void *left, const void *right) {
  const Place *a = left, *b = right;
  return a->stretch != b->stretch ? a->stretch - b->stretch : a->turn - b->turn;
}

void tidy_ops(Region *region, Op *mark, Values kept) {
  Arena scratch = {0};
  VEC(Place) places = {0};
  int effects = 0;
  for (Op *op = mark ? mark->next : region->first; op; op = op->next) {
    for (int k = 0; k < op->info->regions; k++) tidy_ops(&op->regions[k], NULL, NO_VALUES);
    bool stays = has_effects(op) || has_trait(op, TERMINATOR);
    PUSH(&scratch, places, (Place){op, 2 * effects + stays, 0});
    effects += stays;
  }

  Tidy tidy = {0};
  FOR_EACH (place, places) map_put(&scratch, &tidy.places, place.op, &places.items[place_at]);
  FOR_EACH (place, places)
    if (place.stretch % 2) visit(&tidy, place.op);
  FOR_EACH (value, kept) visit(&tidy, value->op);

  if (places.count) qsort(places.items, (size_t)places.count, sizeof(Place), compare_places);
  FOR_EACH (place, places) {
    if (place.turn)
      op_insert(place.op, region, NULL);
    else
      op_erase(place.op);
  }
  arena_release(&scratch);
}
