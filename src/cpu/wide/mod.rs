//! Loops of cheap arithmetic, four rows to an instruction, which is wider than Cranelift can go.
//!
//! Such a loop has no branches, calls or indices, so it needs only a dozen of x86's vector
//! instructions. On any other processor Cranelift takes the same steps two rows at a time, and
//! gives the same bits.

mod assembler;
mod registers;

pub use assembler::Assembled;
pub use registers::assemble;

/// The rows in an iteration, and so the words in a cell.
pub const ROWS: usize = 4;

/// A loop's body. The loop is a function of the address of its cells, that of the tile memory, and
/// its length in bytes, which is not 0.
#[derive(Default)]
pub struct Body {
    pub steps: Vec<Step>,
    pub cells: Vec<Cell>,
    /// The runs whose next tile is fetched meanwhile.
    pub fetches: Vec<Place>,
}

/// A vector's worth of memory, whose first word the caller sets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    /// The word stands in every row.
    Uniform,
    /// Every row starts from the word, and the caller reads what they come to.
    Total,
    /// The word is the address of the first of some consecutive words, one for each row.
    Run,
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

pub struct Step {
    pub instruction: Instruction,
    pub operands: Vec<Operand>,
    /// Where the result goes, if not to later steps.
    pub into: Option<Place>,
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
    Unless,
    Or,
    Xor,
    /// Condition, otherwise, then.
    Blend,
}

impl Body {
    pub fn cell(&mut self, cell: Cell) -> Place {
        self.cells.push(cell);
        Place::Cell(self.cells.len() - 1)
    }

    pub fn apply(&mut self, instruction: Instruction, operands: &[Operand]) -> Operand {
        self.steps.push(Step { instruction, operands: operands.to_vec(), into: None });
        Operand::Step(self.steps.len() - 1)
    }

    pub fn put(&mut self, into: Place, instruction: Instruction, operands: &[Operand]) {
        self.steps.push(Step { instruction, operands: operands.to_vec(), into: Some(into) });
    }
}

impl Instruction {
    fn commutes(self) -> bool {
        use Instruction::*;
        matches!(self, Add | Multiply | Equal | NotEqual | And | Or | Xor)
    }
}
