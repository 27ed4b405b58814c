//! The syntax tree: what was written, with no names resolved.

use crate::source::Span;

#[derive(Clone, Debug, PartialEq)]
pub struct Name {
    pub text: String,
    pub span: Span,
}

/// A string literal, with its escapes resolved.
#[derive(Clone, Debug, PartialEq)]
pub struct Text {
    pub value: String,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    pub kind: StatementKind,
    pub span: Span,
}

/// `Antisymmetric` lists groups of particles. `else if` is an `otherwise` that holds one `If`.
/// `Broken` did not parse: its error has been reported, so uses of `declares` should not be.
#[derive(Clone, Debug, PartialEq)]
pub enum StatementKind {
    Data { name: Name, ty: Type, from: Option<Columns>, table: Option<Text> },
    Param(Unknown),
    Walker(Unknown),
    Output { name: Name, value: Expr },
    Definition(Definition),
    Use(Text),
    Shard(Vec<Name>),
    Replicate(Vec<Name>),
    Wavefunction(Expr),
    Potential(Expr),
    Antisymmetric(Vec<Expr>),
    Let(Let),
    Tilde { value: Expr, distribution: Call },
    Target(Expr),
    For { name: Name, range: Range, body: Vec<Statement> },
    If { condition: Expr, then: Vec<Statement>, otherwise: Vec<Statement> },
    Broken { declares: Vec<Name> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Columns {
    One(Text),
    Several(Vec<Text>),
}

/// A `param` or `walker`.
#[derive(Clone, Debug, PartialEq)]
pub struct Unknown {
    pub name: Name,
    pub ty: Option<Type>,
    pub start: Option<Expr>,
    pub prior: Option<Call>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionKind {
    Function,
    Export,
    /// The first formal is the value; the others stand after the `|`.
    Distribution,
}

/// A `fn`, `export fn` or `dist`.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    pub kind: DefinitionKind,
    pub name: Name,
    pub formals: Vec<Formal>,
    pub body: Block,
    pub clauses: Vec<Clause>,
}

impl Definition {
    pub fn is_distribution(&self) -> bool {
        self.kind == DefinitionKind::Distribution
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Formal {
    pub name: Name,
    pub ty: Option<Type>,
}

/// A named block after a definition's body: `} derivative { … }`, `} log_cdf { … }`.
#[derive(Clone, Debug, PartialEq)]
pub struct Clause {
    pub name: Name,
    pub body: Block,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Type {
    pub kind: Name,
    pub arguments: Vec<Argument>,
    pub shape: Vec<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Let {
    /// One name, or the two or more of a tuple pattern.
    pub names: Vec<Name>,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Block {
    pub lets: Vec<Let>,
    pub value: Box<Expr>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub first: Box<Expr>,
    pub last: Box<Expr>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Expr {
    pub kind: ExprKind,
    pub span: Span,
}

impl Expr {
    pub fn as_name(&self) -> Option<&Name> {
        if let ExprKind::Name(name) = &self.kind { Some(name) } else { None }
    }
}

/// `else if` is an `otherwise` whose value is an `If`.
#[derive(Clone, Debug, PartialEq)]
pub enum ExprKind {
    Int(i64),
    Real(f64),
    /// A label.
    Text(Text),
    Name(Name),
    Prefix(Prefix, Box<Expr>),
    Infix {
        op: Infix,
        left: Box<Expr>,
        right: Box<Expr>,
    },
    Call(Call),
    Index {
        base: Box<Expr>,
        subscripts: Vec<Subscript>,
    },
    Tuple(Vec<Expr>),
    Stack(Vec<Expr>),
    Block(Block),
    Comprehension {
        body: Box<Expr>,
        name: Name,
        range: Range,
    },
    If {
        condition: Box<Expr>,
        then: Block,
        otherwise: Block,
    },
    Scan {
        name: Name,
        range: Range,
        states: Vec<Name>,
        start: Box<Expr>,
        body: Block,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub name: Name,
    pub arguments: Vec<Argument>,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Argument {
    pub name: Option<Name>,
    pub value: Expr,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subscript {
    At(Expr),
    Range(Range),
    Whole,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefix {
    Negate,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Infix {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    FloorDivide,
    Remainder,
    MatrixMultiply,
    Power,
}

impl Infix {
    pub fn compares(self) -> bool {
        use Infix::{Equal, Greater, GreaterEqual, Less, LessEqual, NotEqual};
        matches!(self, Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual)
    }
}
