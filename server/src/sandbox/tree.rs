//! All that lies under a folder of the sandbox, for a search. A call for each file would be slow, so where there are
//! programs, `find` lists the folder and `tar` brings small files in batches.

use std::collections::HashMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use sandbox_client::{Command, Error, Exit, FileKind, ROOT, quoted};
use tokio_util::sync::CancellationToken;

use super::{Result, SandboxError, SandboxHandle, with_timeout};
use crate::clock::with_deadline;

const TIMEOUT: Duration = Duration::from_secs(60);
/// This is about a million names, or a batch of small files.
const LARGEST_OUTPUT: usize = 64 << 20;
const MOST_PROBLEMS: usize = 10;
const NOT_A_FOLDER: u8 = 3;

/// Prints each path with a letter for its kind, and last the complaints. A small file has up to 128 KiB.
const LIST: &str = r#"say='printf "$0%s\0" "$@"'
links='for link; do [ -d "$link" ] && printf "L%s\0" "$link" || printf "F%s\0" "$link"; done'
{ complaints=$(find -H "$@" -name .git -type d -prune -exec bash -c "$say" g {} + -o -type d -exec bash -c "$say" d {} + \
  -o -type f -size -257 -exec bash -c "$say" f {} + -o -type l -exec bash -c "$links" - {} + \
  -o -exec bash -c "$say" F {} + 2>&1 >&3); } 3>&1
printf 'E%s\0' "$complaints""#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryKind {
    SmallFile,
    /// Or a link to one, or something special, which reading it will tell.
    File,
    Folder,
    /// It is not entered.
    GitFolder,
    LinkToFolder,
}

impl EntryKind {
    pub const LINK_TO_FOLDER: &str = "is a link to a folder, which is followed only if it is the `path`";

    pub fn is_folder(self) -> bool {
        !matches!(self, Self::SmallFile | Self::File)
    }
}

pub struct TreeEntry {
    /// From the tree's root.
    pub path: String,
    pub kind: EntryKind,
}

pub struct Tree {
    /// A full path.
    pub root: String,
    /// In the order of their paths.
    pub entries: Vec<TreeEntry>,
    /// What was asked for is no folder, and is the one entry.
    pub is_one_file: bool,
    /// Why entries may be missing.
    pub problems: Vec<String>,
}

impl Tree {
    pub fn path_of(&self, entry: &str) -> String {
        Path::new(&self.root).join(entry).display().to_string()
    }

    /// As a command in `/workspace` would write it.
    pub fn name_of(&self, entry: &str) -> String {
        let path = self.path_of(entry);
        path.strip_prefix("/workspace/").map_or_else(|| path.clone(), str::to_owned)
    }

    pub fn git_remark(&self) -> Option<String> {
        let has_git = self.entries.iter().any(|entry| entry.kind == EntryKind::GitFolder);
        has_git.then(|| "[The .git folders were not searched. `git log -S` searches the history.]".to_owned())
    }
}

