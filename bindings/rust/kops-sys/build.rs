//! Finds libkops through pkg-config.

use std::env;
use std::path::Path;
use std::process::{self, Command};

const VARIABLES: [&str; 5] =
    ["DOCS_RS", "PKG_CONFIG", "PKG_CONFIG_PATH", "PKG_CONFIG_LIBDIR", "PKG_CONFIG_SYSROOT_DIR"];

/// Asks pkg-config about a kops that has everything that this crate declares.
fn pkg_config(option: &str) -> Result<String, String> {
    let program = env::var("PKG_CONFIG").unwrap_or_else(|_| "pkg-config".to_owned());
    let package =
        concat!("kops >= ", env!("CARGO_PKG_VERSION_MAJOR"), ".", env!("CARGO_PKG_VERSION_MINOR"));
    let output = Command::new(&program)
        .args(["--print-errors", option, package])
        .output()
        .map_err(|error| format!("cannot run {program}: {error}"))?;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(text(&output.stderr))
    }
}

/// Splits pkg-config's output into words. A backslash escapes a space in a path.
fn words(flags: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    let mut characters = flags.chars();
    while let Some(character) = characters.next() {
        let word = words.last_mut().expect("there is always a word");
        match character {
            '\\' => word.extend(characters.next()),
            ' ' => words.push(String::new()),
            _ => word.push(character),
        }
    }
    words
}

fn link() -> Result<(), String> {
    for flag in words(&pkg_config("--libs")?) {
        if let Some(name) = flag.strip_prefix("-l") {
            println!("cargo:rustc-link-lib={name}");
        } else if let Some(directory) = flag.strip_prefix("-L") {
            println!("cargo:rustc-link-search=native={directory}");
        }
    }
    // Build scripts of crates that depend on this one see it as DEP_KOPS_LIB_DIR.
    let lib_dir = words(&pkg_config("--variable=libdir")?).join(" ");
    println!("cargo:lib_dir={lib_dir}");
    // Asks again once the prefix has been moved or reinstalled.
    println!("cargo:rerun-if-changed={}", Path::new(&lib_dir).join("libkops.so").display());
    Ok(())
}

fn main() {
    for variable in VARIABLES {
        println!("cargo:rerun-if-env-changed={variable}");
    }
    if env::var_os("DOCS_RS").is_some() {
        return; // Documenting and linting link nothing.
    }
    if let Err(cause) = link() {
        eprintln!("{cause}\n\nkops-sys needs pkg-config and an installed libkops. Install it with");
        eprintln!("`make install PREFIX=DIR`, and add DIR/lib/pkgconfig to PKG_CONFIG_PATH.");
        process::exit(1);
    }
}
