//! JSON text that a parser would refuse or silently change: half emoji, and integers beyond 64 bits.

use std::borrow::Cow;
use std::ops::Range;

use crate::text::excerpt;

/// JavaScript writes half an emoji as `\ud83d`, which is JSON but not Unicode. Such escapes become U+FFFD.
pub fn mend_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = Cow::Borrowed(json);
    let mut from = 0;
    while let Some(at) = find(json, from, |byte| byte == b'\\') {
        from = match (unit(at), unit(at + 6)) {
            (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => at + 12,
            (Some(0xd800..0xe000), _) => {
                mended.to_mut().replace_range(at..at + 6, "\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

/// Makes a string of each integer that reading would round, so that its digits reach the model.
pub fn quote_huge_integers(json: &str) -> Cow<'_, str> {
    let (mut quoted, mut from) = (String::new(), 0);
    for digits in huge_integers(json) {
        quoted.extend([&json[from..digits.start], "\"", &json[digits.clone()], "\""]);
        from = digits.end;
    }
    if quoted.is_empty() { json.into() } else { (quoted + &json[from..]).into() }
}

/// Fails, in words for the model that wrote it, if reading would round an integer.
pub fn check_integers(json: &str) -> Result<(), String> {
    let Some(digits) = huge_integers(json).next() else { return Ok(()) };
    Err(format!(
        "{} would be rounded; write an integer with no point, up to the limit of 64 bits, \
         or else as a string or with an exponent",
        excerpt(&json[digits], 50)
    ))
}

fn huge_integers(json: &str) -> impl Iterator<Item = Range<usize>> {
    numbers(json).filter(|place| is_huge_integer(&json[place.clone()]))
}

fn is_huge_integer(number: &str) -> bool {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.strip_prefix('-').unwrap_or(whole);
    let is_integer = !digits.is_empty()
        && digits.bytes().all(|byte| byte.is_ascii_digit())
        && fraction.bytes().all(|byte| byte == b'0');
    is_integer
        && match fraction {
            "" => whole.parse::<i64>().is_err() && whole.parse::<u64>().is_err(),
            // With `.0` it is read as a float, which holds fewer.
            _ => !whole.parse::<f64>().is_ok_and(|float| float.to_string() == whole),
        }
}

/// Where the numbers are, outside strings.
fn numbers(json: &str) -> impl Iterator<Item = Range<usize>> {
    let mut from = 0;
    std::iter::from_fn(move || {
        loop {
            let start = find(json, from, |byte| matches!(byte, b'"' | b'-' | b'0'..=b'9'))?;
            if json.as_bytes()[start] == b'"' {
                from = string_end(json, start + 1)?;
            } else {
                let is_past = |byte| !matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
                from = find(json, start, is_past).unwrap_or(json.len());
                return Some(start..from);
            }
        }
    })
}

fn string_end(json: &str, mut from: usize) -> Option<usize> {
    loop {
        let at = find(json, from, |byte| matches!(byte, b'"' | b'\\'))?;
        if json.as_bytes()[at] == b'"' {
            return Some(at + 1);
        }
        from = at + 2;
    }
}

fn find(json: &str, from: usize, wanted: impl Fn(u8) -> bool) -> Option<usize> {
    json.as_bytes().get(from..)?.iter().position(|&byte| wanted(byte)).map(|offset| from + offset)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_integers_that_would_be_rounded_are_quoted() {
        let exact = r#"[18446744073709551615, -9223372036854775808, 1e30, 0.123456789012345678901234567890,
                        "\\", "é\" 18446744073709551616", true, 3.0, -0.00, 2024-01-01, -"#;
        assert_eq!(quote_huge_integers(exact), exact);
        assert_eq!(
            quote_huge_integers(
                r#"{"\\":18446744073709551616,"b":[-9223372036854775809,9007199254740993.0]}"#
            ),
            r#"{"\\":"18446744073709551616","b":["-9223372036854775809","9007199254740993.0"]}"#
        );
    }
}
