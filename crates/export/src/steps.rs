//! A plan's commands as Rust: a function for each kernel, and one that calls them in their branches and loops.

use std::fmt::Write;

use tenure_cpu::{Recipe, kernel_dtype};
use tenure_graph::ops::{Loop, Tiles};
use tenure_graph::{Dim, Node, Op, Relation, Requirement, Symbol, Value};
use tenure_plan::{Action, Command, Home, Plan};

use crate::memory::{Memory, Place};
use crate::ports::Ports;
use crate::{Error, NOTICE, literal};

pub fn source(plan: &Plan, memory: &Memory<'_>, ports: &Ports) -> Result<String, Error> {
    let mut writer = Writer {
        memory,
        body: String::new(),
        depth: 1,
        functions: String::new(),
    };
    for (_, requirement) in plan.graph.requirements() {
        writer.require(requirement);
    }
    for (index, command) in plan.commands.iter().enumerate() {
        if let Some(node) = command.action.node() {
            writer.command(index, command, plan.graph.node(node))?;
        }
    }

    // Outputs go first, since one may be a state as the run found it.
    for (index, port) in ports.outputs.iter().enumerate() {
        if plan.homes[port.value.index()] != Home::Output(index) && port.bytes() > 0 {
            let value = plan.graph.value(port.value);
            let shape = value.shape();
            let whole = dense_view(memory.output(index), value, &shape);
            writer.line(format!(
                "memory.launch(&k::Duplicate, [{}], {whole}, Place::NOWHERE)?;",
                writer.view(value)
            ));
        }
    }
    for (next, now) in memory.state_copies() {
        writer.line(format!("memory.copy({next}, {now})?;"));
    }

    Ok(format!(
        include_str!("../templates/steps.rs.in"),
        notice = NOTICE,
        read = memory.read_blocks(),
        written = memory.written_blocks(),
        symbols = plan.graph.symbols().len(),
        body = writer.body,
        functions = writer.functions,
    ))
}

struct Writer<'a> {
    memory: &'a Memory<'a>,
    /// The statements of the function that runs all commands.
    body: String,
    /// How many blocks are open in it.
    depth: usize,
    functions: String,
}

