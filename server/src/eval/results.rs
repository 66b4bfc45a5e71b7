//! The attempts that have been made, each in a file of its own, so that a run can go on after any interruption.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::case::Case;
use crate::event::{Event, Reason, Usage};

#[derive(Serialize, Deserialize)]
pub struct Attempt {
    pub case: String,
    /// Of the case's files at that time.
    pub digest: String,
    pub number: u16,
    pub reward: f64,
    pub ending: Reason,
    pub timed_out: bool,
    pub calls: usize,
    pub usage: Usage,
    /// Of the agent's turn.
    pub seconds: f64,
    pub verifier_output: String,
}

#[derive(Serialize, Deserialize)]
struct File<A, E> {
    attempt: A,
    events: E,
}

pub struct Results {
    pub folder: PathBuf,
    /// By the name of its file.
    attempts: HashMap<String, Attempt>,
}

fn file_name(case: &str, digest: &str, number: u16) -> String {
    format!("{:.100}-{digest}-{number}.json", case.replace('/', "_"))
}

impl Results {
    /// With `is_fresh`, earlier attempts are moved to a folder beside the new ones.
    pub fn open(run_folder: &Path, is_fresh: bool) -> anyhow::Result<Self> {
        let folder = run_folder.join("attempts");
        let mut attempts = HashMap::new();
        if is_fresh && folder.exists() {
            fs::rename(&folder, run_folder.join(format!("attempts-until-{}", crate::clock::now())))?;
        }
        crate::private::create_folder(&folder)?;
        for entry in fs::read_dir(&folder)? {
            // One that is damaged is made again.
            let Ok(File::<Attempt, serde::de::IgnoredAny> { attempt, .. }) =
                serde_json::from_slice(&fs::read(entry?.path())?)
            else {
                continue;
            };
            attempts.insert(file_name(&attempt.case, &attempt.digest, attempt.number), attempt);
        }
        Ok(Self { folder, attempts })
    }

    pub fn get(&self, case: &Case, number: u16) -> Option<&Attempt> {
        self.attempts.get(&file_name(&case.name, &case.digest, number))
    }

    pub fn add(&mut self, attempt: Attempt, events: &[Event]) -> anyhow::Result<()> {
        let name = file_name(&attempt.case, &attempt.digest, attempt.number);
        let mut file = fs::File::create(self.folder.join(&name))?;
        file.write_all(&serde_json::to_vec_pretty(&File { attempt: &attempt, events })?)?;
        self.attempts.insert(name, attempt);
        Ok(file.sync_all()?)
    }
}
