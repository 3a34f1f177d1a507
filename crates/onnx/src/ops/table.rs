//! The operators by name: the oldest opset, the number of operands, the rule, and what it refuses.

use tenure_graph::lowering::Function;
use tenure_graph::ops::Reduction;
use tenure_graph::{Binary, Unary};

use super::activations::*;
use super::blocks::{gather_block_quantized, matmul_n_bits};
use super::integer_products::*;
use super::operator::Operator;
use super::operator::Rule::{One, Several};
use super::qlinear::*;
use super::selection::{compress, non_max_suppression};
use super::transformers::*;
use super::{
    control::*, elementwise::*, indexing::*, normalization::*, products::*, reductions::*,
};
use super::{einsum::einsum, fused::*, grids::*, losses::*};
use super::{one_hot::*, random::*, recurrent::*, scatter::*, signals::*};
use super::{
    pad::pad, quantization::*, reshape::reshape, resize::resize, sequences::*, sources::*,
    views::*, windows::*,
};

use crate::syntax::OperatorName;

const MANY: usize = usize::MAX;

/// Every operator that can be imported, sorted by name. Those of other domains than ONNX's start with theirs.
pub fn operators() -> &'static [Operator] {
    OPERATORS
}

pub(crate) fn find(op: OperatorName<'_>) -> Option<&'static Operator> {
    let name = op.to_string();
    let at = OPERATORS
        .binary_search_by_key(&name.as_str(), |operator| operator.name)
        .ok()?;
    Some(&OPERATORS[at])
}

macro_rules! table {
    ($($name:literal, $since:literal, $operands:expr, $rule:expr $(, refuses $refuses:literal)?;)*) => {
        static OPERATORS: &[Operator] = &[$(
            Operator { name: $name, since: $since, operands: $operands, rule: $rule, refuses: concat!($($refuses)?) },
        )*];
    };
}

table! {
    "Abs", 6, 1..=1, One(|b, node| unary(b, node, Unary::Abs));
    "Acos", 7, 1..=1, One(|b, node| function(b, node, Function::Acos));
    "Acosh", 9, 1..=1, One(|b, node| function(b, node, Function::Acosh));
    "Add", 7, 2..=2, One(|b, node| binary(b, node, Binary::Add));
    "AffineGrid", 20, 2..=2, One(affine_grid);
    "And", 7, 2..=2, One(|b, node| binary(b, node, Binary::And));
    "ArgMax", 1, 1..=1, One(|b, node| arg_extreme(b, node, Extreme::Largest));
    "ArgMin", 1, 1..=1, One(|b, node| arg_extreme(b, node, Extreme::Smallest));
    "Asin", 7, 1..=1, One(|b, node| function(b, node, Function::Asin));
    "Asinh", 9, 1..=1, One(|b, node| function(b, node, Function::Asinh));
    "Atan", 7, 1..=1, One(|b, node| unary(b, node, Unary::Atan));
    "Atanh", 9, 1..=1, One(|b, node| function(b, node, Function::Atanh));
    "Attention", 23, 3..=7, Several(attention);
    "AveragePool", 1, 1..=1, One(average_pool), refuses "dilated windows that count padding and hang over its end";
    "BatchNormalization", 7, 5..=5, Several(batch_norm), refuses "training before opset 14";
    "Bernoulli", 15, 1..=1, One(bernoulli);
    "BitShift", 11, 2..=2, One(bit_shift);
    "BitwiseAnd", 18, 2..=2, One(|b, node| binary(b, node, Binary::BitAnd));
    "BitwiseNot", 18, 1..=1, One(bitwise_not);
    "BitwiseOr", 18, 2..=2, One(|b, node| binary(b, node, Binary::BitOr));
    "BitwiseXor", 18, 2..=2, One(|b, node| binary(b, node, Binary::BitXor));
    "BlackmanWindow", 17, 1..=1, One(blackman_window);
    "Cast", 6, 1..=1, One(cast);
    "CastLike", 15, 2..=2, One(cast);
    "Ceil", 6, 1..=1, One(|b, node| unary(b, node, Unary::Ceil));
    "Celu", 12, 1..=1, One(celu);
    "Clip", 6, 1..=3, One(clip);
    "Compress", 9, 2..=2, One(compress);
    "Concat", 4, 1..=MANY, One(concat);
    "Constant", 1, 0..=0, One(constant), refuses "`sparse_value`";
    "ConstantOfShape", 9, 1..=1, One(constant_of_shape);
    "Conv", 1, 2..=3, One(conv);
    "ConvInteger", 10, 2..=4, One(integer_conv);
    "ConvTranspose", 1, 2..=3, One(conv_transpose);
    "Cos", 7, 1..=1, One(|b, node| unary(b, node, Unary::Cos));
    "Cosh", 9, 1..=1, One(|b, node| function(b, node, Function::Cosh));
    "CumSum", 11, 2..=2, One(cum_sum);
    "DFT", 17, 1..=3, One(dft);
    "DepthToSpace", 1, 1..=1, One(depth_to_space);
    "DequantizeLinear", 10, 2..=3, One(dequantize);
    "Div", 7, 2..=2, One(|b, node| binary(b, node, Binary::Div));
    "Dropout", 7, 1..=3, Several(dropout), refuses "training with a ratio other than 0";
    "DynamicQuantizeLinear", 11, 1..=1, Several(dynamic_quantize);
    "Einsum", 12, 1..=MANY, One(einsum);
    "Elu", 6, 1..=1, One(elu);
    "Equal", 7, 2..=2, One(|b, node| binary(b, node, Binary::Equal));
    "Erf", 9, 1..=1, One(|b, node| unary(b, node, Unary::Erf));
    "Exp", 6, 1..=1, One(|b, node| unary(b, node, Unary::Exp));
    "Expand", 8, 2..=2, One(expand);
    "Expm1", 29, 1..=1, One(|b, node| unary(b, node, Unary::Expm1));
    "EyeLike", 9, 1..=1, One(eye_like);
    "Flatten", 1, 1..=1, One(flatten);
    "Floor", 6, 1..=1, One(|b, node| unary(b, node, Unary::Floor));
    "GRU", 7, 3..=6, Several(gru);
    "Gather", 1, 2..=2, One(gather);
    "GatherElements", 11, 2..=2, One(gather_elements);
    "GatherND", 11, 2..=2, One(gather_nd);
    "GeGLU", 29, 2..=2, One(gated_gelu);
    "Gelu", 20, 1..=1, One(gelu);
    "Gemm", 7, 2..=3, One(gemm), refuses "fractional factors on integers";
    "GlobalAveragePool", 1, 1..=1, One(|b, node| global_pool(b, node, Reduction::Mean));
    "GlobalMaxPool", 1, 1..=1, One(|b, node| global_pool(b, node, Reduction::Max));
    "Greater", 7, 2..=2, One(|b, node| swapped(b, node, Binary::Less));
    "GreaterOrEqual", 12, 2..=2, One(|b, node| swapped(b, node, Binary::LessOrEqual));
    "GridSample", 16, 2..=2, One(grid_sample), refuses "more than three spatial axes, and interpolating integers";
    "GroupNormalization", 21, 3..=3, One(group_norm), refuses "a `stash_type` of double";
    "HammingWindow", 17, 1..=1, One(hamming_window);
    "HannWindow", 17, 1..=1, One(hann_window);
    "HardSigmoid", 6, 1..=1, One(hard_sigmoid);
    "HardSwish", 14, 1..=1, One(hard_swish);
    "Hardmax", 1, 1..=1, One(hardmax);
    "Identity", 1, 1..=1, One(|_, node| node.operand(0));
    "If", 1, 1..=1, Several(branch), refuses "branches of different rank, unless shapes choose between them";
    "InstanceNormalization", 6, 3..=3, One(instance_norm);
    "IsInf", 10, 1..=1, One(is_inf);
    "IsNaN", 9, 1..=1, One(|b, node| unary(b, node, Unary::IsNan));
    "LRN", 1, 1..=1, One(local_norm);
    "LSTM", 7, 3..=8, Several(lstm);
    "LayerNormalization", 1, 2..=3, Several(layer_norm);
    "LeakyRelu", 6, 1..=1, One(leaky_relu);
    "Less", 7, 2..=2, One(|b, node| binary(b, node, Binary::Less));
    "LessOrEqual", 12, 2..=2, One(|b, node| binary(b, node, Binary::LessOrEqual));
    "Log", 6, 1..=1, One(|b, node| unary(b, node, Unary::Log));
    "Log1p", 29, 1..=1, One(|b, node| unary(b, node, Unary::Log1p));
    "LogSoftmax", 1, 1..=1, One(|b, node| softmax(b, node, Scale::Logarithmic));
    "Loop", 1, 0..=MANY, Several(repeat), refuses "carried values that change their rank";
    "LpNormalization", 1, 1..=1, One(lp_normalize);
    "MatMul", 1, 2..=2, One(matmul);
    "MatMulInteger", 10, 2..=4, One(integer_matmul);
    "Max", 6, 1..=MANY, One(|b, node| binary(b, node, Binary::Max));
    "MaxPool", 1, 1..=1, One(max_pool), refuses "the indices";
    "Mean", 6, 1..=MANY, One(mean);
    "Min", 6, 1..=MANY, One(|b, node| binary(b, node, Binary::Min));
    "Mish", 18, 1..=1, One(|b, node| function(b, node, Function::Mish));
    "Mod", 10, 2..=2, One(remainder);
    "Mul", 7, 2..=2, One(|b, node| binary(b, node, Binary::Mul));
    "Multinomial", 7, 1..=1, One(multinomial);
    "Neg", 6, 1..=1, One(|b, node| unary(b, node, Unary::Neg));
    "NegativeLogLikelihoodLoss", 12, 2..=3, One(likelihood_loss);
    "NonMaxSuppression", 10, 2..=5, One(non_max_suppression);
    "NonZero", 9, 1..=1, One(non_zero), refuses "strings";
    "Not", 1, 1..=1, One(|b, node| unary(b, node, Unary::Not));
    "OneHot", 9, 3..=3, One(one_hot);
    "Or", 7, 2..=2, One(|b, node| binary(b, node, Binary::Or));
    "PRelu", 7, 2..=2, One(prelu);
    "Pad", 2, 1..=4, One(pad);
    "Pow", 7, 2..=2, One(pow);
    "QLinearConv", 10, 8..=9, One(qlinear_conv);
    "QLinearMatMul", 10, 8..=8, One(qlinear_matmul);
    "QuantizeLinear", 10, 2..=3, One(quantize), refuses "integer scales";
    "RMSNormalization", 23, 2..=2, One(|b, node| normalize(b, node, Centre::Zero));
    "RNN", 7, 3..=6, Several(rnn);
    "RandomNormal", 1, 0..=0, One(random_normal);
    "RandomNormalLike", 1, 1..=1, One(random_normal);
    "RandomUniform", 1, 0..=0, One(random_uniform);
    "RandomUniformLike", 1, 1..=1, One(random_uniform);
    "Range", 11, 3..=3, One(range);
    "Reciprocal", 6, 1..=1, One(|b, node| unary(b, node, Unary::Reciprocal));
    "ReduceL1", 1, 1..=2, One(reduce_l1);
    "ReduceL2", 1, 1..=2, One(reduce_l2);
    "ReduceLogSum", 1, 1..=2, One(reduce_log_sum);
    "ReduceLogSumExp", 1, 1..=2, One(reduce_log_sum_exp);
    "ReduceMax", 1, 1..=2, One(|b, node| reduce(b, node, Reduction::Max));
    "ReduceMean", 1, 1..=2, One(|b, node| reduce(b, node, Reduction::Mean));
    "ReduceMin", 1, 1..=2, One(|b, node| reduce(b, node, Reduction::Min));
    "ReduceProd", 1, 1..=2, One(|b, node| reduce(b, node, Reduction::Product));
    "ReduceSum", 1, 1..=2, One(|b, node| reduce(b, node, Reduction::Sum));
    "ReduceSumSquare", 1, 1..=2, One(reduce_squares);
    "Relu", 6, 1..=1, One(|b, node| unary(b, node, Unary::Relu));
    "Reshape", 5, 2..=2, One(reshape);
    "Resize", 10, 2..=4, One(resize);
    "RotaryEmbedding", 23, 3..=4, One(rotary_embedding);
    "Round", 11, 1..=1, One(|b, node| unary(b, node, Unary::Round));
    "STFT", 17, 2..=4, One(stft);
    "Scan", 9, 1..=MANY, Several(scan);
    "Scatter", 9, 3..=3, One(scatter_elements);
    "ScatterElements", 11, 3..=3, One(scatter_elements);
    "ScatterND", 11, 3..=3, One(scatter_nd);
    "Selu", 6, 1..=1, One(selu);
    "Shape", 1, 1..=1, One(shape);
    "Shrink", 9, 1..=1, One(shrink);
    "Sigmoid", 6, 1..=1, One(|b, node| unary(b, node, Unary::Sigmoid));
    "Sign", 9, 1..=1, One(sign);
    "SimplifiedLayerNormalization", 1, 2..=2, One(|b, node| normalize(b, node, Centre::Zero)), refuses "the statistics";
    "Sin", 7, 1..=1, One(|b, node| unary(b, node, Unary::Sin));
    "Sinh", 9, 1..=1, One(|b, node| function(b, node, Function::Sinh));
    "Size", 1, 1..=1, One(size);
    "Slice", 1, 1..=5, One(slice);
    "Softmax", 1, 1..=1, One(|b, node| softmax(b, node, Scale::Linear));
    "SoftmaxCrossEntropyLoss", 12, 2..=3, Several(cross_entropy_loss);
    "Softplus", 1, 1..=1, One(|b, node| function(b, node, Function::Softplus));
    "Softsign", 1, 1..=1, One(|b, node| function(b, node, Function::Softsign));
    "SpaceToDepth", 1, 1..=1, One(space_to_depth);
    "Split", 2, 1..=2, Several(split);
    "Sqrt", 6, 1..=1, One(|b, node| unary(b, node, Unary::Sqrt));
    "Squeeze", 1, 1..=2, One(squeeze), refuses "without axes, a symbolic length that turns out to be 1";
    "StringConcat", 20, 2..=2, One(|b, node| binary(b, node, Binary::Join));
    "Sub", 7, 2..=2, One(|b, node| binary(b, node, Binary::Sub));
    "Sum", 6, 1..=MANY, One(|b, node| binary(b, node, Binary::Add));
    "SwiGLU", 28, 2..=2, One(gated_swish);
    "Swish", 24, 1..=1, One(swish);
    "Tan", 7, 1..=1, One(|b, node| function(b, node, Function::Tan));
    "Tanh", 6, 1..=1, One(|b, node| unary(b, node, Unary::Tanh));
    "TensorScatter", 24, 2..=3, One(tensor_scatter);
    "ThresholdedRelu", 10, 1..=1, One(thresholded_relu);
    "Tile", 6, 2..=2, One(tile);
    "TopK", 1, 1..=2, Several(top_k);
    "Transpose", 1, 1..=1, One(transpose);
    "Trilu", 14, 1..=2, One(trilu);
    "Unsqueeze", 1, 1..=2, One(unsqueeze);
    "Upsample", 9, 2..=2, One(resize);
    "Where", 9, 3..=3, One(select);
    "Xor", 7, 2..=2, One(xor);
    "com.microsoft.Attention", 1, 2..=6, Several(projected_attention), refuses "rotation, a shared buffer, masks of four axes";
    "com.microsoft.BiasGelu", 1, 2..=2, One(|b, node| bias_gelu(b, node, Unary::Gelu));
    "com.microsoft.DequantizeLinear", 1, 2..=3, One(dequantize);
    "com.microsoft.DynamicQuantizeLSTM", 1, 12..=12, Several(quantized_lstm);
    "com.microsoft.DynamicQuantizeMatMul", 1, 3..=5, One(dynamic_quantize_matmul);
    "com.microsoft.EmbedLayerNormalization", 1, 7..=9, Several(|b, node| embed_norm(b, node, Tables::Floats));
    "com.microsoft.FastGelu", 1, 1..=2, One(|b, node| bias_gelu(b, node, Unary::GeluTanh));
    "com.microsoft.FusedConv", 1, 2..=4, One(fused_conv);
    "com.microsoft.FusedGemm", 1, 2..=3, One(fused_gemm), refuses "Selu and ParametricSoftplus";
    "com.microsoft.FusedMatMul", 1, 2..=2, One(fused_matmul);
    "com.microsoft.GatherBlockQuantized", 1, 3..=4, One(gather_block_quantized), refuses "2 bits; an index out of range";
    "com.microsoft.Gelu", 1, 1..=1, One(|b, node| bias_gelu(b, node, Unary::Gelu));
    "com.microsoft.GroupQueryAttention", 1, 7..=12, Several(group_query_attention), refuses "quantised or window-sized caches, normalised heads, `query_seqlens`, the scores";
    "com.microsoft.MatMulIntegerToFloat", 1, 4..=7, One(integer_matmul_to_float);
    "com.microsoft.MatMulNBits", 1, 3..=6, One(matmul_n_bits), refuses "2 bits; `g_idx`";
    "com.microsoft.MultiHeadAttention", 1, 1..=8, Several(multi_head_attention), refuses "a shared buffer, the scores";
    "com.microsoft.QAttention", 1, 5..=9, Several(quantized_attention), refuses "rotation, a shared buffer, masks of four axes";
    "com.microsoft.QEmbedLayerNormalization", 1, 18..=18, Several(|b, node| embed_norm(b, node, Tables::Bytes));
    "com.microsoft.QGemm", 1, 6..=9, One(qgemm);
    "com.microsoft.QLinearAdd", 1, 7..=8, One(|b, node| qlinear_binary(b, node, Binary::Add));
    "com.microsoft.QLinearAveragePool", 1, 4..=5, One(qlinear_average_pool);
    "com.microsoft.QLinearConcat", 1, 5..=MANY, One(qlinear_concat);
    "com.microsoft.QLinearConv", 1, 8..=9, One(qlinear_conv_either_way);
    "com.microsoft.QLinearGlobalAveragePool", 1, 5..=5, One(qlinear_global_average_pool);
    "com.microsoft.QLinearLeakyRelu", 1, 4..=5, One(qlinear_leaky_relu);
    "com.microsoft.QLinearMul", 1, 7..=8, One(|b, node| qlinear_binary(b, node, Binary::Mul));
    "com.microsoft.QLinearSigmoid", 1, 4..=5, One(qlinear_sigmoid);
    "com.microsoft.QLinearSoftmax", 1, 5..=5, One(qlinear_softmax);
    "com.microsoft.QLinearWhere", 1, 9..=9, One(qlinear_where);
    "com.microsoft.QuantizeLinear", 1, 2..=3, One(quantize);
    "com.microsoft.QuickGelu", 1, 1..=1, One(quick_gelu);
    "com.microsoft.RotaryEmbedding", 1, 4..=4, One(rotary_embedding_by_table), refuses "packed batches, a scale, tables wider than the rotation";
    "com.microsoft.SkipLayerNormalization", 1, 3..=5, Several(|b, node| skip_norm(b, node, Centre::Mean));
    "com.microsoft.SkipSimplifiedLayerNormalization", 1, 3..=4, Several(|b, node| skip_norm(b, node, Centre::Zero));
}
