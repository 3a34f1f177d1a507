//! The programs that one model was compiled to, so that the next can use their weights.

use std::any::Any;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use tenure_backend::{Backend, Program};

type AnyProgram = Weak<dyn Any + Send + Sync>;

/// It keeps none of them alive.
#[derive(Debug, Default)]
pub(crate) struct Siblings(Mutex<Vec<AnyProgram>>);

impl Siblings {
    /// Those that are still in use, and are for this type of back end.
    pub fn alive<B: Backend>(&self) -> Vec<Arc<Program<B>>> {
        let programs = self.lock();
        let alive = programs.iter().filter_map(Weak::upgrade);
        alive
            .filter_map(|program| program.downcast().ok())
            .collect()
    }

    pub fn add<B: Backend>(&self, program: &Arc<Program<B>>) {
        let mut programs = self.lock();
        programs.retain(|program| program.strong_count() > 0);
        programs.push(Arc::<Program<B>>::downgrade(program));
    }

    /// A panic cannot leave the list half changed.
    fn lock(&self) -> MutexGuard<'_, Vec<AnyProgram>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
