//! What belongs to the process as a whole: its environment, logs, signals and stdio.

use mm_agent_file::Env;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;
use tracing::level_filters::LevelFilter;

pub fn environment() -> Env {
    std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect()
}

/// Blanks variables where the kernel shows them, so that a tool cannot read them from `/proc/$PPID/environ`.
/// Call it before any thread starts.
pub fn erase_variables(names: &[String]) {
    #[cfg(unix)]
    for name in names.iter().filter_map(|name| std::ffi::CString::new(name.as_str()).ok()) {
        // SAFETY: no other thread exists, and `getenv` points into the process's own writable environment block.
        unsafe {
            let value = libc::getenv(name.as_ptr());
            if !value.is_null() {
                value.write_bytes(0, libc::strlen(value));
            }
        }
    }
    #[cfg(not(unix))]
    let _ = names;
}

/// Logs mm's own events to stderr, from the level in `MM_LOG`. Libraries stay silent, as some log headers.
pub fn start_logging(env: &Env) {
    use tracing_subscriber::prelude::*;
    let level = env.get("MM_LOG").and_then(|level| level.parse().ok()).unwrap_or(LevelFilter::WARN);
    let own = tracing_subscriber::filter::Targets::new().with_target("mm", level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(lines.with_filter(own)).init();
}

/// Fires at SIGTERM or SIGHUP, and at Ctrl-C if `on_interrupt`.
pub fn stop_signal(on_interrupt: bool) -> CancellationToken {
    let stop = CancellationToken::new();
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let kinds = [SignalKind::terminate(), SignalKind::hangup()].into_iter();
        for mut signal in kinds.chain(on_interrupt.then(SignalKind::interrupt)).flat_map(signal) {
            let stop = stop.clone();
            tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
        }
    }
    #[cfg(not(unix))]
    if on_interrupt {
        let stop = stop.clone();
        tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stop.cancel()) });
    }
    stop
}

/// Pipes and sockets are polled directly. Anything else goes through tokio's helper threads, at a hop per write.
pub fn stdio() -> (Box<dyn AsyncRead + Unpin>, Box<dyn AsyncWrite + Unpin>) {
    #[cfg(unix)]
    {
        use tokio::net::unix::pipe::{Receiver, Sender};
        let input = pollable(std::io::stdin()).and_then(|fd| Receiver::from_owned_fd_unchecked(fd).ok());
        let output = pollable(std::io::stdout()).and_then(|fd| Sender::from_owned_fd_unchecked(fd).ok());
        (
            input.map_or_else(|| Box::new(tokio::io::stdin()) as _, |pipe| Box::new(pipe) as _),
            output.map_or_else(|| Box::new(tokio::io::stdout()) as _, |pipe| Box::new(pipe) as _),
        )
    }
    #[cfg(not(unix))]
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}

#[cfg(unix)]
fn pollable(stream: impl std::os::fd::AsFd) -> Option<std::os::fd::OwnedFd> {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::FileTypeExt;
    let file = std::fs::File::from(stream.as_fd().try_clone_to_owned().ok()?);
    let kind = file.metadata().ok()?.file_type();
    // SAFETY: `file` keeps the descriptor open, and the call only sets its flags.
    let unblock = || unsafe { libc::fcntl(file.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) } == 0;
    ((kind.is_fifo() || kind.is_socket()) && unblock()).then(|| file.into())
}
