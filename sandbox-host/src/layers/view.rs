//! Looks up names in a stack of layers the way that overlayfs does, without mounting it.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use rustix::fs::{FileType, Stat};

use super::folder::{Folder, is_whiteout, kind};
use crate::machine::Privilege;

/// Marks a folder that hides the layers under it.
pub fn opaque_attribute(privilege: Privilege) -> &'static str {
    match privilege {
        Privilege::Root => "trusted.overlay.opaque",
        Privilege::Rootless => "user.overlay.opaque",
    }
}

/// Holds a renamed folder's old path. Only root's mounts write or follow it.
pub const REDIRECT_ATTRIBUTE: &str = "trusted.overlay.redirect";

pub struct View {
    roots: Vec<Rc<Folder>>,
    privilege: Privilege,
}

/// A folder as the sandbox sees it.
#[derive(Default)]
pub struct Merged {
    /// The layers' folders that make it up, topmost first, each with its layer's index.
    pub parts: Vec<(usize, Rc<Folder>)>,
    /// The path at which layers under this view would add to it.
    pub continues_at: Option<PathBuf>,
}

pub enum Node {
    /// With no parts, the view has nothing under this name.
    Folder(Merged),
    Whiteout,
    Leaf {
        parent: Rc<Folder>,
        stat: Stat,
    },
}

impl Node {
    pub fn exists(&self) -> bool {
        match self {
            Self::Folder(folder) => !folder.parts.is_empty(),
            Self::Whiteout => false,
            Self::Leaf { .. } => true,
        }
    }
}

impl Merged {
    pub fn names(&self) -> io::Result<BTreeSet<OsString>> {
        let mut names = BTreeSet::new();
        for (_, part) in &self.parts {
            names.extend(part.names()?);
        }
        Ok(names)
    }
}

impl View {
    pub fn open(home: &Path, layers: impl Iterator<Item = PathBuf>, privilege: Privilege) -> io::Result<Self> {
        let roots = layers.map(|layer| Folder::open(&home.join(layer)).map(Rc::new)).collect::<io::Result<_>>()?;
        Ok(Self { roots, privilege })
    }

    pub fn folder_at(&self, path: &Path) -> io::Result<Merged> {
        self.resolve(0, path)
    }

    fn resolve(&self, first_layer: usize, path: &Path) -> io::Result<Merged> {
        let parts = self.roots.iter().cloned().enumerate().skip(first_layer).collect();
        let mut folder = Merged { parts, continues_at: Some("/".into()) };
        for name in path.components().filter(|name| matches!(name, Component::Normal(_))) {
            match self.look_up(&folder, name.as_os_str())? {
                Node::Folder(child) => folder = child,
                Node::Whiteout | Node::Leaf { .. } => return Ok(Merged::default()),
            }
        }
        Ok(folder)
    }

    pub fn look_up(&self, folder: &Merged, name: &OsStr) -> io::Result<Node> {
        let mut name = name.to_owned();
        let mut parts = Vec::new();
        for (layer, parent) in &folder.parts {
            let Some(stat) = parent.stat(&name)? else { continue };
            if kind(&stat) != FileType::Directory {
                return Ok(match parts.is_empty() {
                    true if is_whiteout(&stat) => Node::Whiteout,
                    true => Node::Leaf { parent: parent.clone(), stat },
                    false => Node::Folder(Merged { parts, continues_at: None }),
                });
            }
            let Some(child) = parent.child(&name)?.map(Rc::new) else { continue };
            parts.push((*layer, child.clone()));
            if child.attribute(opaque_attribute(self.privilege))?.is_some_and(|value| value == b"y") {
                return Ok(Node::Folder(Merged { parts, continues_at: None }));
            }
            let Some(old) = child.attribute(REDIRECT_ATTRIBUTE)? else { continue };
            let old = PathBuf::from(OsString::from_vec(old));
            if old.is_absolute() {
                let rest = self.resolve(layer + 1, &old)?;
                parts.extend(rest.parts);
                return Ok(Node::Folder(Merged { parts, continues_at: rest.continues_at }));
            }
            name = old.file_name().unwrap_or(&name).to_owned();
        }
        Ok(Node::Folder(Merged { parts, continues_at: folder.continues_at.as_ref().map(|path| path.join(name)) }))
    }
}
