//! Lists the files of `mappings/`, so that a new engine needs no Rust code, and orders the code of a release build.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    order_code();
    list_mappings()
}

/// Only with the toolchain's own linker: others may not read linker scripts.
fn order_code() {
    let variable = |name| env::var(name).unwrap_or_default();
    let has_own_linker = variable("RUSTC_LINKER").is_empty() && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    println!("cargo::rerun-if-changed=src/rarely-used.ld");
    if has_own_linker && variable("PROFILE") == "release" && variable("TARGET").ends_with("linux-gnu") {
        println!("cargo::rustc-link-arg-bins=-T{}/src/rarely-used.ld", variable("CARGO_MANIFEST_DIR"));
    }
}

fn list_mappings() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=mappings");
    let mut files: Vec<PathBuf> = fs::read_dir("mappings")?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort();
    let entry =
        |file: &PathBuf| format!("({file:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?})))");
    let list = files.iter().map(entry).collect::<Vec<_>>().join(",");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("mappings.rs"), format!("[{list}]"))?)
}
