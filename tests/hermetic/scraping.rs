//! Fetching pages: TLS, credentials, redirects, and targets that misbehave.

use std::io::{Read, Write};
use std::net::SocketAddr;

use axum::Router;
use axum::response::Redirect;
use axum::routing::get;

use crate::running::tokens;
use crate::support::names::*;
use crate::support::{
    Authority, Backend, Engine, Folder, Process, bridge, finish, run_bridge, serve, serve_by_hand, wait_until,
};

fn start(folder: &Folder, backend: &Backend, settings: &str) -> Process {
    Process::start(&mut run_bridge(&[
        "--config",
        &folder.write("bridge.yaml", settings),
        "--endpoint",
        &backend.url("grpc"),
    ]))
}

fn gzip(page: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(page).unwrap();
    encoder.finish().unwrap()
}

fn gzipped(page: &[u8]) -> SocketAddr {
    serve(Router::new().route("/metrics", get(([("content-encoding", "gzip")], gzip(page)))))
}

#[test]
fn mutual_tls_with_a_private_authority_a_server_name_and_rotating_files() {
    let (backend, folder, engine) = (Backend::start(), Folder::new(), Engine::showing(tokens(5)));
    let (authority, stranger) = (Authority::new(), Authority::new());
    let secure = authority.front(engine.address, "engine.test", true, "http/1.1");
    let (certificate, key) = authority.issue("bridge");
    for (name, text) in
        [("ca.pem", stranger.pem()), ("cert.pem", certificate), ("key.pem", key), ("token", "first-secret\r\n".into())]
    {
        folder.write(name, text);
    }
    let tls = "{ ca_file: ca.pem, cert_file: cert.pem, key_file: key.pem, server_name: engine.test }";
    let bridge = start(
        &folder,
        &backend,
        &format!("targets: [{{ url: 'https://{secure}', tls: {tls}, bearer_token: {{ file: token }} }}]"),
    );
    bridge.wait_for_log("TLS failed");
    assert!(engine.requests("/metrics").is_empty());

    folder.write("ca.pem", authority.pem());
    backend.wait_for_total(INPUT, 5.);
    assert_eq!(engine.requests("/metrics")[0]["authorization"], "Bearer first-secret");
    assert_eq!(engine.requests("/metrics")[0]["accept"], "text/plain; version=0.0.4");
    folder.write("token", "second-secret");
    engine.wait_until_seen();
    assert_eq!(engine.requests("/metrics").pop().unwrap()["authorization"], "Bearer second-secret");
    assert!(!bridge.log().contains("-secret"));
}

#[test]
fn basic_auth_comes_from_a_file_or_the_url_and_goes_no_further() {
    let (backend, folder, first, second) =
        (Backend::start(), Folder::new(), Engine::showing(tokens(1)), Engine::showing(tokens(2)));
    folder.write("password", "hunter2\n");
    let basic = "basic_auth: { username: me, password: { file: password } }";
    let bridge = start(
        &folder,
        &backend,
        &format!("targets: ['me:hunter2@{}', {{ url: '{}', {basic} }}]", first.url(), second.url()),
    );
    backend.wait_for_total(INPUT, 3.);
    first.go_down();
    for engine in [first, second] {
        assert_eq!(engine.requests("/metrics")[0]["authorization"], "Basic bWU6aHVudGVyMg==");
    }
    assert!(
        !format!("{}{}{:?}", bridge.log(), bridge.page("/metrics").1, backend.books().resources).contains("hunter2")
    );
}

#[test]
fn redirects_are_followed_only_on_the_same_origin() {
    let (backend, elsewhere) = (Backend::start(), Engine::showing(tokens(100)));
    let near = serve(
        Router::new().route("/metrics", get(Redirect::temporary("/metrics/"))).route("/metrics/", get(tokens(5))),
    );
    let far = serve(
        Router::new().route("/metrics", get(Redirect::temporary(&format!("http://{}/metrics", elsewhere.url())))),
    );
    let folder = Folder::new();
    let bridge =
        start(&folder, &backend, &format!("targets: ['{near}', '{far}']\ndefaults: {{ bearer_token: hunter2 }}"));
    bridge.wait_for_log("same origin");
    backend.wait_for_total(INPUT, 5.);
    assert!(elsewhere.requests("/metrics").is_empty());
}

