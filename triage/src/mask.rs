//! A line without its values, which is the start of its template.

use crate::time::MONTHS;

pub const ANY: &str = "<*>";
const MOST_WORDS: usize = 48;
const LONGEST_WORD: usize = 60;
/// After one of these, three digits are a status, which tells lines apart.
const BEFORE_STATUS: [&str; 7] = ["status", "status_code", "code", "http", "returned", "responded", "answered"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
const UUID: &[u8] = b"xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";
const FIRST_DASH: usize = 8;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Space,
    Mark,
    /// It can go on a run, but begins none.
    Underscore,
    Letter,
    Digit,
}

static ASCII_CLASSES: [Class; 128] = {
    let mut classes = [Class::Mark; 128];
    let mut byte = 0;
    while byte < classes.len() {
        classes[byte] = match byte as u8 {
            b'\t'..=b'\r' | b' ' => Class::Space,
            b'_' => Class::Underscore,
            b'0'..=b'9' => Class::Digit,
            other if other.is_ascii_alphabetic() => Class::Letter,
            _ => Class::Mark,
        };
        byte += 1;
    }
    classes
};

/// Moves `at` past the characters whose class `fits`.
fn skip(text: &str, at: &mut usize, mut fits: impl FnMut(Class) -> bool) {
    while let Some(byte) = text.as_bytes().get(*at) {
        let (class, length) = match ASCII_CLASSES.get(usize::from(*byte)) {
            Some(class) => (*class, 1),
            None => match text[*at..].chars().next().unwrap_or_default() {
                other if other.is_whitespace() => (Class::Space, other.len_utf8()),
                other => (if other.is_alphanumeric() { Class::Letter } else { Class::Mark }, other.len_utf8()),
            },
        };
        if !fits(class) {
            return;
        }
        *at += length;
    }
}

/// One in fifty has a part with no digit, which would pass for a word.
fn starts_with_uuid(text: &[u8]) -> bool {
    let fits = |(own, shape): (&u8, &u8)| if *shape == b'-' { *own == b'-' } else { own.is_ascii_hexdigit() };
    text.len() >= UUID.len() && text[FIRST_DASH] == b'-' && text.iter().zip(UUID).all(fits)
}

/// Replaces each run of letters and digits that has a digit in it. Every line passes here, so it reads each byte once, and
/// copies what stays in long pieces.
pub fn mask(whole: &str, masked: &mut String) {
    masked.clear();
    let is_among = |names: &[&str], run: &str| names.iter().any(|name| name.eq_ignore_ascii_case(run));
    let mut at = 0;
    let mut copied = 0;
    let mut previous = "";
    for number in 0..MOST_WORDS {
        let end_of_last = at;
        skip(whole, &mut at, |class| class == Class::Space);
        if at == whole.len() {
            at = end_of_last;
            break;
        } else if &whole.as_bytes()[end_of_last..at] != if number == 0 { &b""[..] } else { b" " } {
            masked.extend([&whole[copied..end_of_last], if number == 0 { "" } else { " " }]);
            copied = at;
        }
        let text = &whole[..whole.floor_char_boundary(at + LONGEST_WORD)];
        loop {
            let marks_start = at;
            let mut has_digit = false;
            skip(text, &mut at, |class| matches!(class, Class::Mark | Class::Underscore));
            let run_start = at;
            loop {
                let part_start = at;
                skip(text, &mut at, |class| {
                    has_digit |= class == Class::Digit;
                    !matches!(class, Class::Space | Class::Mark)
                });
                // A run stops at a UUID's first dash.
                if at < part_start + FIRST_DASH || !starts_with_uuid(&text.as_bytes()[at - FIRST_DASH..]) {
                    break;
                }
                (at, has_digit) = (at - FIRST_DASH + UUID.len(), true);
            }
            if at == run_start {
                break;
            }
            let marks = &text[marks_start..run_start];
            let run = &text[run_start..at];
            let is_status = || run.len() == 3 && marks != "/" && is_among(&BEFORE_STATUS, previous);
            let is_date = || {
                run.len() == 3
                    && run.starts_with(char::is_uppercase)
                    && (is_among(&MONTHS, run) || is_among(&WEEKDAYS, run))
            };
            if if has_digit { !is_status() } else { is_date() } {
                masked.push_str(&text[copied..marks_start]);
                // An address or a version is one value.
                if !(masked.ends_with(ANY) && marks.len() == 1 && marks != "=") {
                    masked.extend([marks, ANY]);
                }
                copied = at;
            }
            previous = run;
        }
        if at == text.len() && at < whole.len() {
            masked.push_str(&whole[copied..at]);
            skip(whole, &mut at, |class| class != Class::Space);
            copied = at;
        }
    }
    masked.push_str(&whole[copied..at]);
}
