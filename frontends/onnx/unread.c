// What an operator may leave unread, and why. Anything else that it leaves is refused by name, so
// an attribute that a later ONNX adds cannot turn into a wrong answer.
#include <string.h>

#include "frontends/onnx/importer.h"

/// Attributes, or an input, that some operators may leave unread.
typedef struct Skip {
  const char *operators; // with spaces between them; NULL for all
  const char *names;     // of the attributes, likewise; or what the input is called
  const char *reason;
  const char *domain; // NULL for ONNX's own
  int input;          // its position, which is never 0; 0 for attributes
  const char *only;   // the one value that is safe, as text; NULL if all are
} Skip;

#define REDUCTIONS                                                                                 \
  "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "      \
  "ReduceSum ReduceSumSquare"
#define SKIP(who, what, ...) {.operators = (who), .names = (what), .reason = __VA_ARGS__}

static const Skip skips[] = {
    // Hints, and choices that Cairn's way satisfies whatever they are.
    SKIP(NULL, "consumed_inputs", "A hint about memory, from the first opsets"),
    SKIP("Add And Div Equal Gemm Greater Less Mul Or Pow Sub Xor", "broadcast",
         "It permits what later opsets always do"),
    SKIP("BatchNormalization Dropout", "is_test",
         "Before opset 7, only the outputs that are asked for tell of training"),
    SKIP("DeformConv", "kernel_shape", "The weights have that shape"),
    SKIP("GRU LSTM RNN", "output_sequence", "The node's outputs say what is wanted"),
    SKIP("GroupNormalization Range", "stash_type", "Arithmetic is in f32 at least"),
    SKIP("FlexAttention", "softmax_precision", "Arithmetic is in f32 at least",
         .domain = "ai.onnx.preview"),
    SKIP("LinearAttention", "chunk_size", "A hint about speed"),
    SKIP("TopK", "sorted", "Sorted results serve either way"),
    SKIP("TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor",
         "nodes_hitrates nodes_hitrates_as_tensor", "A hint about speed", .domain = ML),
    SKIP("GatedDeltaNet LinearAttention", "chunk_size", "A hint about speed", .domain = MICROSOFT),
    SKIP("MRotaryEmbedding RotaryEmbedding", "is_packed_batching",
         "It permits a sequence that is longer than the tables", .domain = MICROSOFT),
    SKIP("MatMulBnb4", "training_mode", "It only concerns gradients", .domain = MICROSOFT),
    SKIP("EmbedLayerNormalization", "mask_index_type", "The node's outputs say what is wanted",
         .domain = MICROSOFT),

    // Read wherever they have an effect.
    SKIP("BatchNormalization", "momentum", "Only training uses it"),
    SKIP("Cast CastLike", "saturate round_mode", "Only casts to the smallest floats use them"),
    SKIP("Dropout", "ratio seed", "Only training uses them"),
    SKIP("Dropout", "ratio", "Only training uses it", .input = 1),
    SKIP("Gemm", "C", "With a beta of 0, it does not count", .input = 2),
    SKIP("If", "then_branch else_branch", "A known condition leaves one of them dead"),
    SKIP("LinearAttention", "decay", "Only the gated rules use it", .input = 4),
    SKIP("LinearAttention", "beta", "Only the delta rules use it", .input = 5),
    SKIP("MaxPool", "storage_order", "Only the indices use it"),
    SKIP("Optional", "type", "An input shows its type"),
    SKIP("Pad", "value", "Only a constant border uses it"),
    SKIP("Pad", "constant_value", "Only a constant border uses it", .input = 2),
    SKIP("QuantizeLinear", "output_dtype saturate",
         "A zero point shows the type, and integers always saturate"),
    SKIP(REDUCTIONS, "noop_with_empty_axes", "Only an empty list of axes uses it"),
    SKIP("Reshape", "allowzero", "A scalar's shape has no zeros"),
    SKIP("Resize",
         "antialias cubic_coeff_a exclude_outside extrapolation_value keep_aspect_ratio_policy",
         "Only some modes use them, and only along axes that change"),
    SKIP("Resize", "roi", "Only tf_crop_and_resize uses it", .input = 1),
    SKIP("Resize", "scales", "Sizes take their place", .input = 2),
    SKIP("Scan", "scan_output_axes scan_output_directions", "Only scanned outputs use them"),
    SKIP("SequenceMap", "body", "An empty sequence never runs it"),
    SKIP("Split", "num_outputs", "Listed sizes take its place"),
    SKIP("SplitToSequence", "keepdims", "With sizes given, the axis always stays"),
    SKIP("StringNormalizer", "is_case_sensitive", "Only stop words use it"),
    SKIP("TfIdfVectorizer", "pool_int64s", "A pool of strings takes its place"),
    SKIP("LabelEncoder", "default_float default_int64 default_string",
         "Only the one of the values' type counts", .domain = ML),

    SKIP("Attention MultiHeadAttention QAttention", "mask_filter_value", "Only a mask uses it",
         .domain = MICROSOFT),
    SKIP("Attention", "rotary_embedding_dim", "Only do_rotary uses it", .domain = MICROSOFT),
    SKIP("EmbedLayerNormalization", "segment_embedding", "Only segment ids use it",
         .domain = MICROSOFT, .input = 4),
    SKIP("QEmbedLayerNormalization", "segment_embedding", "Only segment ids use it",
         .domain = MICROSOFT, .input = 4),
    SKIP("QEmbedLayerNormalization", "segment_embedding_scale", "Only segment ids use it",
         .domain = MICROSOFT, .input = 10),
    SKIP("QEmbedLayerNormalization", "segment_embedding_zero_point", "Only segment ids use it",
         .domain = MICROSOFT, .input = 15),
    SKIP("QMoE", "fc3_expert_weight_bits", "Only a separate fc3 uses it", .domain = MICROSOFT),
    SKIP("GatedDeltaNet", "gate_activation gate_lower_bound", "Only the gated rules use them",
         .domain = MICROSOFT),
    SKIP("FusedGemm", "C", "With a beta of 0, it does not count", .domain = MICROSOFT, .input = 2),
    SKIP("GatherBlockQuantized", "bits", "A 4-bit type shows them", .domain = MICROSOFT),
    SKIP("GroupQueryAttention", "rotary_interleaved", "Only do_rotary uses it",
         .domain = MICROSOFT),
    SKIP("GroupQueryAttention", "cos_cache", "Only do_rotary uses it", .domain = MICROSOFT,
         .input = 7),
    SKIP("GroupQueryAttention", "sin_cache", "Only do_rotary uses it", .domain = MICROSOFT,
         .input = 8),
    SKIP("GroupQueryAttention", "position_ids", "Only do_rotary uses it", .domain = MICROSOFT,
         .input = 9),
    SKIP("QGemm", "y_zero_point", "Without a scale, the result is not quantised",
         .domain = MICROSOFT, .input = 8),

    // Options that Cairn lacks, at the value that turns them off.
    SKIP("CausalConvWithState",
         "input_channel_offset input_channels state_length state_update_capacity",
         "They are turned off", .domain = MICROSOFT, .only = "0"),
    SKIP("CausalConvWithState", "state_channels_last", "It is turned off", .domain = MICROSOFT,
         .only = "-1"),
    SKIP("MatMulNBits", "weight_prepacked", "The weights have the plain layout",
         .domain = MICROSOFT, .only = "0"),
    {0},
};

