//! The example shop, running with its PostgreSQL.

use std::process::Command;

use crate::process::{Daemon, Scratch, run};
use crate::production::{Running, prometheus};
use crate::services::Postgres;
use crate::{free_port, tool};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shop");

pub struct Shop {
    _daemon: Daemon,
    _folder: Scratch,
    pub postgres: Postgres,
    address: String,
}

/// `examples/services.toml`, which ends inside `[alerts.prod]`.
pub fn config(postgres_port: u16, prometheus_port: u16) -> String {
    include_str!("../../examples/services.toml")
        .replace("data_dir = \"../data\"", "")
        .replace("\"shop\" }", &format!("'{FOLDER}' }}"))
        .replace(":15432", &format!(":{postgres_port}"))
        .replace(":19090", &format!(":{prometheus_port}"))
}

impl Shop {
    /// It starts broken.
    pub async fn start() -> Self {
        let (postgres, folder, address) =
            (Postgres::with_passwords(None).await, Scratch::default(), format!("127.0.0.1:{}", free_port()));
        postgres.sql("CREATE DATABASE shop");
        let mut shop = Command::new("/usr/bin/python3");
        shop.args(["-B", &format!("{FOLDER}/service.py")]).env("PYTHONPATH", tool("sql-drivers"));
        let mut daemon =
            Daemon::spawn(shop.env("DATABASE_URL", postgres.url("shop")).env("LISTEN", &address), folder.join("log"));
        daemon.until_answering(&format!("http://{address}/metrics")).await;
        Self { _daemon: daemon, _folder: folder, postgres, address }
    }

    pub fn sql(&self, statement: &str) {
        run(Command::new(tool("peers/bin/psql")).args([&self.postgres.url("shop"), "-c", statement]));
    }

    /// As the example sets it up, but for the ports.
    pub async fn prometheus(&self, alertmanager_port: u16) -> Running {
        let config = include_str!("../../examples/prometheus.yml").replace(":19093", &format!(":{alertmanager_port}"));
        prometheus(&config.replace("127.0.0.1:18000", &self.address)).await
    }
}
