// The entry function's arguments: the model's inputs, with the shapes that the model declares and
// the options change. Only inputs are believed. The shapes of other values are worked out.
#include <inttypes.h>
#include <string.h>

#include "frontends/onnx/datum.h"
#include "frontends/onnx/importer.h"

typedef VEC(SizeOption) Sizes;

typedef struct Input {
  const char *name;
  Form form;
  bool has_shape;
  Sizes sizes;              // of the tensor, or of each item
  SizeOption total, length; // of a sequence: its elements, and its items
  Element key;              // of a map, which has a length too
  Types parts;
} Input;

/// A dimension that has a name.
typedef struct Named {
  DimOption bounds;
  const Dim *dim; // once an input uses it
} Named;

/// An axis that --shape has taken its name from.
typedef struct Freed {
  SizeOption *size;
  const char *name;
} Freed;

typedef struct Signature {
  Context *ctx;
  VEC(Input) inputs;
  Map named;
  Texts names; // the keys of `named`
  VEC(Freed) freed;
} Signature;

static Named *named(Signature *s, const char *name) {
  Named *entry = map_get_text(&s->named, name);
  if (entry) return entry;
  entry = NEW(s->ctx->arena, Named);
  entry->bounds = (DimOption){name, 0, UNBOUNDED_ABOVE};
  map_put_text(s->ctx->arena, &s->named, name, entry);
  PUSH(s->ctx->arena, s->names, name);
  return entry;
}

static const char *joined(Context *ctx, Texts names) {
  Text text = {.arena = ctx->arena};
  FOR_EACH (name, names) text_printf(&text, "%s%s", name_at ? ", " : "", name);
  return names.count ? text_string(&text) : "none";
}

static const char *sizes_text(Context *ctx, Sizes sizes) {
  Texts texts = {0};
  FOR_EACH (size, sizes) {
    const char *digits = size.size < 0 ? "?" : arena_printf(ctx->arena, "%" PRId64, size.size);
    PUSH(ctx->arena, texts, size.name ? size.name : digits);
  }
  return arena_printf(ctx->arena, "[%s]", sizes.count ? joined(ctx, texts) : "");
}

// --- What the model declares

/// Exporters write these where they know nothing, so two of them need not be equal.
static bool is_placeholder(const char *name) {
  return !*name || !strcmp(name, "?") || !strcmp(name, "None") || !strcmp(name, "-1");
}

static Input declared_map(Builder *b, const ValueInfoProto *info, const char *title) {
  const Onnx__TypeProto__Map *map = info->type->map_type;
  Input in = {.name = info->name, .form = declared_form(b, map->value_type, title)};
  in.key = read_element(b, map->key_type, title);
  if (in.form.kind != DATUM_TENSOR || (in.key != STRING && !is_integer(in.key)))
    refuse(b, "%s must map integers or strings to numbers or strings", title);
  in.form.kind = DATUM_MAP;
  return in;
}

static Input declared_input(Signature *s, Builder *b, const ValueInfoProto *info) {
  const char *title = arena_printf(s->ctx->arena, "input '%s'", info->name);
  if (info->type && info->type->map_type) return declared_map(b, info, title);
  Input in = {.name = info->name, .form = declared_form(b, info->type, title)};
  if (s->ctx->failed) return in;
  const Onnx__TypeProto__Tensor *type = info->type->tensor_type;
  if (!type) {
    in.has_shape = in.form.likeness.rank >= 0;
    for (int k = 0; k < in.form.likeness.rank; k++) {
      const Dim *size = in.form.likeness.sizes[k];
      PUSH(s->ctx->arena, in.sizes, (SizeOption){.size = size ? size->constant : ANY_SIZE});
    }
    return in;
  }
  in.has_shape = type->shape;
  for (size_t k = 0; type->shape && k < type->shape->n_dim; k++) {
    const Onnx__TensorShapeProto__Dimension *dim = type->shape->dim[k];
    SizeOption size = {.size = ANY_SIZE};
    if (dim->has_dim_value && dim->dim_value >= 0)
      size.size = dim->dim_value;
    else if (!is_placeholder(dim->dim_param))
      size.name = named(s, dim->dim_param)->bounds.name;
    PUSH(s->ctx->arena, in.sizes, size);
  }
  return in;
}

