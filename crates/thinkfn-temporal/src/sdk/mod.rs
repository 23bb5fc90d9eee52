//! The official Rust SDK, carrying out what [`steps`](crate::steps) decides.

mod handle;
mod runtime;
mod worker;
mod workflow;

use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions, Url};
use thinkfn::{Error, ErrorKind, Result};

pub use self::handle::{Handle, MapHandle};
pub use self::runtime::{Runtime, execute_task};
pub use self::worker::Worker;

/// A client for a server that needs no credentials. For any other, make one with `temporalio_client`.
pub async fn connect(address: &str, namespace: &str) -> Result<Client> {
    let address =
        Url::parse(address).map_err(|error| Error::new(ErrorKind::Config, format!("Temporal's address: {error}")))?;
    let connection = Connection::connect(ConnectionOptions::new(address).build()).await.map_err(failed)?;
    Client::new(connection, ClientOptions::new(namespace).build()).map_err(failed)
}

fn failed(error: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Transient, format!("Temporal: {error}"))
}
