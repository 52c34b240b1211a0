//! Shorthands for this crate's errors.

use std::fmt::Display;
use std::path::Path;

pub use mm_model::{Error, ErrorKind};

pub type Result<T> = std::result::Result<T, Error>;

/// The settings or the model's files are at fault.
pub fn unusable(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

/// The engine is at fault.
pub fn failed(cause: impl Display) -> Error {
    Error::new(ErrorKind::Server, format!("the engine failed: {cause}"))
}

pub trait Context<T> {
    /// Names the file that could not be read, parsed or written.
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> Context<T> for std::result::Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| unusable(format!("{}: {cause}", path.display())))
    }
}
