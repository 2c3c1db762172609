#include "passes/lower/walk_tables.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/integer.h"

typedef struct Packer {
  Builder *b;
  Arena *arena;
  const Schedule *s;
  Forest forest;
  ForestOrder order;
  Element real, field;
  Ints tree_targets; // if the leaves hold their weights
  WalkTables tables;
  Blob *records;
  int *roots; // by tree: its first record
  // By branch, in the current tree.
  int *pairs; // the records of its children
  int *levels, *parents;
  int *lowest; // the record that marks a row which has come to it
  Ints tests;
} Packer;

// --- Keys. The sign and the magnitude of a float, as two's complement, so that both zeros agree.

static Element signed_like(Element e) { return element_bytes(e) == 4 ? I32 : I64; }
static int64_t least_key(Element e) { return element_bytes(e) == 4 ? INT32_MIN : INT64_MIN; }

Value *signed_key(Builder *b, Value *x, Value *nan_is_high) {
  int64_t least = least_key(element_of(x));
  Value *bits = bitcast(b, x, signed_like(element_of(x)));
  Value *size = binary_int(b, OP_AND, bits, ~least);
  Value *key = choose(b, binary_int(b, OP_LT, bits, 0), unary(b, OP_NEG, size), size);
  Value *end =
      choose(b, nan_is_high, constant_int(b, key->type, ~least), constant_int(b, key->type, least));
  int64_t infinity = (int64_t)scalar_bits(element_of(x), (Scalar){.real = INFINITY});
  return choose(b, binary_int(b, OP_LE, size, infinity), key, end);
}

Value *unsigned_key(Builder *b, Value *key) {
  return bitcast(b, binary_int(b, OP_XOR, key, least_key(element_of(key))),
                 element_of(key) == I32 ? U32 : U64);
}

static int64_t threshold_key(double threshold, Element real) {
  if (isnan(threshold)) return least_key(real);
  threshold = narrowed_threshold(threshold, real);
  int64_t size = (int64_t)scalar_bits(real, (Scalar){.real = fabs(threshold)});
  return threshold < 0 ? -size : size;
}

// --- Constants

static void put(Blob *blob, int64_t offset, Element element, uint64_t bits) {
  memcpy((char *)blob->bytes + offset, &bits, (size_t)element_bytes(element));
}

static Value *constant_buffer(Builder *b, Element element, const Blob *blob) {
  if (!blob) return b->ctx->poison;
  Shape shape = SHAPE(number(b, (int64_t)blob->size / element_bytes(element)));
  Value *buffer = emit_value(b, OP_WEIGHT, NO_VALUES, NO_DIMS, buffer_type(b->ctx, element, shape));
  set_blob(buffer->op, "data", blob);
  return buffer;
}

static Value *table_of(Builder *b, Element element, Ints entries) {
  int bytes = element_bytes(element);
  Blob *blob = blob_allocate(b->ctx, b->location, (size_t)max_int(entries.count, 1) * bytes);
  for (int64_t k = 0; blob && k < entries.count; k++)
    put(blob, k * bytes, element, (uint64_t)entries.items[k]);
  return constant_buffer(b, element, blob);
}

// --- Leaves

/// The one target of each tree, or nothing if some tree has more.
static Ints find_tree_targets(const Packer *p) {
  const Forest *f = &p->forest;
  Ints targets = {0};
  if (leaf_width(f) > 1) return targets;
  FOR_EACH (root, f->roots) {
    int64_t target = is_leaf_node(root) ? f->targets.items[leaf_node(root)] : -1;
    for (int64_t k = p->order.starts.items[root_at]; k < p->order.starts.items[root_at + 1]; k++) {
      int branch = p->order.places.items[k].branch;
      Ints children = INTS(f->low.items[branch], f->high.items[branch]);
      FOR_EACH (child, children) {
        if (!is_leaf_node(child)) continue;
        if (target >= 0 && target != f->targets.items[leaf_node(child)]) return (Ints){0};
        target = f->targets.items[leaf_node(child)];
      }
    }
    PUSH(p->arena, targets, target);
  }
  return targets;
}

