//! Weights and constant subgraphs stay within the plan's total.
