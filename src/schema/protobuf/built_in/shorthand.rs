//! Builds the text of a message or an enum whose members are numbered consecutively.

/// Numbers the fields from 1.
pub(super) fn format_message_declaration(name: &str, fields: &str) -> String {
    format!(
        "message {name} {{ {} }}",
        format_numbered_items(fields.split(','), 1)
    )
}

/// Numbers the values from 0.
pub(super) fn format_enum_declaration(name: &str, values: &str) -> String {
    format!(
        "enum {name} {{ {} }}",
        format_numbered_items(values.split(' '), 0)
    )
}

fn format_numbered_items<'a>(items: impl Iterator<Item = &'a str>, first_number: u32) -> String {
    let items = items.zip(first_number..);
    let items: Vec<_> = items
        .map(|(item, number)| format!("{item} = {number};"))
        .collect();
    items.concat()
}

/// Imports the file `name` under `google/protobuf/`.
pub(super) fn format_import(name: &str) -> String {
    format!(r#"import "google/protobuf/{name}.proto";"#)
}
