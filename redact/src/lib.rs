//! Masks secrets in a stream of bytes, whatever the chunking, in the encodings that ordinary tools
//! produce. Spaces, line breaks, NULs and colour codes inside a secret do not hide it.

mod decoders;
mod finder;
mod fragments;
mod git_pack;
mod packed;
mod shapes;
mod visible;

use std::ops::Range;
use std::sync::Arc;

use data_encoding::{BASE64_NOPAD, BASE64URL_NOPAD, HEXLOWER, HEXUPPER};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use secrecy::{ExposeSecret, SecretString};

use self::finder::Finder;
use self::fragments::Fragments;
pub use self::packed::{FileError, SNIFFED_BYTES, is_packed};
use self::visible::{LONGEST_ESCAPE, Visible, is_visible};

/// Stands for each byte of a secret where the length must stay the same.
const FILLER: u8 = b'*';
pub const MASK: &str = "[redacted]";
/// Anything shorter would be found all over ordinary text.
const SHORTEST_SECRET: usize = 4;
const SHORTEST_ENCODED: usize = 8;
const SHORTEST_PART: usize = 16;
/// A shorter secret may be a word, and masking a word would ruin files that never held the secret.
const SHORTEST_IN_FILES: usize = 12;
/// Most lines end in a letter that could begin a secret. To show them at once, a start this short
/// is let through when white space follows it. If the secret does go on, the rest is masked.
const HARMLESS_START: usize = 3;
/// While there are server-only secrets, an unfinished word this long waits for its end, whatever it is.
const SHORTEST_HELD_WORD: usize = 8;
/// Bounds what is held back when a possible secret is followed by nothing but padding.
const MOST_HELD: usize = 1 << 20;
/// Searching takes ten times the memory of what is searched.
const LARGEST_PIECE: usize = 256 << 10;
/// A stream holds back as much as its longest secret takes.
const LONGEST_FORM: usize = MOST_HELD;
const UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Knows the secrets, and has no way to give them out.
#[derive(Clone)]
pub struct Redactor {
    forms: Option<Arc<Forms>>,
    masks_shapes: bool,
}

struct Forms {
    /// Those of the secrets that commands are given.
    in_commands: Vec<Vec<u8>>,
    has_server_only: bool,
    finder: Finder,
    longest: usize,
    fragments: Fragments,
}

#[derive(Debug, thiserror::Error)]
#[error("the secrets are too large to search for")]
pub struct TooLarge;

/// Line breaks stay.
fn filled(byte: &u8) -> u8 {
    if byte.is_ascii_control() { *byte } else { FILLER }
}

/// At each alignment, only the characters that the secret alone decides.
fn base64_forms(bytes: &[u8]) -> impl Iterator<Item = String> {
    (0..3).flat_map(move |shift: usize| {
        [&BASE64_NOPAD, &BASE64URL_NOPAD].map(|alphabet| {
            let text = alphabet.encode(&[&[0; 2][..shift], bytes].concat());
            text[(shift * 8).div_ceil(6)..(shift + bytes.len()) * 8 / 6].to_owned()
        })
    })
}

/// A token such as Fly.io's is a scheme and a list, of which each entry works alone.
fn with_parts(secret: &str) -> impl Iterator<Item = &str> {
    let list = secret.split_once(' ').map(|(_, list)| list).filter(|list| !list.contains(char::is_whitespace));
    let parts = list.into_iter().flat_map(|list| list.split(',')).filter(|part| part.len() >= SHORTEST_PART);
    std::iter::once(secret).chain(parts)
}

fn forms_of(secret: &str) -> Vec<Vec<u8>> {
    let bytes = secret.as_bytes();
    let url = percent_encode(bytes, UNRESERVED).to_string();
    let lower_url = url.split('%').enumerate().map(|(index, part)| match part.split_at_checked(2) {
        Some((digits, rest)) if index > 0 => digits.to_ascii_lowercase() + rest,
        _ => part.to_owned(),
    });
    let json = serde_json::Value::from(secret).to_string().trim_matches('"').to_owned();
    let mut encoded = vec![HEXLOWER.encode(bytes), HEXUPPER.encode(bytes), lower_url.collect::<Vec<_>>().join("%")];
    encoded.extend([url.replace("%2F", "/"), url.replace("%20", "+"), url, json.replace('/', "\\/"), json]);
    encoded.extend(base64_forms(bytes));
    encoded.retain(|form| form.len() >= SHORTEST_ENCODED);
    encoded.into_iter().chain([secret.to_owned()]).map(|form| Visible::of(form.as_bytes()).bytes).collect()
}

