//! CLIs that are given by URL.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::Duration;

use data_encoding::HEXLOWER;
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

use super::{ProjectError, Result};
use crate::config::{Cli, Outbound};

const TIMEOUT: Duration = Duration::from_secs(600);
const LARGEST: u64 = 2 << 30;
const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
const TAR_MAGIC_AT: usize = 257;

pub fn cached_path(cli: &Cli, cache: &Path) -> PathBuf {
    cache.join(format!("cli-{}-{}", cli.sha256, cli.name))
}

/// Returns the program's place in the cache. Nothing is unpacked before its checksum has matched.
pub async fn fetch(outbound: &Outbound, cli: &Cli, cache: &Path) -> Result<PathBuf> {
    let program = cached_path(cli, cache);
    let Some(url) = cli.url.as_ref().filter(|_| !program.exists()) else { return Ok(program) };
    let failed = |cause: anyhow::Error| ProjectError::Download { name: cli.name.clone(), cause: format!("{cause:#}") };
    let (download, found) = download(outbound, url.0.clone(), cache).await.map_err(failed)?;
    if found != cli.sha256 {
        return Err(ProjectError::Checksum { name: cli.name.clone(), found });
    }
    let name = cli.name.clone();
    let target = program.clone();
    let mut draft = tempfile::NamedTempFile::new_in(cache)?;
    let unpack = tokio::task::spawn_blocking(move || {
        extract(download, &name, draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(target).map(drop)?)
    });
    unpack.await.map_err(io::Error::from)?.map_err(failed)?;
    Ok(program)
}

async fn download(outbound: &Outbound, url: url::Url, cache: &Path) -> anyhow::Result<(File, String)> {
    let response =
        outbound.http()?.build()?.get(url).timeout(TIMEOUT).send().await.and_then(reqwest::Response::error_for_status);
    let mut response = response.map_err(reqwest::Error::without_url)?;
    let mut file = tokio::fs::File::from_std(tempfile::tempfile_in(cache)?);
    let mut hasher = Sha256::new();
    let mut size = 0;
    while let Some(chunk) = response.chunk().await.map_err(reqwest::Error::without_url)? {
        size += chunk.len() as u64;
        anyhow::ensure!(size <= LARGEST, "it is larger than {}", bytesize::ByteSize(LARGEST));
        hasher.update(&chunk);
        file.write_all(&chunk).await?;
    }
    file.flush().await?;
    Ok((file.into_std().await, HEXLOWER.encode(&hasher.finalize())))
}

/// Takes a bare program, or the file called `name` from a tar file; either may be gzipped.
fn extract(mut download: File, name: &str, target: &mut File) -> anyhow::Result<()> {
    download.rewind()?;
    let mut download = BufReader::new(download);
    let mut content: Box<dyn Read> = match download.fill_buf()?.starts_with(GZIP_MAGIC) {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(download).take(LARGEST * 4)),
        false => Box::new(download),
    };
    let mut start = Vec::new();
    content.by_ref().take(512).read_to_end(&mut start)?;
    let mut whole = start.as_slice().chain(content);
    if start.starts_with(b"\x7fELF") || start.starts_with(b"#!") {
        return Ok(io::copy(&mut whole, target).map(drop)?);
    }
    let is_tar = start.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar"));
    anyhow::ensure!(is_tar, "it is not a Linux program, a .tar or a .tar.gz; unpack it yourself, and give its `path`");
    for entry in tar::Archive::new(whole).entries()? {
        let mut entry = entry?;
        let executable = entry.header().entry_type().is_file() && entry.header().mode()? & 0o111 != 0;
        if executable && entry.path()?.file_name().is_some_and(|found| found == name) {
            anyhow::ensure!(io::copy(&mut entry, target)? == entry.size(), "the archive is cut short");
            return Ok(());
        }
    }
    anyhow::bail!("the archive has no executable file called `{name}`; set `name` to the one that it has")
}

#[cfg(test)]
mod properties {
    use std::io::Write;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    const PROGRAM: &[u8] = b"#!/bin/sh\necho it is whole\n";

    fn archive() -> Vec<u8> {
        let mut tar = tar::Builder::new(Vec::new());
        for path in ["README".to_owned(), format!("{}/tool", "long".repeat(40))] {
            let mut header = tar::Header::new_gnu();
            header.set_size(PROGRAM.len() as u64);
            header.set_mode(0o755);
            tar.append_data(&mut header, path, PROGRAM).unwrap();
        }
        tar.into_inner().unwrap()
    }

    fn extracted(download: &[u8]) -> Option<Vec<u8>> {
        let mut source = tempfile::tempfile().unwrap();
        let mut target = tempfile::tempfile().unwrap();
        let mut content = Vec::new();
        source.write_all(download).unwrap();
        extract(source, "tool", &mut target).ok()?;
        target.rewind().unwrap();
        target.read_to_end(&mut content).unwrap();
        Some(content)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() })]

        #[test]
        fn a_damaged_archive_gives_an_error_or_a_program_of_the_right_size(
            damage in prop::collection::vec((0usize..2600, any::<u8>()), 0..3),
            length in 2400usize..2700,
            is_gzipped: bool,
            gzip_damage: (prop::sample::Index, u8),
        ) {
            let mut download = archive();
            damage.iter().for_each(|(at, byte)| download[*at] = *byte);
            download.truncate(length);
            if is_gzipped {
                flate2::read::GzEncoder::new(&std::mem::take(&mut download)[..], Default::default()).read_to_end(&mut download)?;
            }
            let program = extracted(&download);
            prop_assert!(program.is_some() || !damage.is_empty() || length < 2560 + PROGRAM.len());
            prop_assert!(program.is_none_or(|program| program.len() == PROGRAM.len()));
            *gzip_damage.0.get_mut(&mut download) = gzip_damage.1;
            prop_assert!(extracted(&download).is_none_or(|program| program.len() == PROGRAM.len()));
        }
    }
}
