//! Generates JSON as text, in all the spellings that a writer may choose.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};

pub fn space() -> impl Strategy<Value = &'static str> {
    select(&["", "", "", "", " ", "\t", "\r\n", " \n  "])
}

/// Any text, rich in what needs escaping, and long enough to cross several blocks.
pub fn text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![
        (select(&["x", "\\", "\"", "é", "😀"]), 0..70usize).prop_map(|(one, n)| one.repeat(n)),
        select(&["\n", "\r", "\t", "\0", "\x1f", "\x7f", "\\u0041", "€"]).prop_map(String::from),
        any::<char>().prop_map(String::from),
    ];
    vec(piece, 0..8).prop_map(|pieces| pieces.concat())
}

/// A JSON string with any escapes, but no half of a surrogate pair.
pub fn string() -> BoxedStrategy<String> {
    let runs = &["x", r"\\", "\\\"", "é", "😀", r"\n"];
    let single = &[
        r"\/",
        r"\b",
        r"\f",
        r"\r",
        r"\t",
        r"\u0000",
        r"\u00E9",
        r"\u005c",
        r"\ud83d\uDE00",
        "u",
        "€",
        "{[",
        "\x7f",
    ];
    let piece = prop_oneof![
        (select(runs), 0..70usize).prop_map(|(one, count)| one.repeat(count)),
        select(single).prop_map(String::from),
    ];
    vec(piece, 0..6).prop_map(|pieces| format!("\"{}\"", pieces.concat())).boxed()
}

pub fn one_of(texts: &'static [&'static str]) -> BoxedStrategy<String> {
    select(texts).prop_map(String::from).boxed()
}

pub fn value() -> BoxedStrategy<String> {
    let atoms = &["null", "true", "false", "0", "-0", "12", "-1.50", "1e9", "2E-3", "0.1e+2"];
    let keys = &["", "a", "b", "é", "id", "text"];
    let leaf = prop_oneof![2 => one_of(atoms), 1 => string()];
    let nested = leaf.prop_recursive(3, 12, 4, move |inner| {
        let member = (select(keys), inner.clone()).prop_flat_map(|(k, v)| member(k, Just(v)));
        prop_oneof![
            (vec(inner, 0..4), space(), space()).prop_map(|(items, a, b)| {
                format!("[{a}{}{b}]", items.join(&format!("{b},{a}")))
            }),
            (vec(member, 0..4), space()).prop_map(|(all, a)| format!("{{{a}{}}}", all.join(","))),
        ]
    });
    nested.boxed()
}

/// `"key":value`, with any white space, and sometimes with an escape in the key.
pub fn member(
    key: &'static str,
    value: impl Strategy<Value = String> + 'static,
) -> BoxedStrategy<String> {
    let spell = move |(escaped, value, a, b): (usize, String, &str, &str)| {
        let letters = key.chars().enumerate().map(|(at, letter)| {
            if at == escaped { format!("\\u{:04x}", u32::from(letter)) } else { letter.into() }
        });
        format!("{a}\"{}\"{b}:{a}{value}{b}", letters.collect::<String>())
    };
    (0..30usize, value, space(), space()).prop_map(spell).boxed()
}

/// An object of these members in any order. Each is there `(absent, once, twice)` by weight.
pub fn object(members: Vec<(BoxedStrategy<String>, [u32; 3])>) -> BoxedStrategy<String> {
    let copies = |(member, [absent, once, twice]): (BoxedStrategy<String>, [u32; 3])| prop_oneof![absent => Just(vec![]), once => vec(member.clone(), 1), twice => vec(member, 2)];
    let all = members.into_iter().map(copies).collect::<Vec<_>>().prop_map(|all| all.concat());
    all.prop_shuffle().prop_map(|all| format!("{{{}}}", all.join(","))).boxed()
}

/// The text with a few characters put in, taken out or replaced, or with its end cut off.
pub fn mutated(text: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let letters: Vec<char> = "{}[]\",:\\\\/u0189.-+eEtnx \n\0\x0c\x1fé".chars().collect();
    (text, vec((any::<Index>(), 0..7, select(letters)), 1..3)).prop_map(|(text, edits)| {
        let mut text: Vec<char> = text.chars().collect();
        for (at, edit, letter) in edits {
            let at = at.index(text.len() + 1);
            match edit {
                0 | 1 if at < text.len() => _ = text.remove(at),
                2 | 3 if at < text.len() => text[at] = letter,
                4 => text.truncate(at),
                _ => text.insert(at, letter),
            }
        }
        text.into_iter().collect()
    })
}

/// The reference verdict. Skipping a value checks its grammar, but not its surrogates, the range
/// of its numbers or its depth.
pub fn is_valid(text: &str) -> bool {
    serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}

/// Arrays and objects in an irregular pattern, `depth` levels in all.
pub fn nested(depth: usize) -> String {
    let level = |at: usize| if at.is_multiple_of(3) { (r#"{"a":"#, "}") } else { ("[", "]") };
    let open = (0..depth).map(|at| level(at).0);
    open.chain(["0"]).chain((0..depth).rev().map(|at| level(at).1)).collect()
}
