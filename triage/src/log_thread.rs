//! Groups entries on a thread of its own, while the next ones are read.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use crate::logs::{Entry, Logs};

const BATCH_BYTES: usize = 256 << 10;
const MOST_WAITING: usize = 4;

#[derive(Default)]
struct Batch {
    file: Arc<str>,
    /// The two texts of each entry, one after the other.
    texts: String,
    /// Each without its texts, and with their lengths.
    entries: Vec<(Entry<'static>, [usize; 2])>,
}

pub struct LogThread {
    open: Batch,
    batches: SyncSender<Batch>,
    thread: JoinHandle<io::Result<Logs>>,
}

impl LogThread {
    pub fn start() -> io::Result<Self> {
        let (batches, waiting) = sync_channel::<Batch>(MOST_WAITING);
        let group = move || {
            let mut logs = Logs::new();
            for Batch { file, texts, entries } in waiting {
                let mut rest = texts.as_str();
                for (entry, lengths) in entries {
                    let [text, raw] = lengths.map(|length| {
                        let own;
                        (own, rest) = rest.split_at(length);
                        own
                    });
                    logs.add(&file, &Entry { text, raw, ..entry })?;
                }
            }
            Ok(logs)
        };
        Ok(Self { open: Batch::default(), batches, thread: thread::Builder::new().spawn(group)? })
    }

    pub fn add(&mut self, file: &Arc<str>, entry: &Entry<'_>) {
        if self.open.texts.len() + size_of_val(&self.open.entries[..]) > BATCH_BYTES
            || !Arc::ptr_eq(&self.open.file, file)
        {
            let next = Batch { file: file.clone(), texts: String::with_capacity(BATCH_BYTES), entries: Vec::new() };
            // If the thread has failed, `finish` says why.
            self.batches.send(std::mem::replace(&mut self.open, next)).ok();
        }
        let Entry { at, line_number, level, duration, text, raw } = *entry;
        self.open.texts.extend([text, raw]);
        self.open
            .entries
            .push((Entry { at, line_number, level, duration, text: "", raw: "" }, [text.len(), raw.len()]));
    }

    pub fn finish(self) -> io::Result<Logs> {
        self.batches.send(self.open).ok();
        drop(self.batches);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}
