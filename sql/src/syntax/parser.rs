//! The cursor over the tokens, and what all parts of the grammar share.

use super::ast::{Name, Pair};
use super::lexer::Token;
use crate::error::{Checked, Place, shown};

/// How deep brackets and subqueries may nest.
pub(crate) const MAX_NESTING: u32 = 100;
/// Words that are a name only in backticks. Flink reserves more.
const RESERVED: &str = "AND AS BETWEEN BY CASE CROSS DISTINCT ELSE END EXCEPT FETCH FOR FROM FULL GROUP HAVING IN INNER \
    INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT MATCH_RECOGNIZE NATURAL NOT NULL OFFSET ON OR ORDER OUTER OVER PARTITION \
    QUALIFY RIGHT SELECT TABLE TABLESAMPLE THEN UNION USING VALUES WHEN WHERE WINDOW WITH";

pub(super) struct Parser {
    tokens: Vec<(Token, Place)>,
    pub next: usize,
    depth: u32,
    /// Whether `NOT NULL` followed each type within another.
    pub inner_not_null: Vec<bool>,
}

impl Parser {
    pub fn new(tokens: Vec<(Token, Place)>) -> Self {
        Self { tokens, next: 0, depth: 0, inner_not_null: Vec::new() }
    }

    pub fn peek_at(&self, ahead: usize) -> &Token {
        self.tokens.get(self.next + ahead).map_or(&Token::End, |(token, _)| token)
    }

    pub fn peek(&self) -> &Token {
        self.peek_at(0)
    }

    pub fn place(&self) -> Place {
        self.tokens.get(self.next).or(self.tokens.last()).map(|(_, place)| *place).unwrap_or_default()
    }

    /// Whether these keywords and symbols come next. Spaces divide them.
    pub fn is(&self, phrase: &str) -> bool {
        self.is_at(0, phrase)
    }

    pub fn is_at(&self, ahead: usize, phrase: &str) -> bool {
        phrase.split(' ').enumerate().all(|(index, wanted)| match self.peek_at(ahead + index) {
            Token::Word(word) => word.eq_ignore_ascii_case(wanted),
            Token::Symbol(symbol) => *symbol == wanted,
            _ => false,
        })
    }

    pub fn eat(&mut self, phrase: &str) -> bool {
        let is_next = self.is(phrase);
        self.next += if is_next { phrase.split(' ').count() } else { 0 };
        is_next
    }

