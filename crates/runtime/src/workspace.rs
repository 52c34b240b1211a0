//! A session's folders, and paths that are proven to lie inside them.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;

use cap_std::fs::Dir;

use crate::process::Group;
use crate::{Error, Runtime, lock};

const MAX_LINKS: usize = 40;

pub(crate) struct Workspace {
    /// Real paths; the working folder is first.
    roots: Vec<PathBuf>,
    served: Option<PathBuf>,
    /// Holds other people's conversations, wherever it lies.
    store_dir: PathBuf,
    background_jobs: Mutex<Vec<Group>>,
}

/// A path inside the workspace.
#[derive(Clone, PartialEq)]
pub(crate) struct Inside {
    root: PathBuf,
    /// With every link followed.
    pub real: PathBuf,
    /// Before the last link was followed, so that a rule on a link's own name holds too.
    pub named: PathBuf,
}

impl Workspace {
    pub fn new(cwd: &Path, more: &[PathBuf], runtime: &Runtime) -> Result<Self, Error> {
        let folder = |path: &Path| {
            let unusable =
                |cause: &dyn std::fmt::Display| Error::Request(format!("{}: {cause}", path.display()));
            if !path.is_absolute() {
                return Err(unusable(&"a session's folder must be an absolute path"));
            }
            let real = real_path(path).map_err(|error| unusable(&error))?;
            if runtime.served.as_ref().is_some_and(|served| !real.starts_with(served)) {
                return Err(Error::Forbidden(format!(
                    "{} is outside the served folder; a `cwd` of / names that one",
                    path.display()
                )));
            }
            if real.is_dir() { Ok(real) } else { Err(unusable(&"the session's folder does not exist")) }
        };
        let roots = std::iter::once(cwd).chain(more.iter().map(PathBuf::as_path)).map(folder);
        Ok(Self {
            roots: roots.collect::<Result<_, _>>()?,
            served: runtime.served.clone(),
            store_dir: real_path(&runtime.store_dir).unwrap_or_else(|_| runtime.store_dir.clone()),
            background_jobs: Mutex::default(),
        })
    }

    pub fn cwd(&self) -> &Path {
        &self.roots[0]
    }

    pub fn roots(&self) -> &[PathBuf] {
        &self.roots
    }

    pub fn is_served(&self) -> bool {
        self.served.is_some()
    }

    pub fn store_dir(&self) -> &Path {
        &self.store_dir
    }

    /// Where the agent's own commands run. A remote client's choice of folder must not decide what `./x` is.
    pub fn trusted_dir(&self) -> &Path {
        self.served.as_deref().unwrap_or(self.cwd())
    }

    /// The folders that path rules are relative to. A remote client cannot shed a rule by picking a subfolder.
    pub fn anchors(&self) -> impl Iterator<Item = &Path> {
        self.roots.iter().chain(&self.served).map(PathBuf::as_path)
    }

    pub fn resolve(&self, path: &str) -> Result<Inside, String> {
        let joined = self.cwd().join(path);
        let real = real_path(&joined).map_err(|error| format!("{path}: {error}"))?;
        let root =
            self.roots.iter().find(|root| real.starts_with(root) && !real.starts_with(&self.store_dir));
        let root = root.ok_or_else(|| {
            format!("Refused: {path} is outside the session's folders; \".\" is the working folder")
        })?;
        let named = joined
            .parent()
            .zip(joined.file_name())
            .and_then(|(dir, name)| Some(real_path(dir).ok()?.join(name)));
        Ok(Inside { root: root.clone(), named: named.unwrap_or_else(|| real.clone()), real })
    }

    /// Keeps what a command left running until the session ends.
    pub fn keep_background_job(&self, group: Group) {
        lock(&self.background_jobs).push(group);
    }

    pub fn end_background_jobs(&self) {
        lock(&self.background_jobs).clear();
    }
}

impl Inside {
    pub fn relative(&self) -> &Path {
        self.real.strip_prefix(&self.root).unwrap_or(&self.real)
    }

    /// A handle that the kernel keeps inside the root, even if a link appears after the path was judged.
    pub fn open_root(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.root, cap_std::ambient_authority())
    }
}

/// Like `canonicalize`, for a path whose end need not exist, such as the target of a dangling link.
pub(crate) fn real_path(path: &Path) -> io::Result<PathBuf> {
    fn walk(mut real: PathBuf, path: &Path, links: &mut usize) -> io::Result<PathBuf> {
        for component in path.components() {
            match component {
                Component::CurDir => continue,
                Component::ParentDir => drop(real.pop()),
                other => real.push(other),
            }
            if let Ok(target) = real.read_link() {
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(io::Error::other("too many levels of symbolic links"));
                }
                real.pop();
                real = walk(real, &target, links)?;
            }
        }
        Ok(real)
    }
    if path.as_os_str().len() > 4096 {
        return Err(io::Error::other("the path is over the limit of 4096 bytes"));
    }
    walk(PathBuf::new(), &std::path::absolute(path)?, &mut 0)
}
