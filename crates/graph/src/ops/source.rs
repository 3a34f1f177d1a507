//! Operators that make a tensor from dimensions alone.

use super::operator::Operator;
use super::site::{Inferred, Site, one};
use crate::dim::Dim;
use crate::dtype::DType;
use crate::table::ValueInfo;

/// The values of some dimensions, as a vector of `i64`.
#[derive(Clone, Debug, PartialEq)]
pub struct Dims(pub Vec<Dim>);

impl Operator for Dims {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(0)?;
        one(DType::I64, [self.0.len()])
    }

    fn fold(&self, _: &[ValueInfo<'_>], _: &[usize]) -> Option<Vec<Dim>> {
        Some(self.0.clone())
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        self.0.iter_mut().collect()
    }
}

/// `0, 1, 2, ...` as a vector of `i64`.
#[derive(Clone, Debug, PartialEq)]
pub struct Iota {
    /// The number of elements, which is one more than the last.
    pub length: Dim,
}

impl Operator for Iota {
    fn infer(&self, site: &mut Site<'_>) -> Inferred {
        site.count(0)?;
        one(DType::I64, [&self.length])
    }

    fn fold(&self, _: &[ValueInfo<'_>], result: &[usize]) -> Option<Vec<Dim>> {
        Some((0..result[0]).map(Dim::from).collect())
    }

    fn dims_mut(&mut self) -> Vec<&mut Dim> {
        vec![&mut self.length]
    }
}