fn forms_of_all<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Vec<Vec<u8>> {
    let secrets = secrets.into_iter().map(ExposeSecret::expose_secret).filter(|secret| secret.len() >= SHORTEST_SECRET);
    let mut all: Vec<_> =
        secrets.flat_map(with_parts).flat_map(forms_of).filter(|form| form.len() >= SHORTEST_SECRET).collect();
    all.sort();
    all.dedup();
    all
}

impl Redactor {
    /// Masks whole secrets.
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Result<Self, TooLarge> {
        Self::build(Vec::new(), forms_of_all(secrets), Fragments::default())
    }

    pub fn for_files<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Result<Self, TooLarge> {
        Self::new(secrets.into_iter().filter(|secret| secret.expose_secret().len() >= SHORTEST_IN_FILES))
    }

    /// For all that people and models read. Of the secrets `in_commands`, it masks pieces too, as `cut` or a
    /// hex dump prints. Those that are `server_only` are masked only whole, since a masked piece would confirm a guess.
    pub fn for_text(in_commands: &[SecretString], server_only: &[SecretString]) -> Result<Self, TooLarge> {
        let plain = in_commands.iter().map(|secret| Visible::of(secret.expose_secret().as_bytes()).bytes);
        Ok(Self::build(forms_of_all(in_commands), forms_of_all(server_only), Fragments::of(plain))?.with_shapes())
    }

    /// Also masks what has the shape of a secret, such as a private key.
    pub fn with_shapes(self) -> Self {
        Self { masks_shapes: true, ..self }
    }

    fn build(in_commands: Vec<Vec<u8>>, server_only: Vec<Vec<u8>>, fragments: Fragments) -> Result<Self, TooLarge> {
        let all = || in_commands.iter().chain(&server_only);
        let Some(longest) = all().map(Vec::len).max() else { return Ok(Self { forms: None, masks_shapes: false }) };
        let finder = (longest <= LONGEST_FORM).then(|| Finder::new(all().cloned().collect())).ok_or(TooLarge)?;
        let forms = Forms { in_commands, has_server_only: !server_only.is_empty(), finder, longest, fragments };
        Ok(Self { forms: Some(Arc::new(forms)), masks_shapes: false })
    }

    pub fn is_empty(&self) -> bool {
        self.forms.is_none() && !self.masks_shapes
    }

    pub fn stream(&self) -> RedactingStream {
        RedactingStream {
            redactor: self.clone(),
            window: Vec::new(),
            shown: 0,
            open_shape: Vec::new(),
            masking: false,
            has_masked: false,
            same_length: false,
        }
    }

    /// For files and protocols, whose lengths and offsets must stay true. It masks whole secrets only, and holds back
    /// the same number of bytes whatever they are, so it does not tell a guesser that a guess begins well.
    pub fn stream_of_same_length(&self) -> RedactingStream {
        RedactingStream { same_length: true, ..self.stream() }
    }

    pub fn bytes_of_same_length(&self, bytes: &[u8]) -> Vec<u8> {
        self.stream_of_same_length().release(bytes, StreamState::Ended)
    }

    pub fn text(&self, text: &str) -> String {
        let mut stream = self.stream();
        let mut masked = Vec::with_capacity(text.len());
        for piece in text.as_bytes().chunks(LARGEST_PIECE) {
            masked.extend(stream.release_known(piece, StreamState::GoesOn));
        }
        masked.extend(stream.release_known(&[], StreamState::Ended));
        if self.masks_shapes {
            shapes::mask(&mut masked, false);
        }
        String::from_utf8(masked).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
    }
}

impl Forms {
    /// In order, with those that touch merged.
    fn find(&self, readings: &[Visible]) -> Vec<Range<usize>> {
        let mut ranges = Vec::new();
        for Visible { bytes, positions, .. } in readings {
            let found = self.finder.find(bytes).into_iter().chain(self.fragments.find(bytes));
            ranges.extend(found.map(|hit| positions[hit.start]..positions[hit.end - 1] + 1));
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            kept.end = if touches { kept.end.max(next.end) } else { kept.end };
            touches
        });
        ranges
    }

    /// The length of the longest ending that more input could turn into a given secret.
    fn open_ending(&self, bytes: &[u8]) -> usize {
        let could_go_on = |length: &usize| {
            let ending = &bytes[bytes.len() - length..];
            self.in_commands.iter().any(|form| form[0] == ending[0] && form.len() > *length && form.starts_with(ending))
        };
        (1..=self.longest.min(bytes.len())).rev().find(could_go_on).unwrap_or(0).max(self.fragments.open_ending(bytes))
    }
}

