//! What the first line of a block defines, going by its form: `def name`, `type name(`, `name =`, `name:` or `<name`.

use super::super::label;
use super::words::{Word, first_name, is_name_byte};

/// A title that is the line itself is cut at this many bytes.
const LONGEST_TITLE: usize = 70;

/// What may be defined inside a block.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scope {
    /// Every block is a member, as in a file, a class or a map.
    Members,
    /// Only what is marked as a definition, and blocks with a quoted name, as in `describe "parser" do`.
    Tests,
    /// Only what is marked as a definition, as in a function. Other blocks are its statements.
    Body,
    /// Nothing.
    Text,
}

/// How sure the form of a line is.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// A word such as `def` or `class` says that it is a definition.
    Marked,
    /// It looks like that of a function.
    Signature,
    /// A word and a string.
    Quoted,
    /// It counts only if lines are indented under it.
    Plain,
}

pub(super) struct Header<'a> {
    pub form: Form,
    pub name: &'a [u8],
    /// The title is these three joined.
    title: [&'a [u8]; 3],
    pub inner: Scope,
}

fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

/// `text` after the brackets that it starts with.
fn after_brackets(text: &[u8]) -> &[u8] {
    let mut open = 0;
    let end = (0..text.len()).find(|&at| {
        let is_arrow = text[..=at].ends_with(b"=>") || text[..=at].ends_with(b"->");
        open += i32::from(b"(<[".contains(&text[at])) - i32::from(b")>]".contains(&text[at]) && !is_arrow);
        open <= 0
    });
    end.map_or(&[], |end| text[end + 1..].trim_ascii_start())
}

/// The name that `text` ends with, type parameters aside.
fn last_name(text: &[u8]) -> &[u8] {
    let mut text = text.trim_ascii_end();
    if text.ends_with(b">") {
        let mut open = 0;
        let start = text.iter().rposition(|&byte| {
            open += i32::from(byte == b'>') - i32::from(byte == b'<');
            open == 0
        });
        text = &text[..start.unwrap_or(0)];
    }
    let len = text.iter().rev().take_while(|&&byte| is_name_byte(byte) || b".:-~?!'".contains(&byte)).count();
    let name = &text[text.len() - len..];
    &name[name.iter().take_while(|byte| b".:-".contains(byte)).count()..]
}

/// Where `=` or `<-` stands outside brackets.
fn assignment(text: &[u8]) -> Option<usize> {
    let mut open = 0;
    (0..text.len()).find(|&at| {
        open += i32::from(b"([{".contains(&text[at])) - i32::from(b")]}".contains(&text[at]));
        open == 0 && (text[at] == b'=' || text[at..].starts_with(b"<- "))
    })
}

fn is_function_value(value: &[u8]) -> bool {
    let value = value.strip_prefix(b"async ").unwrap_or(value);
    let parameters = if value.starts_with(b"(") {
        after_brackets(value)
    } else {
        value[first_name(value).len()..].trim_ascii_start()
    };
    matches!(first_name(value), b"function" | b"func" | b"sub" | b"fn" | b"lambda")
        || parameters.starts_with(b"=>")
}

