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
  int *pairs, *levels; // by branch, in the current tree: where its children are, and its level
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

static void pack_node(Packer *p, int at, int64_t node) {
  const Forest *f = &p->forest;
  const WalkTables *t = &p->tables;
  int64_t column = (int64_t)(t->column_count - 1) * t->column_pitch, distance = 0;
  uint64_t bits = (uint64_t)leaf_node(node);
  if (!is_leaf_node(node)) {
    int64_t key = threshold_key(f->thresholds.items[node], p->real);
    bits = (uint64_t)(key ^ least_key(p->real));
    column = (int64_t)column_of(&p->order, f, (int)node) * t->column_pitch;
    distance = p->pairs[node] - at;
    Ints test = INTS(at, column, key, p->pairs[node]);
    if (p->levels[node] + 1 < p->s->walk_level)
      FOR_EACH (entry, test) PUSH(p->arena, p->tests, entry);
  } else if (p->tree_targets.count) {
    bits = scalar_bits(p->real, (Scalar){.real = f->weights.items[leaf_node(node)]});
  }
  int64_t offset = (int64_t)at * t->record_bytes;
  put(p->records, offset, t->key, bits);
  offset += element_bytes(t->key);
  put(p->records, offset, p->field, (uint64_t)column);
  put(p->records, offset + element_bytes(p->field), p->field, (uint64_t)distance);
}

/// A tree is its root, and then the two children of each branch.
static int root_record(const Packer *p, int tree) {
  return tree + 2 * (int)p->order.starts.items[tree];
}

static void pack_tree(Packer *p, int tree) {
  const Place *places = p->order.places.items;
  int begin = (int)p->order.starts.items[tree], end = (int)p->order.starts.items[tree + 1];
  for (int k = begin; k < end; k++) {
    p->pairs[places[k].branch] = tree + 1 + 2 * k;
    p->levels[places[k].branch] = places[k].level;
  }
  pack_node(p, root_record(p, tree), p->forest.roots.items[tree]);
  for (int k = begin; k < end; k++) {
    int branch = places[k].branch;
    pack_node(p, p->pairs[branch], p->forest.low.items[branch]);
    pack_node(p, p->pairs[branch] + 1, p->forest.high.items[branch]);
  }
}

static void pack_records(Packer *p) {
  Builder *b = p->b;
  WalkTables *t = &p->tables;
  int trees = p->forest.roots.count, key_bytes = element_bytes(t->key);
  int64_t largest = (int64_t)t->column_count * t->column_pitch;
  for (int k = 0; k < trees; k++)
    largest = max_int(largest, root_record(p, k + 1) - root_record(p, k));
  p->field = largest <= UINT16_MAX ? U16 : U32;
  t->record_count = root_record(p, trees);
  t->record_bytes = (int)round_up(key_bytes + 2 * element_bytes(p->field), key_bytes);
  p->records = blob_allocate(b->ctx, b->location, (size_t)t->record_count * t->record_bytes);
  if (!p->records) return;
  Ints rows = {0};
  for (int k = 0; k < trees; k++) {
    int first_test = p->tests.count / TEST_FIELDS;
    int64_t depth = p->order.depths.items[k];
    pack_tree(p, k);
    t->depth = (int)max_int(t->depth, depth);
    Ints row = INTS(root_record(p, k), depth, p->tree_targets.count ? p->tree_targets.items[k] : 0,
                    first_test, p->tests.count / TEST_FIELDS);
    FOR_EACH (entry, row) PUSH(p->arena, rows, entry);
  }
  t->keys = constant_buffer(b, t->key, p->records);
  Shape fields = SHAPE(number(b, (int64_t)p->records->size / element_bytes(p->field)));
  t->fields = subview(b, t->keys, number(b, 0), buffer_type(b->ctx, p->field, fields));
  if (p->s->tile_rows > 1) t->trees = table_of(b, I32, rows);
  if (p->tests.count) t->tests = table_of(b, signed_like(p->real), p->tests);
}

// --- Groups of trees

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

/// Trees of like depth walk together. The last group is filled with repeats of its last tree.
static void pack_groups(Packer *p, int64_t targets) {
  int count = p->forest.roots.count, ways = (int)p->s->ways;
  const Ranked *by_target = trees_by(p, p->tree_targets), *by_depth = trees_by(p, p->order.depths);
  int *slots = NEW_ARRAY(p->arena, int, count);
  Ints firsts = {0}, rows = {0}, depths = {0};
  for (int k = 0; k <= count; k++) {
    while (firsts.count <= (k < count ? by_target[k].rank : targets)) PUSH(p->arena, firsts, k);
    if (k < count) slots[by_target[k].tree] = k;
  }
  for (int k = 0; k < round_up(count, ways); k++) {
    Ranked way = by_depth[min_int(k, count - 1)];
    PUSH(p->arena, rows, root_record(p, way.tree));
    PUSH(p->arena, rows, slots[way.tree]);
    if (k % ways == ways - 1) PUSH(p->arena, depths, way.rank);
  }
  p->tables.ways = table_of(p->b, I32, rows);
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
    p.pairs = NEW_ARRAY(&scratch, int, p.forest.features.count);
    p.levels = NEW_ARRAY(&scratch, int, p.forest.features.count);
    p.tree_targets = find_tree_targets(&p);
    p.tables.key = p.real == F32 ? U32 : U64;
    p.tables.width = 1;
    p.tables.column_count = p.order.columns.count + 1;
    p.tables.column_pitch = column_pitch(p.s, p.tables.key);
    p.tables.columns = table_of(p.b, U32, p.order.columns);
    pack_records(&p);
    pack_groups(&p, size_of(result(op, 0), 1)->constant);
    if (!p.tree_targets.count) pack_leaves(&p, target_lanes(l->target, p.real));
  }
  arena_release(&scratch);
  return p.tables;
}
