use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span};
use sousa_model::{shorten, units};

use crate::problem::Problems;

/// How deep lists and maps may nest, aliases included.
const MAX_DEPTH: usize = 64;
/// A node takes far more memory than `a,` takes text, so each counts as this much of the size limit.
const BYTES_A_NODE: usize = 16;

#[derive(Clone, Debug)]
pub struct Node<'a> {
    pub span: Range<usize>,
    pub value: Value<'a>,
}

/// Collections are shared, so that an alias costs nothing until it is read.
#[derive(Clone, Debug)]
pub enum Value<'a> {
    Scalar { text: Cow<'a, str>, plain: bool },
    List(Rc<[Node<'a>]>),
    Map(Rc<[(Node<'a>, Node<'a>)]>),
}

impl<'a> Node<'a> {
    /// A scalar's text; empty for a collection.
    pub fn text(&self) -> &str {
        match &self.value {
            Value::Scalar { text, .. } => text,
            _ => "",
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar { text, plain: true } if ["", "~", "null", "Null", "NULL"].contains(&&**text))
    }

    pub fn entries(&self) -> &[(Node<'a>, Node<'a>)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    /// A list's items, or a lone value as a list of one.
    pub fn items(&self) -> &[Node<'a>] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// The value under `key`, or else this node: the nearest place to point at.
    pub fn at(&self, key: &str) -> &Node<'a> {
        self.get(key).unwrap_or(self)
    }

    pub fn get(&self, key: &str) -> Option<&Node<'a>> {
        self.entries().iter().find(|(own, _)| own.text() == key).map(|(_, value)| value)
    }

    /// All the values under this node, a line each.
    pub fn all_text(&self) -> String {
        match &self.value {
            Value::Scalar { text, .. } => format!("{text}\n"),
            Value::List(items) => items.iter().map(Node::all_text).collect(),
            Value::Map(entries) => entries.iter().map(|(_, value)| value.all_text()).collect(),
        }
    }

    /// Where `fragment` first stands in a value under this node.
    pub fn find(&self, fragment: &str, source: &str) -> Option<Range<usize>> {
        match &self.value {
            Value::Scalar { text, .. } => text.contains(fragment).then(|| {
                let exact = source.get(self.span.clone()).and_then(|written| written.find(fragment));
                exact.map_or(self.span.clone(), |at| self.span.start + at..self.span.start + at + fragment.len())
            }),
            Value::List(items) => items.iter().find_map(|item| item.find(fragment, source)),
            Value::Map(entries) => entries
                .iter()
                .filter(|(key, _)| key.text() != "description")
                .find_map(|(_, value)| value.find(fragment, source)),
        }
    }
}

/// How large a node is with its aliases written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

struct Open<'a> {
    start: usize,
    anchor: usize,
    nodes: Vec<Node<'a>>,
    extent: Extent,
}

/// Reads the one document in `problems.text`, which may be `limit` bytes with its aliases written out.
pub fn parse<'a>(problems: &mut Problems<'a>, limit: usize) -> Option<Node<'a>> {
    let source = problems.text;
    let mut anchors: HashMap<usize, (Node, Extent)> = HashMap::new();
    let (mut open, mut root, mut total) = (Vec::<Open>::new(), None, source.len());
    for (count, event) in Parser::new_from_str(source).enumerate() {
        let (event, at) = event.map_err(|error| syntax_error(&error, problems)).ok()?;
        let span = at.byte_range().unwrap_or_default();
        if count > limit / BYTES_A_NODE {
            let message = format!("the file has more than {} keys and values", limit / BYTES_A_NODE);
            problems.error(&span, message, "split it, or raise the setting limits.workflow_size");
            return None;
        }
        if event.tag().is_some_and(|tag| tag.is_custom()) {
            let span = at.tag_span().as_ref().and_then(Span::byte_range).unwrap_or(span);
            problems.error(&span, "YAML reads a leading `!` as a tag", "put the whole value in quotes");
            return None;
        }
        let (node, extent, anchor) = match event {
            Event::Scalar { value, style, anchor_id, ref tag, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                let text =
                    if matches!(style, ScalarStyle::Plain { implicit: true, .. }) { Cow::from("") } else { value };
                let extent = Extent { bytes: text.len() + 2, depth: 0 };
                (Node { span, value: Value::Scalar { text, plain } }, extent, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                open.push(Open { start: span.start, anchor: anchor_id, nodes: Vec::new(), extent: Extent::default() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Open { start, anchor, nodes, extent } = open.pop()?;
                let is_list = matches!(event, Event::SequenceEnd { .. });
                let value = if is_list { Value::List(nodes.into()) } else { map(nodes, problems) };
                let extent = Extent { bytes: extent.bytes + 2, depth: extent.depth + 1 };
                (Node { span: start..span.end, value }, extent, anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let Some((node, extent)) = anchors.get(&anchor_id) else {
                    problems.error(&span, "this alias is inside the value that it names", "move it out of that value");
                    return None;
                };
                total = total.saturating_add(extent.bytes);
                if total > limit {
                    let message = format!("aliases expand the file to more than {}", units::size(limit as u64));
                    problems.error(&span, message, "repeat them less, or raise the setting limits.workflow_size");
                    return None;
                }
                (node.clone(), *extent, 0)
            }
            Event::DocumentStart { .. } if root.is_some() && !source[span.end..].trim().is_empty() => {
                problems.error(&span, "a second YAML document starts here", "give each workflow a file of its own");
                return None;
            }
            _ => continue,
        };
        if extent.depth > MAX_DEPTH {
            problems.error(&node.span, format!("lists and maps nest more than {MAX_DEPTH} deep"), "flatten them");
            return None;
        }
        if anchor != 0 {
            anchors.insert(anchor, (node.clone(), extent));
        }
        match open.last_mut() {
            Some(parent) => {
                parent.extent =
                    Extent { bytes: parent.extent.bytes + extent.bytes, depth: parent.extent.depth.max(extent.depth) };
                parent.nodes.push(node);
            }
            None => _ = root.get_or_insert(node),
        }
    }
    root.or(Some(Node { span: 0..0, value: Value::Scalar { text: "".into(), plain: true } }))
}

/// Pairs keys with values, refuses duplicates, and adds what `<<` merges in.
fn map<'a>(nodes: Vec<Node<'a>>, problems: &mut Problems) -> Value<'a> {
    let (mut entries, mut merged) = (Vec::with_capacity(nodes.len() / 2), Vec::new());
    let mut seen = HashSet::new();
    let mut nodes = nodes.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        match &key.value {
            Value::Scalar { text, plain: true } if text == "<<" => {
                if value.items().iter().any(|item| !matches!(item.value, Value::Map(_))) {
                    problems.error(
                        &key.span,
                        "`<<` merges maps only",
                        "give it an alias of a map, as in `<<: *common`",
                    );
                }
                merged.extend(value.items().iter().flat_map(Node::entries).cloned());
            }
            Value::Scalar { text, .. } if seen.insert(text.clone()) => entries.push((key, value)),
            Value::Scalar { text, .. } => {
                problems.error(
                    &key.span,
                    format!("duplicate name `{}`", shorten(text)),
                    "rename or remove one of the two",
                );
            }
            _ => problems.error(&key.span, "a key must be text", "put it in quotes"),
        }
    }
    entries.extend(merged.into_iter().filter(|(key, _)| seen.insert(key.text().to_owned().into())));
    Value::Map(entries.into())
}

