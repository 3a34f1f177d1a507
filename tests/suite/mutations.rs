//! Whatever edit of a plan the checker accepts gives the same outputs.
