//! What a server puts into an attempt's folder, and where it keeps what the attempt leaves.
//!
//! A job's artifacts are one archive, `runs/<root>/<sub-workflow's run>/…/<job>.tar` in its project's store.

use sha2::{Digest, Sha256};
use sousa_model::{Job, JobState, Stage};
use sousa_params::Scope;

use crate::Scheduler;
use crate::live::{JobRef, LiveRun};

impl Scheduler {
    pub(crate) fn stage(&self, job: JobRef, folder: String, scope: &Scope) -> sousa_params::Result<Box<Stage>> {
        let run = &self.runs[&job.run];
        let (needs, known) = (&run.task(job.task).needs, &run.definition.sources[run.record.file].files);
        let mut stage = Stage {
            folder,
            files: needs.files.iter().filter_map(|name| known.get(name)).flatten().cloned().collect(),
            artifacts: needs.artifacts.iter().map(|path| scope.expand(path)).collect::<Result<_, _>>()?,
            ..Stage::default()
        };
        if run.definition.workflows.iter().any(|workflow| workflow.has_artifacts) {
            let mut callers: Vec<JobRef> =
                std::iter::successors(Some(job), |job| Some(self.runs[&job.run].caller?.0)).collect();
            let mut place = "runs".to_owned();
            while let Some(caller) = callers.pop() {
                place = format!("{place}/{}", caller.run);
                stage.archives.extend(self.runs[&caller.run].archives(caller.task, &place));
            }
            stage.archive = (!stage.artifacts.is_empty()).then(|| archive(&place, &run.cell(job).job));
        }
        Ok(stage.into())
    }
}

impl LiveRun {
    /// Those of a task's ancestors, in the order in which they ended, so that the later file wins.
    fn archives(&self, task: usize, place: &str) -> Vec<String> {
        let is_before = self.workflow().reach(self.task(task).parents.clone(), |task| &task.parents);
        let has_any = |job: &JobRef| {
            is_before[job.task]
                && !self.is_fan(*job)
                && (self.cell(*job).job.child.is_some() || !self.task(job.task).needs.artifacts.is_empty())
        };
        let mut jobs: Vec<JobRef> = self.jobs().filter(has_any).collect();
        jobs.sort_by_key(|job| self.nodes[job.task].settled);
        // One with a reason was marked successful, and has left nothing.
        let done = jobs
            .into_iter()
            .map(|job| &self.cell(job).job)
            .filter(|job| job.state == JobState::Succeeded && job.reason.is_none());
        done.map(|job| job.child.map_or_else(|| archive(place, job), |child| format!("{place}/{child}"))).collect()
    }
}

fn archive(place: &str, job: &Job) -> String {
    let digest = Sha256::digest(format!("{}\0{}", job.key.task, job.key.item.as_deref().unwrap_or_default()));
    format!("{place}/{}.tar", hex::encode(&digest[..16]))
}
