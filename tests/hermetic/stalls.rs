//! A log that nobody reads and idle clients hold up neither scraping nor the exit.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use crate::running::tokens;
use crate::support::names::INPUT;
use crate::support::{Backend, Engine, Process, bridge, free_address, run_bridge, wait_until};

/// An output that takes no more, and its other end, which nobody reads.
fn full_output() -> (OwnedFd, UnixStream) {
    let (mut output, unread) = UnixStream::pair().unwrap();
    output.set_nonblocking(true).unwrap();
    while output.write(b"\n").is_ok() {}
    output.set_nonblocking(false).unwrap();
    (output.into(), unread)
}

#[test]
fn a_log_that_nobody_reads_stops_neither_scraping_nor_sigterm() {
    let (backend, engine) = (Backend::start(), Engine::showing(tokens(5)));
    let (output, _unread) = full_output();
    let mut command = run_bridge(&[&engine.url(), &free_address().to_string(), "--endpoint", &backend.url("grpc")]);
    let mut bridge = Process::with_own_log(command.stderr(output));
    backend.wait_for_total(INPUT, 5.);
    engine.go_down();
    engine.show(tokens(8));
    backend.wait_for_total(INPUT, 8.);
    assert!(bridge.stop().success());
}

#[test]
fn a_log_that_nobody_reads_does_not_keep_a_failed_bridge_alive() {
    let (output, _unread) = full_output();
    let mut bridge = Process::with_own_log(bridge(&["run"]).stderr(output));
    assert_eq!(bridge.wait_for_exit().code(), Some(1));
}

#[test]
fn idle_clients_on_the_status_port_are_closed_and_leave_it_answering() {
    let (backend, engine) = (Backend::start(), Engine::showing(tokens(5)));
    let mut bridge = Process::start(&mut run_bridge(&[&engine.url(), "--endpoint", &backend.url("grpc")]));
    let address = bridge.status_address();
    let connect = |index: usize| {
        let mut client = TcpStream::connect(&address).unwrap();
        let sent: [&[u8]; 2] = [b"", b"GET /status HTTP/1.1\r\nhost: "];
        client.write_all(sent[index % 2]).unwrap();
        client.set_nonblocking(true).unwrap();
        client
    };
    let clients: Vec<TcpStream> = (0..200).map(connect).collect();
    let is_open = |mut client: &TcpStream| {
        client.read(&mut [0; 1024]).is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    let open_clients = || clients.iter().filter(|client| is_open(client)).count();

    // Connections are accepted in order, so all the idle ones have been by the time that this is answered.
    assert_eq!(bridge.page("/healthz").0, 200);
    assert!(open_clients() <= 64);
    engine.show(tokens(8));
    backend.wait_for_total(INPUT, 8.);
    wait_until("the idle clients to be closed", || open_clients() == 0);

    let _idle_at_the_exit = connect(1);
    assert!(bridge.stop().success());
}