/// One stream's state.
pub struct RedactingStream {
    redactor: Redactor,
    /// Input that may yet turn out to be part of a secret.
    window: Vec<u8>,
    /// How much of the window has been dealt with.
    shown: usize,
    /// What has left the window, and may yet take the shape of a secret.
    open_shape: Vec<u8>,
    /// Whether the last thing given out was a mask, which a secret that goes on shares.
    masking: bool,
    has_masked: bool,
    same_length: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum StreamState {
    GoesOn,
    Idle,
    Pauses,
    Ended,
}

impl RedactingStream {
    /// Returns what is now safe to show.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.release(chunk, StreamState::GoesOn)
    }

    /// Gives out what is held back, for a peer that is waiting for it. Should it begin a secret, the rest is masked.
    pub fn flush(&mut self) -> Vec<u8> {
        self.release(&[], StreamState::Pauses)
    }

    /// Gives out an unfinished word that was held only for being one, since no more has come for a while.
    pub fn release_word(&mut self) -> Vec<u8> {
        self.release(&[], StreamState::Idle)
    }

    /// A stream that was cut short may end inside a given secret, so a long unfinished one is masked too.
    pub fn finish(&mut self) -> Vec<u8> {
        self.release(&[], StreamState::Ended)
    }

    pub fn has_masked(&self) -> bool {
        self.has_masked
    }

    fn release(&mut self, chunk: &[u8], input: StreamState) -> Vec<u8> {
        let known = self.release_known(chunk, input);
        if !self.redactor.masks_shapes {
            return known;
        }
        let mut output = std::mem::take(&mut self.open_shape);
        output.extend(known);
        if matches!(input, StreamState::GoesOn | StreamState::Idle) {
            self.open_shape = output.split_off(shapes::open_from(&output));
        }
        self.has_masked |= shapes::mask(&mut output, self.same_length);
        output
    }

    fn release_known(&mut self, chunk: &[u8], input: StreamState) -> Vec<u8> {
        let Some(forms) = &self.redactor.forms else { return chunk.to_vec() };
        self.window.extend_from_slice(chunk);
        let mut output = Vec::with_capacity(self.window.len());
        let clear = if forms.fragments.is_empty() { forms.finder.clear_length(&self.window, forms.longest) } else { 0 };
        if clear > self.shown {
            output.extend_from_slice(&self.window[self.shown..clear]);
            self.window.drain(..clear);
            (self.shown, self.masking) = (0, false);
        }
        let readings = Visible::readings(&self.window);
        let end = self.window.len();
        let open_in = |one: &Visible| if self.same_length { forms.longest } else { forms.open_ending(&one.bytes) };
        let (open, keep_from) = readings.iter().map(|one| (one, open_in(one))).fold((0, end), |all, (one, open)| {
            (open.max(all.0), one.start_of_last(open).min(one.unfinished).min(all.1))
        });
        let giving_up = input == StreamState::Ended || end - keep_from > MOST_HELD;
        let mut secrets = forms.find(&readings);
        if giving_up && !self.same_length && open >= 2 * SHORTEST_ENCODED {
            secrets
                .push(keep_from..self.window.iter().rposition(|byte| is_visible(*byte)).map_or(end, |last| last + 1));
            secrets.sort_by_key(|range| range.start);
        }
        let harmless = open <= HARMLESS_START && self.window.last().is_some_and(u8::is_ascii_whitespace);
        let word = self.window.iter().rev().take(forms.longest).take_while(|byte| byte.is_ascii_graphic()).count();
        let show_to = match () {
            () if giving_up || harmless || input == StreamState::Pauses => end,
            () if input == StreamState::GoesOn && forms.has_server_only && word >= SHORTEST_HELD_WORD => {
                keep_from.min(end - word)
            }
            () => keep_from,
        };

        for secret in
            secrets.into_iter().filter(|secret| secret.start < show_to).chain(std::iter::once(show_to..show_to))
        {
            if secret.start > self.shown {
                output.extend_from_slice(&self.window[self.shown..secret.start]);
                self.masking = false;
            }
            self.has_masked |= !secret.is_empty();
            if self.same_length {
                let hidden = self.window.get(self.shown.max(secret.start)..secret.end).unwrap_or_default();
                output.extend(hidden.iter().map(filled));
            } else if !secret.is_empty() && secret.end > self.shown && !std::mem::replace(&mut self.masking, true) {
                output.extend_from_slice(MASK.as_bytes());
            }
            self.shown = self.shown.max(secret.end);
        }
        // Some of what was shown stays, in case it is the start of a fragment or of a server-only secret.
        let context = if forms.has_server_only { forms.longest } else { HARMLESS_START };
        let earliest = readings.iter().map(|one| one.start_of_last(context)).min().unwrap_or(end);
        let context = earliest.max(end.saturating_sub(2 * context + LONGEST_ESCAPE));
        let done = if giving_up { end } else { keep_from.min(context).min(self.shown) };
        self.window.drain(..done);
        self.shown -= done;
        output
    }
}