impl SandboxHandle<'_> {
    pub async fn tree(&self, path: &str, stop: &CancellationToken) -> Result<Tree> {
        let root: PathBuf = Path::new(&self.absolute(path).await?).components().collect();
        let mut tree =
            Tree { root: root.display().to_string(), entries: Vec::new(), is_one_file: false, problems: Vec::new() };
        let is_folder = match self.pool.backend.capabilities().programs {
            true => self.list_with_find(&mut tree, stop).await?,
            false => with_timeout(TIMEOUT, stop, self.list_by_calls(&mut tree)).await?,
        };
        if !is_folder {
            // This fails if there is no such file.
            with_timeout(TIMEOUT, stop, async { Ok(self.sandbox()?.list(&tree.root).await?) }).await?;
            let name = root.file_name().unwrap_or_default().to_string_lossy().into_owned();
            tree.root = root.parent().unwrap_or(&root).display().to_string();
            tree.entries = vec![TreeEntry { path: name, kind: EntryKind::File }];
            tree.is_one_file = true;
        }
        tree.entries.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(tree)
    }

    /// Runs a script in the tree's root, with no credentials. Its exit is `None` if some output is missing.
    async fn run_in(&self, tree: &Tree, script: &str, stop: &CancellationToken) -> Result<(Vec<u8>, Option<Exit>)> {
        let is_own = ["/workspace", "/opt/glovebox"].iter().any(|own| Path::new(&tree.root).starts_with(own));
        let folder = format!("{}{}", if is_own { ROOT } else { "" }, quoted(&tree.root));
        let script = format!("[ -d {folder} ] || exit {NOT_A_FOLDER}; cd {folder} || exit\n{script}");
        let mut output = Vec::new();
        let (stop, _deadline) = with_deadline(stop, TIMEOUT);
        let mut collect = |bytes: &[u8]| match output.len() < LARGEST_OUTPUT {
            true => output.extend_from_slice(bytes),
            false => stop.cancel(),
        };
        let exit = self.sandbox()?.run(Command::new(script), &mut collect, &stop).await?;
        let is_whole = exit.notices.is_empty() && !stop.is_cancelled();
        Ok((output, is_whole.then_some(exit)))
    }

    async fn list_with_find(&self, tree: &mut Tree, stop: &CancellationToken) -> Result<bool> {
        // On the machine itself the sources are links, which `find` follows only if it is given them.
        let has_links = !self.pool.backend.capabilities().isolated && tree.root == "/workspace";
        let places = if has_links { "shopt -s dotglob nullglob; set -- ./*" } else { "set -- ." };
        let (output, exit) = self.run_in(tree, &format!("{places}\n{LIST}"), stop).await?;
        let output = String::from_utf8_lossy(&output);
        match exit.map(|exit| exit.code) {
            Some(Some(0)) => {}
            Some(Some(NOT_A_FOLDER)) => return Ok(false),
            Some(_) => return Err(Error::Failed(output.chars().take(500).collect()).into()),
            None if stop.is_cancelled() => return Err(SandboxError::Stopped),
            None => {
                tree.problems.push("an unknown number of files, since the listing was cut short; narrow `path`".into())
            }
        }
        for (letter, path) in
            output.split_inclusive('\0').filter_map(|line| line.strip_suffix('\0')?.split_at_checked(1))
        {
            let kind = match letter {
                "f" => EntryKind::SmallFile,
                "F" => EntryKind::File,
                "d" => EntryKind::Folder,
                "g" => EntryKind::GitFolder,
                "L" => EntryKind::LinkToFolder,
                _ => {
                    let more = path.lines().count().saturating_sub(MOST_PROBLEMS);
                    tree.problems.extend(path.lines().take(MOST_PROBLEMS).map(|line| line.chars().take(300).collect()));
                    tree.problems.extend((more > 0).then(|| format!("{more} more places that cannot be listed")));
                    continue;
                }
            };
            tree.entries.extend(path.strip_prefix("./").map(|path| TreeEntry { path: path.to_owned(), kind }));
        }
        Ok(true)
    }

    /// For a backend whose files are in memory, where calls cost little.
    async fn list_by_calls(&self, tree: &mut Tree) -> Result<bool> {
        // Only what is not a folder can be read.
        if self.sandbox()?.read(&tree.root).await.is_ok() {
            return Ok(false);
        }
        let mut folders = vec![PathBuf::new()];
        while let Some(folder) = folders.pop() {
            for file in self.sandbox()?.list(&tree.path_of(&folder.to_string_lossy())).await? {
                let path = folder.join(&file.name);
                let kind = match file.kind {
                    FileKind::Folder if file.name == ".git" => EntryKind::GitFolder,
                    FileKind::Folder => EntryKind::Folder,
                    FileKind::File | FileKind::Link => EntryKind::File,
                };
                tree.entries.push(TreeEntry { path: path.display().to_string(), kind });
                folders.extend((kind == EntryKind::Folder).then_some(path));
            }
        }
        Ok(true)
    }

    /// The content of the small ones among `files`, by path. Any that is missing must be read by itself.
    pub async fn read_small_files(
        &self,
        tree: &Tree,
        files: &[&TreeEntry],
        stop: &CancellationToken,
    ) -> Result<HashMap<String, Bytes>> {
        let small = files.iter().filter(|entry| entry.kind == EntryKind::SmallFile);
        let names: Vec<_> = small.map(|entry| quoted(&format!("./{}", entry.path))).collect();
        if names.len() < 2 || stop.is_cancelled() {
            return Ok(HashMap::new());
        }
        let (output, Some(_)) = self.run_in(tree, &format!("tar -cf - {} 2>/dev/null", names.join(" ")), stop).await?
        else {
            return Ok(HashMap::new());
        };
        let mut archive = tar::Archive::new(&output[..]);
        let entries = archive.entries().into_iter().flatten().map_while(Result::ok);
        let whole = entries.filter(|entry| entry.header().entry_type().is_file()).filter_map(|mut entry| {
            let path = String::from_utf8(entry.path_bytes().into_owned()).ok()?;
            let mut content = Vec::new();
            let is_whole = entry.read_to_end(&mut content).ok()? as u64 == entry.size();
            Some((path.strip_prefix("./")?.to_owned(), content.into())).filter(|_| is_whole)
        });
        Ok(whole.collect())
    }
}
