//! The packer alone.

use pyo3::prelude::*;
use tenure::embed;

use crate::errors::detached;

#[pyclass(frozen)]
pub(crate) struct Layout(embed::Layout);

#[pymethods]
impl Layout {
    #[new]
    fn new(
        py: Python<'_>,
        buffers: Vec<(u64, u64, u64)>,
        arguments: Vec<String>,
    ) -> PyResult<Self> {
        detached(py, || embed::pack(&buffers, &arguments)).map(Self)
    }

    fn size(&self) -> u64 {
        self.0.solution.total()
    }

    fn offsets(&self) -> Vec<u64> {
        let placements = self.0.solution.placements.iter();
        placements.map(|placement| placement.offset).collect()
    }

    fn lower_bound(&self) -> u64 {
        self.0.solution.lower_bound
    }

    fn optimal(&self) -> bool {
        self.0.solution.optimal
    }

    fn svg(&self) -> String {
        self.0.svg()
    }
}
