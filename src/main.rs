fn main() -> std::process::ExitCode {
    genai_bridge::cli::main()
}