static void pack_leaves(Packer *p, int lanes) {
  const Forest *f = &p->forest;
  int width = leaf_width(f), bytes = element_bytes(p->real);
  while (lanes / 2 >= width) lanes /= 2;
  int padded = p->tables.width = (int)round_up(width, lanes);
  Blob *blob = blob_allocate(p->b->ctx, p->b->location, (size_t)f->targets.count * padded * bytes);
  bool has_targets = false;
  for (int64_t leaf = 0; blob && leaf < f->targets.count; leaf++) {
    has_targets |= f->targets.items[leaf] != 0;
    for (int k = 0; k < padded; k++) {
      Scalar weight = k < width ? (Scalar){.real = f->weights.items[leaf * width + k]}
                                : identity_of(f->combine, p->real);
      put(blob, (leaf * padded + k) * bytes, p->real, scalar_bits(p->real, weight));
    }
  }
  p->tables.weights = constant_buffer(p->b, p->real, blob);
  if (has_targets) p->tables.targets = table_of(p->b, I32, f->targets);
}

// --- Records

static uint64_t weight_bits(const Packer *p, int64_t node) {
  return scalar_bits(p->real, (Scalar){.real = p->forest.weights.items[leaf_node(node)]});
}

static int64_t column_field(const Packer *p, int64_t node) {
  const WalkTables *t = &p->tables;
  if (p->s->in_place) return is_leaf_node(node) ? 0 : column_name(&p->forest, (int)node);
  return (int64_t)t->column_pitch *
         (is_leaf_node(node) ? t->column_count - 1 : column_of(&p->order, &p->forest, (int)node));
}

static void pack_node(Packer *p, int at, int64_t node) {
  const Forest *f = &p->forest;
  const WalkTables *t = &p->tables;
  int64_t column = column_field(p, node), distance = 0;
  uint64_t bits = (uint64_t)leaf_node(node);
  if (!is_leaf_node(node)) {
    int64_t key = threshold_key(f->thresholds.items[node], p->real);
    bits = (uint64_t)(key ^ least_key(p->real));
    distance = p->pairs[node] - at;
  } else if (p->tree_targets.count) {
    bits = weight_bits(p, node);
  }
  int64_t offset = (int64_t)at * t->record_bytes;
  put(p->records, offset, t->key, bits);
  offset += element_bytes(t->key);
  put(p->records, offset, p->field, (uint64_t)column);
  put(p->records, offset + element_bytes(p->field), p->field, (uint64_t)distance);
}

typedef VEC(Place) Places;

static Places places_of(const Packer *p, int tree) {
  const int64_t *starts = p->order.starts.items + tree;
  return (Places){p->order.places.items + starts[0], (int)(starts[1] - starts[0]), 0};
}

static int64_t child_of(const Packer *p, int branch, int side) {
  return (side ? p->forest.high : p->forest.low).items[branch];
}

/// A tree is its root, and then the two children of each branch.
static void pack_tree(Packer *p, int tree) {
  Places places = places_of(p, tree);
  FOR_EACH (place, places) {
    p->pairs[place.branch] = p->roots[tree] + 1 + 2 * place_at;
    p->levels[place.branch] = place.level;
    p->parents[place.branch] = 0;
  }
  pack_node(p, p->roots[tree], p->forest.roots.items[tree]);
  FOR_EACH (place, places)
    for (int side = 0; side < 2; side++) {
      int64_t child = child_of(p, place.branch, side);
      pack_node(p, p->pairs[place.branch] + side, child);
      if (!is_leaf_node(child)) p->parents[child]++;
    }
}

// --- Tests

static bool is_compared(const Packer *p, int64_t node) {
  return !is_leaf_node(node) && p->levels[node] + 1 < p->s->walk_level;
}

/// Of a row that has come to the node in this record.
static int mark_at(const Packer *p, int record, int64_t node) {
  return is_compared(p, node) ? p->lowest[node] : record;
}

static void add_test(Packer *p, int64_t from, int64_t column, int64_t key, int64_t to) {
  Ints test = INTS(from, column * p->tables.column_pitch, key, to);
  FOR_EACH (entry, test) PUSH(p->arena, p->tests, entry);
}

static void add_move(Packer *p, int64_t from, int64_t to) {
  add_test(p, from, 0, least_key(p->real), to);
}

