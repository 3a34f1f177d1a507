//! Evenly spaced slices in several rows, whose bounds are checked once for each row.

#![allow(
    unsafe_code,
    reason = "a check for each slice would cost a small convolution more than its arithmetic"
)]

use core::ops::Range;

use arrayvec::ArrayVec;

/// The most rows.
pub const ROWS: usize = 16;

/// Each row has a slice of `values` at each of some places. All are equally long.
pub struct Lattice<'a> {
    values: &'a [f32],
    /// Where place 0 of each row lies, which may be outside the values if it is not among the places.
    starts: ArrayVec<isize, ROWS>,
    shape: Shape,
    /// The starts at which the slices of a row lie inside the values.
    valid_starts: Range<isize>,
}

#[derive(Clone, Copy)]
struct Shape {
    /// A bit for each of the places.
    places: u32,
    step: isize,
    length: usize,
}

/// One row of a [`Lattice`].
#[derive(Clone, Copy)]
pub struct Row<'a> {
    values: &'a [f32],
    start: isize,
    shape: Shape,
}

impl<'a> Lattice<'a> {
    /// It has no rows yet. The `places` are below 32 and `step` apart.
    #[inline(always)]
    pub fn new(values: &'a [f32], places: Range<usize>, step: isize, length: usize) -> Self {
        assert!(places.start <= places.end && places.end < u32::BITS as usize);
        let mut valid_starts = isize::MIN..isize::MAX;
        if !places.is_empty() {
            let offset = |place: usize| place as i128 * step as i128;
            let (first, last) = (offset(places.start), offset(places.end - 1));
            let end = values.len() as i128 - length as i128 - first.max(last) + 1;
            valid_starts = match (isize::try_from(-first.min(last)), isize::try_from(end)) {
                (Ok(start), Ok(end)) => start..end,
                _ => 0..0,
            };
        }
        Self {
            values,
            starts: ArrayVec::new(),
            shape: Shape {
                places: (1 << places.end) - (1 << places.start),
                step,
                length,
            },
            valid_starts,
        }
    }

    /// Adds a row whose place 0 lies at `start`. It panics if a slice would lie outside the values.
    #[inline(always)]
    pub fn push(&mut self, start: isize) {
        assert!(self.valid_starts.contains(&start));
        self.starts.push(start);
    }

    /// The rows, with only `part` of each slice.
    #[inline(always)]
    pub fn rows(&self, part: Range<usize>) -> impl Iterator<Item = Row<'a>> {
        assert!(part.start <= part.end && part.end <= self.shape.length);
        let values = self.values;
        let shape = Shape {
            length: part.len(),
            ..self.shape
        };
        self.starts.iter().map(move |&start| Row {
            values,
            start: start.wrapping_add_unsigned(part.start),
            shape,
        })
    }
}

impl<'a> Row<'a> {
    /// The slice at `place`, if that is one of the places.
    #[inline(always)]
    pub fn get(self, place: usize) -> Option<&'a [f32]> {
        let Shape {
            places,
            step,
            length,
        } = self.shape;
        if place >= u32::BITS as usize || places >> place & 1 == 0 {
            return None;
        }
        let start = self.start.wrapping_add(step.wrapping_mul(place as isize)) as usize;
        // SAFETY: `push` found the slices at the first and the last place inside the values, and this lies between.
        Some(unsafe { self.values.get_unchecked(start..).get_unchecked(..length) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALUES: [f32; 8] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];

    #[test]
    fn only_its_places_need_to_lie_inside() {
        for (step, start, first, last) in [(3, -3, 0.0, 6.0), (-3, 9, 6.0, 0.0)] {
            let mut lattice = Lattice::new(&VALUES, 1..4, step, 2);
            assert_eq!(lattice.valid_starts, start..start + 1);
            lattice.push(start);
            let row = lattice.rows(0..2).next().unwrap();
            assert_eq!(row.get(1), Some(&[first, first + 1.0][..]));
            assert_eq!(row.get(3), Some(&[last, last + 1.0][..]));
            assert_eq!([0, 4, 33].map(|place| row.get(place)), [None; 3]);
        }
    }

    #[test]
    #[should_panic(expected = "valid_starts")]
    fn a_step_that_would_wrap_is_refused() {
        Lattice::new(&VALUES, 0..5, isize::MAX / 2 + 1, 1).push(0);
    }
}
