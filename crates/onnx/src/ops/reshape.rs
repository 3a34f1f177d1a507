//! Reshape, in whose operand -1 means "the rest" and 0 means "as before".
//!
//! An entry that is computed from shapes can turn out to be such a code. Saying so takes a choice in every length
//! of the result, and a choice has loose bounds and equals no other length. So an entry is taken as a plain length
//! where the code changes nothing, and where a plan would pay dearly for it. In the second case a run that would
//! tell the difference is refused.

use tenure_graph::{Builder, Dim, MAX_RANK, Relation, Shape, ValueId};

use crate::Result;
use crate::reader::NodeReader;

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

    fn length_or_one(&self) -> Dim {
        self.is_open.select(1, self.length())
    }

    /// Whether it is read from data, and so may be anything.
    fn is_data(&self) -> bool {
        self.number.is_run_time() && self.number.lower_bound() < 0
    }

    /// 1 if it is a 0 that stands for another length, else 0.
    fn copies(&self) -> Dim {
        match &self.copied {
            Some(copied) => self.number.select(0, copied.select(1, 0)),
            None => Dim::ZERO,
        }
    }

    /// Whether it is written as a code, may be read from data as one, or has one among its alternatives.
    fn is_meant_as_code(&self) -> bool {
        self.is_data() || self.number.upper_bound() <= 0 || self.number.chooses_at_most(0)
    }
}

pub(super) fn reshape(b: &mut Builder, node: &NodeReader<'_, '_>) -> Result<ValueId> {
    let x = node.operand(0)?;
    let numbers = b.dims_of(node.operand(1)?)?;
    node.ensure(numbers.len() <= MAX_RANK, "the result has too many axes")?;
    let elements = b.value(x).elements();
    let old = b.value(x).shape();
    let copied: &[Dim] = if node.flag("allowzero")? { &[] } else { &old };
    let mut entries = entries(&numbers, &old, copied);
    let has_empty_axis = has_empty_axis(&entries);

    // Lengths whose product is the operand's can be zero only if it is empty.
    let regroups = elements.floor_div(numbers.iter().product::<Dim>()) == 1;
    let mut missed_copies = Dim::ZERO;
    for entry in &mut entries {
        let must_stay_plain = regroups || (node.is_in_network() && !entry.number.is_run_time());
        if must_stay_plain && !entry.is_meant_as_code() {
            missed_copies = missed_copies + entry.copies();
            entry.copied = None;
            entry.is_open = Dim::ZERO;
        }
        let least = if entry.is_open == 0 { 0 } else { -1 };
        node.require(
            b,
            "a length is negative",
            least,
            Relation::AtMost,
            &entry.number,
        )?;
    }
    let open_count = entries.iter().map(|entry| &entry.is_open).sum::<Dim>();
    node.require(
        b,
        "the number of lengths that are -1",
        &open_count,
        Relation::AtMost,
        1,
    )?;

    // Where the codes give no valid shape for an empty tensor, the plain lengths contradict nothing.
    let is_valid = open_count.select(1, has_empty_axis);
    let contradicts = missed_copies.select(is_valid, 0);
    node.require(b, "a computed length is 0", contradicts, Relation::Equal, 0)?;

    let mut lengths: Shape = entries.iter().map(Entry::length_or_one).collect();
    if open_count != 0 {
        let rest = rest(&entries, &lengths, &elements);
        for (length, entry) in lengths.iter_mut().zip(&entries) {
            *length = entry.is_open.select(&rest, &*length);
        }
    }
    if entries.iter().any(Entry::is_data) {
        lengths = b.symbolize_lengths(lengths)?;
    }
    Ok(b.reshape(x, lengths)?)
}

/// 1 if one of the lengths is 0, else 0.
fn has_empty_axis(entries: &[Entry]) -> Dim {
    let mut found = Dim::ZERO;
    for entry in entries {
        found = entry.length().select(found, 1);
    }
    found
}

/// The length that -1 stands for, beside `lengths`, in which it counts as 1.
fn rest(entries: &[Entry], lengths: &[Dim], elements: &Dim) -> Dim {
    if let Some(rest) = exact_rest(entries, elements) {
        return rest;
    }
    let known = lengths.iter().product::<Dim>();
    if known == 0 || entries.iter().any(Entry::is_data) {
        elements.floor_div(known.maximum(1))
    } else {
        elements.floor_div(known)
    }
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
    if copies == 0 || known == 0 || !elements.vanishes_with(&known) {
        return None;
    }
    Some(copies.select(0, elements.floor_div(known)))
}

/// What each number may mean for an operand of shape `old`. A 0 stands for the length in `copied` on its axis.
fn entries(numbers: &[Dim], old: &[Dim], copied: &[Dim]) -> Vec<Entry> {
    let has_open_constant = numbers.iter().any(|number| *number == -1);
    let mut entries = Vec::new();
    for (axis, number) in numbers.iter().enumerate() {
        let copied = match copied.get(axis) {
            Some(length) if !length.vanishes_with(number) => Some(length.where_zero(number)),
            _ => None,
        };
        // Only one entry can be -1, and a length of the operand never is.
        let is_length = number.as_const().is_none() && (has_open_constant || old.contains(number));
        let is_open = if is_length { Dim::ZERO } else { number.less(0) };
        entries.push(Entry {
            number: number.clone(),
            copied,
            is_open,
        });
    }
    entries
}
