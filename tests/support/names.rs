//! Instrument names, as users' dashboards spell them.

pub const TTFT: &str = "gen_ai.server.time_to_first_token";
pub const TPOT: &str = "gen_ai.server.time_per_output_token";
pub const DURATION: &str = "gen_ai.server.request.duration";
pub const TOKENS: &str = "gen_ai.client.token.usage";
pub const INPUT: &str = "inference.usage.input_tokens";
pub const OUTPUT: &str = "inference.usage.output_tokens";
pub const CACHED: &str = "inference.usage.cache_read.input_tokens";
pub const FINISHED: &str = "inference.request.finished";
pub const RESPONSES: &str = "inference.http.responses";
pub const GAPS: &str = "inference.inter_token.duration";
pub const QUEUE: &str = "inference.request.queue.duration";
pub const RUNNING: &str = "inference.request.running";
pub const WAITING: &str = "inference.request.waiting";
pub const KV: &str = "inference.kv_cache.utilization";
pub const ITERATION: &str = "inference.iteration.tokens";
