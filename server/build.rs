fn main() {
    // `sqlx::migrate!` cannot tell Cargo that a new file in this folder matters.
    println!("cargo:rerun-if-changed=../migrations");
}
