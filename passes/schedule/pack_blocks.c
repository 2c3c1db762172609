// pack-blocks: keeps weights that are quantised by blocks in their few bits, in panels.
//
//   %w = (%codes - 8) * %scales : f32         %c = graph.copy (%codes, packed into words)
//   %y = graph.matmul %x, %w            =>    %s = graph.copy (%scales, in panels)
//                                             %y = graph.block_product %x, %c, %s {bits = 4, ...}
//
// Products that share their left side become one, as Q, K and V do, or a gate and what it gates.
// A lookup in such weights decodes only the elements that it takes. It reads them from the panels
// if a product has those, so an embedding that is tied to the logits is stored once.
#include "dialect/blocks.h"
#include "ir/clone.h"
#include "ir/remark.h"
#include "passes/passes.h"
#include "passes/schedule/blocks.h"
#include "passes/schedule/quantized.h"
#include "support/integer.h"

enum { OPTION_SMALLEST };

typedef struct Member {
  Op *op;
  Quantized q;
} Member;
typedef VEC(Member) Family;

/// Where the elements of a stored tensor are among the panels.
typedef struct Table {
  Quantized q;
  int part; // BLOCK_CODES, BLOCK_SCALES or BLOCK_ZEROS
  Value *panels;
  int64_t first_column;
  bool by_column; // the stored tensor is [columns, depth], and not [depth, columns]
} Table;

typedef struct Packer {
  Builder start; // of the function, where all that is constant goes
  int width;
  int64_t smallest;
  Map tables; // by `storage_of`
} Packer;

static const void *storage_of(const Value *tensor) {
  return defined_by(tensor, OP_DATA) ? get_blob(tensor->op, "data")->bytes : tensor;
}

static Access part_of(const Quantized *q, int part) {
  return part == BLOCK_CODES ? q->codes : part == BLOCK_SCALES ? q->scales : q->zeros;
}

/// How many weights of a column one element of the part is for.
static int64_t reach_of(const Quantized *q, int part) { return part == BLOCK_CODES ? 1 : q->block; }

static Value *shift(Builder *b, OpKind kind, Value *x, Value *count) {
  Value *shifted = binary(b, kind, x, count);
  if (shifted != x && defined_by(shifted, kind)) set_flag(shifted->op, "in_range");
  return shifted;
}

// --- Single elements

static Value *element_in_table(const Packer *p, Builder *b, const Table *t, Access x) {
  const Quantized *q = &t->q;
  int64_t depth = ceil_div(q->depth, reach_of(q, t->part));
  Shape shape =
      shape_of_ints(b->ctx, t->by_column ? INTS(q->columns, depth) : INTS(depth, q->columns));
  Index at = reshape_index(b->ctx, x.position, shape_of(x.tensor), shape);
  const Dim *k = dim_recombine(at.at[t->by_column]);
  const Dim *column = dim_add_int(at.at[!t->by_column], t->first_column);
  const Dim *row = t->part == BLOCK_CODES ? dim_floordiv_int(k, WORD_BITS / q->bits) : k;
  Value *kept = extract(
      b, t->panels, SHAPE(dim_floordiv_int(column, p->width), row, dim_mod_int(column, p->width)));
  if (t->part == BLOCK_CODES) {
    kept = shift(b, OP_SHR, kept, bit_of_code_at(b, q->bits, dim_value(b, k, I32)));
    kept = binary_int(b, OP_AND, kept, (1 << q->bits) - 1);
  }
  if (t->part != BLOCK_SCALES && q->offset)
    kept = binary_int(b, OP_SUB, cast(b, kept, is_float(element_of(kept)) ? F32 : I32), q->offset);
  return cast(b, kept, element_of(x.tensor));
}

/// Scalar code for one element of a tensor that `is_decoded`. Stored data is named again at
/// `before`, so that the code may stand anywhere after that.
static Value *decode(const Packer *p, Builder *before, Builder *b, Value *tensor, Index position) {
  Access x = trace_access(tensor, position);
  const Table *table = map_get(&p->tables, storage_of(x.tensor));
  if (table && shape_static_count(shape_of(x.tensor)) ==
                   table->q.columns * ceil_div(table->q.depth, reach_of(&table->q, table->part)))
    return element_in_table(p, b, table, x);
  Op *op = x.tensor->op;
  if (!is_decoding(op))
    return extract(b, result(clone_op(before, op, &(Mapping){.ctx = b->ctx}), 0), x.position);
  Values scalars = {0};
  FOR_EACH (value, op->operands)
    PUSH(b->ctx->arena, scalars, decode(p, before, b, value, x.position));
  return elementwise_like(b, op, scalars);
}

