//! Which nodes of each grammar are definitions.
//!
//! The grammars' own tag queries are not used: compiling one costs about as much as parsing a large file,
//! and those for C and C++ give a function's first line only.

use tree_sitter::{Language, Node};

/// How to read the definitions of one language.
pub(crate) struct Grammar {
    extensions: &'static [&'static str],
    pub(super) language: fn() -> Language,
    /// Kinds of node that may be definitions, each with the word that an outline puts before its name.
    pub(super) kinds: &'static [(&'static str, &'static str)],
    /// Kinds of node that only wrap a definition, and whose lines count as its own.
    pub(super) wrappers: &'static [&'static str],
    pub(super) name: for<'t> fn(&Candidate<'t>) -> Option<Named>,
}

/// A node of one of a grammar's `kinds`.
pub(super) struct Candidate<'t> {
    pub node: Node<'t>,
    pub word: &'static str,
    pub source: &'t str,
    /// It stands in the body of a function.
    pub local: bool,
}

/// What a definition is called.
pub(super) struct Named {
    pub name: String,
    pub title: String,
    pub declares: bool,
    pub is_function: bool,
}

impl<'t> Candidate<'t> {
    fn text(&self, node: Node) -> &'t str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn field(&self, field: &str) -> Option<Node<'t>> {
        self.node.child_by_field_name(field)
    }

    fn called(&self, word: &str, name: &str) -> Named {
        let name = super::label(name);
        let is_function = matches!(word, "fn" | "def" | "func" | "function" | "method" | "test");
        let declares = is_function && self.lacks_body();
        Named { title: format!("{word} {name}"), name, declares, is_function }
    }

    fn lacks_body(&self) -> bool {
        let kind = self.node.kind();
        kind.contains("signature") || matches!(kind, "declaration" | "field_declaration" | "method_elem")
    }

    fn by_name(&self) -> Option<Named> {
        Some(self.called(self.word, self.text(self.field("name")?)))
    }

    /// A type without its arguments, references and pointers.
    fn bare_type(&self, node: Node) -> &'t str {
        let bare = self.text(node).split(['<', '[']).next().unwrap_or_default();
        bare.rsplit([' ', '&', '*']).next().filter(|name| !name.is_empty()).unwrap_or(self.text(node))
    }
}

impl Grammar {
    pub(super) fn for_extension(extension: &str) -> Option<&'static Self> {
        GRAMMARS.iter().find(|grammar| grammar.extensions.contains(&extension))
    }
}

static GRAMMARS: [Grammar; 9] = [
    Grammar {
        extensions: &["rs"],
        language: || tree_sitter_rust::LANGUAGE.into(),
        kinds: &[
            ("function_item", "fn"),
            ("function_signature_item", "fn"),
            ("struct_item", "struct"),
            ("enum_item", "enum"),
            ("union_item", "union"),
            ("trait_item", "trait"),
            ("impl_item", "impl"),
            ("mod_item", "mod"),
            ("type_item", "type"),
            ("const_item", "const"),
            ("static_item", "static"),
            ("macro_definition", "macro"),
        ],
        wrappers: &[],
        name: rust,
    },
    Grammar {
        extensions: &["py", "pyi", "pyw"],
        language: || tree_sitter_python::LANGUAGE.into(),
        kinds: &[("function_definition", "def"), ("class_definition", "class"), ("assignment", "var")],
        wrappers: &["decorated_definition", "expression_statement"],
        name: python,
    },
    script(&["js", "jsx", "mjs", "cjs"], || tree_sitter_javascript::LANGUAGE.into()),
    script(&["ts", "mts", "cts"], || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()),
    script(&["tsx"], || tree_sitter_typescript::LANGUAGE_TSX.into()),
    Grammar {
        extensions: &["go"],
        language: || tree_sitter_go::LANGUAGE.into(),
        kinds: &[
            ("function_declaration", "func"),
            ("method_declaration", "func"),
            ("method_elem", "func"),
            ("type_spec", "type"),
            ("type_alias", "type"),
            ("const_spec", "const"),
            ("var_spec", "var"),
        ],
        wrappers: &[],
        name: go,
    },
    Grammar {
        extensions: &["java"],
        language: || tree_sitter_java::LANGUAGE.into(),
        kinds: &[
            ("class_declaration", "class"),
            ("interface_declaration", "interface"),
            ("enum_declaration", "enum"),
            ("record_declaration", "record"),
            ("annotation_type_declaration", "@interface"),
            ("method_declaration", "method"),
            ("constructor_declaration", "method"),
            ("compact_constructor_declaration", "method"),
        ],
        wrappers: &[],
        name: |candidate| candidate.by_name(),
    },
    c_family(&["c"], || tree_sitter_c::LANGUAGE.into()),
    // A header may be in either language, and this grammar reads both.
    c_family(&["h", "cc", "cpp", "cxx", "c++", "hh", "hpp", "hxx"], || tree_sitter_cpp::LANGUAGE.into()),
];

