//! Limits on how often a client may ask, and on how many sockets it may hold. They hold per server.

use std::collections::HashMap;
use std::hash::Hash;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::{Arc, Weak};

use axum::http::{HeaderMap, StatusCode};
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::problem::Problem;
use crate::auth::User;
use crate::config::Limits;
use crate::id::UserId;

const SIGN_INS_PER_MINUTE: NonZeroU32 = NonZeroU32::new(600).unwrap();
const MOST_KEYS: usize = 10_000;

pub struct Rates {
    limits: Limits,
    requests: DefaultKeyedRateLimiter<UserId>,
    sign_ins: DefaultKeyedRateLimiter<IpAddr>,
    sockets: Mutex<HashMap<UserId, Weak<Semaphore>>>,
}

fn take<K: Clone + Eq + Hash>(
    limiter: &DefaultKeyedRateLimiter<K>,
    key: &K,
    limit: impl Fn() -> String,
) -> Result<(), Problem> {
    if limiter.len() > MOST_KEYS {
        limiter.retain_recent();
    }
    limiter.check_key(key).map_err(|refusal| Problem {
        retry_after: Some(refusal.wait_time_from(limiter.clock().now())),
        ..Problem::new(StatusCode::TOO_MANY_REQUESTS, format!("the limit is {}; wait a moment", limit()))
    })
}

/// A peer on a private network is taken for the operator's proxy, whose entry in the header comes last.
fn client_address(peer: IpAddr, headers: &HeaderMap) -> IpAddr {
    let is_near = match peer.to_canonical() {
        IpAddr::V4(address) => address.is_loopback() || address.is_private(),
        IpAddr::V6(address) => address.is_loopback() || address.is_unique_local(),
    };
    let forwarded = || {
        headers.get_all("x-forwarded-for").iter().next_back()?.to_str().ok()?.rsplit(',').next()?.trim().parse().ok()
    };
    is_near.then(forwarded).flatten().unwrap_or(peer)
}

impl Rates {
    pub fn new(limits: &Limits) -> Self {
        Self {
            limits: *limits,
            requests: DefaultKeyedRateLimiter::keyed(Quota::per_minute(limits.requests_per_minute)),
            sign_ins: DefaultKeyedRateLimiter::keyed(Quota::per_minute(SIGN_INS_PER_MINUTE)),
            sockets: Mutex::default(),
        }
    }

    pub fn take_request(&self, user: &User) -> Result<(), Problem> {
        let limit =
            || format!("{} requests a minute (setting `limits.requests_per_minute`)", self.limits.requests_per_minute);
        take(&self.requests, user.id(), limit)
    }

    pub fn take_sign_in(&self, peer: IpAddr, headers: &HeaderMap) -> Result<(), Problem> {
        take(&self.sign_ins, &client_address(peer, headers), || {
            format!("{SIGN_INS_PER_MINUTE} sign-in requests a minute")
        })
    }

    pub fn take_socket(&self, user: &User) -> Result<OwnedSemaphorePermit, Problem> {
        let most = self.limits.sockets_per_user;
        let mut sockets = self.sockets.lock();
        let in_use = sockets.get(user.id()).and_then(Weak::upgrade);
        let room = in_use.unwrap_or_else(|| Arc::new(Semaphore::new(most.get() as usize)));
        sockets.insert(user.id().to_owned(), Arc::downgrade(&room));
        room.try_acquire_owned().map_err(|_| {
            let detail =
                format!("you have {most} sockets open, which is the limit (setting `limits.sockets_per_user`)");
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
        })
    }
}
