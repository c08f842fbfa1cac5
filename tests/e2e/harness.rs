//! The other tests rely on the harness to isolate them and to clean up.

use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::thread;

use testbed::wire::{BROKER, Link};
use testbed::{Lan, Namespace, Process};

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn hosts_reach_only_their_own_lan() {
    let lan = Lan::new();
    let (server, client) = (lan.host("10.0.0.1/24"), lan.host("10.0.0.2/24"));
    let _listener = server.enter(|| TcpListener::bind("10.0.0.1:9092")).unwrap();

    let connection = client.enter(|| TcpStream::connect("10.0.0.1:9092"));

    let source = connection.unwrap().local_addr().unwrap();
    assert_eq!(source.ip().to_string(), "10.0.0.2");
    assert_eq!(client.ip("route show").lines().count(), 1);
}

#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_process_outlives_its_thread_but_not_its_guard() {
    let host = Namespace::new();
    let mut process = host.enter(|| Process::spawn("cat", &mut host.command("cat")));
    process.send_line("still here");
    process.wait_for_log("still here");

    let entry = Path::new("/proc").join(process.id().to_string());
    drop(process);

    assert!(!entry.exists());
}

/// Between its fork and its exec, a child holds a copy of every socket of the test.
#[test]
#[ignore = "needs root: run cargo xtask test"]
fn a_conversation_frees_its_port_while_children_are_started() {
    let link = Link::direct();

    thread::scope(|scope| {
        let starter = scope.spawn(|| (0..200).for_each(|_| drop(link.host.run("true"))));
        for _ in (0..5000).take_while(|_| !starter.is_finished()) {
            link.converse(BROKER);
        }
    });

    assert_eq!(link.host.run("ss --no-header --listening --tcp"), "");
}
