//! Lets a member that shrinks its operand run ahead, so that the rows that wait for a slower path are the smaller ones.
//!
//! A strided shortcut beside a chain of convolutions is the usual case. At its slowest pace it keeps its operand's rows
//! in a halo until the chain has caught up, although its own take half the bytes.

use tenure_graph::ops::Need;

use crate::run::{Form, Member};
use crate::span::Span;

/// `members` are listed from the sink backwards.
pub(crate) fn hasten_shrinking_readers(members: &mut [Member]) {
    for source in 0..members.len() {
        let readers = &members[source].readers;
        // Only the reader that reaches furthest back decides the halo.
        let Some(slowest) = (0..readers.len()).max_by_key(|&index| readers[index].history) else {
            continue;
        };
        let reader = readers[slowest];
        let Some(stride) = stride_of(&members[reader.member]) else {
            continue;
        };
        let others = (0..readers.len()).filter(|&index| index != slowest);
        let needed_anyway = others
            .map(|index| readers[index].history)
            .max()
            .unwrap_or(0);

        let advance = reader.lag.min(reader.history - needed_anyway) / stride;
        let shrinks = members[reader.member].row_bytes < members[source].row_bytes * stride as u64;
        if reader.member == 0 || advance <= 0 || !shrinks || members[source].form != Form::Banded {
            continue;
        }

        let reading = &mut members[source].readers[slowest];
        reading.history -= advance * stride;
        reading.lag -= advance * stride;
        let member = &mut members[reader.member];
        member.pace.lead += advance;
        for later in &mut member.readers {
            later.history += advance;
            later.lag += advance;
        }
        // It has a halo now, in every run that it is in.
        for member in &mut members[reader.member..] {
            member.form = Form::Banded;
        }
    }
}

/// The rows of its operand for each of its own, if it is a kernel that reads parts of just one, at any alignment.
fn stride_of(member: &Member) -> Option<i64> {
    let mut parts = member
        .direction
        .needs
        .iter()
        .filter(|need| !matches!(need, Need::Whole));
    let (Some(Need::Part { reach, .. }), None) = (parts.next(), parts.next()) else {
        return None;
    };
    let span = Span::of(reach)?;
    let is_free = member.kernel.is_some() && member.pace.granule == 1;
    (is_free && span.per == 1 && span.times > 1).then_some(span.times)
}
