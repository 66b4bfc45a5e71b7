//! The server's side of the gate. The sandbox host's gateway asks about all that leaves a sandbox, and this answers.

mod judge;
mod reads;
mod rules;
mod sensitive;

use sandbox_client::secrets::{self, Traffic, Verdict};
use tokio::sync::mpsc;

pub use self::judge::{Judge, Origin};
use self::rules::Class;
use crate::config::{self, Writes};

const QUEUE: usize = 64;
const MOST_NOTES: usize = 10;

/// The server's end of its line to the gateway.
pub struct Line {
    traffic: mpsc::Receiver<Traffic>,
    verdicts: mpsc::Sender<Verdict>,
}

pub fn line() -> (secrets::Judge, Line) {
    let ((reports, traffic), (verdicts, rulings)) = (mpsc::channel(QUEUE), mpsc::channel(QUEUE));
    (secrets::Judge { traffic: reports, verdicts: rulings }, Line { traffic, verdicts })
}

impl Line {
    /// The gateway has fewer questions open than the queue holds, so this fails only once it is gone.
    fn answer(&self, id: u64, refusal: Option<&str>) {
        self.verdicts.try_send(Verdict { id, refusal: refusal.map(str::to_owned) }).ok();
    }

    /// For a project's `setup`, where nobody can be asked. Returns notes on what was refused.
    pub async fn refuse_writes(mut self, project: &config::Project) -> Vec<String> {
        let (why, mut notes) = ("nobody can approve it during `setup`; see the setting `pass_through`", Vec::new());
        while let Some(traffic) = self.traffic.recv().await {
            let (id, class, what) = match traffic {
                Traffic::Asked(request) => {
                    let class = rules::assess(&request, project, &[]).class;
                    (request.id, class, format!("{} {}{}", request.method, request.origin, request.target))
                }
                Traffic::Connecting { id, destination, .. } => {
                    (id, Class::Opaque, format!("A connection to {destination}"))
                }
                Traffic::Withdrawn { .. } | Traffic::Answered { .. } => continue,
            };
            let passes = class == Class::Read || project.writes_with(None) == Writes::Allow;
            notes.extend((!passes && notes.len() < MOST_NOTES).then(|| format!("{what} was refused: {why}.")));
            self.answer(id, (!passes).then_some(why));
        }
        notes
    }
}

/// What the user approves must not be able to hide or reorder its own text.
pub fn legible(text: &str) -> String {
    let deceptive = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace("\r\n", "\n").replace(deceptive, "\u{fffd}")
}
