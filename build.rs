//! Links the function so that less of it is resident: most of its memory is its own code.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=layout.ld");
    let ships = var("CARGO_FEATURE_CLI").is_err() && var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu"));
    if ships {
        // At a fixed address there is no megabyte of relocations to read at every start.
        for argument in ["-no-pie", "-Wl,-T,layout.ld"] {
            println!("cargo::rustc-link-arg-bin=backlog-scaler-lambda={argument}");
        }
    }
}
