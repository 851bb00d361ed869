//! Tests that the module layout matches `docs/architecture.md`.

use std::fs;
use std::path::Path;

use super::manual::{find_delimited_substrings, get_project_root, read_project_file};

/// Returns the module names in the order of the table in `docs/architecture.md`.
fn list_documented_modules() -> Vec<String> {
    let document = read_project_file("docs/architecture.md");
    let table = find_delimited_substrings(&document, "## Modules", "\n## ")
        .next()
        .unwrap();
    let cells = table
        .lines()
        .filter_map(|line| line.strip_prefix('|')?.split('|').next());
    let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    names.map(str::to_owned).collect()
}

/// Returns each file of `module`: its path relative to `src`, and its code without comment lines.
fn read_module_sources(module: &str) -> Vec<(String, String)> {
    let src = get_project_root().join("src");
    let mut pending = vec![src.join(module), src.join(module).with_extension("rs")];
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        if let Ok(entries) = fs::read_dir(&path) {
            pending.extend(entries.map(|entry| entry.unwrap().path()));
        } else if path.is_file() && path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text
                .lines()
                .filter(|line| !line.trim_start().starts_with("//"));
            let name = path.strip_prefix(&src).unwrap().display().to_string();
            files.push((name, code.collect::<Vec<_>>().join("\n")));
        }
    }
    assert!(!files.is_empty(), "there is no module {module}");
    files
}

#[test]
fn architecture_doc_lists_every_module_in_order() {
    let lib = read_project_file("src/lib.rs");
    let declared_modules = lib
        .lines()
        .filter_map(|line| line.split_once("mod ")?.1.strip_suffix(';'));
    assert_eq!(
        declared_modules.collect::<Vec<_>>(),
        list_documented_modules()
    );
}

#[test]
fn each_module_imports_only_from_those_above_it() {
    let modules = list_documented_modules();
    for (module_index, module) in modules.iter().enumerate() {
        for (file, code) in read_module_sources(module) {
            // `super` can reach the crate's root too, except from a file's own tests.
            let depth = Path::new(file.trim_end_matches("/mod.rs")).iter().count();
            let non_test_code = code.split("#[cfg(test)]").next().unwrap();
            assert!(!non_test_code.contains(&"super::".repeat(depth)), "{file}");
            for path in code.split("crate::").skip(1) {
                let imported_module = path
                    .split(|c: char| !c.is_alphanumeric() && c != '_')
                    .next()
                    .unwrap();
                assert!(
                    modules[..=module_index]
                        .iter()
                        .any(|module| module == imported_module),
                    "{file} imports crate::{}",
                    path.lines().next().unwrap()
                );
            }
        }
    }
}

#[test]
fn protocol_and_validation_modules_use_no_socket_async_or_clock() {
    let modules = list_documented_modules();
    let last_index = modules
        .iter()
        .position(|module| module == "validation")
        .unwrap();
    for (file, code) in modules[..=last_index]
        .iter()
        .flat_map(|module| read_module_sources(module))
    {
        for forbidden_text in ["tokio", "async ", "TcpStream", "TcpListener", "::now("] {
            assert!(
                !code.contains(forbidden_text),
                "{file} has {forbidden_text}"
            );
        }
    }
}

#[test]
fn every_file_in_architecture_doc_exists() {
    let document = read_project_file("docs/architecture.md");
    let files: Vec<_> = find_delimited_substrings(&document, " `", "`")
        .filter(|path| path.contains('/'))
        .collect();
    assert!(files.contains(&"proxy/produce/validator.rs"));
    for file in files {
        let candidate_paths = [
            get_project_root().join("src").join(file),
            get_project_root().join(file),
        ];
        assert!(candidate_paths.iter().any(|path| path.exists()), "{file}");
    }
}
