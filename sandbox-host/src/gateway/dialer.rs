//! How the gateway gets its connections: by itself, or in a pod from the server.

use std::io;
use std::path::Path;
use std::time::Duration;

use sandbox_network::Route;
use sandbox_network::relay::{self, Stream};
use sandbox_protocol::Notice;
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::tls::Tls;

const RELAY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Dialer {
    pub tls: Tls,
    mode: DialMode,
}

enum DialMode {
    Direct(Box<sandbox_network::Dialer>),
    Relayed { asking: mpsc::Sender<StreamRequest>, asked: Mutex<mpsc::Receiver<StreamRequest>> },
}

type StreamRequest = oneshot::Sender<Box<dyn Stream>>;

impl Dialer {
    pub fn new(ca_file: Option<&Path>, is_in_pod: bool) -> io::Result<Self> {
        let (asking, asked) = mpsc::channel(1);
        let mode = match is_in_pod {
            true => DialMode::Relayed { asking, asked: asked.into() },
            false => DialMode::Direct(sandbox_network::Dialer::from_env().into()),
        };
        Ok(Self { tls: Tls::new(ca_file)?, mode })
    }

    pub(super) async fn dial(&self, route: &Route) -> Result<Box<dyn Stream>, Notice> {
        match &self.mode {
            DialMode::Direct(dialer) => Ok(Box::new(dialer.dial(route).await?)),
            DialMode::Relayed { asking, .. } => {
                let relayed = tokio::time::timeout(RELAY_TIMEOUT, ask_server(asking, route)).await.ok().flatten();
                let cause = "the server did not connect to it in time".to_owned();
                relayed.unwrap_or(Err(Notice::DialFailed { destination: route.authority(), cause }))
            }
        }
    }

    /// Holds a stream from the server until a connection needs it, or the server hangs up.
    pub async fn offer(&self, mut stream: Box<dyn Stream>) {
        let DialMode::Relayed { asked, .. } = &self.mode else { return };
        tokio::select! {
            Some(taker) = async { asked.lock().await.recv().await } => drop(taker.send(stream)),
            _ = stream.read_u8() => {}
        }
    }
}

async fn ask_server(asking: &mpsc::Sender<StreamRequest>, route: &Route) -> Option<Result<Box<dyn Stream>, Notice>> {
    loop {
        let (taker, taken) = oneshot::channel();
        asking.send(taker).await.ok()?;
        let mut stream = taken.await.ok()?;
        // Nothing of the command's has been sent yet, so after a break the next stream serves as well.
        if let Ok(answer) = relay::ask(&mut stream, route).await {
            return Some(answer.map(|()| stream));
        }
    }
}
