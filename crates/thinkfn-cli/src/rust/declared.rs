//! A function under `#[thinkfn::function]`, as it stands in its file.

use std::ops::Range;

use proc_macro2::Span;
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{
    Attribute, Expr, ExprLit, FnArg, Ident, Item, Lit, Meta, Pat, ReturnType, Signature, Token, Type, Visibility,
};
use thinkfn::{Result, Settings};

use super::types::{Field, Kind, arguments_of};
use super::unusable;

/// The tags of a block in a doc comment that is run as a test.
const RUN_AS_TESTS: [&str; 2] = ["", "rust"];

pub(super) struct Declared {
    pub(super) signature: Signature,
    /// These are ranges of the file's bytes.
    pub(super) attribute: Range<usize>,
    pub(super) semicolon: Range<usize>,
    pub(super) parameters: Vec<Field>,
    /// The `T` of `Result<T>`.
    pub(super) result: Kind,
    pub(super) instructions: String,
    pub(super) settings: Settings,
    /// The text of each `ensure`.
    pub(super) checks: Vec<String>,
    /// Its `cfg` attributes, which its tests need too.
    pub(super) conditions: String,
    /// The other items of its module.
    neighbours: Vec<Item>,
    /// Where the text that was parsed starts.
    offset: usize,
}

impl Declared {
    /// `path` is its name, after those of any modules that are written out in the file.
    pub(super) fn find(text: &str, path: &str) -> Result<Self> {
        let code = text.trim_start_matches('\u{feff}');
        let file: syn::File =
            syn::parse_str(code).map_err(|error| unusable(format!("line {}: {error}", error.span().start().line)))?;
        let (modules, name) = path.rsplit_once("::").unwrap_or(("", path));
        let neighbours = modules.split_terminator("::").fold(file.items, |items, wanted| {
            let inside = |item| {
                if let Item::Mod(module) = item
                    && module.ident == wanted
                {
                    module.content
                } else {
                    None
                }
            };
            items.into_iter().find_map(inside).map(|(_, items)| items).unwrap_or_default()
        });
        let bodiless = |input: ParseStream<'_>| {
            let (attributes, _) = (input.call(Attribute::parse_outer)?, input.parse::<Visibility>()?);
            Ok((attributes, input.parse::<Signature>()?, input.parse::<Token![;]>()?))
        };
        let declarations = neighbours.iter().filter_map(|item| {
            if let Item::Verbatim(tokens) = item { bodiless.parse2(tokens.clone()).ok() } else { None }
        });
        let lacking =
            || unusable(format!("it has no function `{path}` under #[thinkfn::function], outside any `impl`"));
        let (attributes, signature, semicolon) =
            { declarations }.find(|(_, signature, _)| signature.ident.unraw() == name).ok_or_else(lacking)?;
        let is_ours =
            |attribute: &&Attribute| attribute.path().segments.last().is_some_and(|last| last.ident == "function");
        let (attribute, offset) = (attributes.iter().find(is_ours).ok_or_else(lacking)?, text.len() - code.len());
        let mut declared = Self {
            attribute: range_of(attribute.span(), offset),
            semicolon: range_of(semicolon.span, offset),
            parameters: signature.inputs.iter().map(|input| parameter(input, &neighbours)).collect::<Result<_>>()?,
            result: Kind::of(
                &result_of(&signature).ok_or_else(|| unusable(format!("`{name}` must return a `Result`")))?,
                &neighbours,
                true,
            )?,
            instructions: documentation(&attributes),
            settings: Settings::new(),
            checks: Vec::new(),
            conditions: attributes
                .iter()
                .filter(|attribute| attribute.path().is_ident("cfg"))
                .map(|cfg| format!("{}\n", &text[range_of(cfg.span(), offset)]))
                .collect(),
            signature,
            neighbours,
            offset,
        };
        if attributes.iter().any(|doc| matches!(&doc.meta, Meta::NameValue(doc) if matches!(doc.value, Expr::Macro(_))))
        {
            return Err(unusable("part of its description comes from a macro; write that out as a doc comment".into()));
        }
        declared.read_options(attribute, text).map_err(|error| unusable(error.to_string()))?;
        Ok(declared)
    }

    pub(super) fn name(&self) -> String {
        self.signature.ident.unraw().to_string()
    }

    /// Its signature, and the types of its module that that leads to.
    pub(super) fn declaration(&self, text: &str) -> String {
        let source = |span| &text[range_of(span, self.offset)];
        let mut parts = vec![source(self.signature.span())];
        let is_named = |parts: &[&str], name: &Ident| {
            parts
                .iter()
                .flat_map(|part| part.split(|letter: char| !letter.is_alphanumeric() && letter != '_'))
                .any(|word| name == word)
        };
        while let Some(item) = self.neighbours.iter().find(|item| {
            super::types::name_of(item).is_some_and(|name| is_named(&parts, name))
                && !parts.contains(&source(item.span()))
        }) {
            parts.insert(0, source(item.span()));
        }
        parts.join("\n\n")
    }

    /// The code of each example in its doc comment.
    pub(super) fn examples(&self) -> Vec<String> {
        let blocks = self.instructions.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
        let unhidden = |line: &'_ str| {
            line.trim_start().strip_prefix("# ").unwrap_or(if line.trim() == "#" { "" } else { line }).to_owned() + "\n"
        };
        blocks
            .filter(|(tags, _)| RUN_AS_TESTS.contains(&tags.trim()))
            .map(|(_, code)| code.lines().map(unhidden).collect())
            .collect()
    }

    fn read_options(&mut self, attribute: &Attribute, text: &str) -> syn::Result<()> {
        if matches!(attribute.meta, Meta::Path(_)) {
            return Ok(());
        }
        attribute.parse_nested_meta(|option| {
            let name = option.path.require_ident()?.to_string();
            let value = option.input.peek(Token![=]).then(|| option.value()?.parse::<Expr>()).transpose()?;
            match (&*name, value) {
                ("instructions", _) => {
                    return Err(option.error("`instructions` would be lost; make them the doc comment"));
                }
                ("ensure", Some(check)) => self.checks.push(text[range_of(check.span(), self.offset)].to_owned()),
                (_, Some(Expr::Lit(ExprLit { lit: Lit::Str(value), .. }))) => {
                    self.settings.set(&name, &value.value().as_str().into()).map_err(|error| option.error(error))?;
                }
                ("temperature" | "max_tokens" | "retries", Some(Expr::Lit(ExprLit { lit, .. }))) => {
                    let number = &text[range_of(lit.span(), self.offset)];
                    self.settings
                        .set(&name, &number.replace('_', "").as_str().into())
                        .map_err(|error| option.error(error))?;
                }
                ("backend" | "model" | "models" | "system", _) => {
                    return Err(
                        option.error(format!("`{name}` can be read only as a string in quotes; make it one for now"))
                    );
                }
                _ => {}
            }
            Ok(())
        })
    }
}

