//! The files of a folder that its owner is unlikely to mean for the whole team.

use std::fs::{File, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::credentials::KEY_FILE;

const NAMES: [&str; 19] = [
    ".aws",
    ".azure",
    ".docker",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".vault-token",
    "glovebox.db",
    "glovebox.db-wal",
    "id_dsa",
    "id_ecdsa",
    "id_ed25519",
    "id_rsa",
    "kubeconfig",
    KEY_FILE,
];
const ENDINGS: [&str; 9] =
    [".env", ".envrc", ".jks", ".kubeconfig", ".p12", ".pfx", ".tfstate", ".tfstate.backup", ".tfvars"];
const TEMPLATE_ENDINGS: [&str; 5] = [".defaults", ".dist", ".example", ".sample", ".template"];
const SOURCE_ENDINGS: [&str; 4] = ["js", "ts", "py", "md"];
/// A file with such an ending is a secret if it holds those words.
const TELLING_WORDS: [(&str, &str); 4] =
    [(".pem", "PRIVATE KEY"), (".key", "PRIVATE KEY"), (".npmrc", "_auth"), (".json", "-----BEGIN PRIVATE KEY")];
const LARGEST_READ: u64 = 16 << 10;

/// Such as `.env.local`, `.env-prod` and `app.env.bak`, but not `.environment` or `vite.env.ts`.
fn is_of_env_family(name: &str) -> bool {
    let goes_on = name.strip_prefix(".env").is_some_and(|rest| !rest.starts_with(char::is_alphabetic));
    goes_on || name.split_once(".env.").is_some_and(|(_, rest)| !SOURCE_ENDINGS.iter().any(|own| rest.ends_with(own)))
}

/// For a folder, it holds for all that is in it.
pub fn is_secret(path: &Path, metadata: &Metadata) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_ending = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    let holds = |words: &str| {
        let mut content = String::new();
        File::open(path).and_then(|mut file| file.read_to_string(&mut content)).is_ok() && content.contains(words)
    };
    match metadata.file_type() {
        kind if kind.is_symlink() => false,
        _ if NAMES.contains(&name.as_str()) => true,
        // One that the server cannot read either is reported as such.
        _ if metadata.mode() & 0o044 == 0 => File::open(path).is_ok(),
        // A backup of Glovebox, or another install's data folder.
        kind if kind.is_dir() => path.join(KEY_FILE).exists() && path.join("blobs").exists(),
        _ if has_ending(&ENDINGS) || is_of_env_family(&name) => !has_ending(&TEMPLATE_ENDINGS),
        _ => {
            let tells = |(ending, words): &(&str, &str)| name.ends_with(ending) && holds(words);
            let is_bare_key = || !name.contains('.') && holds("PRIVATE KEY-----\n");
            metadata.is_file() && metadata.len() <= LARGEST_READ && (TELLING_WORDS.iter().any(tells) || is_bare_key())
        }
    }
}
