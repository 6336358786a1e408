//! Who asks for work, and what they may put into it.

use std::collections::{BTreeSet, HashSet};

use sousa_api::Code;
use sousa_model::{ProjectId, Selection, Values, check_param_name, shorten, units};
use sousa_workflow::Definition;

use super::Turn;
use crate::{Result, invalid};

const MOST_PARAMS: usize = 1000;

pub struct Asker {
    pub user: String,
    /// The projects in which they may start runs, and those in which they may change workflows.
    pub runs_in: BTreeSet<ProjectId>,
    pub edits_in: BTreeSet<ProjectId>,
}

impl Turn<'_> {
    /// Each of `runs` stores them, and they are read with every list of runs.
    pub(super) fn check_size_of(&self, params: &Values, runs: usize) -> Result<()> {
        let settings = &self.service.settings;
        let bytes: usize = params.iter().map(|(name, value)| name.len() + value.len()).sum();
        let fault = match bytes {
            _ if params.len() > MOST_PARAMS => {
                format!("there are more than {MOST_PARAMS} parameters; pass a list as one")
            }
            bytes if bytes > settings.max_outputs => format!(
                "the parameters total more than {}; pass a file's path instead, or raise the setting limits.outputs",
                units::size(settings.max_outputs as u64)
            ),
            bytes if (bytes + 100 * params.len()).saturating_mul(runs) > settings.max_request => {
                "each run stores the parameters, and together that is more than the setting limits.request; pass less"
                    .into()
            }
            _ => return Ok(()),
        };
        Err(Code::TooLarge.because(fault).at("params").into())
    }

    /// A parameter takes the place of any shell variable of its name, such as `$SPARK_HOME`. That is as good as
    /// changing the script, so only an editor may pass one that is not declared.
    pub(super) fn check_params(
        &self,
        params: &Values,
        definition: &Definition,
        project: ProjectId,
        asker: &Asker,
    ) -> Result<()> {
        self.check_size_of(params, 1)?;
        params.keys().try_for_each(|name| check_param_name(name)).map_err(invalid("params"))?;
        if params.is_empty() || asker.edits_in.contains(&project) {
            return Ok(());
        }
        let own = definition
            .workflows
            .iter()
            .flat_map(|workflow| workflow.tasks.iter().map(|task| &task.params).chain([&workflow.params]));
        let declared: HashSet<&String> = own
            .chain(self.planner.catalog().projects.get(&project).map(|project| &project.site.params))
            .flat_map(Values::keys)
            .collect();
        match params.keys().find(|name| !declared.contains(name) && !name.starts_with("system.")) {
            Some(name) => Err(Code::Forbidden
                .because(format!(
                    "the workflow does not declare the parameter `{}`; ask an editor to add it under `params`",
                    shorten(name)
                ))
                .at("params")
                .into()),
            None => Ok(()),
        }
    }

    pub(super) fn check_part(&self, part: &Selection) -> Result<()> {
        let (names, most) = (part.only.iter().chain(&part.from).chain(&part.to), self.service.settings.max_tasks);
        if names.map(|text| 1 + text.matches(',').count()).sum::<usize>() <= most {
            return Ok(());
        }
        Err(Code::TooLarge.because(format!("that names more than {most} tasks; name each once")).at("part").into())
    }
}
