//! Operations that front ends share, each made of several nodes.
