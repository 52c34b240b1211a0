//! OpenAI's Responses API, used statelessly: the server stores nothing, and reasoning comes back encrypted.

mod request;
mod response;

pub use request::body;
pub use response::Decoder;
