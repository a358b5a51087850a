fn main() -> std::process::ExitCode {
    mcmctl::main()
}
