//! Imports between the top-level modules of each product crate go one way. This reads the sources.
#![expect(clippy::unwrap_used, clippy::panic, reason = "helpers of tests fail as tests do")]

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use regex::Regex;

/// A crate's top-level modules, the lowest row first. A module imports from the rows before its own.
type Layers = &'static [&'static [&'static str]];

/// Each crate's folder. One without layers only has to be free of circles; one with layers must list every module.
const CRATES: &[(&str, Layers)] = &[
    (
        "shared",
        &[
            &["api"],
            &["model"],
            &["snapshot"],
            &["routing", "dns", "access", "proxy", "credentials"],
            &["rules"],
            &["manifest", "runtime", "watch"],
        ],
    ),
    (
        "operator",
        &[
            &["base"],
            &["cloudflare", "cluster"],
            &["control"],
            &["plane"],
            &["connectors", "document", "delivery"],
            &["owners", "dns", "access", "gateway", "retention"],
            &["inspect"],
            &["app"],
        ],
    ),
    ("cli", &[&["terminal"], &["cluster"], &["hops"], &["commands"], &["app"]]),
    ("proxy", &[]),
    ("webhook", &[]),
];

/// For each top-level module, the others that it names, each with a file that does so.
type Imports = BTreeMap<String, BTreeMap<String, PathBuf>>;

#[test]
fn imports_between_top_level_modules_go_one_way() {
    for (name, layers) in CRATES {
        let imports = imports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(name).join("src"));
        assert!(imports.values().any(|used| !used.is_empty()), "no imports were found in {name}");
        let faults = faults(&imports, layers, *name != "operator");
        assert!(faults.is_empty(), "in {name}:\n{}", faults.join("\n"));
    }
}

#[test]
fn every_way_of_naming_a_module_is_seen() {
    let found = |a: &str, inner: &str| {
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("a")).unwrap();
        for (file, text) in [
            ("lib.rs", "mod a; pub mod b; mod c; pub use b::{deep::{self, Thing as Renamed}};"),
            ("a/mod.rs", &format!("mod inner; {a}")),
            ("a/inner.rs", inner),
            ("b.rs", "use crate::a::X;"),
            ("c.rs", ""),
        ] {
            std::fs::write(folder.path().join(file), text).unwrap();
        }
        !faults(&imports(folder.path()), &[], true).is_empty()
    };
    for (a, inner) in [
        ("use crate::b::X;", ""),
        ("use crate::{c::{Y, Z}, b};", ""),
        ("fn f() { let _ = '\"'; crate::b::g(\"\"); }", ""),
        ("use super::b;", ""),
        ("", "use super::super::{c, b::X};"),
        ("", "use super::{super::b, Y};"),
        ("mod nested { use super::super::b; }", ""),
        ("use crate::Renamed;", ""),
        ("use crate::deep::X;", ""),
        ("#[cfg(test)] mod tests { } use crate::b;", ""),
    ] {
        assert!(found(a, inner), "{a}{inner}");
    }
    for (a, inner) in [
        ("use crate::c::{b, X};", "use super::b;"),
        ("// crate::b\nconst S: &str = r#\"\"crate::b\"#;", ""),
        ("#[cfg(test)] mod tests { use crate::b; }", ""),
    ] {
        assert!(!found(a, inner), "{a}{inner}");
    }
}

#[test]
fn an_import_from_a_higher_layer_is_a_fault_even_without_a_circle() {
    let imports = Imports::from([("a".into(), [("b".into(), "a.rs".into())].into()), ("b".into(), BTreeMap::new())]);
    assert_eq!(faults(&imports, &[&["b"], &["a"]], false), [""; 0]);
    assert_eq!(faults(&imports, &[&["a", "b"]], true), [""; 0]);
    assert_eq!(faults(&imports, &[&["a", "b"]], false), ["a.rs imports b, which is not in a layer below a"]);
    assert_eq!(faults(&imports, &[&["a"], &["b"]], true), ["a.rs imports b, which is not in a layer below a"]);
    assert_eq!(faults(&imports, &[&["b"]], true), ["a is in no layer"]);
}

/// In `shared` the modules of one row may use each other, still one way. The operator's controllers may not.
fn faults(imports: &Imports, layers: Layers, may_use_own_row: bool) -> Vec<String> {
    let layer = |module: &str| layers.iter().position(|row| row.contains(&module));
    let mut faults = Vec::new();
    for (module, used) in imports {
        if !layers.is_empty() && layer(module).is_none() {
            faults.push(format!("{module} is in no layer"));
            continue;
        }
        for (other, file) in used {
            if layer(other) > layer(module) || (layer(other) == layer(module) && !may_use_own_row) {
                faults.push(format!("{} imports {other}, which is not in a layer below {module}", file.display()));
            } else if leads_to(imports, other, module, &mut BTreeSet::new()) {
                faults.push(format!("{} imports {other}, which leads back to {module}", file.display()));
            }
        }
    }
    faults
}