fn syntax_error(error: &ScanError, problems: &mut Problems) {
    let at = problems.text.floor_char_boundary(error.marker().byte_offset().unwrap_or(0));
    let line_start = problems.text[..at].rfind('\n').map_or(0, |newline| newline + 1);
    let line = problems.text[line_start..].lines().next().unwrap_or("");
    // The parser often notices only on the line after.
    let before = problems.text[..line_start].trim_end().rfind('\n').unwrap_or(0);
    let near = &problems.text[before..line_start + line.len()];
    let fix = match error.kind() {
        ErrorKind::RecursionLimitExceeded => "flatten the lists and maps",
        ErrorKind::UnknownAnchor => {
            "define the anchor with `&name` first, or put a value that starts with `*` in quotes"
        }
        ErrorKind::UnknownQuotedScalarEscape => "double the backslash, or use single quotes",
        ErrorKind::UnclosedQuotedScalar => "add the closing quote",
        _ if line.trim_start_matches(' ').starts_with('\t') => "indent with spaces, not tabs",
        _ if problems.text.trim_start().starts_with("```") => "remove the lines with ``` around it",
        _ if near.lines().any(|line| line.trim_start().starts_with("//")) => "a comment starts with `#`, not `//`",
        _ if near.contains(['：', '\u{3000}', '\u{a0}']) => {
            "use a plain `:` and plain spaces, not full-width or no-break ones"
        }
        _ if ["${", "$[", "!{"].iter().any(|mark| line.contains(mark)) => {
            "put the value in quotes, or write `|` and move it to the next line; \
                inside `[…]` and `{…}` a parameter needs quotes"
        }
        _ => {
            "check the indentation and brackets, and put a value that holds `: ` or starts with a quote \
                in quotes of its own"
        }
    };
    problems.error(&(at..at + 1), format!("this is not valid YAML or JSON: {}", error.info()), fix);
}
