use std::path::Path;

use thinkfn_core::rules::{Rules, Ruling};

fn letter(ruling: &Ruling) -> char {
    match ruling {
        Ruling::Allowed => 'y',
        Ruling::Ask(_) => '?',
        Ruling::Denied(_) => 'n',
    }
}

#[test]
fn paths_are_read_and_written_as_the_rules_say() {
    #[rustfmt::skip]
    let table: &[(&[&str], &str, &str)] = &[
        (&[], "a/b.py", "yn"),
        (&["write:src/**"], "src/a/b.py", "yy"),
        (&["write:src/"], "src/a", "yy"),
        (&["write:.\\src\\*.py"], "src/a.py", "yy"),
        (&["write:src/*.py"], "src/a/b.py", "yn"),
        (&["write:*.py"], "src/a.py", "yn"),
        (&["write:**/*.py"], "a.py", "yy"),
        (&["write:src/**.py"], "src/a/b.py", "yy"),
        (&["write:src/**.py"], "src/b.py", "yy"),
        (&["write:app/[id]/**"], "app/[id]/page.js", "yy"),
        (&["write:app/[id]/**"], "app/i/page.js", "yn"),
        (&["write:{a,b}"], "a", "yn"),
        (&["read:docs/**"], "src/a", "nn"),
        (&["read:docs/**", "write:src/**"], "src/a", "yy"),
        (&["write", "!read:.env*"], "svc/.environment", "nn"),
        (&["!read:private"], "a/private/p.txt", "nn"),
        (&["!read:private/"], "a/private/p.txt", "nn"),
        (&["!read:./private"], "a/private/p.txt", "yn"),
        (&["!read:a/private"], "b/a/private", "yn"),
        (&["write", "!write:tests"], "tests/t.py", "yn"),
        (&["write:a", "!write"], "a", "yn"),
        (&["write:a", "!read"], "a", "nn"),
        (&["write"], "svc/.env.local", "nn"),
        (&["write"], ".env.example", "yy"),
        (&["write"], "tls/server.key", "nn"),
        (&["write"], "tls/cert.pem", "yy"),
        (&["write"], "tls/cert.p12", "nn"),
        (&["write"], "concert.env", "nn"),
        (&["write:.env*"], ".env.local", "yy"),
        (&["read:.env", "write"], ".env", "yy"),
        (&["ask:read:.env"], "svc/.env", "?n"),
        (&["write:.git/**", "read:.git/**"], ".git/config", "nn"),
        (&["write", "ask:write:*.toml"], "a/b.toml", "y?"),
        (&["write:src/**", "ask:write"], "src/a", "yy"),
        (&["write:src/**", "ask:write"], "b", "y?"),
        (&["write", "ask:read:*.csv"], "a.csv", "??"),
    ];
    for (written, path, expected) in table {
        let (rules, path) = (Rules::parse(written).unwrap(), Path::new(path));
        let found = String::from_iter([letter(&rules.read(path)), letter(&rules.write(path))]);
        assert_eq!(found, *expected, "{written:?} on {path:?}");
    }
}

#[test]
fn commands_are_run_as_the_rules_say() {
    #[rustfmt::skip]
    let table: &[(&[&str], &str, char)] = &[
        (&[], "ls", 'n'),
        (&["run:git log"], "git log -p", 'y'),
        (&["run:git log"], "git logs", 'n'),
        (&["run:git log"], "git -c a=b log", 'n'),
        (&["run:pytest"], "python3.12 -m pytest -x", 'y'),
        (&["run:pytest"], "./python -m pytest", 'n'),
        (&["run:pytest"], "src/pytest", 'n'),
        (&["run", "!run:git tag"], "/usr/bin/git -C . tag v1", 'n'),
        (&["run", "!run:git tag"], "env A=1 git tag", 'n'),
        (&["run", "!run:rm"], "grep rm notes", 'y'),
        (&["run", "!run:pip"], "python -m pip install a", 'n'),
        (&["run", "!run:python"], "python -m pytest", 'n'),
        (&["run:git", "ask:run:git push"], "git push", '?'),
        (&["run:pytest", "ask:run"], "pytest", 'y'),
        (&["run:pytest", "ask:run"], "make", '?'),
        (&["shell"], "make", 'y'),
    ];
    for (written, line, expected) in table {
        let command: Vec<_> = line.split(' ').map(str::to_owned).collect();
        assert_eq!(letter(&Rules::parse(written).unwrap().run(&command)), *expected, "{written:?} on {line}");
    }
}

#[test]
fn a_rule_that_cannot_mean_what_it_says_is_refused() {
    for written in
        ["fly", "read:", "write:/etc", "write:~/a", "write:a/../b", "shell:ls", "net:a.org", "ask:net", "run:'a"]
    {
        assert!(Rules::parse(&[written]).unwrap_err().message().contains(written));
    }
}
