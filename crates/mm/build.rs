//! Links the functions that a plain turn runs side by side. The kernel maps a program's pages in runs, so scattered
//! among the rest they would make most of it resident. `make startup-order` renews the list; a stale one is harmless.

use std::env;
use std::path::Path;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=startup-order.txt");
    let variable = |name| env::var(name).unwrap_or_default();
    // Not every linker reads such a script.
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    let has_usual_linker =
        variable("RUSTC_LINKER").is_empty() && !flags.contains("linker") && !flags.contains("-ld");
    if variable("TARGET").ends_with("linux-gnu") && variable("PROFILE") == "release" && has_usual_linker {
        let names = include_str!("startup-order.txt").lines().filter(|line| !line.starts_with('#'));
        let sections: String = names.map(|name| format!(".text.{name} .text.unlikely.{name}\n")).collect();
        let script = Path::new(&variable("OUT_DIR")).join("startup-order.ld");
        std::fs::write(
            &script,
            format!("SECTIONS {{ .text.first_turn : {{ *({sections}) }} }} INSERT BEFORE .text;"),
        )?;
        println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    }
    Ok(())
}
