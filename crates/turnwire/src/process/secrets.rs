use std::process::Command;

/// The variables in which turnwire takes its own credentials.
pub const SECRET_VARIABLES: [&str; 3] = ["TURNWIRE_TOKEN", "TURNWIRE_NATS", "TURNWIRE_CLUSTER_KEY"];

/// Keeps the [`SECRET_VARIABLES`] from a program.
pub fn hide_secrets(command: &mut Command) -> &mut Command {
    for name in SECRET_VARIABLES {
        command.env_remove(name);
    }
    command
}