    pub fn eat_any(&mut self, phrases: &[&'static str]) -> Option<&'static str> {
        phrases.iter().copied().find(|phrase| self.eat(phrase))
    }

    pub fn expect(&mut self, phrase: &str) -> Checked<()> {
        if self.eat(phrase) { Ok(()) } else { self.expected(&format!("`{phrase}`")) }
    }

    pub fn expect_any(&mut self, phrases: &[&'static str]) -> Checked<&'static str> {
        self.eat_any(phrases).map_or_else(|| self.expected(&format!("one of `{}`", phrases.join("`, `"))), Ok)
    }

    pub fn expected<T>(&self, wanted: &str) -> Checked<T> {
        let found = match self.peek() {
            Token::Word(text) | Token::Quoted(text) | Token::Number(text) => format!("`{}`", shown(text)),
            // It may be a password.
            Token::Text(_) | Token::Hex(_) => "a text".to_owned(),
            Token::Symbol("/*+") => {
                "a hint; only `OPTIONS` is supported, right after a table's name".to_owned()
            }
            Token::Symbol(symbol) => format!("`{symbol}`"),
            Token::End => "the end of the script".to_owned(),
        };
        self.place().refuse(format_args!("expected {wanted}, but found {found}"))
    }

    /// Refuses what starts with one of the phrases. Each comes with its remedy.
    pub fn refuse_any(&self, unsupported: &[(&str, &str)]) -> Checked<()> {
        match unsupported.iter().find(|(phrase, _)| self.is(phrase)) {
            Some((phrase, remedy)) => {
                self.place().refuse(format_args!("`{phrase}` is not supported; {remedy}"))
            }
            None => Ok(()),
        }
    }

    /// Every rule that can come back to itself goes through here.
    pub fn nested<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        if self.depth == MAX_NESTING {
            return self
                .place()
                .refuse(format_args!("this nests more than {MAX_NESTING} deep; name a part as a view"));
        }
        self.depth += 1;
        let result = rule(self);
        self.depth -= 1;
        result
    }

    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn bracketed<T>(&mut self, rule: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.expect("(")?;
        let inner = rule(self)?;
        self.expect(")").map(|()| inner)
    }

    /// In brackets. It may be empty.
    pub fn bracketed_list<T>(&mut self, item: impl FnMut(&mut Self) -> Checked<T>) -> Checked<Vec<T>> {
        self.bracketed(|it| if it.is(")") { Ok(Vec::new()) } else { it.list(item) })
    }

    /// The rule, if `phrase` comes first.
    pub fn after<T>(
        &mut self,
        phrase: &str,
        rule: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<Option<T>> {
        self.eat(phrase).then(|| rule(self)).transpose()
    }

    pub fn is_name(&self) -> bool {
        match self.peek() {
            Token::Word(word) => !RESERVED.split(' ').any(|it| it.eq_ignore_ascii_case(word)),
            other => matches!(other, Token::Quoted(_)),
        }
    }

    pub fn name(&mut self) -> Checked<Name> {
        match self.peek() {
            Token::Word(_) if !self.is_name() => self.expected("a name (a reserved word needs backticks)"),
            _ => self.word(),
        }
    }

    /// A name where even a reserved word can be nothing else.
    pub fn word(&mut self) -> Checked<Name> {
        let (Token::Word(text) | Token::Quoted(text)) = self.peek() else { return self.expected("a name") };
        let name = Name { text: text.clone(), place: self.place() };
        self.next += 1;
        Ok(name)
    }

    /// In brackets, if there are any.
    pub fn names(&mut self) -> Checked<Vec<Name>> {
        if self.is("(") { self.bracketed(|it| it.list(Self::name)) } else { Ok(Vec::new()) }
    }

    /// Of a table or a view.
    pub fn table_name(&mut self) -> Checked<Name> {
        let mut parts = vec![self.name()?];
        while self.eat(".") {
            parts.push(self.word()?);
        }
        let name = parts.remove(parts.len() - 1);
        match Vec::from_iter(parts.iter().map(|it| it.text.as_str()))[..] {
            [] | ["default_database"] | ["default_catalog", "default_database"] => Ok(name),
            _ => parts[0].place.refuse(
                "there are no catalogs or databases; create the table in the script, under a plain name",
            ),
        }
    }

    pub fn text(&mut self) -> Checked<String> {
        let Token::Text(text) = self.peek().clone() else { return self.expected("a text in single quotes") };
        self.next += 1;
        Ok(text)
    }

    pub fn count<T: std::str::FromStr>(&mut self) -> Checked<T> {
        let count = if let Token::Number(digits) = self.peek() { digits.parse().ok() } else { None };
        count.map_or_else(|| self.expected("a whole number of a usual size"), Ok).inspect(|_| self.next += 1)
    }

    pub fn pair(&mut self) -> Checked<Pair> {
        let key = Name { place: self.place(), text: self.text()? };
        self.expect("=")?;
        Ok(Pair { key, value: self.text()? })
    }

    /// The options of the hints that come next. Any other hint is refused.
    pub fn hints(&mut self, takes_options: bool) -> Checked<Vec<Pair>> {
        if !self.eat("/*+") {
            return Ok(Vec::new());
        }
        let options = self.list(|it| {
            let hint = it.word()?;
            match hint.text.to_uppercase().as_str() {
                "OPTIONS" if takes_options => it.bracketed_list(Self::pair),
                "OPTIONS" => hint.place.refuse("the hint `OPTIONS` must stand right after a table's name"),
                "STATE_TTL" => {
                    hint.place.refuse("the hint `STATE_TTL` is not supported; set `table.exec.state.ttl`")
                }
                other => {
                    hint.place.refuse(format_args!("the hint `{}` is not supported; remove it", shown(other)))
                }
            }
        })?;
        self.expect("*/").map(|()| options.concat())
    }
}
