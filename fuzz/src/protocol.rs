//! What the server, the client and the sandbox host say to each other.

use std::io::Cursor;

use sandbox_client::FileIndex;
use sandbox_network::{Policy, relay};
use sandbox_protocol::wire::{ExecMessage, NetworkPolicy};
use sandbox_protocol::{ChangeKind, ChangeList, Destination};

use crate::RUNTIME;

pub fn run(input: &[u8]) {
    if let Ok(written) = serde_json::from_slice::<ExecMessage>(input).and_then(|one| serde_json::to_string(&one)) {
        let again = serde_json::from_str::<ExecMessage>(&written).unwrap();
        assert_eq!(serde_json::to_string(&again).unwrap(), written);
    }
    if let Some(policy) =
        serde_json::from_slice::<NetworkPolicy>(input).ok().and_then(|rules| Policy::parse(&rules).ok())
    {
        drop((policy.ports_for("a.example.test"), policy.addresses()));
    }
    if let Ok(destination) = String::from_utf8_lossy(input).parse::<Destination>() {
        assert_eq!(destination.to_string().parse::<Destination>().unwrap(), destination);
    }

    let framed = [&(input.len() as u16).to_be_bytes(), input].concat();
    if let Ok(route) = RUNTIME.block_on(relay::wanted_route(&mut Cursor::new(framed))) {
        let nothing =
            Policy::parse(&serde_json::from_str(r#"{"rules":[{"domain":"*","action":"deny"}]}"#).unwrap()).unwrap();
        assert!(!route.is_allowed_by(&nothing), "a pod gets past its list");
    }

    let index = FileIndex::parse(input);
    assert!(FileIndex::parse(&index.to_bytes()).0 == index.0, "an index changes when it is stored");
    let (before, after) = input.split_at(input.len() / 2);
    ChangeList::default().add(String::new(), ChangeKind::Changed, Some([before, after]));
}
