//! Rejects malformed problems, so that later stages need no checked arithmetic.

use crate::{Buffer, Guard, PackError, Problem, Separation};

pub(crate) fn validate(problem: &Problem) -> Result<(), PackError> {
    let spans = problem
        .buffers
        .iter()
        .map(|buffer| pieces(buffer) + buffer.gaps.len())
        .sum();
    check_count("buffers and gaps", spans)?;
    let mut bytes = 0u64;
    let mut highest_pin = 0;
    for (index, buffer) in problem.buffers.iter().enumerate() {
        check_buffer(index, buffer, problem.max_arena_size.unwrap_or(u64::MAX))?;
        let padded = buffer.size.saturating_add(buffer.alignment - 1);
        bytes = bytes.saturating_add(padded.saturating_mul(pieces(buffer) as u64));
        highest_pin = highest_pin.max(buffer.pin.unwrap_or(0));
        if bytes.saturating_add(highest_pin) > Problem::MAX_BYTES {
            return Err(PackError::TooManyBytes { buffer: index });
        }
    }
    if let Some(guard) = &problem.guard {
        check_touches(guard, &problem.buffers)?;
    }
    check_separations(problem)
}

/// The most pieces that partial gaps can cut a buffer's lifetime into.
fn pieces(buffer: &Buffer) -> usize {
    1 + 2 * buffer.partial_gaps.len()
}

pub(crate) fn check_count(what: &'static str, count: usize) -> Result<(), PackError> {
    if count > Problem::MAX_COUNT {
        return Err(PackError::TooMany { what, count });
    }
    Ok(())
}

fn check_buffer(index: usize, buffer: &Buffer, limit: u64) -> Result<(), PackError> {
    let &Buffer {
        lower,
        upper,
        size,
        alignment,
        ..
    } = buffer;
    let offset = buffer.pin.unwrap_or(0);
    let needed = offset.saturating_add(size);
    let mut gaps = buffer
        .gaps
        .iter()
        .chain(buffer.partial_gaps.iter().map(|gap| &gap.time));
    let bad_gap = gaps.find(|gap| ![lower, gap.start, gap.end, upper].is_sorted());
    let mut windows = buffer.partial_gaps.iter().map(|gap| &gap.bytes);
    let bad_window = windows.find(|window| ![window.start, window.end, size].is_sorted());

    if upper < lower {
        return Err(PackError::ReversedLifetime {
            buffer: index,
            lower,
            upper,
        });
    }
    if let Some(gap) = bad_gap {
        return Err(PackError::BadGap {
            buffer: index,
            gap: gap.clone(),
            lifetime: lower..upper,
        });
    }
    if let Some(window) = bad_window {
        return Err(PackError::BadWindow {
            buffer: index,
            window: window.clone(),
            size,
        });
    }
    if alignment == 0 {
        return Err(PackError::ZeroAlignment { buffer: index });
    }
    if !offset.is_multiple_of(alignment) {
        return Err(PackError::MisalignedPin {
            buffer: index,
            offset,
            alignment,
        });
    }
    if needed > limit {
        return Err(PackError::BufferTooLarge {
            buffer: index,
            needed,
            limit,
        });
    }
    Ok(())
}

fn check_touches(guard: &Guard, buffers: &[Buffer]) -> Result<(), PackError> {
    if guard.touches.len() != buffers.len() {
        return Err(PackError::TouchCount {
            lists: guard.touches.len(),
            buffers: buffers.len(),
        });
    }
    for (index, (buffer, touches)) in buffers.iter().zip(&guard.touches).enumerate() {
        let lower = buffer.lower;
        let steps = guard.steps;
        let mut touches = touches.iter().map(|&step| u64::from(step)).chain([lower]);
        if let Some(step) = touches.find(|step| !(lower..steps as u64).contains(step)) {
            return Err(PackError::BadTouch {
                buffer: index,
                step,
                lower,
                steps,
            });
        }
    }
    Ok(())
}

fn check_separations(problem: &Problem) -> Result<(), PackError> {
    let buffers = problem.buffers.len();
    if problem.separations.is_empty() {
        return Ok(());
    }

    // For each buffer, the separation and the set that named it last.
    let mut last_seen = vec![None; buffers];
    for (separation, Separation { sets }) in problem.separations.iter().enumerate() {
        // Every pin is in arena 0, so only one set of a separation may have any.
        let mut first_pinned = None;
        for (set, members) in sets.iter().enumerate() {
            for &buffer in members {
                if buffer >= buffers {
                    return Err(PackError::UnknownBuffer {
                        separation,
                        buffer,
                        buffers,
                    });
                }
                if let Some((last_separation, last_set)) = last_seen[buffer]
                    && last_separation == separation
                    && last_set != set
                {
                    return Err(PackError::SeparatedFromItself { separation, buffer });
                }
                last_seen[buffer] = Some((separation, set));

                if problem.buffers[buffer].pin.is_some() {
                    let (first_set, first) = *first_pinned.get_or_insert((set, buffer));
                    if first_set != set {
                        return Err(PackError::CollidingPins {
                            first,
                            second: buffer,
                        });
                    }
                }
            }
        }
    }
    Ok(())
}
