//! What is written inside the attribute's parentheses.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::meta::ParseNestedMeta;
use syn::{Expr, ExprLit, Lit};

use crate::Kind;

/// Each of these becomes a call to the method of `thinkfn::Call` that has its name.
const METHODS: &[&str] = &[
    "system",
    "ensure",
    "retries",
    "backend",
    "model",
    "models",
    "effort",
    "temperature",
    "max_tokens",
    "timeout",
    "native_schema",
    "transport_retries",
    "cache",
    "cache_ttl",
];
const EFFORTS: &[&str] = &["None", "Minimal", "Low", "Medium", "High", "XHigh", "Max"];

#[derive(Default)]
pub(crate) struct Options {
    pub(crate) instructions: Option<Expr>,
    pub(crate) calls: Vec<TokenStream>,
}

impl Options {
    pub(crate) fn add(&mut self, kind: Kind, option: &ParseNestedMeta<'_>) -> syn::Result<()> {
        let method = option.path.require_ident()?;
        let name = method.to_string();
        if name == "instructions" {
            self.instructions = Some(option.value()?.parse()?);
            return Ok(());
        }
        if kind == Kind::Task && name != "ensure" {
            return Err(option.error("a task's options are instructions and ensure; set any other on its agent"));
        } else if !METHODS.contains(&name.as_str()) {
            return Err(option.error(format!("unknown option; the options are instructions, {}", METHODS.join(", "))));
        }
        let is_flag = name == "cache" && !option.input.peek(syn::Token![=]);
        let value: Expr = if is_flag { syn::parse_quote!(true) } else { option.value()?.parse()? };
        let literal = if let Expr::Lit(ExprLit { lit, .. }) = &value { Some(lit) } else { None };
        let argument = match (name.as_str(), literal) {
            ("effort", Some(Lit::Str(level))) => {
                let variant =
                    EFFORTS.iter().find(|variant| variant.to_lowercase() == level.value()).ok_or_else(|| {
                        syn::Error::new(level.span(), format!("the efforts are {}", EFFORTS.join(", ").to_lowercase()))
                    })?;
                let variant = format_ident!("{variant}");
                quote!(::thinkfn::Effort::#variant)
            }
            ("timeout" | "cache_ttl", Some(Lit::Int(seconds))) => quote!(::core::time::Duration::from_secs(#seconds)),
            ("timeout" | "cache_ttl", Some(Lit::Float(seconds))) => {
                quote!(::core::time::Duration::from_secs_f64(#seconds))
            }
            _ => value.into_token_stream(),
        };
        self.calls.push(quote!(.#method(#argument)));
        Ok(())
    }
}
