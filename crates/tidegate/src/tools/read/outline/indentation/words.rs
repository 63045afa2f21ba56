//! The words that many languages share. None is needed to find a block; they name it, and tell it from a statement.

/// What a word at the start of a line means.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Word {
    /// It defines a function: `def`.
    Function,
    /// It defines something with members: `class`.
    Type,
    /// It may stand before those: `public`.
    Modifier,
    /// It starts a statement, which is no definition though it holds lines: `if`.
    Statement,
    /// It goes on with the definition above it, at the same indentation: `rescue`.
    Continuation,
    /// It closes a block: `end`.
    End,
    Other,
}

/// The longest word here.
const LONGEST: usize = 16;

pub(super) fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The name that `text` starts with. It may be qualified, as `net::Server.close`, or spelt as in Lisp or Ruby.
pub(super) fn first_name(text: &[u8]) -> &[u8] {
    let mut len = 0;
    loop {
        len += text[len..].iter().take_while(|&&byte| is_name_byte(byte)).count();
        len += match text[len..] {
            [b':', b':', next, ..] if len > 0 && (is_name_byte(next) || next == b'~') => 3,
            [b'.' | b'-' | b'\\', next, ..] if len > 0 && is_name_byte(next) => 1,
            [b'?' | b'!' | b'\'', ..] if len > 0 => return &text[..=len],
            _ => return &text[..len],
        };
    }
}

impl Word {
    /// Some languages ignore case, and write their words in capitals.
    pub fn of(word: &[u8]) -> Self {
        let mut lower = [0; LONGEST];
        let Some(lower) = lower.get_mut(..word.len()) else { return Self::Other };
        lower.copy_from_slice(word);
        if !word.iter().any(u8::is_ascii_lowercase)
            || matches!(word, b"End" | b"Sub" | b"Function" | b"Public" | b"Private")
        {
            lower.make_ascii_lowercase();
        }
        match &*lower {
            b"def" | b"defp" | b"defmacro" | b"defmacrop" | b"defguard" | b"defdelegate" | b"defn"
            | b"defun" | b"defmethod" | b"define" | b"fn" | b"fun" | b"func" | b"function" | b"function!"
            | b"sub" | b"proc" | b"procedure" | b"subroutine" | b"macro" | b"rpc" | b"table" | b"view"
            | b"index" | b"trigger" | b"sequence" | b"domain" => Self::Function,
            b"class" | b"module" | b"namespace" | b"interface" | b"struct" | b"enum" | b"union"
            | b"trait" | b"impl" | b"mod" | b"object" | b"record" | b"protocol" | b"extension" | b"actor"
            | b"mixin" | b"instance" | b"type" | b"typealias" | b"newtype" | b"data" | b"defmodule"
            | b"defprotocol" | b"defimpl" | b"defclass" | b"message" | b"service" | b"contract" => Self::Type,
            b"public" | b"private" | b"protected" | b"internal" | b"fileprivate" | b"static" | b"final"
            | b"abstract" | b"sealed" | b"open" | b"override" | b"virtual" | b"partial" | b"readonly"
            | b"export" | b"default" | b"declare" | b"async" | b"suspend" | b"inline" | b"extern"
            | b"external" | b"unsafe" | b"pub" | b"local" | b"const" | b"let" | b"var" | b"val" | b"my"
            | b"our" | b"typedef" | b"companion" | b"inner" | b"annotation" | b"operator" | b"infix"
            | b"implicit" | b"lazy" | b"mutating" | b"convenience" | b"required" | b"indirect"
            | b"recursive" | b"pure" | b"create" | b"or" | b"replace" | b"unique" | b"temporary"
            | b"materialized" => Self::Modifier,
            b"if" | b"elif" | b"elsif" | b"elseif" | b"unless" | b"for" | b"foreach" | b"while"
            | b"until" | b"loop" | b"repeat" | b"switch" | b"case" | b"when" | b"match" | b"try"
            | b"except" | b"with" | b"guard" | b"return" | b"throw" | b"raise" | b"yield" | b"await"
            | b"new" | b"assert" | b"echo" | b"print" | b"import" | b"from" | b"use" | b"using"
            | b"require" | b"include" | b"select" | b"insert" | b"values" | b"grant" | b"then" | b"do"
            | b"and" | b"cond" | b"receive" | b"extends" | b"implements" => Self::Statement,
            b"begin" | b"else" | b"rescue" | b"ensure" | b"catch" | b"finally" | b"exception" | b"where"
            | b"is" | b"as" | b"throws" | b"contains" | b"deriving" => Self::Continuation,
            b"end" | b"fi" | b"done" | b"esac" | b"endif" | b"endfunction" | b"endfunc" | b"endmacro"
            | b"endmodule" | b"endfor" | b"endforeach" | b"endwhile" | b"endef" => Self::End,
            _ => Self::Other,
        }
    }
}