// --- Panels

/// The padding repeats the last weights. It is multiplied by zeros, or its results are dropped.
static Value *part_at(const Packer *p, Builder *before, Builder *b, const Quantized *q, int part,
                      Index at) {
  Access x = part_of(q, part);
  at = SHAPE(dim_min_int(at.at[0], q->depth - 1), dim_min_int(at.at[1], q->columns - 1));
  Value *element = decode(p, before, b, x.tensor, index_at(x.position, at));
  if (part == BLOCK_SCALES) return cast(b, element, q->scale_element);
  element = cast(b, element, part == BLOCK_ZEROS && q->zero_element == F32 ? F32 : I32);
  element = binary_int(b, OP_ADD, element, q->offset);
  return part == BLOCK_ZEROS ? cast(b, element, q->zero_element) : element;
}

static Value *panels_of(Packer *p, const Quantized *q, int part) {
  Builder *b = &p->start;
  int64_t reach = part == BLOCK_CODES ? WORD_BITS / q->bits : q->block;
  Shape shape = shape_of_ints(
      b->ctx, INTS(ceil_div(q->columns, p->width), round_up(q->depth, q->block) / reach, p->width));
  Element element = part == BLOCK_CODES    ? I32
                    : part == BLOCK_SCALES ? q->scale_element
                                           : q->zero_element;
  Generate g = begin_generate(b, element, shape);
  Builder before = builder_before(g.op);
  const Dim *first = dim_mul_int(g.index.at[1], reach);
  const Dim *column = dim_add(dim_mul_int(g.index.at[0], p->width), g.index.at[2]);
  Value *word = part_at(p, &before, b, q, part, SHAPE(first, column));
  for (int k = 1; part == BLOCK_CODES && k < reach; k++) {
    Value *code = part_at(p, &before, b, q, part, SHAPE(dim_add_int(first, k), column));
    code = shift(b, OP_SHL, code, constant_int(b, code->type, bit_of_code(q->bits, k)));
    word = binary(b, OP_OR, word, code);
  }
  return end_generate(b, g, word);
}

/// Notes the table if its panels hold each element of the stored tensor, in a plain order.
static void note_table(Packer *p, Map *tables, Table t) {
  Context *ctx = p->start.ctx;
  Access x = part_of(&t.q, t.part);
  int64_t reach = reach_of(&t.q, t.part), depth = ceil_div(t.q.depth, reach);
  Index at = variable_index(ctx, shape_of_ints(ctx, INTS(depth, t.q.columns)));
  Index position = index_at(x.position, SHAPE(dim_mul_int(at.at[0], reach), at.at[1]));
  const Dim *offset =
      dim_recombine(linear_offset(ctx, position, dense_strides(ctx, shape_of(x.tensor))));
  t.by_column = offset == dim_add(dim_mul_int(at.at[1], depth), at.at[0]);
  if (!t.by_column && offset != dim_add(dim_mul_int(at.at[0], t.q.columns), at.at[1])) return;
  Table *kept = NEW(ctx->arena, Table);
  *kept = t;
  map_put(ctx->arena, tables, storage_of(x.tensor), kept);
}

// --- Products

static Value *pack_part(Packer *p, Map *tables, Family family, int part) {
  Values parts = {0};
  FOR_EACH (member, family) PUSH(p->start.ctx->arena, parts, panels_of(p, &member.q, part));
  Value *panels = copy_tensor(&p->start, concat(&p->start, parts, 0));
  int64_t first = 0;
  FOR_EACH (member, family) {
    note_table(p, tables, (Table){member.q, part, panels, first, false});
    first += round_up(member.q.columns, p->width);
  }
  return panels;
}

static void set_levels(Op *product, const Blob *levels) {
  Reals reals = {0};
  for (int64_t k = 0; k < (int64_t)(levels->size / sizeof(float)); k++)
    PUSH(product->ctx->arena, reals, scalar_load(F32, levels->bytes, k).real);
  set_attr(product, (Attr){"levels", ATTR_REALS, .reals = reals});
  remove_attr(product, "rounds_left");
}

