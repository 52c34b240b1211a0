//! Small jobs on strings.

use std::borrow::Cow;

/// The first `most` characters.
pub fn prefix(text: &str, most: usize) -> &str {
    text.char_indices().nth(most).map_or(text, |(end, _)| &text[..end])
}

/// The first `most` characters, with a mark if there were more.
pub fn excerpt(text: &str, most: usize) -> Cow<'_, str> {
    let start = prefix(text, most);
    if start.len() == text.len() { text.into() } else { format!("{start}…").into() }
}

/// Nine alphanumerics that depend only on `parts`, in every version: recordings hold them.
pub fn fingerprint<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    const DIGITS: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    // FNV-1a. The byte 0xff, which UTF-8 never holds, ends each part.
    let bytes = parts.into_iter().flat_map(|part| part.bytes().chain([0xff]));
    let hash = bytes
        .fold(0xcbf2_9ce4_8422_2325, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    (0..9).map(|place| char::from(DIGITS[(hash / 62u64.pow(place) % 62) as usize])).collect()
}
