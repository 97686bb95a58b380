//! When memory goes back to the system, under glibc.

use std::time::Duration;

use tokio::runtime::Builder;

/// A thread for blocking work ends this long after the last of it, so an idle process needs no timer.
const QUIET: Duration = Duration::from_secs(2);

/// For a command that streams and exits: a large frame's memory is used again, not faulted in anew.
pub fn keep_for_reuse() {
    tune(&[(libc::M_MMAP_THRESHOLD, 32 << 20), (libc::M_TRIM_THRESHOLD, 64 << 20)]);
}

#[allow(unsafe_code)]
fn tune(settings: &[(libc::c_int, libc::c_int)]) {
    for &(setting, value) in settings {
        // SAFETY: it takes any numbers, and no other thread runs yet.
        unsafe { libc::mallopt(setting, value) };
    }
}

/// For one that lives long, and is mostly idle.
#[allow(unsafe_code)]
pub fn return_when_quiet(runtime: &mut Builder) {
    tune(&[
        // Only the first arena can be trimmed to its end.
        (libc::M_ARENA_MAX, 1),
        // The buffer of a large frame goes back as soon as it is freed.
        (libc::M_MMAP_THRESHOLD, 4 << 20),
        (libc::M_TRIM_THRESHOLD, 16 << 20),
    ]);
    runtime.thread_keep_alive(QUIET).on_thread_stop(|| {
        // SAFETY: it has no precondition.
        unsafe { libc::malloc_trim(0) };
    });
}
