//! Slow work, done on a thread of its own so that it holds up no other call.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};

use super::lock;

type Job = Box<dyn FnOnce() + Send>;

/// Runs jobs in order. Each has a weight, which stands for the memory that it holds.
#[derive(Default)]
pub(super) struct Backlog {
    queue: OnceLock<Option<Sender<Job>>>,
    weight: Arc<(Mutex<usize>, Condvar)>,
}

/// Takes a job's weight off again, also if the job panics.
struct Weighed(Arc<(Mutex<usize>, Condvar)>, usize);

impl Drop for Weighed {
    fn drop(&mut self) {
        *lock(&self.0.0) -= self.1;
        self.0.1.notify_all();
    }
}

impl Backlog {
    /// Blocks while the jobs that wait weigh over `most`. Where no thread can be had, the job runs here.
    pub fn push(&self, weight: usize, most: usize, job: impl FnOnce() + Send + 'static) {
        *self.wait_for(most) += weight;
        let weighed = Weighed(self.weight.clone(), weight);
        let job: Job = Box::new(move || {
            job();
            drop(weighed);
        });
        let start = || {
            let (sender, jobs) = channel::<Job>();
            let work = move || jobs.into_iter().for_each(|job| job());
            std::thread::Builder::new().name("proxy-backlog".into()).spawn(work).ok().map(|_| sender)
        };
        match self.queue.get_or_init(start) {
            Some(queue) => queue.send(job).unwrap_or_else(|refused| refused.0()),
            None => job(),
        }
    }

    pub fn is_empty(&self) -> bool {
        *lock(&self.weight.0) == 0
    }

    /// Blocks until every job is done.
    pub fn finish(&self) {
        drop(self.wait_for(0));
    }

    fn wait_for(&self, most: usize) -> std::sync::MutexGuard<'_, usize> {
        let (weight, changed) = &*self.weight;
        changed.wait_while(lock(weight), |weight| *weight > most).unwrap_or_else(PoisonError::into_inner)
    }
}
