fn main() -> std::process::ExitCode {
    kafkatap::cli::main()
}
