//! What each operator declares about itself.

use super::parts::{Accumulation, Needs, Piece};
use super::site::{Inferred, Site};
use crate::dim::Dim;
use crate::table::ValueInfo;
use crate::types::{AxisOrder, Layout};

pub(crate) trait Operator {
    /// The types of the results. What only a run can confirm goes to `site` as a requirement.
    fn infer(&self, site: &mut Site<'_>) -> Inferred;

    /// Its name in dumps and errors, if that says more than the name of the struct.
    fn name(&self) -> Option<String> {
        None
    }

    /// The layout that names the result within the first operand's storage, if there is one.
    fn view(&self, _shape: &[Dim], _layout: &Layout) -> Option<Layout> {
        None
    }

    /// How the axes of a result that owns its bytes are nested.
    fn order(&self, _operands: &[ValueInfo<'_>], _result: &[Dim]) -> AxisOrder {
        AxisOrder::RowMajor
    }

    /// Whether the first result may be written over this operand, where they address the same elements.
    fn overwrites(&self, _operand: usize) -> bool {
        false
    }

    /// Whether it may run once, at compile time, when its operands are constant.
    fn is_foldable(&self) -> bool {
        true
    }

    /// Whether some data makes its kernel fail.
    fn can_fail(&self) -> bool {
        false
    }

    /// The contents of a small integer result of this shape, from the contents of the operands.
    fn fold(&self, _operands: &[ValueInfo<'_>], _result: &[usize]) -> Option<Vec<Dim>> {
        None
    }

    /// Every dimension among its attributes.
    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        Vec::new()
    }

    /// The operand in whose storage a kernel writes the result, if it does.
    fn destination(&self) -> Option<usize> {
        None
    }

    /// What a range along `axis` of the result needs of each operand, if that can be computed alone.
    fn needs(&self, _operands: &[ValueInfo<'_>], _result: &[Dim], _axis: usize) -> Option<Needs> {
        None
    }

    /// Changes its attributes so that it computes `piece` from `operands`, the parts that this needs.
    fn restrict(&mut self, _piece: &Piece, _operands: &[ValueInfo<'_>]) {}

    /// The axes that it reduces, and can go through in parts.
    fn accumulations(&self, _operands: &[ValueInfo<'_>]) -> Vec<Accumulation> {
        Vec::new()
    }

    /// The most multiply-adds of its products.
    fn multiply_adds(&self, _operands: &[ValueInfo<'_>], _result: &[Dim]) -> f64 {
        0.0
    }
}
