//! The real client and the real agent: no turn gets another's updates, or another's cancel.

use std::{collections::HashMap, time::Duration};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use tokio::{task::JoinSet, time::sleep};
use turnwire::{
    Agent, Client, Error, Session, SessionEvent, StopReason, Transport, TurnEvent, TurnToken, agent,
};

use crate::support::{on_threads, on_virtual_time};

const SESSIONS: usize = 3;

#[derive(Clone, Copy, Debug)]
struct Plan {
    session: usize,
    starts_after: u64,
    updates: usize,
    /// The agent sleeps before every so many updates.
    burst: usize,
    heeds_cancel: bool,
    owner: Owner,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Owner {
    ReadsAll,
    TimesOutAfter(u64),
    DropsAfter(usize),
    CancelsAfter(usize),
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let owner = prop_oneof![
        Just(Owner::ReadsAll),
        (0..8u64).prop_map(Owner::TimesOutAfter),
        (0..10usize).prop_map(Owner::DropsAfter),
        (0..10usize).prop_map(Owner::CancelsAfter),
    ];
    let parts = (0..SESSIONS, 0..10u64, 0..20usize, 2..20usize, any::<bool>(), owner);
    let plan = parts.prop_map(|(session, starts_after, updates, burst, heeds_cancel, owner)| {
        Plan { session, starts_after, updates, burst, heeds_cancel, owner }
    });
    vec(plan, 1..16)
}

/// Follows the plan that the prompt names, and says `PLAN:ORDINAL`.
struct Planned(Vec<Plan>);

impl Agent for Planned {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        let name: usize = turn.text().parse().unwrap();
        let plan = self.0[name];
        for ordinal in 0..plan.updates {
            if ordinal % plan.burst == 1 {
                sleep(Duration::from_millis(1)).await;
            }
            if plan.heeds_cancel && turn.is_cancelled() {
                break;
            }
            turn.say(format!("{name}:{ordinal}")).await?;
        }
        Ok(StopReason::EndTurn)
    }
}

async fn own_turn(session: Session, name: usize, plan: Plan) -> (TurnToken, usize) {
    sleep(Duration::from_millis(plan.starts_after)).await;
    let mut turn = session.prompt(name.to_string()).await.unwrap();
    if let Owner::TimesOutAfter(limit) = plan.owner {
        turn = turn.deadline(Duration::from_millis(limit));
    }
    let (token, mut received) = (turn.token(), 0);
    loop {
        if plan.owner == Owner::DropsAfter(received) {
            return (token, name);
        } else if plan.owner == Owner::CancelsAfter(received) {
            turn.cancel();
        }
        match turn.next().await.unwrap() {
            TurnEvent::Update(it) => assert_eq!(it.text().unwrap(), format!("{name}:{received}")),
            TurnEvent::End { count } => break assert_eq!(count, received as u64),
            TurnEvent::Permission(_) => panic!("the agent never asks"),
        }
        received += 1;
    }
    match (turn.outcome().await.map(|outcome| outcome.stop_reason), plan.owner) {
        (Ok(StopReason::EndTurn), _) => assert_eq!(received, plan.updates),
        (Ok(StopReason::Cancelled), Owner::CancelsAfter(_)) => {}
        (Err(Error::Deadline), Owner::TimesOutAfter(_)) => {}
        (outcome, owner) => panic!("{outcome:?} for an owner that {owner:?}"),
    }
    (token, name)
}

async fn run(plans: Vec<Plan>) {
    let (near, far) = Transport::pair();
    let served = tokio::spawn(agent::serve(Planned(plans.clone()), far));
    let client = Client::connect(near).await.unwrap();
    let (mut everything, mut sessions, mut owners) = (client.subscribe(), vec![], JoinSet::new());
    for _ in 0..SESSIONS {
        sessions.push(client.new_session(".").await.unwrap());
    }
    for (name, plan) in plans.into_iter().enumerate() {
        owners.spawn(own_turn(sessions[plan.session].clone(), name, plan));
    }
    let names: HashMap<_, _> = owners.join_all().await.into_iter().collect();
    client.close().await;
    assert_eq!(served.await.unwrap(), Ok(()));

    // Stragglers, which no owner saw, bear their own turn's stamp too.
    while let Some(event) = everything.next().await {
        let SessionEvent::Update(update) = event else { panic!("{event:?}") };
        let name = names[&update.stamp.turn.unwrap()];
        assert_eq!(update.text().unwrap(), format!("{name}:{}", update.stamp.ordinal));
    }
}

fn cases(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..Default::default() }
}

#[test]
fn turns_keep_to_themselves_on_virtual_time() {
    proptest!(cases(200), |(plans in plans())| on_virtual_time(run(plans)));
}

#[test]
fn turns_keep_to_themselves_on_several_threads() {
    proptest!(cases(40), |(plans in plans())| on_threads(run(plans)));
}