// --- What the options change

static Input *input_for(Signature *s, const char *name) {
  Texts names = {0};
  FOR_EACH (in, s->inputs) {
    if (name ? !strcmp(in.name, name) : s->inputs.count == 1) return &s->inputs.items[in_at];
    PUSH(s->ctx->arena, names, in.name);
  }
  const char *problem = name ? arena_printf(s->ctx->arena, "names '%s', which is no input", name)
                             : "must say which input it is for";
  fail_as(s->ctx, FAULT_USAGE, NULL, "--shape %s\n  the model's inputs are: %s", problem,
          joined(s->ctx, names));
  return NULL;
}

static Map overridden_inputs(Context *ctx, const GraphProto *graph, const ImportOptions *options) {
  Map names = {0};
  FOR_EACH (name, options->overrides) {
    size_t k = 0;
    while (k < graph->n_input && strcmp(graph->input[k]->name, name) != 0) k++;
    if (k == graph->n_input)
      fail_as(ctx, FAULT_USAGE, NULL, "--override names '%s', which the model lists as no input",
              name);
    map_put_text(ctx->arena, &names, name, name);
  }
  return names;
}

static void apply_shape(Signature *s, ShapeOption option) {
  Input *in = input_for(s, option.input);
  if (!in) return;
  Sizes sizes = {0};
  FOR_EACH (size, option.sizes) PUSH(s->ctx->arena, sizes, size);
  if (in->has_shape && in->sizes.count != sizes.count)
    fail_as(s->ctx, FAULT_USAGE, NULL,
            "input '%s' has %d dimensions, but --shape gives it %d: %s\n"
            "  the model declares it as %s%s",
            in->name, in->sizes.count, sizes.count, sizes_text(s->ctx, sizes),
            element_name(in->form.likeness.element), sizes_text(s->ctx, in->sizes));
  FOR_EACH (size, sizes) {
    const char *declared = size_at < in->sizes.count ? in->sizes.items[size_at].name : NULL;
    if (size.name)
      named(s, size.name);
    else if (declared && size.size == ANY_SIZE)
      PUSH(s->ctx->arena, s->freed, (Freed){&sizes.items[size_at], declared});
    // The inputs that share the name share the size.
    else if (declared)
      named(s, declared)->bounds = (DimOption){declared, size.size, size.size};
  }
  in->sizes = sizes;
  in->has_shape = true;
}

static SizeOption new_size(Signature *s, const char *name) {
  while (map_get_text(&s->named, name)) name = arena_printf(s->ctx->arena, "%s_", name);
  return (SizeOption){.name = named(s, name)->bounds.name, .size = ANY_SIZE};
}

static void name_unnamed_axes(Signature *s, Input *in) {
  Arena *arena = s->ctx->arena;
  if (in->form.kind != DATUM_TENSOR) {
    if (in->form.kind != DATUM_MAP)
      in->total = new_size(s, arena_printf(arena, "%s_elements", in->name));
    in->length = new_size(s, arena_printf(arena, "%s_length", in->name));
    return;
  }
  FOR_EACH (size, in->sizes)
    if (!size.name && size.size == ANY_SIZE)
      in->sizes.items[size_at] = new_size(s, arena_printf(arena, "%s_%d", in->name, size_at));
}

static bool has_size_named(const Input *in, const char *name) {
  FOR_EACH (size, in->sizes)
    if (size.name && !strcmp(size.name, name)) return true;
  return false;
}

/// A name that no other axis has, and that --shape has not fixed, ties nothing. It stays, so that
/// --dim and messages can use it.
static void keep_spare_name(Signature *s, Freed freed) {
  DimOption bounds = named(s, freed.name)->bounds;
  FOR_EACH (in, s->inputs)
    if (has_size_named(&in, freed.name)) return;
  if (bounds.low != bounds.high) freed.size->name = freed.name;
}

