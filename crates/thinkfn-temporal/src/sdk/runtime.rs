use std::time::Duration;

use serde::Serialize;
use temporalio_client::errors::WorkflowStartError;
use temporalio_client::{Client, WorkflowIdReusePolicy, WorkflowStartOptions};
use temporalio_common::MemoValues;
use temporalio_sdk::{ChildWorkflowOptions, WorkflowContext, WorkflowResult};
use thinkfn::dynamic::{input_as_json, read_value, shape_of};
use thinkfn::{Result, Returnable};

use super::failed;
use super::handle::{Execution, Handle, MapHandle};
use super::workflow::{Workflow, failure};
use crate::steps::{Limits, ORDER_MEMO, Part, Request};
use crate::{DurableRun, TaskId};

/// Starts work on the workers of a queue.
///
/// A request id that was used before attaches to the same work, and is refused if the task, the inputs, the type or the
/// deadline differ.
#[derive(Clone)]
pub struct Runtime {
    client: Client,
    task_queue: String,
    limits: Limits,
}

impl Runtime {
    /// One for this queue.
    pub fn new(client: Client, task_queue: impl Into<String>) -> Self {
        Self { client, task_queue: task_queue.into(), limits: Limits::default() }
    }

    /// How long a request may take, waiting for a worker or a person included; 30 minutes by default.
    pub fn deadline(self, deadline: Duration) -> Self {
        Self { limits: Limits { deadline, ..self.limits }, ..self }
    }

    /// How long a worker may be silent before its step goes to another; 20 seconds by default.
    pub fn heartbeat_timeout(self, heartbeat: Duration) -> Self {
        Self { limits: Limits { heartbeat, ..self.limits }, ..self }
    }

    /// Starts one call, or one run of an agent.
    pub async fn start<T: Returnable>(
        &self,
        task: &TaskId,
        inputs: &(impl Serialize + ?Sized),
        request_id: &str,
    ) -> Result<Handle<T>> {
        let id = self.submit(parts::<T>(task, vec![input_as_json(inputs)?], false, request_id, self.limits)?).await?;
        Ok(self.get(&id))
    }

    /// Starts a function's call for each item.
    pub async fn map<T: Returnable>(
        &self,
        task: &TaskId,
        items: &[impl Serialize],
        request_id: &str,
    ) -> Result<MapHandle<T>> {
        let inputs = items.iter().map(input_as_json).collect::<Result<_>>()?;
        let id = self.submit(parts::<T>(task, inputs, true, request_id, self.limits)?).await?;
        Ok(self.get_map(&id))
    }

    /// The call or run that has this [id](Handle::id).
    pub fn get<T: Returnable>(&self, id: &str) -> Handle<T> {
        Handle::new(Execution::new(&self.client, id))
    }

    /// The map that has this [id](MapHandle::id).
    pub fn get_map<T: Returnable>(&self, id: &str) -> MapHandle<T> {
        MapHandle::new(Execution::new(&self.client, id))
    }

    async fn submit(&self, parts: Vec<Part>) -> Result<String> {
        for part in &parts {
            let mut memo = MemoValues::new();
            memo.insert(ORDER_MEMO, part.summary.clone());
            let options = WorkflowStartOptions::new(&self.task_queue, &part.id)
                .memo(memo)
                .execution_timeout(self.limits.deadline);
            let options = options.id_reuse_policy(WorkflowIdReusePolicy::RejectDuplicate).build();
            match self.client.start_workflow(Workflow::run, part.order.clone(), options).await {
                Err(WorkflowStartError::AlreadyStarted { .. }) => {
                    part.attach_to(Execution::new(&self.client, &part.id).summary().await?.as_deref())?;
                }
                started => drop(started.map_err(failed)?),
            }
        }
        Ok(parts.into_iter().next().map(|first| first.id).unwrap_or_default())
    }
}

/// Runs a call or an agent from inside a workflow of your own, as its child, on the workers of `task_queue`.
pub async fn execute_task<T: Returnable, W>(
    context: &WorkflowContext<W>,
    task_queue: &str,
    task: &TaskId,
    inputs: &(impl Serialize + ?Sized),
    request_id: &str,
    deadline: Duration,
) -> WorkflowResult<T> {
    let limits = Limits { deadline, ..Limits::default() };
    let parts = input_as_json(inputs).and_then(|inputs| parts::<T>(task, vec![inputs], false, request_id, limits));
    let Part { id, order, .. } = parts.map_err(failure)?.swap_remove(0);
    let options =
        ChildWorkflowOptions::builder().workflow_id(id).task_queue(task_queue.to_owned()).execution_timeout(deadline);
    let options = options.id_reuse_policy(temporalio_sdk::WorkflowIdReusePolicy::RejectDuplicate).build();
    let result = context.start_child_workflow(Workflow::run, order, options).await?.result().await?;
    DurableRun::read(&result).and_then(|run| read_value(run.value.get())).map_err(failure)
}

fn parts<T: Returnable>(
    task: &TaskId,
    inputs: Vec<String>,
    is_map: bool,
    request_id: &str,
    limits: Limits,
) -> Result<Vec<Part>> {
    Request { task, inputs, is_map, returns: &*shape_of::<T>()?, request_id, limits }.parts()
}
