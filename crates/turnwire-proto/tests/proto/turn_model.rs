//! Random histories of overlapping turns, against a model that keeps a list for each.

use std::{collections::VecDeque, task::Waker};

use proptest::{collection::vec, prelude::*, sample::Index};
use turnwire_proto::{DeliveryGap, Stamp, TurnBusy, TurnEvent, TurnToken, Update};

use crate::support::{Delivery, TurnReader, Wakes, cases, chunk, delivery_with, next_event};

const SESSIONS: [&str; 3] = ["a", "b", "c"];
const PAUSE_BYTES: usize = 600;

#[derive(Clone, Debug)]
enum Step {
    Prompt(usize),
    Update(usize, usize),
    Permission(usize),
    Respond(usize),
    CutShort(Index),
    Abandon(Index),
    Read(Index, usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let session = || 0..SESSIONS.len();
    let step = prop_oneof![
        6 => session().prop_map(Step::Prompt),
        24 => (session(), 0..200usize).prop_map(|(session, size)| Step::Update(session, size)),
        2 => session().prop_map(Step::Permission),
        3 => session().prop_map(Step::Respond),
        1 => any::<Index>().prop_map(Step::CutShort),
        1 => any::<Index>().prop_map(Step::Abandon),
        8 => (any::<Index>(), 1..6usize).prop_map(|(owner, count)| Step::Read(owner, count)),
    ];
    vec(step, 0..120)
}

#[derive(Default)]
struct Session {
    turn: Option<TurnToken>,
    inside: u64,
    outside: u64,
}

struct Owner {
    reader: TurnReader,
    unread: VecDeque<TurnEvent<String>>,
    received: u64,
    outcome: Option<String>,
    /// Set while it waits with nothing to read.
    waiting: Option<Wakes>,
}

struct Model {
    delivery: Delivery,
    /// Whether the limit is low enough for a turn to be given up.
    is_tight: bool,
    sessions: [Session; SESSIONS.len()],
    owners: Vec<Owner>,
    tokens: Vec<TurnToken>,
    frames: u64,
    paused_reader: Option<Wakes>,
}

impl Model {
    fn run(max_queued_bytes: usize, steps: Vec<Step>) {
        let delivery = delivery_with(|limits| {
            (limits.pause_bytes, limits.max_queued_bytes) = (PAUSE_BYTES, max_queued_bytes);
        });
        let is_tight = max_queued_bytes < usize::MAX;
        let (sessions, owners, tokens, frames, paused_reader) = Default::default();
        let mut model =
            Self { delivery, is_tight, sessions, owners, tokens, frames, paused_reader };
        for step in steps {
            model.step(step);
            model.check_wakes();
        }
        (0..SESSIONS.len()).for_each(|session| model.respond(session));
        model.delivery.close();
        for at in (0..model.owners.len()).rev() {
            model.read(at, usize::MAX);
        }
        assert_eq!((model.owners.len(), model.delivery.queued_bytes()), (0, 0));
    }

    fn step(&mut self, step: Step) {
        let owners = self.owners.len();
        match step {
            Step::Prompt(session) => self.prompt(session),
            Step::Update(session, size) => self.update(session, size),
            Step::Permission(session) => self.permission(session),
            Step::Respond(session) => self.respond(session),
            _ if owners == 0 => {}
            Step::CutShort(owner) => {
                let owner = &mut self.owners[owner.index(owners)];
                if self.delivery.cut_short(owner.reader.token(), "deadline".into()) {
                    assert_eq!(owner.outcome.replace("deadline".into()), None);
                } else {
                    assert!(owner.outcome.is_some() || self.is_tight);
                }
            }
            Step::Abandon(owner) => {
                self.delivery.abandon(self.owners.remove(owner.index(owners)).reader.token());
            }
            Step::Read(owner, count) => self.read(owner.index(owners), count),
        }
    }

    /// The owner of the session's turn, unless it has left or its stream has ended.
    fn listener(&mut self, session: usize) -> Option<&mut Owner> {
        let turn = self.sessions[session].turn?;
        self.owners.iter_mut().find(|owner| owner.reader.token() == turn && owner.outcome.is_none())
    }

    fn prompt(&mut self, session: usize) {
        let (opened, state) =
            (self.delivery.open_turn(SESSIONS[session]), &mut self.sessions[session]);
        if let Some(open) = state.turn {
            return assert_eq!(opened.unwrap_err(), TurnBusy(open));
        }
        let reader = opened.unwrap();
        assert!(!self.tokens.contains(&reader.token()));
        self.tokens.push(reader.token());
        (state.turn, state.inside) = (Some(reader.token()), 0);
        let (unread, received, outcome, waiting) = Default::default();
        self.owners.push(Owner { reader, unread, received, outcome, waiting });
    }

