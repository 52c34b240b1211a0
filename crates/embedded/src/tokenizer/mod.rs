//! Text to tokens and back, by byte-pair encoding.

mod merges;
pub mod patterns;

use std::borrow::Cow;
use std::collections::HashMap;

use fancy_regex::Regex;
use icu_normalizer::ComposingNormalizerBorrowed;

use self::merges::Merges;
use crate::error::{Result, failed, unusable};

pub type Token = u32;

/// Breaks up the name of a marker in quoted text. It is a Unicode noncharacter, and never reaches the model.
const BREAK: char = '\u{FDD0}';

/// A tokenizer, as a model's files describe it.
pub struct Vocabulary {
    /// By token.
    pub pieces: Vec<(String, Kind)>,
    /// The pairs that may join, the most eager first.
    pub merges: Vec<(String, String)>,
    pub alphabet: Alphabet,
    /// Whether a word that is itself a piece skips merging.
    pub whole_words: bool,
    /// Whether text is first put in Unicode's form NFC.
    pub compose: bool,
    /// Patterns that cut text into words, one after the other.
    pub splits: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Ordinary,
    /// A marker that is part of the reply's text, such as Qwen's `<think>`.
    Added,
    /// A marker that is not, such as `<|im_start|>`.
    Control,
}

/// How pieces spell text.
#[derive(Clone, Copy)]
pub enum Alphabet {
    /// GPT-2's: a printable character for each byte.
    Bytes,
    /// SentencePiece's: `▁` for a space, and `<0x0A>` for a byte of a character that has no piece.
    Characters(LeadingSpace),
}

/// Which stretches of text between markers get a space put before them.
#[derive(Clone, Copy)]
pub enum LeadingSpace {
    Never,
    First,
    IfMissing,
    Always,
}

pub struct Tokenizer {
    /// What each token adds to a reply.
    spellings: Vec<Vec<u8>>,
    /// The ordinary tokens.
    by_spelling: HashMap<Vec<u8>, Token>,
    /// The token that stands for each byte. A vocabulary may lack those that its training never met.
    by_byte: [Option<Token>; 256],
    /// Longest first.
    markers: Vec<(String, Token)>,
    starts_marker: [bool; 256],
    merges: Merges,
    splits: Vec<Regex>,
    alphabet: Alphabet,
    whole_words: bool,
    compose: bool,
}

