//! Comparisons, and choices by their results.

use tenure_graph::{Binary, Unary, ValueId};

use super::views;
use crate::error::Result;
use crate::node::Node;

/// `function` of the two operands, as real numbers.
pub fn compare(node: &mut Node<'_, '_>, function: Binary) -> Result<ValueId> {
    let left = node.real(0)?;
    let right = node.real(1)?;
    Ok(node.b().binary(function, left, right)?)
}

/// `function` of the second operand and the first.
pub fn compare_swapped(node: &mut Node<'_, '_>, function: Binary) -> Result<ValueId> {
    let left = node.real(0)?;
    let right = node.real(1)?;
    Ok(node.b().binary(function, right, left)?)
}

pub fn not_equal(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let is_equal = compare(node, Binary::Equal)?;
    Ok(node.b().unary(Unary::Not, is_equal)?)
}

pub fn not(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    Ok(node.b().unary(Unary::Not, x)?)
}

pub fn select(node: &mut Node<'_, '_>) -> Result<ValueId> {
    let condition = node.operand(0)?;
    let if_true = views::with_result_steps(node, 1)?;
    let if_false = views::with_result_steps(node, 2)?;
    Ok(node.b().select(condition, if_true, if_false)?)
}