static bool is_for(const Skip *skip, const Operator *row) {
  return !skip->operators ||
         (has_word(skip->operators, row->name) &&
          !strcmp(skip->domain ? skip->domain : "", row->domain ? row->domain : ""));
}

/// ONNX leaves names that start with two underscores to tools, for their own notes.
static bool may_skip_attribute(Node *node, const Operator *row, Attribute attribute) {
  for (const Skip *skip = skips; skip->names; skip++)
    if (!skip->input && is_for(skip, row) && has_word(skip->names, attribute.name) &&
        (!skip->only || !strcmp(skip->only, attribute_text(node, attribute.proto))))
      return true;
  return !strncmp(attribute.name, "__", 2);
}

static bool may_skip_input(const Operator *row, int k) {
  for (const Skip *skip = skips; skip->names; skip++)
    if (k && skip->input == k && is_for(skip, row)) return true;
  return false;
}

const char *first_unread(Node *node, const Operator *row) {
  Arena *arena = node->b->ctx->arena;
  FOR_EACH (attribute, node->attributes) {
    if (attribute.was_read || may_skip_attribute(node, row, attribute)) continue;
    const char *value = attribute_text(node, attribute.proto);
    return arena_printf(arena, "attribute '%s'%s%s", attribute.name, *value ? " = " : "", value);
  }
  for (int k = 0; k < node->inputs.count; k++)
    if (has_input(node, k) && !node->was_read[k] && !may_skip_input(row, k))
      return arena_printf(arena, "input %d, '%s',", k, node->proto->input[k]);
  return NULL;
}
