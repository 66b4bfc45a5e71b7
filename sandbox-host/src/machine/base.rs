//! The bottom of every sandbox's stack: the system, and a generated layer over it.
//!
//! The system is mounted at `system/` in the data folder. The generated layer, `base/`, holds `/etc`
//! and a whiteout for each thing that must stay hidden.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use rustix::fs::{CWD, FileType, Mode};
use sandbox_protocol::Progress;
use walkdir::WalkDir;

use super::private_files::find_private;
use super::purge::purge;
use super::{Paths, Privilege, bind_read_only, etc};
use crate::error::{Context, StartError, SystemError};
use crate::options::Options;

pub struct Base {
    pub warning: Option<String>,
    /// Whether the system is a whole root, as opposed to the machine's `/usr`.
    whole_root: bool,
    source: PathBuf,
    /// It lacks the mounts below `source`, and so shows the files that those cover.
    mounted: PathBuf,
    layer: PathBuf,
    hidden: Vec<PathBuf>,
    privilege: Privilege,
    masked: OnceLock<Result<(), String>>,
}

impl Base {
    pub(super) fn prepare(paths: &Paths, privilege: Privilege, options: &Options) -> Result<Self, StartError> {
        let source = match &options.base {
            Some(base) => whole_root(base, paths, privilege)?,
            None if Path::new("/bin").is_symlink() => PathBuf::from("/usr"),
            None => return Err(StartError::Base("this machine keeps programs outside /usr; set `base`".into())),
        };
        let hidden = options.hide.iter().chain([&paths.root]).filter_map(|path| path.canonicalize().ok());
        let mounted = paths.root.join("system");
        let base = Self {
            warning: mount_system(&source, &mounted, privilege)?,
            whole_root: options.base.is_some(),
            hidden: hidden.filter(|path| !source.starts_with(path)).collect(),
            layer: paths.root.join("base"),
            masked: OnceLock::new(),
            source,
            mounted,
            privilege,
        };
        base.generate().context("generate the base layer")?;
        Ok(base)
    }

    /// The folders under the root and under `/usr`, topmost first, relative to the data folder.
    pub fn folders(&self) -> [&'static [&'static str]; 2] {
        match self.whole_root {
            true => [&["base/r", "system"], &["base/u", "system/usr"]],
            false => [&["base/r"], &["base/u", "system"]],
        }
    }

    fn generate(&self) -> io::Result<()> {
        purge(&self.layer)?;
        fs::create_dir_all(self.layer.join("u"))?;
        etc::write_common(&self.layer.join("r"))?;
        if !self.whole_root {
            etc::write_around_usr(&self.layer.join("r"), &self.hidden)?;
        }
        self.give_to_sandbox_user()
    }

    fn give_to_sandbox_user(&self) -> io::Result<()> {
        for entry in WalkDir::new(&self.layer) {
            self.privilege.give_to_sandbox(entry?.path())?;
        }
        Ok(())
    }

    /// Hides what is private, the first time that it is called; later callers wait for that.
    /// A cold disk makes it slow, so it runs after start-up and before any sandbox's first mount.
    pub fn ensure_masked(&self) -> Result<(), SystemError> {
        let outcome = self.masked.get_or_init(|| self.mask().map_err(|error| error.to_string()));
        outcome.clone().map_err(io::Error::other).context("hide the base system's private files")
    }

    fn mask(&self) -> io::Result<()> {
        let found = if self.whole_root { Vec::new() } else { find_private(&self.mounted)? };
        let found = found.iter().filter_map(|path| path.strip_prefix(&self.mounted).ok());
        let hidden = self.hidden.iter().filter_map(|path| path.strip_prefix(&self.source).ok());
        let mut private = Vec::from_iter(found.chain(hidden));
        // Sorted, so that a folder comes right before all that it already hides.
        private.sort();
        private.dedup_by(|inner, outer| inner.starts_with(outer));
        for relative in private {
            let whiteout = match relative.strip_prefix("usr") {
                _ if !self.whole_root => self.layer.join("u").join(relative),
                Ok(inside_usr) => self.layer.join("u").join(inside_usr),
                Err(_) => self.layer.join("r").join(relative),
            };
            fs::create_dir_all(whiteout.parent().unwrap_or(&self.layer))?;
            rustix::fs::mknodat(CWD, &whiteout, FileType::CharacterDevice, Mode::empty(), 0)?;
        }
        self.give_to_sandbox_user()
    }
}

