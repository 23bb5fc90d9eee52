//! `write`, and the saving that `edit` shares with it.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use thinkfn_core::text::count;

use super::{Call, Refusal};
use crate::changes::{Change, Content};
use crate::files::{self, MAX_FILE_BYTES};
use crate::intent::digest;
use crate::place::{Place, Purpose};
use crate::seen::Knowledge;
use crate::text::{Text, with_line_ends};
use crate::{Acted, Intent, Replacement, locked};

/// A file that is about to be replaced.
pub(super) struct Original {
    pub(super) bytes: Vec<u8>,
    about: Metadata,
    pub(super) knowledge: Knowledge,
}

impl Call<'_> {
    pub(crate) fn write(&self) -> Result<Acted, Refusal> {
        let (place, content) = (self.place("path", Purpose::Write)?, self.text("content"));
        let (name, lines) = (&place.name, count(content.lines().count() as u64, "line", "lines"));
        if !place.absolute.exists() {
            return self.save(&place, None, content.into(), format!("created {name} ({lines})"));
        }
        let original = self.original(&place)?;
        let bytes = match (original.knowledge, Text::decode(&original.bytes)) {
            (_, None) => return Err(format!("{name} is a binary file").into()),
            _ if original.bytes.is_empty() => content.into(),
            (Knowledge::Whole, Some(old)) if old.text.contains('\n') => {
                old.encode(&with_line_ends(content, old.line_end()))?
            }
            (Knowledge::Whole, Some(old)) => old.encode(content)?,
            (Knowledge::Partial(line), _) => {
                return Err(format!("you haven't read all of {name}; read on from line {line}, or use edit").into());
            }
            (Knowledge::Unread | Knowledge::Stale, _) => {
                return Err(format!("{name} exists; read it before you replace it, or use edit").into());
            }
        };
        self.save(&place, Some(original), bytes, format!("replaced {name} ({lines})"))
    }

    pub(super) fn original(&self, place: &Place) -> Result<Original, Refusal> {
        let (file, about) = files::open(&place.absolute).map_err(|error| place.failed(error))?;
        match self.workspace.options.seen.of(&place.absolute, (&about).into()) {
            Knowledge::Stale => Err(format!("{} has changed since you read it; read it again", place.name).into()),
            // Renaming a new file over it would get around its mode.
            _ if about.permissions().readonly() => Err(format!("{} is read-only", place.name).into()),
            knowledge => {
                let bytes = files::read_whole(file, about.len()).map_err(|error| place.failed(error))?;
                Ok(Original { bytes, about, knowledge })
            }
        }
    }

    /// The old content is kept for undo before it is replaced. `said` is what the model is told if all goes well.
    pub(super) fn save(
        &self,
        place: &Place,
        original: Option<Original>,
        bytes: Vec<u8>,
        said: String,
    ) -> Result<Acted, Refusal> {
        let (workspace, path) = (self.workspace, &place.absolute);
        let (mode, draft) = (original.as_ref().map(|original| original.about.mode()), files::draft_for(path));
        let replacement = Replacement {
            path: path.into(),
            draft: draft.clone().into(),
            before: original.as_ref().map(|original| digest(&original.bytes)),
            after: digest(&bytes),
            knowledge: original.as_ref().map_or(Knowledge::Whole, |original| original.knowledge),
            said,
        };
        let folders = path.ancestors().skip(1);
        let change = Change {
            path: workspace.inside(path).into(),
            before: original.map_or(Content::Absent, |original| Content::file(original.about.mode(), original.bytes)),
            after: Content::file(mode.unwrap_or_default(), bytes.clone()),
            new_folders: folders.take_while(|folder| !folder.exists()).count(),
            is_ignored: workspace.is_ignored(path, false),
            ..Change::default()
        };
        let save = || -> io::Result<()> {
            let mut ledger = locked(&workspace.ledger);
            workspace.unless_stopped()?;
            if bytes.len() as u64 > MAX_FILE_BYTES {
                return Err(files::too_large());
            }
            (self.announce)(Intent::Replace(replacement.clone()))?;
            ledger.record(change.clone())?;
            let folder = path.parent().map_or(Ok(()), std::fs::create_dir_all);
            folder
                .and_then(|()| files::replace(path, &draft, &bytes, mode))
                .inspect_err(|_| drop(ledger.record(change.reversed())))
        };
        save().map_err(|error| format!("{} is unchanged, because it couldn't be saved: {error}", place.name))?;
        Ok(workspace.replaced(&replacement))
    }
}
