//! Confines a command: Landlock for files, seccomp for the network. What cannot be enforced is refused.

use std::path::PathBuf;

use mm_agent_file::format::Sandbox;
use tokio::process::Command;

use crate::turn::Frame;

/// Fails, with the cause, unless this sandbox can be enforced here.
pub(crate) fn check(sandbox: &Sandbox) -> Result<(), String> {
    let confined =
        platform::confine(&mut Command::new(super::SHELL), &writable(sandbox), sandbox.network, None);
    confined.map_err(|cause| format!("the sandbox cannot be enforced: {cause}"))
}

fn writable(sandbox: &Sandbox) -> Vec<PathBuf> {
    sandbox.write.iter().map(PathBuf::from).collect()
}

impl Frame<'_> {
    /// Applies the sandbox of this agent and of each caller. The kernel intersects them.
    pub fn confine(&self, command: &mut Command) -> Result<(), String> {
        let session = self.turn.session;
        let hidden = session.workspace.is_served().then(|| session.workspace.store_dir());
        for sandbox in self.lineage().iter().filter_map(|frame| frame.agent.definition.sandbox.as_ref()) {
            let writable = [session.workspace.roots(), &writable(sandbox)].concat();
            platform::confine(command, &writable, sandbox.network, hidden)
                .map_err(|cause| format!("Not run, as the sandbox cannot be enforced: {cause}"))?;
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
mod platform {
    use std::error::Error;
    use std::io;
    use std::os::fd::{AsFd, AsRawFd};
    use std::path::{Path, PathBuf};

    use landlock::{
        ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
        RulesetCreated, RulesetCreatedAttr, Scope, path_beneath_rules,
    };
    use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};
    use tokio::process::Command;

    /// The first that governs truncation; Linux 6.2.
    const NEEDED: ABI = ABI::V3;
    const DEVICES: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

    pub fn confine(
        command: &mut Command,
        writable: &[PathBuf],
        network: bool,
        hidden: Option<&Path>,
    ) -> Result<(), Box<dyn Error>> {
        let mut files = Some(file_rules(writable, hidden)?);
        let sockets = if network { None } else { Some(socket_filter()?) };
        let restrict = move || {
            let denied = || io::Error::from(io::ErrorKind::PermissionDenied);
            files.take().ok_or_else(denied)?.restrict_self().map_err(|_| denied())?;
            sockets.as_deref().map_or(Ok(()), seccompiler::apply_filter).map_err(|_| denied())
        };
        // SAFETY: between fork and exec the closure only makes system calls; it takes no lock and allocates nothing.
        unsafe { command.pre_exec(restrict) };
        Ok(())
    }

    fn file_rules(writable: &[PathBuf], hidden: Option<&Path>) -> Result<RulesetCreated, Box<dyn Error>> {
        let write = AccessFs::from_write(NEEDED);
        let governed = if hidden.is_some() { write | AccessFs::ReadFile } else { write };
        let ruleset =
            Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(governed);
        let ruleset = ruleset.map_err(|_| "it needs Landlock, as in Linux 6.2 and later")?;
        // Newer kernels can also keep the command from signalling anything outside the sandbox.
        let mut rules =
            ruleset.set_compatibility(CompatLevel::BestEffort).scope(Scope::from_all(ABI::V6))?.create()?;
        for path in writable {
            if hidden.is_some_and(|hidden| hidden.starts_with(path)) {
                return Err(format!("the session store lies in {}; move MM_HOME", path.display()).into());
            }
            // A command may have put a link in the folder's place, to widen what the next one gets.
            let folder = PathFd::new(path)?;
            if std::fs::read_link(format!("/proc/self/fd/{}", folder.as_fd().as_raw_fd()))? != *path {
                return Err(format!("{} now leads somewhere else", path.display()).into());
            }
            rules = rules.add_rule(PathBeneath::new(folder, governed))?;
        }
        // Landlock only grants, so to hide a folder is to grant everything beside it and beside each parent.
        let path_to_hidden: Vec<_> = hidden.into_iter().flat_map(Path::ancestors).collect();
        let beside = path_to_hidden.iter().skip(1).filter_map(|dir| dir.read_dir().ok()).flatten().flatten();
        let readable = beside
            .map(|entry| entry.path())
            .filter(|path| !path.is_symlink() && !path_to_hidden.contains(&&**path));
        let rules = rules.add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?;
        Ok(rules.add_rules(path_beneath_rules(DEVICES, governed))?)
    }

    /// No socket of any family, since a local one may lead to a daemon that has the network. `socketpair` stays.
    fn socket_filter() -> Result<BpfProgram, Box<dyn Error>> {
        const X32_CALLS: i64 = 0x4000_0000;
        let calls = [libc::SYS_socket, libc::SYS_io_uring_setup];
        let rules = calls.into_iter().flat_map(|call| [(call, Vec::new()), (call | X32_CALLS, Vec::new())]);
        let refuse = SeccompAction::Errno(libc::EACCES.unsigned_abs());
        let filter = SeccompFilter::new(
            rules.collect(),
            SeccompAction::Allow,
            refuse,
            std::env::consts::ARCH.try_into()?,
        )?;
        Ok(filter.try_into()?)
    }
}

#[cfg(not(target_os = "linux"))]
mod platform {
    use std::path::{Path, PathBuf};

    pub fn confine(
        _: &mut super::Command,
        _: &[PathBuf],
        _: bool,
        _: Option<&Path>,
    ) -> Result<(), &'static str> {
        Err("it needs Linux")
    }
}