/// Returns a warning if the sandbox's root will not own the system.
fn mount_system(source: &Path, target: &Path, privilege: Privilege) -> Result<Option<String>, StartError> {
    fs::create_dir_all(target).context("create the base system's mount point")?;
    if privilege == Privilege::Root {
        let id_map = privilege.id_map().context("create a user namespace");
        let id_map = id_map.map_err(|error| super::cannot_isolate(&error, privilege))?;
        if bind_read_only(source, target, Some(id_map.as_fd())).is_ok() {
            return Ok(None);
        }
    }
    bind_read_only(source, target, None).map_err(|error| {
        StartError::Base(format!("{error}. Without root, nothing may be mounted below it; set `base` to another"))
    })?;
    let owner = fs::metadata(target).context("inspect the base system")?.uid();
    let advice = match privilege {
        Privilege::Root => "its filesystem or this kernel cannot map ids",
        Privilege::Rootless => "another user owns them; `scripts/build-base` builds a writable system for `base`",
    };
    Ok((owner != privilege.sandbox_root()).then(|| format!("system files are read-only in sandboxes: {advice}")))
}

fn whole_root(base: &Path, paths: &Paths, privilege: Privilege) -> Result<PathBuf, StartError> {
    let problem = |what: &dyn std::fmt::Display| StartError::Base(format!("{}: {what}", base.display()));
    let found = base.canonicalize().map_err(|error| problem(&error))?;
    let root = match found.is_dir() {
        true => found,
        false => {
            unpack_once(&found, paths, privilege).map_err(|error| problem(&format!("not a tar file ({error})")))?
        }
    };
    if root.parent().is_none() {
        return Err(problem(&"the machine's own root would expose its homes; leave `base` unset to use its /usr"));
    }
    match fs::symlink_metadata(root.join("usr")) {
        Ok(usr) if usr.is_dir() => Ok(root),
        _ => Err(problem(&"it has no usr folder; use a root filesystem, as from `docker export` (not `docker save`)")),
    }
}

fn unpack_once(tarball: &Path, paths: &Paths, privilege: Privilege) -> io::Result<PathBuf> {
    const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
    let root = paths.root.join("unpacked");
    let stamp_file = paths.root.join("unpacked.stamp");
    let metadata = fs::metadata(tarball)?;
    let stamp = format!("{} {} {:?}", tarball.display(), metadata.len(), metadata.modified()?);
    if fs::read_to_string(&stamp_file).is_ok_and(|known| known == stamp) {
        return Ok(root);
    }
    tracing::info!("unpacking the base system from {}", tarball.display());
    purge(&stamp_file)?;
    purge(&root)?;
    fs::create_dir(&root)?;
    let progress = Progress::new("unpacking the base system", metadata.len(), |line| tracing::info!("{line}"));
    let mut file = BufReader::new(progress.of_reading(File::open(tarball)?));
    let reader: Box<dyn Read> = match file.fill_buf()?.starts_with(&GZIP_MAGIC) {
        true => Box::new(flate2::bufread::MultiGzDecoder::new(file)),
        false => Box::new(file),
    };
    let mut archive = tar::Archive::new(reader);
    archive.set_preserve_permissions(true);
    archive.set_preserve_ownerships(privilege == Privilege::Root);
    archive.unpack(&root)?;
    rustix::fs::syncfs(File::open(&root)?)?;
    fs::write(stamp_file, stamp)?;
    Ok(root)
}
