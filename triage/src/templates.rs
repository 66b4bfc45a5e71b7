//! Groups log lines into templates, after the Drain method: lines of the same length that share most of their words
//! belong together. So that no rare line is lost among frequent ones, a group with few variants keeps them apart, and
//! a group that is established takes no line that would change it.

use std::collections::HashMap;

use crate::mask::{ANY, mask};

const MOST_TEMPLATES: usize = 10_000;
const MOST_GROUPS_OF_A_LENGTH: usize = 400;
const MOST_VARIANTS: usize = 6;
const ESTABLISHED_AFTER: u64 = 50;
const LEAST_SHARED: f64 = 0.6;

pub type TemplateId = usize;
/// Lines are only ever grouped with those that have the same.
pub type Scope = (usize, u8);

struct Group {
    /// `None` where its lines differ.
    words: Vec<Option<String>>,
    variants: Vec<TemplateId>,
    lines: u64,
}

impl Group {
    fn is_merged(&self) -> bool {
        self.variants.len() > MOST_VARIANTS
    }
}

#[derive(Default)]
pub struct Templates {
    groups: Vec<Group>,
    by_length: HashMap<(Scope, usize), Vec<usize>>,
    by_text: HashMap<Scope, HashMap<String, TemplateId>>,
    /// Each variant's text and group. A scope's last resort has no group.
    variants: Vec<(String, Option<usize>)>,
    masked: String,
    /// How many lines had no room in a template of their own.
    pub overflow: u64,
}

impl Templates {
    /// Ids are handed out in order, from 0.
    pub fn add(&mut self, scope: Scope, text: &str) -> TemplateId {
        let mut masked = std::mem::take(&mut self.masked);
        mask(text, &mut masked);
        let known = self.by_text.get(&scope).and_then(|known| known.get(&masked)).copied();
        let id = known.unwrap_or_else(|| self.place(scope, &masked));
        if let Some(group) = self.variants[id].1 {
            self.groups[group].lines += 1;
        }
        self.masked = masked;
        id
    }

    fn place(&mut self, scope: Scope, masked: &str) -> TemplateId {
        let words: Vec<_> = masked.split(' ').collect();
        let alike = self.by_length.entry((scope, words.len())).or_default();
        let fit = |index: &usize| {
            let group = &self.groups[*index];
            let fixed = group.words.iter().zip(&words).filter_map(|(own, word)| Some(own.as_deref()? == *word));
            let (shared, all) = fixed.fold((0, 0), |(shared, all), is_same| (shared + usize::from(is_same), all + 1));
            let can_grow = group.lines < ESTABLISHED_AFTER && shared as f64 >= LEAST_SHARED * words.len() as f64;
            (shared == all || can_grow).then_some((shared == all, shared, *index))
        };
        let has_room = self.variants.len() < MOST_TEMPLATES;
        let index = match alike.iter().filter_map(fit).max() {
            Some((.., index)) if has_room || self.groups[index].is_merged() => index,
            None if has_room && alike.len() < MOST_GROUPS_OF_A_LENGTH => {
                alike.push(self.groups.len());
                let words = words.iter().map(|word| Some((*word).to_owned())).collect();
                self.groups.push(Group { words, variants: Vec::new(), lines: 0 });
                self.groups.len() - 1
            }
            _ => {
                self.overflow += 1;
                let known = self.by_text.get(&scope).and_then(|known| known.get(ANY)).copied();
                return known.unwrap_or_else(|| self.new_variant(scope, ANY, None));
            }
        };
        let group = &mut self.groups[index];
        group.words.iter_mut().zip(&words).for_each(|(own, word)| drop(own.take_if(|own| own != word)));
        if group.is_merged() {
            return group.variants[0];
        }
        group.variants.push(self.variants.len());
        self.new_variant(scope, masked, Some(index))
    }

    fn new_variant(&mut self, scope: Scope, text: &str, group: Option<usize>) -> TemplateId {
        self.by_text.entry(scope).or_default().insert(text.to_owned(), self.variants.len());
        self.variants.push((text.to_owned(), group));
        self.variants.len() - 1
    }

    fn merged_group(&self, id: TemplateId) -> Option<&Group> {
        self.variants[id].1.map(|group| &self.groups[group]).filter(|group| group.is_merged())
    }

    /// The id under which this one's lines are counted in the end.
    pub fn final_id(&self, id: TemplateId) -> TemplateId {
        self.merged_group(id).map_or(id, |group| group.variants[0])
    }

    pub fn text(&self, id: TemplateId) -> String {
        let Some(group) = self.merged_group(id) else { return self.variants[id].0.clone() };
        Vec::from_iter(group.words.iter().map(|word| word.as_deref().unwrap_or(ANY))).join(" ")
    }
}
