//! Gives the memory of a busy spell back, which glibc would keep for as long as the process lives.

use std::time::Duration;

use tokio::runtime::Builder;

/// A thread for blocking work ends this long after the last of it, so an idle process needs no timer.
const QUIET: Duration = Duration::from_secs(2);

const SETTINGS: [(libc::c_int, libc::c_int); 3] = [
    // Only the first arena can be trimmed to its end.
    (libc::M_ARENA_MAX, 1),
    // The buffer of a large frame goes back as soon as it is freed.
    (libc::M_MMAP_THRESHOLD, 4 << 20),
    (libc::M_TRIM_THRESHOLD, 16 << 20),
];

#[allow(unsafe_code)]
pub fn return_when_quiet(runtime: &mut Builder) {
    for (setting, value) in SETTINGS {
        // SAFETY: it takes any numbers, and no other thread runs yet.
        unsafe { libc::mallopt(setting, value) };
    }
    // SAFETY: it has no precondition.
    runtime.thread_keep_alive(QUIET).on_thread_stop(|| _ = unsafe { libc::malloc_trim(0) });
}
