//! OpenAI's chat completions API, as the many servers that copy it speak it.

mod request;
mod response;
mod think;

pub use request::body;
pub use response::Decoder;
