//! Text to values, strictly by RFC 8259.

use super::{Object, Value};

/// The library's limit. It bounds the recursion of everything that walks a value.
const MAX_DEPTH: usize = 128;

/// A failure says what was expected at the reader's position.
type Expected<T> = Result<T, &'static str>;

pub fn document(text: &str) -> Result<Value, String> {
    let mut reader = Reader { rest: text };
    let value = reader.value(0).and_then(|value| {
        reader.skip_space();
        if reader.rest.is_empty() { Ok(value) } else { Err("the end") }
    });
    value.map_err(|expected| {
        format!("expected {expected} at byte {}", text.len() - reader.rest.len())
    })
}

struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn value(&mut self, depth: usize) -> Expected<Value> {
        self.skip_space();
        if depth == MAX_DEPTH && self.rest.starts_with(['[', '{']) {
            Err("less nesting")
        } else if self.eat("[") {
            self.items("]", |reader| reader.value(depth + 1)).map(Value::List)
        } else if self.eat("{") {
            self.items("}", |reader| reader.member(depth + 1)).map(Object).map(Value::Object)
        } else if self.rest.starts_with('"') {
            self.string().map(Value::String)
        } else if self.eat("true") {
            Ok(Value::Bool(true))
        } else if self.eat("false") {
            Ok(Value::Bool(false))
        } else if self.eat("null") {
            Ok(Value::Null)
        } else if self.rest.starts_with(|c: char| c == '-' || c.is_ascii_digit()) {
            self.number()
        } else {
            Err("a value")
        }
    }

    fn items<T>(
        &mut self,
        close: &str,
        item: impl Fn(&mut Self) -> Expected<T>,
    ) -> Expected<Vec<T>> {
        let mut items = Vec::new();
        self.skip_space();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err("a comma or a closing bracket");
            }
            items.push(item(self)?);
            self.skip_space();
        }
        Ok(items)
    }

    fn member(&mut self, depth: usize) -> Expected<(String, Value)> {
        self.skip_space();
        let key = self.string()?;
        self.skip_space();
        self.require(":", "a colon")?;
        Ok((key, self.value(depth)?))
    }

    fn number(&mut self) -> Expected<Value> {
        let start = self.rest;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            if !self.eat("+") {
                self.eat("-");
            }
            self.digits()?;
        }
        Ok(Value::Number(start[..start.len() - self.rest.len()].to_owned()))
    }

    fn digits(&mut self) -> Expected<()> {
        if self.take_while(|c| c.is_ascii_digit()).is_empty() { Err("a digit") } else { Ok(()) }
    }

    fn string(&mut self) -> Expected<String> {
        self.require("\"", "a string")?;
        let mut text = String::new();
        loop {
            text += self.take_while(|c| c >= ' ' && c != '"' && c != '\\');
            if self.eat("\"") {
                return Ok(text);
            }
            self.require("\\", "a closing quote")?;
            text.push(self.escape()?);
        }
    }

    /// What follows a backslash.
    fn escape(&mut self) -> Expected<char> {
        const SHORT: [(&str, char); 8] = [
            ("\"", '"'),
            ("\\", '\\'),
            ("/", '/'),
            ("b", '\u{8}'),
            ("f", '\u{c}'),
            ("n", '\n'),
            ("r", '\r'),
            ("t", '\t'),
        ];
        if let Some((_, meaning)) = SHORT.into_iter().find(|(letter, _)| self.eat(letter)) {
            return Ok(meaning);
        }
        self.require("u", "an escape")?;
        let first = self.code_unit()?;
        if let Some(character) = char::from_u32(first.into()) {
            return Ok(character);
        }
        self.require("\\u", "a surrogate pair")?;
        let pair = [first, self.code_unit()?];
        char::decode_utf16(pair).next().and_then(Result::ok).ok_or("a surrogate pair")
    }

    fn code_unit(&mut self) -> Expected<u16> {
        let digits = self.rest.get(..4).filter(|digits| !digits.starts_with('+'));
        let unit = digits.and_then(|digits| u16::from_str_radix(digits, 16).ok());
        let unit = unit.ok_or("four hexadecimal digits")?;
        self.rest = &self.rest[4..];
        Ok(unit)
    }

    fn skip_space(&mut self) {
        self.take_while(|c| matches!(c, ' ' | '\t' | '\n' | '\r'));
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let end = self.rest.find(|c| !belongs(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn require(&mut self, text: &str, name: &'static str) -> Expected<()> {
        if self.eat(text) { Ok(()) } else { Err(name) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_numbers_survive() {
        let text = r#"{"z": [1.0, -0, 1E+400, 99999999999999999999], "": [{}, null, true, false]}"#;
        assert_eq!(document(text).unwrap().to_string(), text);
        assert_eq!(document(" {\t\"a\"\r\n:[ 1 ,2 ] } ").unwrap().to_string(), r#"{"a": [1, 2]}"#);
    }

    #[test]
    fn escapes_are_read() {
        let read = document(r#""\"\\\/\b\f\n\r\t\u0000\u00e9\uD83D\ude00月""#).unwrap();
        assert_eq!(read, Value::from("\"\\/\u{8}\u{c}\n\r\t\0é😀月"));
    }

    #[test]
    fn what_is_not_json_is_refused() {
        let structures =
            ["", "[", "[1,]", "[,1]", "[1 2]", "[}", "{1: 2}", r#"{"a" 1}"#, "{}, 1", "tru"];
        let numbers = ["01", "-", "+1", "1.", ".5", "1e", "1e+-1", "NaN"];
        let strings = ["\"a", "\"\n\"", r#""\x""#, r#""\u12""#, r#""\u+123""#, r#""\u123é""#];
        let surrogates = [r#""\ud800""#, r#""\ud800\u0041""#, r#""\udc00\ud800""#];
        for text in [&structures[..], &numbers, &strings, &surrogates].concat() {
            assert!(document(text).is_err(), "{text}");
        }
        assert_eq!(document(r#"{"a": 1,}"#).unwrap_err(), "expected a string at byte 8");
    }

    #[test]
    fn depth_is_bounded() {
        let nested = |depth| document(&("[".repeat(depth) + &"]".repeat(depth)));
        assert!(nested(MAX_DEPTH).is_ok());
        assert!(nested(MAX_DEPTH + 1).is_err());
        assert!(nested(1_000_000).is_err());
    }
}