/// Parents come first, so one pass will do. Those that share a low child need marks of their own.
static int add_tests(Packer *p, int tree) {
  Places places = places_of(p, tree);
  for (int k = places.count - 1; k >= 0; k--) {
    int branch = places.items[k].branch;
    int64_t low = child_of(p, branch, 0);
    p->lowest[branch] =
        is_compared(p, low) && p->parents[low] == 1 ? p->lowest[low] : p->pairs[branch];
  }
  FOR_EACH (place, places) {
    int branch = place.branch, pair = p->pairs[branch];
    if (!is_compared(p, branch)) break;
    add_test(p, p->lowest[branch], column_of(&p->order, &p->forest, branch),
             threshold_key(p->forest.thresholds.items[branch], p->real) + 1,
             mark_at(p, pair + 1, child_of(p, branch, 1)));
    int low = mark_at(p, pair, child_of(p, branch, 0));
    if (low != p->lowest[branch]) add_move(p, pair, low);
  }
  return mark_at(p, p->roots[tree], p->forest.roots.items[tree]);
}

/// Whether no other record has claimed this mark.
static bool claim_mark(Arena *arena, Map *claimed, uint64_t mark) {
  if (map_get_bytes(claimed, &mark, sizeof mark)) return false;
  map_put_bytes(arena, claimed, &mark, sizeof mark, claimed);
  return true;
}

/// Turns the marks of a tree's tests, and `start`, into weights. A leaf whose weight another has
/// too is marked with a spare number until all tests are done.
static int64_t mark_weights(Packer *p, int tree, int first_entry, int start) {
  Arena scratch = {0};
  Map claimed = {0};
  Ints nodes = {0}, marks = {0}, spares = {0};
  Places places = places_of(p, tree);
  PUSH(&scratch, nodes, p->forest.roots.items[tree]);
  FOR_EACH (place, places)
    for (int side = 0; side < 2; side++) PUSH(&scratch, nodes, child_of(p, place.branch, side));
  FOR_EACH (node, nodes) {
    uint64_t mark = is_leaf_node(node) ? weight_bits(p, node) : 0;
    PUSH(&scratch, marks, (int64_t)mark);
    if (!is_leaf_node(node) || !claim_mark(&scratch, &claimed, mark))
      PUSH(&scratch, spares, node_at);
  }
  int end = p->tests.count;
  uint64_t next = 0;
  FOR_EACH (spare, spares) {
    while (!claim_mark(&scratch, &claimed, next)) next++;
    if (is_leaf_node(nodes.items[spare])) add_move(p, (int64_t)next, marks.items[spare]);
    marks.items[spare] = (int64_t)next;
  }
  for (int64_t *test = p->tests.items + first_entry; test < p->tests.items + end;
       test += TEST_FIELDS) {
    test[TEST_FROM] = marks.items[test[TEST_FROM] - p->roots[tree]];
    test[TEST_TO] = marks.items[test[TEST_TO] - p->roots[tree]];
  }
  int64_t mark = marks.items[start - p->roots[tree]];
  arena_release(&scratch);
  return mark;
}

// --- Trees

typedef struct Ranked {
  int64_t rank;
  int tree;
} Ranked;

static int compare_ranked(const void *left, const void *right) {
  const Ranked *x = left, *y = right;
  return x->rank != y->rank ? (x->rank < y->rank ? -1 : 1) : x->tree - y->tree;
}

/// With no ranks, they keep their order.
static Ranked *trees_by(const Packer *p, Ints ranks) {
  int count = p->forest.roots.count;
  Ranked *trees = NEW_ARRAY(p->arena, Ranked, count);
  for (int k = 0; k < count; k++) trees[k] = (Ranked){ranks.count ? ranks.items[k] : 0, k};
  qsort(trees, (size_t)count, sizeof(Ranked), compare_ranked);
  return trees;
}

/// Trees of like depth walk together, so they lie together.
static void place_trees(Packer *p) {
  WalkTables *t = &p->tables;
  const Ranked *by_depth = trees_by(p, p->order.depths);
  int64_t largest = (int64_t)t->column_count * t->column_pitch;
  if (p->s->in_place) largest = p->order.columns.items[p->order.columns.count - 1];
  for (int k = 0; k < p->forest.roots.count; k++) {
    int records = 1 + 2 * places_of(p, by_depth[k].tree).count;
    p->roots[by_depth[k].tree] = t->record_count;
    t->record_count += records;
    t->depth = (int)by_depth[k].rank;
    largest = max_int(largest, records);
  }
  p->field = largest <= UINT16_MAX ? U16 : U32;
  int key_bytes = element_bytes(t->key);
  t->record_bytes = (int)round_up(key_bytes + 2 * element_bytes(p->field), key_bytes);
}

