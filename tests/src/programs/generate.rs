//! Makes up programs.

use fastrand::Rng;

use super::syntax::{Block, Kind, Loop, Statement};

pub(super) struct Generator {
    pub rng: Rng,
    pub counted: bool,
    /// Of each variable in scope.
    pub kinds: Vec<Kind>,
}

impl Generator {
    pub fn some_kinds(&mut self, most: usize) -> Vec<Kind> {
        let choices = if self.counted { 4 } else { 2 };
        (0..self.rng.usize(1..=most))
            .map(|_| [Kind::Fixed, Kind::Fixed, Kind::List, Kind::Text][self.rng.usize(..choices)])
            .collect()
    }

    /// A variable of this kind, mostly a recent one.
    fn pick(&mut self, kind: Kind) -> usize {
        let found: Vec<_> = (0..self.kinds.len())
            .rev()
            .filter(|&index| self.kinds[index] == kind)
            .collect();
        let window = if self.rng.u8(..4) > 0 { 3 } else { found.len() };
        found[self.rng.usize(..found.len().min(window))]
    }

    pub fn block(&mut self, yields: &[Kind], depth: usize) -> Block {
        let outer = self.kinds.len();
        let statements = (0..self.rng.usize(0..4 + depth * 2))
            .map(|_| self.statement(depth))
            .collect();
        let yields = yields.iter().map(|&kind| self.pick(kind)).collect();
        self.kinds.truncate(outer);
        Block { statements, yields }
    }

    fn statement(&mut self, depth: usize) -> Statement {
        use Kind::*;
        use Statement::{
            Add, AddSum, Append, Choose, FixedLiteral, If, Join, Positions, Reverse, Same, Spell,
            Take, TextLiteral,
        };
        let fixed = self.pick(Fixed);
        let kind = self.some_kinds(1)[0];
        let (statement, made) = match self.rng.u8(..if self.counted { 17 } else { 10 }) {
            0 | 1 if depth > 0 => {
                let kinds = self.some_kinds(3);
                (
                    If {
                        by: fixed,
                        branches: [0; 2].map(|_| self.block(&kinds, depth - 1)),
                    },
                    kinds,
                )
            }
            2 | 3 if depth > 0 => return self.repeat(depth),
            4 => (
                FixedLiteral([0; 3].map(|_| self.rng.i64(-2..3))),
                vec![Fixed],
            ),
            5 => (Reverse(fixed), vec![Fixed]),
            6 => (Same(self.pick(kind)), vec![kind]),
            0..=9 => (Add(fixed, self.pick(Fixed)), vec![Fixed]),
            10 => (AddSum(fixed, self.pick(List)), vec![Fixed]),
            11 => (
                Append {
                    list: self.pick(List),
                    more: self.pick(if kind == List { List } else { Fixed }),
                    cuts: kind == List,
                },
                vec![List],
            ),
            12 if kind == List => (Take(self.pick(List), fixed), vec![List]),
            12 => (Positions(fixed), vec![List]),
            13 if kind == Text => (TextLiteral("-"), vec![Text]),
            13 => (Spell(fixed), vec![Text]),
            14 if depth > 1 => (Join(self.pick(Text), self.pick(Text)), vec![Text]),
            _ => (
                Choose {
                    by: fixed,
                    between: [self.pick(Text), self.pick(Text)],
                },
                vec![Text],
            ),
        };
        self.kinds.extend(made);
        statement
    }

    fn repeat(&mut self, depth: usize) -> Statement {
        let kinds = self.some_kinds(3);
        let outer = self.kinds.len();
        let first = kinds.iter().map(|&kind| self.pick(kind)).collect();
        self.kinds.push(Kind::Fixed);
        self.kinds.extend(&kinds);
        let body = self.block(&[&kinds[..], &[Kind::Fixed; 2]].concat(), depth - 1);
        self.kinds.truncate(outer);
        self.kinds.extend(kinds);
        let stops = self.counted && self.rng.bool();
        let sums = !self.counted || self.rng.bool();
        self.kinds.push(if sums { Kind::Fixed } else { Kind::List });
        Statement::Loop(Loop {
            trips: self.rng.i64(0..4),
            stops,
            sums,
            first,
            body,
        })
    }
}
