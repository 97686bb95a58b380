//! The typed client, as a Rust program uses it.

use turnwire::{
    Json, StopReason,
    durable::{
        Attach, Entry, Event, HostClient, Question, Record, SessionOptions, Start,
        wire::{FindParams, Listing, PromptParams, State},
    },
};

use crate::support::*;

fn client(world: &World) -> HostClient {
    HostClient::new(world.host.connector(world.visitor.clone()))
}

async fn attached(world: &World, options: Attach) -> HostClient {
    let mut host = client(world);
    let session = Listing { session_id: "s1".into(), cwd: "/project".into(), ..Listing::default() };
    host.attach(&session, &options);
    host
}

async fn next_record(host: &mut HostClient) -> Record {
    loop {
        if let Event::Record { record, .. } = host.next().await.unwrap() {
            return record;
        }
    }
}

async fn send_prompt(host: &mut HostClient, key: &str) {
    let call = host.prompt(&PromptParams::new("s1", key.into(), Json::from(blocks(key))));
    host.confirm(call).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn it_makes_finds_lists_and_deletes_a_session() {
    let mut world = World::new();
    let mut host = client(&world);
    let options =
        SessionOptions { cwd: "/project".into(), name: Some("fix".into()), ..Default::default() };
    let (id, mut agent) = tokio::join!(host.new_session(&options), async {
        let mut agent = world.agent().await;
        agent.serve("session/new", json!({ "sessionId": "s1" })).await;
        agent
    });
    assert_eq!(id.unwrap(), "s1");
    send_prompt(&mut host, "a").await;
    let turn = agent.expect("session/prompt").await;
    agent.end_turn(&turn);
    settle().await;

    let wanted = FindParams { session: "fix".into(), ..FindParams::default() };
    let found = host.find(&wanted).await.unwrap().unwrap();
    assert_eq!((&*found.session_id, found.state), ("s1", State::Idle));
    assert_eq!(host.list().await.unwrap(), [found]);
    let mut host = client(&world);
    host.delete("s1").await.unwrap();
    assert_eq!(host.find(&wanted).await.unwrap(), None);
}

#[tokio::test(start_paused = true)]
async fn attaching_at_an_offset_and_reading_a_range_give_the_same_records() {
    let mut world = World::new();
    let _session = world.used_session().await;
    let mut host = attached(&world, Attach::reading(Start::Offset(3))).await;
    let records = [next_record(&mut host).await, next_record(&mut host).await];
    assert_eq!(records.each_ref().map(|it| it.offset), [3, 4]);
    assert!(matches!(&records[0].entry, Entry::Update(it) if it.text().unwrap() == "hello"));
    assert_eq!(records[1].entry.ending().unwrap().outcome(), Ok(StopReason::EndTurn));
    assert_eq!(host.caught_up().await.unwrap().next, 5);

    let page = host.read("s1", 3..5).await.unwrap();
    let describe = |it: &Record| (it.offset, it.ts, it.entry.payload());
    assert_eq!(Vec::from_iter(page.records.iter().map(describe)), records.each_ref().map(describe));
    assert_eq!(page.next, 5);
}

#[tokio::test(start_paused = true)]
async fn it_prompts_answers_and_cancels_and_its_state_follows() {
    let mut world = World::new();
    let (editor, mut agent) = world.used_session().await;
    drop(editor);
    let mut host = attached(&world, Attach::answering(Start::End)).await;
    host.caught_up().await.unwrap();
    send_prompt(&mut host, "first").await;
    send_prompt(&mut host, "second").await;
    let turn = agent.expect("session/prompt").await;
    let asked = agent.ask_permission("s1");
    let question = loop {
        if let Entry::RequestOpened(question) = next_record(&mut host).await.entry {
            break question;
        }
    };
    let state = host.state("s1").unwrap();
    assert_eq!(Vec::from_iter(state.open_prompts()), ["first", "second"]);
    assert_eq!(Vec::from_iter(state.requests().values()), [&question]);

    let option = question.options().unwrap().remove(0);
    let answer = host.answer("s1", question.request, Some(Question::selecting(&option)));
    host.confirm(answer).await.unwrap();
    assert_eq!(agent.result(asked).await, selected(&option.option_id));

    let cancel = host.cancel("s1", &["first".into(), "second".into()]);
    host.confirm(cancel).await.unwrap();
    agent.expect("session/cancel").await;
    agent.end_turn(&turn);
    let mut endings = Vec::new();
    while endings.len() < 2 {
        endings.extend(next_record(&mut host).await.entry.ending().map(|it| it.outcome()));
    }
    assert_eq!(endings, [Ok(StopReason::Cancelled), Ok(StopReason::Cancelled)]);
    assert_eq!(host.state("s1").unwrap().open_prompts().count(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_session_that_does_not_exist_is_an_error() {
    let world = World::new();
    let error = client(&world).read("s1", 1..2).await.unwrap_err();
    assert!(matches!(error, turnwire::Error::Rpc(it) if it.code == turnwire::RpcError::NOT_FOUND));
}
