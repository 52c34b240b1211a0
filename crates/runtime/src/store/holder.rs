//! A process's sign of life in a SQLite store: a locked file, which the kernel unlocks however the process ends.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sqlite::create_private;
use super::{Failure, random_id};

/// A file this young may be one that is about to be locked.
const YOUTH: Duration = Duration::from_secs(30);

pub(super) struct Holder {
    pub id: i64,
    dir: PathBuf,
    _lock: File,
}

impl Holder {
    pub fn new(dir: &Path) -> Result<Self, Failure> {
        let id = random_id();
        create_private(dir, &Self::path(dir, id))?;
        let lock = File::open(Self::path(dir, id))?;
        lock.lock()?;
        Ok(Self { id, dir: dir.into(), _lock: lock })
    }

    fn path(dir: &Path, id: i64) -> PathBuf {
        dir.join(format!("holder-{id}"))
    }

    pub fn is_alive(&self, id: i64) -> bool {
        let path = Self::path(&self.dir, id);
        match File::open(&path) {
            Ok(file) if file.try_lock_shared().is_ok() => {
                drop(fs::remove_file(path));
                false
            }
            Ok(_) => true,
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }
}

impl Drop for Holder {
    /// Also clears up after processes that were killed.
    fn drop(&mut self) {
        let is_old =
            |file: &fs::DirEntry| Some(file.metadata().ok()?.modified().ok()?.elapsed().ok()? > YOUTH);
        for file in
            self.dir.read_dir().into_iter().flatten().flatten().filter(|file| is_old(file) == Some(true))
        {
            if let Some(id) =
                file.file_name().to_str().and_then(|name| name.strip_prefix("holder-")?.parse().ok())
            {
                self.is_alive(id);
            }
        }
        drop(fs::remove_file(Self::path(&self.dir, self.id)));
    }
}
