// The three operators of decision trees. Each reads its lists into the one form of trees.h.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "frontends/onnx/ops/scores.h"
#include "frontends/onnx/ops/trees.h"

enum { MOST_TARGETS = 1 << 20 };

/// In the order of TreeEnsemble's numbers.
typedef enum Aggregate { AVERAGE, SUM, LEAST, GREATEST } Aggregate;

// --- Lists

static void check_length(Node *node, const char *name, int count, int wanted) {
  if (count != wanted)
    reject(node, "attribute '%s' has %d entries, but must have %d", name, count, wanted);
}

/// `count` numbers from 0 up to `limit`.
static Ints bounded_ints(Node *node, const char *name, int count, int64_t limit) {
  Ints list = ints_attribute(node, name);
  check_length(node, name, list.count, count);
  FOR_EACH (entry, list)
    if (entry < 0 || entry >= limit)
      reject(node, "entry %d of attribute '%s' is %lld, which is out of range", entry_at, name,
             (long long)entry);
  return list;
}

/// The numbers in a tensor attribute, if there is one.
static Reals tensor_reals(Node *node, const char *name) {
  Reals list = {0};
  if (!has_attribute(node, name)) return list;
  const Value *tensor = tensor_attribute(node, name);
  int64_t count = shape_static_count(shape_of(tensor));
  if (element_of(tensor) == STRING || count > INT32_MAX / 2)
    reject(node, "attribute '%s' must hold numbers, and at most 2^30", name);
  Scalar x;
  for (int64_t k = 0; k < count && !has_failed(node) && known_element(tensor, k, &x); k++)
    PUSH(node->b->ctx->arena, list, scalar_real(element_of(tensor), x));
  return list;
}

/// Floats or, from version 3 on, a tensor of doubles.
static Reals either_reals(Node *node, const char *name) {
  const char *other = arena_printf(node->b->ctx->arena, "%s_as_tensor", name);
  Reals floats = reals_attribute(node, name), doubles = tensor_reals(node, other);
  if (floats.count && doubles.count) reject(node, "it has both '%s' and '%s'", name, other);
  return floats.count ? floats : doubles;
}

/// Absent, it is all zeros.
static Ints nan_flags(Node *node, int count) {
  const char *name = "nodes_missing_value_tracks_true";
  Ints flags = ints_attribute(node, name);
  if (flags.count) check_length(node, name, flags.count, count);
  return flags.count ? flags : (Ints){NEW_ARRAY(node->b->ctx->arena, int64_t, count), count, count};
}

static int checked_targets(Node *node, int64_t count) {
  if (count < 1) reject(node, "it has %lld targets", (long long)count);
  if (count > MOST_TARGETS) unsupported(node, "it has over %d targets", MOST_TARGETS);
  return has_failed(node) ? 1 : (int)count;
}

static Value *aggregated(Node *node, const Trees *trees, Aggregate aggregate) {
  static const OpKind combiners[] = {OP_ADD, OP_ADD, OP_MIN, OP_MAX};
  Value *y = tree_scores(node, rows_input(node), trees, combiners[aggregate]);
  return aggregate == AVERAGE ? binary_real(node->b, OP_DIV, y, trees->roots.count) : y;
}

// --- TreeEnsemble, which lists its branches and its leaves apart

static Ints children(Node *node, const char *side, int branches, int leaves) {
  Arena *arena = node->b->ctx->arena;
  Ints ids = bounded_ints(node, arena_printf(arena, "nodes_%snodeids", side), branches, INT32_MAX);
  Ints is_leaf = bounded_ints(node, arena_printf(arena, "nodes_%sleafs", side), branches, 2);
  for (int k = 0; k < branches && !has_failed(node); k++) {
    if (ids.items[k] >= (is_leaf.items[k] ? leaves : branches))
      reject(node, "branch %d leads to %s %lld, which is missing", k,
             is_leaf.items[k] ? "leaf" : "branch", (long long)ids.items[k]);
    if (is_leaf.items[k]) ids.items[k] = leaf_node(ids.items[k]);
  }
  return ids;
}

