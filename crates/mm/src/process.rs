//! What belongs to the process as a whole: its environment, signals and stdio.

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::sync::CancellationToken;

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

/// Closes this process's memory to the tools that it starts.
pub fn hide_memory() {
    #[cfg(target_os = "linux")]
    // SAFETY: the call takes plain integers.
    let _ = unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
}

/// Each streaming session has a socket, and the usual soft limit is 1,024.
pub fn raise_descriptor_limit() {
    #[cfg(unix)]
    // SAFETY: the calls take plain integers and a struct that lives across them.
    unsafe {
        let mut limit = std::mem::zeroed::<libc::rlimit>();
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            limit.rlim_cur = limit.rlim_cur.max(limit.rlim_max.min(1 << 16));
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Signal {
    Interrupt,
    Terminate,
    HangUp,
}

/// Fires at the next of these signals.
pub fn on_signal(signals: &[Signal]) -> CancellationToken {
    let fired = CancellationToken::new();
    for signal in signals {
        let fired = fired.clone();
        #[cfg(unix)]
        let listener = tokio::signal::unix::signal(match signal {
            Signal::Interrupt => libc::SIGINT.into(),
            Signal::Terminate => libc::SIGTERM.into(),
            Signal::HangUp => libc::SIGHUP.into(),
        });
        #[cfg(windows)]
        let listener =
            tokio::signal::windows::ctrl_c().ok().filter(|_| *signal == Signal::Interrupt).ok_or(());
        tokio::spawn(async move { listener.ok()?.recv().await.map(|()| fired.cancel()) });
    }
    fired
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