#[cfg(test)]
mod tests {
    use data_encoding::{BASE64, BASE64_MIME};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn in_chunks(secret: &str, input: &[u8], sizes: &[usize]) -> String {
        feed(Redactor::for_text(&[secret.into()], &[]).unwrap().stream(), input, sizes)
    }

    fn feed(mut stream: RedactingStream, input: &[u8], sizes: &[usize]) -> String {
        let mut output = Vec::new();
        let mut rest = input;
        let mut sizes = sizes.iter().cycle();
        while !rest.is_empty() {
            let chunk;
            (chunk, rest) = rest.split_at(rest.len().min(*sizes.next().unwrap()));
            output.extend(stream.push(chunk));
        }
        output.extend(stream.finish());
        String::from_utf8_lossy(&output).into_owned()
    }

    /// Each way to print `secret` after `prefix`.
    fn printings(prefix: &str, secret: &str) -> Vec<String> {
        let both = format!("{prefix}{secret}\n");
        let (front, back) = secret.split_at(secret.len() / 2);
        vec![
            BASE64.encode(both.as_bytes()),
            BASE64_MIME.encode(both.as_bytes()),
            BASE64URL_NOPAD.encode(both.as_bytes()),
            HEXLOWER.encode(both.as_bytes()),
            HEXUPPER.encode(both.as_bytes()),
            percent_encode(both.as_bytes(), UNRESERVED).to_string(),
            format!("{front}\x1b[01;31m\x1b[K{back}\x1b[m"),
            secret.chars().flat_map(|c| [c, '\0']).collect(),
            format!("\x1b[{secret}"),
            both,
        ]
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_printing_of_a_secret_gets_through(
            secret in "[A-Za-z0-9][A-Za-z0-9+/=_. -]{40,200}[a-z]",
            prefix in "[a-z:]{0,70}",
            sizes in prop::collection::vec(1usize..90, 1..6),
        ) {
            for printed in printings(&prefix, &secret) {
                let output = in_chunks(&secret, format!("<{printed}>").as_bytes(), &sizes);
                let (before, after) = output.split_once(MASK).unwrap();
                prop_assert!(before.starts_with('<') && after.ends_with('>'), "{output:?}");
                prop_assert!(before.len() <= prefix.len() * 3 + 8 && after.len() <= 12, "{output:?}");

                let stream = Redactor::new([&secret.as_str().into()]).unwrap().stream_of_same_length();
                let filled = feed(stream, printed.as_bytes(), &sizes);
                prop_assert_eq!(filled.len(), printed.len());
                prop_assert!(filled.matches('*').count() >= secret.trim().len() - HARMLESS_START - secret.matches(' ').count(), "{filled:?}");
            }
        }

        #[test]
        fn no_secret_and_no_input_breaks_a_stream(
            secret in r"(\x1b\[m|[ab%,é😀\x00\x1b \n]){0,30}",
            input in prop::collection::vec(prop::sample::select(&b"ab%,\x00\x1b[m \n\xc3\xa9\xff"[..]), 0..200),
            sizes in prop::collection::vec(1usize..40, 1..6),
        ) {
            let secrets = [secret.as_str().into()];
            let printed = [&input[..], secret.as_bytes(), &input].concat();
            for redactor in [Redactor::for_text(&secrets, &[]).unwrap(), Redactor::for_text(&[], &secrets).unwrap()] {
                redactor.text(&feed(redactor.stream(), &printed, &sizes));
                prop_assert_eq!(redactor.bytes_of_same_length(&printed).len(), printed.len());
            }
        }

        #[test]
        fn a_right_guess_at_a_server_only_secret_fares_like_a_wrong_one(secret in "[a-f0-9]{40}", known in 1usize..38) {
            let redactor = Redactor::for_text(&[], &[secret.as_str().into()]).unwrap();
            for mut stream in [redactor.stream(), redactor.stream_of_same_length()] {
                prop_assert!(!String::from_utf8_lossy(&[stream.push(secret.as_bytes()), stream.finish()].concat()).contains(&secret[..8]));
            }
            let fate = |guess: String| {
                let mut streams = [redactor.stream(), redactor.stream_of_same_length()];
                let lengths = streams.each_mut().map(|stream| (stream.push(format!("is {guess}").as_bytes()).len(), stream.finish().len()));
                (lengths, redactor.text(&guess) == guess)
            };
            prop_assert_eq!(fate(secret[..=known].to_owned()), fate(format!("{}z", &secret[..known])));
        }

        #[test]
        fn a_shape_is_masked_however_it_is_cut(sizes in prop::collection::vec(1usize..70, 1..6)) {
            let x = |count| "X".repeat(count);
            let key = |edge| format!("-----{edge} RSA PRIVATE {}-----", "KEY");
            let begin = key("BEGIN");
            let end = key("END");
            let body = x(64);
            let text = format!("a ghp_{} b\n{begin}\n{body}\n{body}\nXX==\n{end}\nsecret_access_key = {}", x(36), x(40));
            let redactor = Redactor::for_text(&[], &[]).unwrap();
            prop_assert_eq!(feed(redactor.stream(), text.as_bytes(), &sizes), redactor.text(&text));
        }

        #[test]
        fn other_bytes_pass_unchanged(input in "[a-f \n\r\x1b\\[;0-9€]{0,300}", sizes in prop::collection::vec(1usize..40, 1..6)) {
            prop_assert_eq!(in_chunks("abc-secret-0123456789", input.as_bytes(), &sizes), input);
        }
    }

