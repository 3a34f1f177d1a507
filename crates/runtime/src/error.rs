//! The errors of every stage, under one type.

use tenure_plan::Refusal;

/// Why loading, planning, compiling or running failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is no model that can be imported.
    #[cfg(feature = "onnx")]
    #[error(transparent)]
    Import(#[from] tenure_onnx::Error),
    /// The file is a TensorFlow Lite model that cannot be imported.
    #[cfg(feature = "tflite")]
    #[error(transparent)]
    Tflite(#[from] tenure_tflite::Error),
    /// The options do not suit the model.
    #[error(transparent)]
    Rewrite(#[from] tenure_rewrite::Error),
    /// There is no plan.
    #[error(transparent)]
    Plan(#[from] tenure_plan::Error),
    /// The back end has no kernel for some operators. The model can still be planned.
    #[error("{backend} cannot run the model:{}", one_per_line(refusals))]
    Unsupported {
        /// The back end's name.
        backend: String,
        /// Each operator, with a node that uses it and the reason.
        refusals: Vec<Refusal>,
    },
    /// Compiling or a run failed, or the caller's tensors do not suit the plan.
    #[error(transparent)]
    Backend(#[from] tenure_backend::Error),
}

impl Error {
    /// Whether a graph that holds less at once might not have it.
    pub(crate) fn is_want_of_memory(&self) -> bool {
        use tenure_plan::Error::{OverBudget, OverLimit, OverMemories, OverTotalBudget, TooLarge};
        matches!(
            self,
            Self::Plan(
                OverBudget(_)
                    | OverMemories(_)
                    | OverTotalBudget(_)
                    | OverLimit { .. }
                    | TooLarge(_)
            )
        )
    }
}

fn one_per_line(refusals: &[Refusal]) -> String {
    refusals
        .iter()
        .map(|refusal| format!("\n  {refusal}"))
        .collect()
}
