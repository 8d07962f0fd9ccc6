//! Lists the files of `mappings/`, so that a new engine needs no Rust code.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=mappings");
    let mut files: Vec<PathBuf> = fs::read_dir("mappings")?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    files.sort();
    let entry =
        |file: &PathBuf| format!("({file:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {file:?})))");
    let list = files.iter().map(entry).collect::<Vec<_>>().join(",");
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("mappings.rs"), format!("[{list}]"))?)
}