    #[test]
    fn neither_numbered_lines_nor_a_missing_scheme_hide_a_secret() {
        let token = "fm2_Zq8vLm3KpXw7Rt2NcYb6HsJd9FgA4eUi";
        let secrets = [SecretString::from(format!("FlyV1 {token},fm2_other"))];
        assert_eq!(Redactor::new(&secrets).unwrap().text(&format!("bad token {token}.")), "bad token [redacted].");

        let encoded = BASE64.encode(format!("x:FlyV1 {token}").as_bytes());
        let swapped: Vec<_> = token.as_bytes().chunks(2).flat_map(|pair| [pair[1], pair[0]]).collect();
        for printed in [format!("1:{}\n2:{}", &encoded[..30], &encoded[30..]), HEXLOWER.encode(&swapped)] {
            let shown = Redactor::for_text(&secrets, &[]).unwrap().text(&printed);
            assert!(shown.replace(MASK, "").len() < 20, "{shown}");
        }
    }

    #[test]
    fn a_secret_is_masked_where_a_long_text_is_cut_into_pieces() {
        let secret = "Zq8vLm3KpXw7Rt2NcYb6HsJd9FgA4eUi";
        let redactor = Redactor::for_text(&[secret.into()], &[]).unwrap();
        for before in (1..=secret.len()).map(|overlap| "-".repeat(LARGEST_PIECE - overlap)) {
            assert_eq!(&redactor.text(&format!("{before}{secret}é"))[before.len()..], "[redacted]é");
        }
    }

    #[test]
    fn a_finished_line_shows_at_once_and_a_secret_cut_short_never_does() {
        let mut stream = Redactor::for_text(&["eyJhbGciOiJSUzI1NiIsImtpZCI6".into()], &[]).unwrap().stream();
        assert_eq!(stream.push(b"done\n"), b"done\n");
        assert_eq!(stream.push(b"token eyJhbGciOiJSUzI1NiIs"), b"token ");
        assert_eq!(stream.finish(), MASK.as_bytes());
    }
}