const fn script(extensions: &'static [&'static str], language: fn() -> Language) -> Grammar {
    let kinds = &[
        ("function_declaration", "function"),
        ("generator_function_declaration", "function"),
        ("function_signature", "function"),
        ("class_declaration", "class"),
        ("abstract_class_declaration", "class"),
        ("method_definition", "method"),
        ("method_signature", "method"),
        ("abstract_method_signature", "method"),
        ("interface_declaration", "interface"),
        ("type_alias_declaration", "type"),
        ("enum_declaration", "enum"),
        ("internal_module", "namespace"),
        ("module", "module"),
        ("variable_declarator", "var"),
        ("assignment_expression", "var"),
        ("pair", "var"),
        ("field_definition", "var"),
        ("public_field_definition", "var"),
        ("call_expression", "test"),
        ("function_expression", "function"),
        ("arrow_function", "function"),
    ];
    let wrappers = &["export_statement", "ambient_declaration", "expression_statement"];
    Grammar { extensions, language, kinds, wrappers, name: javascript }
}

const fn c_family(extensions: &'static [&'static str], language: fn() -> Language) -> Grammar {
    let kinds = &[
        ("function_definition", "function"),
        ("declaration", "var"),
        ("field_declaration", "var"),
        ("struct_specifier", "struct"),
        ("union_specifier", "union"),
        ("enum_specifier", "enum"),
        ("class_specifier", "class"),
        ("namespace_definition", "namespace"),
        ("type_definition", "typedef"),
        ("alias_declaration", "using"),
        ("preproc_function_def", "#define"),
        ("preproc_def", "#define"),
    ];
    Grammar { extensions, language, kinds, wrappers: &["template_declaration"], name: c }
}

fn rust(found: &Candidate) -> Option<Named> {
    if found.word != "impl" {
        return found.by_name();
    }
    let of = found.field("type")?;
    let mut named = found.called("impl", found.bare_type(of));
    if let Some(implemented) = found.field("trait") {
        named.title = format!("impl {} for {}", super::label(found.text(implemented)), named.name);
    }
    Some(named)
}

fn python(found: &Candidate) -> Option<Named> {
    if found.word != "var" {
        return found.by_name();
    }
    let at_top = found.node.start_position().column == 0;
    let name = found.field("left").filter(|left| at_top && left.kind() == "identifier")?;
    Some(found.called("var", found.text(name)))
}

fn go(found: &Candidate) -> Option<Named> {
    if found.local {
        return None;
    }
    let Some(receiver) = found.field("receiver") else { return found.by_name() };
    let of = found.bare_type(receiver.named_child(0)?.child_by_field_name("type")?);
    Some(found.called("func", &format!("{of}.{}", found.text(found.field("name")?))))
}

fn javascript(found: &Candidate) -> Option<Named> {
    match found.word {
        "var" => {
            let name =
                ["name", "left", "key", "property"].into_iter().find_map(|field| found.field(field))?;
            let value = found.field("value").or_else(|| found.field("right"));
            let word = match value.map(|value| value.kind()) {
                Some("arrow_function" | "function_expression" | "generator_function") => "function",
                Some("class") => "class",
                _ if found.local || found.node.kind() != "variable_declarator" => return None,
                _ if name.kind() != "identifier" => return None,
                _ => "var",
            };
            Some(found.called(word, found.text(name).trim_matches(['"', '\''])))
        }
        // Test files define nothing but calls such as `describe("name", () => ...)`.
        "test" => {
            let callee = found.text(found.field("function")?);
            let runner = callee[..callee.floor_char_boundary(16)].split('.').next()?;
            if !matches!(runner, "describe" | "suite" | "it" | "test") {
                return None;
            }
            let name =
                found.field("arguments")?.named_child(0).filter(|name| name.kind().ends_with("string"))?;
            Some(found.called("test", found.text(name).trim_matches(['"', '\'', '`'])))
        }
        _ => found.by_name(),
    }
}

fn c(found: &Candidate) -> Option<Named> {
    match found.word {
        "function" | "var" | "typedef" => {}
        "#define" | "using" => return found.by_name(),
        _ => return found.field("body").and_then(|_| found.by_name()),
    }
    // The name stands innermost, and what wraps it directly tells a function from a pointer to one.
    let (mut name, mut is_function) = (found.field("declarator")?, false);
    while name.kind().ends_with("_declarator") {
        is_function = name.kind() == "function_declarator" || is_function && name.kind().starts_with("paren");
        name = name.child_by_field_name("declarator").or_else(|| name.named_child(0))?;
    }
    let word = match found.word {
        "var" if found.local => return None,
        "var" if is_function => "function",
        "var" if found.node.kind() == "field_declaration" => return None,
        word => word,
    };
    // A macro such as `TEST(Suite, Case) { ... }` is told from its fellows by its arguments alone.
    let is_macro = word == "function"
        && found.field("type").is_none()
        && found.text(name).bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    if is_macro {
        return Some(found.called(word, found.text(found.field("declarator")?)));
    }
    Some(found.called(word, &without_types(found.text(name))))
}

/// `Table<K, V>::find` as `Table::find`. After an unknown macro, the parser also takes the return type for
/// part of the name.
fn without_types(name: &str) -> String {
    let (path, operator) = name.split_at(name.find("operator").unwrap_or(name.len()));
    let mut depth = 0;
    let outside = |c: &char| {
        depth += i32::from(*c == '<') - i32::from(*c == '>');
        depth == 0 && *c != '>'
    };
    let path: String = path.chars().filter(outside).collect();
    let path = path.split("::").map(str::trim_start).collect::<Vec<_>>().join("::");
    path.rsplit(char::is_whitespace).next().unwrap_or_default().to_owned() + operator
}
