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
        let mut cells = Vec::new();
        for order in orders {
            let plan = plan(reuse, order)?;
            let arena = Size(plan.arena_bytes());
            cells.push(format!("  {arena} / {}", plan.barriers()));
        }
        table.row(&[&reuse, &cells[0], &cells[1], &cells[2], &cells[3]]);
    }
    Ok(format!(
        "{table}\nEach cell is the arena's size / the number of barriers.\n"
    ))
}
