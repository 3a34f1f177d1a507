//! Fusions and fast kernels change rounding, and nothing else.
