//! A model whose parameters are drawn from their priors, as candidates for a sampler's start.

use super::Editor;
use crate::model::{Model, Op, Stage};
use crate::source::Sources;

pub struct PriorDraws {
    pub model: Model,
    /// By parameter. The others keep their coordinates.
    pub is_drawn: Vec<bool>,
}

/// A parameter is drawn if a `~` is about all of it, and its distribution can draw. The draw ignores
/// any bounds. One whose prior reads a later parameter is left out, which rules out circles.
pub fn prior_draws(model: &Model, sources: &Sources) -> Option<PriorDraws> {
    let (mut editor, mut draws) = (Editor::new(model.clone(), sources), Vec::new());
    let mut is_drawn = vec![false; model.params.len()];
    for term in model.terms.iter().filter(|term| term.within.is_empty()) {
        let Some((tilde, stated)) = term.tilde.as_ref().zip(model.stated(term)) else { continue };
        let Op::Param(param) = model[stated.value].op else { continue };
        let varying =
            stated.distribution.all_arguments().filter(|&id| model[id].stage > Stage::Data);
        if !is_drawn[param.0]
            && model.dependencies(varying).params().iter().all(|&other| other < param)
            && let Ok(draw) = editor.draw(tilde.observation, term)
        {
            is_drawn[param.0] = true;
            draws.push((param, draw));
        }
    }
    let mut drawing = editor.finish().ok()?;
    for (param, draw) in draws {
        let [declared, drawn] = [&model[model[param].value], &drawing[draw]];
        is_drawn[param.0] = (declared.element, &declared.shape) == (drawn.element, &drawn.shape);
        if is_drawn[param.0] {
            drawing.params[param.0].constrained = draw;
        }
    }
    Some(PriorDraws { model: drawing, is_drawn })
}
