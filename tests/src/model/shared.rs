//! One server for the tests that need only a scripted model and sessions of their own. It knows many models, each at a
//! port of its own, and a test takes the next.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::json;
use tokio::sync::OnceCell;

use super::{API_KEY, Dialect, Model};
use crate::client::Session;
use crate::free_port;
use crate::server::Server;

static PORTS: LazyLock<[u16; 64]> = LazyLock::new(|| std::array::from_fn(|_| free_port()));

fn table(name: &str, port: u16) -> String {
    let url = format!("http://127.0.0.1:{port}/v1");
    format!("[models.{name}]\napi = 'openai'\nname = 'scripted'\nbase_url = '{url}'\napi_key = '{API_KEY}'\n")
}

impl Model {
    pub async fn on_shared_server() -> Self {
        // The first port is that of the default model, which no test uses.
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        Self::at(PORTS[NEXT.fetch_add(1, Ordering::Relaxed)], Dialect::OpenAi).await
    }

    /// A new session with a model that came from [`Self::on_shared_server`].
    pub async fn session(&self) -> Session {
        static SERVER: OnceCell<Server> = OnceCell::const_new();
        let tables = PORTS[1..].iter().map(|port| table(&port.to_string(), *port));
        let config = table("default", PORTS[0]) + &tables.collect::<String>();
        let user = SERVER.get_or_init(|| Server::until_exit(&config)).await.local_user().await;
        user.new_session_with(json!({ "model": self.server.port.to_string() })).await
    }
}
