// pack-weights: chooses how each product is computed, and lays its operands out for that.
//
//   %y = graph.matmul %x, %w    =>    %p = graph.copy (%w cut into panels as wide as a tile)
//                                     %y = graph.product %x, %p
//
// A convolution becomes a product whose left side is a sliding view of its padded input, or a
// graph.winograd where that is cheaper. A depthwise one stays. fold-constants computes the copies.
#include <string.h>

#include "dialect/access.h"
#include "passes/graph/domain.h"
#include "passes/graph/panels.h"
#include "passes/lower/tile_shape.h"
#include "passes/lower/winograd_matrices.h"
#include "passes/passes.h"
#include "support/integer.h"

enum { OPTION_WINOGRAD };

typedef struct Packer {
  Builder b;
  Op *module, *op;
  Target target;
  Constants constants;
  bool winograd;
} Packer;

// --- Operands

static bool is_in_memory(Value *tensor) {
  Layout layout = layout_of(tensor);
  return layout.offset && !is_recomputed(layout.source->op);
}

/// x itself if strides can address it, or else a copy that keeps the order of its source.
static Value *addressable(Builder *b, Value *x) {
  if (is_in_memory(x)) return x;
  Ints order;
  storage_order(x, &order);
  Value *copy = copy_tensor(b, transpose(b, x, order));
  return transpose(b, copy, inverse_order(b->ctx, order));
}

static Value *with_dense_channels(Builder *b, Value *x) {
  bool dense = is_in_memory(x) && dim_is(layout_of(x).strides.at[rank_of(x) - 1], 1);
  return dense ? x : copy_tensor(b, x);
}

/// Narrow elements are read a word at a time, so they must lie in their natural order.
static Value *laid_out(Builder *b, const Op *op, Value *x) {
  if (element_of(x) == element_of(result(op, 0))) return addressable(b, x);
  Value *source = source_tensor(x);
  if (!is_in_memory(x) || !dim_is(layout_of(x).strides.at[rank_of(x) - 1], 1))
    return copy_tensor(b, x);
  bool same_rows =
      rank_of(source) && size_of(source, -1) == size_of(x, -1) && dim_is(layout_of(x).offset, 0);
  for (int k = 0; k < rank_of(x) - 1; k++)
    same_rows = same_rows && dim_exact_div(layout_of(x).strides.at[k], size_of(x, -1));
  return same_rows || is_reshape_of_source(x) ? x : copy_tensor(b, x);
}

static Value *pack_panels(Packer *p, Value *weights, int front, const Dim *rows) {
  int width = hinted_tile_width(p->op, target_for_parts(p->target, element_of(weights)), rows,
                                size_of(weights, -1));
  return cut_into_panels(&p->b, &p->constants, weights, front, width,
                         element_bytes(element_of(result(p->op, 0))) /
                             element_bytes(element_of(weights)));
}

/// Orders the depth axes, which start at `first` in the left side, by falling stride.
static Ints depth_order(Packer *p, Value *left, int first) {
  Shape strides = layout_of(left).strides;
  Ints order = {0};
  for (int axis = first; axis < strides.rank; axis++) {
    PUSH(p->b.ctx->arena, order, 0);
    int at = order.count - 1;
    int64_t stride = typical_size(p->module, strides.at[axis]);
    for (; at && typical_size(p->module, strides.at[first + order.items[at - 1]]) < stride; at--)
      order.items[at] = order.items[at - 1];
    order.items[at] = axis - first;
  }
  return order;
}

static Value *reorder_from(Builder *b, Value *x, int first, Ints order) {
  int64_t axes[MAX_RANK];
  for (int k = 0; k < rank_of(x); k++)
    axes[k] = k >= first && k < first + order.count ? first + order.items[k - first] : k;
  return transpose(b, x, (Ints){axes, rank_of(x), 0});
}

/// How many of the rows, which are the first `rank` axes, lie an even stride apart.
static const Dim *line_length(Value *left, int rank) {
  Shape strides = layout_of(left).strides;
  const Dim *length = dim_constant(left->type->ctx, 1), *stride = NULL;
  for (int axis = rank - 1; axis >= 0; axis--) {
    if (dim_is(size_of(left, axis), 1)) continue;
    if (!stride) stride = strides.at[axis];
    if (strides.at[axis] != dim_mul(stride, length)) break;
    length = dim_mul(length, size_of(left, axis));
  }
  return length;
}

