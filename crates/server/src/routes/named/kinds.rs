//! What each kind checks before it is set or removed.

use sousa_api::{ChannelInfo, ChannelRequest, DatasourceInfo, DatasourceRequest, Refusal, SecretInfo, SecretValue};
use sousa_control::{Result, conflict, datasources, invalid};
use sousa_model::catalog::{
    Channel, Datasource, Environment, Medium, Member, Param, Pool, Project, Secret, Tenant, User,
};
use sousa_model::{Calendar, ProjectId, check_name, check_param_name, secret_variable};
use sousa_params::SHORTEST_SECRET;
use sousa_store::{Entry, GLOBAL, Vault};
use sousa_workflow::Named as Use;

use super::{Kind, Place};
use crate::not_found;
use crate::routes::projects::check_at_rest;

/// For a kind that is stored as it is given and shown.
macro_rules! as_given {
    () => {
        type Request = Self;
        type Shown = Self;

        fn show(self) -> Self {
            self
        }
    };
}

impl Place<'_> {
    fn workflows_naming(&self, name: Use) -> Result<Vec<String>> {
        let catalog = self.app.service.catalog();
        let all = catalog.workflows().filter(|listed| self.project == GLOBAL || listed.project == self.project);
        let users = all.filter(|listed| listed.workflow().names().any(|(.., own)| own == name));
        Ok(users
            .map(|listed| format!("{}/{}", catalog.projects[&listed.project].site.project, listed.name()))
            .collect())
    }

    fn projects(&self, uses_it: impl Fn(&Project) -> bool) -> Result<Vec<Entry<Project>>> {
        Ok(self.transaction.entries(GLOBAL)?.into_iter().filter(|project| uses_it(&project.value)).collect())
    }
}

impl Kind for Member {
    as_given!();

    fn make(member: Member, place: &Place) -> Result<Member> {
        Ok(place
            .transaction
            .entry::<User>(GLOBAL, place.name)?
            .map(|_| member)
            .ok_or_else(|| not_found("user", place.name))?)
    }

    fn audited(member: &Member) -> String {
        member.role.to_string()
    }
}

impl Kind for Param {
    as_given!();

    fn make(param: Param, _: &Place) -> Result<Param> {
        Ok(param)
    }

    fn check_name(name: &str) -> std::result::Result<(), String> {
        check_param_name(name)
    }
}

impl Kind for Secret {
    type Request = SecretValue;
    type Shown = SecretInfo;

    fn make(SecretValue { value }: SecretValue, place: &Place) -> Result<Secret> {
        if value.trim().len() < SHORTEST_SECRET {
            return Err(Refusal::invalid(
                "value",
                format!("that is too short to be masked; give at least {SHORTEST_SECRET} characters"),
            )
            .into());
        }
        let is_twin = |other: &Entry<Secret>| {
            other.name != place.name && secret_variable(&other.name) == secret_variable(place.name)
        };
        if let Some(twin) = place.transaction.entries(place.project)?.into_iter().find(is_twin) {
            return Err(conflict(format!("that is another spelling of the secret `{}`; use that name", twin.name)));
        }
        Ok(Secret { sealed: Vault::open(&place.app.home)?.seal(&value) })
    }

    fn show(self) -> SecretInfo {
        SecretInfo {}
    }

    fn check_name(name: &str) -> std::result::Result<(), String> {
        check_param_name(name)
    }
}

impl Kind for Environment {
    as_given!();

    fn make(environment: Environment, _: &Place) -> Result<Environment> {
        environment
            .variables
            .keys()
            .try_for_each(|name| sousa_workflow::check_variable_name(name))
            .map_err(invalid("variables"))?;
        Ok(Environment {
            setup: environment.setup.map(|setup| setup.trim_start_matches('\u{feff}').replace("\r\n", "\n")),
            ..environment
        })
    }

    fn users(place: &Place) -> Result<Vec<String>> {
        place.workflows_naming(Use::Environment(place.name))
    }
}

impl Kind for Calendar {
    as_given!();

    fn make(calendar: Calendar, _: &Place) -> Result<Calendar> {
        match calendar.holidays.intersection(&calendar.working_days).next() {
            Some(day) => {
                Err(Refusal::invalid("working_days", format!("{day} is both a holiday and a working day; keep one"))
                    .into())
            }
            None => Ok(calendar),
        }
    }