impl<'a> Header<'a> {
    /// `text` is a line without its indentation, or the start of one that ends with `tail`.
    pub fn of(mut text: &'a [u8], tail: u8) -> Option<Self> {
        // Annotations on the same line.
        while let [b'@', rest @ ..] = text
            && !matches!(
                first_name(rest),
                b"media" | b"keyframes" | b"interface" | b"implementation" | b"protocol" | b"mixin"
            )
        {
            let rest = &rest[first_name(rest).len()..];
            text = if rest.starts_with(b"(") { after_brackets(rest) } else { rest.trim_ascii_start() };
        }
        match text {
            [b'(', b'd', b'e', b'f', ..] | [b'#', b'd', b'e', b'f', b'i', b'n', b'e', b' ', ..] => {
                Self::marked(&text[1..], tail)
            }
            [b'@', rest @ ..] => {
                let header = Self::line(text, first_name(rest[first_name(rest).len()..].trim_ascii_start()));
                Some(Self { form: if tail == b'{' { Form::Plain } else { Form::Marked }, ..header })
            }
            [b'-' | b'+', b' ', rest @ ..] if rest.starts_with(b"(") => {
                let name = first_name(after_brackets(rest));
                Some(Self { form: Form::Signature, name, title: [&text[..2], name, b""], inner: Scope::Body })
            }
            [b'-', b' ', rest @ ..] => Some(Self::item(rest.trim_ascii_start())),
            [b'<', rest @ ..] if !first_name(rest).is_empty() => {
                let own = [&b" name=\""[..], b" id=\""]
                    .iter()
                    .find_map(|key| Some(&text[find(text, key)? + key.len()..]));
                Some(Self::line(text, first_name(own.unwrap_or(rest))))
            }
            [quote @ (b'"' | b'\''), rest @ ..] => {
                let (name, rest) = rest.split_at(memchr::memchr(*quote, rest)?);
                let rest = rest[1..].trim_ascii_start();
                let value =
                    rest.strip_prefix(b":").or(rest.strip_prefix(b"=>")).or(rest.strip_prefix(b"="))?;
                Some(Self::key(name, value))
            }
            [b'/', path @ .., b':'] => Some(Self::key(&text[..=path.len()], b"")),
            [b'.' | b'#' | b'&', .., b'{'] if !text.contains(&b'(') => {
                Some(Self::line(text, &text[..text.len() - 1]))
            }
            // A line of a log starts with its time.
            [b'0'..=b'9', b'0'..=b'9', b':', b'0'..=b'9', ..]
            | [b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', ..] => None,
            [first, ..] if is_name_byte(*first) || b"~*.".contains(first) => {
                Self::marked(text, tail).or_else(|| Self::unmarked(text, tail))
            }
            _ => None,
        }
        .filter(|header| !header.name.is_empty())
    }

    pub fn name(&self) -> String {
        label(&String::from_utf8_lossy(self.name))
    }

    pub fn title(&self) -> String {
        label(&String::from_utf8_lossy(&self.title.concat()))
    }

    /// A block that is shown by its first line.
    pub fn line(text: &'a [u8], name: &'a [u8]) -> Self {
        let text = text.strip_suffix(b"{").or(text.strip_suffix(b" do")).unwrap_or(text).trim_ascii_end();
        let len = crate::tools::files::display::char_start(text, LONGEST_TITLE);
        let title = [&text[..len], if len < text.len() { "…".as_bytes() } else { b"" }, b""];
        Self { form: Form::Plain, name, title, inner: Scope::Members }
    }

    /// An item of a list in YAML, such as `name: Run the tests`.
    fn item(text: &'a [u8]) -> Self {
        let own = text.strip_prefix(b"name: ").or(text.strip_prefix(b"id: "));
        let name = own.map_or(first_name(text), |own| {
            own.strip_prefix(b"\"").and_then(|own| own.strip_suffix(b"\"")).unwrap_or(own)
        });
        Self {
            inner: if text.ends_with(b"|") { Scope::Text } else { Scope::Members },
            ..Self::line(text, name)
        }
    }

    fn key(name: &'a [u8], value: &[u8]) -> Self {
        let (form, inner) = match value.trim_ascii() {
            value if is_function_value(value) => (Form::Marked, Scope::Body),
            [b'|' | b'>'] | [b'|' | b'>', b'-' | b'+'] => (Form::Plain, Scope::Text),
            [] | [b'{' | b'['] | [b'&', ..] => (Form::Plain, Scope::Members),
            _ => (Form::Plain, Scope::Body),
        };
        Self { form, name, title: [name, if form == Form::Marked { b"()" } else { b"" }, b""], inner }
    }

    /// A word that defines, and a name.
    fn marked(text: &'a [u8], tail: u8) -> Option<Self> {
        let (mut rest, mut keyword, mut is_sql) = (text, None, false);
        loop {
            let word = first_name(rest);
            let (meaning, after) = (Word::of(word), &rest[word.len()..]);
            let next = match after {
                [b' ', b'"', b'C', b'"', b' ', next @ ..] => next,
                [b' ' | b'\t' | b'*', ..] => after[1..].trim_ascii_start(),
                [b'(', ..] if word == b"pub" => after_brackets(after),
                [b'<', ..] if word == b"impl" => after_brackets(after),
                _ => break,
            };
            is_sql |= word.eq_ignore_ascii_case(b"create");
            // After `def`, a word of ours is the name. In `enum class Color` and `class func make` it is not.
            let may_go_on = match keyword {
                Some((_, Word::Function)) => false,
                Some(_) => !first_name(next).is_empty() && meaning != Word::Modifier,
                None => true,
            };
            match meaning {
                Word::Function
                    if !is_sql
                        && matches!(
                            word.to_ascii_lowercase().as_slice(),
                            b"table" | b"view" | b"index" | b"trigger" | b"sequence" | b"domain"
                        ) =>
                {
                    break;
                }
                Word::Function | Word::Type if may_go_on => keyword = Some((word, meaning)),
                Word::Modifier if may_go_on => {}
                _ => break,
            }
            rest = next;
        }
        let (keyword, meaning) = keyword?;
        if is_sql && rest.len() > 14 && rest[..14].eq_ignore_ascii_case(b"if not exists ") {
            rest = &rest[14..];
        }
        if keyword == b"define" {
            rest = rest.strip_prefix(b"(").unwrap_or(rest);
        } else if rest.starts_with(b"(")
            || (rest.starts_with(b"<") && !rest.starts_with(b"<<") && meaning == Word::Function)
        {
            // A receiver, type parameters or a constraint.
            rest = after_brackets(rest);
        }
        if matches!(keyword, b"class" | b"instance")
            && tail != b';'
            && let Some(arrow) = find(rest, b"=> ")
        {
            rest = &rest[arrow + 3..];
        }
        let inner = if meaning == Word::Type && !is_sql { Scope::Members } else { Scope::Body };
        let name = Self::name_after(keyword, meaning, rest, tail)?;
        let shown = match keyword {
            b"impl" | b"instance" => {
                &rest[..find(rest, b" {").or(find(rest, b" where")).unwrap_or(rest.len())]
            }
            _ => name,
        };
        Some(Self { form: Form::Marked, name, title: [keyword, b" ", shown], inner })
    }

    fn name_after(keyword: &[u8], meaning: Word, rest: &'a [u8], tail: u8) -> Option<&'a [u8]> {
        let mut name = first_name(rest);
        let after = &rest[name.len()..];
        match (keyword, after) {
            (_, [quote @ (b'"' | b'`' | b'['), ..])
                if name.is_empty() && meaning == Word::Function && keyword != b"def" =>
            {
                // A quoted name, such as `"public"."users"`, or a test's in Kotlin.
                let end = if *quote == b'[' { b']' } else { *quote };
                let part = find(rest, &[end, b'.', *quote]).map_or(&rest[1..], |at| &rest[at + 3..]);
                name = &part[..memchr::memchr(end, part)?];
            }
            (b"class", [b'<', b'<', ..]) => name = rest,
            // An operator.
            (b"def" | b"func", [sign, ..]) if name.is_empty() && !b"({".contains(sign) => {
                name = rest.split(|byte| b"( ".contains(byte)).next()?;
            }
            (b"def", [b'=', b'(' | b' ', ..]) => name = &rest[..=name.len()],
            // A method in Lua, or a function of a generic type in Kotlin.
            (b"function", [b':', next @ ..]) => name = &rest[..name.len() + 1 + first_name(next).len()],
            (b"fun", [b'<', ..]) if let [b'.', own @ ..] = after_brackets(after) => name = first_name(own),
            (b"impl", _) if let Some(at) = find(rest, b" for ") => {
                name = first_name(&rest[(at + 5..rest.len()).find(|&at| is_name_byte(rest[at]))?..]);
            }
            // In C#, it is a type.
            (b"object", [b'(' | b';' | b',', ..] | [b' ', b'=' | b'(', ..]) => return None,
            // In C these words also start the type of a variable or a function.
            (b"struct" | b"union" | b"enum", _) => {
                let next = after.trim_ascii_start().first();
                let opens = tail == b'{' && !after.contains(&b'(') && !after.contains(&b'=');
                if next.is_some_and(|&next| is_name_byte(next) || next == b'*') && !opens {
                    return None;
                }
            }
            _ => {}
        }
        Some(name).filter(|name| name.first().is_some_and(|first| !first.is_ascii_digit()))
    }

    fn unmarked(text: &'a [u8], tail: u8) -> Option<Self> {
        let first = first_name(text);
        let after = text[first.len()..].trim_ascii_start();
        match (Word::of(first), after) {
            (_, [b':', b':', b' ', ..] | [b':', b':']) => {
                return Some(Self {
                    form: Form::Signature,
                    name: first,
                    title: [first, b"", b""],
                    inner: Scope::Body,
                });
            }
            (_, [b':', value @ ..]) if value.first().is_none_or(u8::is_ascii_whitespace) => {
                // In Python, `else:` and `try:` are statements.
                let is_statement = matches!(first, b"else" | b"try" | b"finally" | b"except");
                return Some(Self::key(first, value)).filter(|_| !is_statement);
            }
            (Word::Statement | Word::Continuation | Word::End, _) => return None,
            (Word::Function, _)
                if first.len() == text.len() || after.starts_with(b"(") && first == b"function" =>
            {
                return None;
            }
            (Word::Modifier, [] | [b'(' | b'{' | b'"', ..])
                if !after.starts_with(b"(") || after.len() == 1 =>
            {
                return None;
            }
            _ => {}
        }
        if let [b'"' | b'\'', ..] | [b'(', b'"' | b'\'', ..] = after
            && (tail == b'{' || text.ends_with(b" do"))
        {
            let quoted = after.strip_prefix(b"(").unwrap_or(after);
            let name = quoted[1..]
                .split(|&byte| byte == quoted[0])
                .step_by(2)
                .take(2)
                .filter(|name| !name.is_empty())
                .last()?;
            return Some(Self { form: Form::Quoted, inner: Scope::Tests, ..Self::line(text, name) });
        }
        let (assigns, typed) = (
            assignment(text),
            Word::of(first) == Word::Modifier || first.first().is_some_and(u8::is_ascii_uppercase),
        );
        // The parameters of an equation, as in Haskell, follow its name.
        let is_equation =
            assigns.is_some_and(|at| !text[at..].starts_with(b"=>")) && !typed && !b"{;,(".contains(&tail);
        let end = text.iter().position(|byte| b"(={\"'".contains(byte)).unwrap_or(text.len());
        let end = find(&text[..end], b": ").or(find(&text[..end], b"<- ")).unwrap_or(end);
        let (prefix, rest) = text.split_at(end);
        let name = if is_equation {
            first
        } else {
            last_name(
                prefix
                    .split(|&byte| byte == b'[')
                    .next()
                    .filter(|_| prefix.trim_ascii_end().ends_with(b"]"))
                    .unwrap_or(prefix),
            )
        };
        match rest {
            [b'(', ..] if !is_equation => {
                let is_call = prefix.trim_ascii_end().len() == name.len();
                let has_body = tail == b'}' || matches!(after_brackets(rest), [b'=', b'>', ..] | [b':', ..]);
                let form = match rest {
                    // A function of a shell.
                    _ if is_call && (rest.starts_with(b"() {") || rest.starts_with(b"(){")) => Form::Marked,
                    // A macro that defines, as in `TEST(Parser, reads_empty_input) {`.
                    _ if is_call && tail == b'{' && !name.iter().any(u8::is_ascii_lowercase) => {
                        let own = last_name(rest.split(|&byte| byte == b')').next()?);
                        return Some(Self {
                            inner: Scope::Body,
                            ..Self::line(text, if own.is_empty() { name } else { own })
                        });
                    }
                    _ if !is_call
                        && tail == b'{'
                        && matches!(first, b"public" | b"protected" | b"private") =>
                    {
                        Form::Marked
                    }
                    _ if is_call && (name.contains(&b'.') || text[0] == b'.') => {
                        return Some(Self { inner: Scope::Body, ..Self::line(text, name) });
                    }
                    _ if is_call && b";,".contains(&tail) && !has_body => Form::Plain,
                    _ => Form::Signature,
                };
                Some(Self { form, name, title: [name, b"()", b""], inner: Scope::Body })
            }
            _ if let Some(at) = assigns => {
                let value = &text[at + if text[at] == b'<' { 2 } else { 1 }..];
                let header = Self::key(name, value);
                Some(if value.is_empty() { Self { inner: Scope::Body, ..header } } else { header })
            }
            [b':', ..] => Some(Self { inner: Scope::Body, ..Self::key(name, b"") }),
            // A property.
            _ if Word::of(first) == Word::Modifier && first != name => {
                Some(Self { inner: Scope::Body, ..Self::key(name, b"") })
            }
            // A statement that goes on in the next line, or a pattern of a shell's `case`.
            _ if b",>+&|)".contains(&tail) => None,
            _ => Some(Self::line(text, first)),
        }
    }
}