/// A model may be two in one If, as a decoder with and without a cache is. Callers then give
/// dummies for what the arm that runs does not read. So a name ties no size in one arm to one in
/// the other.
static void untie_arms(Signature *s, Map *arms) {
  Texts names = s->names;
  FOR_EACH (name, names) {
    unsigned seen = 0;
    FOR_EACH (in, s->inputs)
      if (has_size_named(&in, name)) seen |= 1U << (uintptr_t)map_get_text(arms, in.name);
    if ((seen & ~1U) != (1U << THEN_ARM | 1U << ELSE_ARM)) continue;
    SizeOption other = new_size(s, arena_printf(s->ctx->arena, "%s_then", name));
    FOR_EACH (in, s->inputs)
      FOR_EACH (size, in.sizes)
        if (size.name && !strcmp(size.name, name) &&
            (uintptr_t)map_get_text(arms, in.name) == THEN_ARM)
          in.sizes.items[size_at] = other;
  }
}

static void apply_dim(Signature *s, DimOption option) {
  if (!map_get_text(&s->named, option.name))
    fail_as(s->ctx, FAULT_USAGE, NULL,
            "--dim names '%s', which is no dimension of an input\n"
            "  the model's symbolic dimensions are: %s",
            option.name, joined(s->ctx, s->names));
  else if (option.low < 0 || option.low > option.high)
    fail_as(s->ctx, FAULT_USAGE, NULL, "--dim leaves '%s' no size: %" PRId64 "..%" PRId64,
            option.name, option.low, option.high);
  else
    named(s, option.name)->bounds = option;
}

// --- The arguments

static const Dim *dim_of_size(Signature *s, Region *body, SizeOption size) {
  if (!size.name) return dim_constant(s->ctx, size.size);
  Named *entry = named(s, size.name);
  DimOption bounds = entry->bounds;
  const Dim *low = dim_constant(s->ctx, bounds.low);
  if (bounds.low == bounds.high) return low;
  const Dim *high = bounds.high == UNBOUNDED_ABOVE ? NULL : dim_constant(s->ctx, bounds.high);
  if (!entry->dim) entry->dim = add_symbol_arg(body, size.name, low, high);
  return entry->dim;
}

static const Type *input_type(Signature *s, Region *body, Input in) {
  if (!in.has_shape)
    fail(s->ctx, NULL,
         "the model does not say how many dimensions input '%s' has\n"
         "  give its shape, with ? for any size, as in: --shape '%s=?x3x224x224'",
         in.name, in.name);
  if (in.sizes.count > MAX_RANK)
    fail(s->ctx, NULL, "input '%s' has %d dimensions; the limit is %d", in.name, in.sizes.count,
         MAX_RANK);
  Shape shape = NO_SHAPE;
  FOR_EACH (size, in.sizes) shape_push(&shape, dim_of_size(s, body, size));
  return tensor_type(s->ctx, in.form.likeness.element, shape);
}

static void type_parts(Signature *s, Region *body, Input *in) {
  Context *ctx = s->ctx;
  if (in->form.kind == DATUM_TENSOR) {
    PUSH(ctx->arena, in->parts, input_type(s, body, *in));
    return;
  }
  Likeness *items = &in->form.likeness;
  if (in->form.kind == DATUM_MAP) {
    Shape shape = SHAPE(dim_of_size(s, body, in->length));
    PUSH(ctx->arena, in->parts, tensor_type(ctx, items->element, shape));
    PUSH(ctx->arena, in->parts, tensor_type(ctx, in->key, shape));
    return;
  }
  items->rank = in->has_shape && in->sizes.count <= MAX_RANK ? in->sizes.count : MIXED_RANKS;
  for (int k = 0; k < items->rank; k++) {
    SizeOption size = in->sizes.items[k];
    items->sizes[k] = size.name || size.size == ANY_SIZE ? NULL : dim_constant(ctx, size.size);
  }
  const Dim *total = dim_of_size(s, body, in->total), *width = dim_constant(ctx, CAIRN_TABLE_WIDTH);
  PUSH(ctx->arena, in->parts, tensor_type(ctx, items->element, SHAPE(total)));
  PUSH(ctx->arena, in->parts,
       tensor_type(ctx, I64, SHAPE(dim_of_size(s, body, in->length), width)));
  if (in->form.kind & DATUM_OPTIONAL) PUSH(ctx->arena, in->parts, tensor_type(ctx, BOOL, NO_SHAPE));
}

