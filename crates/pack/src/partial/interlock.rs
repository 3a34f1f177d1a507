//! Complete search for buffers that may interlock.
//!
//! One such buffer can lie above another at one time and below it at the next, so no layout need have a
//! lowest buffer to build on. Instead, every buffer stays at the lowest offset that the decisions so far allow.
//! Where two parts then overlap, one must go above the other, and both ways are tried.

use super::parts::Parts;
use crate::bounds::gcd;
use crate::context::Context;
use crate::instance::Instance;
use crate::item::Item;

/// The search looks at the clock after this much work.
const WORK_PER_POLL: u64 = 1 << 16;

pub(super) enum Answer {
    /// An offset for each member.
    Fits(Vec<u64>),
    CannotFit,
    Unknown,
}

/// What came of imposing a stacking.
enum Imposed {
    Fits,
    DeadEnd,
    OutOfWork,
}

/// Byte `start` of the member `upper` is no lower than byte `end` of the member `lower`.
#[derive(Clone, Copy)]
struct Stacking {
    lower: usize,
    end: u64,
    upper: usize,
    start: u64,
}

/// A stacking that was chosen, and how to take it back.
struct Choice {
    lower: usize,
    trail: usize,
    other_way: Option<Stacking>,
}

pub(super) struct Interlock {
    items: Vec<Item>,
    /// For each two parts that are held at once, the two ways to keep them apart.
    clashes: Vec<[Stacking; 2]>,
    /// Moving all members by this much keeps them aligned.
    period: u64,
    target: u64,
    offsets: Vec<u64>,
    /// For each member, the chosen stackings in which it is the lower.
    carried: Vec<Vec<Stacking>>,
    /// Members that were raised, with the offsets that they had.
    trail: Vec<(usize, u64)>,
    work: u64,
}

impl Interlock {
    /// The work of listing the clashes of `members`.
    pub fn cost(parts: &Parts, members: &[u32]) -> u64 {
        let all = members.iter().flat_map(|&buffer| parts.of(buffer as usize));
        let spans: u64 = all
            .map(|part| 1 + parts.instance.spans[part].len() as u64)
            .sum();
        spans.saturating_mul(spans)
    }

    pub fn new(parts: &Parts, whole: &Instance, members: &[u32], target: u64) -> Self {
        let items: Vec<Item> = members
            .iter()
            .map(|&buffer| whole.items[buffer as usize])
            .collect();
        let own_parts = |member: usize| {
            parts
                .of(members[member] as usize)
                .map(move |part| (member, part))
        };
        let all: Vec<_> = (0..members.len()).flat_map(own_parts).collect();
        let mut clashes = Vec::new();
        for (index, &(a, part)) in all.iter().enumerate() {
            for &(b, other) in &all[..index] {
                if parts.instance.in_conflict(part, other) {
                    clashes.push([
                        Stacking {
                            lower: b,
                            end: parts.bytes[other].end,
                            upper: a,
                            start: parts.bytes[part].start,
                        },
                        Stacking {
                            lower: a,
                            end: parts.bytes[part].end,
                            upper: b,
                            start: parts.bytes[other].start,
                        },
                    ]);
                }
            }
        }
        Self {
            clashes,
            period: period(&items).unwrap_or(u64::MAX),
            target,
            offsets: items.iter().map(|item| item.pin().unwrap_or(0)).collect(),
            carried: vec![Vec::new(); items.len()],
            trail: Vec::new(),
            work: 0,
            items,
        }
    }

    /// Whether the members fit within the target, which must hold each of them alone.
    pub fn search(mut self, until: u64, context: &mut Context) -> Answer {
        let mut choices: Vec<Choice> = Vec::new();
        let answer = 'search: loop {
            let Some([first, second]) = self.worst_clash() else {
                break Answer::Fits(std::mem::take(&mut self.offsets));
            };
            let mut stacking = first;
            let mut other_way = Some(second);
            loop {
                choices.push(Choice {
                    lower: stacking.lower,
                    trail: self.trail.len(),
                    other_way,
                });
                match self.impose(stacking, until, context) {
                    Imposed::Fits => break,
                    Imposed::DeadEnd => {}
                    Imposed::OutOfWork => break 'search Answer::Unknown,
                }
                let Some(untried) = self.backtrack(&mut choices) else {
                    break 'search Answer::CannotFit;
                };
                stacking = untried;
                other_way = None;
            }
        };
        context.spend(self.work);
        answer
    }

    /// The lowest offset of the upper member under `stacking`, before alignment.
    fn needed(&self, stacking: Stacking) -> u64 {
        (self.offsets[stacking.lower] + stacking.end).saturating_sub(stacking.start)
    }

    /// The overlap that reaches highest even if it is mended the better way, with that way first.
    ///
    /// It is the likeliest to fail both ways, which ends a hopeless branch near its root.
    fn worst_clash(&mut self) -> Option<[Stacking; 2]> {
        self.work += self.clashes.len() as u64;
        let is_broken = |stacking: &Stacking| self.needed(*stacking) > self.offsets[stacking.upper];
        let top = |stacking: &Stacking| self.needed(*stacking) + self.items[stacking.upper].size;
        let overlaps = self
            .clashes
            .iter()
            .filter(|ways| ways.iter().all(is_broken));
        let mut ways = *overlaps.max_by_key(|[first, second]| top(first).min(top(second)))?;
        ways.sort_by_key(top);
        Some(ways)
    }

    /// Adds `stacking`, and raises what it pushes.
    ///
    /// Each member rises no further than it must, so one that passes the target does so in every
    /// layout with these stackings.
    fn impose(&mut self, stacking: Stacking, until: u64, context: &mut Context) -> Imposed {
        self.carried[stacking.lower].push(stacking);
        // If the push comes round to where it started, alignment may yet absorb it, but only within one period.
        let endless = self.offsets[stacking.lower].saturating_add(self.period);
        let mut pushes = std::collections::VecDeque::from([stacking]);
        while let Some(push) = pushes.pop_front() {
            self.work += 4;
            if self.work >= WORK_PER_POLL {
                context.spend(std::mem::take(&mut self.work));
                if !context.allows(until) {
                    return Imposed::OutOfWork;
                }
            }
            let item = self.items[push.upper];
            let offset = item.align(self.needed(push));
            if offset <= self.offsets[push.upper] {
                continue;
            }
            let is_endless = push.upper == stacking.lower && offset >= endless;
            if is_endless || item.pin().is_some() || offset + item.size > self.target {
                return Imposed::DeadEnd;
            }
            self.trail.push((push.upper, self.offsets[push.upper]));
            self.offsets[push.upper] = offset;
            pushes.extend(&self.carried[push.upper]);
        }
        Imposed::Fits
    }

    /// Takes choices back, up to the last that can go the other way.
    fn backtrack(&mut self, choices: &mut Vec<Choice>) -> Option<Stacking> {
        loop {
            let choice = choices.pop()?;
            self.carried[choice.lower].pop();
            for (member, offset) in self.trail.drain(choice.trail..).rev() {
                self.offsets[member] = offset;
            }
            if choice.other_way.is_some() {
                return choice.other_way;
            }
        }
    }
}

/// The least common multiple of the alignments, unless it overflows.
fn period(items: &[Item]) -> Option<u64> {
    items.iter().try_fold(1, |period: u64, item| {
        period.checked_mul(item.alignment / gcd(period, item.alignment))
    })
}
