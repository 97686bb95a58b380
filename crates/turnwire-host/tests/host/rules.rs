//! The keeper's and the gateway's rules, with no I/O.

use turnwire::{
    Json, RpcError,
    durable::{SessionState, wire::INTRODUCE},
    proto::Batch,
};
use turnwire_host::{
    Access, Visitor,
    gateway::{self, Gateway},
    journal::{JournalError, KeeperAddress},
    keeper::{Effect, Keeper, Need},
};

use crate::support::*;

fn take(batch: &mut Batch) -> Vec<Value> {
    std::mem::take(batch).frames().map(|it| serde_json::from_str(it.as_str()).unwrap()).collect()
}

/// The effects that are due, and the frames for clients.
fn step(keeper: &mut Keeper) -> (Vec<Effect>, Vec<Value>) {
    keeper.advance();
    let frames = keeper.to_clients().flat_map(|(_, batch)| take(batch)).collect();
    (std::iter::from_fn(|| keeper.poll_effect()).collect(), frames)
}

/// A keeper that has claimed `s1` for client 1, and has begun a commit.
fn committing_keeper() -> Keeper {
    let mut keeper = Keeper::new(KeeperAddress::default(), Box::new(|cwd| Ok(cwd.into())));
    keeper.handle_client(1, message(Some(0), INTRODUCE, json!({ "mayDrive": true })));
    keeper.handle_client(1, message(Some(1), "session/resume", opening("s1")));
    assert!(matches!(step(&mut keeper).0[..], [Effect::Claim(_)]));
    let mut state = SessionState::new("s1");
    for segment in segments(0, &one_turn("s1", &[])) {
        segment.apply_to(&mut state);
    }
    keeper.handle_claimed(
        &"s1".into(),
        Ok((state, summary("s1"), turnwire_host::keeper::Condition::Sound)),
    );
    assert!(matches!(step(&mut keeper).0[..], [Effect::Commit(..)]));
    keeper
}

#[test]
fn what_arrives_during_a_commit_forms_the_next_and_is_shown_after_it() {
    let mut keeper = committing_keeper();
    for (id, key) in [(2, "a"), (3, "b")] {
        let prompt = json!({ "sessionId": "s1", "key": key, "prompt": [] });
        keeper.handle_client(1, message(Some(id), "_turnwire/prompt", prompt));
    }
    let (effects, frames) = step(&mut keeper);
    assert!(
        matches!(effects[..], [Effect::StartAgent(..), Effect::ShareLog(_), Effect::Wait(..)])
            && frames.is_empty()
    );
    keeper.handle_committed("s1", Ok(()));
    let (effects, frames) = step(&mut keeper);
    assert!(matches!(&effects[..], [Effect::Commit(_, new, _)] if new.len() == 2));
    assert_eq!(frames, NOTHING);
    keeper.handle_committed("s1", Ok(()));
    assert_eq!(column(&step(&mut keeper).1, "id"), [Value::Null, json!(2), Value::Null, json!(3)]);
    keeper.handle_client_gone(1);
    assert_eq!(keeper.need(), Need::Needed);
}

#[test]
fn a_delete_that_meets_a_mere_unlocking_is_still_carried_out() {
    let mut keeper = committing_keeper();
    keeper.handle_committed("s1", Err(JournalError::Io { place: "".into(), cause: "".into() }));
    assert!(matches!(
        step(&mut keeper).0[..],
        [Effect::EndTerminals(_), Effect::Release(_, false)]
    ));
    keeper.handle_client(1, message(Some(2), "session/delete", json!({ "sessionId": "s1" })));
    keeper.handle_released("s1", Ok(()));
    let (effects, frames) = step(&mut keeper);
    assert!(matches!(effects[..], [Effect::Claim(_)]) && frames.is_empty());
}

#[test]
fn a_keeper_drops_a_link_that_does_not_introduce_itself() {
    let mut keeper = Keeper::new(KeeperAddress::default(), Box::new(|cwd| Ok(cwd.into())));
    keeper.handle_client(7, message(Some(1), "session/load", opening("s1")));
    assert!(matches!(step(&mut keeper).0[..], [Effect::Disconnect(7)]));
    assert_eq!(keeper.need(), Need::Unneeded);
}

fn gateway(access: Access) -> Gateway {
    let mut gateway = Gateway::new(Visitor { access, ..visitor("agent") });
    let hello = with_own(json!({}), json!({ "version": 1 }));
    gateway.handle_client(Ok(message(Some(0), "initialize", hello)));
    assert_eq!(take(gateway.to_client()).len(), 1);
    gateway
}

#[test]
fn a_gateway_tells_its_client_to_try_again_when_a_keeper_goes() {
    let mut gateway = gateway(Access::FULL);
    gateway.handle_client(Ok(message(Some(1), "session/load", opening("s1"))));
    let Some(gateway::Effect::Link(link, Some(_), _)) = gateway.poll_effect() else { panic!() };
    assert_eq!(gateway.to_keepers().count(), 0);
    gateway.handle_linked(link, Ok(()));
    assert_eq!(gateway.to_keepers().count(), 1);
    let params = Json::from(json!({ "sessionId": "s1", "request": 1 }));
    gateway.handle_keeper(
        link,
        turnwire::transport::Frame::new(format!(
            r#"{{"jsonrpc":"2.0","method":"_turnwire/attached","params":{params}}}"#
        )),
    );
    gateway.handle_unlinked(link);
    let frames = take(gateway.to_client());
    assert_eq!(frames[1]["method"], "_turnwire/detached");
    assert_eq!(frames[2]["error"]["code"], -32010);
}

#[test]
fn a_gateway_computes_four_things_at_a_time() {
    let mut gateway = gateway(Access::FULL);
    for id in 1..=5 {
        gateway.handle_client(Ok(message(Some(id), "_turnwire/directory", json!({ "path": "." }))));
    }
    assert_eq!(std::iter::from_fn(|| gateway.poll_effect()).count(), 4);
    assert_eq!(column(&take(gateway.to_client()), "id"), [5]);
}

#[test]
fn to_a_restricted_client_a_forbidden_session_looks_unknown() {
    let mut gateway = gateway(Access { may_drive: false, session: Some("s1".into()) });
    gateway.handle_client(Ok(message(Some(1), "session/load", opening("s2"))));
    gateway.handle_client(Ok(message(Some(2), "_turnwire/prompt", opening("s1"))));
    let errors = column(&take(gateway.to_client()), "error");
    assert_eq!(errors[0], json!(RpcError::unknown_session("s2")));
    assert_eq!(errors[1]["code"], -32601);
    assert!(gateway.poll_effect().is_none());
}
