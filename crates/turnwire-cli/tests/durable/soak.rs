//! Many sessions at once, while clients, links, servers, keepers and agents are killed at random.
//! `docs/testing.md` says how to run it for longer.

use std::{
    fs::{self, File},
    io,
    net::{Shutdown, TcpListener, TcpStream},
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use parking_lot::{Mutex, RwLock};
use rustix::process::Signal;
use serde_json::json;

use crate::{
    editor::Editor,
    machine::{Machine, kibibytes, kill, signal},
    support::{Launch, Running, until},
};

const CHUNKS: usize = 30;
const TURNS: usize = 12;

/// `serve` behind a proxy whose connections can be cut.
struct Server {
    process: Mutex<Running>,
    address: String,
    upstream: Arc<Mutex<String>>,
    sockets: Arc<Mutex<Vec<TcpStream>>>,
}

impl Server {
    fn start(machine: &Machine) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (process, upstream) = machine.serve(&["--agent", "demo"]);
        let server = Self {
            process: process.into(),
            address: listener.local_addr().unwrap().to_string(),
            upstream: Arc::new(upstream.into()),
            sockets: Arc::default(),
        };
        let (upstream, sockets) = (server.upstream.clone(), server.sockets.clone());
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&*upstream.lock()) else { continue };
                sockets.lock().push(near.try_clone().unwrap());
                pass(near.try_clone().unwrap(), far.try_clone().unwrap());
                pass(far, near);
            }
        });
        server
    }

    fn cut(&self) {
        self.sockets.lock().drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    fn kill_and_restart(&self, machine: &Machine) {
        self.process.lock().signal(Signal::KILL);
        (*self.process.lock(), *self.upstream.lock()) = machine.serve(&["--agent", "demo"]);
    }

    fn pid(&self) -> u32 {
        self.process.lock().child.id()
    }

    fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap().count()
    }
}

fn pass(mut from: TcpStream, mut to: TcpStream) {
    _ = to.set_nodelay(true);
    thread::spawn(move || {
        _ = io::copy(&mut from, &mut to);
        _ = to.shutdown(Shutdown::Both);
    });
}

struct Soak {
    /// The first is never killed, so that a leak in it shows.
    servers: [Server; 2],
    machine: Machine,
    token: String,
    /// A client that has never reached its host gives up, so none starts during a fault.
    calm: RwLock<()>,
    turns: AtomicU64,
    kills: AtomicU64,
}

impl Soak {
    fn client(&self, random: &mut Rng, arguments: &[&str]) -> Command {
        let (scheme, server) =
            (["ws", "http"][random.usize(..2)], &self.servers[random.usize(..2)]);
        let mut command = self.machine.turnwire(arguments);
        command.env("TURNWIRE_HOST", format!("{scheme}://{}", server.address));
        command.env("TURNWIRE_TOKEN", &self.token);
        command
    }

    fn editor(&self, random: &mut Rng) -> Editor {
        let _calm = self.calm.read();
        Editor::start(&mut self.client(random, &["acp"]))
    }

    /// One session from its making to its deletion.
    fn live(&self, random: &mut Rng) {
        let (mut editor, prompt) = (self.editor(random), format!("stream {CHUNKS} 10 10"));
        let session = editor.open();
        editor.turn(&session, &prompt);
        let path = self.machine.cwd().join(&session);
        let followed = || fs::read_to_string(&path).unwrap();
        let calm = self.calm.read();
        let mut follow = self.client(random, &["log", &session, "--json", "--follow"]);
        let follower = follow.stdout(File::create(&path).unwrap()).start();
        until(|| !followed().is_empty(), || "the follower is silent".into());
        drop(calm);

        let (mut sent, mut completed, mut seen_by_the_dead) = (1, 1, Vec::new());
        // The last turn is left alone, and so has waited for all others.
        while sent < TURNS || editor.text().len() % 10 != 1 {
            let is_last = sent >= TURNS;
            let request = editor.prompt(&session, if is_last { "stream 1 1" } else { &prompt });
            sent += 1;
            thread::sleep(Duration::from_millis(random.u64(..400)));
            match if is_last { usize::MAX } else { random.usize(..16) } {
                victim @ (0 | 1) => {
                    self.machine.processes(&session)[victim]
                        .iter()
                        .for_each(|it| signal(it, Signal::KILL));
                    self.kills.fetch_add(1, Relaxed);
                }
                2 => {
                    editor.crash();
                    seen_by_the_dead.push(editor.text());
                    editor = self.editor(random);
                    editor.load(&session);
                    self.kills.fetch_add(1, Relaxed);
                    continue;
                }
                3 => editor.cancel(&session),
                _ => {}
            }
            completed +=
                usize::from(editor.response(request)["result"]["stopReason"] == "end_turn");
        }

        let journal = self.machine.journal(&session);
        assert_eq!(editor.text(), journal.text());
        assert!(seen_by_the_dead.iter().all(|text| journal.text().starts_with(text)));
        let (endings, unknown) = (journal.endings(), seen_by_the_dead.len());
        assert!((sent - unknown..=sent).contains(&endings.len()), "{sent} sent: {endings:?}");
        let whole = endings.iter().filter(|it| **it == "end_turn").count();
        assert!(
            (completed..=completed + unknown).contains(&whole),
            "{completed} told: {endings:?}"
        );
        let written: String = (0..CHUNKS).map(|index| format!("{index:010}")).collect();
        for (text, is_whole) in journal.turns() {
            let is_right =
                if is_whole { text == written || text == "0" } else { written.starts_with(&text) };
            assert!(is_right, "the agent did not write {text:?}");
        }
        let log = self.machine.ok(&["log", &session, "--json"]).stdout;
        until(|| followed() == log, || format!("{}\nis not\n{log}", followed()));
        drop(follower);
        editor.call("session/delete", json!({ "sessionId": session }));
        fs::remove_file(&path).unwrap();
        self.turns.fetch_add(sent as u64, Relaxed);
    }

