//! Reshape, in whose operand -1 means "the rest" and 0 means "as before".
//!
//! An entry that is computed from shapes can turn out to be such a code. Saying so takes a choice in every length
//! of the result, and a choice has loose bounds and equals no other length. So an entry is taken as a plain length
//! where the code changes nothing, and where a plan would pay dearly for it. In the second case a run that would
//! tell the difference is refused.

use tenure_graph::{Builder, Dim, MAX_RANK, Relation, Shape, ValueId};

use crate::Result;
use crate::import::Call;

struct Entry {
    number: Dim,
    /// The length that 0 stands for, unless that is 0 too.
    copied: Option<Dim>,
    /// 1 if it is -1, else 0.
    is_open: Dim,
}

impl Entry {
    /// Its length, unless it is open.
    fn length(&self) -> Dim {
        match &self.copied {
            Some(copied) => self.number.select(&self.number, copied),
            None => self.number.clone(),
        }
    }

    /// 1 if it is a 0 that stands for another length, else 0.
    fn copies(&self) -> Dim {
        self.copied.as_ref().map_or(Dim::ZERO, |copied| {
            self.number.select(0, copied.select(1, 0))
        })
    }

    /// Whether it is written as a code, may be read from data as one, or has one among its alternatives.
    fn is_meant_as_code(&self) -> bool {
        let is_data = self.number.is_run_time() && self.number.lower_bound() < 0;
        is_data || self.number.upper_bound() <= 0 || self.number.chooses_at_most(0)
    }
}

pub(super) fn reshape(b: &mut Builder, call: &Call<'_, '_>) -> Result<ValueId> {
    let x = call.operand(0)?;
    let numbers = b.dims_of(call.operand(1)?)?;
    call.ensure(numbers.len() <= MAX_RANK, "the result has too many axes")?;
    let elements = b.value(x).elements();
    let mut entries = entries(&numbers, &b.value(x).shape(), call.flag("allowzero")?);

    // Lengths whose product is the operand's can be zero only if it is empty.
    let regroups = elements.floor_div(numbers.iter().product::<Dim>()) == 1;
    let mut if_zero = Shape::new();
    let mut differs = Dim::ZERO;
    for entry in &mut entries {
        if_zero.push(entry.length());
        let must_stay_plain = regroups || call.is_in_network() && !entry.number.is_run_time();
        if must_stay_plain && !entry.is_meant_as_code() {
            differs = differs + entry.copies();
            entry.copied = None;
            entry.is_open = Dim::ZERO;
        }
        let least = if entry.is_open == 0 { 0 } else { -1 };
        call.require(
            b,
            "a length is negative",
            (least, Relation::AtMost, &entry.number),
        )?;
    }
    let open_count = entries.iter().map(|entry| &entry.is_open).sum::<Dim>();
    call.require(
        b,
        "the number of lengths that are -1",
        (&open_count, Relation::AtMost, 1),
    )?;

    // Where the codes give no valid shape for an empty tensor, the plain lengths contradict nothing.
    let is_valid = open_count.select(
        1,
        if_zero
            .iter()
            .fold(Dim::ZERO, |any, length| length.select(any, 1)),
    );
    let contradicts = differs.select(is_valid, 0);
    call.require(
        b,
        "a computed length is 0",
        (contradicts, Relation::Equal, 0),
    )?;

    let mut lengths: Shape = entries
        .iter()
        .map(|entry| entry.is_open.select(1, entry.length()))
        .collect();
    let has_data = numbers
        .iter()
        .any(|number| number.is_run_time() && number.lower_bound() < 0);
    if open_count != 0 {
        let known = lengths.iter().product::<Dim>();
        let divisor = if has_data || known == 0 {
            known.maximum(1)
        } else {
            known
        };
        let rest = exact_rest(&entries, &elements).unwrap_or_else(|| elements.floor_div(divisor));
        for (length, entry) in lengths.iter_mut().zip(&entries) {
            *length = entry.is_open.select(&rest, &*length);
        }
    }
    let shape = if has_data {
        b.symbolize_lengths(lengths)?
    } else {
        lengths
    };
    Ok(b.reshape(x, shape)?)
}

/// The length that -1 stands for, if the computed lengths are factors of `elements`. Where one of them is 0, so
/// is the rest, which therefore need not be a quotient by choices.
fn exact_rest(entries: &[Entry], elements: &Dim) -> Option<Dim> {
    let mut known = Dim::ONE;
    let mut copies = Dim::ZERO;
    for entry in entries.iter().filter(|entry| entry.is_open != 1) {
        if entry.is_open != 0 {
            return None;
        }
        if entry.number.as_const().is_some() {
            known = known * entry.length();
        } else {
            known = known * &entry.number;
            copies = copies + entry.copies();
        }
    }
    (copies != 0 && known != 0 && elements.vanishes_with(&known))
        .then(|| copies.select(0, elements.floor_div(known)))
}

/// What each number may mean for an operand of shape `old`.
fn entries(numbers: &[Dim], old: &[Dim], keeps_zero: bool) -> Vec<Entry> {
    let has_open_constant = numbers.iter().any(|number| *number == -1);
    let entry = |(axis, number): (usize, &Dim)| {
        let copied = old
            .get(axis)
            .filter(|old| !keeps_zero && !old.vanishes_with(number));
        let is_length = number.as_const().is_none() && (has_open_constant || old.contains(number));
        let is_open = if is_length { Dim::ZERO } else { number.less(0) };
        Entry {
            number: number.clone(),
            copied: copied.map(|old| old.where_zero(number)),
            is_open,
        }
    };
    numbers.iter().enumerate().map(entry).collect()
}
