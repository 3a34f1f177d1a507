//! The tensors of the plain kernels.

#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

/// Every index of `shape`, in row-major order.
pub fn indices(shape: &[usize]) -> impl Iterator<Item = Vec<usize>> {
    (0..shape.iter().product()).map(|mut flat: usize| {
        let mut index = shape.to_vec();
        for length in index.iter_mut().rev() {
            (*length, flat) = (flat % *length, flat / *length);
        }
        index
    })
}

impl Array {
    pub fn new(shape: &[usize], values: &[f64]) -> Self {
        Self {
            shape: shape.into(),
            values: values.into(),
        }
    }

    pub fn from_fn(shape: &[usize], mut element: impl FnMut(&[usize]) -> f64) -> Self {
        Self {
            shape: shape.into(),
            values: indices(shape).map(|index| element(&index)).collect(),
        }
    }

    /// One element, broadcasting to the rank of `index`.
    pub fn at(&self, index: &[usize]) -> f64 {
        let axes = self
            .shape
            .iter()
            .zip(&index[index.len() - self.shape.len()..]);
        self.values[axes.fold(0, |flat, (&length, &at)| {
            flat * length + if length == 1 { 0 } else { at }
        })]
    }

    /// The elements along `axis` through `index`.
    pub fn line(&self, index: &[usize], axis_from_end: usize) -> Vec<f64> {
        let mut index = index.to_vec();
        let length = self.shape[self.shape.len() - axis_from_end];
        let axis = index.len() - axis_from_end;
        let element = |at| {
            index[axis] = at;
            self.at(&index)
        };
        (0..length).map(element).collect()
    }

    /// Panics unless each element is within `tolerance` of `expected`, relative to the largest.
    #[track_caller]
    pub fn assert_close(&self, expected: &Array, tolerance: f64) {
        assert_eq!(self.shape, expected.shape);
        let largest = expected
            .values
            .iter()
            .filter(|x| x.is_finite())
            .fold(0.0, |most, x| x.abs().max(most));
        for (at, (&found, &wanted)) in self.values.iter().zip(&expected.values).enumerate() {
            let is_close = found == wanted || (found - wanted).abs() <= tolerance * largest;
            assert!(
                is_close || found.is_nan() && wanted.is_nan(),
                "{:?} at {at}: {found}, not {wanted}",
                self.shape
            );
        }
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

pub fn softmax(scores: &[f64]) -> Vec<f64> {
    let largest = scores.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let sum: f64 = scores.iter().map(|score| (score - largest).exp()).sum();
    scores
        .iter()
        .map(|score| (score - largest).exp() / sum)
        .collect()
}
