//! A YAML file as a tree of text that remembers its lines.
//!
//! No scalar gets a type until a setting asks for one. That is why `0.10` stays a Kafka release
//! and `007` a client id, and why a value in the file is parsed by the same code as its flag.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use granit_parser::{Event, Parser};

use super::Invalid;
use super::parse::{Parsed, unknown};

const MAX_FILE_BYTES: u64 = 4 << 20;

#[derive(Clone)]
pub struct Node {
    file: Rc<Path>,
    line: usize,
    /// The key that leads to this node.
    name: Rc<str>,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Absent,
    /// A key with nothing after it, `~` or `null`.
    Null,
    Text(Rc<str>),
    List(Rc<[Node]>),
    /// Keys and values, in turn.
    Map(Rc<[Node]>),
}

impl Node {
    pub fn absent() -> Self {
        Self {
            file: Path::new("").into(),
            line: 1,
            name: "".into(),
            value: Value::Absent,
        }
    }

    pub fn read(path: &Path) -> Result<Self, Invalid> {
        let unreadable =
            |why: &dyn Display| Invalid::new(format!("cannot read {}: {why}", path.display()));
        let mut bytes = Vec::new();
        let size = File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&error))?;
        if size as u64 == MAX_FILE_BYTES {
            return Err(unreadable(&"it is larger than 4 MiB"));
        }
        let text = decode(bytes).map_err(|why| unreadable(&why))?;
        Self::parse(path.into(), text.trim_start_matches('\u{feff}'))
    }

    fn parse(file: Rc<Path>, text: &str) -> Result<Self, Invalid> {
        let node = |line, value| Self {
            file: file.clone(),
            line,
            name: "".into(),
            value,
        };
        let mut anchors = HashMap::new();
        // The collections that have begun and not ended: line, anchor, and earlier siblings.
        let mut open = Vec::new();
        let mut items = Vec::new();
        for event in Parser::new_from_str(text) {
            let (event, span) = event.map_err(|error| {
                let line = error.marker().line();
                let hint = syntax_hint(text.lines().nth(line.saturating_sub(1)).unwrap_or(""));
                node(line, Value::Null).error(format!("not valid YAML: {}{hint}", error.info()))
            })?;
            let line = span.start.line();
            if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
                let message = format!("{} is read as a YAML tag; quote the value", tag.original());
                return Err(node(line, Value::Null).error(message));
            }
            let (line, anchor, value) = match &event {
                Event::Scalar {
                    value,
                    style,
                    anchor_id,
                    ..
                } => {
                    if style.is_plain() && value.starts_with(['“', '‘', '„', '\u{a0}']) {
                        let message = "curly quotes and non-breaking spaces mean nothing in YAML";
                        return Err(node(line, Value::Null).error(message));
                    }
                    let null = matches!(&**value, "" | "~" | "null" | "Null" | "NULL");
                    match null && style.is_plain() {
                        true => (line, *anchor_id, Value::Null),
                        false => (line, *anchor_id, Value::Text((&**value).into())),
                    }
                }
                Event::Alias { anchor_id, .. } => {
                    let recursive = || node(line, Value::Null).error("an alias refers to itself");
                    (
                        line,
                        0,
                        anchors.get(anchor_id).cloned().ok_or_else(recursive)?,
                    )
                }
                Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                    open.push((line, *anchor_id, std::mem::take(&mut items)));
                    continue;
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                    let (line, anchor, siblings) = open.pop().unwrap_or_default();
                    let children = std::mem::replace(&mut items, siblings).into();
                    match event {
                        Event::SequenceEnd { .. } => (line, anchor, Value::List(children)),
                        _ => (line, anchor, Value::Map(children)),
                    }
                }
                _ => continue,
            };
            anchors.insert(anchor, value.clone());
            items.push(node(line, value));
        }
        let mut documents = items.into_iter().filter(Self::is_set);
        match (documents.next(), documents.next()) {
            (_, Some(second)) => Err(second.error("a second YAML document; remove the `---`")),
            (first, None) => Ok(first.unwrap_or_else(|| node(1, Value::Absent))),
        }
    }

    /// An error that gives this node's file, line and key.
    pub fn error(&self, message: impl Display) -> Invalid {
        let (file, line) = (self.file.display(), self.line);
        match &*self.name {
            "" => Invalid::new(format!("{file}, line {line}: {message}")),
            name => Invalid::new(format!("{file}, line {line}: {name}: {message}")),
        }
    }

    pub fn is_set(&self) -> bool {
        !matches!(self.value, Value::Absent | Value::Null)
    }

    /// Whether the key is there with nothing in it.
    pub fn is_empty(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::List(items) => items.is_empty(),
            _ => false,
        }
    }

    /// The keys and values of a mapping.
    pub fn entries(&self) -> Result<Vec<(Self, Self)>, Invalid> {
        let children = match &self.value {
            Value::Absent | Value::Null => return Ok(Vec::new()),
            Value::Map(children) => children,
            _ => return Err(self.error("expected `name: value` lines")),
        };
        let mut entries = Vec::new();
        let mut lines = HashMap::new();
        for [key, value] in children.as_chunks().0 {
            let name: Rc<str> = key.required(|name| Ok(name.into()))?;
            if let Some(first) = lines.insert(name.clone(), key.line) {
                return Err(key.error(format!("`{name}` is already set on line {first}")));
            }
            let mut value = value.named(&name);
            if !matches!(value.value, Value::Text(_)) {
                value.line = key.line;
            }
            entries.push((key.named(&self.name), value));
        }
        Ok(entries)
    }

    /// The values of a mapping that may have these keys and no others.
    pub fn fields<const N: usize>(&self, names: [&str; N]) -> Result<[Self; N], Invalid> {
        let mut fields = names.map(|name| Self {
            value: Value::Absent,
            ..self.named(name)
        });
        for (key, value) in self.entries()? {
            match names.iter().position(|name| **name == *value.name) {
                Some(index) => fields[index] = value,
                None => return Err(key.error(unknown("setting", &value.name, &names))),
            }
        }
        Ok(fields)
    }

    /// The items of a list. Anything else stands for a list of one.
    pub fn items(&self) -> Vec<Self> {
        match &self.value {
            Value::Absent | Value::Null => Vec::new(),
            Value::List(items) => items.iter().map(|item| item.named(&self.name)).collect(),
            _ => vec![self.clone()],
        }
    }

    pub fn optional<T>(&self, parse: impl Fn(&str) -> Parsed<T>) -> Result<Option<T>, Invalid> {
        match &self.value {
            Value::Absent | Value::Null => Ok(None),
            Value::Text(text) => parse(text).map(Some).map_err(|why| self.error(why)),
            _ => Err(self.error("expected a single value; quote text that holds [, { or :")),
        }
    }

    pub fn required<T>(&self, parse: impl Fn(&str) -> Parsed<T>) -> Result<T, Invalid> {
        self.optional(parse)?
            .ok_or_else(|| self.error("a value is required"))
    }

    pub fn list<T>(&self, parse: impl Fn(&str) -> Parsed<T>) -> Result<Vec<T>, Invalid> {
        let items = self.items();
        items.iter().map(|item| item.required(&parse)).collect()
    }

    /// A list whose items may be joined by commas too, as in a flag.
    pub fn comma_list<T>(&self, parse: impl Fn(&str) -> Parsed<T>) -> Result<Vec<T>, Invalid> {
        let lists: Vec<Vec<T>> = self.list(|text| text.split(',').map(&parse).collect())?;
        Ok(lists.into_iter().flatten().collect())
    }

    /// A path, which is relative to the file's own folder.
    pub fn path(&self) -> Result<Option<PathBuf>, Invalid> {
        let folder = self.file.parent().unwrap_or(Path::new(""));
        self.optional(|text| match text {
            "" => Err("the path is empty".to_owned()),
            "-" => Ok(text.into()),
            _ => Ok(folder.join(text)),
        })
    }

    fn named(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self.clone()
        }
    }
}

/// UTF-8, or the UTF-16 that Windows tools write.
fn decode(bytes: Vec<u8>) -> Result<String, String> {
    let unit = match bytes[..] {
        [0xff, 0xfe, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] => u16::from_be_bytes,
        _ => {
            return String::from_utf8(bytes).map_err(|error| {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = valid.split(|&byte| byte == b'\n').count();
                format!("line {line} is not UTF-8; save the file as UTF-8")
            });
        }
    };
    let units: Vec<u16> = bytes.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16(&units).map_err(|error| error.to_string())
}

fn syntax_hint(line: &str) -> &'static str {
    if line.contains('\t') {
        "; indent with spaces, not tabs"
    } else if line.contains('\u{a0}') {
        "; the line holds a non-breaking space"
    } else if [" *", "[*"].iter().any(|start| line.contains(start)) {
        "; quote a pattern that starts with *"
    } else if line.trim_end().ends_with(": -") {
        "; write \"-\" in quotes"
    } else {
        ""
    }
}
