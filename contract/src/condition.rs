//! A rule's condition: sensors joined by and, or and not, in fuzzy logic.

use std::iter::Peekable;
use std::str::SplitWhitespace;

use whyslow_userfile::unknown;

const DEEPEST: usize = 32;
const LONGEST_TEXT: usize = 1024;
pub(crate) const KEYWORDS: [&str; 3] = ["and", "or", "not"];

/// How far something is violated, from 0 to 1: at least, and at most. With no reading, it may be anything.
pub(crate) type Degree = [f64; 2];
pub(crate) const UNKNOWN: Degree = [0.0, 1.0];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Condition {
    Sensor(usize),
    Not(Box<Self>),
    And(Box<[Self; 2]>),
    Or(Box<[Self; 2]>),
}

impl Condition {
    pub(crate) fn parse(text: &str, sensors: &[&str]) -> Result<Self, String> {
        if text.len() > LONGEST_TEXT {
            return Err(format!("a condition may have at most {LONGEST_TEXT} characters; split the rule"));
        }
        let spaced = text.replace('(', " ( ").replace(')', " ) ");
        let mut parser = Parser { words: spaced.split_whitespace().peekable(), sensors };
        let condition = parser.either(0)?;
        match parser.words.next() {
            None => Ok(condition),
            Some(")") => Err("a closing bracket has no opening one".into()),
            Some(word) => Err(format!("`{word}` is out of place; join sensors with and, or and not")),
        }
    }

    pub(crate) fn degree(&self, sensors: &[Degree]) -> Degree {
        let join = |pair: &[Self; 2], pick: fn(f64, f64) -> f64| {
            let [a, b] = pair.each_ref().map(|part| part.degree(sensors));
            [pick(a[0], b[0]), pick(a[1], b[1])]
        };
        match self {
            Self::Sensor(index) => sensors[*index],
            Self::Not(inner) => {
                let [least, most] = inner.degree(sensors);
                [1.0 - most, 1.0 - least]
            }
            Self::And(pair) => join(pair, f64::min),
            Self::Or(pair) => join(pair, f64::max),
        }
    }

    /// Each once, in the order of their mention.
    pub(crate) fn sensors(&self) -> Vec<usize> {
        match self {
            Self::Sensor(index) => vec![*index],
            Self::Not(inner) => inner.sensors(),
            Self::And(pair) | Self::Or(pair) => {
                let [first, mut second] = pair.each_ref().map(Self::sensors);
                second.retain(|index| !first.contains(index));
                [first, second].concat()
            }
        }
    }
}

struct Parser<'a> {
    words: Peekable<SplitWhitespace<'a>>,
    sensors: &'a [&'a str],
}

impl Parser<'_> {
    fn take(&mut self, wanted: &str) -> bool {
        self.words.next_if(|word| word.eq_ignore_ascii_case(wanted)).is_some()
    }

    fn either(&mut self, depth: usize) -> Result<Condition, String> {
        let mut condition = self.both(depth)?;
        while self.take("or") {
            condition = Condition::Or(Box::new([condition, self.both(depth)?]));
        }
        Ok(condition)
    }

    fn both(&mut self, depth: usize) -> Result<Condition, String> {
        let mut condition = self.single(depth)?;
        while self.take("and") {
            condition = Condition::And(Box::new([condition, self.single(depth)?]));
        }
        Ok(condition)
    }

    fn single(&mut self, depth: usize) -> Result<Condition, String> {
        if depth > DEEPEST {
            Err(format!("a condition may nest at most {DEEPEST} deep"))
        } else if self.take("not") {
            Ok(Condition::Not(Box::new(self.single(depth + 1)?)))
        } else if self.take("(") {
            let inner = self.either(depth + 1)?;
            if self.take(")") { Ok(inner) } else { Err("an opening bracket has no closing one".into()) }
        } else {
            let word = self.words.next().ok_or("the condition ends where a sensor's name should be")?;
            let index = self.sensors.iter().position(|name| name.eq_ignore_ascii_case(word));
            index.map(Condition::Sensor).ok_or_else(|| unknown("sensor", word, self.sensors))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn degree(text: &str) -> Result<Degree, String> {
        Condition::parse(text, &["a", "b", "lost"]).map(|it| it.degree(&[[0.25; 2], [0.5, 0.75], UNKNOWN]))
    }

    #[test]
    fn not_binds_before_and_and_that_before_or() {
        assert_eq!(degree("b or a and NOT b"), Ok([0.5, 0.75]));
        assert_eq!(degree("(b or a)and not(B)"), Ok([0.25, 0.5]));
    }

    #[test]
    fn a_sensor_with_no_reading_proves_nothing_either_way() {
        assert_eq!(
            [degree("not lost"), degree("b or lost"), degree("b and lost")],
            [UNKNOWN, [0.5, 1.0], [0.0, 0.75]].map(Ok)
        );
    }

    #[test]
    fn mistakes_are_named() {
        let deep = "(".repeat(500);
        let cases = [
            ("a b", "out of place"),
            ("(a", "no closing"),
            ("a)", "no opening"),
            ("a and", "ends where"),
            ("lots", "`lost`?"),
            (&deep, "nest"),
        ];
        for (text, said) in cases {
            assert!(degree(text).unwrap_err().contains(said), "{text}: {:?}", degree(text));
        }
    }
}