pub(super) fn documentation(attributes: &[Attribute]) -> String {
    let line = |attribute: &Attribute| match &attribute
        .meta
        .require_name_value()
        .ok()
        .filter(|_| attribute.path().is_ident("doc"))?
        .value
    {
        Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value()),
        _ => None,
    };
    let lines = attributes.iter().filter_map(line).map(|line| line.strip_prefix(' ').unwrap_or(&line).to_owned());
    Vec::from_iter(lines).join("\n").trim().to_owned()
}

fn parameter(parameter: &FnArg, neighbours: &[Item]) -> Result<Field> {
    match parameter {
        FnArg::Typed(typed) if let Pat::Ident(binding) = &*typed.pat => Ok(Field {
            name: binding.ident.clone(),
            note: String::new(),
            kind: Kind::of(&typed.ty, neighbours, false)?,
        }),
        _ => Err(unusable("each parameter needs a plain name".into())),
    }
}

fn result_of(signature: &Signature) -> Option<Type> {
    let ReturnType::Type(_, returned) = &signature.output else { return None };
    let Type::Path(path) = &**returned else { return None };
    arguments_of(path.path.segments.last().filter(|last| last.ident == "Result")?).first().copied().cloned()
}

fn range_of(span: Span, offset: usize) -> Range<usize> {
    span.byte_range().start + offset..span.byte_range().end + offset
}
