//! `thinkfn._native`: the engine, as Python sees it.
//!
//! Every future here is polled by a Python thread that holds the GIL: a blocked caller, or an event loop. So checks,
//! constructors and users' back ends are plain calls on the caller's own thread, and the I/O thread never enters Python.

mod agent;
mod backends;
mod cache;
mod client;
mod errors;
mod function;
mod inputs;
mod job;
#[cfg(unix)]
mod mailbox;
mod map;
mod promise;
mod runs;
mod scope;
mod spans;
mod temporal;
mod testing;
mod tools;
mod values;
mod write;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::agent::{Agent, Dialogue, presets};
    #[pymodule_export]
    use crate::cache::{cache_groups, hold_stores_closed};
    #[pymodule_export]
    use crate::client::{SavedClient, configure, has_own_backend, is_reserved, register_backend, unregister_backend};
    #[pymodule_export]
    use crate::function::{Function, ReturnType};
    #[pymodule_export]
    use crate::inputs::Attachment;
    #[pymodule_export]
    use crate::job::Job;
    #[pymodule_export]
    use crate::mailbox::Mailbox;
    #[pymodule_export]
    use crate::map::start_map;
    #[pymodule_export]
    use crate::promise::Promise;
    #[pymodule_export]
    use crate::runs::{Watch, diff, past_runs, prune, resolve, undo};
    #[pymodule_export]
    use crate::scope::{Budget, Scope};
    #[pymodule_export]
    use crate::spans::send_spans_to;
    #[pymodule_export]
    use crate::temporal::temporal;
    #[pymodule_export]
    use crate::testing::{Script, is_called, set_fake, to_json};
    #[pymodule_export]
    use crate::write::{SourceFile, start_write};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(_module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::client::install();
        Ok(())
    }

    #[pyfunction]
    fn printable(text: &str) -> String {
        thinkfn::dynamic::text::printable(text).into_owned()
    }

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<std::ffi::OsString>, python: std::ffi::OsString) -> u8 {
        py.detach(|| thinkfn_cli::run(arguments, &thinkfn_cli::Host::Python(python)))
    }
}

/// Something that the package's Python half defines, imported on first use.
macro_rules! from_python {
    ($py:expr, $module:literal, $name:literal) => {{
        static IMPORTED: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        IMPORTED.import($py, $module, $name)
    }};
}
use from_python;