static void pack_family(Packer *p, Map *tables, Family family) {
  Op *leader = family.items[0].op;
  const Quantized *q = &family.items[0].q;
  Builder b = builder_before(leader);
  p->start.location = b.location;
  Values operands = {0};
  PUSH(b.ctx->arena, operands, operand(leader, 0));
  for (int part = BLOCK_CODES; part <= (q->zeros.tensor ? BLOCK_ZEROS : BLOCK_SCALES); part++)
    PUSH(b.ctx->arena, operands, pack_part(p, tables, family, part));

  int64_t columns = 0;
  FOR_EACH (member, family) columns = round_up(columns, p->width) + member.q.columns;
  Shape shape = SHAPE(size_of(result(leader, 0), 0), number(&b, columns));
  Value *all = emit_value(&b, OP_BLOCK_PRODUCT, operands, NO_DIMS, tensor_type(b.ctx, F32, shape));
  set_int(all->op, "bits", q->bits);
  set_int(all->op, "block", q->block);
  if (!q->zeros.tensor) set_int(all->op, "zero", q->zero);
  FOR_EACH (attr, leader->attrs)
    if (attr_info(all->op, attr.name)) set_attr(all->op, attr);
  if (q->levels) set_levels(all->op, q->levels);

  int64_t first = 0;
  FOR_EACH (member, family) {
    b.location = member.op->location;
    Value *own = result(member.op, 0);
    replace_uses(own, slice(&b, all, 1, number(&b, first), size_of(own, 1)));
    first += round_up(member.q.columns, p->width);
  }
  FOR_EACH (member, family) op_erase(member.op);
}

typedef VEC(Family *) Families;

static Families find_families(const Packer *p, Ops ops) {
  Arena *arena = p->start.ctx->arena;
  Families families = {0};
  Map by_form = {0};
  FOR_EACH (op, ops) {
    Quantized q;
    if (op->kind != OP_MATMUL || has_attr(op, "schedule.kind") ||
        shape_static_count(shape_of(operand(op, 1))) < p->smallest)
      continue;
    const char *objection = read_quantized(operand(op, 1), &q);
    if (objection && *objection) remark(op, "does not keep its weights in blocks: %s", objection);
    if (objection) continue;
    const int64_t form[] = {operand(op, 0)->id,
                            (intptr_t)op->parent,
                            has_attr(op, "rounds_left"),
                            q.bits,
                            q.block,
                            q.zero,
                            q.scale_element,
                            q.zero_element,
                            (intptr_t)(q.levels ? q.levels->bytes : NULL)};
    Family *family = map_get_bytes(&by_form, form, sizeof form);
    if (!family) {
      map_put_bytes(arena, &by_form, form, sizeof form, family = NEW(arena, Family));
      PUSH(arena, families, family);
    }
    PUSH(arena, *family, (Member){op, q});
  }
  return families;
}

// --- Lookups

static bool is_made_of_codes(const Packer *p, Value *tensor) {
  tensor = source_tensor(tensor);
  if (map_get(&p->tables, storage_of(tensor))) return true;
  if (!is_decoding(tensor->op)) return false;
  FOR_EACH (value, tensor->op->operands)
    if ((is_integer(element_of(value)) && element_bytes(element_of(value)) == 1) ||
        is_made_of_codes(p, value))
      return true;
  return false;
}

static void decode_lookups(Packer *p, Ops ops) {
  FOR_EACH (op, ops) {
    if (op->kind != OP_EXTRACT || shape_static_count(shape_of(operand(op, 0))) < p->smallest ||
        !is_decoded(operand(op, 0)) || !is_made_of_codes(p, operand(op, 0)))
      continue;
    Builder b = builder_before(op);
    replace_op(op, decode(p, &p->start, &b, operand(op, 0), shape_of_dims(op->dims)));
  }
}

static void pack_blocks(PassRun *run) {
  FOR_OPS (function, body_of(run->module)) {
    Ops ops = nested_ops(function);
    if (!ops.count) continue;
    // The ops that are replaced must not be the one before which constants go.
    Builder start = builder_at_start(body_of(function));
    Value *mark = constant_bool(&start, true);
    Packer p = {builder_before(mark->op),
                block_panel_width(target_of(run->module)),
                run->options[OPTION_SMALLEST],
                {0}};
    Families families = find_families(&p, ops);
    Map tables = {0};
    FOR_EACH (family, families) pack_family(&p, &tables, *family);
    p.tables = tables;
    decode_lookups(&p, ops);
    op_erase(mark->op);
  }
}

const Pass pack_blocks_pass = {
    .name = "pack-blocks",
    .summary = "Keep weights that are quantised by blocks packed, and merge their products",
    .takes = AT(GRAPH),
    .options = {{"smallest", 1 << 12, "the fewest weights that are worth it"}},
    .run = pack_blocks,
};
