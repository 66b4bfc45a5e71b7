use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} could be {1} or {2}. Give the order with --dates dmy, mdy or ymd")]
    AmbiguousDate(String, jiff::civil::Date, jiff::civil::Date),
    #[error("{0} is the name of several zones. Give the one that is meant with --zone, such as --zone {1}")]
    AmbiguousZone(String, &'static str),
    #[error("in {0}, the mark could be a decimal one or group thousands. Give --decimal point or --decimal comma")]
    AmbiguousNumber(String),
    #[error("{0:?} is no date with a time. Write it like 2026-01-31T14:05:00Z")]
    NoTime(String),
    #[error("{0:?} is no zone. Write it like Europe/Berlin, UTC or +02:00")]
    NoZone(String),
    #[error("there are more than {0} series. Leave out labels that differ in each row, or give fewer files")]
    TooManySeries(usize),
    #[error("there are more than {0} files. Name fewer")]
    TooManyFiles(usize),
    #[error("nothing with a time was found.{0}")]
    Nothing(String),
    #[error("there is no series to draw")]
    NothingToDraw,
    #[error("name some files, or pipe text in")]
    NoInput,
    #[error("{place}: {cause}")]
    At { place: String, cause: Box<Error> },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Png(#[from] png::EncodingError),
}

impl Error {
    pub fn at(place: impl ToString, cause: impl Into<Self>) -> Self {
        Self::At { place: place.to_string(), cause: Box::new(cause.into()) }
    }
}
