//! `demo`, and the commands that only print.

use crate::support::{bridge, finish};

#[test]
fn the_demo_ends_by_itself_with_the_true_totals_and_no_warning() {
    let demo = finish(&mut bridge(&["demo"]));
    assert!(demo.ok && demo.stderr.is_empty(), "{}", demo.stderr);
    let comparison = demo.stdout.split("TRUE\n").nth(1).unwrap();
    let rows: Vec<Vec<&str>> = comparison.lines().map(|line| line.split_whitespace().collect()).collect();
    assert_eq!(rows.len(), 6);
    assert!(rows.iter().all(|row| row[1] == row[2] && row[1] != "0"), "{comparison}");
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish"] {
        let script = finish(&mut bridge(&["completions", shell])).stdout;
        assert!(script.contains("inspect") && script.contains("temporality"), "{shell}");
    }
}