/// The sets follow the thresholds among the values, each ended by a NaN.
static void find_members(Node *node, Trees *t) {
  Reals members = tensor_reals(node, "membership_values");
  int next = t->values.count;
  FOR_EACH (member, members) PUSH(node->b->ctx->arena, t->values, member);
  for (int k = 0; k < t->branches.count; k++) {
    Branch *branch = &t->branches.items[k];
    if (branch->mode != MODE_MEMBER) continue;
    if (next >= t->values.count) reject(node, "'membership_values' has no set for branch %d", k);
    branch->first_value = next;
    while (next < t->values.count && !isnan(t->values.items[next])) next++;
    branch->value_count = next++ - branch->first_value;
  }
}

static Trees read_ensemble(Node *node) {
  Arena *arena = node->b->ctx->arena;
  Reals weights = tensor_reals(node, "leaf_weights"), modes = tensor_reals(node, "nodes_modes");
  Trees t = {.values = tensor_reals(node, "nodes_splits"), .leaves = weights.count};
  t.targets = checked_targets(node, required_int_attribute(node, "n_targets"));
  int count = modes.count;
  check_length(node, "nodes_splits", t.values.count, count);
  t.roots = bounded_ints(node, "tree_roots", ints_attribute(node, "tree_roots").count, count);
  Ints features = bounded_ints(node, "nodes_featureids", count, INT32_MAX);
  Ints if_true = children(node, "true", count, t.leaves), flags = nan_flags(node, count);
  Ints if_false = children(node, "false", count, t.leaves);
  Ints targets = bounded_ints(node, "leaf_targetids", t.leaves, t.targets);
  FOR_EACH (mode, modes)
    if (!(mode >= 0 && mode < MODE_COUNT)) reject(node, "branch %d has an unknown mode", mode_at);
  if (has_failed(node)) return t;
  for (int k = 0; k < count; k++)
    PUSH(arena, t.branches,
         (Branch){k, (Mode)modes.items[k], flags.items[k], (int)features.items[k], k, 1,
                  (int)if_true.items[k], (int)if_false.items[k]});
  FOR_EACH (weight, weights)
    PUSH(arena, t.votes, (Vote){weight_at, (int)targets.items[weight_at], weight});
  find_members(node, &t);
  return t;
}

static Value *import_ensemble(Node *node) {
  int64_t aggregate = int_attribute(node, "aggregate_function", SUM),
          transform = int_attribute(node, "post_transform", NO_TRANSFORM);
  if (aggregate < AVERAGE || aggregate > GREATEST || transform < NO_TRANSFORM || transform > PROBIT)
    return reject(node, "its 'aggregate_function' or its 'post_transform' is unknown");
  Trees trees = read_ensemble(node);
  Value *y =
      transformed(node->b, aggregated(node, &trees, (Aggregate)aggregate), (Transform)transform);
  return cast(node->b, y, element_of(input(node, 0)));
}

// --- The older two, which list all nodes together, and name each by its tree and an id

typedef struct Name {
  int64_t tree, id;
  int position; // in the lists
  int node;     // see `leaf_node`
  bool is_child;
} Name;
typedef VEC(Name) Names;

static int compare_names(const void *left, const void *right) {
  const Name *x = left, *y = right;
  if (x->tree != y->tree) return x->tree < y->tree ? -1 : 1;
  return (x->id > y->id) - (x->id < y->id);
}

/// MODE_COUNT for a leaf.
static Mode mode_named(Node *node, const char *name) {
  static const char *const names[] = {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE",
                                      "BRANCH_GT",  "BRANCH_EQ", "BRANCH_NEQ"};
  for (int k = 0; k < COUNT_OF(names); k++)
    if (!strcmp(name, names[k])) return (Mode)k;
  if (strcmp(name, "LEAF") != 0) reject(node, "a node has the unknown mode '%s'", name);
  return MODE_COUNT;
}

