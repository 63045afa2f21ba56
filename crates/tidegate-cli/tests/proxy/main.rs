//! `tidegate proxy`, with each test playing both the host and the server.

mod bounding;
mod http;
mod lifetime;
mod link;
mod passing;
