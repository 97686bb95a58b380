//! What a resumer does about each way in which a link can fail.

use std::time::Duration;

use async_trait::async_trait;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex},
    time::{Instant, sleep, timeout},
};
use turnwire::{
    CloseReason, Transport,
    durable::{Connector, Resumer},
    remote::{Endpoint, Ssh},
};
use turnwire_host::Host;

use crate::support::{network::*, *};

const NOTICE: Duration = Duration::from_secs(15);
const LONG_OUTAGE: Break = Break { outage: usize::MAX, ..Break::CUT };

/// Initializes an editor, and gives the agent that this starts.
async fn greet(world: &mut World, editor: &mut Peer) -> Peer {
    let hello = editor.request("initialize", world.hello());
    let agent = world.agent().await;
    editor.result(hello).await;
    agent
}

/// The same, with the new session `s1`.
async fn open(world: &mut World, editor: &mut Peer) -> Peer {
    let mut agent = greet(world, editor).await;
    world.create(editor, &mut agent, "s1").await;
    agent
}

/// A remote editor whose prompt is running.
struct Scene {
    world: World,
    network: Network,
    editor: Peer,
    agent: Peer,
    prompt: u64,
    turn: Value,
}

impl Scene {
    async fn new() -> Self {
        let mut world = World::new();
        let network = Network::new(&world.host, 0);
        let mut editor = network.editor();
        let mut agent = open(&mut world, &mut editor).await;
        let prompt = editor.prompt("s1", "hi");
        let turn = agent.expect("session/prompt").await;
        Self { world, network, editor, agent, prompt, turn }
    }

    async fn reconnect(&self) {
        self.network.state().outage = 0;
        sleep(MAX_BACKOFF).await;
        settle().await;
    }

    async fn finish(&mut self) {
        self.agent.end_turn(&self.turn);
        assert_eq!(self.editor.result(self.prompt).await["stopReason"], "end_turn");
    }

    fn cancel(&self) {
        self.editor.notify("session/cancel", json!({ "sessionId": "s1" }));
    }
}

#[tokio::test(start_paused = true)]
async fn each_update_comes_once_across_cuts() {
    let mut scene = Scene::new().await;
    for text in ["a", "b", "c"] {
        scene.network.break_now(Break::CUT);
        scene.agent.say("s1", text);
        settle().await;
    }
    scene.finish().await;
    assert_eq!(scene.editor.story().await, ["a", "b", "c"]);
}

#[tokio::test(start_paused = true)]
async fn a_hole_is_a_delivery_gap() {
    let mut scene = Scene::new().await;
    scene.network.state().tamper = Some(|_, message| lose_update(message, "b"));
    ["a", "b", "c"].into_iter().for_each(|text| scene.agent.say("s1", text));
    assert_eq!(scene.editor.error(scene.prompt).await["data"]["cause"], "delivery_gap");
    assert_eq!(scene.editor.story().await, ["a"]);
}

#[tokio::test(start_paused = true)]
async fn a_wrong_count_is_a_delivery_gap() {
    let mut scene = Scene::new().await;
    scene.network.state().tamper = Some(|_, message| {
        message.pointer_mut("/params/payload/count").into_iter().for_each(|it| *it = json!(2));
    });
    scene.agent.say("s1", "a");
    scene.agent.end_turn(&scene.turn);
    assert_says(&scene.editor.error(scene.prompt).await, "delivery_gap: 1 of the turn's 2");
}

