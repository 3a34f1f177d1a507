//! The C header, and the Rust behind it.

use std::fmt::Write;

use tenure_plan::Plan;

use crate::memory::Memory;
use crate::ports::Ports;
use crate::rust_library::{after_a_failure, alignment, arenas};
use crate::{NOTICE, Name};

pub fn header(plan: &Plan, memory: &Memory<'_>, ports: &Ports, name: &Name) -> String {
    let capitals = name.capitals();
    let mut arena_sizes = String::new();
    for (index, bytes) in plan.arenas.iter().enumerate() {
        _ = writeln!(
            arena_sizes,
            "#define {capitals}_ARENA_{index}_BYTES {bytes}"
        );
    }
    let mut macros = String::new();
    for port in ports.all() {
        let prefix = format!("{capitals}_{}", port.capitals());
        _ = writeln!(macros, "\n/* {} */", port.description());
        _ = writeln!(macros, "#define {prefix}_NAME {}", c_string(&port.name));
        _ = writeln!(macros, "#define {prefix}_BYTES {}", port.bytes());
        if let Some((arena, offset)) = port.in_arena {
            _ = writeln!(
                macros,
                "#define {prefix}_OFFSET {offset} /* in arena {arena} */"
            );
        }
    }
    format!(
        include_str!("../templates/header.h.in"),
        notice = NOTICE,
        name = name,
        capitals = capitals,
        arena_bytes = plan.arena_bytes(),
        alignment = alignment(plan),
        arenas = plan.arenas.len(),
        arena_sizes = arena_sizes,
        state_bytes = memory.state_bytes,
        inputs = ports.inputs.len(),
        outputs = ports.outputs.len(),
        ports = macros,
        failure = after_a_failure(plan),
    )
}

/// A string literal in which nothing can end it, start a comment or make a trigraph.
fn c_string(text: &str) -> String {
    let mut literal = String::from("\"");
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b" _-.:;,/".contains(&byte) {
            literal.push(byte.into());
        } else {
            _ = write!(literal, "\\{byte:03o}");
        }
    }
    literal + "\""
}

pub fn source(plan: &Plan, memory: &Memory<'_>, ports: &Ports, name: &Name) -> String {
    let arenas = arenas(plan);
    let mut statements = String::new();
    let mut arguments = Vec::new();
    let mut line = |text: String| _ = writeln!(statements, "        {text}");

    let mut parts = Vec::new();
    let mut start = 0;
    for (index, (arena, bytes)) in arenas.iter().zip(&plan.arenas).enumerate() {
        line(format!(
            "let {arena} = entry::<[u8; {bytes}]>(arenas, {index})?;"
        ));
        arguments.push(format!("&mut *{arena}"));
        parts.push(format!("arena.wrapping_byte_add({start})"));
        start += bytes;
    }
    let mut state = "";
    let mut reset = "";
    if memory.state_bytes > 0 {
        state = "\nstatic mut STATE: model::State = model::State::new();\n";
        reset = "\n    // SAFETY: only a run borrows it too.\n    unsafe { (*&raw mut STATE).reset() }\n";
        arguments.push("&mut *&raw mut STATE".into());
    }
    for (index, port) in ports.inputs.iter().enumerate() {
        let identifier = &port.identifier;
        line(format!(
            "let {identifier} = entry::<{}>(inputs, {index})?;",
            port.rust_type()
        ));
        match port.in_arena {
            // It may lie there already, so no reference to either exists yet.
            Some((arena, offset)) => {
                let place = format!("{}.cast::<u8>().add({offset})", arenas[arena]);
                line(format!(
                    "core::ptr::copy({identifier}.cast::<u8>(), {place}, {});",
                    port.bytes()
                ));
            }
            None => arguments.push(format!("&*{identifier}")),
        }
    }
    for (index, port) in ports.outputs.iter().enumerate() {
        line(format!(
            "let {} = entry::<{}>(outputs, {index})?;",
            port.identifier,
            port.rust_type()
        ));
        arguments.push(format!("&mut *{}", port.identifier));
    }

    format!(
        include_str!("../templates/c.rs.in"),
        notice = NOTICE,
        name = name,
        state = state,
        statements = statements,
        arguments = arguments.join(", "),
        arenas = parts.join(", "),
        reset = reset,
    )
}
