//! The files that the host lays over the base system.

use std::fs;
use std::io;
use std::net::Ipv4Addr;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::private_files::is_public;

pub const HOSTNAME: &str = "sandbox";
/// Where the gateway answers DNS inside each sandbox.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(127, 0, 0, 53);

/// What programs in `/usr` need from `/etc`. None of it says anything about the machine's users
/// or network.
const PUBLIC_SETTINGS: [&str; 21] = [
    "alternatives",
    "ca-certificates",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "ld.so.conf",
    "ld.so.conf.d",
    "localtime",
    "manpath.config",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs/ca-bundle.crt",
    "pki/tls/openssl.cnf",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// Writes what every sandbox needs, whatever its base.
pub fn write_common(root: &Path) -> io::Result<()> {
    // As folders of a higher layer, the mount points replace any symlink that a base has there.
    for folder in ["dev", "etc", "proc", "root", "sys", "tmp", "usr"] {
        fs::create_dir_all(root.join(folder))?;
    }
    fs::set_permissions(root.join("tmp"), fs::Permissions::from_mode(0o1777))?;
    fs::write(root.join("etc/hostname"), format!("{HOSTNAME}\n"))?;
    fs::write(root.join("etc/hosts"), format!("127.0.0.1 localhost {HOSTNAME}\n::1 localhost\n"))?;
    fs::write(root.join("etc/resolv.conf"), format!("nameserver {RESOLVER}\noptions attempts:1\n"))?;
    fs::write(root.join("etc/nsswitch.conf"), "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n")
}

/// Writes the rest of a system around the machine's `/usr`.
pub fn write_around_usr(root: &Path, hidden: &[PathBuf]) -> io::Result<()> {
    for folder in ["home", "opt", "run", "srv", "var/cache", "var/lib", "var/log", "var/tmp"] {
        fs::create_dir_all(root.join(folder))?;
    }
    fs::set_permissions(root.join("var/tmp"), fs::Permissions::from_mode(0o1777))?;
    let users = "root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534:nobody:/nonexistent:/usr/sbin/nologin\n";
    fs::write(root.join("etc/passwd"), users)?;
    fs::write(root.join("etc/group"), "root:x:0:\nnogroup:x:65534:\n")?;
    symlink("../proc/self/mounts", root.join("etc/mtab"))?;
    for name in ["bin", "sbin", "lib", "lib32", "lib64"] {
        if let Ok(target) = fs::read_link(Path::new("/").join(name)) {
            symlink(target, root.join(name))?;
        }
    }
    let runtimes = fs::read_dir("/etc")?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let runtimes = runtimes.filter(|name| name.starts_with("java-") || name.starts_with("python3"));
    for name in PUBLIC_SETTINGS.map(str::to_owned).into_iter().chain(runtimes) {
        copy_public(&Path::new("/etc").join(&name), &root.join("etc").join(&name), hidden)?;
    }
    Ok(())
}

fn copy_public(source: &Path, target: &Path, hidden: &[PathBuf]) -> io::Result<()> {
    let Some(metadata) = fs::symlink_metadata(source).ok().filter(is_public) else { return Ok(()) };
    if hidden.iter().any(|path| path == source) {
        return Ok(());
    }
    if let Some(parent) = target.parent() {
        fs::create_dir_all(parent)?;
    }
    if metadata.is_symlink() {
        symlink(fs::read_link(source)?, target)?;
    } else if metadata.is_file() {
        fs::copy(source, target)?;
    } else if metadata.is_dir() {
        for entry in fs::read_dir(source)? {
            let name = entry?.file_name();
            copy_public(&source.join(&name), &target.join(&name), hidden)?;
        }
    }
    Ok(())
}