    /// Gives the lasting server's memory at each fault.
    fn break_the_network(&self, random: &mut Rng, goes_on: impl Fn() -> bool) -> Vec<usize> {
        let mut memory = Vec::new();
        while goes_on() {
            thread::sleep(Duration::from_millis(random.u64(200..2500)));
            let _fault = self.calm.write();
            match random.usize(..3) {
                2 => self.servers[1].kill_and_restart(&self.machine),
                server => self.servers[server].cut(),
            }
            memory.push(kibibytes(self.servers[0].pid(), "RssAnon:"));
        }
        memory
    }

    /// All that were started for this machine, however indirectly.
    fn processes(&self) -> usize {
        let own = format!("TURNWIRE_HOME={}\0", self.machine.state.display());
        let all = fs::read_dir("/proc").unwrap().flatten();
        let environments = all.flat_map(|process| fs::read(process.path().join("environ")));
        environments.filter(|it| String::from_utf8_lossy(it).contains(&own)).count()
    }
}

/// Kills keepers in a flood, where nearly every commit packs a block, and while they pack for `stop`.
fn kill_while_packing(random: &mut Rng) {
    let machine = Machine::new();
    let session = machine.demo_session("s", "stream 20 100 1");
    for _ in 0..4 {
        let mut editor = machine.demo_editor();
        editor.load(&session);
        editor.turn(&session, "stream 20 100 1");
        let stop = if random.bool() {
            editor.prompt(&session, "stream 300 20000");
            editor.await_bytes(editor.text().len() + random.usize(..1 << 20));
            None
        } else {
            Some((machine.keeper(&session), machine.turnwire(&["stop", "s"]).start()))
        };
        let keeper = stop.as_ref().map_or_else(|| machine.keeper(&session), |it| it.0.clone());
        thread::sleep(Duration::from_micros(random.u64(..30_000)));
        kill(&keeper);
        editor.crash();
        stop.into_iter().for_each(|(_, mut stop)| _ = stop.wait());
        assert!(machine.journal(&session).text().starts_with(&editor.text()));
    }
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

#[test]
fn random_kills_lose_nothing_repeat_nothing_and_leak_nothing() {
    let (seconds, sessions) =
        (setting("TURNWIRE_SOAK_SECONDS", 10), setting("TURNWIRE_SOAK_SESSIONS", 8));
    let machine = Machine::configured("idle_seconds = 1");
    let token = machine.ok(&["token", "create"]).stdout.trim().into();
    let servers = [Server::start(&machine), Server::start(&machine)];
    let (calm, turns, kills) = Default::default();
    let soak = &Soak { servers, machine, token, calm, turns, kills };
    let (descriptors, end) =
        (soak.servers[0].descriptors(), Instant::now() + Duration::from_secs(seconds));
    let memory = thread::scope(|scope| {
        let lane = |seed| {
            scope.spawn(move || {
                let mut random = Rng::with_seed(seed);
                while Instant::now() < end {
                    soak.live(&mut random);
                }
            })
        };
        scope.spawn(|| {
            let mut random = Rng::with_seed(sessions + 1);
            while Instant::now() < end {
                kill_while_packing(&mut random);
            }
        });
        let lanes: Vec<_> = (1..=sessions).map(lane).collect();
        soak.break_the_network(&mut Rng::with_seed(0), || lanes.iter().any(|it| !it.is_finished()))
    });
    soak.servers[0].cut();
    until(|| soak.processes() == soak.servers.len(), || format!("{} processes", soak.processes()));
    let open = || soak.servers[0].descriptors();
    until(|| open() <= descriptors, || format!("{} descriptors, from {descriptors}", open()));
    let (early, late) = memory.split_at(memory.len() / 2);
    let [early, late] = [early, late].map(|half| half.iter().copied().max().unwrap());
    let (turns, kills, faults) = (soak.turns.load(Relaxed), soak.kills.load(Relaxed), memory.len());
    println!("{turns} turns, {kills} kills, {faults} network faults; {early} KiB, then {late} KiB");
    assert!(late <= early * 5 / 4 + 4096, "the server grew from {early} KiB to {late} KiB");
}
