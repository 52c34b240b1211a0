//! Writes one reply, token by token: freely at first, and under a grammar once a tool call opens.

use llguidance::Matcher;
use mm_model::{Delta, Finish, ToolCall, ToolSpec};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::chat::{CALL_END, CALL_START, Conversation, Dialect};
use crate::engine::Engine;
use crate::error::{Result, failed};
use crate::job::Job;
use crate::network::Memory;
use crate::options::Options;
use crate::prose::{Prose, THOUGHT_END};
use crate::sampler::Sampling;
use crate::tokenizer::Token;

pub struct Writer<'a> {
    pub calls: Vec<ToolCall>,
    /// How many tokens the reply has.
    pub written: usize,
    engine: &'a Engine,
    memory: &'a mut Memory,
    job: &'a Job,
    sampling: Sampling,
    random: fastrand::Rng,
    /// Tokens that the network has yet to read. Those that a grammar dictates pile up, and are read at once.
    unread: Vec<Token>,
    room: usize,
}

impl<'a> Writer<'a> {
    pub fn new(
        engine: &'a Engine,
        memory: &'a mut Memory,
        job: &'a Job,
        options: &Options,
        unread: &[Token],
        room: usize,
    ) -> Self {
        let sampling = options.sampling_over(engine.sampling);
        let random = options.extra.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
        Self {
            calls: Vec::new(),
            written: 0,
            engine,
            memory,
            job,
            sampling,
            random,
            unread: unread.to_vec(),
            room,
        }
    }

    /// `thinking` says that the prompt has opened a thought.
    pub fn reply(
        &mut self,
        conversation: &Conversation,
        thinking: bool,
        emit: &dyn Fn(Delta),
    ) -> Result<Finish> {
        let Some(tool) = conversation.required() else {
            let mut prose = Prose::new(thinking, !conversation.tools.is_empty());
            let finish = self.freely(&self.engine.chat.offered(&conversation.tools), &mut prose, emit)?;
            prose.finish(emit);
            return Ok(finish);
        };
        if thinking {
            self.dictate(THOUGHT_END)?;
        }
        self.dictate(CALL_START)?;
        self.call(self.engine.grammars()?.calls(&[tool], self.engine.chat.dialect, true)?, "")
    }

    fn freely(&mut self, tools: &[&ToolSpec], prose: &mut Prose, emit: &dyn Fn(Delta)) -> Result<Finish> {
        let dialect = self.engine.chat.dialect;
        while self.written < self.room {
            let logits = self.logits()?;
            let token = self.pick(&logits)?;
            let spelling = self.write(&[token]);
            if self.engine.stops.contains(&token) {
                return Ok(Finish::Stop);
            }
            if let Some(begun) = prose.push(&spelling, emit) {
                let finish = self.call(self.engine.grammars()?.calls(tools, dialect, false)?, &begun)?;
                if finish == Finish::Length || dialect == Dialect::Prompted {
                    return Ok(finish);
                }
                self.dictate(CALL_END)?;
            }
        }
        Ok(Finish::Length)
    }

    /// Writes what follows an opening tag, whose token may have run on into `begun`. A cut call is dropped.
    fn call(&mut self, mut grammar: Matcher, begun: &str) -> Result<Finish> {
        let begun = self.engine.tokenizer.encode_plain(begun)?;
        let accepted = grammar.try_consume_tokens(&begun).map_err(failed)?;
        let mut text = self.spell(&begun[..accepted]);
        while !grammar.is_stopped() {
            let mut tokens = grammar.compute_ff_tokens();
            if self.written + tokens.len().max(1) > self.room {
                return Ok(Finish::Length);
            }
            if tokens.is_empty() {
                tokens.push(self.pick_within(&mut grammar)?);
            }
            grammar.consume_tokens(&tokens).map_err(failed)?;
            text.extend(self.write(&tokens));
        }
        self.calls.extend(parse_calls(&String::from_utf8_lossy(&text)).map_err(failed)?);
        Ok(Finish::Stop)
    }

    /// Checking one token is far cheaper than checking all, and the first choice is usually allowed.
    fn pick_within(&mut self, grammar: &mut Matcher) -> Result<Token> {
        let mut logits = self.logits()?;
        let choice = self.pick(&logits)?;
        if !self.spell(&[choice]).is_empty() && grammar.validate_tokens(&[choice]).map_err(failed)? == 1 {
            return Ok(choice);
        }
        let allowed = grammar.compute_mask().map_err(failed)?;
        for (_, logit) in (0..).zip(&mut logits).filter(|&(token, _)| !allowed.is_allowed(token)) {
            *logit = f32::NEG_INFINITY;
        }
        self.pick(&logits)
    }

    fn pick(&mut self, logits: &[f32]) -> Result<Token> {
        self.sampling.pick(logits, &mut self.random).ok_or_else(|| failed("the model has no token to write"))
    }

    fn logits(&mut self) -> Result<Vec<f32>> {
        let mut logits =
            self.engine.network.read(&std::mem::take(&mut self.unread), self.memory, self.job)?;
        // The network's vocabulary may be padded beyond the tokenizer's.
        logits.truncate(self.engine.tokenizer.spellings().len());
        Ok(logits)
    }

    fn dictate(&mut self, tag: &str) -> Result<()> {
        let tokenizer = &self.engine.tokenizer;
        self.write(
            &tokenizer.marker(tag).map_or_else(|| tokenizer.encode_plain(tag), |token| Ok(vec![token]))?,
        );
        Ok(())
    }

    /// Adds `tokens` to the reply, and spells them.
    fn write(&mut self, tokens: &[Token]) -> Vec<u8> {
        self.written += tokens.len();
        self.unread.extend(tokens);
        self.spell(tokens)
    }

    fn spell(&self, tokens: &[Token]) -> Vec<u8> {
        tokens.iter().flat_map(|&token| &self.engine.tokenizer.spellings()[token as usize]).copied().collect()
    }
}

/// Reads one call, or a list of them and the closing tag.
fn parse_calls(text: &str) -> serde_json::Result<Vec<ToolCall>> {
    #[derive(Deserialize)]
    struct Written {
        name: String,
        arguments: Box<RawValue>,
    }
    let calls: Vec<Written> = match text.strip_suffix(CALL_END) {
        Some(list) => serde_json::from_str(list)?,
        None => vec![serde_json::from_str(text)?],
    };
    Ok(calls.into_iter().map(|call| ToolCall::written(call.name, call.arguments.get())).collect())
}
