//! Decodes a plan's commands once, so that a run finds its jumps, waves and hand-overs without searching.

use std::ops::Range;

use tenure_graph::{Node, Op, Value, ValueId};
use tenure_plan::{Action, CheckedPlan, Command, Counts};

use crate::Backend;

/// What carrying out a command needs, beyond the plan. Jump targets are indices of commands.
#[derive(Debug)]
pub(crate) enum Instruction {
    /// The calls of this command and the next few, which run as one wave.
    Wave(Range<usize>),
    /// A call with counted arguments, which runs alone.
    Counted(usize),
    /// A load that the session carries to a device. It has no call.
    Upload,
    Inspect,
    If {
        otherwise: usize,
    },
    Else {
        end: usize,
        moves: Vec<Move>,
    },
    EndIf {
        moves: Vec<Move>,
    },
    Loop {
        end: usize,
        moves: Vec<Move>,
    },
    EndLoop {
        start: usize,
        /// From the body's results to its parameters.
        moves: Vec<Move>,
        /// From the body's parameters to the loop's results.
        exits: Vec<Move>,
        condition: Condition,
    },
    Return,
}

/// Whether a loop's condition must be read before an iteration. On a device, reading it waits for all work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Condition {
    Unknown,
    /// The body passes it on unchanged.
    StillTrue,
}

/// A hand-over that takes more than renaming: of a reference, and of lengths to symbols.
#[derive(Debug)]
pub(crate) struct Move {
    pub from: ValueId,
    pub to: ValueId,
    pub symbols: Vec<AxisSymbol>,
}

/// A symbol that takes the length of an axis of the value that is handed over.
#[derive(Debug)]
pub(crate) struct AxisSymbol {
    pub axis: usize,
    pub symbol: usize,
}

impl Instruction {
    /// The most values that it hands over at once.
    pub fn most_moves(&self) -> usize {
        match self {
            Self::Else { moves, .. } | Self::EndIf { moves } | Self::Loop { moves, .. } => {
                moves.len()
            }
            Self::EndLoop { moves, exits, .. } => moves.len().max(exits.len()),
            _ => 0,
        }
    }
}

/// Whether the session itself carries out the launch of `node`, since a device cannot read files.
pub(crate) fn is_upload<B: Backend>(backend: &B, node: Node<'_>) -> bool {
    !backend.is_host() && matches!(node.op(), Op::Load(_))
}

/// One instruction for each command of `plan`.
pub(crate) fn decode<B: Backend>(plan: &CheckedPlan, backend: &B) -> Vec<Instruction> {
    let mut decoder = Decoder::default();
    for command in &plan.commands {
        let Some(node) = command.action.node() else {
            break;
        };
        let node = plan.graph.node(node);
        if is_upload(backend, node) {
            decoder.instructions.push(Instruction::Upload);
            decoder.wave = None;
        } else {
            decoder.push(command, node);
        }
    }
    decoder.instructions.push(Instruction::Return);
    decoder.instructions
}

#[derive(Default)]
struct Decoder {
    instructions: Vec<Instruction>,
    /// The markers whose regions are open, outermost first. Their jump targets are not known yet.
    open: Vec<usize>,
    /// The first command of the wave that the next call may join.
    wave: Option<usize>,
    calls: usize,
}

impl Decoder {
    fn push(&mut self, command: &Command, node: Node<'_>) {
        let at = self.instructions.len();
        let instruction = match command.action {
            Action::Launch(_) => self.launch(command, node),
            Action::If(_) => {
                self.open.push(at);
                Instruction::If { otherwise: at }
            }
            Action::Else(_) => {
                self.close_region(at);
                self.open.push(at);
                Instruction::Else {
                    end: at,
                    moves: moves(node.yields(0)),
                }
            }
            Action::EndIf(_) => {
                self.close_region(at);
                Instruction::EndIf {
                    moves: moves(node.yields(1)),
                }
            }
            Action::Loop(_) => {
                self.open.push(at);
                Instruction::Loop {
                    end: at,
                    moves: moves(node.entries()),
                }
            }
            Action::EndLoop(_) => Instruction::EndLoop {
                start: self.close_region(at),
                moves: moves(node.yields(0)),
                exits: moves(node.exits()),
                condition: condition_after_body(node),
            },
            Action::Inspect(_) | Action::Return => Instruction::Inspect,
        };
        if !matches!(instruction, Instruction::Wave(_)) {
            self.wave = None;
        }
        self.instructions.push(instruction);
    }

    fn launch(&mut self, command: &Command, node: Node<'_>) -> Instruction {
        let call = self.calls;
        self.calls += 1;

        let is_counted = node.operands().chain(node.results()).any(Value::is_counted);
        if is_counted || command.counts != Counts::default() {
            return Instruction::Counted(call);
        }

        // A run launches the whole wave from its first command, and passes over the others.
        match self.wave {
            Some(first) if !command.starts_wave => {
                if let Instruction::Wave(calls) = &mut self.instructions[first] {
                    calls.end = self.calls;
                }
            }
            _ => self.wave = Some(self.instructions.len()),
        }
        Instruction::Wave(call..self.calls)
    }

    /// Makes the innermost open marker jump to `at`, and returns that marker.
    fn close_region(&mut self, at: usize) -> usize {
        let start = self
            .open
            .pop()
            .expect("the checker proves that markers nest");
        match &mut self.instructions[start] {
            Instruction::If { otherwise } => *otherwise = at,
            Instruction::Else { end, .. } | Instruction::Loop { end, .. } => *end = at,
            _ => unreachable!("only these markers open a region"),
        }
        start
    }
}

fn condition_after_body(node: Node<'_>) -> Condition {
    // The condition is the first value that a body yields.
    match node.yields(0).next() {
        Some((next, current)) if next != current => Condition::Unknown,
        _ => Condition::StillTrue,
    }
}

/// Leaves out the hand-overs that the plan has settled, by giving both values the same bytes.
fn moves<'g>(pairs: impl Iterator<Item = (Value<'g>, Value<'g>)>) -> Vec<Move> {
    let mut moves = Vec::new();
    for (from, to) in pairs {
        let symbols = changed_symbols(from, to);
        if to.is_counted() || !symbols.is_empty() {
            moves.push(Move {
                from: from.id(),
                to: to.id(),
                symbols,
            });
        }
    }
    moves
}

fn changed_symbols(from: Value<'_>, to: Value<'_>) -> Vec<AxisSymbol> {
    let mut symbols = Vec::new();
    for axis in 0..to.rank() {
        if from.dim(axis) != to.dim(axis)
            && let Some(symbol) = to.dim(axis).as_symbol()
        {
            symbols.push(AxisSymbol {
                axis,
                symbol: symbol.index(),
            });
        }
    }
    symbols
}
