//! The function under the attribute.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, ExprLit, FnArg, GenericArgument, Lit, Meta, Pat, PathArguments, PathSegment};
use syn::{ReturnType, Signature, Token, Type, Visibility};

pub(crate) struct Declaration {
    pub(crate) attributes: Vec<Attribute>,
    pub(crate) visibility: Visibility,
    pub(crate) signature: Signature,
}

pub(crate) enum Returns {
    /// The function makes the call.
    Result,
    /// It returns the call unmade, for its caller to adjust, stream or await.
    Call,
}

impl Parse for Declaration {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
        let signature: Signature =
            input.parse().map_err(|error| match input.peek(Token![struct]) || input.peek(Token![enum]) {
                true => input.error("#[thinkfn::function] goes on a function"),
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

    /// A method call for each parameter: a `&Client` is the client to use, and any other but `self` is an input.
    pub(crate) fn arguments(&self) -> syn::Result<Vec<TokenStream>> {
        let typed = self.signature.inputs.iter().filter_map(|parameter| match parameter {
            FnArg::Typed(typed) => Some(typed),
            FnArg::Receiver(_) => None,
        });
        typed
            .map(|parameter| {
                let Pat::Ident(binding) = &*parameter.pat else {
                    return Err(Error::new(
                        parameter.pat.span(),
                        "give this parameter a plain name, which the model will see",
                    ));
                };
                let (variable, name) = (&binding.ident, binding.ident.unraw().to_string());
                let is_client = |inner: &Type| last_segment(inner).is_some_and(|segment| segment.ident == "Client");
                Ok(match &*parameter.ty {
                    Type::Reference(reference) if is_client(&reference.elem) => quote!(.client(#variable)),
                    other => quote_spanned!(other.span()=> .input(#name, &#variable)),
                })
            })
            .collect()
    }

    /// What kind of thing the function returns, and the type of the answer inside it.
    pub(crate) fn returns(&self) -> syn::Result<(Returns, &Type)> {
        let misuse = |span| Error::new(span, "asking a model can fail, so return `thinkfn::Result<T>`");
        let ReturnType::Type(_, returned) = &self.signature.output else {
            return Err(misuse(self.signature.ident.span()));
        };
        let segment = last_segment(returned).ok_or_else(|| misuse(returned.span()))?;
        let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return Err(misuse(returned.span())) };
        match (arguments.args.first(), self.signature.asyncness) {
            (Some(GenericArgument::Type(value)), _) if segment.ident == "Result" => Ok((Returns::Result, value)),
            (Some(GenericArgument::Type(value)), None) if segment.ident == "Call" => Ok((Returns::Call, value)),
            (_, Some(keyword)) if segment.ident == "Call" => {
                Err(Error::new(keyword.span, "a `Call` is awaited by whoever receives it, so remove `async`"))
            }
            _ => Err(misuse(returned.span())),
        }
    }
}

fn last_segment(written: &Type) -> Option<&PathSegment> {
    match written {
        Type::Path(path) => path.path.segments.last(),
        // A type that came through `macro_rules!`.
        Type::Group(group) => last_segment(&group.elem),
        _ => None,
    }
}