fn leads_to<'a>(imports: &'a Imports, from: &'a str, to: &str, seen: &mut BTreeSet<&'a str>) -> bool {
    from == to || (seen.insert(from) && imports[from].keys().any(|next| leads_to(imports, next, to, seen)))
}

fn imports(source: &Path) -> Imports {
    let root = tokens(&source.join("lib.rs"));
    let modules: Vec<&String> = root.windows(3).filter(|w| w[0] == "mod" && w[2] == ";").map(|w| &w[1]).collect();
    // What `crate::NAME` can mean: a module, or something that the root re-exports from one.
    let mut homes: BTreeMap<String, String> = modules.iter().map(|&name| (name.clone(), name.clone())).collect();
    for start in (0..root.len()).filter(|&at| root[at] == "use") {
        for path in paths(&root, &mut (start + 1), Vec::new()) {
            let path = path.iter().filter(|part| !["crate", "self"].contains(&part.as_str())).collect::<Vec<_>>();
            if modules.contains(&path[0]) {
                homes.insert(path[path.len() - 1].clone(), path[0].clone());
            }
        }
    }
    let of_module = |module: &String| {
        let mut named = Vec::new();
        scan(source, vec![module.clone()], &mut named);
        let used = named.into_iter().filter_map(|(name, file)| Some((homes.get(&name)?.clone(), file)));
        (module.clone(), used.filter(|(home, _)| home != module).collect())
    };
    modules.into_iter().map(of_module).collect()
}

/// Collects the first name below the crate's root of every path in a module and in its submodules.
fn scan(source: &Path, mut module: Vec<String>, named: &mut Vec<(String, PathBuf)>) {
    let folder = source.join(module.join("/"));
    let file = Some(folder.with_extension("rs")).filter(|file| file.exists()).unwrap_or(folder.join("mod.rs"));
    let tokens = tokens(&file);
    // For each open brace, whether it is that of an inline module.
    let mut braces = Vec::new();
    let mut at = 0;
    while let Some(token) = tokens.get(at) {
        let declared = (at >= 2 && tokens[at - 2] == "mod").then(|| tokens[at - 1].clone());
        match (token.as_str(), declared) {
            ("crate" | "super", _) if tokens[at + 1] == "::" => {
                let absolute = paths(&tokens, &mut at, module.clone());
                named.extend(absolute.into_iter().filter_map(|path| Some((path.into_iter().next()?, file.clone()))));
                continue;
            }
            (";", Some(child)) => scan(source, [module.clone(), vec![child]].concat(), named),
            ("{", child) => {
                braces.push(child.is_some());
                module.extend(child);
            }
            ("}", _) if braces.pop().unwrap() => drop(module.pop()),
            _ => {}
        }
        at += 1;
    }
}

/// Reads a path or a `use` tree, as written in the module `base`. A new name given with `as` becomes its last part.
fn paths(tokens: &[String], at: &mut usize, mut base: Vec<String>) -> Vec<Vec<String>> {
    loop {
        *at += 1;
        match tokens[*at - 1].as_str() {
            "{" => {
                let mut found = Vec::new();
                while tokens[*at] != "}" {
                    found.extend(paths(tokens, at, base.clone()));
                    *at += usize::from(tokens[*at] == ",");
                }
                *at += 1;
                return found;
            }
            "crate" => base.clear(),
            "super" => drop(base.pop()),
            name => base.push(name.to_owned()),
        }
        if !["::", "as"].contains(&tokens[*at].as_str()) {
            return vec![base];
        }
        *at += 1;
    }
}

/// The words and punctuation of a file, without comments, literals, and the items that only tests compile.
fn tokens(file: &Path) -> Vec<String> {
    static TOKEN: std::sync::LazyLock<Regex> = std::sync::LazyLock::new(|| {
        let skipped = r##"//[^\n]*|/\*.*?\*/|b?r#".*?"#|b?r"[^"]*"|"(?:\\.|[^"\\])*"|'(?:\\.[^']*|[^'\\])'"##;
        Regex::new(&format!(r"(?s){skipped}|(#\[cfg\(test\)\]|\w+|::|\S)")).unwrap()
    });
    let text = std::fs::read_to_string(file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
    let mut all = TOKEN.captures_iter(&text).filter_map(|found| Some(found.get(1)?.as_str()));
    let mut kept = Vec::new();
    while let Some(token) = all.next() {
        if token != "#[cfg(test)]" {
            kept.push(token.to_owned());
            continue;
        }
        let mut depth = 0;
        all.find(|&token| {
            depth += i32::from(token == "{") - i32::from(token == "}");
            depth < 0 || (depth == 0 && matches!(token, ";" | "}"))
        });
    }
    kept
}
