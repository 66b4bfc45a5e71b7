//! End-to-end tests, through the real binary. One program, so that it is linked once.

mod accounts;
mod agent;
mod api;
mod backends;
mod browser;
mod commands;
mod configuration;
mod credentials;
mod files;
mod guardrails;
mod investigation;
mod isolation;
mod jobs;
mod lifecycle;
mod limits;
mod network;
mod projects;
mod real_model;
mod real_peers;
mod recovery;
mod sealed;
mod sign_in;
mod undo;
