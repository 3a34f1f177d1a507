//! Rotary position embeddings.

use super::error::LoweringError;
use crate::ops::Cut;
use crate::{Builder, Dim, Relation, ValueId, chain, shape};

/// Which two elements of a head are the coordinates of one point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// One from each half of those that turn.
    Halves,
    /// Neighbours.
    Neighbours,
}

/// The angles by which the points of each token turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rotation {
    /// `[batch, tokens, points]`, whose first two axes may broadcast.
    pub cosines: ValueId,
    /// The same.
    pub sines: ValueId,
    /// Where the points lie.
    pub pairing: Pairing,
}

impl Builder {
    /// Turns the first elements of each head of `x`, which is `[batch, heads, tokens, elements]`. It takes two for
    /// each point, and leaves the others as they are. The result has the heads of a token together.
    pub fn rotate(&mut self, x: ValueId, rotation: &Rotation) -> Result<ValueId, LoweringError> {
        let [batch, heads, tokens, elements] = self.axes_of(x)?;
        let [_, _, points] = self.axes_of(rotation.cosines)?;
        let turning = &points * 2;
        let what = "there are more angles than a head has points";
        self.require_that(what, &turning, Relation::AtMost, &elements)?;

        // With an axis for the two coordinates, reversing it gives each its partner, and nothing is copied.
        let (coordinates, pairs, angles) = match rotation.pairing {
            Pairing::Halves => (3, shape![2, &points], shape![1, &points]),
            Pairing::Neighbours => (4, shape![&points, 2], shape![&points, 1]),
        };
        let by_token = self.transpose(x, &[0, 2, 1, 3])?;
        let parts = self.split(by_token, 3, &[turning.clone(), &elements - &turning])?;
        let paired = [&batch, &tokens, &heads].into_iter().chain(&pairs);
        let own = self.reshape(parts[0], paired)?;
        let reversed = Cut {
            start: Dim::from(-1),
            end: Dim::from(i64::MIN),
            step: Dim::from(-1),
        };
        let partners = self.slice(own, coordinates, reversed)?;

        let cosines = self.for_each_head(rotation.cosines, &angles)?;
        let sines = self.for_each_head(rotation.sines, &angles)?;
        let signs = self.weight("signs", [2], [-1.0_f32, 1.0])?;
        let signs = self.cast(signs, self.value(sines).dtype())?;
        let signs = self.reshape(signs, &shape![2, 1][..5 - coordinates])?;
        let sines = self.mul(sines, signs)?;
        let turned = chain!(self, own; Mul cosines, Add self.mul(partners, sines)?);

        let mut result = self.reshape(turned, [batch, tokens, heads, turning.clone()])?;
        if turning != elements {
            result = self.concat(&[result, parts[1]], 3)?;
        }
        Ok(self.transpose(result, &[0, 2, 1, 3])?)
    }

    /// `[batch, tokens, points]` as `[batch, tokens, 1, ..angles]`.
    fn for_each_head(&mut self, table: ValueId, angles: &[Dim]) -> Result<ValueId, LoweringError> {
        let [batch, tokens, _] = self.axes_of(table)?;
        Ok(self.reshape(
            table,
            [&batch, &tokens, &Dim::ONE].into_iter().chain(angles),
        )?)
    }
}
