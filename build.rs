//! Tells Cargo what the binary embeds, and how to link it.

use std::env;

fn main() {
    // `muster explain` embeds the rules' examples, and Cargo would not notice a new one by itself.
    println!("cargo::rerun-if-changed=fixtures/rules");

    // At a random address the loader rewrites 70,000 pointers at every start, which is a seventh of the time that one
    // job takes. Static builds, such as the released ones and the sidecar's, keep their random address.
    let has = |variable, word| env::var(variable).is_ok_and(|value| value.split(',').any(|it| it == word));
    if has("CARGO_CFG_TARGET_OS", "linux")
        && has("CARGO_CFG_TARGET_ENV", "gnu")
        && !has("CARGO_CFG_TARGET_FEATURE", "crt-static")
    {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
