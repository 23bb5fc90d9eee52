//! The code that a person must type in order to ship. Only its digest is kept, and that is of one commit.

use thinkfn::dynamic::text::{digest, hex};
use thinkfn::{Error, ErrorKind, Result};

use crate::files::add_line;
use crate::runner::MEMBER_VARIABLE;
use crate::{Phase, Receipt, Run, files};

/// Each showing makes a new code, and the last few hold.
const MAX_CODES: usize = 8;
const MAX_WRONG_TRIES: usize = 5;
const WRONG_TRY: &str = "wrong";

impl Run<'_> {
    /// A new code with which to ship it, if it is green. It is for a person's eyes alone.
    pub fn new_code(&self) -> Result<Option<String>> {
        let is_wanted = self.phase() == Phase::Green && !is_in_the_crew();
        let Some(receipt) = self.receipt()?.filter(|_| is_wanted) else { return Ok(None) };
        let code = format!("{:06}", files::random()? % 1_000_000);
        let mut lines = self.gate_lines();
        lines.retain(|line| line != WRONG_TRY);
        lines.push(verifier(&receipt, &code));
        files::replace(&self.gate_file(), &(lines[lines.len().saturating_sub(MAX_CODES)..].join("\n") + "\n"))?;
        Ok(Some(code))
    }

    /// Its receipt, if the code was shown for that.
    pub(crate) fn pass_gate(&self, code: &str) -> Result<Receipt> {
        let refused = |problem: &str, hint: String| Err(Error::new(ErrorKind::Conflict, problem).with_hint(hint));
        if is_in_the_crew() {
            return refused("the crew's own processes can't ship", "a person does that".into());
        } else if self.phase() != Phase::Green {
            return Err(self.refusal("ship"));
        }
        let Some(receipt) = self.receipt()? else {
            let hint = format!("check it again with `thinkfn crew integrate {}`", self.id);
            return refused("the branch has moved since it was green, so the code is void", hint);
        };
        let lines = self.gate_lines();
        if lines.contains(&verifier(&receipt, code.trim())) {
            return Ok(receipt);
        } else if lines.iter().filter(|line| *line == WRONG_TRY).count() + 1 >= MAX_WRONG_TRIES {
            self.void_codes();
        } else {
            add_line(&self.gate_file(), WRONG_TRY)?;
        }
        refused("that is not the code", format!("`thinkfn crew status {}` shows one, on a terminal", self.id))
    }

    pub(crate) fn void_codes(&self) {
        let _ = std::fs::remove_file(self.gate_file());
    }

    fn gate_lines(&self) -> Vec<String> {
        std::fs::read_to_string(self.gate_file()).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    fn gate_file(&self) -> std::path::PathBuf {
        self.folder.join("gate")
    }
}

fn is_in_the_crew() -> bool {
    std::env::var_os(MEMBER_VARIABLE).is_some()
}

fn verifier(receipt: &Receipt, code: &str) -> String {
    hex(&digest([&receipt.commit, &receipt.time.to_string(), code].map(str::as_bytes)))
}
