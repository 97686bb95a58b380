//! The way to another machine's host, with advice for what can be in the way.

use turnwire::{
    CloseReason, Transport,
    durable::Connector,
    remote::{Endpoint, Ssh},
    transport::{Obstacle, async_trait},
};

pub enum Remote {
    Ssh(Ssh),
    Server(Endpoint),
}

impl Remote {
    fn connector(&self) -> &dyn Connector {
        match self {
            Self::Ssh(ssh) => ssh,
            Self::Server(endpoint) => endpoint,
        }
    }

    /// Adds what to type in order to get past an obstacle.
    pub fn advise(reason: CloseReason) -> CloseReason {
        let CloseReason::Blocked { obstacle, details } = &reason else { return reason };
        let advice = match obstacle {
            Obstacle::NotInstalled => {
                "\nInstall turnwire there, or give its path with --remote-command"
            }
            Obstacle::NoEncryption => {
                ". Use wss:// or https://, or --plain if a tunnel encrypts it"
            }
            Obstacle::UnknownCertificate => {
                ". If the certificate is the server's own, give it with --ca-cert"
            }
            Obstacle::NoToken => {
                ". Make one there with `turnwire token create`, and set TURNWIRE_TOKEN"
            }
            _ => "",
        };
        let words = format!("{details}{advice}");
        if reason.would_recur() { CloseReason::Refused(words) } else { CloseReason::Failed(words) }
    }
}

#[async_trait]
impl Connector for Remote {
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason> {
        self.connector().connect(is_reconnect).await
    }

    fn answers_at_once(&self, starts_agent: bool) -> bool {
        self.connector().answers_at_once(starts_agent)
    }

    fn explain(&self, reason: CloseReason) -> CloseReason {
        Self::advise(self.connector().explain(reason))
    }
}
