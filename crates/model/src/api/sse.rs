//! Server-sent events, parsed as the HTML standard says, with no allocation for each event.

use std::mem::take;

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// One event. Its name is not kept, as the APIs repeat it in the data.
pub struct Event<'a> {
    pub data: &'a [u8],
    /// Named `error`, or sent in a field of that name, as llama.cpp has done.
    pub is_error: bool,
}

#[derive(Default)]
pub struct Parser {
    /// The start of a line whose end has not come.
    partial: Vec<u8>,
    /// The event's data lines, each with a newline.
    data: Vec<u8>,
    is_error: bool,
    after_cr: bool,
    handed_out: bool,
}

impl Parser {
    /// Consumes `bytes` up to the end of the next event, or all of them.
    pub fn next<'a>(&'a mut self, bytes: &mut &[u8]) -> Option<Event<'a>> {
        if take(&mut self.handed_out) {
            self.data.clear();
        }
        while !bytes.is_empty() {
            if take(&mut self.after_cr) && bytes[0] == b'\n' {
                *bytes = &bytes[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                self.partial.extend_from_slice(take(bytes));
                break;
            };
            let line = &bytes[..end];
            self.after_cr = bytes[end] == b'\r';
            *bytes = &bytes[end + 1..];
            if !self.partial.is_empty() {
                let mut whole = take(&mut self.partial);
                whole.extend_from_slice(line);
                self.field(&whole);
                whole.clear();
                self.partial = whole;
            } else if !line.is_empty() {
                self.field(line);
            } else if let (is_error, Some(last)) = (take(&mut self.is_error), self.data.len().checked_sub(1))
            {
                self.handed_out = true;
                return Some(Event { data: &self.data[..last], is_error });
            }
        }
        None
    }

    fn field(&mut self, line: &[u8]) {
        let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        let (name, value) = match line.iter().position(|&byte| byte == b':') {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match name {
            b"data" | b"error" => {
                self.is_error |= name == b"error";
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_error = value == b"error",
            _ => {}
        }
    }
}
