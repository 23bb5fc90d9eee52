//! What the tasks of one conversation share. A lone task is a conversation of one.

use std::collections::VecDeque;
use std::sync::Arc;

use thinkfn_backends::{Attachment, Question};
use thinkfn_core::agent::{Engine, Limits, Turn};
use thinkfn_workspace::Seen;

use super::identity::Setup;
use super::speaker::Speaker;
use super::tool::require_distinct;
use super::{Agent, Tool};
use crate::Result;
use crate::settings::Resolved;

/// A conversation with an agent's model, for front ends. A task that fails or is dropped ends it, and the next starts
/// another.
#[derive(Clone, Default)]
pub struct Dialogue(pub(super) Arc<tokio::sync::Mutex<Option<Exchange>>>);

impl Dialogue {
    /// Whether the next task would go on from the last.
    pub fn is_going_on(&self) -> bool {
        self.0.try_lock().map_or(true, |exchange| exchange.is_some())
    }
}

pub(super) struct Exchange {
    pub(super) engine: Engine,
    pub(super) source: Source,
    /// The program's own tools, and its MCP servers'.
    pub(super) tools: Vec<Tool>,
    pub(super) seen: Seen,
    pub(super) attachments: Vec<Attachment>,
    pub(super) setup: Setup,
}

/// Where the model's turns come from.
pub(super) enum Source {
    Model(Box<Speaker>),
    Recording(VecDeque<Turn>),
}

/// The program's own tools and those of its MCP servers, which this starts.
pub(super) async fn tools_of(
    agent: &Agent,
    #[cfg_attr(not(feature = "mcp"), expect(unused))] settings: &Resolved<'_>,
) -> Result<Vec<Tool>> {
    let mut tools = agent.0.tools.clone();
    #[cfg(feature = "mcp")]
    {
        let start = |server| super::McpServer::tools(server, super::surroundings::usual_variables(settings.client));
        tools.extend(futures_util::future::try_join_all(agent.0.options.servers.iter().map(start)).await?.concat());
    }
    tools.retain(|tool| !Agent::forbids(&agent.0.rules, tool));
    require_distinct(&tools).map(|()| tools)
}

impl Exchange {
    pub(super) fn open(
        agent: &Agent,
        settings: &Resolved<'_>,
        question: &Question,
        setup: Setup,
        tools: Vec<Tool>,
        recorded: Option<VecDeque<Turn>>,
    ) -> Result<Self> {
        let options = &agent.0.options;
        let offered: Arc<[_]> = agent.offer(&tools, &question.shape)?.into();
        let mut limits = Limits {
            steps: options.max_steps,
            retries: settings.retries(),
            context_tokens: u32::MAX as usize,
            fixed_bytes: 0,
        };
        let source = match recorded {
            Some(turns) => Source::Recording(turns),
            None => {
                let speaker = Speaker::new(
                    settings,
                    options.protocol,
                    &agent.briefing(&setup.followed, &setup.memory),
                    offered.clone(),
                )?;
                limits.context_tokens = options
                    .context_tokens
                    .unwrap_or(speaker.route().backend.context_tokens())
                    .min(limits.context_tokens);
                limits.fixed_bytes = speaker.fixed_bytes();
                Source::Model(Box::new(speaker))
            }
        };
        let engine = Engine::new(offered, question.shape.clone(), limits);
        Ok(Self { engine, source, tools, seen: Seen::default(), attachments: Vec::new(), setup })
    }
}
