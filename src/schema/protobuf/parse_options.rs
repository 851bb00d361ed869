//! Parses options, without resolving their names.

use super::cursor::{ParseResult, TokenCursor};
use super::descriptor::{DescriptorOptions, OptionStatement, OptionValue};
use super::literal;

/// Parses `option name = value;`, starting at `option`.
pub(super) fn parse_option_statement(
    cursor: &mut TokenCursor,
    options: &mut Option<DescriptorOptions>,
) -> ParseResult<()> {
    cursor.expect_token("option")?;
    let statement = parse_option_assignment(cursor)?;
    options.get_or_insert_default().statements.push(statement);
    cursor.expect_token(";")
}

/// Parses `[name = value, ...]` if it is next.
///
/// Confluent prints the default of a `bytes` field without quotes, so with `is_bytes_field` any
/// tokens are a default.
pub(super) fn parse_option_list(
    cursor: &mut TokenCursor,
    is_bytes_field: bool,
) -> ParseResult<Vec<OptionStatement>> {
    let mut statements = Vec::new();
    if !cursor.consume_token("[") {
        return Ok(statements);
    }
    while !cursor.consume_token("]") {
        if is_bytes_field && cursor.consume_token("default") {
            cursor.expect_token("=")?;
            let bytes = match cursor.is_at_string() {
                true => cursor.read_bytes()?,
                false => literal::unescape_string(cursor.read_until_delimiter().as_bytes()),
            };
            statements.push(OptionStatement {
                name: "default".into(),
                is_extension: false,
                value: OptionValue::Scalar(bytes),
            });
        } else {
            statements.push(parse_option_assignment(cursor)?);
        }
        if cursor.peek_token(0) != "]" {
            cursor.expect_token(",")?;
        }
    }
    Ok(statements)
}

/// Parses `name = value`, or `name: value` in a message literal.
fn parse_option_assignment(cursor: &mut TokenCursor) -> ParseResult<OptionStatement> {
    cursor.enter_nesting_level()?;
    let (name, is_extension) = if cursor.consume_token("(") {
        let name = cursor.read_name()?;
        cursor.expect_token(")")?;
        (name, true)
    } else if cursor.consume_token("[") {
        // This is an extension's name, or the type URL of an `Any`.
        let name = cursor.read_until_delimiter();
        cursor.expect_token("]")?;
        (name, true)
    } else {
        let mut name = cursor.read_identifier()?.to_owned();
        while cursor.consume_token("-") {
            name.extend(["-", cursor.read_identifier()?]);
        }
        (name, false)
    };
    let value = if cursor.consume_token(".") {
        OptionValue::Message(vec![parse_option_assignment(cursor)?])
    } else {
        // A message literal omits the separator before another literal or a list of them.
        if !matches!(cursor.peek_token(0), "{" | "<" | "[") && !cursor.consume_token(":") {
            cursor.expect_token("=")?;
        }
        parse_value(cursor)?
    };
    cursor.leave_nesting_level();
    Ok(OptionStatement {
        name,
        is_extension,
        value,
    })
}

fn parse_value(cursor: &mut TokenCursor) -> ParseResult<OptionValue> {
    Ok(match cursor.peek_token(0) {
        "{" => OptionValue::Message(parse_delimited_items(cursor, "}", parse_option_assignment)?),
        "<" => OptionValue::Message(parse_delimited_items(cursor, ">", parse_option_assignment)?),
        "[" => {
            cursor.enter_nesting_level()?;
            let items = parse_delimited_items(cursor, "]", parse_value)?;
            cursor.leave_nesting_level();
            OptionValue::List(items)
        }
        _ if cursor.is_at_string() => OptionValue::Scalar(cursor.read_bytes()?),
        _ => OptionValue::Scalar(cursor.read_name()?.into()),
    })
}

/// Parses the items between the next token and `closing_token`. Separators are optional.
fn parse_delimited_items<T>(
    cursor: &mut TokenCursor,
    closing_token: &str,
    parse_item: fn(&mut TokenCursor) -> ParseResult<T>,
) -> ParseResult<Vec<T>> {
    cursor.take_token();
    let mut items = Vec::new();
    while !cursor.consume_token(closing_token) {
        items.push(parse_item(cursor)?);
        while cursor.consume_token(",") || cursor.consume_token(";") {}
    }
    Ok(items)
}
