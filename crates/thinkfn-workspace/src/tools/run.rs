//! `run`: a command, confined by the rules, with its changes to files noted.

use std::time::Duration;

use thinkfn_core::agent::{BuiltIn, Outcome};
use thinkfn_core::rules::Ruling;

use super::{Call, Refusal};
use crate::command::{Invocation, Shell, line};
use crate::place::Purpose;
use crate::{Acted, Command, Denial, locked};

impl Call<'_> {
    pub(crate) fn run(&self) -> Result<Acted, Refusal> {
        let (workspace, written) = (self.workspace, self.text("command").trim());
        let folder = self.place("cwd", Purpose::Enter)?;
        if !folder.absolute.is_dir() {
            return Err(format!("there is no folder called {}", folder.name).into());
        }
        let shown = if folder.name == "." { written.to_owned() } else { format!("{written} (in {})", folder.name) };
        let invocation = self.invocation(written, &shown, &folder.absolute)?;

        let (mut ledger, mut shell) = (locked(&workspace.ledger), locked(&workspace.shell));
        let unprepared = |error| format!("the command wasn't run: {error}");
        let shell = match &mut *shell {
            Some(shell) => shell,
            none => none.insert(Shell::open(workspace).map_err(unprepared)?),
        };
        let ran = shell.run(workspace, &invocation, &mut ledger).map_err(unprepared)?;

        let seconds = ran.took.as_secs_f64();
        let limit: Duration = workspace.options.command_timeout;
        let mut lines = vec![match ran.exit_code {
            Some(code) => format!("exit code {code} ({seconds:.1}s)"),
            None if workspace.is_stopped() => "error: it was stopped".to_owned(),
            None => format!("error: it timed out after {limit:?}, and was stopped"),
        }];
        lines.extend(Some(ran.output).filter(|output| !output.is_empty()));
        lines.extend(ran.obstacle.iter().map(|reason| format!("(the sandbox: {reason})")));
        Ok(Acted {
            outcome: Outcome { text: lines.join("\n"), is_error: ran.exit_code.is_none(), is_denied: false },
            denial: ran.obstacle.map(|reason| Denial {
                tool: BuiltIn::Run.name().to_owned(),
                target: shown.clone(),
                reason,
            }),
            command: Some(Command { command: shown, exit_code: ran.exit_code, seconds }),
            ..Acted::default()
        })
    }

    fn invocation<'a>(
        &'a self,
        written: &str,
        shown: &str,
        folder: &'a std::path::Path,
    ) -> Result<Invocation<'a>, Refusal> {
        let rules = &self.workspace.rules;
        let words = line::words(written, folder);
        let in_shell = || ["/bin/sh", "-c", written].map(str::to_owned).into();
        let (arguments, ruling) = match (words, rules.shell()) {
            (_, Ruling::Allowed) => (in_shell(), Ruling::Allowed),
            (Ok(words), _) => (words.clone(), rules.run(&words)),
            (Err(_), ask @ Ruling::Ask(_)) => match rules.run(&in_shell()) {
                denied @ Ruling::Denied(_) => (Vec::new(), denied),
                Ruling::Allowed | Ruling::Ask(_) => (in_shell(), ask),
            },
            (Err(problem), Ruling::Denied(_)) => return Err(problem.into()),
        };
        Refusal::unless_allowed(ruling, shown, self.is_approved)?;
        let words = shlex::split(written).unwrap_or_default();
        let (starts_git, is_git) = (words.first().is_some_and(|word| word == "git"), rules.allows_as_git(&words));
        Ok(Invocation { arguments, folder, starts_git, is_git, announce: self.announce })
    }
}
