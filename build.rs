//! `muster explain` embeds the rules' examples, and Cargo would not notice a new one by itself.

fn main() {
    println!("cargo::rerun-if-changed=fixtures/rules");
}
