//! What a sandbox began with. It lies in the sandbox itself, so that it is shared with a layer and goes back with an undo.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use sandbox_client::{Error, FileIndex, Sandbox};

pub const WORKSPACE: &str = "/workspace";
/// An index of [`WORKSPACE`].
pub const FILES: &str = "/opt/glovebox/baseline";
/// A line for each repository, with its commit and its place.
pub const COMMITS: &str = "/opt/glovebox/baseline-commits";
const LARGEST: usize = 256 << 20;

/// Empty if there is no such file. Then all that the sandbox holds counts as changed.
async fn read(sandbox: &dyn Sandbox, path: &str) -> Result<Vec<u8>, Error> {
    let (mut content, mut whole) = match sandbox.read(path).await {
        Err(Error::NoSuchFile { .. }) => return Ok(Vec::new()),
        other => (other?, Vec::new()),
    };
    while let Some(chunk) = content.try_next().await.map_err(|error| Error::Unreachable(error.to_string()))? {
        whole.extend_from_slice(&chunk);
        if whole.len() > LARGEST {
            return Err(Error::Failed(format!("{path} is too large")));
        }
    }
    Ok(whole)
}

pub async fn files(sandbox: &dyn Sandbox) -> Result<FileIndex, Error> {
    Ok(FileIndex::parse(&read(sandbox, FILES).await?))
}

pub async fn commits(sandbox: &dyn Sandbox) -> Result<String, Error> {
    Ok(String::from_utf8_lossy(&read(sandbox, COMMITS).await?).into_owned())
}

/// Each commit with its place. The sandbox may have altered the list, so only a whole id counts.
pub fn commits_in(list: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_id = |commit: &str| [40, 64].contains(&commit.len()) && commit.bytes().all(|byte| byte.is_ascii_hexdigit());
    list.lines().filter_map(|line| line.split_once(' ')).filter(move |(commit, _)| is_id(commit))
}

async fn write(sandbox: &dyn Sandbox, index: &FileIndex) -> Result<(), Error> {
    let bytes = index.to_bytes();
    sandbox.write(FILES, bytes.len() as u64, stream::iter([Ok(bytes.into())]).boxed()).await
}

pub async fn record(sandbox: &dyn Sandbox) -> Result<(), Error> {
    write(sandbox, &sandbox.index_files(WORKSPACE).await?).await
}

pub fn is_gits_own(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// Adds what has happened in `.git` folders since `before`, which was Glovebox's own doing.
pub async fn absorb_history(sandbox: &dyn Sandbox, FileIndex(before): FileIndex) -> Result<(), Error> {
    let (FileIndex(mut baseline), FileIndex(after)) = tokio::try_join!(files(sandbox), sandbox.index_files(WORKSPACE))?;
    baseline.retain(|path, _| !is_gits_own(path) || after.contains_key(path) || !before.contains_key(path));
    baseline.extend(
        after.into_iter().filter(|(path, file_version)| is_gits_own(path) && before.get(path) != Some(file_version)),
    );
    write(sandbox, &FileIndex(baseline)).await
}
