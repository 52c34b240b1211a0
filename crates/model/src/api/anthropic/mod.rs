//! Anthropic's Messages API.

mod request;
mod response;

pub use request::body;
pub use response::Decoder;