/// Adds the branches without their children, and gives the names in order.
static Names read_nodes(Node *node, Trees *t) {
  Arena *arena = node->b->ctx->arena;
  Texts modes = texts_attribute(node, "nodes_modes");
  int count = modes.count;
  Ints trees = bounded_ints(node, "nodes_treeids", count, INT64_MAX),
       ids = bounded_ints(node, "nodes_nodeids", count, INT64_MAX);
  Ints features = ints_attribute(node, "nodes_featureids"), flags = nan_flags(node, count);
  t->values = either_reals(node, "nodes_values");
  check_length(node, "nodes_featureids", features.count, count);
  check_length(node, "nodes_values", t->values.count, count);
  Names names = {NEW_ARRAY(arena, Name, count), 0, count};
  for (int k = 0; k < count && !has_failed(node); k++) {
    Mode mode = mode_named(node, modes.items[k]);
    int64_t own = mode == MODE_COUNT ? leaf_node(t->leaves++) : t->branches.count;
    PUSH(arena, names, (Name){trees.items[k], ids.items[k], k, (int)own, false});
    if (mode == MODE_COUNT) continue;
    if (features.items[k] < 0 || features.items[k] >= INT32_MAX)
      reject(node, "node %lld of tree %lld reads feature %lld, which is out of range",
             (long long)ids.items[k], (long long)trees.items[k], (long long)features.items[k]);
    PUSH(arena, t->branches, (Branch){k, mode, flags.items[k], (int)features.items[k], k, 1, 0, 0});
  }
  if (names.count) qsort(names.items, (size_t)names.count, sizeof(Name), compare_names);
  FOR_EACH (name, names)
    if (name_at && !compare_names(&name, &names.items[name_at - 1]))
      reject(node, "tree %lld has node %lld twice", (long long)name.tree, (long long)name.id);
  return names;
}

/// `whose` says what speaks of the node. There is at least one name.
static Name *find_name(Node *node, Names names, int64_t tree, int64_t id, const char *whose) {
  Name *found = bsearch(&(Name){.tree = tree, .id = id}, names.items, (size_t)names.count,
                        sizeof(Name), compare_names);
  if (!found)
    reject(node, "tree %lld has no node %lld, which %s", (long long)tree, (long long)id, whose);
  return found ? found : names.items;
}

static void link_children(Node *node, Trees *t, Names names, const char *list, bool is_true) {
  Ints ids = ints_attribute(node, list);
  check_length(node, list, ids.count, names.count);
  FOR_EACH (name, names) {
    if (is_leaf_node(name.node) || has_failed(node)) continue;
    Name *child = find_name(node, names, name.tree, ids.items[name.position], "a branch leads to");
    Branch *branch = &t->branches.items[name.node];
    *(is_true ? &branch->if_true : &branch->if_false) = child->node;
    child->is_child = true;
  }
}

/// A tree's root is the first that it lists of the nodes that no branch leads to.
static void find_roots(Node *node, Trees *t, Names names) {
  const Name *root = NULL;
  FOR_EACH (name, names) {
    if (!name.is_child && (!root || name.position < root->position)) root = &names.items[name_at];
    if (name_at + 1 < names.count && names.items[name_at + 1].tree == name.tree) continue;
    if (!root) reject(node, "tree %lld has a cycle", (long long)name.tree);
    if (root) PUSH(node->b->ctx->arena, t->roots, root->node);
    root = NULL;
  }
}

/// The lists of votes start with `stem`. Old converters give branches weights, which mean nothing.
static void read_votes(Node *node, Trees *t, Names names, const char *stem) {
  Arena *arena = node->b->ctx->arena;
  Reals weights = either_reals(node, arena_printf(arena, "%s_weights", stem));
  Ints trees =
      bounded_ints(node, arena_printf(arena, "%s_treeids", stem), weights.count, INT64_MAX);
  Ints ids = bounded_ints(node, arena_printf(arena, "%s_nodeids", stem), weights.count, INT64_MAX);
  Ints targets = bounded_ints(node, arena_printf(arena, "%s_ids", stem), weights.count, t->targets);
  for (int k = 0; k < weights.count && names.count && !has_failed(node); k++) {
    int own = find_name(node, names, trees.items[k], ids.items[k], "a weight is for")->node;
    if (is_leaf_node(own))
      PUSH(arena, t->votes, (Vote){(int)leaf_node(own), (int)targets.items[k], weights.items[k]});
  }
}

