//! The exported crate's `lib.rs`: its constants, and the function that runs the model.

use std::fmt::Write;

use tenure_plan::Plan;

use crate::NOTICE;
use crate::memory::Memory;
use crate::ports::Ports;

/// The widest element, which is all that the kernels need of an arena.
const LEAST_ALIGNMENT: u64 = 8;

pub fn alignment(plan: &Plan) -> u64 {
    plan.alignment.max(LEAST_ALIGNMENT)
}

/// The identifier of each arena. A plan for several memories has one in each.
pub fn arenas(plan: &Plan) -> Vec<String> {
    match plan.arenas.len() {
        1 => vec!["arena".into()],
        count => (0..count).map(|index| format!("arena_{index}")).collect(),
    }
}

/// What a failed run leaves of the states.
pub fn after_a_failure(plan: &Plan) -> &'static str {
    if plan.graph.nodes().iter().any(|node| node.undo().is_some()) {
        "This model writes its state in place, so reset that after a run that fails."
    } else {
        "A run that fails leaves any state as it was."
    }
}

pub fn source(plan: &Plan, memory: &Memory<'_>, ports: &Ports) -> String {
    let arenas = arenas(plan);
    let mut parameters = String::new();
    let mut read = String::new();
    let mut written = String::new();
    let mut input_functions = String::new();

    for arena in &arenas {
        let capitals = arena.to_ascii_uppercase();
        _ = writeln!(parameters, "    {arena}: &mut [u8],");
        _ = writeln!(
            written,
            "            support::arena({arena}, {capitals}_BYTES)?,"
        );
    }
    let mut state = "";
    if memory.state_bytes > 0 {
        state = include_str!("../templates/state.rs.in");
        parameters += "    state: &mut State,\n";
        written += "            &mut state.0,\n";
    } else {
        written += "            &mut [],\n";
    }
    for port in &ports.inputs {
        let identifier = &port.identifier;
        let Some((arena, _)) = port.in_arena else {
            _ = writeln!(parameters, "    {identifier}: &{},", port.rust_type());
            _ = writeln!(read, "            bytemuck::cast_slice({identifier}),");
            continue;
        };
        read += "            &[],\n";
        _ = write!(
            input_functions,
            include_str!("../templates/input.rs.in"),
            identifier = identifier,
            capitals = port.capitals(),
            array = port.rust_type(),
            arena = arenas[arena],
            arena_capitals = arenas[arena].to_ascii_uppercase(),
        );
    }
    for port in &ports.outputs {
        _ = writeln!(
            parameters,
            "    {}: &mut {},",
            port.identifier,
            port.rust_type()
        );
        _ = writeln!(
            written,
            "            bytemuck::cast_slice_mut({}),",
            port.identifier
        );
    }

    format!(
        include_str!("../templates/library.rs.in"),
        notice = NOTICE,
        alignment = alignment(plan),
        constants = constants(plan, memory, ports),
        weight_bytes = memory.weight_bytes,
        state = state,
        input_functions = input_functions,
        failure = format_args!("/// {}", after_a_failure(plan)),
        parameters = parameters,
        read = read,
        written = written,
    )
}

fn constants(plan: &Plan, memory: &Memory<'_>, ports: &Ports) -> String {
    let mut text = String::new();
    _ = writeln!(
        text,
        "/// The working memory of a run.\npub const ARENA_BYTES: usize = {};",
        plan.arena_bytes()
    );
    if plan.arenas.len() > 1 {
        for (index, bytes) in plan.arenas.iter().enumerate() {
            _ = writeln!(
                text,
                "/// Its part in memory {index}.\npub const ARENA_{index}_BYTES: usize = {bytes};"
            );
        }
    }
    _ = writeln!(
        text,
        "/// What lasts from one run to the next.\npub const STATE_BYTES: usize = {};",
        memory.state_bytes
    );

    for port in ports.all() {
        let capitals = port.capitals();
        _ = writeln!(
            text,
            "\n/// The model's name for `{}`, which is `{}`.",
            port.identifier,
            port.description()
        );
        _ = writeln!(text, "pub const {capitals}_NAME: &str = {:?};", port.name);
        _ = writeln!(
            text,
            "/// Its size.\npub const {capitals}_BYTES: usize = {};",
            port.bytes()
        );
        if let Some((_, offset)) = port.in_arena {
            _ = writeln!(
                text,
                "/// Where it lies in its arena.\npub const {capitals}_OFFSET: usize = {offset};"
            );
        }
    }
    text
}
