//! Sets up the allocator, and runs the command line. The allocator is not in the library, because
//! the tests count allocations with their own.

use std::process::ExitCode;
use std::thread;
use std::time::Duration;

/// glibc's allocator keeps freed memory in per-thread arenas, so resident memory grows far beyond
/// what is in use. The `override` feature also replaces the `malloc` of librdkafka and the codecs,
/// and `no_thp` prevents one live allocation from keeping a 2 MiB huge page resident.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// mimalloc keeps freed pages for four times this long, so that steady traffic reuses them.
const PURGE_DELAY_MS: std::ffi::c_long = 50;
const PURGE_INTERVAL: Duration = Duration::from_millis(250);

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY_MS);
    // Without this thread, pages are still purged whenever the process allocates.
    let _ = thread::Builder::new()
        .name("memory-purge".into())
        .spawn(purge_freed_pages);
    schemagate::commands::main()
}

/// Returns expired pages to the system. mimalloc does that only when it is called, so an idle
/// process would otherwise stay at its peak size.
fn purge_freed_pages() {
    loop {
        thread::sleep(PURGE_INTERVAL);
        mimalloc::collect(false);
    }
}
