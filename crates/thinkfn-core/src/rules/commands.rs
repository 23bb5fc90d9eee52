//! Whether a rule's words name a command.

/// Programs whose arguments are another command.
const WRAPPERS: &[&str] = &[
    "bash", "bunx", "command", "dash", "env", "exec", "nice", "nohup", "npx", "pipenv", "poetry", "setsid", "sh",
    "sudo", "time", "timeout", "uv", "uvx", "xargs", "zsh",
];

/// For a rule that allows: the command starts with exactly these words. `python -m pytest` counts as `pytest`.
pub(super) fn starts_with(command: &[String], words: &[String]) -> bool {
    command.starts_with(words) || as_module(command).is_some_and(|module| module.starts_with(words))
}

/// For a rule that denies: the program is run, by any path or wrapper, with these words anywhere among its arguments.
pub(super) fn mentions(command: &[String], words: &[String]) -> bool {
    let Some((program, wanted)) = words.split_first() else { return true };
    let is_wrapped = command.first().is_some_and(|first| WRAPPERS.contains(&base_name(first)));
    let pieces: Vec<&str> = match is_wrapped {
        true => command.iter().flat_map(|word| word.split([' ', '\t', '\n', ';', '&', '|', '(', ')'])).collect(),
        false => command.iter().map(String::as_str).collect(),
    };
    let is_run_at = |start: usize| {
        let mut arguments = pieces[start + 1..].iter();
        base_name(pieces[start]) == base_name(program)
            && wanted.iter().all(|wanted| arguments.any(|argument| argument == wanted))
    };
    let is_start = |start: &usize| *start == 0 || is_wrapped || (*start == 2 && as_module(command).is_some());
    (0..pieces.len()).filter(is_start).any(is_run_at)
}

fn as_module(command: &[String]) -> Option<&[String]> {
    let [python, flag, module @ ..] = command else { return None };
    let version = python.strip_prefix("python")?;
    (flag == "-m" && version.chars().all(|character| character.is_ascii_digit() || character == '.')).then_some(module)
}

fn base_name(program: &str) -> &str {
    program.rsplit('/').next().unwrap_or(program)
}
