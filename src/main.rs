fn main() -> std::process::ExitCode {
    genai_bridge::commands::cli::main()
}
