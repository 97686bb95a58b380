use std::{fs, io, path::Path, process::Command};

/// Writes the keys and settings of both ends, so that neither reads the user's.
pub fn write(folder: &Path) -> io::Result<()> {
    let path = |name: &str| folder.join(name);
    for key in ["host_key", "user_key"] {
        let mut keygen = Command::new("ssh-keygen");
        keygen.args(["-q", "-t", "ed25519", "-N", "", "-f"]).arg(path(key)).status()?;
    }
    let here = folder.display();
    let server = format!(
        r#"HostKey "{here}/host_key"
        AuthorizedKeysFile "{here}/user_key.pub"
        AuthenticationMethods publickey
        StrictModes no
        PermitUserRC no
        SetEnv "HOME={here}"
        LogLevel ERROR
        "#
    );
    let client = format!(
        r#"IdentityFile "{here}/user_key"
        IdentityAgent none
        RemoteCommand tmux
        HostKeyAlias far
        UserKnownHostsFile "{here}/known_hosts"
        GlobalKnownHostsFile none
        StrictHostKeyChecking yes
        "#
    );
    let known = format!("far {}", fs::read_to_string(path("host_key.pub"))?);
    for (name, text) in [("sshd_config", server), ("ssh_config", client), ("known_hosts", known)] {
        fs::write(path(name), text)?;
    }
    Ok(())
}
