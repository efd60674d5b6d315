//! Builds the layer as a shared object, which the crate carries as bytes. It needs no MPI.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=layer");
    let mut sources = fs::read_dir("layer")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "c"));
    sources.sort();

    let mut build = cc::Build::new();
    // It runs inside the job, so it is optimised in every profile.
    build.opt_level(2).debug(false).pic(true).std("gnu11").warnings(true).extra_warnings(true);
    // A warning that a newer compiler has learnt must not keep a user from installing a release.
    build.warnings_into_errors(env::var("PROFILE")? == "debug");
    let mut compiler = build.try_get_compiler()?.to_command();
    // An entry point must leave by a jump, whatever CFLAGS says, for what follows to see who called it.
    compiler.args(["-O2", "-foptimize-sibling-calls"]);
    compiler.args(["-shared", "-fvisibility=hidden", "-fasynchronous-unwind-tables", "-o"]);
    compiler.arg(PathBuf::from(env::var("OUT_DIR")?).join("layer.so")).args(sources).arg("-ldl");
    if compiler.status()?.success() { Ok(()) } else { Err(format!("{compiler:?} failed").into()) }
}
