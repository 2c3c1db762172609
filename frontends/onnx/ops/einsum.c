// Einsum, as a chain of matrix products.
//
// Each operand is seen with one axis for each distinct label. Operands are multiplied from left to
// right, and a label is summed over as soon as no later operand and no output has it.
#include <string.h>

#include "frontends/onnx/node.h"

/// The letters in ASCII's order, and then the axes that "..." stands for, from the last one back.
enum { LETTERS = 52, LABELS = LETTERS + MAX_RANK };

typedef struct Operand {
  Value *tensor;
  Ints labels;
} Operand;

typedef struct Einsum {
  Node *node;
  Builder *b;
  const Dim *sizes[LABELS];
  int uses[LABELS]; // by the operands that are yet to be multiplied, and by the output
  int ellipsis_rank;
} Einsum;

static int position_of(Ints labels, int64_t wanted) {
  FOR_EACH (label, labels)
    if (label == wanted) return label_at;
  return -1;
}

// --- The equation

static const char *without_spaces(Arena *arena, const char *text) {
  Text kept = {.arena = arena};
  for (; *text; text++)
    if (*text != ' ') text_append_bytes(&kept, text, 1);
  return text_string(&kept);
}

/// Reads up to a comma, an arrow or the end. `rank` is ANY for the output.
static Ints read_term(Einsum *e, const char **cursor, int rank) {
  const char *at = *cursor, *end = at + strcspn(at, ",-");
  int spanned = rank == ANY ? e->ellipsis_rank : rank - (int)(end - at - 3);
  bool has_ellipsis = false;
  Ints labels = {0};
  for (; at < end; at++) {
    if (*at >= 'A' && *at <= 'Z') {
      PUSH(e->b->ctx->arena, labels, *at - 'A');
    } else if (*at >= 'a' && *at <= 'z') {
      PUSH(e->b->ctx->arena, labels, *at - 'a' + LETTERS / 2);
    } else if (!has_ellipsis && !strncmp(at, "...", 3)) {
      for (int k = spanned; k-- > 0;) PUSH(e->b->ctx->arena, labels, LETTERS + k);
      if (spanned > e->ellipsis_rank) e->ellipsis_rank = spanned;
      has_ellipsis = true;
      at += 2;
    } else {
      reject(e->node, "its equation may hold only letters, commas, '->' and one '...' in a term");
    }
  }
  if (rank != ANY && labels.count != rank)
    reject(e->node, "its equation names %d axes of an input that has %d", labels.count, rank);
  *cursor = end;
  return labels;
}

/// With no arrow, the output has the ellipsis and then the letters that appear once.
static Ints read_output(Einsum *e, const char *cursor) {
  Ints labels = {0};
  if (!*cursor) {
    for (int k = e->ellipsis_rank; k-- > 0;) PUSH(e->b->ctx->arena, labels, LETTERS + k);
    for (int k = 0; k < LETTERS; k++)
      if (e->uses[k] == 1) PUSH(e->b->ctx->arena, labels, k);
  } else if (!strncmp(cursor, "->", 2)) {
    cursor += 2;
    labels = read_term(e, &cursor, ANY);
  }
  if (*cursor) reject(e->node, "its equation must have one term for each input, and one output");
  FOR_EACH (label, labels)
    if (!e->uses[label] || position_of(labels, label) != label_at)
      reject(e->node, "each letter of its output must appear there once, and in an input too");
  return labels;
}

// --- The products

static Shape sizes_of(const Einsum *e, Ints labels) {
  Shape shape = NO_SHAPE;
  FOR_EACH (label, labels) shape_push(&shape, e->sizes[label]);
  return shape;
}

