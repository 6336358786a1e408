//! All that is set up on a server, as the scheduler needs it.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::tz::TimeZone;
use sousa_model::{Calendar, DefinitionId, ProjectId, Run, RunId, RunState, Time, Trigger, WorkflowId, catalog};
use sousa_params::moment;
use sousa_workflow::{Definition, Site, Timetable, Wanted, Workflow};

#[derive(Debug, Default)]
pub struct Catalog {
    pub projects: BTreeMap<ProjectId, Project>,
    /// The slots of each.
    pub pools: BTreeMap<String, u32>,
    pub calendars: Arc<BTreeMap<String, Calendar>>,
}

#[derive(Debug, Default)]
pub struct Project {
    pub settings: catalog::Project,
    pub site: Site,
    pub workflows: BTreeMap<String, Arc<Listed>>,
}

/// The current version of a workflow.
#[derive(Debug)]
pub struct Listed {
    pub id: WorkflowId,
    pub project: ProjectId,
    pub version: u32,
    pub definition_id: DefinitionId,
    pub definition: Arc<Definition>,
    /// Its own, or else the server's.
    pub zone: String,
    /// Whether its schedule is on, whatever its project holds.
    pub is_on: bool,
}

impl Listed {
    pub fn workflow(&self) -> &Workflow {
        &self.definition.workflows[0]
    }

    pub fn name(&self) -> &str {
        &self.workflow().name
    }

    pub fn time_zone(&self) -> TimeZone {
        moment::stored_zone(&self.zone)
    }

    /// All that it and its sub-workflows wait for, each with the zone of its periods.
    pub fn upstreams(&self) -> impl Iterator<Item = (&Wanted, &str)> {
        self.definition.workflows.iter().flat_map(|workflow| {
            workflow.upstreams().map(|wanted| (wanted, workflow.zone.as_deref().unwrap_or(&self.zone)))
        })
    }

    /// A run of it that has no id yet.
    pub fn run(&self, logical_time: Time, trigger: Trigger, now: Time) -> Run {
        let run = Run::new(RunId(0), self.name(), self.definition_id, &self.zone, now);
        Run {
            project: Some(self.project),
            version: Some(self.version),
            trigger,
            logical_time,
            state: RunState::Queued,
            begun: false,
            ..run
        }
    }
}

impl Catalog {
    pub fn workflows(&self) -> impl Iterator<Item = &Arc<Listed>> {
        self.projects.values().flat_map(|project| project.workflows.values())
    }

    pub fn workflow(&self, project: ProjectId, name: &str) -> Option<&Arc<Listed>> {
        self.projects.get(&project)?.workflows.get(name)
    }

    /// The project that a `wait_for` in project `own` looks into.
    pub fn project_of(&self, wanted: &Wanted, own: ProjectId) -> Option<ProjectId> {
        let Some(name) = &wanted.project else { return Some(own) };
        self.projects.iter().find(|(_, project)| project.site.project == *name).map(|(&id, _)| id)
    }

    pub fn timetable(&self, listed: &Listed) -> Option<Timetable> {
        let schedule = listed.workflow().schedule.as_ref()?;
        Some(
            schedule
                .timetable(listed.time_zone(), schedule.calendar().and_then(|name| self.calendars.get(name)).cloned()),
        )
    }

    /// The logical times that a workflow is expected for: those of its schedule, or else each day.
    pub fn expected(&self, listed: &Listed) -> Timetable {
        let calendar = || listed.workflow().calendar.as_ref().and_then(|name| self.calendars.get(name)).cloned();
        self.timetable(listed).unwrap_or_else(|| Timetable::daily(listed.time_zone(), calendar()))
    }

    pub fn is_on(&self, listed: &Listed) -> bool {
        listed.is_on && self.projects.get(&listed.project).is_some_and(|project| !project.settings.held)
    }
}
