//! Moving strings and objects, to the positions that the kernels work out.

use std::ops::Range;

use tenure_backend::{Allowance, Elements, ElementsMut, Fault, Operands};
use tenure_kernels::{Concat, Error, Method, Output, ScatterNd};

use crate::arguments::tensor;
use crate::convert;

/// The strings or objects of a result.
pub struct Items<'a> {
    pub slots: ElementsMut<'a>,
    /// What text is charged to before it is written.
    pub allowance: &'a Allowance,
    /// Why a string could not be copied. It waits for [`Items::finish`], since the kernels' walks cannot be stopped.
    refusal: Option<Fault>,
}

impl<'a> Items<'a> {
    pub fn new(slots: ElementsMut<'a>, allowance: &'a Allowance) -> Self {
        Self {
            slots,
            allowance,
            refusal: None,
        }
    }

    /// Copies one string or object.
    pub fn copy(&mut self, to: usize, data: Elements<'_>, from: isize) {
        match (&mut self.slots, data) {
            _ if self.refusal.is_some() => {}
            (ElementsMut::Strings(slots), Elements::Strings(strings)) => {
                self.refusal = self
                    .allowance
                    .write(&mut slots[to], &[&strings[from as usize]])
                    .err();
            }
            (ElementsMut::Objects(slots), Elements::Objects(objects)) => {
                slots[to].clone_from(&objects[from as usize])
            }
            _ => unreachable!("an operand that is moved has the result's type"),
        }
    }

    /// The `outcome` of filling them, unless a copy was refused before that.
    pub fn finish(self, outcome: Result<(), Fault>) -> Result<(), Fault> {
        match self.refusal {
            Some(fault) => Err(fault),
            None => outcome,
        }
    }

    /// Moves items as `method` moves numbers.
    pub fn run(
        &mut self,
        method: &Method,
        operands: Operands<'_>,
        result: &Output<'_>,
    ) -> Result<(), Fault> {
        self.dispatch(method, operands, result)
            .map_err(convert::fault)
    }

    fn dispatch(
        &mut self,
        method: &Method,
        operands: Operands<'_>,
        result: &Output<'_>,
    ) -> Result<(), Error> {
        let data = tensor(operands.get(0));
        let mut written = 0;
        match *method {
            Method::Duplicate(_) => self.duplicate(operands),
            Method::Concat(concat) => self.concat(concat, operands, result),
            Method::Gather(gather) => {
                let axes = gather.slice_axes(&data);
                gather.find_slices(&data, &tensor(operands.get(1)), |starts| {
                    self.pick(operands, &axes, starts, &mut written)
                })?;
            }
            Method::GatherNd(gather) => {
                let indices = tensor(operands.get(1));
                let axes = gather.slice_axes(&data, &indices);
                gather.find_slices(&data, &indices, |starts| {
                    self.pick(operands, &axes, starts, &mut written)
                })?;
            }
            Method::ScatterNd(_) => self.scatter(operands, result)?,
            _ => unreachable!("no other operator gives strings or objects"),
        }
        Ok(())
    }

    fn duplicate(&mut self, operands: Operands<'_>) {
        let operand = operands.get(0);
        let data = tensor(operand);
        if data.in_result {
            return;
        }
        for (to, from) in data.walk(0..data.shape.len()).positions().enumerate() {
            self.copy(to, operand.data, from);
        }
    }

    fn concat(&mut self, concat: Concat, operands: Operands<'_>, result: &Output<'_>) {
        let mut start = 0;
        for index in 0..operands.len() {
            let operand = operands.get(index);
            let data = tensor(operand);
            if !data.in_result {
                let places = concat.places(data.shape, start, result);
                let sources = data.walk(result.order());
                for (to, from) in places.positions().zip(sources.positions()) {
                    self.copy(to as usize, operand.data, from);
                }
            }
            start += data.shape[concat.axis];
        }
    }

    /// Appends the slices of the first operand that span `axes` from each of `starts`.
    fn pick(
        &mut self,
        operands: Operands<'_>,
        axes: &Range<usize>,
        starts: &[i64],
        written: &mut usize,
    ) {
        let operand = operands.get(0);
        let mut slice = tensor(operand).walk(axes.clone());
        for &start in starts {
            slice.offset = start as isize;
            for from in slice.positions() {
                self.copy(*written, operand.data, from);
                *written += 1;
            }
        }
    }

    fn scatter(&mut self, operands: Operands<'_>, result: &Output<'_>) -> Result<(), Error> {
        self.duplicate(operands);
        let indices = tensor(operands.get(1));
        let updates = operands.get(2);
        let sources = tensor(updates).walk(0..updates.view.shape.len());
        ScatterNd::find_slices(result.shape, result.strides, &indices, |slice, first| {
            for (to, index) in slice.zip(first..) {
                self.copy(to, updates.data, sources.at(index));
            }
        })
    }
}