/// The operand with axes for these labels, summed over its others. A repeated label is a diagonal.
static Value *arranged(Einsum *e, Operand x, Ints wanted) {
  Builder *b = e->b;
  Ints order = {0};
  FOR_EACH (label, wanted) PUSH(b->ctx->arena, order, label);
  Index source = NO_SHAPE;
  FOR_EACH (label, x.labels) {
    if (position_of(order, label) < 0) PUSH(b->ctx->arena, order, label);
    shape_push(&source, dim_axis(b->ctx, position_of(order, label)));
  }
  Value *y = view(b, broadcast_to(b, x.tensor, sizes_of(e, x.labels)), sizes_of(e, order), source);
  y = reduce(b, OP_ADD, y, axes_between(b, wanted.count, order.count));
  return reshape(b, y, sizes_of(e, wanted));
}

/// The labels of x that `other` has or lacks, and that are needed later or not.
static Ints labels_where(Einsum *e, Operand x, Operand other, bool is_shared, bool is_needed) {
  Ints found = {0};
  FOR_EACH (label, x.labels)
    if ((position_of(other.labels, label) >= 0) == is_shared && (e->uses[label] > 0) == is_needed &&
        position_of(found, label) < 0)
      PUSH(e->b->ctx->arena, found, label);
  return found;
}

static Ints joined(Einsum *e, Ints first, Ints second, Ints third) {
  Ints all = {0};
  FOR_EACH (label, first) PUSH(e->b->ctx->arena, all, label);
  FOR_EACH (label, second) PUSH(e->b->ctx->arena, all, label);
  FOR_EACH (label, third) PUSH(e->b->ctx->arena, all, label);
  return all;
}

static Value *as_matrices(Einsum *e, Operand x, Ints batch, Ints rows, Ints columns) {
  Context *ctx = e->b->ctx;
  Shape matrix =
      SHAPE(shape_product(ctx, sizes_of(e, rows)), shape_product(ctx, sizes_of(e, columns)));
  Value *y = arranged(e, x, joined(e, batch, rows, columns));
  return reshape(e->b, y, shape_join(sizes_of(e, batch), matrix));
}

static Operand contract(Einsum *e, Operand x, Operand y) {
  Ints batch = labels_where(e, x, y, true, true), inner = labels_where(e, x, y, true, false);
  Ints rows = labels_where(e, x, y, false, true), columns = labels_where(e, y, x, false, true);
  Value *left = as_matrices(e, x, batch, rows, inner);
  Value *right = as_matrices(e, y, batch, inner, columns);
  Value *product = (inner.count ? matmul : multiply)(e->b, left, right);
  Ints labels = joined(e, batch, rows, columns);
  return (Operand){reshape(e->b, product, sizes_of(e, labels)), labels};
}

static Value *import_einsum(Node *node) {
  Builder *b = node->b;
  Einsum e = {.node = node, .b = b};
  required_attribute(node, "equation");
  const char *cursor = without_spaces(b->ctx->arena, text_attribute(node, "equation", ""));
  VEC(Operand) operands = {0};
  for (int k = 0; k < node->inputs.count; k++) {
    if (k && *cursor++ != ',') return reject(node, "its equation has no term for input %d", k);
    Operand x = {input(node, k), read_term(&e, &cursor, rank_of(input(node, k)))};
    if (has_failed(node)) return x.tensor;
    FOR_EACH (label, x.labels) {
      Shape known = e.uses[label]++ ? SHAPE(e.sizes[label]) : NO_SHAPE;
      e.sizes[label] = broadcast_shapes(b, known, SHAPE(size_of(x.tensor, label_at))).at[0];
    }
    PUSH(b->ctx->arena, operands, x);
  }
  Ints output = read_output(&e, cursor);
  FOR_EACH (label, output) e.uses[label]++;

  Operand total = operands.items[0];
  FOR_EACH (next, operands) {
    FOR_EACH (label, next.labels) e.uses[label]--;
    if (next_at && !has_failed(node)) total = contract(&e, total, next);
  }
  return has_failed(node) ? total.tensor : arranged(&e, total, output);
}

const Operator einsum_operators[] = {
    OPERATOR("Einsum", 1, ANY, import_einsum, .widens = true),
    {0},
};
