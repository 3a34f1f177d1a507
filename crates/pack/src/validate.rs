//! Rejects malformed problems, so that later stages need no checked arithmetic.

use crate::{Buffer, Guard, PackError, Problem};

pub(crate) fn validate(problem: &Problem) -> Result<(), PackError> {
    let spans = problem
        .buffers
        .iter()
        .map(|buffer| pieces(buffer) + buffer.gaps.len())
        .sum();
    check_count("buffers and gaps", spans)?;
    let (mut bytes, mut highest_pin) = (0u64, 0);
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
        Err(PackError::ReversedLifetime {
            buffer: index,
            lower,
            upper,
        })
    } else if let Some(gap) = bad_gap {
        Err(PackError::BadGap {
            buffer: index,
            gap: gap.clone(),
            lifetime: lower..upper,
        })
    } else if let Some(window) = bad_window {
        Err(PackError::BadWindow {
            buffer: index,
            window: window.clone(),
            size,
        })
    } else if alignment == 0 {
        Err(PackError::ZeroAlignment { buffer: index })
    } else if !offset.is_multiple_of(alignment) {
        Err(PackError::MisalignedPin {
            buffer: index,
            offset,
            alignment,
        })
    } else if needed > limit {
        Err(PackError::BufferTooLarge {
            buffer: index,
            needed,
            limit,
        })
    } else {
        Ok(())
    }
}

fn check_touches(guard: &Guard, buffers: &[Buffer]) -> Result<(), PackError> {
    if guard.touches.len() != buffers.len() {
        return Err(PackError::TouchCount {
            lists: guard.touches.len(),
            buffers: buffers.len(),
        });
    }
    for (index, (buffer, touches)) in buffers.iter().zip(&guard.touches).enumerate() {
        let (lower, steps) = (buffer.lower, guard.steps);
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
    let mut last_seen = vec![
        None;
        if problem.separations.is_empty() {
            0
        } else {
            buffers
        }
    ];
    for (separation, sets) in problem
        .separations
        .iter()
        .map(|each| &each.sets)
        .enumerate()
    {
        let mut pinned = None;
        for (set, members) in sets.iter().enumerate() {
            for &buffer in members {
                let Some(seen) = last_seen.get_mut(buffer) else {
                    return Err(PackError::UnknownBuffer {
                        separation,
                        buffer,
                        buffers,
                    });
                };
                if seen
                    .replace((separation, set))
                    .is_some_and(|seen| seen.0 == separation && seen.1 != set)
                {
                    return Err(PackError::SeparatedFromItself { separation, buffer });
                }
                if problem.buffers[buffer].pin.is_some() {
                    let (first_set, first) = *pinned.get_or_insert((set, buffer));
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
