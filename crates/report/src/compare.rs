//! Several plans of one graph, side by side.

use tenure_plan::{Order, Plan, Reuse, Size};

use crate::Table;

/// The arena and the barriers of each reuse mode in each order.
pub fn comparison<E>(mut plan: impl FnMut(Reuse, Order) -> Result<Plan, E>) -> Result<String, E> {
    let orders = [Order::Auto, Order::Source, Order::Memory, Order::Barriers];
    let mut table = Table::with_heading(
        "<>>>>",
        &["reuse \\ order", "auto", "source", "memory", "barriers"],
    );
    for &reuse in Reuse::ALL {
        let cell = |order| {
            plan(reuse, order)
                .map(|plan| format!("  {} / {}", Size(plan.arena_bytes()), plan.barriers()))
        };
        let cells: Vec<_> = orders.into_iter().map(cell).collect::<Result<_, _>>()?;
        table.row(&[&reuse, &cells[0], &cells[1], &cells[2], &cells[3]]);
    }
    Ok(format!(
        "{table}\nEach cell is the arena's size / the number of barriers.\n"
    ))
}
