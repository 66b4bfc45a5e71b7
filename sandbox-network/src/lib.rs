//! Where a sandbox may connect to, and making those connections. A sandbox host on a machine makes them itself. For one
//! in a pod, the server makes them, by the same rules.

mod dialer;
mod policy;
pub mod relay;
mod route;

pub use dialer::Dialer;
pub use policy::{AllowedAddresses, InvalidPolicy, Policy};
pub use route::Route;
