//! Gives the system back the memory that only planning needed, before the planned memory is taken.

/// Returns the allocator's free pages to the system. Otherwise those of the planner's tables would stay resident
/// beside the weights and the arena.
pub(crate) fn trim_heap() {
    #[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
    // SAFETY: it touches only memory that is free, and may be called on any thread.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Takes the allocator's free pages, and those of the executable's code and constants, out of the process's resident
/// set. Code that is needed again comes back from the system's cache.
///
/// It concerns the whole process, so it is for a program to call between its stages. It does nothing but on Linux.
pub fn release_idle_pages() {
    trim_heap();
    #[cfg(all(target_os = "linux", not(miri)))]
    if let Ok(executable) = std::fs::read_link("/proc/self/exe")
        && let Some(executable) = executable.to_str()
        && let Ok(mappings) = std::fs::read_to_string("/proc/self/smaps")
    {
        for range in unchanged_mappings(&mappings, executable) {
            let start = std::ptr::without_provenance_mut(range.start);
            // SAFETY: the range maps the executable for as long as the process lives. It cannot be written, and none
            // of its pages has been, so each comes back from the file with the same bytes.
            unsafe { libc::madvise(start, range.len(), libc::MADV_DONTNEED) };
        }
    }
}

/// The read-only mappings of `file` that hold only the file's own pages, from the text of `/proc/self/smaps`.
///
/// A page that a loader or a debugger has patched is anonymous, and so is code that was unpacked or moved.
#[cfg(any(test, all(target_os = "linux", not(miri))))]
fn unchanged_mappings(smaps: &str, file: &str) -> Vec<std::ops::Range<usize>> {
    let mut ranges = Vec::new();
    let mut candidate = None;
    let mut has_no_anonymous = false;
    for line in smaps.lines() {
        let mut fields = line.split_whitespace();
        match (fields.next(), fields.next()) {
            (Some("Anonymous:"), Some(size)) => has_no_anonymous = size == "0",
            (Some("Swap:"), Some("0")) if has_no_anonymous => ranges.extend(candidate.take()),
            (Some(addresses), Some(permissions)) if !addresses.ends_with(':') => {
                let is_of_file = line.find('/').is_some_and(|at| &line[at..] == file);
                let is_read_only = !permissions.contains('w');
                candidate = address_range(addresses).filter(|_| is_of_file && is_read_only);
                has_no_anonymous = false;
            }
            _ => {}
        }
    }
    ranges
}

#[cfg(any(test, all(target_os = "linux", not(miri))))]
fn address_range(text: &str) -> Option<std::ops::Range<usize>> {
    let (start, end) = text.split_once('-')?;
    Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_own_pages_are_released() {
        let mapping = |header: &str, anonymous: u32, swap: u32| {
            format!(
                "{header}\nRss: 8 kB\nAnonymous: {anonymous} kB\nSwap: {swap} kB\nVmFlags: rd\n"
            )
        };
        let smaps = [
            mapping("1000-3000 r-xp 00000000 fe:00 7   /bin/a b", 0, 0),
            mapping("3000-4000 r--p 00002000 fe:00 7   /bin/a b", 4, 0),
            mapping("4000-5000 r--p 00003000 fe:00 7   /bin/a b", 0, 4),
            mapping("5000-6000 rw-p 00004000 fe:00 7   /bin/a b", 0, 0),
            mapping("6000-7000 r-xp 00000000 00:00 0", 0, 0),
            mapping("7000-8000 r-xp 00000000 fe:00 8   /lib/bin/a b", 0, 0),
            mapping("8000-9000 r--p 00005000 fe:00 7   /bin/a b", 0, 0),
        ];
        let ranges = unchanged_mappings(&smaps.concat(), "/bin/a b");
        assert_eq!(ranges, [0x1000..0x3000, 0x8000..0x9000]);
    }
}
