//! The program's own tools.

use std::fmt::Display;
use std::sync::Arc;

use serde::Serialize;
use thinkfn_backends::{BoxFuture, Question};
use thinkfn_core::Shape;
use thinkfn_core::agent::{self as engine, BuiltIn, FINISH, Outcome};
use thinkfn_core::json::Value;

use crate::call::{deserialize, shape_of};
use crate::{Error, ErrorKind, Result, Returnable};

/// Takes the checked arguments and the run's question. An error ends the run; a failure for the model is an outcome.
type Handler = Arc<dyn Fn(&Value, &Question) -> BoxFuture<'static, Result<Outcome>> + Send + Sync>;

/// A function that an agent may call.
///
/// ```
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Order {
///     number: u32,
/// }
///
/// let status = thinkfn::agent::Tool::new("order_status", "Say where an order is.", |order: Order| async move {
///     if order.number == 7 { Ok("shipped") } else { Err("there is no such order") }
/// });
/// ```
#[derive(Clone)]
pub struct Tool {
    name: String,
    described: Result<engine::Tool>,
    pub(super) handler: Handler,
    pub(super) is_read_only: bool,
    pub(super) is_retry_safe: bool,
}

impl Tool {
    /// A tool whose arguments are the fields of `A`. The model gets a string result as it is, any other as JSON, and an
    /// error as its text.
    pub fn new<A: Returnable, R: Serialize, E: Display, Work: Future<Output = Result<R, E>> + Send + 'static>(
        name: &str,
        description: &str,
        function: impl Fn(A) -> Work + Send + Sync + 'static,
    ) -> Self {
        Self::of_shape(name, description, shape_of::<A>(), move |arguments, _| {
            let work = deserialize(arguments).map(&function);
            Box::pin(async move {
                let done = async {
                    let json = serde_json::to_string(&work?.await.map_err(|error| error.to_string())?);
                    let json = json.map_err(|error| format!("its result can't be sent: {error}"))?;
                    Ok::<_, String>(serde_json::from_str(&json).unwrap_or(json))
                };
                Ok(done.await.map_or_else(Outcome::failed, Outcome::done))
            })
        })
    }

    #[doc(hidden)]
    pub fn of_shape(
        name: &str,
        description: &str,
        shape: Result<Arc<Shape>>,
        handler: impl Fn(&Value, &Question) -> BoxFuture<'static, Result<Outcome>> + Send + Sync + 'static,
    ) -> Self {
        Self::described(name, shape.and_then(|shape| engine::Tool::new(name, description, shape)), Arc::new(handler))
    }

    pub(super) fn described(name: &str, described: Result<engine::Tool>, handler: Handler) -> Self {
        Self { name: name.to_owned(), described, handler, is_read_only: false, is_retry_safe: false }
    }

    /// Says that it changes nothing, so that it may run beside other such tools, and in several runs at once.
    pub fn read_only(self) -> Self {
        Self { is_read_only: true, ..self.retry_safe() }
    }

    /// Says that calling it twice does no harm, so that after a crash it is just called again.
    pub fn retry_safe(self) -> Self {
        Self { is_retry_safe: true, ..self }
    }

    pub(super) fn name(&self) -> &str {
        &self.name
    }

    pub(super) fn description(&self) -> Result<engine::Tool> {
        let mut described = self.described.clone()?;
        described.is_read_only = self.is_read_only;
        Ok(described)
    }
}

pub(super) fn require_distinct(tools: &[Tool]) -> Result<()> {
    let is_taken = |(position, tool): &(usize, &Tool)| {
        tool.name == FINISH
            || BuiltIn::named(&tool.name).is_some()
            || tools[..*position].iter().any(|other| other.name == tool.name)
    };
    tools.iter().enumerate().find(is_taken).map_or(Ok(()), |(_, tool)| {
        Err(Error::new(ErrorKind::Config, format!("there is already a tool called `{}`", tool.name))
            .with_hint("rename it, or give its MCP server a prefix"))
    })
}
