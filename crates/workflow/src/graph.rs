//! Walks over a workflow's graph. None recurses: a chain may be 100,000 tasks long.

use std::collections::VecDeque;

use sousa_model::Selection;

use crate::{Task, Workflow};

/// Orders nodes so that each comes after its parents, and finds a cycle for each knot that cannot be ordered.
/// A cycle is listed in the direction of the edges, from parent to child.
pub fn sort<'a>(
    count: usize,
    parents: impl Fn(usize) -> &'a [usize],
    children: impl Fn(usize) -> &'a [usize],
) -> (Vec<usize>, Vec<Vec<usize>>) {
    let mut pending: Vec<usize> = (0..count).map(|node| parents(node).len()).collect();
    let mut ready: VecDeque<usize> = (0..count).filter(|&node| pending[node] == 0).collect();
    let mut order = Vec::with_capacity(count);
    while let Some(node) = ready.pop_front() {
        order.push(node);
        for &child in children(node) {
            pending[child] -= 1;
            ready.extend((pending[child] == 0).then_some(child));
        }
    }

    // Every node that is left has a parent that is left, so walking up from one must come round.
    let (mut walked_from, mut cycles) = (vec![None; count], Vec::new());
    for start in (0..count).filter(|&node| pending[node] > 0) {
        let (mut path, mut node) = (Vec::new(), start);
        while walked_from[node].is_none() {
            walked_from[node] = Some(start);
            path.push(node);
            node = parents(node).iter().copied().find(|&parent| pending[parent] > 0).unwrap_or(node);
        }
        if let Some(at) = path.iter().position(|&seen| seen == node) {
            cycles.push([node].into_iter().chain(path.drain(at + 1..).rev()).collect());
        }
    }
    (order, cycles)
}

/// `a → b → a`, with the middle of a long one left out.
pub fn show_cycle<'a>(cycle: &[usize], name: impl Fn(usize) -> &'a str) -> String {
    let mut names: Vec<&str> = cycle.iter().chain(&cycle[..1]).map(|&node| name(node)).collect();
    if names.len() > 20 {
        names.splice(10..names.len() - 5, ["…"]);
    }
    names.join(" → ")
}

impl Workflow {
    /// Which tasks a selection covers: those under `only`, and those that are both from and up to the others.
    pub fn select(&self, selection: &Selection) -> Result<Vec<bool>, String> {
        let find = |names: &[String]| names.iter().map(|name| self.find(name)).collect::<Result<Vec<_>, _>>();
        let mut chosen =
            vec![selection.only.is_empty() || !selection.from.is_empty() || !selection.to.is_empty(); self.tasks.len()];
        let children: fn(&Task) -> &[usize] = |task| &task.children;
        for (names, edges) in [(&selection.from, children), (&selection.to, |task| &task.parents)] {
            if !names.is_empty() {
                let reached = self.reach(find(names)?, edges);
                chosen.iter_mut().zip(reached).for_each(|(chosen, reached)| *chosen &= reached);
            }
        }
        find(&selection.only)?.into_iter().for_each(|task| chosen[task] = true);
        if !chosen.contains(&true) {
            return Err("no task lies between --from and --to; swap them, or leave one out".into());
        }
        Ok(chosen)
    }

    /// The given tasks and all that `edges` leads to from them.
    pub fn reach(&self, mut open: Vec<usize>, edges: impl Fn(&Task) -> &[usize]) -> Vec<bool> {
        let mut reached = vec![false; self.tasks.len()];
        while let Some(task) = open.pop() {
            if !std::mem::replace(&mut reached[task], true) {
                open.extend(edges(&self.tasks[task]));
            }
        }
        reached
    }
}
