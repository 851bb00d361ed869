//! Reads the tokens of a tape as JSON values.

use super::tape::{JsonTape, TapeToken, TapeTokenKind};

pub(super) struct TapeDocument<'a> {
    text: &'a str,
    decoded: &'a str,
    tokens: &'a [TapeToken],
}

/// One value or key of a document.
#[derive(Clone, Copy)]
pub(super) struct JsonValueView<'a> {
    pub(super) document: &'a TapeDocument<'a>,
    pub(super) token_index: usize,
}

impl<'a> TapeDocument<'a> {
    #[inline]
    pub(super) fn new(text: &'a str, tape: &'a JsonTape) -> Self {
        TapeDocument {
            text,
            decoded: &tape.decoded,
            tokens: &tape.tokens,
        }
    }

    #[inline]
    pub(super) fn get_root(&self) -> JsonValueView<'_> {
        self.get_value(0)
    }

    #[inline(always)]
    pub(super) fn get_value(&self, token_index: usize) -> JsonValueView<'_> {
        JsonValueView {
            document: self,
            token_index,
        }
    }
}

impl<'a> JsonValueView<'a> {
    #[inline(always)]
    fn get_token(self) -> TapeToken {
        self.document.tokens[self.token_index]
    }

    #[inline(always)]
    pub(super) fn get_kind(self) -> TapeTokenKind {
        self.get_token().kind
    }

    #[inline(always)]
    pub(super) fn is_container(self) -> bool {
        self.get_token().is_container()
    }

    /// Returns the decoded text of a string, or the literal of a number.
    #[inline(always)]
    pub(super) fn get_text(self) -> &'a str {
        self.get_token()
            .get_text(self.document.text, self.document.decoded)
    }

    /// Returns the number of members of an object, or of items of an array.
    #[inline(always)]
    pub(super) fn get_child_count(self) -> usize {
        self.get_token().start as usize
    }

    /// Returns the index after the last token of this value.
    #[inline(always)]
    pub(super) fn get_next_index(self) -> usize {
        self.get_token().get_next_index(self.token_index)
    }

    #[inline(always)]
    pub(super) fn iter_items(self) -> impl Iterator<Item = JsonValueView<'a>> {
        let mut next_index = self.token_index + 1;
        (0..self.get_child_count()).map(move |_| {
            let item = self.document.get_value(next_index);
            next_index = item.get_next_index();
            item
        })
    }

    /// Yields each key with its value.
    #[inline(always)]
    pub(super) fn iter_members(
        self,
    ) -> impl Iterator<Item = (JsonValueView<'a>, JsonValueView<'a>)> {
        let mut next_index = self.token_index + 1;
        (0..self.get_child_count()).map(move |_| {
            let key = self.document.get_value(next_index);
            let member = self.document.get_value(next_index + 1);
            next_index = member.get_next_index();
            (key, member)
        })
    }

    pub(super) fn find_member(self, name: &str) -> Option<JsonValueView<'a>> {
        let member = self.iter_members().find(|(key, _)| key.get_text() == name);
        member.map(|(_, member)| member)
    }
}
