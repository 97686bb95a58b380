//! Real `nats-server` processes. Each has a loopback address to itself, so its ports are fixed, and
//! stay the same when it is started again.

use std::{
    process::Stdio,
    sync::atomic::{AtomicU8, Ordering},
};

use tempfile::TempDir;
use tokio::{
    net::TcpStream,
    process::{Child, Command},
};
use turnwire::remote::jetstream::async_nats;

use super::{installed, until};

pub struct Nats {
    pub ip: String,
    folder: TempDir,
    process: Option<Child>,
}

impl Nats {
    pub async fn start() -> Self {
        Self::start_with(|_| String::new()).await
    }

    /// With more lines in its configuration.
    pub async fn start_with(configure: impl FnOnce(&Self) -> String) -> Self {
        let mut server = Self::new();
        server.configure(&configure(&server));
        server.revive().await;
        server
    }

    pub async fn cluster_of_three() -> [Self; 3] {
        let mut servers = [Self::new(), Self::new(), Self::new()];
        let routes = servers.each_ref().map(|it| format!("nats://{}:6222", it.ip)).join(",");
        for server in &mut servers {
            let ip = &server.ip;
            server.configure(&format!(
                "cluster {{ name: c, listen: \"{ip}:6222\", routes: [{routes}] }}"
            ));
            server.revive().await;
        }
        servers
    }

    fn new() -> Self {
        static STARTED: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let ip = format!("127.{}.{low}.{}", high | 1, STARTED.fetch_add(1, Ordering::Relaxed));
        Self { ip, folder: TempDir::new().unwrap(), process: None }
    }

    fn configure(&self, more: &str) {
        let text = format!("server_name: \"{0}\"\nlisten: \"{0}:4222\"\n{more}\n", self.ip);
        self.file("nats.conf", &text);
    }

    /// Writes a file beside its data, and gives the path.
    pub fn file(&self, name: &str, text: &str) -> String {
        let path = self.folder.path().join(name);
        std::fs::write(&path, text).unwrap();
        path.display().to_string()
    }

    pub fn url(&self) -> String {
        format!("nats://{}:4222", self.ip)
    }

    pub async fn client(&self) -> async_nats::Client {
        async_nats::connect(self.url()).await.unwrap()
    }

    pub async fn kill(&mut self) {
        self.process.take().unwrap().kill().await.unwrap();
    }

    pub fn lose_data(&self) {
        std::fs::remove_dir_all(self.folder.path().join("jetstream")).unwrap();
    }

    pub async fn revive(&mut self) {
        let mut server = Command::new(installed("/usr/sbin/nats-server"));
        server.args(["-js", "-sd", ".", "-c", "nats.conf"]).current_dir(self.folder.path());
        self.process = Some(server.stderr(Stdio::null()).kill_on_drop(true).spawn().unwrap());
        until(async || TcpStream::connect((&*self.ip, 4222)).await.is_ok()).await;
    }
}
