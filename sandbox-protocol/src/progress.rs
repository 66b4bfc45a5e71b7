//! How far a long copy has come, in lines that suit both a terminal and a log.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use bytesize::ByteSize;

const LONGEST_SILENCE: Duration = Duration::from_secs(5);

/// It says something at each tenth of the way, and every few seconds.
pub struct Progress<F> {
    what: String,
    done: u64,
    total: u64,
    said_at: Instant,
    say: F,
}

impl<F: FnMut(&str)> Progress<F> {
    /// `total` is in bytes, and may be an estimate.
    pub fn new(what: impl Into<String>, total: u64, say: F) -> Self {
        Self { what: what.into(), done: 0, total, said_at: Instant::now(), say }
    }

    pub fn advance_to(&mut self, done: u64) {
        let percent = |done: u64| done.min(self.total) * 100 / self.total.max(1);
        if percent(done) / 10 > percent(self.done) / 10 || self.said_at.elapsed() >= LONGEST_SILENCE {
            (self.say)(&format!("{}: {}% of {}", self.what, percent(done), ByteSize(self.total)));
            self.said_at = Instant::now();
        }
        self.done = done;
    }

    pub fn advance(&mut self, bytes: usize) {
        self.advance_to(self.done + bytes as u64);
    }

    pub fn of_reading(self, reader: impl Read) -> impl Read {
        Counted(reader, self)
    }
}

struct Counted<R, F>(R, Progress<F>);

impl<R: Read, F: FnMut(&str)> Read for Counted<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| self.1.advance(*count))
    }
}
