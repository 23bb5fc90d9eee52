//! The `#[function]` and `#[task]` attributes. Use them through the `thinkfn` crate, which documents them.

mod declaration;
mod options;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::Parser;
use syn::spanned::Spanned;

use crate::declaration::{Declaration, Returns};
use crate::options::Options;

#[expect(missing_docs, reason = "rustdoc would append it to the re-export's")]
#[proc_macro_attribute]
pub fn function(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(Kind::Function, options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[expect(missing_docs, reason = "rustdoc would append it to the re-export's")]
#[proc_macro_attribute]
pub fn task(options: proc_macro::TokenStream, item: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(Kind::Task, options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

#[derive(Clone, Copy, Eq, PartialEq)]
enum Kind {
    Function,
    Task,
}

fn expand(kind: Kind, options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let mut options_read = Options::default();
    syn::meta::parser(|option| options_read.add(kind, &option)).parse2(options)?;
    let Options { instructions, calls } = options_read;
    let declaration: Declaration = syn::parse2(item)?;
    let Declaration { attributes, visibility, signature, .. } = &declaration;

    let instructions = instructions.map_or_else(|| declaration.documentation(), |given| Ok(quote!(#given)))?;
    let arguments = declaration.arguments(kind)?;
    let name = syn::ext::IdentExt::unraw(&signature.ident).to_string();
    let (returns, value) = declaration.returns(kind)?;
    let agent = (kind == Kind::Task).then(|| declaration.agent()).transpose()?;
    let start = match agent {
        Some(agent) => quote_spanned!(value.span()=> #agent.task::<#value>(#instructions)),
        None => quote_spanned!(value.span()=> ::thinkfn::call::<#value>(#instructions)),
    };
    let call = quote!(#start.name(#name).module(::core::module_path!()) #(#calls)* #(#arguments)*);
    let made = if signature.asyncness.is_some() { quote!(#call.await) } else { quote!(#call.blocking()) };
    let body = match returns {
        Returns::Unmade => call,
        Returns::Result => quote!(#made.map_err(::core::convert::From::from)),
        Returns::ValueOfRun => quote!(#made.map(|run| run.value).map_err(::core::convert::From::from)),
    };
    Ok(quote!(#(#attributes)* #visibility #signature { #body }))
}
