//! The `#[thinkfn::function]` attribute. Use it through the `thinkfn` crate, which documents it.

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
    expand(options.into(), item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn expand(options: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let mut options_read = Options::default();
    syn::meta::parser(|option| options_read.add(&option)).parse2(options)?;
    let Options { instructions, calls } = options_read;
    let declaration: Declaration = syn::parse2(item)?;
    let Declaration { attributes, visibility, signature, .. } = &declaration;

    let instructions = instructions.map_or_else(|| declaration.documentation(), |given| Ok(quote!(#given)))?;
    let arguments = declaration.arguments()?;
    let name = syn::ext::IdentExt::unraw(&signature.ident).to_string();
    let (returns, value) = declaration.returns()?;
    let start = quote_spanned!(value.span()=> ::thinkfn::call::<#value>(#instructions));
    let call = quote!(#start.name(#name).module(::core::module_path!()) #(#calls)* #(#arguments)*);
    let body = match (returns, signature.asyncness) {
        (Returns::Call, _) => call,
        (Returns::Result, Some(_)) => quote!(#call.await.map_err(::core::convert::From::from)),
        (Returns::Result, None) => quote!(#call.blocking().map_err(::core::convert::From::from)),
    };
    Ok(quote!(#(#attributes)* #visibility #signature { #body }))
}