static Trees read_named(Node *node, const char *stem, int64_t targets) {
  Trees t = {.targets = checked_targets(node, targets)};
  Names names = read_nodes(node, &t);
  link_children(node, &t, names, "nodes_truenodeids", true);
  link_children(node, &t, names, "nodes_falsenodeids", false);
  find_roots(node, &t, names);
  read_votes(node, &t, names, stem);
  return t;
}

static Value *with_base(Node *node, Value *scores, Reals base) {
  Builder *b = node->b;
  if (base.count) {
    check_length(node, "base_values", base.count, (int)size_of(scores, 1)->constant);
    Value *list = tensor_of_bytes(b, F64, SHAPE(number(b, base.count)), base.items);
    scores = add(b, scores, cast(b, list, element_of(scores)));
  }
  return scores;
}

/// With one target, ONNX Runtime counts only a leaf's first weight. skl2onnx's decision paths list
/// theirs once for each class, and rely on that.
static void keep_first_votes(Node *node, Trees *t) {
  bool *has_voted = NEW_ARRAY(node->b->ctx->arena, bool, t->leaves);
  int kept = 0;
  FOR_EACH (vote, t->votes) {
    if (!has_voted[vote.leaf]) t->votes.items[kept++] = vote;
    has_voted[vote.leaf] = true;
  }
  t->votes.count = kept;
}

static Value *import_regressor(Node *node) {
  static const Aggregate aggregates[] = {SUM, AVERAGE, LEAST, GREATEST};
  int aggregate =
      choice_attribute(node, "aggregate_function", CHOICES("SUM", "AVERAGE", "MIN", "MAX"));
  Trees trees = read_named(node, "target", required_int_attribute(node, "n_targets"));
  if (trees.targets == 1) keep_first_votes(node, &trees);
  Value *y = with_base(node, aggregated(node, &trees, aggregates[aggregate]),
                       either_reals(node, "base_values"));
  return cast(node->b, transformed(node->b, y, transform_attribute(node)), F32);
}

/// Of two classes, the leaves may speak of only one. That score then stands for the second class,
/// whichever they name: as a probability if no weight is negative, and else as a margin.
static Value *import_classifier(Node *node) {
  Builder *b = node->b;
  Value *labels = class_labels(node, "classlabels_int64s");
  Trees trees = read_named(node, "class", size_of(labels, 0)->constant);
  Reals base = either_reals(node, "base_values");
  Transform transform = transform_attribute(node);
  bool is_lone = trees.targets == 2 && trees.votes.count, is_probability = transform != LOGISTIC;
  FOR_EACH (vote, trees.votes) {
    is_lone = is_lone && vote.target == trees.votes.items[0].target;
    is_probability = is_probability && vote.weight >= 0;
  }
  int lone = is_lone ? trees.votes.items[0].target : 0;
  bool has_one_score = is_lone && lone == 0 && base.count < 2;
  if (has_one_score) trees.targets = 1;
  if (base.count == 1 && trees.targets == 2) PUSH(b->ctx->arena, base, 0);
  Value *scores = with_base(node, aggregated(node, &trees, SUM), base);
  if (has_failed(node)) return scores;
  Value *y = has_one_score ? both_scores(b, scores, is_probability, transform)
                           : transformed(b, scores, transform);
  set_output(node, 1, cast(b, y, F32));
  if (!is_lone) return best_label(b, labels, scores);
  return label_above(b, labels, pick(b, scores, 1, number(b, lone)), is_probability ? 0.5 : 0);
}

const Operator ensemble_operators[] = {
    OPERATOR("TreeEnsemble", 1, 1, import_ensemble, .domain = ML, .widens = true),
    OPERATOR("TreeEnsembleClassifier", 1, 1, import_classifier, .domain = ML),
    OPERATOR("TreeEnsembleRegressor", 1, 1, import_regressor, .domain = ML),
    {0},
};
