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
    way_out: WayOut,
}

enum WayOut {
    Direct(Box<sandbox_network::Dialer>),
    Relayed { asking: mpsc::Sender<Taker>, asked: Mutex<mpsc::Receiver<Taker>> },
}

type Taker = oneshot::Sender<Box<dyn Stream>>;

impl Dialer {
    pub fn new(ca_file: Option<&Path>, is_in_pod: bool) -> io::Result<Self> {
        let (asking, asked) = mpsc::channel(1);
        let way_out = match is_in_pod {
            true => WayOut::Relayed { asking, asked: asked.into() },
            false => WayOut::Direct(sandbox_network::Dialer::from_env().into()),
        };
        Ok(Self { tls: Tls::new(ca_file)?, way_out })
    }

    pub(super) async fn dial(&self, route: &Route) -> Result<Box<dyn Stream>, Notice> {
        match &self.way_out {
            WayOut::Direct(dialer) => Ok(Box::new(dialer.dial(route).await?)),
            WayOut::Relayed { asking, .. } => {
                let relayed = tokio::time::timeout(RELAY_TIMEOUT, ask_server(asking, route)).await.ok().flatten();
                let cause = "the server did not connect to it in time".to_owned();
                relayed.unwrap_or(Err(Notice::DialFailed { destination: route.authority(), cause }))
            }
        }
    }

    /// Holds a stream from the server until a connection needs it, or the server hangs up.
    pub async fn offer(&self, mut stream: Box<dyn Stream>) {
        let WayOut::Relayed { asked, .. } = &self.way_out else { return };
        tokio::select! {
            Some(taker) = async { asked.lock().await.recv().await } => drop(taker.send(stream)),
            _ = stream.read_u8() => {}
        }
    }
}

async fn ask_server(asking: &mpsc::Sender<Taker>, route: &Route) -> Option<Result<Box<dyn Stream>, Notice>> {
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
