//! HTTP by hand, so that a test decides every header and sees every status.

use std::net::SocketAddr;

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

pub const JSON: &str = "Content-Type: application/json";
pub const EVENTS: &str = "Accept: text/event-stream";
pub const UPGRADE: &str = "Connection: Upgrade\r\nUpgrade: websocket\r\n\
    Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==";
pub const INITIALIZE: &str =
    r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":1}}"#;

/// A server, and the headers that each request to it has.
#[derive(Clone)]
pub struct Raw {
    address: SocketAddr,
    headers: String,
}

pub struct Reply {
    pub status: u16,
    /// All but the date.
    pub headers: Vec<String>,
    pub socket: BufReader<TcpStream>,
}

impl Raw {
    pub fn new(address: SocketAddr) -> Self {
        Self { address, headers: format!("Host: {address}\r\n") }
    }

    pub fn with(&self, header: &str) -> Self {
        Self { address: self.address, headers: format!("{}{header}\r\n", self.headers) }
    }

    pub fn bearer(&self, token: &str) -> Self {
        self.with(&format!("Authorization: Bearer {token}"))
    }

    /// Sends a request whose body has `length` bytes, of which these are the first.
    pub async fn begin(&self, line: &str, length: usize, body: &str) -> TcpStream {
        // Version 1.0 has no chunks to decode.
        let version = if self.headers.contains("Upgrade: websocket") { "1.1" } else { "1.0" };
        let head = format!("{line} HTTP/{version}\r\n{}Content-Length: {length}", self.headers);
        let mut socket = TcpStream::connect(self.address).await.unwrap();
        socket.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        socket
    }

    pub async fn send(&self, line: &str, body: &str) -> Reply {
        Reply::read(self.begin(line, body.len(), body).await).await
    }

    pub async fn post(&self, body: &str) -> Reply {
        self.with(JSON).send("POST /acp", body).await
    }

    pub async fn stream(&self) -> Reply {
        self.with(EVENTS).send("GET /acp", "").await
    }

    pub async fn upgrade(&self) -> Reply {
        self.with(UPGRADE).send("GET /acp", "").await
    }

    /// Opens a connection, and gives the header that names it.
    pub async fn initialize(&self) -> String {
        let reply = self.post(INITIALIZE).await;
        assert_eq!(reply.status, 200);
        reply.headers.into_iter().find(|it| it.starts_with("acp-connection-id:")).unwrap()
    }
}

impl Reply {
    pub async fn read(socket: TcpStream) -> Self {
        let mut reply = Self { status: 0, headers: Vec::new(), socket: BufReader::new(socket) };
        reply.status = reply.line().await.expect("no reply")[9..12].parse().unwrap();
        while let Some(header) = reply.line().await.filter(|it| !it.is_empty()) {
            reply.headers.extend(Some(header).filter(|it| !it.starts_with("date:")));
        }
        reply
    }

    async fn line(&mut self) -> Option<String> {
        (&mut self.socket).lines().next_line().await.unwrap()
    }

    /// The next event's data, or `None` at the end.
    pub async fn event(&mut self) -> Option<String> {
        loop {
            if let Some(data) = self.line().await?.strip_prefix("data: ") {
                return Some(data.into());
            }
        }
    }

    /// Reads to the end.
    pub async fn text(&mut self) -> String {
        let mut text = String::new();
        self.socket.read_to_string(&mut text).await.unwrap();
        text
    }
}
