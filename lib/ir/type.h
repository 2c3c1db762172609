// Interned types: equal pointers mean equal types.
#pragma once

#include "ir/dim.h"
#include "ir/element.h"

enum { MAX_RANK = 16 };

/// One expression per axis: sizes, strides or a position.
typedef struct Shape {
  int rank;
  const Dim *at[MAX_RANK];
} Shape;
typedef Shape Index;

#define SHAPE(...)                                                                                 \
  ((Shape){(int)(sizeof((const Dim *[]){__VA_ARGS__}) / sizeof(const Dim *)), {__VA_ARGS__}})
#define NO_SHAPE ((Shape){0})

typedef enum TypeKind {
  TYPE_SCALAR, // f32, index
  TYPE_VECTOR, // vector<16, f32>
  TYPE_TENSOR, // tensor<[n, 8], f32>: a value
  TYPE_BUFFER, // buffer<[n, 8], f32>, or with strides buffer<[n, 8], f32, [16, 1]>: a place
  TYPE_SLOT,   // slot: owns memory from the allocator, see `buffer.slot`
} TypeKind;

struct cairn_type {
  Context *ctx;
  TypeKind kind;
  Element element;
  int lanes;     // 1 unless it is a vector
  Shape shape;   // past the rank every size is 1, so that poison is harmless
  Shape strides; // of a buffer, in elements
};

typedef VEC(const Type *) Types;
#define TYPES(...) LIST_OF(Types, const Type *, __VA_ARGS__)

const Type *scalar_type(Context *ctx, Element element);
/// One lane gives a scalar.
const Type *vector_type(Context *ctx, Element element, int lanes);
const Type *tensor_type(Context *ctx, Element element, Shape shape);
const Type *buffer_type(Context *ctx, Element element, Shape shape);
const Type *strided_buffer_type(Context *ctx, Element element, Shape shape, Shape strides);
const Type *slot_type(Context *ctx);
const Type *type_with_element(const Type *type, Element element);
const Type *type_replace(const Type *type, DimReplacer *replacer, void *data);

static inline bool is_index(const Type *t) { return t->element == INDEX; }
static inline bool is_tensor(const Type *t) { return t->kind == TYPE_TENSOR; }
static inline bool is_buffer(const Type *t) { return t->kind == TYPE_BUFFER; }
/// Whether a buffer's strides are those of a row-major array.
bool is_dense(const Type *buffer);
/// False only where the types provably differ: two sizes that an assert has made equal may still
/// be different expressions.
bool types_agree(const Type *a, const Type *b);

/// Appends a size. Past MAX_RANK it fails.
void shape_push(Shape *shape, const Dim *size);
Shape shape_of_ints(Context *ctx, Ints sizes);
Shape shape_of_dims(Dims dims);
Dims dims_of_shape(Context *ctx, Shape shape);
/// Axes [begin, end).
Shape shape_slice(Shape shape, int begin, int end);
Shape shape_join(Shape front, Shape back);
Shape shape_replace(Shape shape, DimReplacer *replacer, void *data);
bool shapes_equal(Shape a, Shape b);
bool shape_uses(Shape shape, const Dim *leaf);
const Dim *shape_product(Context *ctx, Shape shape);
/// The number of elements if it is a constant that fits, else -1.
int64_t shape_static_count(Shape shape);
Shape dense_strides(Context *ctx, Shape shape);
/// Σ index[k] * strides[k].
const Dim *linear_offset(Context *ctx, Index index, Shape strides);
/// The position of the `offset`-th element of a row-major array.
Index unravel_offset(const Dim *offset, Shape shape);
