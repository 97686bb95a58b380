//! ACP's method names stay in the method table and the two adapters, so that a new version of the
//! protocol changes few files.

use std::{
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{TokenStream, TokenTree};
use turnwire_proto::{METHODS, method};

const TABLE: &str = "turnwire-proto/src/acp/methods.rs";
const ADAPTERS: [&str; 2] = [
    "turnwire-proto/src/durable/presenter/adapter.rs",
    "turnwire-host/src/keeper/agent/adapter.rs",
];

#[test]
fn only_the_table_and_the_adapters_spell_a_method() {
    let crates = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let mut files = Vec::new();
    for member in fs::read_dir(crates).unwrap() {
        collect_rust_files(&member.unwrap().path().join("src"), &mut files);
    }
    for allowed in [TABLE].iter().chain(&ADAPTERS) {
        let index = files.iter().position(|file| *file == crates.join(allowed));
        files.remove(index.unwrap_or_else(|| panic!("{allowed} has moved")));
    }
    let mut faults = Vec::new();
    for file in files {
        for name in spelled_methods(&fs::read_to_string(&file).unwrap()) {
            faults.push(format!("{}: {name}", file.display()));
        }
    }
    assert!(faults.is_empty(), "use the constants of `method`:\n{}", faults.join("\n"));
}

#[test]
fn the_search_sees_literals_and_passes_over_comments() {
    let source = r##"
        //! It sends "session/load".
        /// `call("session/close")`
        fn send() {
            call("session/new"); // Or "logout".
            write!(out, "{{\"method\":\"initialize\"}}");
            parse(br#"{"method":"session/fork"}"#);
            fail("could not initialize");
        }
    "##;
    assert_eq!(spelled_methods(source), ["session/new", "initialize", "session/fork"]);
}

fn collect_rust_files(path: &Path, files: &mut Vec<PathBuf>) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            collect_rust_files(&entry.unwrap().path(), files);
        }
    } else if path.extension().is_some_and(|extension| extension == "rs") {
        files.push(path.into());
    }
}

/// The methods that are whole string literals, or strings of JSON within literals.
fn spelled_methods(source: &str) -> Vec<&'static str> {
    let mut literals = Vec::new();
    collect_literals(source.parse().unwrap(), &mut literals);
    let mut spelled = Vec::new();
    for literal in literals {
        let unescaped = literal.replace('\\', "");
        let names = METHODS.iter().map(|method| method.name).chain([method::SESSION_FORK]);
        spelled.extend(names.filter(|name| unescaped.contains(&format!("\"{name}\""))));
    }
    spelled
}

fn collect_literals(tokens: TokenStream, literals: &mut Vec<String>) {
    for token in tokens {
        match token {
            // The lexer turns a doc comment into `#[doc = "..."]`.
            TokenTree::Group(group) if group.to_string().starts_with("[doc =") => {}
            TokenTree::Group(group) => collect_literals(group.stream(), literals),
            TokenTree::Literal(literal) => literals.push(literal.to_string()),
            TokenTree::Ident(_) | TokenTree::Punct(_) => {}
        }
    }
}
