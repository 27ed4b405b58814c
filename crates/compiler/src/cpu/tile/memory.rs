//! Keeps the rows' own arrays in the cache: an array takes over the room of one that is no longer
//! needed, and a loop whose arrays are still large has fewer rows in a tile.

use forge_runtime::kernels::TILE;

use super::plan::{Sweep, Task};
use crate::ir::{Graph, Id, Map, Node};

/// The arrays of a tile should take no more words than this, which is half a megabyte.
const MOST_WORDS: i64 = 1 << 16;
/// With fewer rows, starting a sweep would take longer than the sweep.
const FEWEST_ROWS: i64 = 32;
/// Stands for a length that comes from the data.
const UNKNOWN_LENGTH: i64 = 8;

/// Has arrays share their room, as registers do in linear-scan allocation. Gives about how many words
/// each row then needs.
pub fn share(graph: &Graph, sweeps: &[Vec<Sweep>], tasks: &mut [Task]) -> i64 {
    let mut last_uses: Map<Id, usize> = Map::default();
    for (place, task) in tasks.iter().enumerate() {
        for_each_array(graph, sweeps, task, &mut |array| _ = last_uses.insert(array, place));
    }
    let mut ending: Map<usize, Vec<Id>> = Map::default();
    let (mut free, mut words) = (Map::<&[Id], Vec<Id>>::default(), 0_i64);
    for (place, task) in tasks.iter_mut().enumerate() {
        let own = match task {
            Task::Declare { storage, in_place_of, .. } if !graph.is_scalar(storage.array) => {
                let shape = graph.shape(storage.array);
                *in_place_of = free.get_mut(shape).and_then(Vec::pop);
                // A scan's states go on under another name.
                if storage.array == storage.owner {
                    ending.entry(last_uses[&storage.array]).or_default().push(storage.array);
                }
                let lengths = shape.iter().map(|&n| graph.as_int(n).unwrap_or(UNKNOWN_LENGTH));
                lengths.fold(in_place_of.is_none().into(), i64::saturating_mul)
            }
            Task::Loop { tasks, .. } | Task::When { tasks, .. } | Task::WhenAny { tasks, .. } => {
                share(graph, sweeps, tasks)
            }
            _ => 0,
        };
        words = words.saturating_add(own);
        for array in ending.remove(&place).unwrap_or_default() {
            free.entry(graph.shape(array)).or_default().push(array);
        }
    }
    words
}

/// How many rows a tile has, if each needs so many words.
pub fn height(words: i64) -> i64 {
    1 << (MOST_WORDS / words.max(1)).clamp(FEWEST_ROWS, TILE as i64).ilog2()
}

fn for_each_array(graph: &Graph, sweeps: &[Vec<Sweep>], task: &Task, visit: &mut impl FnMut(Id)) {
    match task {
        Task::Uniform(statement) => {
            statement.walk().flat_map(|inner| inner.reads(graph)).for_each(visit);
        }
        Task::Declare { storage, .. } => visit(storage.array),
        &Task::Sweep(index) => {
            for sweep in &sweeps[index] {
                sweep.writes.iter().for_each(|(write, _)| visit(write.to.array));
                for &id in &sweep.computes {
                    if let Node::Load(array, _) = graph[id] {
                        visit(array);
                    }
                }
            }
        }
        Task::Kernel(_) => {}
        &Task::Matrix(id) => graph.operands(id).iter().copied().for_each(visit),
        Task::Product(product) => product.arrays().for_each(visit),
        Task::Loop { tasks, .. } | Task::When { tasks, .. } | Task::WhenAny { tasks, .. } => {
            tasks.iter().for_each(|task| for_each_array(graph, sweeps, task, visit));
        }
    }
}
