//! Walking on every core. The threads last for one walk, since a pool wouldn't survive its program's `fork`.

use std::sync::{Condvar, Mutex, OnceLock, PoisonError};

use crate::locked;

const MAX_THREADS: usize = 12;

/// Does `first`, and every job that a job returns, roughly in depth-first order. Each thread makes its own worker.
pub(crate) fn in_parallel<Job: Send, Worker: FnMut(Job) -> Vec<Job>>(
    first: Job,
    new_worker: impl Fn() -> Worker + Sync,
) {
    static CORES: OnceLock<usize> = OnceLock::new();
    let mut own_worker = new_worker();
    let mut waiting = vec![first];
    while waiting.len() == 1 {
        waiting = waiting.into_iter().flat_map(&mut own_worker).collect();
    }
    if waiting.is_empty() {
        return;
    }
    waiting.reverse();
    let queue = Queue { state: Mutex::new((waiting, 0)), changed: Condvar::new() };
    let cores = *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from));
    std::thread::scope(|scope| {
        for _ in 1..cores.min(MAX_THREADS) {
            // With no thread to be had, this one does it all.
            let _ = std::thread::Builder::new().spawn_scoped(scope, || queue.serve(new_worker()));
        }
        queue.serve(own_worker);
    });
}

struct Queue<Job> {
    /// The jobs that wait, and how many are being done.
    state: Mutex<(Vec<Job>, usize)>,
    changed: Condvar,
}

/// Ends a job even if its worker panics, so that the other threads don't wait for ever.
struct Taken<'a, Job>(&'a Queue<Job>, Vec<Job>);

impl<Job> Queue<Job> {
    fn serve(&self, mut worker: impl FnMut(Job) -> Vec<Job>) {
        loop {
            let state = self.changed.wait_while(locked(&self.state), |(waiting, busy)| waiting.is_empty() && *busy > 0);
            let mut state = state.unwrap_or_else(PoisonError::into_inner);
            let Some(job) = state.0.pop() else { return };
            state.1 += 1;
            drop(state);
            let mut taken = Taken(self, Vec::new());
            taken.1.extend(worker(job));
        }
    }
}

impl<Job> Drop for Taken<'_, Job> {
    fn drop(&mut self) {
        let mut state = locked(&self.0.state);
        let may_have_sleepers = state.0.is_empty();
        state.0.extend(self.1.drain(..).rev());
        state.1 -= 1;
        if may_have_sleepers {
            self.0.changed.notify_all();
        }
    }
}
