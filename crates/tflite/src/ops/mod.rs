//! The lowering of each operator.
//!
//! On bytes, those that models are mostly made of follow TensorFlow Lite Micro's integer arithmetic bit for bit. The
//! others compute in floats between the bytes, or through a table that was.

mod activations;
mod arithmetic;
mod batches;
mod bilinear;
mod images;
mod logic;
mod products;
mod reductions;
mod slices;
mod transposed;
mod views;

use tenure_graph::ops::{Pooling, Reduction};
use tenure_graph::{Binary, Unary, ValueId};

use crate::error::Result;
use crate::node::Node;
use crate::schema::Activation;
use crate::variables;

pub use images::Padded;

pub enum Lowering {
    One(fn(&mut Node<'_, '_>) -> Result<ValueId>),
    /// One that works alike in any [order of axes](Node::axes).
    InAnyOrder(fn(&mut Node<'_, '_>) -> Result<ValueId>),
    Several(fn(&mut Node<'_, '_>) -> Result<Vec<ValueId>>),
    /// It defines no tensor of numbers.
    Effect(fn(&mut Node<'_, '_>) -> Result<()>),
}

#[rustfmt::skip]
pub fn find(op: &str) -> Option<Lowering> {
    use Lowering::{Effect, InAnyOrder, One, Several};
    use activations::{clamp, unary};
    Some(match op {
        "CONV_2D" => One(products::conv),
        "DEPTHWISE_CONV_2D" => One(products::depthwise),
        "TRANSPOSE_CONV" => One(transposed::transpose_conv),
        "FULLY_CONNECTED" => One(products::fully_connected),
        "BATCH_MATMUL" => One(products::batch_matmul),

        "AVERAGE_POOL_2D" => One(|node| images::pool(node, Pooling::Average)),
        "MAX_POOL_2D" => One(|node| images::pool(node, Pooling::Max)),
        "PAD" | "PADV2" => One(images::pad),
        "MIRROR_PAD" => One(images::mirror_pad),
        "RESIZE_NEAREST_NEIGHBOR" => One(images::resize_nearest),
        "RESIZE_BILINEAR" => One(images::resize_bilinear),
        "SPACE_TO_DEPTH" => One(images::space_to_depth),
        "DEPTH_TO_SPACE" => One(images::depth_to_space),
        "SPACE_TO_BATCH_ND" => One(batches::space_to_batch),
        "BATCH_TO_SPACE_ND" => One(batches::batch_to_space),

        "ADD" => InAnyOrder(|node| arithmetic::binary(node, Binary::Add)),
        "SUB" => InAnyOrder(|node| arithmetic::binary(node, Binary::Sub)),
        "MUL" => InAnyOrder(|node| arithmetic::binary(node, Binary::Mul)),
        "DIV" => InAnyOrder(|node| arithmetic::binary(node, Binary::Div)),
        "POW" => InAnyOrder(|node| arithmetic::binary(node, Binary::Pow)),
        "MAXIMUM" => InAnyOrder(|node| arithmetic::binary(node, Binary::Max)),
        "MINIMUM" => InAnyOrder(|node| arithmetic::binary(node, Binary::Min)),
        "SQUARED_DIFFERENCE" => InAnyOrder(arithmetic::squared_difference),
        "FLOOR_DIV" => InAnyOrder(arithmetic::floor_div),
        "FLOOR_MOD" => InAnyOrder(arithmetic::floor_mod),
        "ADD_N" => InAnyOrder(arithmetic::add_all),
        "PRELU" => InAnyOrder(arithmetic::prelu),
        "QUANTIZE" => InAnyOrder(arithmetic::quantize),
        "DEQUANTIZE" => InAnyOrder(arithmetic::dequantize),
        "CAST" => InAnyOrder(arithmetic::cast),

        "EQUAL" => InAnyOrder(|node| logic::compare(node, Binary::Equal)),
        "NOT_EQUAL" => InAnyOrder(logic::not_equal),
        "LESS" => InAnyOrder(|node| logic::compare(node, Binary::Less)),
        "LESS_EQUAL" => InAnyOrder(|node| logic::compare(node, Binary::LessOrEqual)),
        "GREATER" => InAnyOrder(|node| logic::compare_swapped(node, Binary::Less)),
        "GREATER_EQUAL" => InAnyOrder(|node| logic::compare_swapped(node, Binary::LessOrEqual)),
        "LOGICAL_AND" => InAnyOrder(|node| logic::compare(node, Binary::And)),
        "LOGICAL_OR" => InAnyOrder(|node| logic::compare(node, Binary::Or)),
        "LOGICAL_NOT" => InAnyOrder(logic::not),
        "SELECT_V2" => InAnyOrder(logic::select),

        "RELU" => InAnyOrder(|node| clamp(node, Activation::Relu)),
        "RELU6" => InAnyOrder(|node| clamp(node, Activation::Relu6)),
        "RELU_N1_TO_1" => InAnyOrder(|node| clamp(node, Activation::ReluOne)),
        "RELU_0_TO_1" => InAnyOrder(|node| clamp(node, Activation::Unit)),
        "LEAKY_RELU" => InAnyOrder(activations::leaky_relu),
        "HARD_SWISH" => InAnyOrder(activations::hard_swish),
        "GELU" => InAnyOrder(activations::gelu),
        "RSQRT" => InAnyOrder(activations::reciprocal_root),
        "SQUARE" => InAnyOrder(activations::square),
        "SOFTMAX" => One(activations::softmax),
        "LOG_SOFTMAX" => One(activations::log_softmax),
        "ELU" => InAnyOrder(activations::elu),
        "LOGISTIC" => InAnyOrder(|node| unary(node, Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()))),
        "TANH" => InAnyOrder(|node| unary(node, Unary::Tanh, f64::tanh)),
        "EXP" => InAnyOrder(|node| unary(node, Unary::Exp, f64::exp)),
        "LOG" => InAnyOrder(|node| unary(node, Unary::Log, f64::ln)),
        "SQRT" => InAnyOrder(|node| unary(node, Unary::Sqrt, f64::sqrt)),
        "SIN" => InAnyOrder(|node| unary(node, Unary::Sin, f64::sin)),
        "COS" => InAnyOrder(|node| unary(node, Unary::Cos, f64::cos)),
        "ABS" => InAnyOrder(|node| unary(node, Unary::Abs, f64::abs)),
        "NEG" => InAnyOrder(|node| unary(node, Unary::Neg, |x| -x)),
        "FLOOR" => InAnyOrder(|node| unary(node, Unary::Floor, f64::floor)),
        "CEIL" => InAnyOrder(|node| unary(node, Unary::Ceil, f64::ceil)),
        "ROUND" => InAnyOrder(|node| unary(node, Unary::Round, f64::round_ties_even)),

        "MEAN" => One(|node| reductions::reduce(node, Reduction::Mean)),
        "SUM" => One(|node| reductions::reduce(node, Reduction::Sum)),
        "REDUCE_MAX" => One(|node| reductions::reduce(node, Reduction::Max)),
        "REDUCE_MIN" => One(|node| reductions::reduce(node, Reduction::Min)),
        "CUMSUM" => One(reductions::running_sum),
        "L2_NORMALIZATION" => One(reductions::unit_length),
        "ARG_MAX" | "ARG_MIN" => One(reductions::position_of_best),

        "RESHAPE" | "SQUEEZE" | "EXPAND_DIMS" => One(views::reshape),
        "TRANSPOSE" => One(views::transpose),
        "BROADCAST_TO" => One(views::broadcast),
        "REVERSE_V2" => One(views::reverse),
        "SHAPE" => One(views::shape),
        "CONCATENATION" => InAnyOrder(views::concatenate),
        "PACK" => One(views::stack),
        "GATHER" => One(views::gather),
        "GATHER_ND" => One(views::gather_nd),
        "ZEROS_LIKE" => One(views::zeros),
        "SLICE" => One(slices::slice),
        "STRIDED_SLICE" => One(slices::strided_slice),
        "SPLIT" => Several(|node| slices::split(node, 1, 0)),
        "SPLIT_V" => Several(|node| slices::split(node, 0, 2)),
        "UNPACK" => Several(slices::unstack),

        "VAR_HANDLE" => Effect(variables::handle),
        "READ_VARIABLE" => One(variables::read),
        "ASSIGN_VARIABLE" => Effect(variables::assign),
        "CALL_ONCE" => Effect(variables::call_once),
        _ => return None,
    })
}
