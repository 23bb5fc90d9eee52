//! How the I/O thread wakes an event loop: it queues a ticket, and makes a socket that the loop watches readable.

use std::io::{Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use pyo3::prelude::*;
use thinkfn::dynamic::locked;

#[pyclass(frozen, module = "thinkfn._native")]
pub(crate) struct Mailbox(Arc<Shared>);

struct Shared {
    tickets: Mutex<Vec<usize>>,
    bell: UnixStream,
    ear: UnixStream,
}

struct Ticket(Arc<Shared>, usize);

impl Wake for Ticket {
    fn wake(self: Arc<Self>) {
        let mut tickets = locked(&self.0.tickets);
        tickets.push(self.1);
        if tickets.len() == 1 {
            // It fails only when the socket is full, and so readable already.
            let _ = (&self.0.bell).write(&[0]);
        }
    }
}

impl Mailbox {
    pub(crate) fn waker(&self, ticket: usize) -> Waker {
        Arc::new(Ticket(self.0.clone(), ticket)).into()
    }
}

#[pymethods]
impl Mailbox {
    #[new]
    fn new() -> PyResult<Self> {
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        ear.set_nonblocking(true)?;
        Ok(Self(Arc::new(Shared { tickets: Mutex::default(), bell, ear })))
    }

    fn fileno(&self) -> RawFd {
        self.0.ear.as_raw_fd()
    }

    /// The tickets posted since the last time.
    fn collect(&self) -> Vec<usize> {
        let _ = (&self.0.ear).read(&mut [0; 64]);
        std::mem::take(&mut locked(&self.0.tickets))
    }
}
