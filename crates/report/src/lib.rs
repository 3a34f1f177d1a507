//! Memory plans and layouts as text, JSON, SVG, HTML and DOT.
//!
//! ```
//! use tenure_pack::{Buffer, Problem, pack};
//! use tenure_report::Diagram;
//!
//! let problem = Problem::new(vec![Buffer::new(0..2, 1024), Buffer::new(1..3, 256), Buffer::new(2..4, 1024)]);
//! let solution = pack(&problem, &Default::default())?;
//!
//! let diagram = Diagram::of_layout("pipeline", &problem, &solution, |index| format!("stage {index}"));
//! assert!(tenure_report::svg(&diagram).contains("stage 2"));
//! # Ok::<(), tenure_pack::PackError>(())
//! ```
//!
//! Text reports carry ANSI styles, for a stream that strips them off a terminal. Names from a user's file are
//! escaped in every format.

#![forbid(unsafe_code)]

mod chart;
mod compare;
mod diagram;
mod dot;
mod escape;
mod explain;
mod html;
mod json;
mod labels;
mod listing;
mod lookup;
mod summary;
mod svg;
mod table;
mod tiles;
mod tradeoff;

pub use compare::comparison;
pub use diagram::{Block, Diagram};
pub use dot::dot;
pub use escape::printable;
pub use explain::explain;
pub use html::html;
pub use json::{CommandJson, CountedJson, Figures, PlanJson, to_json};
pub use listing::listing;
pub use lookup::full_names;
pub use summary::{layout_summary, summary};
pub use svg::svg;
pub use table::Table;

pub use tradeoff::{Fronts, tradeoff_html, tradeoff_json, tradeoff_svg, tradeoff_table};