    fn users(place: &Place) -> Result<Vec<String>> {
        place.workflows_naming(Use::Calendar(place.name))
    }
}

impl Kind for Pool {
    as_given!();

    fn make(pool: Pool, _: &Place) -> Result<Pool> {
        Ok(pool)
    }

    fn audited(pool: &Pool) -> String {
        pool.slots.to_string()
    }

    fn users(place: &Place) -> Result<Vec<String>> {
        place.workflows_naming(Use::Pool(place.name))
    }
}

impl Kind for Tenant {
    as_given!();

    fn make(tenant: Tenant, place: &Place) -> Result<Tenant> {
        sousa_worker::check_account(&tenant.account).map_err(invalid("account"))?;
        if place.transaction.entry::<Tenant>(GLOBAL, place.name)?.is_some_and(|old| old.value.account != tenant.account)
        {
            let projects = place.projects(|project| project.tenant.as_deref() == Some(place.name))?;
            check_at_rest(place.transaction, projects.iter().map(|project| ProjectId(project.id)).collect())?;
        }
        Ok(tenant)
    }

    fn audited(tenant: &Tenant) -> String {
        tenant.account.clone()
    }

    fn users(place: &Place) -> Result<Vec<String>> {
        Ok(place
            .projects(|project| project.tenant.as_deref() == Some(place.name))?
            .into_iter()
            .map(|project| project.name)
            .collect())
    }
}

impl Kind for Channel {
    type Request = ChannelRequest;
    type Shown = ChannelInfo;

    fn make(ChannelRequest { medium, to, url, secret }: ChannelRequest, place: &Place) -> Result<Channel> {
        match (medium, &url, to.is_empty()) {
            (Medium::Mail, None, false) => {
                to.iter().try_for_each(|address| sousa_connect::mail::check_address(address)).map_err(invalid("to"))?
            }
            (Medium::Mail, ..) => {
                return Err(Refusal::invalid("to", "a mail channel has addresses and no URL; give --to").into());
            }
            (_, Some(url), true) => _ = sousa_connect::webhook::check_url(url).map_err(invalid("url"))?,
            _ => {
                return Err(Refusal::invalid(
                    "url",
                    format!("a {medium} channel has a URL and no addresses; give --url"),
                )
                .into());
            }
        }
        if secret.is_some() && !matches!(medium, Medium::DingTalk | Medium::Feishu) {
            return Err(
                Refusal::invalid("secret", "only DingTalk and Feishu sign messages; leave the secret out").into()
            );
        }
        let vault = Vault::open(&place.app.home)?;
        Ok(Channel {
            medium,
            to,
            sealed_url: url.map(|url| vault.seal(&url)),
            sealed_secret: secret.map(|secret| vault.seal(&secret)),
        })
    }

    fn show(self) -> ChannelInfo {
        ChannelInfo { medium: self.medium, to: self.to }
    }

    fn check_name(name: &str) -> std::result::Result<(), String> {
        if sousa_control::apply::is_mail_address(name) {
            return Err("a name with `@` would be taken for a mail address; choose another".into());
        }
        check_name(name)
    }

    fn users(place: &Place) -> Result<Vec<String>> {
        let projects = place
            .projects(|project| project.alerts.iter().any(|name| name == place.name))?
            .into_iter()
            .map(|project| project.name);
        Ok(projects.chain(place.workflows_naming(Use::Recipient(place.name))?).collect())
    }
}

impl Kind for Datasource {
    type Request = DatasourceRequest;
    type Shown = DatasourceInfo;

    fn make(request: DatasourceRequest, place: &Place) -> Result<Datasource> {
        datasources::make(place.transaction, place.name, request)
    }

    fn show(self) -> DatasourceInfo {
        datasources::show(self)
    }

    fn audited(request: &DatasourceRequest) -> String {
        request
            .projects
            .as_ref()
            .map_or(String::new(), |projects| format!("for [{}]", Vec::from_iter(projects.iter().cloned()).join(", ")))
    }

    fn users(place: &Place) -> Result<Vec<String>> {
        place.workflows_naming(Use::Datasource(place.name))
    }
}
