use std::time::Duration;

use futures_util::future::try_join_all;
use temporalio_client::Client;
use temporalio_sdk::WorkerOptions;
use temporalio_sdk::runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder};
use thinkfn::Result;

use super::failed;
use super::workflow::{Steps, Workflow};
use crate::Registry;
use crate::steps::activity_queue;

/// Serves a registry's tasks.
pub struct Worker {
    client: Client,
    task_queue: String,
    registry: Registry,
    concurrency: usize,
}

impl Worker {
    /// A worker for this queue.
    pub fn new(client: Client, task_queue: impl Into<String>, registry: Registry) -> Self {
        Self { client, task_queue: task_queue.into(), registry, concurrency: 8 }
    }

    /// How many steps of each workspace it takes at once; 8 by default. A map's step is up to 32 calls.
    pub fn concurrency(self, concurrency: usize) -> Self {
        Self { concurrency: concurrency.max(1), ..self }
    }

    /// Serves until `shutdown` is ready. Runs that are going on are then stopped, for the next worker to resume.
    ///
    /// The SDK's worker isn't `Send`, so await this in `main` or on a thread of its own, on Tokio.
    pub async fn run_until(self, shutdown: impl Future<Output = ()>) -> Result<()> {
        let runtime = temporalio_sdk::Runtime::from_current_tokio(Default::default()).map_err(failed)?;
        let slots = || FixedSizeSlotSupplier::new(self.concurrency.max(2));
        let for_steps = |workspace| {
            let tuner = TunerHolder::builder()
                .activity_task_slot_supplier(FixedSizeSlotSupplier::new(self.concurrency))
                .workflow_task_slot_supplier(slots())
                .local_activity_task_slot_supplier(slots())
                .nexus_task_slot_supplier(slots());
            WorkerOptions::new(activity_queue(&self.task_queue, workspace))
                .register_activities(Steps(self.registry.clone()))
                .tuner(tuner.build())
                .max_heartbeat_throttle_interval(Duration::from_secs(1))
                .graceful_shutdown_period(Duration::ZERO)
                .build()
        };
        let for_workflows =
            WorkerOptions::new(&self.task_queue).register_workflow::<Workflow>().map_err(failed)?.build();
        let options = self.registry.workspaces().map(for_steps).chain([for_workflows]);
        let workers = options.map(|options| temporalio_sdk::Worker::new(&runtime, self.client.clone(), options));
        let mut workers = workers.collect::<Result<Vec<_>, _>>().map_err(failed)?;
        let stops: Vec<_> = workers.iter().map(temporalio_sdk::Worker::shutdown_handle).collect();
        let stop = async {
            shutdown.await;
            stops.iter().for_each(|stop| stop());
            std::future::pending().await
        };
        tokio::select! {
            served = try_join_all(workers.iter_mut().map(temporalio_sdk::Worker::run)) => served.map(drop).map_err(failed),
            never = stop => never,
        }
    }
}
