//! The refs that a push moves, and the commits that it brings.

use std::collections::{HashMap, HashSet};
use std::io::Read;

use flate2::bufread::ZlibDecoder;
use sandbox_protocol::gate::Request;
use sha1::{Digest, Sha1};
use sha2::Sha256;

use super::{Description, listed, short};
use crate::gate::classify_http::header;

const COMMIT: u8 = 1;
const LARGEST_COMMIT: u64 = 64 << 10;
const MOST_COMMITS: usize = 200;
const SHA1_DIGITS: usize = 40;
const PACK_HEADER: usize = 12;

struct Update<'a> {
    old: &'a str,
    new: &'a str,
    name: &'a str,
}

struct Commit {
    parents: Vec<String>,
    subject: String,
    author: String,
}

/// Takes the list of updates off the front. `None` unless all of it is there, and is nothing else.
fn updates<'a>(body: &mut &'a [u8]) -> Option<Vec<Update<'a>>> {
    let mut all = Vec::new();
    loop {
        let length = usize::from_str_radix(str::from_utf8(body.split_off(..4)?).ok()?, 16).ok()?;
        if length == 0 {
            return Some(all);
        }
        let line = str::from_utf8(body.split_off(..length.checked_sub(4)?)?).ok()?;
        match Vec::from_iter(line.split('\0').next()?.trim_end().split(' '))[..] {
            ["shallow", _] => {}
            [old, new, name] if old.len() >= SHA1_DIGITS && new.len() == old.len() => {
                all.push(Update { old, new, name })
            }
            _ => return None,
        }
    }
}

/// A pack begins with its commits. This ends at the first other object, or where the start of the body does.
fn commits(mut pack: &[u8], id_length: usize) -> HashMap<String, Commit> {
    let mut next = || {
        let header =
            pack.split_off(..=pack.iter().position(|byte| *byte < 0x80)?).filter(|header| header[0] >> 4 & 7 == COMMIT);
        let mut decoder = ZlibDecoder::new(header.map(|_| &mut pack)?).take(LARGEST_COMMIT);
        let mut content = Vec::new();
        decoder.read_to_end(&mut content).ok()?;
        let object = [format!("commit {}\0", content.len()).as_bytes(), &content].concat();
        let id = if id_length == SHA1_DIGITS {
            format!("{:x}", Sha1::digest(object))
        } else {
            format!("{:x}", Sha256::digest(object))
        };
        let text = String::from_utf8_lossy(&content);
        let (head, message) = text.split_once("\n\n").unwrap_or((&text, ""));
        // To git, only the lines right after the tree are parents.
        let parents = head.lines().skip(1).map_while(|line| line.strip_prefix("parent ")).map(str::to_owned).collect();
        let author = head.lines().find_map(|line| line.strip_prefix("author ")?.split(" <").next()).unwrap_or_default();
        Some((
            id,
            Commit { parents, subject: short(message.lines().next().unwrap_or_default()), author: short(author) },
        ))
    };
    std::iter::from_fn(&mut next).take(MOST_COMMITS).collect()
}

/// The commits that the pack has from `new` backwards, and whether they lead to `old`.
fn history<'a>(commits: &'a HashMap<String, Commit>, Update { old, new, .. }: &Update<'a>) -> (Vec<String>, bool) {
    let mut lines = Vec::new();
    let mut seen = HashSet::new();
    let mut next = vec![*new];
    while let Some(id) = next.pop() {
        if let (true, Some(Commit { parents, subject, author })) = (seen.insert(id) && id != *old, commits.get(id)) {
            lines.push(format!("  {id:.8} {subject} ({author})\n"));
            next.extend(parents.iter().rev().map(String::as_str));
        }
    }
    (lines, seen.contains(old))
}

pub fn describe(request: &Request) -> Option<Description> {
    let repository = request.path().strip_suffix("/git-receive-pack")?;
    let is_push =
        request.method == "POST" && !request.target.contains('?') && header(request, "content-encoding").is_empty();
    let mut body = &request.body_start[..];
    let updates = updates(&mut body).filter(|updates| is_push && !updates.is_empty())?;
    let start = body.windows(4).position(|start| start == b"PACK");
    let pack = start.and_then(|start| body.get(start + PACK_HEADER..));
    // A forge may do anything on an option, such as a merge.
    let has_options = !body.is_empty() && start != Some(0);
    let commits = commits(pack.unwrap_or_default(), updates[0].old.len());
    let mut sentences = Vec::new();
    let mut detail = String::new();
    let mut only_adds = true;
    for update in &updates {
        let (lines, is_ahead) = history(&commits, update);
        let name = short(update.name.strip_prefix("refs/heads/").unwrap_or(update.name));
        let [is_new, is_deleted] = [update.old, update.new].map(|id| id.bytes().all(|digit| digit == b'0'));
        sentences.push(match lines.len() {
            _ if is_deleted => format!("Delete {name}"),
            _ if is_new => format!("Create {name}"),
            1 if is_ahead => format!("Push 1 commit to {name}"),
            count if is_ahead => format!("Push {count} commits to {name}"),
            _ => format!("Move {name}, which may drop commits from it"),
        });
        only_adds &= is_new || is_ahead && !is_deleted;
        detail.push_str(&format!("{}: {:.8} → {:.8}\n{}", update.name, update.old, update.new, lines.concat()));
    }
    if has_options {
        sentences.push("Apply the push options in the body".into());
        only_adds = false;
    }
    let names = Vec::from_iter(updates.iter().map(|update| update.name)).join(", ");
    Some(Description {
        what: format!("{} in {}", listed(&sentences, "; "), short(repository.trim_start_matches('/'))),
        detail,
        scope: only_adds
            .then(|| format!("any push that only adds commits to {names} of {}{repository}", request.origin)),
    })
}

#[cfg(test)]
mod properties {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_pack_hides_a_ref_or_passes_for_a_fast_forward(
            pack in prop::collection::vec(prop_oneof![Just(0x78), Just(0x10), any::<u8>()], 0..60),
            cut in 0..200usize,
        ) {
            let line = format!("{} {} refs/heads/main", "a".repeat(40), "b".repeat(40));
            let mut body_start = [format!("{:04x}{line}0000PACK", line.len() + 4).as_bytes(), &pack].concat();
            body_start.truncate(cut);
            let request = Request { method: "POST".into(), target: "/r/git-receive-pack".into(), body_start, ..Request::default() };
            let expected = cut.checked_sub(line.len() + 8).map(|after_refs| {
                // A part of the word PACK cannot be told from an option.
                let options = if (1..4).contains(&after_refs) { "; Apply the push options in the body" } else { "" };
                format!("Move main, which may drop commits from it{options} in r")
            });
            prop_assert_eq!(describe(&request).map(|description| description.what), expected);
        }
    }
}
