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
/// It is for a program to call between its stages, and not for a library: a debugger's breakpoints go too. It does
/// nothing but on Linux.
pub fn release_idle_pages() {
    trim_heap();
    #[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))]
    // SAFETY: the callback has the signature that is asked for, and reads nothing through the last argument.
    unsafe {
        libc::dl_iterate_phdr(Some(release_segments), std::ptr::null_mut());
    }
}

/// Releases the read-only segments of the first object, which is the executable, and ends the iteration.
#[cfg(all(target_os = "linux", target_pointer_width = "64", not(miri)))]
unsafe extern "C" fn release_segments(
    object: *mut libc::dl_phdr_info,
    _: usize,
    _: *mut libc::c_void,
) -> libc::c_int {
    // SAFETY: the loader passes a valid description, with as many headers as that says.
    let (base, headers) = unsafe {
        let object = &*object;
        let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
        (object.dlpi_addr, headers)
    };
    // SAFETY: it only reads a setting.
    let Ok(page @ 1..) = u64::try_from(unsafe { libc::sysconf(libc::_SC_PAGESIZE) }) else {
        return 1;
    };
    for header in headers {
        if header.p_type != libc::PT_LOAD || header.p_flags & libc::PF_W != 0 {
            continue;
        }
        let start = (base + header.p_vaddr).next_multiple_of(page);
        let end = (base + header.p_vaddr + header.p_filesz) / page * page;
        if start < end {
            let address = std::ptr::without_provenance_mut(start as usize);
            // SAFETY: these whole pages map the file and cannot be written, so they come back with the same bytes.
            unsafe { libc::madvise(address, (end - start) as usize, libc::MADV_DONTNEED) };
        }
    }
    1
}
