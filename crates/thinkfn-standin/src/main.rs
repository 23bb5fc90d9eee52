//! `thinkfn-standin [SCRIPT]` prints its URL, and serves until its standard input closes.
//!
//! `POST /_script` replaces the script and forgets what was seen; `GET /_seen` returns the requests and counts.

use std::io::{self, Write};

use thinkfn_standin::{Script, StandIn};

fn main() -> io::Result<()> {
    let script = std::env::args().nth(1).map_or(Ok(Script::default()), |script| serde_json::from_str(&script))?;
    let server = StandIn::start(script)?;
    writeln!(io::stdout(), "{}", server.url())?;
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
