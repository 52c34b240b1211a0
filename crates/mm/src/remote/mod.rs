//! Agents across a network: `-listen` serves one, and `-connect` reaches one.

mod connect;
mod gate;
mod listen;

pub use connect::connect;
pub use listen::listen;

/// Holds the bearer token, or for a server several with commas between.
pub const TOKEN_VARIABLE: &str = "MM_TOKEN";
