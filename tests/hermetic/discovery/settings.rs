use crate::support::{Finished, Folder, bridge, finish};

fn check(discovery: &str) -> Finished {
    let folder = Folder::new();
    finish(&mut bridge(&["check", "--config", &folder.write("config.yaml", format!("discovery: {discovery}"))]))
}

#[test]
fn check_counts_sources_without_asking_them() {
    let check = check("{ kubernetes: { namespaces: [a, B] }, files: none.json, http: 'inventory.invalid/sd' }");
    assert!(check.stdout.contains("4 discovery sources"), "{}{}", check.stdout, check.stderr);
}

#[test]
fn settings_that_would_count_twice_or_find_nothing_are_refused() {
    for (discovery, complaint) in [
        ("{ http: 'a.invalid/jobs/j/targets?collector_id=b' }", "discovery.kubernetes.allocator.url"),
        ("{ files: f, kubernetes: { allocator: { url: a.invalid/jobs/j/targets } } }", "every bridge would count"),
        ("{ kubernetes: { allocator: { url: a.invalid } } }", "/jobs/JOB/targets"),
        ("{ kubernetes: { allocator: { url: a.invalid/jobs/j/targets, handover: 1s } } }", "3s or more"),
        ("{ kubernetes: { node: { env: NODE_NAME } } }", "NODE_NAME is not set"),
        ("{ kubernetes: { namespaces: 'a,b' } }", "not a namespace"),
        ("{ files: . }", "this is a folder"),
    ] {
        let check = check(discovery);
        assert!(!check.ok && check.stderr.contains(complaint), "{discovery}: {}", check.stderr);
    }
}
