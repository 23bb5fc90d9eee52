struct Opaque;

/// Make one.
#[thinkfn::function]
fn make(text: &str) -> thinkfn::Result<Opaque>;

fn main() {}
