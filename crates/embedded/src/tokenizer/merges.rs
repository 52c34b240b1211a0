//! Byte-pair encoding of one word.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::Token;

/// For each pair that may join, its rank and what it becomes.
pub struct Merges(pub HashMap<(Token, Token), (usize, Token)>);

struct Symbol {
    /// `None` once it has joined its left neighbour.
    token: Option<Token>,
    previous: usize,
    next: usize,
}

impl Merges {
    /// Joins neighbours, lowest rank first. A heap keeps a very long word from taking quadratic time.
    pub fn apply(&self, word: Vec<Token>) -> impl Iterator<Item = Token> {
        let link = |(at, token): (usize, _)| Symbol {
            token: Some(token),
            previous: at.wrapping_sub(1),
            next: at + 1,
        };
        let mut symbols: Vec<_> = word.into_iter().enumerate().map(link).collect();
        let candidate = |symbols: &[Symbol], at: usize| {
            let left = symbols.get(at)?;
            let &(rank, joined) = self.0.get(&(left.token?, symbols.get(left.next)?.token?))?;
            Some(Reverse((rank, at, joined)))
        };
        let mut heap: BinaryHeap<_> = (0..symbols.len()).filter_map(|at| candidate(&symbols, at)).collect();
        while let Some(best @ Reverse((_, at, joined))) = heap.pop() {
            if candidate(&symbols, at) != Some(best) {
                continue;
            }
            let right = symbols[at].next;
            let after = symbols[right].next;
            symbols[right].token = None;
            (symbols[at].token, symbols[at].next) = (Some(joined), after);
            if let Some(after) = symbols.get_mut(after) {
                after.previous = at;
            }
            heap.extend([symbols[at].previous, at].into_iter().filter_map(|at| candidate(&symbols, at)));
        }
        symbols.into_iter().filter_map(|symbol| symbol.token)
    }
}
