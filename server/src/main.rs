fn main() -> std::process::ExitCode {
    glovebox::main()
}