impl Tokenizer {
    pub fn new(vocabulary: &Vocabulary) -> Result<Self> {
        let &Vocabulary { alphabet, whole_words, compose, .. } = vocabulary;
        let (mut spellings, mut markers) = (Vec::new(), Vec::new());
        let (mut by_piece, mut by_spelling, mut by_byte) = (HashMap::new(), HashMap::new(), [None; 256]);
        for (token, (piece, kind)) in (0..).zip(&vocabulary.pieces) {
            let spelling = match kind {
                Kind::Ordinary => alphabet.spell(piece),
                Kind::Added => piece.clone().into_bytes(),
                Kind::Control => Vec::new(),
            };
            if *kind == Kind::Ordinary {
                by_piece.insert(piece.as_str(), token);
                if let [byte] = spelling[..] {
                    by_byte[usize::from(byte)] = Some(token);
                }
                if fallback_byte(piece).is_none() {
                    by_spelling.insert(spelling.clone(), token);
                }
            } else if !piece.is_empty() {
                markers.push((piece.clone(), token));
            }
            spellings.push(spelling);
        }
        markers.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let mut starts_marker = [false; 256];
        markers.iter().for_each(|(name, _)| starts_marker[usize::from(name.as_bytes()[0])] = true);

        let merges = vocabulary.merges.iter().enumerate().filter_map(|(rank, (left, right))| {
            let token = |piece: &str| by_piece.get(piece).copied();
            Some(((token(left)?, token(right)?), (rank, token(&format!("{left}{right}"))?)))
        });
        let merges = Merges(merges.collect());
        let compile = |pattern: &String| {
            Regex::new(pattern)
                .map_err(|cause| unusable(format!("the tokenizer's pattern {pattern}: {cause}")))
        };
        let splits = vocabulary.splits.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self {
            spellings,
            by_spelling,
            by_byte,
            markers,
            starts_marker,
            merges,
            splits,
            alphabet,
            whole_words,
            compose,
        })
    }

    /// What each token adds to a reply: nothing for a control token, and maybe only part of a character.
    pub fn spellings(&self) -> &[Vec<u8>] {
        &self.spellings
    }

    pub fn marker(&self, name: &str) -> Option<Token> {
        self.markers.iter().find(|(marker, _)| marker == name).map(|&(_, token)| token)
    }

    /// Makes `text` safe to put in a prompt: what looks like a marker in it will be encoded as plain text.
    pub fn quote(&self, text: &str) -> String {
        let mut quoted = String::with_capacity(text.len());
        for (at, character) in text.char_indices() {
            quoted.push(character);
            // Some vocabularies add runs of white space, which carry no authority.
            if !character.is_whitespace() && self.marker_at(&text[at..]).is_some() {
                quoted.push(BREAK);
            }
        }
        quoted
    }

    /// Encodes a prompt, in which markers count. Stops soon after `limit` tokens.
    pub fn encode(&self, prompt: &str, limit: usize) -> Result<Vec<Token>> {
        let (mut tokens, mut start) = (Vec::new(), 0);
        for (at, _) in prompt.char_indices() {
            if let Some((name, token)) = self.marker_at(&prompt[at..]).filter(|_| at >= start) {
                self.encode_stretch(&prompt[start..at], limit, &mut tokens)?;
                tokens.push(*token);
                start = at + name.len();
            }
        }
        self.encode_stretch(&prompt[start..], limit, &mut tokens)?;
        Ok(tokens)
    }

    /// Encodes exactly `text`, as part of a reply under way.
    pub fn encode_plain(&self, text: &str) -> Result<Vec<Token>> {
        let mut tokens = Vec::new();
        self.encode_words(text, &self.splits, usize::MAX, &mut tokens).map(|()| tokens)
    }

    fn marker_at(&self, text: &str) -> Option<&(String, Token)> {
        text.bytes().next().filter(|&first| self.starts_marker[usize::from(first)])?;
        self.markers.iter().find(|(name, _)| text.starts_with(name))
    }

    fn encode_stretch(&self, text: &str, limit: usize, tokens: &mut Vec<Token>) -> Result<()> {
        let mut text = text.replace(BREAK, "");
        let spaced = match self.alphabet {
            Alphabet::Bytes | Alphabet::Characters(LeadingSpace::Never) => false,
            Alphabet::Characters(LeadingSpace::First) => tokens.is_empty() && !text.starts_with(' '),
            Alphabet::Characters(LeadingSpace::IfMissing) => !text.starts_with(' '),
            Alphabet::Characters(LeadingSpace::Always) => true,
        };
        if spaced && !text.is_empty() {
            text.insert(0, ' ');
        }
        let text = if self.compose {
            ComposingNormalizerBorrowed::new_nfc().normalize(&text)
        } else {
            Cow::from(&text)
        };
        self.encode_words(&text, &self.splits, limit, tokens)
    }

    fn encode_words(
        &self,
        text: &str,
        splits: &[Regex],
        limit: usize,
        tokens: &mut Vec<Token>,
    ) -> Result<()> {
        if text.is_empty() || tokens.len() > limit {
            return Ok(());
        }
        let Some((split, finer)) = splits.split_first() else {
            match self.by_spelling.get(text.as_bytes()).filter(|_| self.whole_words) {
                Some(&token) => tokens.push(token),
                None => tokens.extend(self.merges.apply(self.letters(text))),
            }
            return Ok(());
        };
        let mut start = 0;
        for word in split.find_iter(text) {
            let word = word.map_err(failed)?;
            self.encode_words(&text[start..word.start()], finer, limit, tokens)?;
            self.encode_words(word.as_str(), finer, limit, tokens)?;
            start = word.end();
            if tokens.len() > limit {
                break;
            }
        }
        self.encode_words(&text[start..], finer, limit, tokens)
    }

    /// The tokens that merging starts from.
    fn letters(&self, word: &str) -> Vec<Token> {
        let mut letters = Vec::with_capacity(word.len());
        for character in word.split_inclusive(|_| true).map(str::as_bytes) {
            match (self.alphabet, self.by_spelling.get(character)) {
                (Alphabet::Characters(_), Some(&token)) => letters.push(token),
                _ => letters.extend(character.iter().filter_map(|&byte| self.by_byte[usize::from(byte)])),
            }
        }
        letters
    }
}

impl Alphabet {
    fn spell(self, piece: &str) -> Vec<u8> {
        match (self, fallback_byte(piece)) {
            // Printable bytes stand for themselves; the rest are numbered from U+0100.
            (Self::Bytes, _) => (piece.chars().map(u32::from))
                .map(|code| match code {
                    0x100..=0x120 => (code - 0x100) as u8,
                    0x121..=0x142 => (code - 0x121 + 0x7f) as u8,
                    0x143 => 0xad,
                    _ => code as u8,
                })
                .collect(),
            (Self::Characters(_), Some(byte)) => vec![byte],
            (Self::Characters(_), None) => piece.replace('▁', " ").into_bytes(),
        }
    }
}

fn fallback_byte(piece: &str) -> Option<u8> {
    u8::from_str_radix(piece.strip_prefix("<0x")?.strip_suffix('>')?, 16).ok()
}
