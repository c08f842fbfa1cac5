fn main() -> std::process::ExitCode {
    kafkatap::main()
}
