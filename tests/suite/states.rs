//! States cost what they hold, in time and in memory.
