// Makes a graph.forest, whose only test is x <= threshold, of trees with any of ONNX's tests.
//
// Every test cuts the line of numbers into intervals, which lead to its two children in turn. So
// x < t is x <= the number before t, and a set of values is a binary search among their edges.
#include "frontends/onnx/ops/trees.h"

#include <math.h>
#include <stdlib.h>

#include "support/integer.h"

enum { MOST_WEIGHTS = 1 << 27 };

typedef enum Progress { UNSEEN, ON_PATH, DONE } Progress;

typedef struct Visit {
  Progress progress;
  int parents;
  int last;     // of the chain of tests that this one stands for
  int64_t node; // in the forest, once it is done
} Visit;

typedef struct Grower {
  Node *node;
  Arena *arena;
  const Trees *trees;
  Visit *visits; // by branch
  Reals edges;   // of the current test: each is the last number of an interval
  Ints path;     // the branches that are open
  Forest forest;
} Grower;

// --- Tests

/// Nothing is at or below a NaN, so that is what comes before -∞.
static double number_before(double x) { return x == -INFINITY ? NAN : nextafter(x, -INFINITY); }

static int compare_edges(const void *left, const void *right) {
  double x = *(const double *)left, y = *(const double *)right;
  return isnan(x) || isnan(y) ? !!isnan(y) - !!isnan(x) : (x > y) - (x < y);
}

static bool is_set(const Branch *branch) {
  return branch->mode == MODE_EQ || branch->mode == MODE_MEMBER;
}

static void add_values(Grower *g, const Branch *branch) {
  for (int k = 0; k < branch->value_count; k++) {
    double value = g->trees->values.items[branch->first_value + k];
    if (!isnan(value)) PUSH(g->arena, g->edges, value);
  }
}

/// Turns the values into edges. Where there is none, all numbers lie in the first interval.
static void find_edges(Grower *g, Mode mode) {
  int count = g->edges.count;
  if (!count) {
    PUSH(g->arena, g->edges, mode == MODE_LEQ || mode == MODE_LT ? NAN : INFINITY);
  } else if (mode == MODE_LT || mode == MODE_GTE) {
    g->edges.items[0] = number_before(g->edges.items[0]);
  } else if (mode != MODE_LEQ && mode != MODE_GT) {
    qsort(g->edges.items, (size_t)count, sizeof(double), compare_edges);
    g->edges.count = 1;
    for (int k = 1; k < count; k++)
      if (g->edges.items[k] != g->edges.items[k - 1])
        g->edges.items[g->edges.count++] = g->edges.items[k];
    count = g->edges.count;
    for (int k = 0; k < count; k++) PUSH(g->arena, g->edges, number_before(g->edges.items[k]));
    qsort(g->edges.items, (size_t)g->edges.count, sizeof(double), compare_edges);
  }
}

typedef struct Test {
  int feature;
  int64_t children[2]; // of the even intervals, and of the odd ones
  int nan_interval;
} Test;

/// The node that tells the intervals from `first` to `last` apart.
static int64_t search(Grower *g, const Test *test, int first, int last) {
  if (first == last) return test->children[first % 2];
  int edge = (first + last) / 2;
  int64_t low = search(g, test, first, edge), high = search(g, test, edge + 1, last);
  Forest *f = &g->forest;
  PUSH(g->arena, f->features, test->feature);
  PUSH(g->arena, f->thresholds, g->edges.items[edge]);
  PUSH(g->arena, f->low, low);
  PUSH(g->arena, f->high, high);
  PUSH(g->arena, f->nan_is_high, test->nan_interval > edge);
  return f->features.count - 1;
}

static int64_t grown(const Grower *g, int64_t node) {
  return is_leaf_node(node) ? node : g->visits[node].node;
}

static int64_t add_test(Grower *g, int at) {
  const Branch *branches = g->trees->branches.items, *branch = &branches[at];
  int last = g->visits[at].last;
  bool nan_is_true = branch->mode == MODE_NEQ;
  g->edges.count = 0;
  for (int k = at;; k = branches[k].if_false) {
    add_values(g, &branches[k]);
    nan_is_true |= branches[k].nan_is_true;
    g->visits[k].progress = DONE;
    if (k == last) break;
  }
  find_edges(g, branch->mode);
  int true_interval =
      branch->mode != MODE_LEQ && branch->mode != MODE_LT && branch->mode != MODE_NEQ;
  Test test = {branch->feature, .nan_interval = nan_is_true ? true_interval : !true_interval};
  test.children[true_interval] = grown(g, branch->if_true);
  test.children[!true_interval] = grown(g, branches[last].if_false);
  return search(g, &test, 0, g->edges.count);
}

