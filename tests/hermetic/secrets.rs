//! Security settings in the configuration: an empty one is an error, and no mistake shows a secret.

use crate::support::{Backend, Engine, Finished, Folder, Process, bridge, finish, run_bridge};

fn run_on(command: &str, text: &str) -> Finished {
    let folder = Folder::new();
    finish(&mut bridge(&[command, "--config", &folder.write("bridge.yaml", text)]))
}

#[test]
fn a_security_setting_that_is_present_but_empty_is_an_error() {
    let settings = [
        "receive:\n  address: '4319'\n  bearer_token:",
        "receive:\n  address: '4319'\n  bearer_token:\n    env:",
        "receive:\n  address: '4319'\n  tls:",
        "receive:\n  address: '4319'\n  tls:\n    cert_file: a.pem\n    key_file:",
        "defaults:\n  bearer_token:",
        "defaults:\n  basic_auth:",
        "defaults:\n  basic_auth:\n    username: me\n    password:",
        "defaults:\n  tls:\n    server_name:",
        "targets:\n  - url: localhost:1\n    bearer_token:",
        "targets:\n  - url: localhost:1\n    tls:\n      ca_file:",
        "discovery:\n  http:\n    url: localhost:1\n    bearer_token:",
        "discovery:\n  kubernetes:\n    kubeconfig:",
        "export:\n  vendor: datadog\n  key:",
        "export:\n  headers:",
        "export:\n  headers:\n    x-api-key:",
        "export:\n  tls:",
        "export:\n  tls:\n    cert_file:",
    ];
    for setting in settings {
        let key = setting.rsplit(' ').next().unwrap().trim_end_matches(':');
        for value in ["", "#hunter2", "!hunter2", "&hunter2", "''", "~", "null", "'  '"] {
            let Finished { ok, stderr, .. } = run_on("check", &format!("{setting} {value}\n"));
            let explains = stderr.contains(&format!("`{key}` is empty")) && stderr.contains("help: give a value");
            assert!(!ok && explains && !stderr.contains("hunter2"), "{setting} {value}\n{stderr}");
        }
    }
    assert!(run_on("check", "export: { tls: {} }").stderr.contains("`tls` is empty"));
    assert!(run_on("run", "receive: { address: '0', bearer_token: }").stderr.contains("`bearer_token` is empty"));
    let from_variable = finish(bridge(&["check"]).env("OTEL_EXPORTER_OTLP_HEADERS", "api-key="));
    assert!(from_variable.stderr.contains("OTEL_EXPORTER_OTLP_HEADERS: the value is empty"));
}

#[test]
fn a_tag_does_not_make_the_word_after_it_the_secret() {
    let checked = run_on("check", "receive:\n  address: '4319'\n  bearer_token: !env TOKEN\n");
    assert!(checked.stderr.contains("`bearer_token` starts with a YAML tag"), "{}", checked.stderr);
}

#[test]
fn odd_secrets_in_quotes_and_an_explicit_lack_of_headers_are_right() {
    for text in [
        "receive: { address: '4319', bearer_token: '#a,b' }",
        "receive: { address: '4319', bearer_token: '!a b' }",
        "receive: { address: '4319', bearer_token: !!str 123 }",
        "defaults: { bearer_token: &shared 'null' }\nreceive: { address: '4319', bearer_token: *shared }",
        "export: { headers: {} }",
        "export: { headers: { a: { file: bridge.yaml, prefix: '' } } }",
        "# The key is elsewhere.\nexport:\ninterval:\n",
    ] {
        let checked = run_on("check", text);
        assert!(checked.ok, "{text}\n{}", checked.stderr);
    }
}

const SLIPS: [&str; 25] = [
    "targets: [{ url: localhost:1, bearer_token:hunter2 }]",
    "targets: [{ url: localhost:1, bearer_token hunter2 }]",
    "targets: [{ url: localhost:1, bearer_token=hunter2 }]",
    "targets: [{ url: localhost:1, bearer_token: abc,hunter2 }]",
    "targets: [{ url: localhost:1, bearer_token: 'abc', hunter2: def }]",
    "targets: [{ url: localhost:1, bearer_token: abc,\n  hunter2 }]",
    "targets: [{ url: localhost:1 bearer_token:hunter2 }]",
    "targets: [{ url: localhost:1, pw: hunter2 }]",
    "targets: [{ url: localhost:1, pw: abc,hunter2 }]",
    "targets: [{ url: http://me:abc,hunter2@localhost:1 }]",
    "defaults: { basic_auth: { username: me, password: abc,hunter2 } }",
    "defaults: { basic_auth: { username: me, password: abc,hunter2,hunter2 } }",
    "defaults: { engine: vllm bearer_token:hunter2 }",
    "defaults: { bearer_token: {hunter2} }",
    "defaults: { bearer_token: { env: hunter2 } }",
    "defaults: { bearer_token: *hunter2 }",
    "defaults:\n  bearer_token:\n    hunter2: abc",
    "defaults:\n  model: m\n    bearer_token:hunter2",
    "defaults:\n  tls:\n    cert_file: |\n      -----BEGIN PRIVATE KEY-----\n      hunter2",
    "export: { headers: { authorization: abc,hunter2 } }",
    "export: { headers: {\n x-team: abc,hunter2: } }",
    "export: { headers: { x-team:hunter2 } }",
    "export: { headers: {\n x-team: hunter2, x y: z\n } }",
    "shared: &token hunter2\ndefaults: { bearer_token: *token }",
    "listen: me:hunter2@localhost:1",
];

#[test]
fn no_slip_shows_a_secret_and_each_has_a_place_and_a_remedy() {
    for text in SLIPS {
        for command in ["check", "run"] {
            let Finished { ok, stderr, .. } = run_on(command, text);
            let explains = stderr.contains("bridge.yaml:") && stderr.contains("= help: ");
            assert!(!ok && explains && !stderr.contains("hunter2"), "{text}\n{stderr}");
        }
    }
    assert!(run_on("check", SLIPS[0]).stderr.contains("put a space after `bearer_token:`"));
}

#[test]
fn a_key_that_is_plainly_a_key_is_still_named() {
    for (text, key) in [
        ("defaults: { bearer_token: hunter2, modle: m }", "modle"),
        ("defaults: { bearer_tokn: hunter2 }", "bearer_tokn"),
        ("defaults: { tls: { insecure_skip_verify: true } }", "insecure_skip_verify"),
        ("defaults:\n  authorization: hunter2", "authorization"),
    ] {
        let stderr = run_on("check", text).stderr;
        assert!(stderr.contains(&format!("unknown key `{key}`")) && !stderr.contains("hunter2"), "{stderr}");
    }
}

#[test]
fn a_reload_shows_no_secret_and_keeps_the_old_one() {
    let (backend, engine, folder) = (Backend::start(), Engine::showing(""), Folder::new());
    let write = |token: &str| folder.write("bridge.yaml", format!("targets: [{{ url: '{}', {token} }}]", engine.url()));
    let config = write("bearer_token: first");
    let bridge = Process::start(&mut run_bridge(&["--config", &config, "--endpoint", &backend.url("grpc")]));
    engine.wait_until_seen();
    for (token, message) in [("bearer_token:hunter2", "put a space"), ("bearer_token: ''", "is empty")] {
        write(token);
        bridge.signal("HUP");
        bridge.wait_for_log(message);
    }
    engine.wait_until_seen();
    assert!(engine.requests("/metrics").iter().all(|headers| headers["authorization"] == "Bearer first"));
    assert!(!bridge.log().contains("hunter2"));
}
