//! The statements that programs are made of.

/// What a variable holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    /// `i64[3]`
    Fixed,
    /// `i64[?]`
    List,
    /// A string of rank 0.
    Text,
}

/// Defines the next variables. Numbers name earlier ones.
#[derive(Debug)]
pub(super) enum Statement {
    FixedLiteral([i64; 3]),
    TextLiteral(&'static str),
    Add(usize, usize),
    Reverse(usize),
    /// The same value again, through a cast that does nothing.
    Same(usize),
    /// A fixed tensor plus the sum of a list.
    AddSum(usize, usize),
    /// A list and then another, or a fixed tensor. If it `cuts`, at most 9 elements of that.
    Append {
        list: usize,
        more: usize,
        cuts: bool,
    },
    Positions(usize),
    /// The first elements of a list, as many as the first element of a fixed tensor says.
    Take(usize, usize),
    Spell(usize),
    Join(usize, usize),
    Choose {
        by: usize,
        between: [usize; 2],
    },
    If {
        by: usize,
        branches: [Block; 2],
    },
    Loop(Loop),
}

/// The body gets the counter as a fixed tensor and then the carried values. It yields their next values, a fixed
/// tensor to stack, and one whose sign ends a loop that `stops`. The stack is the last result: as a list, or
/// summed to a fixed tensor.
#[derive(Debug)]
pub(super) struct Loop {
    pub trips: i64,
    pub stops: bool,
    pub sums: bool,
    pub first: Vec<usize>,
    pub body: Block,
}

#[derive(Debug)]
pub(super) struct Block {
    pub statements: Vec<Statement>,
    pub yields: Vec<usize>,
}