    fn update(&mut self, session: usize, size: usize) {
        self.frames += 1;
        let state = &mut self.sessions[session];
        let count = if state.turn.is_some() { &mut state.inside } else { &mut state.outside };
        let stamp = Stamp { turn: state.turn, ordinal: *count, rx_seq: self.frames };
        *count += 1;
        let raw = chunk(SESSIONS[session], &format!("{:size$}", self.frames));
        assert_eq!(self.delivery.handle_update(raw.clone()), stamp);
        if let Some(owner) = self.listener(session) {
            owner.unread.push_back(TurnEvent::Update(Update { stamp, raw }));
        }
    }

    fn permission(&mut self, session: usize) {
        self.frames += 1;
        self.delivery.handle_other_frame();
        let (request, is_tight) = (self.frames.to_string(), self.is_tight);
        match self.delivery.queue_permission(SESSIONS[session], request.clone()) {
            Ok(()) => {
                self.listener(session).unwrap().unread.push_back(TurnEvent::Permission(request))
            }
            Err(back) => assert!(back == request && (is_tight || self.listener(session).is_none())),
        }
    }

    fn respond(&mut self, session: usize) {
        self.frames += 1;
        self.delivery.handle_other_frame();
        let outcome = format!("response {}", self.frames);
        self.delivery.close_turn(SESSIONS[session], outcome.clone());
        if let Some(owner) = self.listener(session) {
            owner.outcome = Some(outcome);
        }
        self.sessions[session].turn = None;
    }

    fn read(&mut self, at: usize, count: usize) {
        for _ in 0..count {
            let (owner, wakes) = (&mut self.owners[at], Wakes::default());
            assert_eq!(owner.reader.take_outcome(), None);
            owner.waiting = None;
            match next_event(&mut self.delivery, &mut owner.reader, Some(&wakes.waker())) {
                None => {
                    assert!(owner.unread.is_empty() && owner.outcome.is_none());
                    owner.waiting = Some(wakes);
                    return;
                }
                Some(TurnEvent::End { count }) => return self.end(at, count),
                Some(event) => {
                    owner.received += u64::from(matches!(event, TurnEvent::Update(_)));
                    assert_eq!(Some(event), owner.unread.pop_front());
                }
            }
        }
    }

    fn end(&mut self, at: usize, count: u64) {
        let Owner { mut reader, unread, received, outcome, .. } = self.owners.remove(at);
        if unread.is_empty() {
            assert_eq!((count, reader.take_outcome()), (received, Some(Ok(outcome.unwrap()))));
        } else {
            assert!(self.is_tight, "lost {unread:?}");
            assert!(received < count && count <= received + unread.len() as u64);
            assert_eq!(reader.take_outcome(), Some(Err(DeliveryGap { expected: count, received })));
        }
        let _ = self.delivery.poll_turn(&mut reader, Some(Waker::noop()));
        assert_eq!((reader.next_event(), reader.take_outcome()), (None, None));
    }

    /// Whoever waits is woken when there is a reason, and the reader pauses by the rule.
    fn check_wakes(&mut self) {
        for owner in &mut self.owners {
            let has_news = !owner.unread.is_empty() || owner.outcome.is_some();
            if let Some(wakes) = &owner.waiting {
                assert_eq!(wakes.count(), usize::from(has_news));
            }
            owner.waiting.take_if(|_| has_news);
        }
        let is_starved = self.owners.iter().any(|owner| owner.waiting.is_some());
        let may_read = is_starved || self.delivery.queued_bytes() < PAUSE_BYTES;
        // Giving up a turn frees room without a wake: the reader does that itself, while running.
        if let Some(paused) = self.paused_reader.take().filter(|_| !self.is_tight) {
            assert!(paused.count() == 1 || !may_read);
        }
        let wakes = Wakes::default();
        assert_eq!(self.delivery.poll_may_read(&wakes.waker()).is_ready(), may_read);
        self.paused_reader = (!may_read).then_some(wakes);
    }
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn each_owner_gets_exactly_its_own_turn(steps in steps()) {
        Model::run(usize::MAX, steps);
    }

    #[test]
    fn under_pressure_an_owner_gets_its_whole_turn_or_a_start_and_a_gap(
        limit in PAUSE_BYTES..4000,
        steps in steps(),
    ) {
        Model::run(limit, steps);
    }
}
