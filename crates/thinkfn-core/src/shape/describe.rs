//! A shape in words, for prompts and for the problems sent back to a model.

use super::{Kind, Label, NodeId, ROOT, Shape};

/// A list of lists of lists is clearer as a schema than as a sentence.
const MAX_PHRASE_DEPTH: usize = 3;

impl Shape {
    /// What the answer must be, as a noun phrase: in plain words where they say everything, else with the schema.
    pub fn description(&self) -> &str {
        self.description.get_or_init(|| {
            let only_the_root_has_a_note = self.nodes.iter().skip(1).all(|node| node.note.is_none());
            if !(self.is_flat(ROOT) && only_the_root_has_a_note) {
                return format!("a value that fits this JSON Schema: {}", self.annotated_schema());
            }
            let note = self.node(ROOT).note.as_ref().map(|note| format!(" ({note})"));
            self.phrase(ROOT) + note.as_deref().unwrap_or_default()
        })
    }

    /// Whether the node's phrase says all there is to say about its values.
    pub(super) fn is_flat(&self, id: NodeId) -> bool {
        self.is_flat_within(id, MAX_PHRASE_DEPTH)
    }

    fn is_flat_within(&self, id: NodeId, depth: usize) -> bool {
        let kind = self.kind(id);
        !matches!(kind, Kind::Record(_) | Kind::Map { .. } | Kind::Tuple(_))
            && kind.children().iter().all(|child| depth > 0 && self.is_flat_within(*child, depth - 1))
    }

    /// "an integer (at least 1, at most 5)", "one of "a", "b"".
    pub(super) fn phrase(&self, id: NodeId) -> String {
        self.phrase_within(id, MAX_PHRASE_DEPTH)
    }

    fn phrase_within(&self, id: NodeId, depth: usize) -> String {
        let inner =
            |child: &NodeId| if depth == 0 { "a value".to_owned() } else { self.phrase_within(*child, depth - 1) };
        match self.kind(id) {
            Kind::Any => "any JSON value".to_owned(),
            Kind::Null => "null".to_owned(),
            Kind::Bool => "true or false".to_owned(),
            Kind::Integer(range) => qualified("an integer", range.phrases()),
            Kind::Float { range, .. } => qualified("a number", range.phrases()),
            Kind::Decimal(range) => qualified("a string holding a plain decimal number", range.phrases()),
            Kind::String(text) => {
                let noun =
                    text.format.map_or("a string".to_owned(), |format| format!("a string holding {}", format.phrase));
                let format = text.unchecked_format.as_ref().map(|format| format!("in the format {format}"));
                let pattern = text.pattern.as_ref().map(|pattern| format!("matching the regex {pattern}"));
                qualified(&noun, text.length.phrase("character").into_iter().chain(pattern).chain(format))
            }
            Kind::Labels(labels) => {
                let listed: Vec<_> = labels.iter().map(Label::phrase).collect();
                if listed.len() == 1 { listed.concat() } else { format!("one of {}", listed.join(", ")) }
            }
            Kind::List { item, length, unique } => {
                let limits = length.phrase("item").into_iter().chain(unique.then(|| "no repeats".to_owned()));
                format!("{} in which each item is {}", qualified("a list", limits), inner(item))
            }
            Kind::Tuple(items) => format!("a list of exactly {} items", items.len()),
            Kind::Map { length, .. } => qualified("an object", length.phrase("key")),
            Kind::Record(record) => {
                let names: Vec<_> = record.fields.iter().map(|field| field.name.as_str()).collect();
                let title = self.node(id).title.as_deref().unwrap_or("an object");
                format!("{title} {{{}}}", names.join(", "))
            }
            Kind::Union(arms) => arms.iter().map(inner).collect::<Vec<_>>().join(", or else "),
        }
    }
}

impl Label {
    pub(super) fn phrase(&self) -> String {
        // A string is its own name; a number's name is what gives it a meaning.
        let name = self.name.clone().filter(|_| self.value.as_str().is_none());
        qualified(&self.value.to_json(), name.into_iter().chain(self.note.clone()))
    }
}

fn qualified(noun: &str, qualifiers: impl IntoIterator<Item = String>) -> String {
    let qualifiers: Vec<_> = qualifiers.into_iter().collect();
    if qualifiers.is_empty() { noun.to_owned() } else { format!("{noun} ({})", qualifiers.join(", ")) }
}
