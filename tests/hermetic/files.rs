//! Configuration and mapping files: their mistakes, their spellings, and the shipped examples.

use crate::rig::{fixture, translate};
use crate::support::names::*;
use crate::support::{Finished, Folder, bridge, finish, in_project};

fn check(flag: &str, path: &str) -> Finished {
    finish(bridge(&["check", flag, path]).env("XDG_STATE_HOME", "/unused"))
}

fn example(name: &str) -> String {
    in_project(&format!("examples/{name}")).to_str().unwrap().to_owned()
}

#[test]
fn each_broken_file_gives_its_message_with_a_place_and_a_remedy() {
    let files: Vec<_> =
        std::fs::read_dir(in_project("tests/fixtures/broken")).unwrap().map(|entry| entry.unwrap().path()).collect();
    let mut wrong = Vec::new();
    for path in files.iter().map(|path| path.to_str().unwrap()) {
        let text = std::fs::read_to_string(path).unwrap();
        let expected = format!("error: {path}:{}", &text.lines().next().unwrap()[2..]);
        let Finished { ok, stderr, .. } =
            check(if path.contains("broken/config-") { "--config" } else { "--mappings" }, path);
        if ok || !stderr.contains(&expected) || !stderr.contains("= help: ") || stderr.contains("hunter2") {
            wrong.push(format!("wanted {expected}\ngot {stderr}"));
        }
    }
    assert!(files.len() > 40 && wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn all_mistakes_of_all_files_come_in_one_run() {
    let folder = Folder::new();
    let mapping = folder
        .write("mine.yaml", "engine: vllm\nlabel: {}\nrules:\n  inference.request.runing: { from: { family: a } }\n");
    let config = folder.write("bridge.yaml", "intervall: 5s\nmappings: mine.yaml\npassthrough: some\n");
    let expected = format!(
        "error: {config}:1:1: unknown key `intervall`\n    1 | intervall: 5s\n      | ^\n      = help: did you mean `interval`?\n\
         error: {config}:3:14: `some` is not a valid `passthrough`\n    3 | passthrough: some\n      |              ^\n      = help: did you mean `none`?\n\
         error: {mapping}:2:1: unknown key `label`\n    2 | label: {{}}\n      | ^\n      = help: did you mean `labels`?\n\
         error: {mapping}:4:3: unknown instrument `inference.request.runing`\n"
    );
    let stderr = check("--config", &config).stderr;
    assert!(stderr.starts_with(&expected), "{stderr}");
}

#[test]
fn a_file_as_people_save_it_is_read_like_a_clean_one() {
    let clean = "targets:\n  - localhost:8000\n  - url: http://gpu-2:8000\n    role: prefill\ninterval: 5s\nexport:\n  protocol: http/json\n";
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let spellings = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        format!("---\n{}", clean.replace('\n', "  \n\n")),
        clean.to_uppercase(),
    ];
    let folder = Folder::new();
    for file in spellings.into_iter().map(String::into_bytes).chain([utf16]) {
        let checked = check("--config", &folder.write("bridge.yaml", file));
        assert!(checked.stdout.starts_with("ok: 2 targets"), "{}", checked.stderr);
    }
    assert!(check("--config", &folder.write("bridge.yaml", "# nothing yet\n")).ok);
}

#[test]
fn a_no_break_space_is_named_as_the_cause() {
    let folder = Folder::new();
    let stderr = check("--config", &folder.write("bridge.yaml", "interval:\u{a0}5s\nlisten: 9000\n")).stderr;
    assert!(stderr.contains("line 1 has a no-break space"), "{stderr}");
}

#[test]
fn nesting_and_aliases_are_limited() {
    let folder = Folder::new();
    let laughs: String = (1..12)
        .map(|level| format!("a{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 9].join(",")))
        .collect();
    for text in ["[".repeat(100_000), format!("a0: &a0 x\n{laughs}")] {
        assert!(check("--config", &folder.write("bridge.yaml", text)).stderr.contains("not valid YAML"));
    }
}

#[test]
fn the_example_configurations_are_right() {
    assert!(check("--config", &example("bridge.yaml")).stdout.starts_with("ok: 4 targets"));
    assert!(finish(bridge(&["check", "--config", &example("vendor.yaml")]).env("GENAI_BRIDGE_KEY", "key")).ok);
    assert!(check("--mappings", &example("mappings")).stdout.contains("7 engines"));
}

#[test]
fn a_users_file_adds_an_engine() {
    let page = std::fs::read_to_string(example("mappings/acme.prom")).unwrap();
    let (books, log) = translate(&[&page], &["--mappings", &example("mappings/acme.yaml")]);
    assert_eq!([INPUT, OUTPUT, FINISHED, KV].map(|name| books.total(name)), [5200., 900., 12., 0.4].map(Some));
    assert_eq!(books.total_of(FINISHED, &[("error.type", "_OTHER"), ("gen_ai.provider.name", "acme")]), Some(1.));
    assert_eq!(
        (&books.points(TTFT)[0].bounds[..], books.points(TTFT)[0].sum, log.as_str()),
        (&[0.1, 0.5][..], Some(3.), "")
    );
}

#[test]
fn a_users_file_overrides_renames_and_switches_off_single_rules() {
    let page = fixture("vllm-0.36.0").replace("kv_cache_usage_perc", "kv_cache_usage_ratio");
    let (books, log) = translate(&[&page], &["--mappings", &example("mappings/overrides.yaml")]);
    assert_eq!(
        [TOKENS, INPUT, "gen_ai.client.inference.usage.input_tokens", OUTPUT].map(|name| books.total(name)),
        [None, None, Some(118_936.), Some(27_815.)]
    );
    assert!(books.total(KV).is_some() && log.is_empty(), "{log}");
}
