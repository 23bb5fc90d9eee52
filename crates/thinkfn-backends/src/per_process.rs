use std::sync::OnceLock;

use once_cell::race::OnceBox;

/// A value that each process makes for itself.
///
/// After `fork`, the child has none of its parent's threads, so it would wait for ever on the parent's runtime, sockets
/// and locks. Each process therefore adds its own value to a chain, without taking any lock that another could hold,
/// and never touches the earlier ones.
pub struct PerProcess<T> {
    first: OnceBox<Link<T>>,
    make: fn() -> T,
}

struct Link<T> {
    process: u32,
    value: OnceLock<T>,
    next: OnceBox<Self>,
}

impl<T> PerProcess<T> {
    /// `make` runs on first use in each process.
    pub const fn new(make: fn() -> T) -> Self {
        Self { first: OnceBox::new(), make }
    }

    /// This process's value.
    pub fn get(&self) -> &T {
        let process = std::process::id();
        let mut place = &self.first;
        loop {
            let link = place.get_or_init(|| Box::new(Link { process, value: OnceLock::new(), next: OnceBox::new() }));
            // An earlier link with our id was made by an ancestor that has since died.
            if link.process == process && link.next.get().is_none() {
                return link.value.get_or_init(self.make);
            }
            place = &link.next;
        }
    }
}
