//! What the exit status says.

use mm_runtime::{Error, Stop};

#[derive(Clone, Copy, PartialEq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Limit = 3,
    NobodyToAsk = 4,
    Refused = 5,
    Interrupted = 130,
}

impl Exit {
    /// Prints an error.
    pub fn report(error: &Error) -> Self {
        crate::terminal::complain(&error.to_string());
        match error {
            Error::Config(_) | Error::Request(_) | Error::NotFound(_) => Self::Usage,
            Error::Limit(_) => Self::Limit,
            _ => Self::Failed,
        }
    }
}

impl From<&Stop> for Exit {
    fn from(stop: &Stop) -> Self {
        match stop {
            Stop::Answered => Self::Done,
            Stop::Cancelled => Self::Interrupted,
            Stop::ReplyTooLong
            | Stop::Tokens(_)
            | Stop::Steps(_)
            | Stop::Seconds(_)
            | Stop::Unaccepted(_) => Self::Limit,
            Stop::Refused(_) => Self::Refused,
        }
    }
}