impl Writer<'_> {
    fn line(&mut self, text: impl AsRef<str>) {
        let text = text.as_ref();
        self.depth -= usize::from(text.starts_with('}'));
        _ = writeln!(self.body, "{}{text}", "    ".repeat(self.depth));
        self.depth += usize::from(text.ends_with('{'));
    }

    fn command(&mut self, index: usize, command: &Command, node: Node<'_>) -> Result<(), Error> {
        match (command.action, node.op()) {
            (Action::Launch(_), _) => self.launch(index, command, node)?,
            (Action::If(_), _) => self.line(format!(
                "if memory.integer({}, 0) != 0 {{",
                self.view(node.operand(0))
            )),
            (Action::Else(_), _) => {
                self.hand_over(node.yields(0));
                self.line("} else {");
            }
            (Action::EndIf(_), _) => {
                self.hand_over(node.yields(1));
                self.line("}");
            }
            (Action::Loop(_), Op::Tiles(tiles)) => self.start_tiles(tiles),
            (Action::EndLoop(_), Op::Tiles(_)) => self.line("}"),
            (Action::Loop(_), Op::Loop(op)) => self.start_loop(op, node),
            (Action::EndLoop(_), _) => {
                self.hand_over(node.yields(0));
                self.line("}");
                self.hand_over(node.exits());
            }
            (_, Op::ReadDims(read)) => {
                for (place, symbol) in read.0.iter().enumerate() {
                    self.set(
                        symbol,
                        format!("memory.integer({}, {place})", self.view(node.operand(0))),
                    );
                    self.require_range(symbol);
                }
            }
            (_, Op::Require(require)) => self.require(&require.0),
            (_, Op::Fail(_)) => self.line("require(false)?;"),
            // It ends the time in which a run can be cancelled, and these cannot.
            (_, Op::Commit(_)) => {}
            _ => return Err(unsupported(node)),
        }
        Ok(())
    }

    /// A function of its own keeps each kernel's arguments off the stack while the others run.
    fn launch(&mut self, index: usize, command: &Command, node: Node<'_>) -> Result<(), Error> {
        let recipe = Recipe::of(node).ok_or_else(|| unsupported(node))?;
        let result = self.view(node.result(0));
        let statements = match recipe {
            Recipe::Numbers(numbers) if numbers.is_empty() => return Ok(()),
            Recipe::Numbers(numbers) => {
                let numbers: Vec<String> = numbers.iter().map(Dim::to_rust).collect();
                format!(
                    "    memory.write_integers({result}, &[{}]);\n    Ok(())",
                    numbers.join(", ")
                )
            }
            Recipe::Kernel { method, paddings } => {
                let method = constant_if(paddings.is_empty(), literal::of(&method, &paddings));
                let scratch = command
                    .scratch
                    .map_or(Place::NOWHERE, |id| self.memory.buffer(id));
                let mut text = format!("    memory.launch(\n        {method},\n        [\n");
                for operand in node.operands() {
                    _ = writeln!(text, "            {},", self.view(operand));
                }
                text + &format!("        ],\n        {result},\n        {scratch},\n    )")
            }
        };

        // A string's escapes keep the name on its line.
        _ = writeln!(
            self.functions,
            "\n// {:?}\n#[inline(never)]",
            node.result(0).name()
        );
        _ = writeln!(
            self.functions,
            "fn step_{index}(memory: &mut Memory<'_>, s: &Symbols) -> Result<(), Error> {{"
        );
        _ = writeln!(self.functions, "{statements}\n}}");
        self.line(format!("step_{index}(memory, s)?;"));
        Ok(())
    }

    fn start_tiles(&mut self, tiles: &Tiles) {
        self.line(format!("for part in 0..{} {{", parenthesised(&tiles.trips)));
        self.set(&tiles.index, "part");
        for (symbol, definition) in &tiles.definitions {
            self.set(symbol, definition.to_rust());
        }
        for (_, requirement) in &tiles.requirements {
            self.require(requirement);
        }
    }

    fn start_loop(&mut self, op: &Loop, node: Node<'_>) {
        let parameters = &node.regions()[0].parameters;
        let counter = node.graph().value(parameters[0]);
        let condition = node.graph().value(parameters[1]);
        let trips = op.trips.as_ref().map_or("i64::MAX".into(), parenthesised);
        self.hand_over(node.entries());
        self.line(format!("for iteration in 0..{trips} {{"));
        self.line(format!(
            "if memory.integer({}, 0) == 0 {{ break; }}",
            self.view(condition)
        ));
        if self.memory.of(counter) != Place::NOWHERE {
            self.line(format!(
                "memory.write_integers({}, &[iteration]);",
                self.view(counter)
            ));
        }
    }

    /// The plan gives both values of each pair the same bytes, so only lengths are left to hand over, all at once.
    fn hand_over<'g>(&mut self, pairs: impl Iterator<Item = (Value<'g>, Value<'g>)>) {
        let mut symbols = Vec::new();
        let mut lengths = Vec::new();
        for (from, to) in pairs {
            for (length, target) in from.shape().iter().zip(&to.shape()) {
                if let Some(symbol) = target.as_symbol().filter(|_| length != target) {
                    symbols.push(format!("s[{}]", symbol.index()));
                    lengths.push(length.to_rust());
                }
            }
        }
        if !symbols.is_empty() {
            self.line(format!(
                "[{}] = [{}];",
                symbols.join(", "),
                lengths.join(", ")
            ));
        }
    }

    fn set(&mut self, symbol: &Symbol, value: impl AsRef<str>) {
        self.line(format!("s[{}] = {};", symbol.index(), value.as_ref()));
    }

    /// Buffers and scratch are sized for the symbol's range.
    fn require_range(&mut self, symbol: &Symbol) {
        let value = Dim::from(symbol.clone());
        let range = format!("{}..={}", value.lower_bound(), value.upper_bound());
        self.line(format!(
            "require(({range}).contains(&s[{}]))?;",
            symbol.index()
        ));
    }

    fn require(&mut self, requirement: &Requirement) {
        let left = parenthesised(&requirement.left);
        let right = parenthesised(&requirement.right);
        self.line(match requirement.relation {
            Relation::Equal => format!("require({left} == {right})?;"),
            Relation::AtMost => format!("require({left} <= {right})?;"),
            Relation::BroadcastsTo => format!("require({left} == 1 || {left} == {right})?;"),
        });
    }

    /// A reference to the `View` of `value`.
    fn view(&self, value: Value<'_>) -> String {
        let layout = value.layout();
        let shape = value.shape();
        let view = view(
            self.memory.of(value),
            value,
            &layout.offset,
            &shape,
            &layout.strides,
        );
        let suffix = if value.packing().is_some() {
            ".packed()"
        } else {
            ""
        };
        let mut dims = shape.iter().chain(&layout.strides).chain([&layout.offset]);
        constant_if(dims.all(|dim| dim.as_const().is_some()), view + suffix)
    }
}

/// A reference to a row-major `View` of `place`, with the type of `value`.
fn dense_view(place: Place, value: Value<'_>, shape: &[Dim]) -> String {
    let mut strides = vec![Dim::ONE; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = &strides[axis] * &shape[axis];
    }
    constant_if(true, view(place, value, &Dim::ZERO, shape, &strides))
}

fn view(place: Place, value: Value<'_>, offset: &Dim, shape: &[Dim], strides: &[Dim]) -> String {
    let list = |dims: &[Dim]| dims.iter().map(cast).collect::<Vec<_>>().join(", ");
    let dtype = literal::of(&kernel_dtype(value.dtype()), &[]);
    format!(
        "View::new({place}, {dtype}, {}, &[{}], &[{}])",
        cast(offset),
        list(shape),
        list(strides)
    )
}

/// A reference to `expression`. A constant one lies in flash, and is not built on the stack for each call.
fn constant_if(is_constant: bool, expression: String) -> String {
    if is_constant {
        format!("&const {{ {expression} }}")
    } else {
        format!("&{expression}")
    }
}

/// `dim` in whatever type of integer its place asks for.
fn cast(dim: &Dim) -> String {
    match dim.as_const() {
        Some(number) => number.to_string(),
        None => format!("{} as _", parenthesised(dim)),
    }
}

fn parenthesised(dim: &Dim) -> String {
    match dim.as_const() {
        Some(number) => format!("{number}_i64"),
        None if dim.as_symbol().is_some() => dim.to_rust(),
        None => format!("({})", dim.to_rust()),
    }
}

fn unsupported(node: Node<'_>) -> Error {
    Error::Unsupported {
        node: node.name().into(),
        op: node.op().name(),
    }
}
