//! A loaded model.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use mm_model::{Delta, End, Usage};

use crate::chat::{Chat, Conversation};
use crate::checkpoint::Checkpoint;
use crate::error::{Error, ErrorKind, Result, unusable};
use crate::grammar::Grammars;
use crate::job::Job;
use crate::network::{Memory, Network};
use crate::options::Options;
use crate::prose::THOUGHT_START;
use crate::sampler::Sampling;
use crate::source::Files;
use crate::tokenizer::{Token, Tokenizer};
use crate::writer::Writer;

pub struct Engine {
    pub network: Network,
    pub tokenizer: Arc<Tokenizer>,
    pub chat: Chat,
    /// The tokens that end a reply; at least one.
    pub stops: Vec<Token>,
    pub sampling: Sampling,
    /// The longest context that the model was trained on.
    pub context: usize,
    grammars: OnceLock<Result<Grammars>>,
}

impl Engine {
    pub fn load(files: &Files, prepared: &Path, job: &Job) -> Result<Self> {
        let checkpoint = Checkpoint::read(&files.folder, &files.weights)?;
        job.check()?;
        let tokenizer = Arc::new(Tokenizer::new(&checkpoint.vocabulary)?);
        // Some files name only the token that ends a document, and not the one that ends a turn.
        let named = [&checkpoint.chat.eos, "<|im_end|>", "<|eot_id|>", "<|endoftext|>"];
        let mut stops: Vec<_> = named.into_iter().filter_map(|name| tokenizer.marker(name)).collect();
        stops.extend(
            checkpoint.chat.stops.iter().filter(|&&stop| (stop as usize) < tokenizer.spellings().len()),
        );
        if stops.is_empty() {
            return Err(unusable("its files name no token that ends a reply"));
        }
        Ok(Self {
            chat: Chat::new(&checkpoint.chat)?,
            network: Network::load(&checkpoint, prepared, job)?,
            tokenizer,
            stops,
            sampling: checkpoint.sampling,
            context: checkpoint.shape.context,
            grammars: OnceLock::new(),
        })
    }

    /// Built at the first tool call.
    pub fn grammars(&self) -> Result<&Grammars> {
        let grammars = self.grammars.get_or_init(|| Grammars::new(self.tokenizer.clone(), self.stops[0]));
        grammars.as_ref().map_err(Error::clone)
    }

    pub fn answer(
        &self,
        conversation: &Conversation,
        options: &Options,
        memory: &mut Memory,
        job: &Job,
        emit: &dyn Fn(Delta),
    ) -> Result<End> {
        let thinking =
            if conversation.required().is_some() { Some(false) } else { options.extra.enable_thinking };
        let text = self.chat.render(conversation, thinking, &self.tokenizer)?;
        let context = options.context_within(self.context);
        let prompt = self.fit(&text, context, options.max_tokens)?;
        let cached = memory.rewind_for(&prompt);
        let room = options.max_tokens.min(context - prompt.len());

        let mut writer = Writer::new(self, memory, job, options, &prompt[cached..], room);
        let finish = writer.reply(conversation, text.trim_end().ends_with(THOUGHT_START), emit)?;
        let usage =
            Usage { input: prompt.len() as u64, output: writer.written as u64, cached: cached as u64 };
        Ok(End { calls: writer.calls, replay: None, finish, usage })
    }

    /// Encodes the prompt, if it leaves a reply some room.
    fn fit(&self, text: &str, context: usize, max_tokens: usize) -> Result<Vec<Token>> {
        let limit = context.saturating_sub(max_tokens.min(context / 16).max(1));
        let longest_token = self.tokenizer.spellings().iter().map(Vec::len).fold(64, usize::max);
        let may_fit = text.len() / longest_token <= limit;
        match may_fit.then(|| self.tokenizer.encode(text, limit)).transpose()? {
            Some(prompt) if prompt.is_empty() => Err(unusable("the chat template gave an empty prompt")),
            Some(prompt) if prompt.len() <= limit => Ok(prompt),
            _ => {
                let message =
                    format!("the request is over {limit} tokens, too long for a context of {context}");
                Err(Error::new(ErrorKind::ContextOverflow, message))
            }
        }
    }
}