/// [rows..., groups, depth...] times [groups, depth..., n].
static Value *product(Packer *p, Value *left, Value *right, const Type *type) {
  Builder *b = &p->b;
  int first = type->shape.rank;
  left = addressable(b, left);
  Ints order = depth_order(p, left, first);
  left = reorder_from(b, left, first, order);
  Value *panels = pack_panels(p, reorder_from(b, right, 1, order), 1, line_length(left, first - 1));
  return emit_value(b, OP_PRODUCT, VALUES(left, panels), NO_DIMS, type);
}

// --- Matmul

static Value *pack_matmul(Packer *p, Op *op) {
  Builder *b = &p->b;
  Value *left = operand(op, 0), *right = operand(op, 1);
  if (rank_of(right) > 2 || !is_constant(&p->constants, right)) {
    set_operand(op, 0, addressable(b, left)); // lowering packs the right side as it goes
    return NULL;
  }
  const Dim *one = number(b, 1);
  left = laid_out(b, op, left);
  left = view(b, left, SHAPE(size_of(left, 0), one, size_of(left, 1)),
              SHAPE(dim_axis(b->ctx, 0), dim_axis(b->ctx, 2)));
  right = broadcast_to(b, right, shape_join(SHAPE(one), shape_of(right)));
  return product(p, left, right, result(op, 0)->type);
}

// --- Convolution

/// The part of the zero-padded input that the windows cover.
static Value *padded_input(Builder *b, const Op *op) {
  Value *x = operand(op, 0);
  Shape shape = shape_of(x);
  Index source = identity_index(b->ctx, shape.rank);
  for (int k = 0; k < op->dims.count; k++) {
    const Dim *last = tap_position(op, k, dim_add_int(size_of(result(op, 0), k + 1), -1),
                                   dim_add_int(size_of(operand(op, 1), k), -1));
    shape.at[k + 1] = dim_add_int(dim_add(last, op->dims.items[k]), 1);
    source.at[k + 1] = dim_sub(source.at[k + 1], op->dims.items[k]);
  }
  return laid_out(b, op, view_filled(b, x, shape, source, get_scalar(op, "fill", element_of(x))));
}

static Value *direct_conv(Packer *p, Op *op) {
  Builder *b = &p->b;
  Value *weights = operand(op, 1), *y = result(op, 0);
  int space = op->dims.count, group_axis = space + 1;
  const Dim *groups = number(b, get_int(op, "groups", 1));
  Shape depth = shape_slice(shape_of(weights), 0, space + 1);

  Index source = SHAPE(dim_axis(b->ctx, 0));
  for (int k = 0; k < space; k++) {
    const Dim *at =
        tap_position(op, k, dim_axis(b->ctx, k + 1), dim_axis(b->ctx, group_axis + 1 + k));
    shape_push(&source, dim_add(at, op->dims.items[k]));
  }
  shape_push(&source, dim_add(dim_mul(dim_axis(b->ctx, group_axis), depth.at[space]),
                              dim_axis(b->ctx, group_axis + 1 + space)));
  Shape windows =
      shape_join(shape_slice(shape_of(y), 0, space + 1), shape_join(SHAPE(groups), depth));
  Value *left = view(b, padded_input(b, op), windows, source);

  const Dim *filters = dim_floordiv(size_of(y, -1), groups);
  source = shape_slice(identity_index(b->ctx, space + 3), 1, space + 3);
  source.at[space + 1] = dim_add(source.at[space + 1], dim_mul(dim_axis(b->ctx, 0), filters));
  Value *right =
      view(b, weights, shape_join(shape_join(SHAPE(groups), depth), SHAPE(filters)), source);
  return product(p, left, right, y->type);
}

static bool suits_winograd(const Packer *p, const Op *op) {
  const Value *weights = operand(op, 1);
  if (!p->winograd || op->dims.count != 2 || get_int(op, "groups", 1) != 1) return false;
  for (int k = 0; k < 2; k++)
    if (!dim_is(size_of(weights, k), 3) || get_ints(op, "strides").items[k] != 1 ||
        get_ints(op, "dilations").items[k] != 1)
      return false;
  enum { MOST_EXACT_CHANNELS = INT32_MAX / 4 / (9 * 255 * 255) };
  int64_t channels = size_of(weights, 2)->constant;
  bool is_exact = element_of(weights) == I16 && has_attr(op, "centered_bytes") &&
                  channels <= MOST_EXACT_CHANNELS;
  return (element_of(weights) == F32 || is_exact) && is_constant(&p->constants, weights) &&
         channels >= 8;
}

