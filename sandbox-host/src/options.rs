//! The host's command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;

#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Where to serve the API
    #[arg(long, value_name = "ADDR")]
    pub listen: SocketAddr,
    /// Where to keep sandboxes and layers
    #[arg(long, value_name = "DIR")]
    pub data_dir: PathBuf,
    /// A root filesystem, as a folder or a tarball [default: this machine's /usr]
    #[arg(long, value_name = "PATH")]
    pub base: Option<PathBuf>,
    /// A file or folder of this machine to keep out of the base
    #[arg(long, value_name = "PATH")]
    pub hide: Vec<PathBuf>,
    /// More certificate authorities, in PEM, for the gateway to trust. Its proxy is HTTPS_PROXY, with NO_PROXY
    #[arg(long, value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    #[command(flatten)]
    pub limits: Limits,
    /// No sandbox is created while this many are running
    #[arg(long, value_name = "N", default_value_t = 2000)]
    pub max_sandboxes: usize,
    /// How long an idle sandbox stays mounted
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = humantime::parse_duration)]
    pub cold_after: Duration,
    /// Advertise none of the extensions to the Sprites API
    #[arg(long)]
    pub no_extensions: bool,
    /// Exit when standard input closes, so as never to outlive a parent process
    #[arg(long)]
    pub exit_with_stdin: bool,
    /// Serve one sandbox in a Kubernetes pod, for the server whose token has this SHA-256
    #[arg(long, value_name = "HEX")]
    pub pod_token_digest: Option<String>,
}

/// What each sandbox may use.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Limits {
    /// Memory per sandbox
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    pub memory: ByteSize,
    /// Processes and threads per sandbox
    #[arg(long, value_name = "N", default_value_t = 512)]
    pub processes: u64,
    /// Processor cores per sandbox [default: an equal share when they compete]
    #[arg(long, value_name = "N")]
    pub cpus: Option<f64>,
    /// Disk per sandbox, checkpoints included
    #[arg(long, value_name = "SIZE", default_value = "10GiB")]
    pub disk: ByteSize,
    /// Checkpoints kept per sandbox
    #[arg(long, value_name = "N", default_value_t = 2000)]
    pub checkpoints: usize,
}
