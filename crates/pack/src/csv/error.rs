//! Why a file is not a problem.

/// A fault in a CSV file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {fault}")]
pub struct CsvError {
    /// Where the faulty row begins, counted from 1.
    pub line: u64,
    /// What is wrong there.
    pub fault: CsvFault,
}

/// What is wrong with a row.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant")]
pub enum CsvFault {
    #[error("expected a header with the columns id, lower, upper and size; missing: {}", missing.join(", "))]
    MissingColumns { missing: Vec<&'static str> },
    #[error("columns `{first}` and `{second}` mean the same; keep one")]
    RepeatedColumn { first: String, second: String },
    #[error("the row has {cells} cells, but the header has {columns}")]
    ExtraCells { cells: usize, columns: usize },
    #[error("`{column}` is empty or missing")]
    Empty { column: String },
    #[error("`{column}` is {text}, but cannot be negative")]
    Negative { column: String, text: String },
    #[error("`{column}` is {text}, which overflows 64 bits")]
    Overflow { column: String, text: String },
    #[error(
        "`{column}` is {text:?}; write a whole number in plain digits, without separators or units"
    )]
    NotANumber { column: String, text: String },
    #[error("`end` is {end}, before the buffer begins at {lower}")]
    ReversedEnd { lower: u64, end: u64 },
    #[error(
        "gap {text:?} is not of the form lo-hi or lo-hi@from:to, in rising order and within the buffer"
    )]
    BadGap { text: String },
    #[error("duplicate id {id:?}, first used on line {first_line}")]
    DuplicateId { id: String, first_line: u64 },
    #[error("row {id:?} is the sum of the others; remove it, or rename it if it is a buffer")]
    TotalRow { id: String },
    #[error("{0}")]
    Syntax(String),
}
