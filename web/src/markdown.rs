//! The model's Markdown as HTML that can run nothing and fetch nothing.

use std::borrow::Cow;
use std::sync::LazyLock;

use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pulldown_cmark::{CodeBlockKind, Event, LinkType, Options, Parser, Tag, TagEnd};

use crate::highlight::highlight;

/// In bytes, for one answer. Further code stays plain.
const MOST_HIGHLIGHTED: usize = 32 << 10;
/// Escaping can turn what follows from code into text, which then needs escaping too.
const MOST_ESCAPINGS: usize = 8;
const FILE_ADDRESS: &str = "?file=";
const EXTENSIONS: Options = Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH);

static SANITISER: LazyLock<ammonia::Builder<'static>> = LazyLock::new(|| {
    let mut builder = ammonia::Builder::default();
    builder
        .rm_tags(["img"])
        .url_schemes(["http", "https", "mailto"].into())
        .url_relative(ammonia::UrlRelative::Custom(Box::new(only_files)));
    // The model's own HTML has become text by then, so any span is the highlighter's.
    builder.set_tag_attribute_value("a", "target", "_blank").add_tag_attributes("span", ["class"]);
    builder
});

fn only_files(url: &str) -> Option<Cow<'_, str>> {
    url.starts_with(FILE_ADDRESS).then(|| url.into())
}

/// The address, on a session's page, of the file in its sandbox that a link names.
fn file_address(link: &str) -> Option<String> {
    let path = ["sandbox:", "file://", "file:"].iter().find_map(|scheme| link.strip_prefix(scheme)).unwrap_or(link);
    // A colon before a number names a line, and any other a scheme.
    let has_scheme = path.split('/').next()?.split_once(':').is_some_and(|(_, rest)| rest.parse::<u32>().is_err());
    let is_file = !has_scheme && !path.is_empty() && !path.starts_with(['#', '?']) && !path.starts_with("//");
    let path = percent_decode_str(path).decode_utf8_lossy();
    is_file.then(|| format!("{FILE_ADDRESS}{}", utf8_percent_encode(&path, NON_ALPHANUMERIC)))
}

pub(crate) fn parse(text: &str) -> Parser<'_> {
    Parser::new_ext(text, EXTENSIONS)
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
        (
            Event::Start(Tag::Image { link_type, dest_url, title, id } | Tag::Link { link_type, dest_url, title, id }),
            _,
        ) => {
            let is_path = link_type != LinkType::Email;
            let dest_url = file_address(&dest_url).filter(|_| is_path).map_or(dest_url, Into::into);
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        (Event::End(TagEnd::Image), _) => Event::End(TagEnd::Link),
        (other, _) => other,
    });
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, events);
    SANITISER.clean(&html).to_string()
}

/// Markdown for another renderer, to stand among other text. It has no HTML and no image, defines no link, continues no
/// list and leaves no code block open. `None` if it cannot be made so.
pub fn inert_markdown(text: &str) -> Option<String> {
    let mut text = text.trim().replace("\r\n", "\n").replace('\r', "\n");
    for _ in 0..MOST_ESCAPINGS {
        // With tables and without them, different parts are code.
        let escaped = escape(&escape(&text, EXTENSIONS), Options::empty());
        if escaped == text {
            return close(text);
        }
        text = escaped;
    }
    None
}

/// Outside code, it goes by the characters alone: what they mean may depend on text that is not here.
fn escape(text: &str, options: Options) -> String {
    let is_code = |event: &Event<'_>| matches!(event, Event::Code(_) | Event::Start(Tag::CodeBlock(_)));
    let events = Parser::new_ext(text, options).into_offset_iter();
    let mut code = events.filter(|(event, _)| is_code(event)).map(|(_, range)| range).peekable();
    let mut escaped = String::new();
    let mut follows_backslash = false;
    for (at, character) in text.char_indices() {
        while code.next_if(|range| range.end <= at).is_some() {}
        let is_markup =
            character == '<' || text[at..].starts_with("![") || (character == ':' && text[..at].ends_with(']'));
        if is_markup && !follows_backslash && !code.peek().is_some_and(|range| range.contains(&at)) {
            escaped.push('\\');
        }
        escaped.push(character);
        follows_backslash = character == '\\' && !follows_backslash;
    }
    escaped
}

/// Ends a code block that would swallow what comes next.
fn close(text: String) -> Option<String> {
    let is_closed = |text: &str| {
        let followed = format!("{text}\n\n---");
        [EXTENSIONS, Options::empty()]
            .iter()
            .all(|options| Parser::new_ext(&followed, *options).last() == Some(Event::Rule))
    };
    if is_closed(&text) {
        return Some(text);
    }
    let blocks = parse(&text).into_offset_iter().filter(|(event, _)| matches!(event, Event::Start(Tag::CodeBlock(_))));
    let code = text[blocks.last()?.1].trim_start();
    let fence = &code[..code.len() - code.trim_start_matches(code.chars().next()?).len()];
    Some(format!("{text}\n{fence}")).filter(|text| is_closed(text))
}