#[tokio::test(start_paused = true)]
async fn a_prompt_that_is_sent_again_joins_its_turn() {
    let mut scene = Scene::new().await;
    scene.finish().await;
    scene.network.break_now(Break::frozen(&[DOWN]));
    scene.prompt = scene.editor.prompt("s1", "again");
    scene.turn = scene.agent.expect("session/prompt").await;
    sleep(NOTICE).await;
    scene.finish().await;
    assert_eq!(scene.agent.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_dialog_stays_open_across_a_cut_and_an_answer_while_down_counts() {
    let mut scene = Scene::new().await;
    let asked = scene.agent.ask_permission("s1");
    let dialog = scene.editor.expect("session/request_permission").await;
    for effect in [Break::CUT, LONG_OUTAGE] {
        scene.network.break_now(effect);
        assert_eq!(scene.editor.story().await, NOTHING);
    }
    scene.editor.respond(&dialog, selected("yes"));
    assert_eq!(scene.agent.story().await, NOTHING);
    scene.reconnect().await;
    assert_eq!(scene.agent.result(asked).await, selected("yes"));
    assert_eq!(scene.editor.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn loads_that_overlap_show_history_once_and_ask_no_settled_question() {
    let mut scene = Scene::new().await;
    let asked = scene.agent.ask_permission("s1");
    scene.editor.serve("session/request_permission", selected("yes")).await;
    scene.agent.result(asked).await;
    let mut other = scene.network.editor();
    let _its_agent = greet(&mut scene.world, &mut other).await;
    other.load("s1");
    sleep(Duration::from_millis(1)).await;
    other.load("s1");
    let mut story = other.story().await;
    story.sort();
    assert_eq!(story, ["> hi", "result", "result", RUNNING]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_that_straggles_in_spares_the_next_turn() {
    let mut scene = Scene::new().await;
    scene.network.break_now(Break::straggling(Duration::from_secs(10)));
    scene.cancel();
    scene.agent.expect("session/cancel").await;
    scene.agent.end_turn(&scene.turn);
    assert_eq!(scene.editor.result(scene.prompt).await["stopReason"], "cancelled");
    scene.editor.prompt("s1", "next");
    sleep(NOTICE).await;
    assert_eq!(scene.agent.story().await, ["session/prompt"]);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_while_down_names_the_turn_that_was_last_seen() {
    let mut scene = Scene::new().await;
    scene.finish().await;
    let mut other = scene.world.joiner().await;
    other.prompt("s1", "seen");
    let seen = scene.agent.expect("session/prompt").await;
    assert_eq!(scene.editor.story().await, ["> seen", RUNNING]);
    scene.network.break_now(LONG_OUTAGE);
    scene.agent.end_turn(&seen);
    other.prompt("s1", "unseen");
    scene.agent.expect("session/prompt").await;
    scene.cancel();
    scene.reconnect().await;
    assert_eq!(scene.editor.story().await, [ENDED, "> unseen", RUNNING]);
    assert_eq!(scene.agent.story().await, NOTHING);
    scene.cancel();
    assert_eq!(scene.agent.story().await, ["session/cancel"]);
}

#[tokio::test(start_paused = true)]
async fn the_fate_of_an_unsafe_request_is_reported_unknown() {
    let mut scene = Scene::new().await;
    let deploy = scene.editor.request("_vendor/deploy", json!({}));
    scene.agent.expect("_vendor/deploy").await;
    scene.network.break_now(Break::CUT);
    assert_says(&scene.editor.error(deploy).await, "unknown whether `_vendor/deploy` took effect");
    scene.finish().await;
    assert_eq!(scene.agent.story().await, NOTHING);
}

/// Freezes a link at each phase of the heartbeats.
async fn assert_silence_is_noticed(is_streaming: bool) {
    for directions in [&[UP, DOWN][..], &[UP], &[DOWN]] {
        for phase in (0..4000).step_by(130) {
            let mut scene = Scene::new().await;
            sleep(Duration::from_millis(phase)).await;
            scene.editor.notify("_vendor/last_words", json!({}));
            sleep(Duration::from_millis(1)).await;
            scene.network.break_now(Break::frozen(directions));
            for _ in 0..60 {
                if is_streaming {
                    scene.agent.say("s1", "more");
                }
                sleep(NOTICE / 60).await;
            }
            assert_eq!(scene.network.state().offline.len(), 1, "{directions:?} at {phase} ms");
            scene.finish().await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_silent_either_way_is_noticed_within_15_s() {
    assert_silence_is_noticed(false).await;
}

#[tokio::test(start_paused = true)]
async fn silence_is_noticed_while_the_agent_streams() {
    assert_silence_is_noticed(true).await;
}

#[tokio::test(start_paused = true)]
async fn a_new_link_that_never_speaks_is_noticed_within_15_s() {
    let mut scene = Scene::new().await;
    let frame = scene.network.state().frames[UP];
    scene.network.state().faults =
        vec![Fault { direction: UP, frame, effect: Break::frozen(&[UP, DOWN]) }];
    scene.network.break_now(Break::CUT);
    sleep(NOTICE).await;
    assert_eq!(scene.network.state().offline.len(), 2);
    scene.finish().await;
}

/// Opens links as its network does, and words their ends as the real connector does.
struct Like<C>(C, Network);

#[async_trait]
impl<C: Connector> Connector for Like<C> {
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason> {
        self.1.connect(is_reconnect).await
    }

    fn answers_at_once(&self, starts_agent: bool) -> bool {
        self.0.answers_at_once(starts_agent)
    }

    fn explain(&self, reason: CloseReason) -> CloseReason {
        self.0.explain(reason)
    }
}

async fn assert_gives_up(real: impl Connector, start: bool, seconds: u64, advice: &str) {
    let (world, began) = (World::new(), Instant::now());
    let network = Network::new(&world.host, 0);
    network.state().faults =
        vec![Fault { direction: UP, frame: 0, effect: Break::frozen(&[UP, DOWN]) }];
    let mut resumer = Resumer::new(Like(real, network));
    resumer.rules_mut().initialize(&world.hello().into(), start);
    let said = timeout(IDLE, resumer.next()).await.unwrap().unwrap_err().to_string();
    assert!(said.contains(&format!("nothing for {seconds} s. {advice}")), "{said}");
    assert!((seconds..seconds + 10).contains(&began.elapsed().as_secs()), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn a_first_link_that_never_speaks_is_given_up_with_advice() {
    assert_gives_up(Ssh::new("ssh://devbox").unwrap(), false, 180, "Log in to devbox").await;
    for (scheme, start, seconds) in [("ws", true, 15), ("http", false, 15), ("http", true, 180)] {
        let server = Endpoint::new(&format!("{scheme}://devbox")).unwrap();
        assert_gives_up(server, start, seconds, "Check that `turnwire serve`").await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_is_slow_to_start_is_not_silence() {
    let mut world = World::new();
    let link = Like(Endpoint::new("ws://devbox").unwrap(), Network::new(&world.host, 0));
    let mut editor = Peer::new(Transport::durable(link));
    let hello = editor.request("initialize", world.hello());
    sleep(IDLE / 2).await;
    let _agent = world.agent().await;
    assert_eq!(editor.result(hello).await["protocolVersion"], 1);
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_is_kept() {
    let mut scene = Scene::new().await;
    sleep(IDLE).await;
    scene.finish().await;
    assert_eq!(scene.network.state().attempts.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn the_first_retry_is_immediate_and_the_rest_back_off_to_5_s() {
    let mut scene = Scene::new().await;
    scene.network.break_now(LONG_OUTAGE);
    sleep(IDLE).await;
    scene.reconnect().await;
    scene.finish().await;
    let state = scene.network.state();
    let retries = state.attempts[1..].iter().zip(&state.offline);
    let pauses: Vec<_> = retries.map(|(attempt, failure)| *attempt - *failure).collect();
    assert_eq!(pauses[0], Duration::ZERO);
    assert!(pauses[1] < Duration::from_millis(100) && pauses[..8].is_sorted(), "{pauses:?}");
    assert!(
        pauses[8..].iter().all(|it| (MAX_BACKOFF / 2..=MAX_BACKOFF).contains(it)),
        "{pauses:?}"
    );
    assert!(pauses[8..].iter().any(|it| *it != pauses[8]), "no jitter in {pauses:?}");
}

#[tokio::test(start_paused = true)]
async fn retries_end_when_the_editor_leaves() {
    let Scene { network, editor, .. } = Scene::new().await;
    network.break_now(LONG_OUTAGE);
    drop(editor);
    sleep(NOTICE).await;
    let attempts = network.state().attempts.len();
    sleep(IDLE).await;
    assert_eq!(network.state().attempts.len(), attempts);
}

#[tokio::test(start_paused = true)]
async fn a_host_that_refuses_or_was_never_reached_fails_at_once() {
    for (refuses, words) in [(true, "the token is refused"), (false, "no route to the host")] {
        let (world, start) = (World::new(), Instant::now());
        let network = Network::new(&world.host, 0);
        network.state().refuses = refuses;
        network.state().outage = 1;
        assert_says(&network.editor().fail("initialize", world.hello()).await, words);
        assert_eq!((start.elapsed(), network.state().attempts.len()), (Duration::ZERO, 1));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_reconnect_fails_what_is_pending() {
    let mut scene = Scene::new().await;
    scene.network.state().refuses = true;
    scene.network.break_now(Break::CUT);
    assert_says(&scene.editor.error(scene.prompt).await, "the token is refused");
    assert_eq!(scene.network.state().attempts.len(), 2);
}

/// A single byte stream of 10 kB a second.
struct Trickle(Host);

#[async_trait]
impl Connector for Trickle {
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason> {
        if is_reconnect {
            return Err(CloseReason::Refused("the slow link was given up".into()));
        }
        let ((up_in, up_out), (down_in, down_out)) = (slow_pipe(), slow_pipe());
        serve_remote(&self.0, Transport::stream(up_out, down_in));
        Ok(Transport::stream(down_out, up_in))
    }
}

fn slow_pipe() -> (DuplexStream, DuplexStream) {
    let ((input, mut from), (mut to, output)) = (duplex(1000), duplex(1000));
    tokio::spawn(async move {
        let mut bytes = [0; 1000];
        while let Ok(size @ 1..) = from.read(&mut bytes).await
            && to.write_all(&bytes[..size]).await.is_ok()
        {
            sleep(Duration::from_millis(100)).await;
        }
    });
    (input, output)
}

#[tokio::test(start_paused = true)]
async fn a_large_frame_on_a_slow_link_is_not_silence() {
    let (mut world, large) = (World::new(), "x".repeat(400_000));
    let mut editor = Peer::new(Transport::durable(Trickle(world.host.clone())));
    let mut agent = open(&mut world, &mut editor).await;
    let (prompt, start) = (editor.prompt("s1", &large), Instant::now());
    let turn = agent.expect("session/prompt").await;
    assert!(start.elapsed() > 2 * NOTICE);
    agent.say("s1", &large);
    agent.end_turn(&turn);
    sleep(4 * NOTICE).await;
    assert_eq!(editor.result(prompt).await["stopReason"], "end_turn");
    assert!(editor.story().await == [large]);
}
