fn main() {
    // The embedding macro cannot tell Cargo that a new file in this folder matters.
    println!("cargo:rerun-if-changed=assets");
}
