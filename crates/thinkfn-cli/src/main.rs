//! The `thinkfn` command.

fn main() -> std::process::ExitCode {
    let program = std::env::current_exe().map_or_else(|_| "thinkfn".into(), Into::into);
    thinkfn_cli::run(std::env::args_os(), thinkfn_cli::Host { program: vec![program] }).into()
}
