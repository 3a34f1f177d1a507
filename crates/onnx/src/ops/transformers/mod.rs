//! The operators of transformers: ONNX's own, and those that ONNX Runtime's tools write.

mod attention;
mod embeddings;
mod group_query;
mod layers;
mod multi_head;
mod positions;

pub(super) use attention::attention;
pub(super) use embeddings::{Tables, embed_norm};
pub(super) use group_query::group_query_attention;
pub(super) use layers::{bias_gelu, fused_matmul, quick_gelu, skip_norm};
pub(super) use multi_head::{multi_head_attention, projected_attention, quantized_attention};
pub(super) use positions::{rotary_embedding, rotary_embedding_by_table, tensor_scatter};
