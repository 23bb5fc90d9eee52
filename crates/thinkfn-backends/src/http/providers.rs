//! What differs between the servers that we speak to.

use thinkfn_core::Dialect;

use crate::backend::CONTEXT_TOKENS;
use crate::wire::Wire;

pub(crate) struct Provider {
    pub(crate) name: &'static str,
    pub(crate) wire: Wire,
    pub(crate) dialect: Dialect,
    pub(crate) default_url: &'static str,
    pub(crate) url_variable: Option<&'static str>,
    /// Each provider has its own, so that no key is sent to another's server.
    pub(crate) key_variable: Option<&'static str>,
    /// How its keys begin, where no one else's do.
    pub(crate) key_prefixes: &'static [&'static str],
    /// Whether the server at the default address wants a key.
    pub(crate) needs_key: bool,
    pub(crate) default_model: Option<&'static str>,
    pub(crate) default_max_tokens: Option<u32>,
    /// An agent writes whole files in one reply.
    pub(crate) agent_max_tokens: Option<u32>,
    pub(crate) has_batches: bool,
    pub(crate) context_tokens: usize,
}

/// Servers for open models. Some of their Responses endpoints drop the schema, so all of them get Chat Completions.
const SELF_HOSTED: Provider = Provider {
    name: "",
    wire: Wire::Chat,
    dialect: Dialect::Grammar,
    default_url: "",
    url_variable: None,
    key_variable: None,
    key_prefixes: &[],
    needs_key: false,
    default_model: None,
    default_max_tokens: None,
    agent_max_tokens: None,
    has_batches: false,
    context_tokens: 24_000,
};

const HOSTED: Provider =
    Provider { dialect: Dialect::OpenAi, needs_key: true, context_tokens: CONTEXT_TOKENS, ..SELF_HOSTED };

const OPENAI: Provider = Provider {
    name: "openai",
    wire: Wire::Responses,
    default_url: "https://api.openai.com/v1",
    url_variable: Some("OPENAI_BASE_URL"),
    key_variable: Some("OPENAI_API_KEY"),
    key_prefixes: &["sk-proj-", "sk-svcacct-"],
    default_model: Some("gpt-5.5"),
    has_batches: true,
    ..HOSTED
};

pub(crate) static PROVIDERS: [Provider; 8] = [
    Provider {
        name: "anthropic",
        wire: Wire::Messages,
        dialect: Dialect::Anthropic,
        default_url: "https://api.anthropic.com",
        url_variable: Some("ANTHROPIC_BASE_URL"),
        key_variable: Some("ANTHROPIC_API_KEY"),
        key_prefixes: &["sk-ant-"],
        default_model: Some("claude-opus-5-5"),
        default_max_tokens: Some(16_000),
        agent_max_tokens: Some(64_000),
        has_batches: true,
        ..HOSTED
    },
    OPENAI,
    Provider { name: "openai-chat", wire: Wire::Chat, ..OPENAI },
    Provider {
        name: "openrouter",
        default_url: "https://openrouter.ai/api/v1",
        key_variable: Some("OPENROUTER_API_KEY"),
        key_prefixes: &["sk-or-"],
        ..HOSTED
    },
    Provider {
        name: "gemini",
        default_url: "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variable: Some("GEMINI_API_KEY"),
        key_prefixes: &["AIza"],
        ..HOSTED
    },
    Provider { name: "ollama", default_url: "http://127.0.0.1:11434/v1", ..SELF_HOSTED },
    Provider { name: "lmstudio", default_url: "http://127.0.0.1:1234/v1", ..SELF_HOSTED },
    Provider {
        name: "vllm",
        default_url: "http://127.0.0.1:8000/v1",
        key_variable: Some("VLLM_API_KEY"),
        ..SELF_HOSTED
    },
];

/// The server that the `local` back end starts. Small models can loop, so replies have a limit.
pub(crate) static LLAMA_CPP: Provider = Provider { name: "local", default_max_tokens: Some(2048), ..SELF_HOSTED };
