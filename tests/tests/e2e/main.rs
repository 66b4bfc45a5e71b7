//! End-to-end tests, through the real binary. One program, so that it is linked once.

mod agent;
mod api;
mod browser;
mod commands;
mod configuration;
mod credentials;
mod files;
mod isolation;
mod lifecycle;
mod network;
mod projects;
mod real_model;
mod sign_in;
