// The operators of ONNX Runtime that Cairn leaves out.
#include "frontends/onnx/omissions.h"

#include <string.h>

#include "frontends/onnx/node.h"

#define ORIGINAL "compile the model that this one was made from"

const Omission omissions[] = {
    {"com.microsoft.nchwc", NULL,
     "ORT_ENABLE_ALL laid the weights out for one processor, in blocks whose size the file omits",
     ORIGINAL ", or save it at ORT_ENABLE_EXTENDED"},
    {"com.ms.internal.nhwc", NULL, "The graph was rewritten for one execution provider", ORIGINAL},
    {MICROSOFT, "EPContext GatherPacked MatMulFpQ4 MatMulPacked MoEPacked Snpe",
     "The weights are in one execution provider's own format", ORIGINAL},
    {MICROSOFT,
     "BeamSearch BifurcationDetector DecoderMaskedMultiHeadAttention DecoderMaskedSelfAttention "
     "DynamicTimeWarping GreedySearch NGramRepeatBlock Sampling WhisperBeamSearch",
     "They belong to a whole loop of text generation",
     "compile the encoder and the decoder as they were exported, and call them from your own loop"},
    {MICROSOFT,
     "PackedAttention PackedMultiHeadAttention PagedAttention RemovePadding RestorePadding "
     "VarlenCausalConvWithState VarlenNGramHashMapping",
     "They serve batches that are packed without padding", "export the model for padded batches"},
    {MICROSOFT,
     "AttnLSTM BranchwiseRMSNorm EngramGate HyperConnectionPostMix HyperConnectionPreMix "
     "MaxpoolWithMask MoEGroupRouter NGramHashMapping SampleOp SparseAttention SparseToDenseMatMul "
     "WordConvEmbedding",
     "Each fuses a layer of a few particular models",
     "export that layer in ONNX's own operators, or define the operator in a plugin"},
    {0},
};

const Omission *omission_of(const char *domain, const char *name) {
  for (const Omission *o = omissions; o->domain; o++)
    if (!strcmp(o->domain, domain) && (!o->operators || has_word(o->operators, name))) return o;
  return NULL;
}
