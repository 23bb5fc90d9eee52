//! The workflow and its activity.
#![expect(unreachable_pub, reason = "the SDK's macros make public items of these")]

use std::pin::pin;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::select_all;
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::activities::{ActivityContext, ActivityError};
use temporalio_sdk::{
    ActivityOptions, ApplicationFailure, ContinueAsNewOptions, MemoValue, SyncWorkflowContext, WorkflowContext,
    WorkflowResult, WorkflowTermination,
};

pub(super) use self::workflow::Run;
use crate::Registry;
use crate::steps::{Attempt, Ending, MAX_ATTEMPTS, PROGRESS_MEMO, Plan, Scheduled};

const HEARTBEAT_INTERVAL: Duration = Duration::from_millis(500);

#[workflow]
#[derive(Default)]
pub struct Workflow {
    signals: Vec<String>,
}

#[workflow_methods]
impl Workflow {
    #[run(name = "thinkfn")]
    pub async fn run(context: &mut WorkflowContext<Self>, order: String) -> WorkflowResult<String> {
        let (mut plan, mut running) = (Plan::new(&order).map_err(failure)?, Vec::new());
        loop {
            for Scheduled { number, queue, step, timeout, heartbeat } in
                plan.steps(context.task_queue(), context.continue_as_new_suggested())
            {
                let options = ActivityOptions::with_start_to_close_timeout(timeout)
                    .heartbeat_timeout(heartbeat)
                    .task_queue(queue);
                let options =
                    options.retry_policy(RetryPolicy::builder().maximum_attempts(MAX_ATTEMPTS).build()).build();
                running.push(
                    context
                        .execute_activity(Steps::perform, step, options)
                        .map(move |result| (number, result))
                        .boxed_local(),
                );
            }
            let progress = if !running.is_empty() {
                let ((number, result), _, others) = select_all(running).await;
                running = others;
                if context.cancellation_token().is_cancelled() {
                    return Err(WorkflowTermination::cancelled());
                }
                plan.finished(number, result.as_deref().map_err(innermost))
            } else if let Some(ending) = plan.ending() {
                return match ending {
                    Ending::Completed(result) => Ok(result),
                    Ending::Failed(reason) => Err(failure(reason)),
                    Ending::ContinueAsNew(order) => {
                        context.continue_as_new(order, ContinueAsNewOptions::default()).map(|never| match never {})
                    }
                };
            } else {
                context.wait_condition(|workflow| !workflow.signals.is_empty()).await?;
                plan.decide(&context.state_mut(|workflow| workflow.signals.remove(0)))
            };
            if let Some(progress) = progress {
                context.upsert_memo([(PROGRESS_MEMO, Some(MemoValue::new(progress)))]).map_err(failure)?;
            }
        }
    }

    #[signal(name = "resolve")]
    pub fn resolve(&mut self, _context: &mut SyncWorkflowContext<Self>, decision: String) {
        self.signals.push(decision);
    }
}

pub struct Steps(pub(super) Registry);

#[activities]
impl Steps {
    #[activity(name = "thinkfn_step")]
    pub async fn perform(
        self: std::sync::Arc<Self>,
        context: ActivityContext,
        step: String,
    ) -> Result<String, ActivityError> {
        let (about, heartbeat) = (context.info(), context.heartbeat_details().deserialize::<String>()?);
        let [workflow, run] = [&about.workflow_id, &about.workflow_run_id].map(|id| id.as_deref().unwrap_or_default());
        let attempt = Attempt::new(workflow, run, heartbeat.as_deref());
        let (mut work, mut beats) = (pin!(self.0.perform(&step, &attempt)), tokio::time::interval(HEARTBEAT_INTERVAL));
        loop {
            tokio::select! {
                result = &mut work => return result.map_err(|reason| ApplicationFailure::new(reason).into()),
                () = context.cancelled() => return Err(ActivityError::cancelled()),
                _ = beats.tick() => context.record_heartbeat(attempt.heartbeat()).await?,
            }
        }
    }
}

pub(super) fn failure(reason: impl std::fmt::Display) -> WorkflowTermination {
    WorkflowTermination::failed_application(ApplicationFailure::non_retryable(reason.to_string()))
}

/// The outer errors only say what kind of thing failed.
pub(super) fn innermost(error: &(impl std::error::Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| (*error).source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
