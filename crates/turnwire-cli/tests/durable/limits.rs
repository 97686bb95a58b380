//! What a person sees past a keeper's limits.

use std::os::unix::net::UnixStream;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::{machine::Machine, support::*};

#[test]
fn the_client_after_4096_is_refused_until_one_leaves() {
    let files = getrlimit(Resource::Nofile);
    let current = files.current.map(|it| it.max(8192));
    setrlimit(Resource::Nofile, Rlimit { current, ..files }).expect("8,192 files may be open");
    let machine = Machine::new();
    let socket = machine.socket(&machine.demo_session("a", "hello"));
    let mut clients: Vec<_> = (0..4096).map(|_| UnixStream::connect(&socket).unwrap()).collect();
    assert_has(&machine.failure(&["log", "a"]), "its keeper has 4,096 clients");
    clients.pop();
    assert_has(&machine.ok(&["log", "a"]).stdout, "hello");
}