static void pack_trees(Packer *p) {
  Builder *b = p->b;
  WalkTables *t = &p->tables;
  p->records = blob_allocate(b->ctx, b->location, (size_t)t->record_count * t->record_bytes);
  if (!p->records) return;
  t->marks_weights = p->tree_targets.count && t->depth && t->depth < p->s->walk_level;
  Ints rows = {0};
  for (int k = 0; k < p->forest.roots.count; k++) {
    int first = p->tests.count;
    pack_tree(p, k);
    int64_t start = add_tests(p, k);
    if (t->marks_weights) start = mark_weights(p, k, first, (int)start);
    Ints row =
        INTS(start, p->order.depths.items[k], p->tree_targets.count ? p->tree_targets.items[k] : 0,
             first / TEST_FIELDS, p->tests.count / TEST_FIELDS);
    FOR_EACH (entry, row) PUSH(p->arena, rows, entry);
  }
  t->keys = constant_buffer(b, t->key, p->records);
  Shape fields = SHAPE(number(b, (int64_t)p->records->size / element_bytes(p->field)));
  t->fields = subview(b, t->keys, number(b, 0), buffer_type(b->ctx, p->field, fields));
  if (p->s->tile_rows > 1) t->trees = table_of(b, signed_like(p->real), rows);
  if (p->tests.count) t->tests = table_of(b, signed_like(p->real), p->tests);
}

/// The last group is filled with repeats of its last tree.
static void pack_groups(Packer *p, int64_t targets) {
  int count = p->forest.roots.count, ways = (int)p->s->ways;
  const Ranked *by_target = trees_by(p, p->tree_targets), *by_depth = trees_by(p, p->order.depths);
  int *way_of = NEW_ARRAY(p->arena, int, count);
  Ints roots = {0}, depths = {0}, slots = {0}, firsts = {0};
  for (int k = 0; k < round_up(count, ways); k++) {
    Ranked way = by_depth[min_int(k, count - 1)];
    way_of[way.tree] = k;
    PUSH(p->arena, roots, p->roots[way.tree]);
    if (k % ways == ways - 1) PUSH(p->arena, depths, way.rank);
  }
  for (int k = 0; k <= count; k++) {
    while (firsts.count <= (k < count ? by_target[k].rank : targets)) PUSH(p->arena, firsts, k);
    if (k < count) PUSH(p->arena, slots, way_of[by_target[k].tree]);
  }
  p->tables.slots = table_of(p->b, I32, slots);
  p->tables.ways = table_of(p->b, I32, roots);
  p->tables.group_depths = table_of(p->b, I32, depths);
  if (p->tree_targets.count) p->tables.first_slots = table_of(p->b, I32, firsts);
}

/// An odd number of cache lines, so that the keys of one row fall into all sets of the cache.
static int column_pitch(const Schedule *s, Element key) {
  int rows = (int)max_int(s->tile_rows, s->few_rows), line = 64 / element_bytes(key);
  return rows % (2 * line) ? rows : rows + line;
}

WalkTables walk_tables(Lowering *l, const Op *op) {
  Arena scratch = {0};
  Packer p = {&l->b, &scratch, &l->schedule, forest_of(op), .real = element_of(result(op, 0))};
  p.order = order_forest(op, &p.forest, &scratch);
  if (!op->ctx->failed) {
    int branches = p.forest.features.count;
    p.roots = NEW_ARRAY(&scratch, int, p.forest.roots.count);
    p.pairs = NEW_ARRAY(&scratch, int, branches);
    p.levels = NEW_ARRAY(&scratch, int, branches);
    p.parents = NEW_ARRAY(&scratch, int, branches);
    p.lowest = NEW_ARRAY(&scratch, int, branches);
    p.tree_targets = find_tree_targets(&p);
    p.tables.key = p.real == F32 ? U32 : U64;
    p.tables.width = 1;
    p.tables.column_count = p.order.columns.count + 1;
    p.tables.column_pitch = column_pitch(p.s, p.tables.key);
    p.tables.columns = table_of(p.b, U32, p.order.columns);
    place_trees(&p);
    pack_trees(&p);
    pack_groups(&p, size_of(result(op, 0), 1)->constant);
    if (!p.tree_targets.count) pack_leaves(&p, target_lanes(l->target, p.real));
  }
  arena_release(&scratch);
  return p.tables;
}
