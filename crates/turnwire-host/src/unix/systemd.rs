//! Starting a process outside its caller's systemd unit, since stopping a unit ends all that is in it.

use std::{fs, path::Path, process::Stdio, time::Duration};

use tokio::{process::Command, time::timeout};

/// `system`, `user` or `none`, in place of the manager that would be chosen.
const CHOICE_VARIABLE: &str = "TURNWIRE_SCOPE";
/// How long systemd may take to answer, before we do without it.
pub const PATIENCE: Duration = Duration::from_secs(3);

/// An instance of systemd that can give a process a scope of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    System,
    User,
}

impl Manager {
    /// The one whose scopes outlast this process's unit, if there is one.
    pub async fn find() -> Option<Self> {
        match std::env::var(CHOICE_VARIABLE).as_deref() {
            Ok("system") => Some(Self::System),
            Ok("user") => Some(Self::User),
            Ok("none") => None,
            _ => Self::choose(&own_cgroup()?, user_id(), is_lingering()).await,
        }
    }

    async fn choose(
        cgroup: &str,
        user: u32,
        is_lingering: impl Future<Output = bool>,
    ) -> Option<Self> {
        // Anyone else would be asked for a password.
        if user == 0 {
            return Some(Self::System);
        }
        // Unless its user lingers, that manager stops at the last logout. It would then end a process
        // that a system service, or what is left of a login session, would have kept.
        let is_in_user_manager = cgroup.contains(&format!("/user@{user}.service/"));
        (is_in_user_manager || is_lingering.await).then_some(Self::User)
    }

    /// A command that runs its further arguments in a new scope, with its own files and environment.
    /// If systemd refuses, it fails and runs nothing.
    pub fn scope(self, name: &str) -> Command {
        let mut command = Command::new("systemd-run");
        command.arg(if self == Self::User { "--user" } else { "--system" });
        command.args(["--scope", "--quiet", "--collect", "--no-ask-password"]);
        command.args([&format!("--unit={name}"), "--description=turnwire keeper", "--"]);
        // A system service is not told where its user's manager listens.
        if self == Self::User && std::env::var_os("XDG_RUNTIME_DIR").is_none() {
            command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user_id()));
        }
        command
    }
}

/// The systemd service that this process runs in, if its keepers will stay there and end with it.
#[cfg(feature = "server")]
pub async fn service_that_ends_keepers() -> Option<String> {
    let cgroup = own_cgroup()?;
    let service = cgroup.rsplit('/').next().filter(|unit| unit.ends_with(".service"))?;
    if std::env::var(CHOICE_VARIABLE).as_deref() == Ok("none") {
        return None;
    }
    if let Some(manager) = Manager::find().await {
        let trial = format!("turnwire-trial-{}", std::process::id());
        if ask(manager.scope(&trial).arg("true")).await.is_some() {
            return None;
        }
    }
    let mut show = Command::new("systemctl");
    show.arg(if cgroup.contains("/user@") { "--user" } else { "--system" });
    let kill_mode = ask(show.args(["show", "--property=KillMode", "--value", "--", service])).await;
    (!matches!(kill_mode.as_deref(), Some("process" | "none"))).then(|| service.into())
}

/// This process's place among systemd's units, or `None` where there is no systemd.
fn own_cgroup() -> Option<String> {
    if !Path::new("/run/systemd/system").is_dir() {
        return None;
    }
    unit_path(&fs::read_to_string("/proc/self/cgroup").ok()?).map(String::from)
}

/// A container may see its host's systemd, but is then in none of its units.
fn unit_path(cgroups: &str) -> Option<&str> {
    let mut paths = cgroups.lines().filter_map(|line| {
        line.strip_prefix("0::").or_else(|| Some(line.split_once(":name=systemd:")?.1))
    });
    paths.find(|path| path.contains(".service") || path.contains(".scope"))
}

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

async fn is_lingering() -> bool {
    let mut show = Command::new("loginctl");
    show.args(["show-user", "--property=Linger", "--value", &user_id().to_string()]);
    ask(&mut show).await.is_some_and(|answer| answer == "yes")
}

/// What a command prints, if it succeeds in time.
async fn ask(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = timeout(PATIENCE, output).await.ok()?.ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    const SERVICE: &str = "/system.slice/turnwire.service";
    const LOGIN: &str = "/user.slice/user-1000.slice/session-3.scope";
    const USER_SERVICE: &str = "/user.slice/user-1000.slice/user@1000.service/app.slice/a.service";

    #[tokio::test]
    async fn a_manager_is_chosen_only_if_it_outlasts_the_caller_and_asks_nothing() {
        for (cgroup, user, is_lingering, manager) in [
            (SERVICE, 0, false, Some(Manager::System)),
            (SERVICE, 1000, false, None),
            (SERVICE, 1000, true, Some(Manager::User)),
            (LOGIN, 1000, false, None),
            (LOGIN, 1000, true, Some(Manager::User)),
            (USER_SERVICE, 1000, false, Some(Manager::User)),
            (USER_SERVICE, 1001, false, None),
        ] {
            let chosen = Manager::choose(cgroup, user, ready(is_lingering)).await;
            assert_eq!(chosen, manager, "{cgroup} {user} {is_lingering}");
        }
    }

    #[test]
    fn the_unit_is_found_in_either_hierarchy() {
        assert_eq!(unit_path(&format!("0::{LOGIN}\n")), Some(LOGIN));
        assert_eq!(unit_path(&format!("2:cpu:/a.scope\n1:name=systemd:{LOGIN}\n")), Some(LOGIN));
        assert_eq!(unit_path("1:name=systemd:/\n0::/\n"), None);
    }
}
