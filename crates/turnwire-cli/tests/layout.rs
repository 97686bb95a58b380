//! The command's modules form layers: nothing imports, even indirectly, what imports it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_modules_import_one_another_in_a_circle() {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let shared = imports_in(&source, "crate");
    assert!(shared["commands"].contains("sessions"), "the search finds nothing: {shared:?}");
    assert_eq!(in_circles(shared), [""; 0]);
    for folder in ["commands", "commands/run", "commands/run/durable", "config", "sessions"] {
        assert_eq!(in_circles(imports_in(&source.join(folder), "super")), [""; 0], "in {folder}");
    }
}

#[test]
fn a_circle_is_found() {
    let names = |source: &str| named_after("crate", source.parse().unwrap());
    let imports = Imports::from([
        ("a".into(), names("use crate::{b::{self, d}, c};")),
        ("b".into(), names("fn f() { crate::a::g() } // crate::c")),
        ("c".into(), names("")),
    ]);
    assert_eq!(imports["a"], BTreeSet::from(["b".into(), "c".into()]));
    assert_eq!(in_circles(imports), ["a", "b"]);
}

/// Takes away modules that import none of the rest, until that no longer works.
fn in_circles(mut imports: Imports) -> Vec<String> {
    loop {
        let is_leaf = |name: &&String| {
            imports[*name].iter().all(|other| other == *name || !imports.contains_key(other))
        };
        let Some(leaf) = imports.keys().find(is_leaf).cloned() else {
            return imports.into_keys().collect();
        };
        imports.remove(&leaf);
    }
}

/// For each module in the folder, the names that it reaches through `prefix::`.
fn imports_in(folder: &Path, prefix: &str) -> Imports {
    let mut imports = Imports::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        imports.insert(name, named_after(prefix, text_of(&path).parse().unwrap()));
    }
    imports
}

fn text_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| text_of(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

fn named_after(prefix: &str, tokens: TokenStream) -> BTreeSet<String> {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let mut names = BTreeSet::new();
    for (index, token) in tokens.iter().enumerate() {
        match (token, tokens.get(index + 3)) {
            (TokenTree::Group(group), _) => names.extend(named_after(prefix, group.stream())),
            (TokenTree::Ident(word), _) if word != prefix => {}
            (TokenTree::Ident(_), Some(TokenTree::Ident(name))) => {
                names.insert(name.to_string());
            }
            (TokenTree::Ident(_), Some(TokenTree::Group(list)))
                if list.delimiter() == Delimiter::Brace =>
            {
                let list: Vec<_> = list.stream().into_iter().map(|it| it.to_string()).collect();
                names.extend(list.split(|it| it == ",").filter_map(|path| path.first().cloned()));
            }
            _ => {}
        }
    }
    names
}
