//! The little of DNS that the gateway speaks.

use std::net::Ipv4Addr;

use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, QTYPE, RCODE, ResourceRecord, TYPE};

const TIME_TO_LIVE_SECONDS: u32 = 5;

pub struct Query<'a> {
    pub name: String,
    packet: Packet<'a>,
}

impl<'a> Query<'a> {
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let packet = Packet::parse(bytes).ok()?;
        let name = packet.questions.first()?.qname.to_string().to_ascii_lowercase();
        Some(Self { name, packet })
    }

    /// Without an address the name is refused, as on Fly.
    pub fn reply(self, address: Option<Ipv4Addr>) -> Option<Vec<u8>> {
        let question = self.packet.questions.first()?.clone();
        let mut reply = Packet::new_reply(self.packet.id());
        reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
        match address {
            None => *reply.rcode_mut() = RCODE::Refused,
            Some(address) if question.qtype == QTYPE::TYPE(TYPE::A) => {
                let data = RData::A(address.into());
                reply.answers.push(ResourceRecord::new(question.qname.clone(), CLASS::IN, TIME_TO_LIVE_SECONDS, data));
            }
            Some(_) => {}
        }
        reply.questions.push(question);
        reply.build_bytes_vec().ok()
    }
}
