//! Figures, as people read them.

use super::stats::Spend;

pub(crate) fn time(seconds: f64) -> String {
    match seconds.max(0.0) {
        seconds @ ..0.000_999_5 => format!("{:.0}µs", seconds * 1e6),
        seconds @ ..0.009_95 => format!("{:.1}ms", seconds * 1e3),
        seconds @ ..0.999_5 => format!("{:.0}ms", seconds * 1e3),
        seconds @ ..59.95 => format!("{seconds:.1}s"),
        seconds @ ..3599.5 => format!("{}m{:02}s", seconds.round() as u64 / 60, seconds.round() as u64 % 60),
        seconds => format!("{}h{:02}m", seconds.round() as u64 / 3600, seconds.round() as u64 / 60 % 60),
    }
}

pub(crate) fn tokens(spend: Spend) -> String {
    match spend.tokens {
        few @ ..10_000 => few.to_string(),
        many @ ..999_950 => format!("{:.1}k", many as f64 / 1e3),
        more => format!("{:.1}M", more as f64 / 1e6),
    }
}

/// A `+` says that some prices are unknown, and a `?` that all are.
pub(crate) fn cost(Spend { usd, is_partial, .. }: Spend) -> String {
    let digits = if usd > 0.0 && usd < 0.1 { 4 } else { 2 };
    if is_partial && usd == 0.0 { "?".into() } else { format!("${usd:.digits$}{}", if is_partial { "+" } else { "" }) }
}
