//! The survey of the repository, which the planner and the workers are given.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thinkfn::dynamic::text::abridge;
use thinkfn::{Error, ErrorKind, Result};

use crate::Crew;
use crate::files::{self, at};
use crate::job::Job;
use crate::journal::FORMAT_VERSION;
use crate::order::Duty;
use crate::prompts::Prompt;
use crate::runner::Assignment;

/// Every prompt carries it.
const MAX_SURVEY_BYTES: usize = 40_000;

/// What the survey was made from. This is stored, as JSON.
#[derive(Deserialize, Serialize)]
struct Pin {
    format: u32,
    commit: String,
    created: Timestamp,
    runner: String,
}

impl Crew {
    /// Surveys the repository afresh, and returns the file that the survey is kept in.
    pub fn recon(&self) -> Result<std::path::PathBuf> {
        self.require_trust()?;
        let state = self.repository.make_state()?;
        let _one_at_a_time = files::lock(&state.join("recon.lock"))?;
        let (config, job) = (self.config()?, Job { folder: state.join("recon/logs/001") });
        let commit = self.repository.git.commit("HEAD")?.unwrap_or_default();
        // One that was interrupted is gone on with, but not if the repository has moved on since.
        if std::fs::read_to_string(job.file("commit")).ok().as_ref() != Some(&commit) {
            job.stop();
            files::remove_folder(&job.folder)?;
            std::fs::create_dir_all(&job.folder).map_err(at(&job.folder))?;
            files::replace(&job.file("commit"), &commit)?;
        }
        let runner = config.recon_runner();
        self.note(&format!("surveying the repository with {runner}"));
        let (workdir, prompt) = (&self.repository.root, Prompt::recon(config));
        let agent = "crew-recon".into();
        let survey = self
            .consult(&job, Assignment { runner, duty: Duty::Survey, prompt, workdir, agent, variables: Vec::new() });
        let kept = survey.and_then(|survey| {
            if survey.trim().is_empty() {
                return Err(Error::new(ErrorKind::Program, format!("the runner {runner:?} printed no survey")));
            }
            let pin = Pin { format: FORMAT_VERSION, commit, created: Timestamp::now(), runner: runner.into() };
            files::replace(&state.join("recon.md"), &survey)?;
            files::replace(&state.join("recon.json"), &serde_json::to_string(&pin).map_err(at(&state))?)
        });
        files::remove_folder(&state.join("recon")).and(kept).map(|()| state.join("recon.md"))
    }

    /// Surveys the repository if that has never been done. A plan can be made without.
    pub(crate) fn recon_if_absent(&self) -> Result<()> {
        if self.config()?.auto_recon && !self.repository.state().join("recon.md").exists() {
            match self.recon() {
                Err(error) if error.kind() == ErrorKind::Program => {
                    self.note(&format!("warning: going on with no survey: {error}"))
                }
                made => drop(made?),
            }
        }
        Ok(())
    }

    /// The survey, if there is one, marked as unreliable if it is stale.
    pub(crate) fn survey(&self) -> Result<Option<String>> {
        let state = self.repository.state();
        let Some(survey) = files::read_text(&state.join("recon.md"))? else { return Ok(None) };
        let pin =
            std::fs::read(state.join("recon.json")).ok().and_then(|text| serde_json::from_slice::<Pin>(&text).ok());
        let age = pin.filter(|pin| !pin.commit.is_empty()).and_then(|pin| {
            let count =
                self.repository.git.run(&["rev-list", "--count", "--end-of-options", &format!("{}..HEAD", pin.commit)]);
            count.ok()?.parse::<u64>().ok()
        });
        let survey = abridge(&survey, MAX_SURVEY_BYTES);
        let staleness = match age {
            Some(age) if age <= self.config()?.recon_max_age_commits => return Ok(Some(survey.into_owned())),
            Some(age) => format!("it is {age} commits old"),
            None => "the commit that it was made at has vanished".into(),
        };
        self.note(&format!("warning: the survey is stale: {staleness}\nhint: renew it with `thinkfn crew recon`"));
        Ok(Some(format!("This survey is stale ({staleness}), so confirm whatever you take from it.\n\n{survey}")))
    }
}