const char *part_name(Context *ctx, const char *name, DatumKind kind, int part) {
  const char *ending = kind == DATUM_MAP ? "keys" : part == 1 ? "table" : "present";
  return part ? arena_printf(ctx->arena, "%s.%s", name, ending) : name;
}

void declare_map(Op *entry, const char *name) {
  Context *ctx = entry->ctx;
  Texts old = get_texts(parent_op(entry), "metadata"), texts = {0};
  FOR_EACH (text, old) PUSH(ctx->arena, texts, text);
  PUSH(ctx->arena, texts, arena_printf(ctx->arena, "cairn.map:%s", name));
  PUSH(ctx->arena, texts, part_name(ctx, name, DATUM_MAP, 1));
  set_texts(parent_op(entry), "metadata", texts);
}

void declare_kinds(Op *entry, const char *attribute, Data data) {
  static const char *const names[] = {"tensor", "sequence", "optional_tensor", "optional_sequence"};
  Texts kinds = {0};
  bool all_tensors = true;
  FOR_EACH (datum, data) {
    DatumKind kind = datum.kind == DATUM_MAP ? DATUM_TENSOR : datum.kind;
    if (datum.kind == DATUM_MAP) PUSH(entry->ctx->arena, kinds, names[kind]);
    PUSH(entry->ctx->arena, kinds, names[kind]);
    all_tensors = all_tensors && kind == DATUM_TENSOR;
  }
  if (!all_tensors) set_texts(entry, attribute, kinds);
}

void declare_inputs(Scope *scope, Op *entry, const ImportOptions *options) {
  Importer *importer = scope->importer;
  const GraphProto *graph = importer->model->graph;
  Signature s = {.ctx = importer->ctx};
  Map overridden = overridden_inputs(s.ctx, graph, options);
  for (size_t k = 0; k < graph->n_input; k++)
    if (!is_defined(scope, graph->input[k]->name) ||
        map_get_text(&overridden, graph->input[k]->name))
      PUSH(s.ctx->arena, s.inputs, declared_input(&s, &importer->builder, graph->input[k]));

  Map arms = arms_that_read(s.ctx, &importer->orders, graph);
  untie_arms(&s, &arms);
  FOR_EACH (option, options->shapes) apply_shape(&s, option);
  FOR_EACH (freed, s.freed) keep_spare_name(&s, freed);
  for (int k = 0; k < s.inputs.count; k++) name_unnamed_axes(&s, &s.inputs.items[k]);
  FOR_EACH (option, options->dims) apply_dim(&s, option);

  // All the symbols come before the first tensor.
  for (int k = 0; k < s.inputs.count; k++) type_parts(&s, body_of(entry), &s.inputs.items[k]);
  Data data = {0};
  FOR_EACH (in, s.inputs) {
    Values parts = {0};
    FOR_EACH (type, in.parts) {
      PUSH(s.ctx->arena, parts, add_arg(body_of(entry), type));
      parts.items[type_at]->name = part_name(s.ctx, in.name, in.form.kind, type_at);
    }
    PUSH(s.ctx->arena, data, take_parts(&importer->builder, &parts, in.form));
    define_name(scope, in.name, data.items[in_at]);
    if (in.form.kind == DATUM_MAP) declare_map(entry, in.name);
  }
  declare_kinds(entry, "input_kinds", data);
}
