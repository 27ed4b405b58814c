//! Loops of cheap arithmetic, four or eight rows to an instruction, which is wider than Cranelift
//! can go.
//!
//! Such a loop has no branches or calls, so it needs only two dozen of x86's vector
//! instructions. On any other processor Cranelift takes the same steps two rows at a time, and
//! gives the same bits.

mod assembler;
mod opcodes;
mod registers;

pub use assembler::Assembled;
pub use registers::assemble;

/// How many running sums a total has at any width. Row `i` goes to sum `i % SUMS`.
pub const SUMS: usize = 4;

/// How many rows an instruction takes: with AVX2, or with AVX-512.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Width {
    Four,
    Eight,
}

/// A loop's body. The loop is a function of the address of its cells, that of the tile memory, and
/// its length in bytes, which is that of a positive multiple of four rows.
#[derive(Default)]
pub struct Body {
    pub steps: Vec<Operation>,
    pub cells: Vec<Cell>,
    /// The runs whose next tile is fetched meanwhile.
    pub fetches: Vec<Place>,
}

/// Memory whose first word the caller sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// The word stands in every row.
    Uniform,
    /// Each running sum starts from the word, and the caller reads what they come to.
    Total,
    /// The word is an address. As a place, it stands for the words from there on, one for each row.
    Address,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// So many bytes into the tile memory.
    Column(i32),
    Cell(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// The result of an earlier step.
    Step(usize),
    At(Place),
}

pub struct Operation {
    pub action: Action,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
pub enum Action {
    /// With the place where the result goes, if not to later steps.
    Apply(Instruction, Option<Place>),
    /// Combines its operand, as the first, with the total in a cell.
    Fold(Instruction, usize),
    Gather(Elements),
    /// Adds its operand, in the order of the rows.
    Scatter(Elements),
}

/// An element of an array for each row.
#[derive(Clone, Copy)]
pub struct Elements {
    /// The cell with the address of the element at index 0.
    pub start: usize,
    pub indices: Place,
}

/// A boolean is a mask of all bits or none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Instruction {
    /// One that feeds later steps reads a place that no step writes, so it can be put off.
    Copy,
    Sqrt,
    Floor,
    Ceil,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// The first if it is the larger, else the second.
    Max,
    Min,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    And,
    /// The second where the first does not hold.
    AndNot,
    Or,
    Xor,
    /// Condition, otherwise, then.
    Blend,
}

impl Body {
    pub fn step(&mut self, action: Action, operands: &[Operand]) -> Operand {
        self.steps.push(Operation { action, operands: operands.to_vec() });
        Operand::Step(self.steps.len() - 1)
    }

    pub fn apply(&mut self, instruction: Instruction, operands: &[Operand]) -> Operand {
        self.step(Action::Apply(instruction, None), operands)
    }

    pub fn put(&mut self, into: Place, instruction: Instruction, operands: &[Operand]) {
        self.step(Action::Apply(instruction, Some(into)), operands);
    }

    /// How often an iteration uses each cell.
    fn uses(&self) -> Vec<usize> {
        let mut uses = vec![0; self.cells.len()];
        let mut count = |place, times| {
            if let Place::Cell(cell) = place {
                uses[cell] += times;
            }
        };
        for step in &self.steps {
            match step.action {
                Action::Apply(_, into) => into.into_iter().for_each(|place| count(place, 1)),
                Action::Fold(_, total) => count(Place::Cell(total), 1),
                Action::Gather(Elements { start, indices })
                | Action::Scatter(Elements { start, indices }) => {
                    count(Place::Cell(start), SUMS);
                    count(indices, SUMS);
                }
            }
            for operand in &step.operands {
                if let Operand::At(place) = *operand {
                    count(place, 1);
                }
            }
        }
        uses
    }
}

impl Instruction {
    fn compares(self) -> bool {
        use Instruction::*;
        matches!(self, Equal | NotEqual | Less | LessEqual)
    }

    fn commutes(self) -> bool {
        use Instruction::*;
        matches!(self, Add | Multiply | Equal | NotEqual | And | Or | Xor)
    }
}