// --- Trees

/// Converters spell a set of categories as a chain of tests for equality.
static int end_of_chain(const Grower *g, int at) {
  for (const Branch *branches = g->trees->branches.items;; at = branches[at].if_false) {
    int next = branches[at].if_false;
    if (!is_set(&branches[at]) || is_leaf_node(next) || !is_set(&branches[next]) ||
        g->visits[next].parents > 1 || g->visits[next].progress != UNSEEN ||
        branches[next].feature != branches[at].feature ||
        branches[next].if_true != branches[at].if_true)
      return at;
  }
}

/// Whether the node must be grown first, and so is now on the path.
static bool descend(Grower *g, int64_t node) {
  if (is_leaf_node(node) || g->visits[node].progress == DONE || has_failed(g->node)) return false;
  const Branch *branch = &g->trees->branches.items[node];
  if (g->visits[node].progress == ON_PATH)
    reject(g->node, "its trees have a cycle, through the node at position %d of its lists",
           branch->position);
  g->visits[node].progress = ON_PATH;
  g->visits[node].last = end_of_chain(g, (int)node);
  PUSH(g->arena, g->path, node);
  return true;
}

/// With a path of its own, since a tree may be as deep as it is large.
static void grow_tree(Grower *g, int64_t root) {
  const Branch *branches = g->trees->branches.items;
  descend(g, root);
  while (g->path.count && !has_failed(g->node)) {
    int at = (int)g->path.items[g->path.count - 1];
    Visit *visit = &g->visits[at];
    if (descend(g, branches[at].if_true) || descend(g, branches[visit->last].if_false)) continue;
    visit->node = add_test(g, at);
    g->path.count--;
  }
}

static void count_parent(Grower *g, int64_t node) {
  if (!is_leaf_node(node)) g->visits[node].parents++;
}

// --- Leaves

/// Every leaf gets as many neighbouring targets as the widest needs.
static void add_leaves(Grower *g) {
  const Trees *t = g->trees;
  Forest *f = &g->forest;
  for (int k = 0; k < t->leaves; k++) PUSH(g->arena, f->targets, t->targets);
  int64_t *firsts = f->targets.items, width = 1;
  FOR_EACH (vote, t->votes) firsts[vote.leaf] = min_int(firsts[vote.leaf], vote.target);
  FOR_EACH (vote, t->votes) width = max_int(width, vote.target - firsts[vote.leaf] + 1);
  if (width * t->leaves > MOST_WEIGHTS) {
    unsupported(g->node, "its %d leaves have %lld weights each, and the limit is %d in all",
                t->leaves, (long long)width, MOST_WEIGHTS);
    return;
  }
  for (int k = 0; k < t->leaves; k++) firsts[k] = min_int(firsts[k], t->targets - width);
  int count = (int)width * t->leaves;
  f->weights = (Reals){NEW_ARRAY(g->arena, double, count), count, count};
  for (int k = 0; k < count; k++) f->weights.items[k] = identity_of(f->combine, F64).real;
  FOR_EACH (vote, t->votes) {
    double *weight = &f->weights.items[vote.leaf * width + vote.target - firsts[vote.leaf]];
    Scalar pair[] = {{.real = *weight}, {.real = vote.weight}};
    *weight = fold_scalar(f->combine, F64, F64, pair).real;
  }
}

Value *tree_scores(Node *node, Value *x, const Trees *trees, OpKind combiner) {
  Builder *b = node->b;
  if (!trees->roots.count) reject(node, "it has no trees");
  if (has_failed(node)) return b->ctx->poison;
  Arena scratch = {0};
  Grower g = {node, &scratch, trees, NEW_ARRAY(&scratch, Visit, trees->branches.count),
              .forest.combine = combiner};
  FOR_EACH (root, trees->roots) count_parent(&g, root);
  FOR_EACH (branch, trees->branches) {
    count_parent(&g, branch.if_true);
    count_parent(&g, branch.if_false);
  }
  FOR_EACH (root, trees->roots) {
    grow_tree(&g, root);
    PUSH(&scratch, g.forest.roots, grown(&g, root));
  }
  // What no root leads to is dropped, but a cycle there may be what hid the true root.
  Forest reached = g.forest;
  for (int k = 0; k < trees->branches.count; k++) grow_tree(&g, k);
  g.forest = reached;
  add_leaves(&g);
  Value *y =
      forest_scores(b, element_of(x) == F32 ? x : cast(b, x, F64), &g.forest, trees->targets);
  arena_release(&scratch);
  if (combiner == OP_ADD) return y;
  return choose(b, binary_real(b, OP_EQ, y, identity_of(combiner, F64).real), like(b, y, 0), y);
}
