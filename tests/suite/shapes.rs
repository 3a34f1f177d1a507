//! Dimensions stay small and keep their meaning.
