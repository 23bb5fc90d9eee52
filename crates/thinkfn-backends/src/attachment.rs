use std::cell::RefCell;
use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use base64::Engine;
use serde::{Serialize, Serializer};
use thinkfn_core::text::{hex, sha256};
use thinkfn_core::{Error, ErrorKind, Result};

/// Encoded, this much fills the largest request that providers take.
const MAX_BYTES: usize = 24 << 20;
const PDF: &str = "application/pdf";
const MEDIA_TYPES: [&str; 5] = [PDF, "image/png", "image/jpeg", "image/gif", "image/webp"];

thread_local! {
    static COLLECTED: RefCell<Option<Vec<Attachment>>> = const { RefCell::new(None) };
}

/// A PDF, or a PNG, JPEG, GIF or WebP image, as an input. It may sit at any depth within one.
#[derive(Clone)]
pub struct Attachment(Arc<Content>);

struct Content {
    name: String,
    label: String,
    media_type: &'static str,
    base64: String,
}

impl Attachment {
    /// Reads a file, whose kind is told from its content. The model sees its name, but not its folder.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, mut bytes) = (path.as_ref(), Vec::new());
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::new(ErrorKind::Input, format!("couldn't read {}: {error}", path.display())))?;
        Self::from_bytes(&path.file_name().unwrap_or_default().to_string_lossy(), &bytes)
    }

    /// Takes a file's content.
    pub fn from_bytes(name: &str, bytes: &[u8]) -> Result<Self> {
        let refused = |problem: &str, hint| Error::new(ErrorKind::Input, format!("{name} {problem}")).with_hint(hint);
        let media_type = Self::media_type_of(bytes).ok_or_else(|| {
            refused("is not a PDF, or a PNG, JPEG, GIF or WebP image", "convert it, or pass its text as a string")
        })?;
        if bytes.len() > MAX_BYTES {
            return Err(refused(&format!("is larger than the limit of {} MiB", MAX_BYTES >> 20), "split or shrink it"));
        }
        // The digest makes the inputs alone enough to tell one call from another, for the cache and the journal.
        let label = format!("[attachment {}: {name}]", hex(&sha256(bytes)[..12]));
        let base64 = base64::engine::general_purpose::STANDARD.encode(bytes);
        Ok(Self(Arc::new(Content { name: name.to_owned(), label, media_type, base64 })))
    }

    /// The media type of content that can be attached.
    pub fn media_type_of(bytes: &[u8]) -> Option<&'static str> {
        infer::get(bytes).map(|kind| kind.mime_type()).filter(|media_type| MEDIA_TYPES.contains(media_type))
    }

    /// The file's name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// What stands in its place among the inputs.
    pub fn label(&self) -> &str {
        &self.0.label
    }

    /// Such as `image/png`.
    pub fn media_type(&self) -> &'static str {
        self.0.media_type
    }

    /// The content, in Base64.
    pub fn base64(&self) -> &str {
        &self.0.base64
    }

    pub(crate) fn is_pdf(&self) -> bool {
        self.media_type() == PDF
    }

    pub(crate) fn data_url(&self) -> String {
        ["data:", self.media_type(), ";base64,", self.base64()].concat()
    }

    /// Adds this to a question's attachments, unless it is among them, and returns its label.
    #[doc(hidden)]
    pub fn attach(&self, attachments: &mut Vec<Self>) -> &str {
        if attachments.iter().all(|other| other.label() != self.label()) {
            attachments.push(self.clone());
        }
        self.label()
    }

    /// Runs `serialize`, adding the attachments that it meets. serde has no other way to pass them out.
    #[doc(hidden)]
    pub fn collect<T>(attachments: &mut Vec<Self>, serialize: impl FnOnce() -> T) -> T {
        let outer = COLLECTED.replace(Some(std::mem::take(attachments)));
        let serialized = serialize();
        *attachments = COLLECTED.replace(outer).unwrap_or_default();
        serialized
    }
}

/// It is written as its label.
impl Serialize for Attachment {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        COLLECTED.with_borrow_mut(|collected| collected.as_mut().map(|collected| self.attach(collected)));
        out.serialize_str(self.label())
    }
}

impl fmt::Debug for Attachment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.label())
    }
}
