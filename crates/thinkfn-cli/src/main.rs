//! The `thinkfn` command.

fn main() -> std::process::ExitCode {
    thinkfn_cli::run(std::env::args_os(), &thinkfn_cli::Host::Program).into()
}
