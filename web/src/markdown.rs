//! The model's Markdown as HTML that can run nothing and fetch nothing.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use crate::highlight::highlight;

/// In bytes, for one answer. Further code stays plain.
const MOST_HIGHLIGHTED: usize = 32 << 10;

static SANITISER: LazyLock<ammonia::Builder<'static>> = LazyLock::new(|| {
    let mut builder = ammonia::Builder::default();
    builder.rm_tags(["img"]).url_schemes(["http", "https", "mailto"].into()).url_relative(ammonia::UrlRelative::Deny);
    // The model's own HTML has become text by then, so any span is the highlighter's.
    builder.set_tag_attribute_value("a", "target", "_blank").add_tag_attributes("span", ["class"]);
    builder
});

pub(crate) fn parse(text: &str) -> Parser<'_> {
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

pub fn markdown(text: &str) -> String {
    render(text, MOST_HIGHLIGHTED)
}

pub(crate) fn render(text: &str, mut highlight_room: usize) -> String {
    let mut language = None;
    let events = pulldown_cmark::TextMergeStream::new(parse(text)).map(|event| match (event, language.take()) {
        (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info))), _) => {
            language = info.split([' ', ',']).next().map(str::to_lowercase);
            Event::Start(Tag::CodeBlock(CodeBlockKind::Indented))
        }
        (Event::Text(code), Some(language)) if code.len() <= highlight_room => {
            highlight_room -= code.len();
            highlight(&language, &code).map_or(Event::Text(code), |html| Event::Html(html.into()))
        }
        (Event::Html(raw) | Event::InlineHtml(raw), _) => Event::Text(raw),
        (Event::Start(Tag::HtmlBlock), _) => Event::Start(Tag::Paragraph),
        (Event::End(TagEnd::HtmlBlock), _) => Event::End(TagEnd::Paragraph),
        // An image's URL could carry data out without a click, so it becomes a link.
        (Event::Start(Tag::Image { link_type, dest_url, title, id }), _) => {
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        (Event::End(TagEnd::Image), _) => Event::End(TagEnd::Link),
        (other, _) => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    SANITISER.clean(&html).to_string()
}

/// Markdown for another renderer: its HTML is text, its images are links, and it leaves no code block open.
pub fn inert_markdown(text: &str) -> String {
    let (mut escaped, mut closing) = (Vec::new(), String::new());
    for (event, range) in parse(text).into_offset_iter() {
        match event {
            Event::Html(_) | Event::InlineHtml(_) => {
                escaped.extend(text[range.clone()].match_indices(['<', '!']).map(|(at, _)| range.start + at));
            }
            Event::Start(Tag::Image { .. }) => escaped.push(range.start),
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) if text[range.end..].trim().is_empty() => {
                let code = text[range.clone()].trim();
                let fence = &code[..code.len() - code.trim_start_matches(['`', '~']).len()];
                let is_nested = range.start > 0 && !text[..range.start].ends_with('\n');
                if !is_nested && !code.rsplit_once('\n').is_some_and(|(_, last)| last.trim().starts_with(fence)) {
                    closing = format!("\n{fence}");
                }
            }
            _ => {}
        }
    }
    escaped.sort_unstable();
    let guard = |(at, c): (usize, char)| escaped.binary_search(&at).is_ok().then_some('\\').into_iter().chain([c]);
    text.trim_end().char_indices().flat_map(guard).collect::<String>() + &closing
}
