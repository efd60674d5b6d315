//! Finding functions and variables by the names that people type.

use whyslow_symbols::Symbols;
use wildmatch::WildMatch;

use crate::{Program, Routine};

const MOST_SUGGESTIONS: usize = 3;
/// Of the Damerau-Levenshtein similarity, which runs from 0 to 1.
const LEAST_SIMILARITY: f64 = 0.55;

/// A global or static variable. Thread-local ones have no address, and are not found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Variable {
    pub address: u64,
    pub size: u64,
}

impl Program {
    /// The functions with that name or symbol. Failing that, those that it matches as a glob (`*` and `?`), or else
    /// those that have it with their scopes or template arguments left out: `relax` for `geo::Grid<double>::relax`.
    pub fn matching(&self, pattern: &str) -> Vec<&Routine> {
        let glob = WildMatch::new(pattern);
        let with_name = |is_wanted: &dyn Fn(&str) -> bool| {
            let is_alias = |symbol: &String| is_wanted(symbol) || is_wanted(&self.symbols().demangle(symbol));
            let matches = |function: &&Routine| {
                is_wanted(&function.name)
                    || function.symbols.first().is_some_and(|symbol| is_wanted(symbol))
                    || function.symbols.iter().skip(1).any(is_alias)
            };
            Some(self.functions().iter().filter(matches).collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        with_name(&|name| name == pattern)
            .or_else(|| pattern.contains(['*', '?']).then(|| with_name(&|name| glob.matches(name))).flatten())
            .or_else(|| with_name(&|name| is_short_for(pattern, name)))
            .unwrap_or_default()
    }

    /// The few names that are most like `name`, likeliest first.
    pub fn nearest_names(&self, name: &str) -> Vec<String> {
        let wanted = name.to_lowercase();
        let similarity = |candidate: &str| {
            let whole = without_arguments(candidate).to_lowercase();
            let spellings = [&*whole, whole.rsplit("::").next().unwrap_or_default()];
            let comparable = spellings.into_iter().filter(|spelling| spelling.len() <= 2 * wanted.len());
            let typo = comparable.map(|spelling| strsim::normalized_damerau_levenshtein(&wanted, spelling));
            typo.fold(if wanted.len() > 2 && whole.contains(&wanted) { LEAST_SIMILARITY } else { 0.0 }, f64::max)
        };
        let named = self.functions().iter().filter(|function| !function.symbols.is_empty());
        let mut scored: Vec<_> = named.map(|function| (similarity(&function.name), &function.name)).collect();
        scored.retain(|(score, _)| *score >= LEAST_SIMILARITY);
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then((a.1.len(), a.1).cmp(&(b.1.len(), b.1))));
        scored.dedup();
        scored.into_iter().take(MOST_SUGGESTIONS).map(|(_, name)| name.clone()).collect()
    }

    /// By its symbol or demangled name, or else by a name without scopes that only one variable has.
    pub fn variable(&self, name: &str) -> Option<Variable> {
        let symbols = Symbols::of_data(self.module());
        let mut shortened = Vec::new();
        for extent in symbols.extents() {
            let variable = Variable { address: extent.range.start, size: extent.range.end - extent.range.start };
            for symbol in symbols.names_at(variable.address) {
                let demangled = symbols.demangle(&symbol);
                if variable.size > 0 && (symbol == name || demangled == name) {
                    return Some(variable);
                }
                shortened.extend(is_short_for(name, &demangled).then_some(variable));
            }
        }
        shortened.dedup();
        shortened.pop().filter(|_| shortened.is_empty())
    }
}

fn is_short_for(short: &str, name: &str) -> bool {
    let is_tail = |name: &str| name.strip_suffix(short).is_some_and(|head| head.is_empty() || head.ends_with("::"));
    !short.is_empty() && (is_tail(name) || (name.contains('<') && is_tail(&without_arguments(name))))
}

/// Leaves out what is between angle brackets, but for those round the type of a Rust method: `<Grid>::relax`.
fn without_arguments(name: &str) -> String {
    let (mut plain, mut depth) = (String::new(), 0_usize);
    for letter in name.strip_prefix('<').unwrap_or(name).chars() {
        match letter {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 => plain.push(letter),
            _ => {}
        }
    }
    plain.trim_end_matches("::").to_owned()
}
