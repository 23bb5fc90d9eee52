//! The function under the attribute.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{
    Attribute, Error, Expr, ExprLit, FnArg, GenericArgument, Lit, Meta, Pat, PatType, PathArguments, PathSegment,
    ReturnType, Signature, Token, Type, Visibility,
};

use crate::Kind;

pub(crate) struct Declaration {
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) visibility: Visibility,
    pub(crate) signature: Signature,
}

pub(crate) enum Returns {
    /// The function makes the call.
    Result,
    /// It runs the task, and returns the value without the rest of the run.
    ValueOfRun,
    /// It returns the call or the task unmade, for its caller to adjust, stream or await.
    Unmade,
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let signature: Signature =
            input.parse().map_err(|error| match input.peek(Token![struct]) || input.peek(Token![enum]) {
                true => input.error("this attribute goes on a function"),
                false => error,
            })?;
        if !input.peek(Token![;]) {
            return Err(input.error("the model does this function's work, so end it with `;` in place of a body"));
        }
        input.parse::<Token![;]>()?;
        match signature.constness {
            Some(keyword) => Err(Error::new(keyword.span, "a function that asks a model can't be `const`")),
            None => Ok(Self { attributes, visibility, signature }),
        }
    }
}

impl Declaration {
    /// The doc comment, as an expression.
    pub(crate) fn documentation(&self) -> syn::Result<TokenStream> {
        let mut lines = Vec::new();
        let mut is_blank = true;
        for attribute in &self.attributes {
            let Meta::NameValue(documentation) = &attribute.meta else { continue };
            match &documentation.value {
                _ if !documentation.path.is_ident("doc") => {}
                Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => {
                    let line = line.value();
                    let line = line.strip_prefix(' ').unwrap_or(&line);
                    is_blank &= line.trim().is_empty();
                    lines.push(quote!(#line));
                }
                included => {
                    is_blank = false;
                    lines.push(quote!(#included));
                }
            }
        }
        if is_blank {
            let message = "say what the model should do, in a doc comment or with `instructions = \"...\"`";
            return Err(Error::new(self.signature.ident.span(), message));
        }
        Ok(quote!(::core::concat!(#(#lines, "\n"),*)))
    }

    /// The parameters, without `self`.
    fn parameters(&self) -> impl Iterator<Item = &PatType> {
        self.signature.inputs.iter().filter_map(|parameter| match parameter {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        })
    }

    /// The parameter that is a task's agent.
    pub(crate) fn agent(&self) -> syn::Result<&Pat> {
        let agent = self.parameters().find(|parameter| refers_to(&parameter.ty, "Agent"));
        let lacking = || Error::new(self.signature.ident.span(), "a task needs a parameter such as `agent: &Agent`");
        agent.map(|agent| &*agent.pat).ok_or_else(lacking)
    }

    /// A method call for each parameter but a task's agent: a `&Client` is the client to use, and any other an input.
    pub(crate) fn arguments(&self, kind: Kind) -> syn::Result<Vec<TokenStream>> {
        self.parameters()
            .filter(|parameter| kind == Kind::Function || !refers_to(&parameter.ty, "Agent"))
            .map(|parameter| {
                let Pat::Ident(binding) = &*parameter.pat else {
                    return Err(Error::new(
                        parameter.pat.span(),
                        "give this parameter a plain name, which the model will see",
                    ));
                };
                let (variable, name) = (&binding.ident, binding.ident.unraw().to_string());
                Ok(match &*parameter.ty {
                    client if refers_to(client, "Client") => quote!(.client(#variable)),
                    other => quote_spanned!(other.span()=> .input(#name, &#variable)),
                })
            })
            .collect()
    }

    /// What kind of thing the function returns, and the type of the answer inside it.
    pub(crate) fn returns(&self, kind: Kind) -> syn::Result<(Returns, &Type)> {
        let misuse = |span| Error::new(span, "asking a model can fail, so return `thinkfn::Result<T>`");
        let ReturnType::Type(_, returned) = &self.signature.output else {
            return Err(misuse(self.signature.ident.span()));
        };
        let segment = last_segment(returned).ok_or_else(|| misuse(returned.span()))?;
        let unmade = if kind == Kind::Task { "Task" } else { "Call" };
        match (first_argument(segment), self.signature.asyncness) {
            (Some(value), _) if segment.ident == "Result" && kind == Kind::Task => {
                let of_run = last_segment(value).filter(|segment| segment.ident == "Run").and_then(first_argument);
                Ok(of_run.map_or((Returns::ValueOfRun, value), |value| (Returns::Result, value)))
            }
            (Some(value), _) if segment.ident == "Result" => Ok((Returns::Result, value)),
            (Some(value), None) if segment.ident == unmade => Ok((Returns::Unmade, value)),
            (_, Some(keyword)) if segment.ident == unmade => Err(Error::new(
                keyword.span,
                format!("a `{unmade}` is awaited by whoever receives it, so remove `async`"),
            )),
            _ => Err(misuse(returned.span())),
        }
    }
}

fn refers_to(written: &Type, name: &str) -> bool {
    matches!(written, Type::Reference(reference) if last_segment(&reference.elem).is_some_and(|last| last.ident == name))
}

fn first_argument(segment: &PathSegment) -> Option<&Type> {
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    if let GenericArgument::Type(argument) = arguments.args.first()? { Some(argument) } else { None }
}

fn last_segment(written: &Type) -> Option<&PathSegment> {
    match written {
        Type::Path(path) => path.path.segments.last(),
        // A type that came through `macro_rules!`.
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}