/// Cycles for one image with tiles of this size, where 1 means the direct product. Arithmetic and
/// the reading of the weights from memory overlap.
static double conv_cycles(const Packer *p, const Op *op, int tile) {
  enum { BYTES_PER_CYCLE = 5, TRANSFORM_OPS = 12 };
  double channels = (double)size_of(operand(op, 1), 2)->constant;
  double filters = (double)size_of(operand(op, 1), 3)->constant;
  double points = (tile + 2) * (tile + 2), tiles = 1;
  for (int axis = 1; axis <= 2; axis++)
    tiles *= (double)ceil_div(typical_size(p->module, size_of(result(op, 0), axis)), tile);
  double transforms = tile > 1 ? TRANSFORM_OPS * (channels + filters) : 0;
  double computing = tiles * points * (channels * filters + transforms) / 16;
  if (element_of(operand(op, 1)) == I16) return computing; // its weights are read as bytes
  double reading = points * channels * filters * 4 / BYTES_PER_CYCLE;
  return computing > reading ? computing + reading / 4 : reading + computing / 4;
}

static Value *transformed_weights(Builder *b, Value *weights, int tile) {
  WinogradMatrices m = winograd_matrices(tile);
  int points = m.span * m.span;
  float kronecker[WINOGRAD_LARGEST * WINOGRAD_LARGEST][9];
  for (int k = 0; k < points; k++)
    for (int tap = 0; tap < 9; tap++)
      kronecker[k][tap] = (float)(m.weights[k / m.span][tap / 3] * m.weights[k % m.span][tap % 3]);

  Shape inner = shape_slice(shape_of(weights), 2, 4);
  Value *taps = copy_tensor(b, weights);
  taps = reshape(b, taps, SHAPE(number(b, 9), shape_product(b->ctx, inner)));
  Value *transform = tensor_of_bytes(b, F32, shape_of_ints(b->ctx, INTS(points, 9)), kronecker);
  return reshape(b, matmul(b, transform, taps), shape_join(SHAPE(number(b, points)), inner));
}

static Value *winograd_conv(Packer *p, Op *op, int tile) {
  Builder *b = &p->b;
  Value *x = with_dense_channels(b, operand(op, 0)), *weights = operand(op, 1);
  if (element_of(weights) == F32) weights = transformed_weights(b, weights, tile);
  const Dim *patches = size_of(x, 0);
  for (int axis = 1; axis <= 2; axis++)
    patches = dim_mul(patches, dim_ceildiv_int(size_of(result(op, 0), axis), tile));
  Value *y = emit_value(b, OP_WINOGRAD, VALUES(x, pack_panels(p, weights, 0, patches)), op->dims,
                        result(op, 0)->type);
  set_int(y->op, "tile", tile);
  return y;
}

static Value *pack_conv(Packer *p, Op *op) {
  if (is_depthwise(op)) {
    set_operand(op, 0, with_dense_channels(&p->b, operand(op, 0)));
    set_operand(op, 1, with_dense_channels(&p->b, operand(op, 1)));
    return NULL;
  }
  if (!suits_winograd(p, op)) return direct_conv(p, op);
  int best = 1, largest = element_of(operand(op, 1)) == F32 ? 4 : 2;
  for (int tile = 2; tile <= largest; tile += 2)
    if (conv_cycles(p, op, tile) < conv_cycles(p, op, best)) best = tile;
  best = (int)hint_of(op, "algorithm", best, largest) & ~1;
  return best > 1 ? winograd_conv(p, op, best) : direct_conv(p, op);
}

static void pack_weights(PassRun *run) {
  Packer p = {.module = run->module,
              .target = target_of(run->module),
              .winograd = run->options[OPTION_WINOGRAD]};
  Ops ops = nested_ops(run->module);
  FOR_EACH (op, ops) {
    note_constants(&p.constants, op);
    if (op->kind != OP_MATMUL && op->kind != OP_CONV) continue;
    p.b = builder_before(op);
    p.op = op;
    Value *packed = op->kind == OP_MATMUL ? pack_matmul(&p, op) : pack_conv(&p, op);
    if (!packed) continue;
    FOR_EACH (attr, op->attrs)
      if (is_product_choice(attr.name) || !strcmp(attr.name, "loose")) set_attr(packed->op, attr);
    replace_op(op, packed);
  }
}

const Pass pack_weights_pass = {
    .name = "pack-weights",
    .summary = "Choose each product's algorithm, and lay its operands out for the register tile",
    .options = {{"winograd", 1, "use Winograd's algorithm where it is cheaper"}},
    .run = pack_weights,
};
