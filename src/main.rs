fn main() -> std::process::ExitCode {
    doublecheck::cli::main()
}