#[test]
fn a_target_that_hangs_floods_or_cuts_its_body_off_harms_no_other() {
    let hangs = serve_by_hand(|_, stream| stream.read(&mut [0]).map(drop));
    let floods = serve_by_hand(|_, stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..1000).try_for_each(|_| stream.write_all(&[b'#'; 1 << 16]))
    });
    let cuts =
        serve_by_hand(|_, stream| write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: 9000\r\n\r\n{}", tokens(100)));
    let lacks_eof = serve_by_hand(|_, stream| {
        write!(stream, "HTTP/1.1 200 OK\r\ncontent-type: application/openmetrics-text\r\n\r\n{}", tokens(100))
    });
    let (bomb, good) = (gzipped(&vec![b'\n'; 4 << 20]), gzipped(tokens(5).as_bytes()));
    let targets = [hangs, floods, cuts, lacks_eof, bomb, good].map(|address| format!("'{address}'")).join(",");
    let (backend, folder) = (Backend::start(), Folder::new());
    let bridge = start(&folder, &backend, &format!("targets: [{targets}]\nscrape: {{ max_body: 500kB, timeout: 3s }}"));

    for (target, cause) in [
        (hangs, "no complete answer"),
        (floods, "max_body"),
        (cuts, "cut off"),
        (lacks_eof, "# EOF"),
        (bomb, "max_body"),
    ] {
        wait_until(cause, || {
            bridge.log().lines().any(|line| line.contains(&format!("{target}/")) && line.contains(cause))
        });
    }
    backend.wait_for_total(INPUT, 5.);
}

#[test]
fn a_page_without_a_final_line_feed_is_used_only_if_something_else_marks_its_end() {
    let inspect = |headers: &str, body: &[u8]| {
        let reply = [format!("HTTP/1.1 200 OK\r\n{headers}\r\n").as_bytes(), body].concat();
        let server = serve_by_hand(move |_, stream| stream.write_all(&reply));
        finish(&mut bridge(&["inspect", &server.to_string()]))
    };
    let page = tokens(1234);
    let bare = page.trim_end();
    let compressed = gzip(bare.as_bytes());
    for whole in [
        inspect("", page.as_bytes()),
        inspect("", format!("{page}# EOF").as_bytes()),
        inspect(&format!("content-length: {}\r\n", bare.len()), bare.as_bytes()),
        inspect("transfer-encoding: chunked\r\n", format!("{:x}\r\n{bare}\r\n0\r\n\r\n", bare.len()).as_bytes()),
        inspect("content-encoding: gzip\r\n", &compressed),
    ] {
        assert!(whole.ok && whole.stdout.contains(INPUT), "{}", whole.stderr);
    }

    let cut = inspect("", &bare.as_bytes()[..bare.len() - 2]);
    assert!(!cut.ok && cut.stderr.contains("cut off") && cut.stderr.contains("no line feed"), "{}", cut.stderr);
    let cut = inspect("content-encoding: gzip\r\n", &compressed[..compressed.len() - 10]);
    assert!(!cut.ok && cut.stderr.contains("cut off"), "{}", cut.stderr);
    assert!(inspect("", b"[]").stderr.contains("JSON"));
}

#[test]
fn an_answer_to_a_question_needs_no_length_and_no_line_feed() {
    let server = serve_by_hand(|request, stream| match request.starts_with("GET /version") {
        true => stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n{\"version\":\"0.22.1\"}"),
        false => write!(stream, "HTTP/1.1 200 OK\r\n\r\n{}", tokens(5)),
    });
    assert!(finish(&mut bridge(&["inspect", &server.to_string()])).stdout.contains("0.22.1"));
}
