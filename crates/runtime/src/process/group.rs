//! A child and all its descendants, which end together.
//!
//! Each child joins the process group of a watcher: a shell that waits on a pipe from us and then kills the
//! group. The kernel closes that pipe however we end, so even `kill -9` leaves nothing behind. The watcher also
//! keeps the group's id from being reused while we might still signal it.

use std::io;
use std::process::ExitStatus;

use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio_util::task::TaskTracker;

/// Dropping it kills the group.
pub(crate) struct Group {
    child: Option<Child>,
    watcher: Option<Watcher>,
    chores: TaskTracker,
}

impl Group {
    /// Starts a command from [`super::command`].
    pub fn spawn(
        mut command: Command,
        chores: &TaskTracker,
    ) -> io::Result<(Self, ChildStdin, ChildStdout, ChildStderr)> {
        let mut group = Self { child: None, watcher: Watcher::over(&mut command)?, chores: chores.clone() };
        let child = group.child.insert(command.spawn()?);
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = pipes.ok_or_else(|| io::Error::other("its stdio is not piped"))?;
        Ok((group, stdin, stdout, stderr))
    }

    /// Waits for the child itself.
    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.as_mut().ok_or(io::ErrorKind::NotFound)?.wait().await
    }

    /// Whether the child, which has exited, left processes running.
    pub async fn has_survivors(&mut self) -> bool {
        if let Some(watcher) = &mut self.watcher
            && !watcher.renew().await
        {
            self.watcher = None;
        }
        self.watcher.is_some()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let children = [self.child.take(), self.watcher.take().map(Watcher::kill_group)];
        // Waiting here, rather than leaving it to tokio, keeps a SIGCHLD handler out of the host.
        for mut child in children.into_iter().flatten() {
            if matches!(child.try_wait(), Ok(None))
                && child.start_kill().is_ok()
                && tokio::runtime::Handle::try_current().is_ok()
            {
                self.chores.spawn(async move { child.wait().await });
            }
        }
    }
}

#[cfg(unix)]
struct Watcher {
    shell: Child,
    /// Held apart from `shell`, whose `wait` would close it.
    _pipe: Option<ChildStdin>,
    /// 0 once the id may be someone else's.
    group: i32,
}

#[cfg(unix)]
impl Watcher {
    fn over(command: &mut Command) -> io::Result<Option<Self>> {
        let watcher = Self::spawn(0)?;
        command.process_group(watcher.group);
        unblock_signals(command);
        leave_terminal(command);
        Ok(Some(watcher))
    }

    /// Starts a watcher in `group`, or in a new one for 0.
    fn spawn(group: i32) -> io::Result<Self> {
        use std::process::Stdio;
        let mut command = Command::new(super::SHELL);
        command
            .args(["-c", "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -KILL 0"])
            .env_clear()
            .current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(group);
        let mut shell = command.spawn()?;
        let own_id = shell.id().and_then(|id| id.try_into().ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { _pipe: shell.stdin.take(), shell, group: if group == 0 { own_id } else { group } })
    }

    /// Steps out of the group to see whether anyone else is in it, and if so steps back in.
    async fn renew(&mut self) -> bool {
        let group = std::mem::take(&mut self.group);
        drop(self.shell.kill().await);
        // SAFETY: `killpg` takes plain integers, and signal 0 only tests for members.
        let has_members = unsafe { libc::killpg(group, 0) } == 0;
        has_members && Self::spawn(group).map(|watcher| *self = watcher).is_ok()
    }

    fn kill_group(self) -> Child {
        if self.group != 0 {
            // SAFETY: `killpg` takes plain integers, and the unreaped watcher holds the id.
            unsafe { libc::killpg(self.group, libc::SIGKILL) };
        }
        self.shell
    }
}

/// A child inherits its thread's signal mask, and inside another program ours blocks SIGPIPE.
#[cfg(unix)]
fn unblock_signals(command: &mut Command) {
    use std::ptr::{null, null_mut};
    // SAFETY: each set is filled in before it is read, and between fork and exec only a system call is made.
    unsafe {
        let mut mask = std::mem::zeroed();
        libc::pthread_sigmask(libc::SIG_BLOCK, null(), &mut mask);
        // Asked first, since `pre_exec` makes the spawn a full fork.
        if libc::sigismember(&mask, libc::SIGPIPE) == 1 {
            libc::sigemptyset(&mut mask);
            command.pre_exec(move || {
                libc::pthread_sigmask(libc::SIG_SETMASK, &mask, null_mut());
                Ok(())
            });
        }
    }
}

/// A child that asks for a password on our terminal would be stopped there until its time was up. With no terminal
/// it fails at once, and says why.
#[cfg(unix)]
fn leave_terminal(command: &mut Command) {
    use std::os::fd::AsRawFd;
    if let Ok(terminal) = std::fs::File::open("/dev/tty") {
        let leave = move || {
            // SAFETY: the call takes a descriptor that `terminal` keeps open.
            unsafe { libc::ioctl(terminal.as_raw_fd(), libc::TIOCNOTTY as _) };
            Ok(())
        };
        // SAFETY: between fork and exec the closure only makes a system call.
        unsafe { command.pre_exec(leave) };
    }
}

/// Without process groups, only the child itself is ended.
#[cfg(not(unix))]
enum Watcher {}

#[cfg(not(unix))]
impl Watcher {
    fn over(_: &mut Command) -> io::Result<Option<Self>> {
        Ok(None)
    }

    async fn renew(&mut self) -> bool {
        match *self {}
    }

    fn kill_group(self) -> Child {
        match self {}
    }
}
