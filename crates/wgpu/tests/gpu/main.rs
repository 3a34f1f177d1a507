//! Each kernel against the CPU's, and what sessions promise on a device.

mod case;
mod elementwise;
mod extremes;
mod limits;
mod moving;
mod products;
mod rows;
mod sessions;
mod validation;
mod windows;
