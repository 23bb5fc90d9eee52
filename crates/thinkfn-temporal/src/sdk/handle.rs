use std::marker::PhantomData;

use futures_util::TryStreamExt;
use temporalio_client::errors::WorkflowGetResultError;
use temporalio_client::{
    Client, WorkflowExecutionDescription, WorkflowExecutionInfo, WorkflowFetchHistoryOptions, WorkflowHandle,
};
use temporalio_common::data_converters::SerializationContextData;
use temporalio_common::protos::temporal::api::common::v1::Payloads;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use thinkfn::agent::Resolution;
use thinkfn::dynamic::read_value;
use thinkfn::{Error, Result, Returnable};

use super::failed;
use super::workflow::{Run, Workflow, innermost};
use crate::steps::{Described, Gathered, ORDER_MEMO, PROGRESS_MEMO, Summary};
use crate::{DurableRun, State, Status};

/// A call, or a run of an agent. Dropping it leaves the work going on.
pub struct Handle<T>(Execution, PhantomData<fn() -> T>);

/// A map. Dropping it leaves the work going on.
pub struct MapHandle<T>(Execution, PhantomData<fn() -> T>);

impl<T: Returnable> Handle<T> {
    pub(super) fn new(execution: Execution) -> Self {
        Self(execution, PhantomData)
    }

    /// Its workflow's id.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// How far it has come.
    pub async fn status(&self) -> Result<Status> {
        self.0.status().await
    }

    /// Waits for its value, which is checked against `T`.
    pub async fn result(&self) -> Result<DurableRun<T>> {
        DurableRun::read(&self.0.result().await??)?.with_value(read_value)
    }

    /// Stops it. What it has changed stays changed.
    pub async fn cancel(&self) -> Result<()> {
        self.0.cancel().await
    }

    /// Settles the operation that its [status](Status::operation_id) names. `evidence` goes in the history.
    pub async fn resolve(&self, operation_id: &str, resolution: Resolution, evidence: &str) -> Result<()> {
        let signal = self.status().await?.signal(operation_id, resolution, evidence)?;
        self.0.0.signal(Workflow::resolve, signal, Default::default()).await.map_err(failed)
    }
}

impl<T: Returnable> MapHandle<T> {
    pub(super) fn new(execution: Execution) -> Self {
        Self(execution, PhantomData)
    }

    /// Its first workflow's id.
    pub fn id(&self) -> &str {
        self.0.id()
    }

    /// How far it has come.
    pub async fn status(&self) -> Result<Status> {
        let mut status = self.0.status().await?;
        for part in self.parts().await?.1.iter().skip(1) {
            if status.state == State::Completed {
                status = part.status().await?;
            }
        }
        Ok(status)
    }

    /// Waits for it to end, and gives each item's value or error, in order.
    pub async fn results(&self) -> Result<Vec<Result<T>>> {
        let (summary, parts) = self.parts().await?;
        let (mut gathered, mut ending) = (Gathered::new(&summary), None);
        for part in parts {
            ending = ending.or(part.result().await?.err());
            part.gather(&mut gathered).await?;
        }
        Ok(gathered.into_results(ending, read_value))
    }

    /// Stops it. The values so far can still be had.
    pub async fn cancel(&self) -> Result<()> {
        for part in self.parts().await?.1 {
            part.cancel().await?;
        }
        Ok(())
    }

    async fn parts(&self) -> Result<(Summary, Vec<Execution>)> {
        let summary = Summary::read(self.0.summary().await?.as_deref())?;
        let parts = summary.ids(self.id()).iter().map(|id| Execution::new(self.0.0.client(), id)).collect();
        Ok((summary, parts))
    }
}

/// One workflow.
pub(super) struct Execution(WorkflowHandle<Client, Run>);

impl Execution {
    pub(super) fn new(client: &Client, id: &str) -> Self {
        Self(client.get_workflow_handle(id))
    }

    pub(super) async fn summary(&self) -> Result<Option<String>> {
        self.describe().await?.memo().get(ORDER_MEMO).map_err(failed)
    }

    fn id(&self) -> &str {
        &self.0.info().workflow_id
    }

    async fn describe(&self) -> Result<WorkflowExecutionDescription> {
        self.0.describe(Default::default()).await.map_err(failed)
    }

    async fn status(&self) -> Result<Status> {
        let described = self.describe().await?;
        let pending = &described.raw().pending_activities;
        Ok(Status::from(Described {
            execution: described.raw().workflow_execution_info.as_ref().map_or(0, |about| about.status),
            noted: described.memo().get(PROGRESS_MEMO).map_err(failed)?,
            heartbeat: self.text(pending.first().and_then(|activity| activity.heartbeat_details.clone())).await?,
            has_started: pending.iter().any(|activity| activity.last_started_time.is_some() || activity.attempt > 1),
        }))
    }

    /// The inner error is the workflow's own ending.
    async fn result(&self) -> Result<Result<String, Error>> {
        let failure = match self.0.get_result(Default::default()).await {
            Ok(result) => return Ok(Ok(result)),
            Err(WorkflowGetResultError::Failed(failure)) => Some(innermost(&*failure)),
            Err(
                WorkflowGetResultError::Cancelled { .. }
                | WorkflowGetResultError::Terminated { .. }
                | WorkflowGetResultError::TimedOut,
            ) => None,
            Err(error) => return Err(failed(error)),
        };
        Ok(Err(self.status().await?.error(self.id(), failure.as_deref())))
    }

    async fn cancel(&self) -> Result<()> {
        self.0.cancel(Default::default()).await.map_err(failed)
    }

    /// Reads its activities' results, from its first run to its last.
    async fn gather(&self, gathered: &mut Gathered) -> Result<()> {
        let mut run_id = self.describe().await?.into_raw().workflow_execution_info.map(|about| about.first_run_id);
        while let Some(run) = run_id.take() {
            let about =
                WorkflowExecutionInfo::builder().namespace(&self.0.info().namespace).workflow_id(self.id()).run_id(run);
            let run = WorkflowHandle::<_, Run>::new(self.0.client().clone(), about.build());
            let mut events = run.fetch_history(WorkflowFetchHistoryOptions::default());
            while let Some(event) = events.try_next().await.map_err(failed)? {
                match event.attributes {
                    Some(Attributes::ActivityTaskCompletedEventAttributes(done)) => {
                        gathered.add(&self.text(done.result).await?.unwrap_or_default())?;
                    }
                    Some(Attributes::WorkflowExecutionContinuedAsNewEventAttributes(next)) => {
                        run_id = Some(next.new_execution_run_id)
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    async fn text(&self, payloads: Option<Payloads>) -> Result<Option<String>> {
        let Some(payload) = payloads.and_then(|payloads| payloads.payloads.into_iter().next()) else { return Ok(None) };
        let converter = &self.0.client().options().data_converter;
        converter.from_payload(&SerializationContextData::None, payload).await.map(Some).map_err(failed)
    }
}
