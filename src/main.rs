fn main() -> std::process::ExitCode {
    realtime_guard::main()
}
